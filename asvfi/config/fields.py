"""Kinds of value that several sections of the config share."""

import re
import unicodedata
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from asvfi.files import locate

T = TypeVar("T")


def _name(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError("a name must be text, so put it in quotes")
    name = unicodedata.normalize("NFC", str(value))
    if not re.fullmatch(r"\w[\w .+-]{0,79}(?<![ .])", name):
        raise ValueError(
            "a name starts with a letter or digit, and holds up to 80 letters, digits, spaces and the signs . + - _"
        )
    return name


def listed(value: Any) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, bool) for item in values):
        raise ValueError("true and false are not values for this key")
    return values


def _distinct[T](values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _function(reference: str, info: ValidationInfo) -> str:
    file, colon, name = reference.rpartition(":")
    return f"{locate(file, info)}:{name}" if colon else reference


Name = Annotated[str, BeforeValidator(_name)]
"""Text that is safe as a folder's name."""

OneOrMore = Annotated[list[T], Field(min_length=1), BeforeValidator(listed), AfterValidator(_distinct)]
"""One value, or a list of distinct ones."""

InputFile = Annotated[Path, AfterValidator(locate)]
"""An existing file, made absolute."""

Reference = Annotated[str, AfterValidator(_function)]
"""A built-in name, or `file.py:name` with the file made absolute."""
