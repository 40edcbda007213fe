"""Reading named columns of numbers from a user's table of runs, in delimited text or NetCDF.

The separator is the one that yields the most numbers. The header is the row that holds the wanted names, in any
letter case, so titles above it do no harm. Whatever could be read in two ways is refused, with its line.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import xarray as xr
lazy from netCDF4 import default_fillvals

from asvfi.errors import InputError

LARGEST_FILE = 500 * 2**20
NETCDF = (".nc", ".nc4", ".cdf", ".netcdf")

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eEdD][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)|na|n/a|#n/a|null|none|-", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)
_SPELLING = str.maketrans({"\N{MINUS SIGN}": "-", "d": "e", "D": "e", ",": "."})


type Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each row."""


class Table(NamedTuple):
    values: np.ndarray
    """(rows, columns), NaN where a cell is empty or marked as missing"""
    places: list[str]
    """Where each row is in the file, such as "line 7"."""


def read_table(path: Path, columns: Sequence[str], header: bool = True, decimal: str | None = None) -> Table:
    """The `columns` of the table at `path`. Without a `header`, columns are named by position, from 1."""
    with reading(path, LARGEST_FILE, ", or name a NetCDF file *.nc"):
        table = _netcdf(path, columns) if path.suffix.lower() in NETCDF else _text(path, columns, header, decimal)
    if not table.places:
        raise InputError(f"{path} has no rows of numbers")
    return table


@contextmanager
def reading(path: Path, largest: int, other_form: str = "") -> Iterator[None]:
    """Refuse a file that is absent or over `largest` bytes, and name it in whatever is found wrong with it."""
    if not path.is_file():
        raise InputError(f"there is no table {path}")
    if path.stat().st_size > largest:
        raise InputError(f"{path} is larger than the limit of {largest // 2**20} MB for a table")
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8{other_form}.") from None
    except (InputError, csv.Error, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def key(name: str) -> str:
    """A name without the differences that readers do not see."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def positions(names: Sequence[str], columns: Sequence[str]) -> list[int]:
    """Where each of `columns` is among `names`. An exact spelling wins over another letter case."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        places.setdefault(key(name), []).append(position)
    chosen = []
    for column in columns:
        found = places.get(key(column), [])
        found = [position for position in found if names[position] == column] or found
        if not found:
            near = get_close_matches(column, names, n=1)
            listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
            raise InputError(
                f"there is no column {column!r}. " + (f"Is it {near[0]!r}?" if near else f"It has {listed}.")
            )
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {column!r}")
        chosen.append(found[0])
    return chosen


def _netcdf(path: Path, columns: Sequence[str]) -> Table:
    """One-dimensional variables are columns; a variable x (row, k) gives the columns x1 to xk."""
    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_timedelta=False) as dataset:
        found = {str(name): variable for name, variable in dataset.variables.items() if variable.ndim == 1}
        for name, variable in dataset.variables.items():
            if variable.ndim == 2:
                variable.load()
                found = {f"{name}{k + 1}": variable[:, k] for k in range(variable.shape[1])} | found
        names = list(found)
        chosen = [found[names[position]] for position in positions(names, columns)]
        for column, variable in zip(columns, chosen, strict=True):
            if variable.dims != chosen[0].dims or variable.dtype.kind not in "fiu":
                raise InputError(f"{column!r} must hold numbers along {chosen[0].dims[0]!r}, as {columns[0]!r} does")
        values = np.column_stack([_written(variable) for variable in chosen])
    return Table(values, [f"index {row}" for row in range(len(values))])


