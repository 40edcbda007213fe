"""Running the Python file that `file.py:name` names."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asvfi.errors import InputError


@contextmanager
def blaming(what: str, file: Path | None) -> Iterator[None]:
    """Turn an exception in a user's code into an `InputError`, with the last line of `file` that it passed."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{what}{where}: {type(error).__name__}: {error}") from error


def defined_in(file: Path) -> dict[str, Any]:
    """Run the file, and give what it defines."""
    if not file.is_file():
        raise InputError(f"the file {file} does not exist")
    if (folder := str(file.parent.resolve())) not in sys.path:  # it may import its neighbours, also in a later call
        sys.path.append(folder)
    with blaming(f"{file} failed when it was imported", file):
        return runpy.run_path(str(file))
