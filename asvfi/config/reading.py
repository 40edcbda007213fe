"""From config files to a `Config`, or to an error that names the key at fault."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from asvfi.config.schema import Config
from asvfi.errors import InputError

MAX_BYTES = 2_000_000


def load(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Config:
    """Later files, and then `overrides`, replace single keys of earlier ones."""
    values: dict[str, Any] = {}
    for layer in [*map(_read, files), overrides or {}]:
        values = _merged(values, layer)
    try:
        return Config.model_validate(
            {key: value for key, value in values.items() if value is not None},  # A heading with nothing under it.
            context={"folders": [file.resolve().parent for file in reversed(files)]},
        )
    except ValidationError as error:
        raise InputError(explain(error, values, ", ".join(map(str, files)) or "the config")) from None


def explain(error: ValidationError, values: Mapping[str, Any], source: str) -> str:
    """One line for each key of `values` that is at fault."""
    problems: dict[str, str] = {}
    for detail in error.errors():
        key = _key(detail, values)
        problems[key] = _problem(detail, key)
    return "\n  ".join([f"{source} is not valid:", *problems.values()])


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES // 10**6} MB that a config may be")
        values = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError, ValueError, TypeError) as error:
        raise InputError(f"cannot read the config {path}: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold lines of `key: value`, with a space after the colon")
    return values or {}


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merged(base[key], value) if nested else value
    return merged


def sections(annotation: Any) -> Iterator[type[BaseModel]]:
    """The pydantic classes that a field's type mentions."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from sections(argument)


def _key(detail: ErrorDetails, values: Any) -> str:
    """The dotted key of an error, without the names of types that pydantic adds for a union."""
    parts = []
    for part in detail["loc"]:
        if (isinstance(values, Mapping) and part in values) or (isinstance(values, list) and isinstance(part, int)):
            parts.append(part)
            values = values[part]  # type: ignore[index]
    if detail["type"] == "missing":
        parts.append(detail["loc"][-1])
    return ".".join(map(str, parts))


def _problem(detail: ErrorDetails, key: str) -> str:
    if detail["type"] == "extra_forbidden":
        return f"{key}: unknown key. {_suggestion(detail['loc'])}"
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] == "list_type" and "parameters" in key:
        message = "Input should be a finite number, true or false, a list of numbers, or a CSV file"
    if isinstance(detail["input"], str | int | float):
        message += f" (got {detail['input']!r:.80})"
    return f"{key}: {message}" if key else message


def _suggestion(location: tuple[int | str, ...]) -> str:
    *parents, unknown = map(str, location)
    classes: list[type[BaseModel]] = [Config]
    for part in parents:
        if fields := [cls.model_fields[part] for cls in classes if part in cls.model_fields]:
            classes = [section for field in fields for section in sections(field.annotation)]
    valid = [name for cls in classes for name in cls.model_fields]
    elsewhere = {
        name: f"{heading}.{name}"
        for heading, field in Config.model_fields.items()
        for section in sections(field.annotation)
        for name in section.model_fields
    } | {name: f"{name}, at the top level" for name in Config.model_fields}
    if unknown in elsewhere:
        return f"Did you mean {elsewhere[unknown]}?"
    (nearest,) = get_close_matches(unknown.lower(), valid, n=1, cutoff=0)
    others = ", ".join(sorted(set(valid) - {nearest}))
    is_stray = not parents and not get_close_matches(unknown.lower(), valid, cutoff=0.7)
    hint = "A model's parameter goes under `parameters`. " if is_stray else ""
    return f"{hint}The nearest valid key is {nearest}; the others here are {others}."
