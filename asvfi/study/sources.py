"""Where a study's samples come from: a built-in function, the user's function, or a table."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from asvfi.config.study import MOST_NUMBERS, InputDistribution, StudyConfig
from asvfi.errors import InputError, nearest
from asvfi.files import file_digest
from asvfi.study.functions import BUILT_IN
from asvfi.tables import Table, read_table
from asvfi.user_code import defined_in
lazy from asvfi.surrogates.dependence import marginal
lazy from asvfi.surrogates.inputs import Inputs

MEASURED = ("supplied", "forward", "central")
"""The methods that give the function's own gradients."""


def check(study: StudyConfig) -> tuple[int, int]:
    """Refuse a study that cannot run, without calling its function. Else give its samples and inputs."""
    if study.table is None:
        count, declared = study.sample_count, distributions(study)
        if not study.is_built_in:
            user_function(study)
    else:
        table = load_table(study)
        count, declared = int(np.isfinite(table.values).all(axis=1).sum()), distributions(study, table)
    inputs, method = len(declared), gradient_method(study, count)
    needed = 3 if method in MEASURED else inputs + 2
    needed = needed if study.table is None and study.test_count else max(5, -(-5 * needed // 4) + 1)
    if count < needed and not study.chaos.adaptive:
        raise InputError(
            f"{inputs} inputs with {method} gradients need at least {needed} samples, but there are {count}"
        )
    if (count + study.test_count) * inputs * len(study.output_names) > MOST_NUMBERS:
        raise InputError(f"samples times inputs times outputs must be at most {MOST_NUMBERS:.0e}")
    if study.by_components and inputs**2 * len(study.output_names) > MOST_NUMBERS:
        raise InputError(f"inputs squared times outputs must be at most {MOST_NUMBERS:.0e}")
    if random_inputs(study, declared).discrete.any() and (method in ("forward", "central") or study.grid):
        raise InputError("finite differences and a grid need inputs that are all continuous")
    if isinstance(study.dimension, int) and study.dimension > (1 if method == "global_linear" else min(inputs, count)):
        raise InputError(
            f"dimension {study.dimension} is more than {method} gradients of {count} samples in {inputs} inputs give"
        )
    if study.grid and inputs != 2:
        raise InputError(f"a grid needs two inputs, but there are {inputs}")
    if max(study.comparison.sizes or [0]) > largest_subset(study, count) and not study.chaos.adaptive:
        raise InputError(f"comparison.sizes must be at most {largest_subset(study, count)}, given {count} samples")
    return count, inputs


def largest_subset(study: StudyConfig, count: int) -> int:
    """The most of `count` samples that the comparison may train on; without test points, the rest are those."""
    return count if study.table is None and study.test_count else 4 * count // 5


def gradient_method(study: StudyConfig, count: int) -> str:
    """`study.gradients` with "auto" resolved, for `count` samples."""
    if study.gradients != "auto":
        return study.gradients
    if study.is_built_in or study.gradient_columns:
        return "supplied"
    # At equal cost values alone do better, but a few samples of many inputs say little without their gradients.
    is_few = study.chaos.adaptive or (study.samples is not None and count < 2 * (len(study.inputs) + 1))
    is_continuous = not any(given.is_discrete for given in study.inputs.values() if given)
    return "forward" if study.function is not None and is_few and is_continuous else "surrogate"


def distributions(study: StudyConfig, table: Table | None = None) -> dict[str, Any]:
    """The name and scipy.stats distribution of each input, with the defaults of a built-in function or of a `table`."""
    if study.is_built_in:
        if study.function not in BUILT_IN:
            raise InputError(
                f"function {study.function!r} is neither `file.py:name` nor built in: {', '.join(BUILT_IN)}"
            )
        _, count, low, high = BUILT_IN[study.function]
        if len(study.output_names) > 1 or (
            len(study.inputs) not in (0, count) and study.function != "genz_oscillatory"
        ):
            raise InputError(f"{study.function} has {count} inputs and one output")
        if not study.inputs:
            return dict.fromkeys([f"x{k + 1}" for k in range(count)], InputDistribution(low=low, high=high).frozen())
    found, frozen = {}, {repr(given): given for given in study.inputs.values() if given}
    frozen = {key: given.frozen() for key, given in frozen.items()}
    for index, name in enumerate(study.inputs):
        given = frozen.get(repr(study.inputs[name]))
        if table is not None:
            column = table.values[:, index]
            if column.min() == column.max():
                raise InputError(f"the input {name!r} is {column[0]:g} in every row. Remove it from `inputs`.")
            given = given or marginal(column)
            _require_inside(name, given, column, table.places)
        assert given is not None
        found[name] = given
    return found


def _require_inside(name: str, given: Any, column: np.ndarray, places: list[str]) -> None:
    low, high = given.support()
    rounding = 1e-4 * (np.abs(column) if given.dist.name in ("loguniform", "lognorm") else np.ptp(column))
    if (outside := (column < low - rounding) | (column > high + rounding)).any():
        row = int(np.argmax(outside))
        raise InputError(f"{places[row]}: input {name!r} is {column[row]:g}, outside its range [{low:g}, {high:g}]")


def random_inputs(study: StudyConfig, declared: dict[str, Any]) -> Inputs:
    if not isinstance(study.correlation, dict):
        return Inputs(declared)
    places, matrix = {name: place for place, name in enumerate(declared)}, np.eye(len(declared))
    for first, row in study.correlation.items():
        for second, value in row.items():
            if unknown := [name for name in (first, second) if name not in places]:
                raise InputError(
                    f"correlation names {unknown[0]!r}, which is no input; {nearest(unknown[0], list(places))}"
                )
            if matrix[places[first], places[second]] not in (0, value):
                raise InputError(f"correlation gives {first} and {second} two different values")
            matrix[places[first], places[second]] = matrix[places[second], places[first]] = value
    return Inputs(declared, matrix)


def load_table(study: StudyConfig) -> Table:
    """The study's columns: inputs, outputs, then each output's gradient."""
    assert study.file is not None
    gradients = [name for output in study.outputs for name in study.gradient_columns.get(output, [])]
    values, places = read_table(study.file, [*study.inputs, *study.outputs, *gradients], study.header, study.decimal)
    if study.samples is not None and study.samples > len(places):
        raise InputError(f"samples is {study.samples}, but {study.file} has {len(places)} rows")
    values, places = values[: study.samples], places[: study.samples]
    for row, column in np.argwhere(~np.isfinite(values[:, : len(study.inputs)]))[:1]:
        raise InputError(f"{study.file}: {places[row]} has no value of the input {list(study.inputs)[column]!r}")
    return Table(values, places)


@cache
def _imported(file: Path, version: str) -> dict[str, Any]:
    """The file runs once for each `version`, as it may load a large model."""
    return defined_in(file)


def user_function(study: StudyConfig) -> Callable[[np.ndarray], Any]:
    """The function that `file.py:name` names."""
    file, name = study.file, str(study.function).rpartition(":")[2]
    assert file is not None
    names = _imported(file, file_digest(file))
    if not callable(names.get(name)):
        functions = [key for key, value in names.items() if callable(value)]
        raise InputError(f"{file} defines no function {name!r}; {nearest(name, functions)}")
    return names[name]
