"""Which files a user's function really imports and reads, so that its stored runs are reused only while those stand.

Python announces each file that it opens (PEP 578). Inside `recording`, each one that a user's code reads gets a small
record of its path and content. The records' folder is named in the environment, so that any rank or child process
adds to it. What compiled code or another program opens is not announced.
"""

import json
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, ClassVar

import pydantic

from asvfi.files import content_digest, digest, write_text

_VARIABLE = "ASVFI_READS"
_STARTED = "started"
_SYSTEM = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    *("/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "~/.cache", "~/.config"),
    str(Path(__file__).parent),
    str(Path(pydantic.__file__).parents[1]),  # Wherever the libraries were installed, as by `pip install --target`.
)
_SYSTEM_PREFIXES = tuple(f"{form(Path(place).expanduser())}/" for place in _SYSTEM for form in (Path, Path.resolve))


def is_installed(path: str) -> bool:
    """Whether a file belongs to the system, a library or asvfi, and not to the user's project."""
    return path.startswith(_SYSTEM_PREFIXES) or "/site-packages/" in path or "/dist-packages/" in path


@contextmanager
def recording(records: Path) -> Iterator[None]:
    """Keep records in that folder. A file made or changed from now on is the function's scratch, and gets none."""
    write_text("", records / _STARTED)
    os.environ[_VARIABLE] = str(records.absolute())
    try:
        yield
    finally:
        del os.environ[_VARIABLE]


def recorded(records: Path) -> dict[str, str]:
    """The hash that each file had, by its path from the folder of the user's file."""
    return dict(json.loads(record.read_bytes()) for record in records.glob("*.json"))


def present(path: Path) -> str | None:
    """The hash that a file has now."""
    return content_digest(path) if path.is_file() else None


class Watcher:
    """Notes the files that are opened while it is entered. Paths are kept relative to `folder`, which may be moved."""

    _entered: ClassVar[list[Watcher]] = []

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: set[tuple[str, bool]] = set()
        self._waiting: dict[Path, str] = {}
        """What was read before any recording began, as when the user's file was imported."""
        self._listen()

    def __enter__(self) -> None:
        while self._waiting and _VARIABLE in os.environ:
            self._read(*self._waiting.popitem())
        self._entered.append(self)

    def __exit__(self, *_: object) -> None:
        self._entered.remove(self)

    @staticmethod
    @cache
    def _listen() -> None:
        entered = Watcher._entered  # The outermost hears all, as when a study's function solves a user's model.

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if entered and event in ("open", "import", "os.rename", "os.remove"):
                file = arguments[1 if event in ("import", "os.rename") else 0]
                writes = arguments[2] & (os.O_WRONLY | os.O_RDWR) if event == "open" else event != "import"
                if isinstance(file, str | bytes | os.PathLike):
                    with suppress(OSError, ValueError):  # The call that is being announced reports these itself.
                        entered[0]._opened(os.path.abspath(os.fsdecode(file)), bool(writes))  # noqa: PTH100

        sys.addaudithook(hear)

    def _opened(self, name: str, writes: bool) -> None:
        if is_installed(name) or self._seen & {(name, writes), (name, True)}:
            return
        self._seen.add((name, writes))
        path = Path(source_from_cache(name) if name.endswith(".pyc") else name)
        if name.startswith(os.environ.get(_VARIABLE, "\0")):  # The records themselves.
            return
        self._seen.add((str(path), writes))
        if not writes:
            self._read(path)
        elif self._waiting.pop(path, None) is None and _VARIABLE in os.environ:  # What it writes is not its input.
            self._record(path).unlink(missing_ok=True)

    def _record(self, path: Path) -> Path:
        return Path(os.environ[_VARIABLE], f"{digest(os.path.relpath(path, self._folder))}.json")

    def _read(self, path: Path, content: str | None = None) -> None:
        if not path.is_file():
            return
        if _VARIABLE not in os.environ:
            self._waiting[path] = content_digest(path)
            return
        started = Path(os.environ[_VARIABLE], _STARTED).stat().st_ctime_ns
        if any(part.is_symlink() and part.lstat().st_ctime_ns >= started for part in [path, *path.parents]):
            path = path.resolve()  # A link in a scratch folder will not last.
        record, is_scratch = self._record(path), path.suffix != ".py" and path.stat().st_ctime_ns >= started
        if not is_scratch and not record.exists():
            write_text(json.dumps([os.path.relpath(path, self._folder), content or content_digest(path)]), record)
