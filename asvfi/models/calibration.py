"""From a model's name and a user's parameters to a checked declaration: JSON that needs no model file."""

import importlib
import inspect
import itertools
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asvfi.errors import InputError, nearest
from asvfi.models.calibrated import PERIOD, CalibratedModel
from asvfi.models.declaration import ByPeriod, Model
from asvfi.models.expressions import (
    AGGREGATES,
    NOT_A_NUMBER,
    Field,
    Tree,
    branches,
    differs_by_sector,
    evaluate,
    rewritten,
    symbols_in,
)
from asvfi.models.grammar import check_grammar, matrices_in, places
from asvfi.models.outcomes import checked_outcomes
from asvfi.models.tabulated import from_tables, table_size
from asvfi.parameter_files import ParameterFile
from asvfi.user_code import blaming, defined_in

BUILT_IN = ("growth", "irbc", "brock_mirman", "network", "climate", "dice")
LEAST_INTERACTING = 2
MOST_PERIODS = 10_000
MOST_LINKED_SECTORS = 1000
"""With `linked`, a maximisation is a dense solve over the sectors."""
AROUND_START = 0.1
"""The first guess at the range of a state that has only a start, as a share of that start."""


def find_model(model: Any, sectors: int) -> Model:
    """The model behind a built-in name, `file.py:name`, a `Model`, or a function of the sectors that gives one."""
    found, file = model, None
    if isinstance(model, str) and model in BUILT_IN:
        found = getattr(importlib.import_module(f"asvfi.models.{model}"), model)
    elif isinstance(model, str):
        path, _, name = model.rpartition(":")
        if not path:
            raise InputError(f"model {model!r} is neither built in nor 'file.py:name'; {nearest(model, BUILT_IN)}")
        names = defined_in(file := Path(path))
        if name not in names:
            raise InputError(f"{file} defines no {name!r}; {nearest(name, [n for n in names if n[0] != '_'])}")
        found = names[name]
    with blaming(f"model {model} failed", file):
        found = found(sectors) if callable(found) else found
    if not isinstance(found, Model):
        raise InputError(f"model {model} must be an asvfi.Model, or a function of the sectors that returns one")
    return found


def default_sectors(model: Any, *parameters: Mapping[str, Any]) -> int:
    """The size of a case that gives none: that of its tables or lists, or else the least at which sectors interact.

    Each scenario has its own `parameters`.
    """
    found = find_model(model, LEAST_INTERACTING)
    if size := next(filter(None, (table_size(found, given) for given in parameters)), None):
        return size
    declared = found.as_json()
    by_sector = [name for name, value in declared["parameters"].items() if not isinstance(value, ByPeriod)]
    values = [given.get(name, declared["parameters"][name]) for given in parameters for name in by_sector]
    lengths = [len(value) for value in values if isinstance(value, list | tuple) or np.ndim(value)]
    aggregates = any(part[0] in AGGREGATES for place in places(declared) for part in branches(place.tree))
    interact = aggregates or declared["coupling"] or declared["shared_controls"]
    return max(lengths, default=0) or (LEAST_INTERACTING if interact else 1)


