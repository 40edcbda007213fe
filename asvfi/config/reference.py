"""docs/configuration.md, generated from the pydantic classes: `make docs`."""

import inspect
import json
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from asvfi.config.reading import sections
from asvfi.config.schema import Config
from asvfi.parameter_files import ParameterFile

_INTRODUCTION = """\
# Configuration

<!-- Generated from the pydantic classes by `make docs`. -->

A config is a YAML 1.2 file, so `1e-6` is a number. It is checked before any job starts: an unknown or repeated key, or
an impossible value, stops the run with the key's name. A file that a config names is looked for beside the config, and
then in the working folder. `asvfi run CONFIG --config sectors=10 'solver={max_sweeps: 400}'` replaces single keys.
"""
_WORDS = {
    bool: "true or false",
    int: "integer",
    float: "number",
    str: "text",
    Path: "path",
    Any: "any",
    ParameterFile: "table",
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin is Literal:
        return " or ".join(f"`{value}`" for value in arguments)
    if origin in (Union, types.UnionType):
        return " or ".join(_kind(argument) for argument in arguments if argument is not types.NoneType)
    if origin is dict:
        return f"map from name to {_kind(arguments[1])}"
    if origin in (list, tuple):
        return f"list of {_kind(arguments[0])}"
    return _WORDS.get(annotation, "section")


def _row(name: str, field: FieldInfo) -> str:
    bounds = [
        f"{words} {getattr(constraint, bound):g}"
        for constraint in field.metadata
        for bound, words in _BOUNDS.items()
        if hasattr(constraint, bound)
    ]
    default = field.get_default(call_default_factory=True)
    if field.is_required():
        shown = "required"
    elif default is None or isinstance(default, BaseModel):
        shown = ""
    else:
        shown = f"`{json.dumps(to_jsonable_python(default))}`"
    cells = [f"`{field.alias or name}`", ", ".join([_kind(field.annotation), *bounds]), shown]
    return "| " + " | ".join([*cells, (field.description or "See below.").replace("|", r"\|")]) + " |"


def _tables(section: type[BaseModel], path: list[str]) -> Iterator[str]:
    heading = f"`{'.'.join(path)}`" if path else "Top level"
    rows = [_row(name, field) for name, field in section.model_fields.items()]
    header = ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
    yield "\n".join([f"## {heading}", "", inspect.cleandoc(section.__doc__ or ""), "", *header, *rows, ""])
    for name, field in section.model_fields.items():
        for inner in dict.fromkeys(sections(field.annotation) if name != "scenarios" else []):  # As `parameters`.
            yield from _tables(inner, [*path, name, *["NAME"] * (get_origin(field.annotation) is dict)])


def page() -> str:
    return "\n".join([_INTRODUCTION, *_tables(Config, [])])


if __name__ == "__main__":
    print(page(), end="")
