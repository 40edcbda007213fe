"""The right side of the Bellman equation at given controls and prices, expanded to second order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asvfi.bellman.continuation import Continuation, expect
from asvfi.bellman.quadrature import Quadrature, on_nodes
from asvfi.bellman.risk import Preferences
from asvfi.bellman.sectorwise import expect_by_sector
from asvfi.models.equations import Array, Equations, Jet, States, stack
from asvfi.models.expressions import Field, is_zero
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import SectorValue


def times(a: Field, b: Field) -> Field:
    """A product that does no work for a structural 0 or 1."""
    for one, other in ((a, b), (b, a)):
        if isinstance(one, float) and one in (0, 1):
            return other if one else 0.0
    return a * b


def total(fields: list[Field]) -> Field:
    """A sum that does no work for a structural 0."""
    present = [field for field in fields if not is_zero(field)]
    return sum(present[1:], present[0]) if present else 0.0


@dataclass(frozen=True)
class Lagrangian:
    """Fields broadcast to (points, sectors), and lists run over the model's variables: the unknowns, then the states.

    `hessian[variable][unknown]` is within a sector. Sectors interact through `border[variable]` (points, rows,
    sectors), whose rows are the priced constraints' slopes, then the continuation's h and e. `moves[state][variable]`
    are the slopes of the expected `next_states`. A tied variable's copies share its gradient evenly.
    """

    model: Equations
    unknowns: Array
    prices: Array
    objective: Array
    constraints: Array
    discount: Array
    gradient: list[Field]
    future: list[Field]
    hessian: list[list[Field]]
    border: list[Array]
    next_states: list[Field]
    moves: list[list[Field]]

    @cached_property
    def violation(self) -> Array:
        """By how much each priced constraint is broken, and then each of the others in each sector: (points, all)."""
        found = [np.where(self.model.inequality, np.minimum(self.constraints, 0), self.constraints)]
        for place, inequality in self.model.multipliers.items():
            gap = np.broadcast_to(self.gradient[place], self.unknowns[:, place].shape)
            found.append(np.minimum(gap, 0) if inequality else gap)
        return np.abs(np.hstack(found))

    def reach(self, size: Array) -> Array:
        """How far (points, priced) steps of the unknowns' `size` can move each priced constraint."""
        rows = [np.abs(border[:, : self.prices.shape[1]]) for border in self.border[: self.model.primal]]
        return total([(slopes @ size[:, u, :, None])[:, :, 0] for u, slopes in enumerate(rows)])

    def feasible(self, size: Array, tolerance: float) -> Array:
        """Where (points,) steps of `tolerance` times the unknowns' `size` could mend the constraints."""
        primal = range(self.model.primal)
        own = [total([np.abs(self.hessian[m][u]) * size[:, u] for u in primal]) for m in self.model.multipliers]
        return (self.violation <= tolerance * np.hstack([self.reach(size), *own])).all(axis=1)

    @cached_property
    def magnitudes(self) -> list[Field]:
        """About the size of the terms that cancel in each unknown's first-order condition."""
        prices, found = np.abs(self.prices)[:, None], []
        for u in range(len(self.model.unknowns)):
            terms = [
                np.abs(self.future[u]),
                *(np.abs(times(self.hessian[m][u], self.unknowns[:, m])) for m in self.model.multipliers),
            ]
            found.append(
                total([*terms, (prices @ np.abs(self.border[u][:, : prices.shape[2]]))[:, 0]] if prices.size else terms)
            )
        return found


def next_nodes(
    model: Equations, rule: Quadrature, states: States, controls: Array
) -> tuple[list[Array], Array, list[Jet]]:
    """Next own and shared states on the nodes, as `expect` takes them, and the transitions' jets."""
    values = rule.named(model, states, controls)
    jets = model.transition_jets(values)
    shape = (len(states), 1, 1, model.sectors)
    own = [np.broadcast_to(jet.value, np.broadcast_shapes(np.shape(jet.value), shape)) for jet in jets]
    shared = np.empty((len(states), len(rule.outer), 1, len(model.shared)))
    for place, moved in enumerate(model.shared_transition(values)):
        shared[..., place : place + 1] = moved
    return own, shared.reshape(len(states) * len(rule.outer), -1), jets


