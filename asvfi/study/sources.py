"""Where a study's samples come from: a built-in function, the user's function, or a table."""

import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from asvfi.config.study import MOST_NUMBERS, InputDistribution, StudyConfig
from asvfi.errors import InputError, nearest
from asvfi.files import digest, file_digest
from asvfi.study.functions import BUILT_IN
from asvfi.tables import Table, read_table
from asvfi.user_code import defined_in

if TYPE_CHECKING:
    from asvfi.surrogates.inputs import Inputs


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
    needed = inputs + 2 if method.endswith("linear") else 3
    needed = needed if study.table is None and study.test_count else max(5, -(-5 * needed // 4) + 1)
    if count < needed and not study.chaos.adaptive:
        raise InputError(
            f"{inputs} inputs with {method} gradients need at least {needed} samples, but there are {count}"
        )
    if (count + study.test_count) * inputs * len(study.output_names) > MOST_NUMBERS:
        raise InputError(f"samples times inputs times outputs must be at most {MOST_NUMBERS:.0e}")
    if isinstance(study.dimension, int) and study.dimension > (1 if method == "global_linear" else min(inputs, count)):
        raise InputError(
            f"dimension {study.dimension} is more than {method} gradients of {count} samples in {inputs} inputs give"
        )
    if study.grid and inputs != 2:
        raise InputError(f"a grid needs two inputs, but there are {inputs}")
    if max(study.comparison.sizes or [0]) > largest_subset(study, count) and not study.chaos.adaptive:
        raise InputError(f"comparison.sizes must be at most {largest_subset(study, count)}, given {count} samples")
    return count, inputs


def fingerprint(study: StudyConfig) -> str:
    """A hash of the source: the table, or the function's file and the modules beside it that it imports."""
    if study.file is None:
        return str(study.function)
    if study.table is not None:
        return file_digest(study.table)
    user_function(study)
    files = {study.file}
    for name, module in list(sys.modules.items()):
        path, home = Path(getattr(module, "__file__", None) or ""), study.file.parent / name.partition(".")[0]
        if home.name != "asvfi" and (path.parent / path.stem == home or path.is_relative_to(home)):
            files.add(path)
    return digest(str(study.function).rpartition(":")[2], [file_digest(file) for file in sorted(files)])


def largest_subset(study: StudyConfig, count: int) -> int:
    """The most of `count` samples that the comparison may train on; without test points, the rest are those."""
    return count if study.table is None and study.test_count else 4 * count // 5


def gradient_method(study: StudyConfig, count: int) -> str:
    """`study.gradients` with "auto" resolved, for `count` samples."""
    if study.gradients != "auto":
        return study.gradients
    if study.is_built_in or study.gradient_columns:
        return "supplied"
    if study.function is not None:
        return "forward"
    several = isinstance(study.dimension, int) and study.dimension > 1
    return "local_linear" if several or count >= 10 * (len(study.inputs) + 1) else "global_linear"


def distributions(study: StudyConfig, table: Table | None = None) -> dict[str, InputDistribution]:
    """The name and distribution of each input, with the defaults of a built-in function or of a `table`."""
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
            return {f"x{index + 1}": InputDistribution(low=low, high=high) for index in range(count)}
    found = {}
    for index, (name, given) in enumerate(study.inputs.items()):
        if table is not None:
            column = table.values[:, index]
            if column.min() == column.max():
                raise InputError(f"the input {name!r} is {column[0]:g} in every row. Remove it from `inputs`.")
            given = given or InputDistribution(low=column.min(), high=column.max())
            _require_inside(name, given, column, table.places)
        assert given is not None
        found[name] = given
    return found


def _require_inside(name: str, given: InputDistribution, column: np.ndarray, places: list[str]) -> None:
    low = given.low if given.low is not None else 0 if given.distribution == "gamma" else -np.inf
    high = np.inf if given.high is None else given.high
    rounding = 1e-4 * (column if given.distribution == "loguniform" else np.ptp(column))
    if (outside := (column < low - rounding) | (column > high + rounding)).any():
        row = int(np.argmax(outside))
        raise InputError(f"{places[row]}: input {name!r} is {column[row]:g}, outside its range [{low:g}, {high:g}]")


def random_inputs(declared: dict[str, InputDistribution]) -> "Inputs":
    from asvfi.surrogates.inputs import Inputs

    frozen = {spec: spec.frozen() for spec in set(declared.values())}
    return Inputs([frozen[spec] for spec in declared.values()])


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
