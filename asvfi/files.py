"""Finding files, atomic writes and content hashes. Light enough for the process that drives a run."""

import ast
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationInfo

PARTIAL = ".asvfi-partial"
"""The suffix of a file that is being written, or whose writer was killed."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path to write. It takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def locate(path: str | Path, info: ValidationInfo) -> Path:
    """The absolute path of a file that the config names: beside the config file, or else in the working folder."""
    folders = dict.fromkeys([*(info.context or {}).get("folders", []), Path.cwd()])
    for folder in folders:
        if (found := folder / Path(path).expanduser()).is_file():
            return found.resolve()
    raise ValueError(f"there is no file {path} in {' or '.join(map(str, folders))}")


def write_text(text: str, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def digest(*values: Any) -> str:
    """A short hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def array_digest(array: Any) -> str:
    """A short hash of a NumPy array's shape and values."""
    values = array.astype(str) if array.dtype == object else array
    return digest(values.shape, values.dtype.str, hashlib.sha256(values.tobytes()).hexdigest())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


def content_digest(path: Path) -> str:
    """A hash of what a file says: of Python without its comments, docstrings and layout, and else of its bytes."""
    if path.suffix != ".py":
        return file_digest(path)
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError, ValueError:
        return file_digest(path)
    blocks: list[ast.AST] = [tree]
    for block in blocks:
        if isinstance(body := getattr(block, "body", None), list):
            body[:] = [line for line in body if not (isinstance(line, ast.Expr) and type(line.value) is ast.Constant)]
            blocks += body
    return digest(ast.unparse(tree))


@cache
def source_digest(*parts: str) -> str:
    """A hash of the package's own code: each part is a file or folder, relative to the package."""
    roots = [Path(__file__).parent / part for part in parts]
    files = [file for root in roots for file in (sorted(root.rglob("*")) if root.is_dir() else [root])]
    return digest([content_digest(file) for file in files if file.is_file() and "__pycache__" not in file.parts])


def shipped(name: str) -> Path:
    """A file of the workflow: inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return (package / "shipped" if (package / "shipped").is_dir() else package.parent) / name
