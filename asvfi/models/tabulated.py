"""Parameters that are given as files: their values, in one order of the sectors, and the sectors' names."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from asvfi import sector_tables
from asvfi.errors import InputError
from asvfi.models.declaration import ByPeriod, Model
from asvfi.models.grammar import matrices_in
from asvfi.parameter_files import ParameterFile
from asvfi.sector_tables import Labelled


def table_size(model: Model, parameters: Mapping[str, Any]) -> int | None:
    """The number of sectors in the first table that the user gives, or else in the first that the model has."""
    defaults = {str(name): value for name, value in model.parameters.items()}
    for name, file in _files(defaults, parameters).items():
        if not isinstance(defaults[name], ByPeriod):
            return len(_by_sector(name, file, matrices_in(model.as_json())).values)
    return None


def from_tables(
    declared: dict[str, Any], given: Mapping[str, Any], parameters: Mapping[str, Any], sectors: int
) -> tuple[dict[str, Any], list[str]]:
    """The values of the files among `given`, of which the user set `parameters`, and the sectors' names, if any.

    The sectors stand as in the first table that names them, in the order of the model's parameters.
    """
    defaults, matrices, values, read = declared["parameters"], matrices_in(declared), {}, {}
    files = {name: file for name, file in _files(defaults, parameters).items() if name in given}
    for name, file in files.items():
        if isinstance(defaults[name], ByPeriod):
            with _blaming(name):
                values[name] = sector_tables.by_period(file.file, file.column or name, file.decimal)
        else:
            read[name] = _by_sector(name, file, matrices)
    first = next((name for name, table in read.items() if table.names), None)
    names, moved = (read[first].names if first else None) or [], None
    for name, (array, its_names) in read.items():
        path, places = files[name].file, list(range(sectors))
        with _blaming(name, "" if name in parameters else " That is the model's default: give your own."):
            if len(array) != sectors:
                raise InputError(f"{path} has {len(array)} sectors, and the case has {sectors}.")
            if first and its_names:
                places = sector_tables.order(its_names, names, str(path), f"{files[first].file} (for {first!r})")
        moved = moved if places == sorted(places) else path
        values[name] = array[np.ix_(*[places] * array.ndim)]
    for name, value in parameters.items() if moved else ():
        is_unnamed = not read[name].names if name in read else isinstance(value, list)
        if is_unnamed and not isinstance(defaults[name], ByPeriod):
            raise InputError(
                f"parameter {name!r} does not name its sectors, and {moved} has them in another order than the other "
                "tables. Give it in a table with names, or put all tables in one order"
            )
    return values, names


def _files(defaults: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, ParameterFile]:
    """The user's, and then the model's own."""
    values = {
        name: parameters.get(name, defaults[name]) for name in sorted(defaults, key=lambda n: n not in parameters)
    }
    return {name: value for name, value in values.items() if isinstance(value, ParameterFile)}


def _by_sector(name: str, file: ParameterFile, matrices: set[str]) -> Labelled:
    with _blaming(name):
        if name not in matrices:
            return sector_tables.by_sector(file.file, file.column or name, file.names, file.decimal)
        if file.column or file.names:
            raise InputError(f"it is a matrix, which takes all of {file.file}: leave out `column` and `names`")
        return sector_tables.matrix(file.file, file.decimal)


@contextmanager
def _blaming(name: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"parameter {name!r}: {str(error).rstrip('.')}.{advice}") from None
