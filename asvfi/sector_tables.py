"""Reading a parameter from a user's delimited text: a column with a row for each sector or period, or a matrix.

Separators, titles and decimal marks are told apart as in `asvfi.tables`. Every cell must hold a number.
"""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asvfi import tables
from asvfi.errors import InputError

LARGEST_FILE = 50 * 2**20
"""Twice a matrix of 1,000 sectors at full precision."""
_TIME_HEADINGS = ("period", "year", "age")


class Labelled(NamedTuple):
    values: np.ndarray
    """(rows,) or (rows, rows)"""
    names: list[str] | None
    """Of the rows, and so of a matrix's columns."""


def by_sector(path: Path, column: str, names: str | None = None, decimal: str | None = None) -> Labelled:
    """A column, and the sectors' names: those under the heading `names`, or else those that the table seems to have."""
    with tables.reading(path, LARGEST_FILE):
        headings, rows, values = _column(path, column, decimal)
        place = tables.positions(headings, [names])[0] if names else _column_of_names(headings, rows, column)
        return Labelled(values, None if place is None else _names([(line, cells[place]) for line, cells in rows]))


def by_period(path: Path, column: str, decimal: str | None = None) -> np.ndarray:
    """A column from the top down. If the table counts its periods, none may be missing or out of order."""
    with tables.reading(path, LARGEST_FILE):
        headings, rows, values = _column(path, column, decimal)
        for place, heading in enumerate(headings):
            counted = [cells[place] for _, cells in rows]
            if tables.key(heading) in _TIME_HEADINGS and all(map(str.isdecimal, counted)):
                steps = np.diff(list(map(int, counted)))
                for row in np.flatnonzero((steps <= 0) | (steps != steps[:1])) + 1:
                    raise InputError(
                        f"line {rows[row][0]}: {heading} {counted[row]} follows {counted[row - 1]}, "
                        "but the periods must rise in equal steps"
                    )
        return values


def matrix(path: Path, decimal: str | None = None) -> Labelled:
    """Numbers alone, or with names both above and to the left. Then the columns are put in the order of the rows."""
    with tables.reading(path, LARGEST_FILE):
        rows = _block(tables.split(path))
        (_, top), width = rows[0], len(rows[-1][1])
        lacks_corner = len(top) + 1 == width == len(rows)
        left = [cells[0] for _, cells in rows[1:]]
        only_corner_is_odd = all(map(tables.is_number, top[1:] + left)) and not set(top) & set(left)
        if not lacks_corner and (tables.is_number(top[0]) or only_corner_is_odd):
            return Labelled(_square(rows, [str(place + 1) for place in range(len(top))], decimal), None)
        for line, cell in [(rows[0][0], top[-1]), (rows[-1][0], rows[-1][1][0])]:
            _check_name(line, cell)
        if len(rows) != width:
            raise InputError(
                f"it has {len(rows)} rows and {width} columns, names included. A matrix is square, and has the "
                "sectors' names both above it and to its left, or none"
            )
        above = _names([(rows[0][0], cell) for cell in (top[1:] if len(top) >= width else top)])
        names = _names([(line, cells[0]) for line, cells in rows[1:]])
        places = order(above, names, "the header", "the first column")
        values = _square([(line, cells[1:]) for line, cells in rows[1:]], above, decimal)
        return Labelled(values[:, places], names)


def order(names: list[str], wanted: list[str], here: str, there: str) -> list[int]:
    """The place among `names` of each of `wanted`, in any letter case. `here` and `there` say where they stand."""
    places, known = {tables.key(name): place for place, name in enumerate(names)}, set(map(tables.key, wanted))
    extra = [f"{name!r} is in {here} but not in {there}" for name in names if tables.key(name) not in known]
    lacking = [f"{name!r} is in {there} but not in {here}" for name in wanted if tables.key(name) not in places]
    if extra or lacking:
        raise InputError("the sector " + ", and ".join(extra[:1] + lacking[:1]))
    return [places[tables.key(name)] for name in wanted]


def _column(path: Path, column: str, decimal: str | None) -> tuple[list[str], tables.Rows, np.ndarray]:
    rows = tables.split(path)
    headings, rows = tables.body(*tables.below_header(rows, [column], "Give the table one."), [column])
    if not rows:
        raise InputError("it has no rows of numbers")
    place = tables.positions(headings, [column])[0]
    return headings, rows, _complete([(line, [cells[place]]) for line, cells in rows], [column], decimal)[:, 0]


def _column_of_names(headings: list[str], rows: tables.Rows, column: str) -> int | None:
    """The one headed `sector`, or else the first that holds words, or else a first column of distinct codes."""
    keys = list(map(tables.key, headings))
    if "sector" in keys:
        return tables.positions(headings, ["sector"])[0]
    columns = list(zip(*(cells[: len(headings)] for _, cells in rows), strict=False))
    for place, cells in enumerate(columns):
        if 2 * sum(bool(re.search(r"[^\W\d]", cell)) and not tables.is_number(cell) for cell in cells) > len(cells):
            return place
    are_codes = all(re.match(r"\d+($|[^\d.,])", cell) for cell in columns[0]) and len(set(columns[0])) == len(rows)
    return 0 if are_codes and keys[0] != tables.key(column) else None


def _names(cells: list[tuple[int, str]]) -> list[str]:
    counts = Counter(tables.key(cell) for _, cell in cells)
    for line, cell in reversed(cells):
        _check_name(line, cell)
        if counts[tables.key(cell)] > 1:
            raise InputError(f"line {line}: the sector {cell!r} is named twice. Is this the row or column of names?")
    return [unicodedata.normalize("NFC", " ".join(cell.split())) for _, cell in cells]


def _check_name(line: int, cell: str) -> None:
    if not cell:
        raise InputError(f"line {line}: a sector has no name")
    if tables.is_summary(cell):
        raise InputError(f"line {line}: {cell!r} is a summary, and no sector. Remove it.")
    if any(unicodedata.category(letter) == "Cc" for letter in tables.key(cell)):
        raise InputError(f"line {line}: the name {cell!r} holds a control character")


def _block(rows: tables.Rows) -> tables.Rows:
    """The rows without comments, the titles above them, and the empty columns on either side."""
    rows = [(line, cells) for line, cells in rows if not tables.is_comment(cells)]
    if not rows:
        raise InputError("it has no rows of numbers")
    filled = [sum(map(bool, cells)) for _, cells in rows]
    rows = rows[next(row for row, count in enumerate(filled) if count >= max(filled) - 1) :]  # The corner may be empty.
    used = [place for _, cells in rows for place, cell in enumerate(cells) if cell]
    columns = slice(min(used), max(used) + 1)
    return [(line, cells[columns]) for line, cells in rows]


def _square(rows: tables.Rows, headings: list[str], decimal: str | None) -> np.ndarray:
    for line, cells in rows:
        if len(cells) != len(headings):
            raise InputError(f"line {line} has {len(cells)} values, but the matrix has {len(headings)} columns")
    if len(rows) != len(headings):
        raise InputError(f"it has {len(rows)} rows and {len(headings)} columns, and a matrix must be square")
    return _complete(rows, headings, decimal)


def _complete(rows: tables.Rows, headings: list[str], decimal: str | None) -> np.ndarray:
    values, places = tables.numbers(rows, headings, decimal)
    for row, column in np.argwhere(~np.isfinite(values)):
        raise InputError(f"{places[row]}, column {headings[column]!r} has no finite number. For a zero, write 0.")
    return values
