"""Which names and words each expression of a declaration may use."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from asvfi.errors import InputError, nearest
from asvfi.models.calibrated import PERIOD
from asvfi.models.expressions import AGGREGATES, Tree, branches, differs_by_sector, symbols_in

_KINDS = ("states", "shared_states", "controls", "shared_controls", "shocks", "common_shocks", "parameters")
_DIMENSIONS = {"point", "sector", "path", PERIOD, "shock", "statistic", "value", "horizon"}


class Place(NamedTuple):
    """An expression, where it stands and the names that it may use. A `shared` one has one value for the economy.

    Only those that may hold `aggregates` can take one of anything but parameters.
    """

    where: str
    tree: Tree
    allowed: set[str]
    shared: bool = False
    aggregates: bool = False


def places(declared: dict[str, Any]) -> Iterator[Place]:
    parameters = set(declared["parameters"])
    timed = parameters | ({PERIOD} if declared["horizon"] else set())
    shared = timed | set(declared["shared_states"])
    states = shared | set(declared["states"])
    block = states | set(declared["controls"]) | set(declared["shared_controls"])
    yield Place("the reward", declared["reward"], block, aggregates=True)
    yield Place("the terminal value", declared["terminal"], states, aggregates=True)
    yield Place("the discount", declared["discount"], shared, shared=True)
    for part, tree in (declared["risk"] or {}).items():
        yield Place(f"the {part.replace('_', ' ')}", tree, parameters, shared=True)
    for kind, word in {"coupling": "coupling constraint", "constraints": "constraint"}.items():
        for number, constraint in enumerate(declared[kind], 1):
            yield Place(f"{word} {number}", constraint["term"], block, aggregates=True)
    for text, tree in declared["requirements"].items():
        yield Place(f"requirement {text!r}", tree, parameters)
    for name, tree in declared["quantities"].items():
        multipliers = {f"multiplier {place}" for place in range(len(declared["constraints"]))}
        yield Place(f"quantity {name!r}", tree, block | multipliers, aggregates=True)
    outcomes = dict(declared["distributions"])
    for name, state in (declared["states"] | declared["shared_states"]).items():
        outcomes |= {name: state["chain"]} if "chain" in state else {}
        for part in {"low", "high", "start"} & set(state):
            yield Place(f"the range of {name!r}", state[part], parameters, shared=part == "start")
    for name, given in outcomes.items():
        entries = [entry for row in [given["values"], *given["rows"]] for entry in row]
        yield Place(f"the distribution of {name!r}", ["add", *entries], parameters, shared=True)
    for name, control in (declared["controls"] | declared["shared_controls"]).items():
        for part, tree in control.items():
            yield Place(
                f"the {part} of control {name!r}", tree, states, name not in declared["controls"], part == "guess"
            )
    for name, tree in declared["transition"].items():
        own = name in declared["states"]
        allowed = block | set(declared["common_shocks"] + declared["shocks"] * own)
        yield Place(f"the transition of {name!r}", tree, allowed, not own, aggregates=True)


def matrices_in(declared: dict[str, Any]) -> set[str]:
    return {part[1] for place in places(declared) for part in branches(place.tree) if part[0] == "linked"}


def check_grammar(declared: dict[str, Any]) -> None:
    """Refuse a name or a word that stands where it has no meaning."""
    kind_of: dict[str, str] = {}
    for kind in _KINDS:
        for name in declared[kind]:
            if name in kind_of:
                raise InputError(f"{name!r} is declared twice: among the {kind_of[name]} and the {kind}")
            if not name.isidentifier():
                raise InputError(f"{name!r} cannot name a symbol: use letters, digits and underscores")
            kind_of[name] = kind
    _check_structure(declared, kind_of)
    matrices = matrices_in(declared)
    for place in places(declared):
        for name in sorted(symbols_in(place.tree) - place.allowed):
            if name in kind_of:
                kind = kind_of[name].replace("_", " ")
                raise InputError(f"{place.where} cannot depend on {name!r}, one of the {kind}")
            if name.startswith("multiplier "):
                count = len(declared["constraints"])
                raise InputError(
                    f"{place.where} cannot use that multiplier: only a quantity can, of {count} constraints"
                )
            if name == PERIOD:
                cause = "it is set once" if declared["horizon"] else "the model has no horizon"
                raise InputError(f"{place.where} cannot depend on the period, since {cause}")
            raise InputError(f"{place.where} uses the undeclared symbol {name!r}; {nearest(name, kind_of)}")
        _check_aggregates(place, kind_of, matrices)
        if place.shared:
            for name in sorted(differs_by_sector(place.tree, {*declared["states"], *declared["controls"]})):
                raise InputError(
                    f"{place.where} cannot depend on {name!r}, which differs between the sectors, "
                    "except inside asvfi.total or asvfi.mean"
                )
    controls = {*declared["controls"], *declared["shared_controls"]}
    for place in places(declared):
        if "constraint " in place.where.partition("'")[0] and not symbols_in(place.tree) & controls:
            raise InputError(f"{place.where} holds no control, so no choice can meet it")


def _check_structure(declared: dict[str, Any], kind_of: dict[str, str]) -> None:
    states = declared["states"] | declared["shared_states"]
    controls = declared["controls"] | declared["shared_controls"]
    chains = {name for name, state in states.items() if "chain" in state}
    if not set(states) - chains or not controls:
        raise InputError("a model needs at least one state and one control, and a state that is no chain")
    for name in declared["quantities"]:
        if "/" in name or name != name.strip() or not name.isprintable() or not re.match(r"\w", name):
            raise InputError(f"{name!r} cannot name a quantity in a NetCDF file: start with a letter, and use no '/'")
    taken = _DIMENSIONS | {f"next_{name}" for name in states}
    for name in [*states, *controls, *declared["quantities"]]:
        if name in taken or (name in declared["quantities"] and name in kind_of):
            raise InputError(f"the name {name!r} is taken in the results; choose another")
    if declared["horizon"] and PERIOD in kind_of:
        raise InputError(f"with a horizon, the name {PERIOD!r} is that of asvfi.period; choose another")
    for name in sorted(chains & set(declared["transition"])):
        raise InputError(f"the chain {name!r} moves by its matrix, and takes no transition")
    for name in sorted((set(states) - chains) ^ set(declared["transition"])):
        raise InputError(f"state {name!r} has no transition" if name in states else f"{name!r} is not a declared state")
    for name in sorted(set(declared["distributions"]) - {*declared["shocks"], *declared["common_shocks"]}):
        raise InputError(f"{name!r} has a distribution, but is not among the shocks or the common shocks")
    if not declared["horizon"] and declared["terminal"] != 0:
        raise InputError("a terminal value needs a horizon")


def _check_aggregates(place: Place, kind_of: dict[str, str], matrices: set[str]) -> None:
    for word, *operands in branches(["add", place.tree]):
        for name in (part for part in operands[word == "linked" :] if isinstance(part, str) and part in matrices):
            raise InputError(f"{place.where} uses the matrix {name!r}, which can only be the first argument of linked")
        if word == "linked" and kind_of[operands[0]] != "parameters":
            raise InputError(f"{place.where}: the first argument of linked must be a parameter, not {operands[0]!r}")
        for name in sorted(symbols_in(operands[-1])) if word in AGGREGATES else ():
            if kind_of.get(name, "").endswith("shocks"):
                raise InputError(
                    f"{place.where} has the shock {name!r} inside {word}. An aggregate is known before the shocks "
                    "arrive: take the shock outside it, or let the shock move a state"
                )
            if kind_of.get(name) != "parameters" and not place.aggregates:
                raise InputError(
                    f"{place.where} cannot use {word} of {name!r}: aggregates belong in the reward, transitions, "
                    "constraints and quantities. A bound that needs one is a constraint"
                )