def calibrate(
    model: Model, sectors: int, parameters: Mapping[str, Any], uncertain: Mapping[str, tuple[float, float]]
) -> CalibratedModel:
    """The declaration at given parameter values, with numeric ranges. Uncertain parameters become shared states."""
    declared = model.as_json()
    check_grammar(declared)
    for name in [*parameters, *uncertain]:
        if name not in declared["parameters"]:
            raise InputError(f"the model has no parameter {name!r}; {nearest(name, declared['parameters'])}")
    if both := sorted(set(parameters) & set(uncertain)):
        raise InputError(f"{both[0]!r} is given under both parameters and uncertain; keep one")
    given = {name: value for name, value in {**declared["parameters"], **parameters}.items() if name not in uncertain}
    _drop_unset(declared, {name for name, value in given.items() if value is None})
    files = {name: {value.file} for name, value in given.items() if isinstance(value, ParameterFile)}
    read, names = from_tables(declared, given, parameters, sectors)
    derived = _derived(declared, parameters, uncertain)
    given = {name: value for name, value in (given | read).items() if name not in derived}
    linking = matrices_in(declared)
    matrices = {name: _matrix(name, given.get(name), sectors) for name in sorted(linking - set(derived))}
    timed = {
        name: _by_period(name, value, declared)
        for name, value in given.items()
        if isinstance(declared["parameters"][name], ByPeriod) and value is not None
    }
    fixed = {
        name: _parameter(name, value, sectors)
        for name, value in given.items()
        if value is not None and name not in matrices | timed
    }
    written, declared = declared, _without_totals(declared, sectors)

    corners = np.array(list(itertools.product(*uncertain.values())))
    values = fixed | matrices | {name: corners[:, [place]] for place, name in enumerate(uncertain)}
    values |= {name: path[: declared["horizon"], None, None] for name, path in timed.items()}
    _check_requirements(declared, values, files, names)
    for name, arguments in derived.items():
        with blaming(f"deriving parameter {name!r} failed", None):
            value = declared["parameters"][name](*(values[argument] for argument in arguments))
        kind, checked = (matrices, _matrix) if name in linking else (fixed, _parameter)
        values[name] = kind[name] = checked(name, value, sectors)
        files[name] = {file for argument in arguments for file in files.get(argument, ())}
        _check_requirements(declared, values, files, names)
    _check_places(written, {name for name, value in fixed.items() if np.ndim(value)}, set(timed), set(uncertain))
    _check_values(declared, values)
    for name, state in (declared["states"] | declared["shared_states"]).items():
        state.update(_range(name, state, values))
    for name, outcomes in declared["distributions"].items():
        declared["distributions"][name] = checked_outcomes(name, outcomes, values, chain=False)
    if horizon := declared["horizon"]:
        declared["shared_states"] = {PERIOD: {"low": 0, "high": horizon, "log": False}} | declared["shared_states"]
        declared["transition"][PERIOD] = ["add", PERIOD, 1.0]
    for name, (low, high) in uncertain.items():
        declared["shared_states"][name] = {"low": low, "high": high, "log": 0 < 3 * low < high}
        declared["transition"][name] = name
    for part, arrays in {"parameters": fixed, "matrices": matrices, "by_period": timed}.items():
        declared[part] = {name: np.asarray(value).tolist() for name, value in arrays.items()}
    return CalibratedModel(**declared, sectors=sectors, uncertain=list(uncertain), sector_names=names)


def _derived(
    declared: dict[str, Any], parameters: Mapping[str, Any], uncertain: Mapping[str, Any]
) -> dict[str, list[str]]:
    """Each parameter that is a function of others, with the names of its arguments."""
    defaults, found = declared["parameters"], {}
    for name, function in defaults.items():
        if inspect.isfunction(function):
            arguments = list(inspect.signature(function).parameters)
            if name in parameters or name in uncertain:
                raise InputError(f"parameter {name!r} cannot be set: it follows from {', '.join(arguments)}")
            for argument in arguments:
                if argument in uncertain:
                    raise InputError(f"parameter {argument!r} cannot be uncertain: {name!r} is derived from it")
                value = parameters.get(argument, defaults.get(argument))
                if value is None or (inspect.isfunction(value) and argument not in found):
                    raise InputError(f"parameter {name!r} is derived from {argument!r}, which has no value before it")
            found[name] = arguments
    return found


def _drop_unset(declared: dict[str, Any], unset: set[str]) -> None:
    """An unset parameter switches off its bounds. In a guess it is NaN, so that a comparison with it is false."""
    for control in (declared["controls"] | declared["shared_controls"]).values():
        for side in ("lower", "upper"):
            if symbols_in(control[side]) & unset:
                control[side] = None
        control["guess"] = rewritten(
            control["guess"], lambda part: NOT_A_NUMBER if isinstance(part, str) and part in unset else part
        )
    for place in places(declared):
        if missing := sorted(symbols_in(place.tree) & unset):
            raise InputError(f"parameter {missing[0]!r} needs a value: {place.where} uses it")


def _without_totals(declared: Any, sectors: int) -> Any:
    """A copy of the declaration's expressions in which each total is a multiple of a mean."""

    def rule(part: Tree) -> Tree:
        return ["mul", sectors, ["mean", part[1]]] if isinstance(part, list) and part[0] == "total" else part

    def copied(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: copied(value) for key, value in item.items()}
        if isinstance(item, list) and item and isinstance(item[0], str):
            return rewritten(item, rule)
        return list(map(copied, item)) if isinstance(item, list) else item

    names = {part: declared[part] for part in ("shocks", "common_shocks", "parameters")}
    return copied({part: item for part, item in declared.items() if part not in names}) | names


def _numbers(name: str, value: Any, wanted: str) -> Field:
    try:
        array = np.asarray(value, float)
    except TypeError, ValueError:
        raise InputError(f"parameter {name!r} must be {wanted}, not {reprlib.repr(value)}") from None
    if not np.isfinite(array).all():
        raise InputError(f"parameter {name!r} must be finite")
    return array


def _parameter(name: str, value: Any, sectors: int) -> Field:
    array = _numbers(name, value, "a number or one number a sector")
    if array.ndim > 1:
        raise InputError(f"parameter {name!r} is a matrix, but no asvfi.linked uses it")
    if array.shape not in ((), (sectors,)):
        raise InputError(f"parameter {name!r} has {array.size} values for {sectors} sectors; give one, or one a sector")
    return array if np.ptp(array) else float(array.flat[0])


