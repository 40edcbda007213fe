"""The run's folder: which files are asvfi's and current, and how the others make way without anything being lost.

Every file of asvfi's carries the key of what determined it. A dataset holds it as an attribute. A page, table or figure
has it in a receipt, which is named after the file's path and content, so that an edited file is the user's.
"""

import fcntl
import json
import os
import threading
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from asvfi.errors import DamagedFileError, ForeignFileError, InputError
from asvfi.files import PARTIAL, digest, file_digest, replacing, write_text
from asvfi.jobs.plan import Plan
from asvfi.report import CAPTIONS, figure_files
lazy from asvfi.storage import attributes

STATE = ".asvfi"
PREVIOUS = "previous"
_IN_THE_WAY = "This run would replace it: move it, or give the run another name."
_KEPT = ("solution.nc", "effects.nc", "calibration.nc", "study.nc", "surrogates.nc")
"""Results, which are never deleted. All else is a step towards them, or is quickly made from them."""


def _receipt(folder: Path, path: Path, content: Path) -> Path:
    return folder / STATE / "receipts" / digest(str(path.relative_to(folder)), file_digest(content))


def key_of(folder: Path, path: Path) -> str:
    """Raises if the file is damaged, is not asvfi's, or cannot be read."""
    if path.suffix == ".nc":
        return str(attributes(path).get("key"))
    try:
        return _receipt(folder, path, path).read_text()
    except FileNotFoundError, IsADirectoryError:
        raise ForeignFileError(f"{path} was not written by asvfi, or has been edited since") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def why_outdated(folder: Path, outputs: list[Path], key: str) -> str | None:
    """Why a job must run although these outputs of it exist. One that a user has edited is no reason by itself."""
    edited = 0
    for path in outputs:
        try:
            if key_of(folder, path) != key:
                return "has other settings"
            if path.name == CAPTIONS and not all(map(Path.exists, figure_files(path))):
                return "lacks a figure"
            if path.name == "verdict.nc" and (name := attributes(path).get("companion")):
                solution = path.with_name(name)
                if not solution.exists() or why_outdated(folder, [solution], key):
                    return "lacks its solution"
        except ForeignFileError:
            edited += 1
        except InputError as error:
            return "is damaged" if isinstance(error, DamagedFileError) else "cannot be read"
    return "is not from asvfi" if edited == len(outputs) else None


def survey(folder: Path, outputs: list[Path], logs: list[Path]) -> dict[Path, Path | None]:
    """Where each file goes that is in the way of these outputs: under `PREVIOUS`, or nowhere if it may be deleted.

    It changes nothing, and refuses a file that is the user's or cannot be read.
    """
    is_known = (folder / STATE).exists()
    # A folder from before there were receipts, or a copy without them: its report is kept, as it may have been edited.
    is_adopted = not is_known and any(_is_stamped(folder, path) for path in folder.glob("**/*.nc"))
    paths = [path for path in [*outputs, *([] if is_known or is_adopted else logs)] if path.exists()]
    paths += [path.with_name("solution.nc") for path in outputs if path.name == "verdict.nc"]
    paths += [file for path in paths if path.name == CAPTIONS for file in figure_files(path)]
    kept = folder / PREVIOUS / time.strftime("%Y-%m-%dT%H%M%SZ", time.gmtime())
    places: dict[Path, Path | None] = {}
    for path in filter(Path.exists, paths):
        place = kept / path.relative_to(folder)
        try:
            key_of(folder, path)
            places[path] = place if path.name in _KEPT else None
        except (DamagedFileError, ForeignFileError) as error:
            if isinstance(error, DamagedFileError) and (is_known or is_adopted):
                places[path] = place.with_suffix(".damaged")
            elif is_adopted and path.suffix != ".nc":
                places[path] = place
            else:
                raise InputError(f"{error}. {_IN_THE_WAY}") from None
    return places


def _is_stamped(folder: Path, path: Path) -> bool:
    """Whether a job of a run in this very folder wrote the dataset."""
    try:
        return str(path.relative_to(folder)) in json.loads(attributes(path).get("stages", "{}"))
    except InputError:
        return False


def take(plan: Plan, places: Mapping[Path, Path | None]) -> Path:
    """Lock the folder until this process ends, however it ends. Then clear the way, and store the plan for the jobs."""
    folder = plan.config.folder
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder / STATE / "lock", os.O_CREAT | os.O_RDWR, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A job that a killed driver left on the cluster stops once its plan is gone.
        for leftover in [*(folder / STATE).glob("plan-*"), *folder.rglob(f"*{PARTIAL}")]:
            leftover.unlink(missing_ok=True)
        for path, place in places.items():
            if place:
                place.parent.mkdir(parents=True, exist_ok=True)
                path.rename(place)
            else:
                receipt = _receipt(folder, path, path) if path.suffix != ".nc" else path
                path.unlink()
                receipt.unlink(missing_ok=True)
        plan_file = folder / STATE / f"plan-{uuid.uuid4().hex}.json"
        write_text(plan.model_dump_json(), plan_file)
    except BlockingIOError:
        raise InputError(f"another run is using {folder}. Wait for it to end, or give this one another name.") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return plan_file


def leave_when_superseded(plan_file: Path) -> None:
    """End this process as soon as a newer run takes the folder, and without the clean-up of an ordinary exit."""

    def watch() -> None:
        while plan_file.exists():
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def publish(folder: Path, contents: Mapping[Path, bytes], key: str) -> None:
    """Write files that cannot carry their key, each after its receipt, unless any of them would replace a user's."""
    for path in filter(Path.exists, contents):
        try:
            key_of(folder, path)
        except ForeignFileError as error:
            raise InputError(f"{error}. {_IN_THE_WAY}") from None
    for path, content in contents.items():
        with replacing(path) as temporary:
            temporary.write_bytes(content)
            write_text(key, _receipt(folder, path, temporary))


def earlier(folder: Path, result: Path) -> list[Path]:
    """The copies of a result that have been set aside, the newest first."""
    copies = (kept / result.relative_to(folder) for kept in sorted(folder.glob(f"{PREVIOUS}/*"), reverse=True))
    return list(filter(Path.exists, copies))
