"""From a model's name and a user's parameters to a checked declaration: JSON that needs no model file."""

import importlib
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from asvfi.errors import InputError, nearest
from asvfi.models.calibrated import CalibratedModel
from asvfi.models.declaration import Model
from asvfi.models.expressions import NOT_A_NUMBER, Field, Tree, evaluate, symbols_in
from asvfi.user_code import blaming, defined_in

BUILT_IN = ("growth", "irbc", "brock_mirman")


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


def calibrate(
    model: Model, sectors: int, parameters: Mapping[str, Any], uncertain: Mapping[str, tuple[float, float]]
) -> CalibratedModel:
    """The declaration at given parameter values, with numeric ranges. Uncertain parameters become shared states."""
    declared = model.as_json()
    _check_symbols(declared)
    for name in [*parameters, *uncertain]:
        if name not in declared["parameters"]:
            raise InputError(f"the model has no parameter {name!r}; {nearest(name, declared['parameters'])}")
    if both := sorted(set(parameters) & set(uncertain)):
        raise InputError(f"{both[0]!r} is given under both parameters and uncertain; keep one")
    given = {name: value for name, value in {**declared["parameters"], **parameters}.items() if name not in uncertain}
    unset = {name for name, value in given.items() if value is None}
    for control in declared["controls"].values():
        for side in ("lower", "upper"):
            if symbols_in(control[side]) & unset:
                control[side] = None
        control["guess"] = _without(control["guess"], unset)
    for place, tree, _ in _expressions(declared):
        if missing := sorted(symbols_in(tree) & unset):
            raise InputError(f"parameter {missing[0]!r} needs a value: {place} uses it")
    fixed = {name: _parameter(name, value, sectors) for name, value in given.items() if name not in unset}

    corners = np.array(list(itertools.product(*uncertain.values())))
    values = fixed | {name: corners[:, [place]] for place, name in enumerate(uncertain)}
    _check_values(declared, values, {name for name, value in fixed.items() if np.ndim(value)})
    for name, state in (declared["states"] | declared["shared_states"]).items():
        low, high = float(np.min(evaluate(state["low"], values))), float(np.max(evaluate(state["high"], values)))
        if not -np.inf < low < high < np.inf:
            raise InputError(f"state {name!r} has the empty or unbounded range [{low:g}, {high:g}]")
        state.update(low=low, high=high, log=bool(state["log"] and low > 0))
    for name, (low, high) in uncertain.items():
        declared["shared_states"][name] = {"low": low, "high": high, "log": 0 < 3 * low < high}
        declared["transition"][name] = name
    del declared["requirements"]
    listed = {name: np.asarray(value).tolist() for name, value in fixed.items()}
    return CalibratedModel(**declared | {"sectors": sectors, "parameters": listed, "uncertain": list(uncertain)})


def _without(tree: Tree, unset: set[str]) -> Tree:
    """The tree with NaN for each unset parameter, so that a comparison with it is false."""
    if isinstance(tree, list):
        return [tree[0], *(_without(operand, unset) for operand in tree[1:])]
    return NOT_A_NUMBER if tree in unset else tree


def _parameter(name: str, value: Any, sectors: int) -> Field:
    try:
        array = np.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"parameter {name!r} must be a number or one number a sector, not {value!r}") from None
    if array.shape not in ((), (sectors,)):
        raise InputError(f"parameter {name!r} has {array.size} values for {sectors} sectors; give one, or one a sector")
    if not np.isfinite(array).all():
        raise InputError(f"parameter {name!r} must be finite")
    return array if np.ptp(array) else float(array.flat[0])