def _written(variable: xr.Variable) -> np.ndarray:
    """The numbers of `variable`, with NaN in cells that hold NetCDF's default fill because nothing was written."""
    values, encoding = variable.to_numpy().astype(float), variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    if "_FillValue" not in encoding and stored.itemsize > 1:  # any byte may be data
        fill = float(stored.type(default_fillvals[stored.str[1:]]))
        scale = encoding.get("scale_factor", 1.0)
        values[np.isclose(values, fill * scale + encoding.get("add_offset", 0.0), rtol=1e-7, atol=abs(scale) / 2)] = (
            np.nan
        )
    return values


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and the stripped cells of each row that is not empty."""
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_summary(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell))


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].partition(" ")[0] == "#"


def _numbers(cells: Sequence[str]) -> int:
    return sum(map(is_number, cells))


def _yield(lines: list[str], separator: str) -> tuple[int, bool]:
    """How many numbers `separator` splits off, and whether it splits anything."""
    rows = [cells for _, cells in _rows(lines, separator) if len(cells) > 1]
    return sum(map(_numbers, rows)), bool(rows)


def split(path: Path) -> Rows:
    lines = [f"{line}\n" for line in path.read_text(encoding="utf-8-sig").rstrip("\x1a").split("\n")]
    sample = lines[:: len(lines) // 40 + 1]
    return list(_rows(lines, max(";\t|, ", key=lambda candidate: _yield(sample, candidate))))


def _text(path: Path, columns: Sequence[str], header: bool, decimal: str | None) -> Table:
    advice = "If there is none, set `header: false` and name the columns by position, from 1."
    rows = split(path)
    names, rows = body(*(below_header(rows, columns, advice) if header else _without_header(rows)), columns)
    places = positions(names, columns)
    return numbers([(line, [cells[place] for place in places]) for line, cells in rows], columns, decimal)


def body(names: list[str], rows: Rows, columns: Sequence[str]) -> tuple[list[str], Rows]:
    """The header's `names`, which must hold `columns`, and those of the `rows` below it that are data."""
    positions(names, columns)
    rows = [(line, cells) for line, cells in rows if not is_comment(cells) and cells != names]
    width = max(position for position, name in enumerate(names) if name) + 1
    for line, cells in rows:
        if len(cells) < width or any(cells[len(names) :]):
            raise InputError(f"line {line} has {len(cells)} cells, but the table has {width} columns")
    if rows and any(map(is_summary, rows[-1][1])):
        raise InputError(f"line {rows[-1][0]} is a summary of the rows above it. Remove it.")
    return names, rows


def numbers(rows: Rows, columns: Sequence[str], decimal: str | None) -> Table:
    """Rows that have one cell for each of `columns`, as numbers."""
    picked, places = [cells for _, cells in rows], [f"line {line}" for line, _ in rows]
    if decimal != ",":
        try:
            return Table(np.array(picked, dtype=float), places)
        except ValueError:
            decimal = decimal or _decimal_mark(picked, places)
    values = [
        [_number(cell, decimal, place, column) for cell, column in zip(cells, columns, strict=True)]
        for cells, place in zip(picked, places, strict=True)
    ]
    return Table(np.array(values), places)


def below_header(rows: Rows, columns: Sequence[str], advice: str) -> tuple[list[str], Rows]:
    """The row above the first numbers that holds most of `columns`, and the rows below it."""
    wanted, best, most = set(map(key, columns)), None, -1
    for index, (_, cells) in enumerate(rows[:200]):
        names = [name for name in [cells[0].removeprefix("#").strip()] if name or cells[0] != "#"] + cells[1:]
        held = len(wanted & set(map(key, names)))
        if held < len(wanted) and _numbers(cells) > max(1, len(cells) / 2):
            break
        if held >= most:
            best, most = (names, rows[index + 1 :]), held
        if held == len(wanted):
            break
    if best is None:
        raise InputError(f"found no header row that names {', '.join(map(repr, columns[:4]))}. {advice}")
    return best


def _without_header(rows: Rows) -> tuple[list[str], Rows]:
    start = next((index for index, (_, cells) in enumerate(rows) if _numbers(cells) > 1), None)
    if start is None:
        raise InputError("it has no rows of numbers")
    return [str(position + 1) if cell else "" for position, cell in enumerate(rows[start][1])], rows[start:]


def _decimal_mark(picked: list[list[str]], places: list[str]) -> str:
    numbers = [(p, cell) for p, cells in zip(places, picked, strict=True) for cell in cells if _NUMBER.fullmatch(cell)]
    commas = [(place, cell) for place, cell in numbers if "," in cell]
    if not commas or any("." in cell for _, cell in numbers):
        return "."
    if all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
        place, cell = commas[0]
        raise InputError(
            f'{place}: the comma in {cell!r} may mark decimals or thousands. Set `decimal: ","` or remove it.'
        )
    return ","


def _number(cell: str, decimal: str, place: str, column: str) -> float:
    if _MISSING.fullmatch(cell):
        return np.nan
    if not _NUMBER.fullmatch(cell) or ("," if decimal == "." else ".") in cell:
        raise InputError(f"{place}, column {column!r}: {cell[:40]!r} is not a number with {decimal!r} as decimal mark")
    return float(cell.translate(_SPELLING))
