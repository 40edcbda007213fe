"""Expressions in a solution's variables, typed as text, such as `1 / E(beta * consumption / next_consumption)`.

Beside the words of `models.text` there are `total(x)` and `mean(x)` over the sectors, and `E(x)`, the expectation given
today's state. Inside it, `next_` before a variable's name is its value in the next period.
"""

import ast
from collections.abc import Collection, Mapping

import numpy as np
import xarray as xr

from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import AGGREGATES, Field, Graph, branches, symbols_in
from asvfi.models.text import parse
from asvfi.solution.fast import Policy
from asvfi.solution.prices import price_names, shadow_prices
from asvfi.solution.shocks import advanced
from asvfi.solution.tomorrow import Tomorrow

NEXT = "next_"
_CACHED_NUMBERS = 65_536


def variable_names(bellman: Bellman, prices: bool = True) -> dict[str, bool]:
    """Each state, control, quantity and price, and whether it has a value for each sector."""
    model, declared = bellman.model, bellman.model.declaration
    own = {*declared.states, *declared.controls, *declared.quantities}
    found = {name: name in own for name in [*model.states, *model.shared, *model.controls, *declared.quantities]}
    return found | {name: kind for name, kind in price_names(bellman).items() if prices and name not in found}


def series_names(bellman: Bellman, prices: bool = True) -> dict[str, str]:
    """The variables that results hold by default, each as its own expression. The period is their dimension."""
    return {name: name for name in variable_names(bellman, prices) if name != PERIOD}


def check_names(names: Collection[str], taken: Collection[str]) -> None:
    """Refuse a user's name for a series that would replace something else in the results."""
    if clashes := set(names) & set(taken):
        raise InputError(f"expressions: the name {min(clashes)!r} is taken in the results; choose another")


def labelled(dataset: xr.Dataset, model: Equations) -> xr.Dataset:
    """With the sectors' names, if they have any and it runs over them."""
    return dataset.assign_coords(model.declaration.labels) if "sector" in dataset.dims else dataset


def _variables(policy: Policy, states: States, choice: Choice, names: Collection[str]) -> dict[str, Field]:
    """At least these variables, each broadcasting to (points, sectors)."""
    model, quantities = policy.model, policy.model.declaration.quantities
    found = model.named(states, choice.controls)
    found |= {name: model.quantity(quantities[name], states, choice.controls) for name in names if name in quantities}
    if set(names) - set(found):
        prices = shadow_prices(policy.bellman, policy.fitted, states, choice)
        found = {name: values.reshape(len(states), -1) for name, values in prices.items()} | found
    return found


