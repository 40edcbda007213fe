"""Taking a run's folder: one run at a time, with a lock that the system releases however the run ends."""

import fcntl
import os
import shutil
import uuid
from pathlib import Path

from asvfi.errors import InputError
from asvfi.files import PARTIAL, write_text
from asvfi.stages.plan import Plan

STATE = Path(".snakemake/asvfi")
ORIGIN = STATE / "origin"
"""An input of each first job. Snakemake trusts any file of which it has lost its records; when they are lost, so is
this file, and its newer replacement has everything made again."""


def take(plan: Plan) -> Path:
    """Lock the run's folder until this process ends, clear what a killed run left, and store the plan there."""
    folder = plan.config.folder
    try:
        (folder / STATE).mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder / STATE / "lock", os.O_CREAT | os.O_RDWR, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A job that a killed driver left on the cluster stops once its plan is gone.
        for leftover in [*(folder / STATE).glob("plan-*.json"), *folder.rglob(f"*{PARTIAL}")]:
            leftover.unlink(missing_ok=True)
        if not (folder / ORIGIN).exists():
            (folder / ORIGIN).touch()
        plan_file = folder / STATE / f"plan-{uuid.uuid4().hex}.json"
        write_text(plan.model_dump_json(), plan_file)
    except BlockingIOError:
        raise InputError(f"another run is using {folder}. Wait for it to end, or give this one another name.") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return plan_file


def withdraw(path: Path) -> None:
    """Remove a published file or folder, which another job may be removing too."""
    if path.suffix:
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path, ignore_errors=True)