def _expressions(declared: dict[str, Any]) -> list[tuple[str, Tree, set[str]]]:
    """Each expression of a declaration: where it stands, its tree, and the names that it may use."""
    parameters = set(declared["parameters"])
    shared = parameters | set(declared["shared_states"])
    states = shared | set(declared["states"])
    block = states | set(declared["controls"])
    common = set(declared["common_shocks"])
    found = [("the reward", declared["reward"], block), ("the discount", declared["discount"], shared)]
    found += [("a coupling constraint", constraint["term"], block) for constraint in declared["coupling"]]
    found += [(f"requirement {text!r}", tree, parameters) for text, tree in declared["requirements"].items()]
    found += [(f"quantity {name!r}", tree, block) for name, tree in declared["quantities"].items()]
    for name, state in (declared["states"] | declared["shared_states"]).items():
        found += [(f"the range of {name!r}", state[side], parameters) for side in ("low", "high")]
    for name, control in declared["controls"].items():
        found += [(f"the {part} of control {name!r}", tree, states) for part, tree in control.items()]
    for name, tree in declared["transition"].items():
        allowed = shared if name in declared["shared_states"] else block | set(declared["shocks"])
        found.append((f"the transition of {name!r}", tree, allowed | common))
    return found


def _check_symbols(declared: dict[str, Any]) -> None:
    kinds = ("states", "shared_states", "controls", "shocks", "common_shocks", "parameters")
    kind_of: dict[str, str] = {}
    for kind in kinds:
        for name in declared[kind]:
            if name in kind_of:
                raise InputError(f"{name!r} is declared twice: among the {kind_of[name]} and the {kind}")
            if not name.isidentifier():
                raise InputError(f"{name!r} cannot name a symbol: use letters, digits and underscores")
            kind_of[name] = kind
    if not declared["states"] or not declared["controls"]:
        raise InputError("a model needs at least one state and one control")
    for name in declared["quantities"]:
        if "/" in name or name != name.strip() or not name.isprintable() or not re.match(r"\w", name):
            raise InputError(f"{name!r} cannot name a quantity in a NetCDF file: start with a letter, and use no '/'")
    states = declared["states"] | declared["shared_states"]
    dimensions = {"point", "sector", "path", "period", "shock", "statistic", "value", "horizon"}
    taken = dimensions | {f"next_{name}" for name in states}
    for name in [*states, *declared["controls"], *declared["quantities"]]:
        if name in taken or (name in declared["quantities"] and name in kind_of):
            raise InputError(f"the name {name!r} is taken in the results; choose another")
    for name in sorted(set(states) ^ set(declared["transition"])):
        raise InputError(f"state {name!r} has no transition" if name in states else f"{name!r} is not a declared state")
    for place, tree, allowed in _expressions(declared):
        for name in sorted(symbols_in(tree) - allowed):
            if name in kind_of:
                raise InputError(f"{place} cannot depend on {name!r}, one of the {kind_of[name].replace('_', ' ')}")
            raise InputError(f"{place} uses the undeclared symbol {name!r}; {nearest(name, kind_of)}")
    for number, constraint in enumerate(declared["coupling"], 1):
        if not symbols_in(constraint["term"]) & set(declared["controls"]):
            raise InputError(f"coupling constraint {number} holds no control, so no choice can meet it")


def _check_values(declared: dict[str, Any], values: dict[str, Field], by_sector: set[str]) -> None:
    shared = {f"the transition of {name!r}": declared["transition"][name] for name in declared["shared_states"]}
    for place, tree in {"the discount": declared["discount"], **shared}.items():
        for name in sorted(symbols_in(tree) & by_sector):
            raise InputError(f"parameter {name!r} must be the same in all sectors: {place} uses it")
    names = sorted(symbols_in(declared["discount"]))
    if set(names) <= set(values):
        discount = evaluate(declared["discount"], values)
        if not np.all((discount > 0) & (discount < 1)):
            raise InputError(f"the discount factor ({', '.join(names) or discount}) must lie strictly between 0 and 1")
    for message, tree in declared["requirements"].items():
        if not np.all(evaluate(tree, values)):
            raise InputError(f"parameters: {message}")
