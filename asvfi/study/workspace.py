"""The folder in which one run of a user's function works: a private likeness of the project's folder.

Relative paths read what they would read in the project, and what a run writes no other run sees. Files are copied
once, and after each run only those that changed are put back. Python files, and what is too large, are linked.
"""

import fcntl
import os
import shutil
import sys
import zlib
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from asvfi.errors import InputError

MOST_ENTRIES = 200
"""A subfolder that would bring the copy above this many files and folders is linked."""
MOST_BYTES = 10**8

type Signature = tuple[int, int, int]


def _signatures(folder: str, prefix: str = "") -> dict[str, Signature]:
    """Inode, time of change and size of each file below `folder`, following no link; zeros for a folder."""
    found: dict[str, Signature] = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found |= {prefix + entry.name: (0, 0, 0)} | _signatures(entry.path, f"{prefix}{entry.name}/")
            else:
                status = entry.stat(follow_symlinks=False)
                found[prefix + entry.name] = status.st_ino, status.st_mtime_ns, status.st_size
    return found


class Workspace:
    """A likeness of `home` under `scratch`. `shared` is a folder that all ranks see, and is never copied."""

    def __init__(self, home: Path, scratch: Path, shared: Path) -> None:
        self._home, self._folder, self._runs = home, scratch / "run-0", 0
        self._copied, self._linked = _plan(home, shared)
        self._folder.mkdir()
        with suppress(OSError):  # so that "../data" is found too
            for sibling in list(home.parent.iterdir())[: 10 * MOST_ENTRIES]:
                if not sibling.name.startswith("run-"):
                    (scratch / sibling.name).symlink_to(sibling)
        self._restore([*self._copied, *self._linked])
        files = [name for name in self._linked if (home / name).is_file()][:MOST_ENTRIES]
        self._targets = {name: (home / name).stat() for name in files}
        self._locks = (shared / "locks").open("a")
        self._opened: dict[str, bool] = {}
        """Whether this run has only appended, by each of its own files that Python opened."""
        self._is_running = False
        sys.addaudithook(self._hear)

    def _restore(self, names: list[str]) -> None:
        for name in sorted(names):
            source, target = self._home / name, self._folder / name
            if name in self._linked:
                target.symlink_to(source)
            elif source.is_dir():
                target.mkdir(exist_ok=True)
            else:
                with suppress(FileNotFoundError):
                    shutil.copy2(source, target)
        self._clean = _signatures(str(self._folder))

    def enter(self) -> None:
        """Start a run."""
        self._runs += 1
        self._folder = self._folder.rename(self._folder.with_name(f"run-{self._runs}"))
        os.chdir(self._folder)
        self._opened, self._is_running = {}, True

    def leave(self, keep: Path | None) -> bool:
        """End a run, and move what it wrote into `keep`. Whether there was any."""
        self._is_running = False
        with suppress(OSError):
            fcntl.lockf(self._locks, fcntl.LOCK_UN)
        for name, before in self._targets.items():
            status = (self._home / name).stat()
            # A file that only grows, such as the log of the whole study, is nobody's result.
            if status.st_mtime_ns != before.st_mtime_ns and status.st_size <= before.st_size:
                raise InputError(
                    f"{self._home / name} was rewritten during a run. It is linked into each run's folder, not "
                    "copied, so all runs share it. If the function writes it, move it away and run again."
                )
            self._targets[name] = status
        if (now := _signatures(str(self._folder))) == self._clean:
            return False
        written = [name for name in now if now[name] != self._clean.get(name) and any(now[name])]
        for name in written:
            path = self._folder / name
            if self._opened.get(name):  # a log, which belongs with its earlier lines
                (self._home / name).parent.mkdir(parents=True, exist_ok=True)
                with path.open("rb") as lines, (self._home / name).open("ab") as log:
                    lines.seek(self._clean.get(name, (0, 0, 0))[2])
                    log.write(lines.read())
            elif keep is not None:
                (keep / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, keep / name)
            path.unlink(missing_ok=True)
        for name in now.keys() - self._clean.keys() - set(written):
            shutil.rmtree(self._folder / name, ignore_errors=True)
        self._restore([name for name in self._clean if now.get(name) != self._clean[name]])
        return keep is not None and not all(map(self._opened.get, written))

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_running or event != "open" or isinstance(arguments[0], int):
            return
        path, flags = Path(os.path.abspath(os.fsdecode(arguments[0]))), arguments[2]  # noqa: PTH100
        writes, appends = flags & (os.O_WRONLY | os.O_RDWR), bool(flags & os.O_APPEND)
        with suppress(OSError):
            if path.is_relative_to(self._folder):
                name = str(path.relative_to(self._folder))
                self._opened[name] = appends and self._opened.get(name, True)
                status = path.lstat() if not writes and name in self._copied else None
                if status and (status.st_ino, status.st_mtime_ns, status.st_size) == self._clean.get(name):
                    (self._home / name).open("rb").close()  # so that the original counts among what the function reads
                path = path.resolve()
            if writes and not appends and not path.is_relative_to(self._folder) and path.parts[1] != "dev":
                # Runs that write the same file outside their folders take turns.
                fcntl.lockf(self._locks, fcntl.LOCK_EX, 1, zlib.crc32(bytes(path.resolve())) >> 1)


def _plan(home: Path, shared: Path) -> tuple[set[str], set[str]]:
    """The relative paths to copy, and those to link."""
    copied: set[str] = set()
    linked: set[str] = set()
    sizes: dict[str, int] = {}
    for entry in sorted(home.iterdir(), key=Path.is_dir):
        inside = [entry]
        if entry.is_dir() and not entry.is_symlink():
            inside += islice(entry.rglob("*"), MOST_ENTRIES)
        is_ours = (
            shared.is_relative_to(entry) or entry.name == "__pycache__" or (entry.name[0] == "." and entry.is_dir())
        )
        if is_ours or len(copied) + len(inside) > MOST_ENTRIES:
            linked.add(entry.name)
            continue
        for path in inside:
            name = str(path.relative_to(home))
            is_plain = not path.is_symlink() and (path.is_file() or path.is_dir()) and os.access(path, os.R_OK)
            is_plain = is_plain and path.suffix != ".py"  # code is tracked by its real path
            (copied if is_plain else linked).add(name)
            sizes |= {name: path.stat().st_size} if is_plain and path.is_file() else {}
    ranked = sorted(sizes, key=sizes.__getitem__)
    large = {
        name
        for name, total in zip(ranked, accumulate(map(sizes.__getitem__, ranked)), strict=True)
        if total > MOST_BYTES
    }
    return copied - large, linked | large