def expand(
    model: Equations,
    fitted: ValueFunction,
    rule: Quadrature,
    states: States,
    controls: Array,
    prices: Array,
    push: Array | None = None,
) -> Lagrangian:
    """At unknowns (points, unknowns, sectors) and prices (points, priced rows). `push` adds a linear term."""
    points, sectors, rule = len(states), model.sectors, rule.at(model, states)
    reward, gradient, hessian, coupling = model.period(model.named(states, controls, prices))
    own, shared, jets = next_nodes(model, rule, states, controls)
    preferences = Preferences.at(model, states) if rule.averse else None
    if isinstance(fitted, SectorValue):
        ahead = expect_by_sector(fitted, own, shared, rule)
    else:
        ahead = expect(fitted, own, shared, rule, preferences)
    discount = model.discount(states)
    beta = float(discount[0]) if not np.ptp(discount) else discount[:, None]
    later, bends = (rule.outer_weights * ahead.value).sum(axis=1), None
    if preferences:
        later, ahead, bends = _risk_adjusted(preferences, ahead, rule, jets)
    means: dict[int, Array] = {}

    def expected(factor: Field, field: Array) -> Field:
        """beta E[factor * field]"""
        if is_zero(factor):
            return 0.0
        if on_nodes(factor):
            return beta * rule.mean(factor * field)
        if id(field) not in means:
            means[id(field)] = beta * rule.mean(field)
        return times(rule.mean(factor), means[id(field)])

    axes, priced = range(len(jets)), len(model.inequality)
    moves = [[rule.mean(slope) for slope in jet.slopes] for jet in jets]
    future, border = [], []
    for variable in range(len(gradient)):
        future.append(total([expected(jets[s].slopes[variable], ahead.marginal[s]) for s in axes]))
        for control in range(len(model.unknowns)):
            parts = [expected(jets[s].curvatures[variable][control], ahead.marginal[s]) for s in axes]
            parts += [
                expected(times(jets[s].slopes[variable], jets[t].slopes[control]), ahead.curvature[s][t])
                for s in axes
                for t in axes
            ]
            if bends and sectors == 1:
                parts.append(beta * (bends[0][variable] * bends[1][control]).sum(axis=1))
            dual = model.primal <= min(variable, control) and variable < len(model.unknowns)
            hessian[variable][control] = 0.0 if dual else total([hessian[variable][control], *parts])
        rows = np.zeros((points, priced + ahead.border[0].shape[1], sectors))
        for (span, matrix), (_, slopes) in zip(model.priced, coupling, strict=True):
            if not is_zero(slope := with_rows(slopes[variable])):
                rows[:, span] += slope if matrix is None else matrix * slope
        rows[:, priced:] = total([times(with_rows(moves[s][variable]), ahead.border[s]) for s in axes])
        if bends and sectors > 1:
            first, h, e = np.split(rows, [priced, (priced + rows.shape[1]) // 2], axis=1)
            rows = np.concatenate([first, h, bends[0][variable], e, sectors / 2 * bends[1][variable]], axis=1)
        border.append(rows)
    fields, constraints = stack([reward, *(term for term, _ in coupling)], points, sectors), np.zeros((points, priced))
    for (span, matrix), term in zip(model.priced, fields[:, 1:].swapaxes(0, 1), strict=True):
        constraints[:, span] += term.sum(axis=1, keepdims=True) if matrix is None else term @ matrix.T
    gradient = [total([now, then]) for now, then in zip(gradient, future, strict=True)]
    objective = fields[:, 0].sum(axis=1) + discount * later
    if push is not None:
        objective = objective + (push * controls).sum(axis=(1, 2))
        gradient[: push.shape[1]] = map(np.add, gradient, push.swapaxes(0, 1))
    for variable in model.tied:
        gradient[variable], future[variable] = shared_out(gradient[variable]), shared_out(future[variable])
    jet = gradient, future, hessian, border
    return Lagrangian(model, controls, prices, objective, constraints, discount, *jet, [*map(rule.mean, own)], moves)


def _risk_adjusted(
    preferences: Preferences, ahead: Continuation, rule: Quadrature, jets: list[Jet]
) -> tuple[Array, Continuation, tuple[list[Array], list[Array]] | None]:
    """The certainty equivalent over the outer nodes, and the continuation weighted by its slopes.

    Beside them are two factors of its own Hessian, for each variable (points, outer, sectors), if there is any risk.
    """
    equivalent = preferences.equivalent(ahead.value, rule.outer_weights)
    if len(rule.outer) == 1:
        return equivalent.value, ahead, None
    deviations, weights = [], (rule.outer_weights * equivalent.ratios)[:, None]
    for slopes in zip(*(jet.slopes for jet in jets), strict=True):
        slope = rule.inner_mean(total(list(map(times, slopes, ahead.marginal))) + np.zeros_like(ahead.marginal[0]))
        deviations.append(slope / equivalent.growth[:, :, None] - weights @ slope)
    ratios = equivalent.ratios[:, :, None, None]
    weighted = replace(
        ahead,
        marginal=[ratios * field for field in ahead.marginal],
        curvature=[[ratios * field for field in row] for row in ahead.curvature],
    )
    return equivalent.value, weighted, (deviations, [equivalent.curvatures[:, :, None] * part for part in deviations])


def border_rows(model: Equations, fitted: ValueFunction, rule: Quadrature) -> int:
    """The size of the dense part of Newton's equations: priced rows, tied unknowns, and the continuation's rows."""
    nodes = len(rule.outer) * (rule.averse and len(rule.outer) > 1 and model.sectors > 1)
    return len(model.inequality) + len(model.tied_unknowns) + 2 * (fitted.basis.leading + nodes)


def shared_out(field: Field) -> Field:
    """A field's mean over the sectors."""
    return np.mean(field, axis=-1, keepdims=True) if np.ndim(field) else field


def with_rows(field: Field) -> Field:
    """A field over (points, sectors), made to broadcast against (points, rows, sectors)."""
    return field[:, None] if np.ndim(field) == 2 else field
