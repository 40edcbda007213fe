"""Running the Python file that `file.py:name` names, apart from every other project's modules."""

import functools
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from asvfi.errors import InputError
from asvfi.reads import Watcher, is_installed


@contextmanager
def blaming(what: str, file: Path | None) -> Iterator[None]:
    """Turn an exception in a user's code into an `InputError`, with the last line of `file` that it passed."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{what}{where}: {type(error).__name__}: {error}") from error


def _places(module: ModuleType | None) -> list[str]:
    """A module's file, or the folders of a namespace package."""
    spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
    return [] if spec is None else [spec.origin] if spec.has_location else list(spec.submodule_search_locations or [])


def _is_users(module: ModuleType | None) -> bool:
    return any(not is_installed(place) for place in _places(module))


class UserFile:
    """A file that has been run as Python runs a script, with its folder first on the path.

    What it adds to `sys.path`, and the user's modules that it imports, are in place only while its code runs. Two
    projects can therefore each have a `calibration.py`, and running the file again sees an edit of one.
    """

    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise InputError(f"the file {file} does not exist")
        folder = file.resolve().parent
        self.modules: dict[str, ModuleType] = {}
        self._path = [str(folder)]
        self._watcher = Watcher(folder)
        invalidate_caches()
        self._shadowed = self._namesakes(folder)
        with blaming(f"{file} failed when it was imported", file), self._running():
            found = runpy.run_path(str(file))
        self.names = {name: self._wrapped(value) if callable(value) else value for name, value in found.items()}

    @staticmethod
    def _namesakes(folder: Path) -> list[str]:
        """The session's own modules that have the name of another module in `folder`."""
        names = {
            name
            for name in sys.modules.keys() & {path.stem for path in folder.iterdir()}
            if _is_users(sys.modules[name]) and (spec := PathFinder.find_spec(name, [str(folder)]))
            if not any(Path(place).resolve().is_relative_to(folder / name) for place in _places(sys.modules[name]))
            if spec.origin not in [str(Path(place).resolve()) for place in _places(sys.modules[name])]
        }
        return [name for name in sys.modules if name.partition(".")[0] in names]

    @contextmanager
    def _running(self) -> Iterator[None]:
        hidden = {name: sys.modules.pop(name) for name in [*self._shadowed, *self.modules] if name in sys.modules}
        sys.modules.update(self.modules)
        path, before = sys.path[:], sys.modules.copy()
        sys.path[:0] = self._path
        # Bytecode is matched to its source by size and whole seconds, so it can outlive a quick edit.
        no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with self._watcher:
                yield
        finally:
            if len(sys.modules) != len(before):
                imported = sys.modules.keys() - before.keys()
                self.modules |= {name: sys.modules[name] for name in imported if _is_users(sys.modules[name])}
            for name in self.modules:
                sys.modules.pop(name, None)
            sys.modules.update(hidden)
            if sys.path != self._path + path:
                self._path = [entry for entry in dict.fromkeys(sys.path) if entry in self._path or entry not in path]
            sys.path[:], sys.dont_write_bytecode = path, no_bytecode

    def _wrapped(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._running():
                return function(*arguments, **keywords)

        return call


def defined_in(file: Path) -> dict[str, Any]:
    """Run the file, and give what it defines. Inside `reads.recording`, its functions note the files that they use."""
    return UserFile(file).names