def _matrix(name: str, value: Any, sectors: int) -> Field:
    if value is None:
        raise InputError(f"the matrix {name!r} cannot be uncertain")
    if sectors > MOST_LINKED_SECTORS:
        raise InputError(f"a model with linked may have {MOST_LINKED_SECTORS:,} sectors, and this has {sectors:,}")
    array = _numbers(name, value, "a matrix of numbers")
    if array.shape != (sectors, sectors):
        shape = " by ".join(map(str, array.shape)) or "one number"
        raise InputError(
            f"linked needs the parameter {name!r} to be a {sectors} by {sectors} matrix, and it is {shape}"
        )
    return array


def _by_period(name: str, value: Any, declared: dict[str, Any]) -> Field:
    """One value for each period, and for the terminal one if the terminal value uses it."""
    if not declared["horizon"]:
        raise InputError(f"parameter {name!r} is ByPeriod, which needs a horizon")
    array = _numbers(name, value.values if isinstance(value, ByPeriod) else value, "one number a period")
    needed = declared["horizon"] + (name in symbols_in(declared["terminal"]))
    if array.ndim > 1 or (array.ndim and len(array) < needed):
        raise InputError(f"parameter {name!r} needs one number for each of {needed} periods, and has {array.shape}")
    return array[:needed] if array.ndim else np.full(needed, array)


def _check_places(declared: dict[str, Any], by_sector: set[str], timed: set[str], uncertain: set[str]) -> None:
    """Refuse parameters that vary where they cannot."""
    if (declared["horizon"] or 0) > MOST_PERIODS:
        raise InputError(f"the horizon is {declared['horizon']:,} periods, and the limit is {MOST_PERIODS:,}")
    for place in places(declared):
        for name in sorted(differs_by_sector(place.tree, by_sector)) if place.shared else ():
            raise InputError(f"parameter {name!r} must be the same in all sectors: {place.where} uses it")
        names = symbols_in(place.tree)
        for name in sorted(names & timed) if PERIOD not in place.allowed and "requirement" not in place.where else ():
            raise InputError(f"parameter {name!r} must be the same in all periods: {place.where} uses it")
        for name in sorted(names & uncertain) if place.where.startswith("the distribution") else ():
            raise InputError(f"parameter {name!r} cannot be uncertain: {place.where} uses it")


def _range(name: str, state: dict[str, Any], values: dict[str, Field]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "chain" in state:
        found["chain"] = chain = checked_outcomes(name, state["chain"], values, chain=True)
        low, high = chain.values[0], chain.values[-1]
        if low == high:
            raise InputError(f"the chain {name!r} has one value: make it a parameter")
    elif "start" in state:
        found["start"] = start = float(np.mean(evaluate(state["start"], values)))
        room = AROUND_START * (abs(start) or 1.0)
        low, high = start - room, start + room
    else:
        low, high = float(np.min(evaluate(state["low"], values))), float(np.max(evaluate(state["high"], values)))
    if not -np.inf < low < high < np.inf:
        raise InputError(f"state {name!r} has the empty or unbounded range [{low:g}, {high:g}]")
    return found | {"low": low, "high": high, "log": bool(state["log"] and low > 0)}


def _check_values(declared: dict[str, Any], values: dict[str, Field]) -> None:
    names = sorted(symbols_in(declared["discount"]))
    if set(names) <= set(values):
        discount = evaluate(declared["discount"], values)
        if not np.all((discount > 0) & ((discount <= 1) if declared["horizon"] else (discount < 1))):
            limits = "above 0 and at most at 1" if declared["horizon"] else "strictly between 0 and 1"
            raise InputError(f"the discount factor ({', '.join(names) or discount}) must lie {limits}")
    for part, tree in (declared["risk"] or {}).items():
        if not np.all(evaluate(tree, values) > 0):
            raise InputError(f"the {part.replace('_', ' ')} of Epstein-Zin preferences must be positive")


def _check_requirements(
    declared: dict[str, Any], values: dict[str, Field], files: dict[str, set[Path]], sector_names: list[str]
) -> None:
    """Those whose parameters have values by now. The message names the first sector at fault, and the files."""
    for message, tree in declared["requirements"].items():
        used = symbols_in(tree)
        if used <= set(values) and not np.all(holds := evaluate(tree, values)):
            if np.ndim(holds) == 1 and len(holds) > 1:
                place = int(np.argmin(holds != 0))
                message += f", which fails for sector {sector_names[place] if sector_names else place + 1!r}"
            sources = ", ".join(sorted({str(file) for name in used for file in files.get(name, ())}))
            raise InputError(f"parameters: {message}" + f" (read from {sources})" * bool(sources))