class Formula:
    """`by_sector` says whether it has a value for each sector. Each call of total, mean or E is one of its `parts`."""

    def __init__(self, bellman: Bellman, text: str, expected: bool = False) -> None:
        model, self.text, self.parts = bellman.model, text, dict[str, tuple[str, Formula]]()
        kinds = {name: bool(value.ndim) for name, value in model.parameters.items()}
        kinds |= dict.fromkeys(model.by_period, False) | variable_names(bellman)
        later = {NEXT + name: kind for name, kind in variable_names(bellman).items() if NEXT + name not in kinds}
        names = {name: name for name in kinds | later}
        tree = text if text in names else parse(self._with_parts_named(bellman, expected), names | self._part_names)
        if (ahead := symbols_in(tree) & set(later)) and not expected:
            raise InputError(f"{text!r}: {min(ahead)} is not known today, so it must stand inside E(...)")
        kinds |= later | {name: word == "E" and part.by_sector for name, (word, part) in self.parts.items()}
        self.by_sector: bool = any(kinds[name] for name in symbols_in(tree))
        self.today = symbols_in(tree) - ahead - set(self.parts) - set(model.parameters)
        self.ahead = {name.removeprefix(NEXT) for name in ahead}
        self._nodes: dict[str, Tomorrow] = {}
        for name, (word, part) in self.parts.items():
            self.today |= part.today
            if word == "E":
                self._nodes[name] = Tomorrow(bellman, part.aggregates(model))
            else:
                self.ahead |= part.ahead
        self.steps: int = sum(map(len, self._nodes.values()))
        """The evaluations of the policy that it takes at each state."""
        self.steps += sum(part.steps for _, part in self.parts.values())
        graph = Graph(model.parameters)
        self._program = graph.program(graph.parse(tree))

    def aggregates(self, model: Equations) -> bool:
        """Whether it can depend on other sectors' next states."""
        trees = [tree for name, tree in model.declaration.quantities.items() if name in self.ahead]
        return model.coupled or bool(self.parts) or any(one[0] in AGGREGATES for one in branches(["add", *trees]))

    @property
    def _part_names(self) -> dict[str, str]:
        return {name: name for name in self.parts}

    def _with_parts_named(self, bellman: Bellman, expected: bool) -> str:
        parts = self.parts

        class Namer(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.AST:
                match node:
                    case ast.Call(ast.Name("E"), [_], []) if expected:
                        raise InputError(f"{ast.unparse(node)!r} stands inside another E: it looks one period ahead")
                    case ast.Call(ast.Name("total" | "mean" | "E" as word), [operand], []):
                        name = f"_{word}_{len(parts)}"
                        parts[name] = word, Formula(bellman, ast.unparse(operand), expected or word == "E")
                        return ast.Name(name)
                return self.generic_visit(node)

        try:
            named = Namer().visit(ast.parse(self.text.strip(), mode="eval"))
        except SyntaxError:
            return self.text  # `parse` says what is wrong with it
        return ast.unparse(named) if parts else self.text

    def at(self, policy: Policy, states: States, choice: Choice, known: Mapping[str, Field]) -> Array:
        """(points, sectors), given the variables that are `known`."""
        values = dict(known)
        for name, (word, part) in self.parts.items():
            if word == "E":
                values[name] = part._expectation(policy, states, choice, known, self._nodes[name])
            else:
                terms = part.at(policy, states, choice, known)
                values[name] = (terms.sum if word == "total" else terms.mean)(axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._program(values), (len(states), policy.model.sectors))

    def _expectation(
        self, policy: Policy, states: States, choice: Choice, known: Mapping[str, Field], nodes: Tomorrow
    ) -> Array:
        """It is NaN in the last period of a horizon if it needs a later choice."""
        model, (shocks, weights) = policy.model, nodes.at(states)
        each = np.repeat(np.arange(len(states)), len(nodes))
        today, chosen = states[each], choice[each]
        ahead = advanced(model, today, chosen.controls, shocks)
        if self.ahead - {*model.states, *model.shared}:
            if horizon := model.declaration.horizon:
                over = model.named(ahead)[PERIOD][:, 0] >= horizon
                ahead.own[over], ahead.shared[over] = today.own[over], today.shared[over]
                weights = np.where(over.reshape(len(states), -1, 1), np.nan, weights)
            chosen = policy.choose(ahead, chosen)
            if not chosen.solved.all():
                raise ArithmeticError(f"E({self.text}) cannot be found: next period's maximisation failed")
        later = _variables(policy, ahead, chosen, self.ahead)
        values = {name: known[name][each] for name in self.today} | {NEXT + name: later[name] for name in self.ahead}
        return (weights * self.at(policy, today, chosen, values).reshape(len(states), len(nodes), -1)).sum(axis=1)


def formulas(bellman: Bellman, texts: Mapping[str, str], key: str) -> dict[str, Formula]:
    """The expressions by name. A mistake in one is blamed on the settings' `key`."""
    try:
        return {name: Formula(bellman, text) for name, text in texts.items()}
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def evaluated(wanted: Mapping[str, Formula], policy: Policy, states: States, choice: Choice) -> dict[str, Array]:
    """Each formula as (points, sectors), or as (points,) if it is one for the whole economy."""
    sectors, named = policy.model.sectors, policy.model.named(states, choice.controls)
    found = {name: named[one.text] for name, one in wanted.items() if one.text in named and one.today}
    rest = {name: one for name, one in wanted.items() if name not in found}
    found |= {name: np.empty((len(states), sectors if one.by_sector else 1)) for name, one in rest.items()}
    batch = max(1, _CACHED_NUMBERS // (sectors * max([1, *(one.steps for one in rest.values())])))
    for part in (slice(first, first + batch) for first in range(0, len(states) * bool(rest), batch)):
        at, made = states[part], choice[part]
        known = _variables(policy, at, made, set().union(*(one.today for one in rest.values())))
        for name, one in rest.items():
            found[name][part] = one.at(policy, at, made, known)[:, : found[name].shape[1]]
    return {name: found[name] if one.by_sector else found[name][:, 0] for name, one in wanted.items()}
