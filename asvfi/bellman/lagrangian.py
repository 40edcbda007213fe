"""The right side of the Bellman equation at given controls and prices, expanded to second order."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asvfi.bellman.border import Border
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

    `hessian[variable][unknown]` is within a sector. Sectors interact through the `border`, in which the variables have
    the entries `pieces` (variables, points, pieces, sectors). `moves[state][variable]` are the slopes of the expected
    `next_states`. A tied variable's copies share its gradient evenly.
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
    border: Border
    pieces: Array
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
        primal = self.model.primal
        moved = np.einsum("unpd,nud->npd", np.abs(self.pieces[:primal]), size[:, :primal])
        return self.border.gather(moved, absolute=True)[:, : self.prices.shape[1]]

    def feasible(self, size: Array, tolerance: float) -> Array:
        """Where (points,) steps of `tolerance` times the unknowns' `size` could mend the constraints."""
        primal = range(self.model.primal)
        own = [total([np.abs(self.hessian[m][u]) * size[:, u] for u in primal]) for m in self.model.multipliers]
        return (self.violation <= tolerance * np.hstack([self.reach(size), *own])).all(axis=1)

    def levels_off(self, step: Array, size: Array, tolerance: float) -> Array:
        """Where (points,) a short step also gains little. Next to a pole of the reward it is short, and gains much."""
        controls = range(len(self.model.controls))
        gain = sum(np.abs(np.vecdot(self.hessian[u][u] * step[:, u], step[:, u])) for u in controls)
        at_stake = sum(np.vecdot(self.magnitudes[u], size[:, u]) for u in controls)
        return np.asarray((gain <= tolerance * (at_stake + tolerance * np.abs(self.objective))) | (at_stake == 0))

    @cached_property
    def magnitudes(self) -> list[Field]:
        """About the size of the terms that cancel in each unknown's first-order condition."""
        count, rows = len(self.model.unknowns), np.zeros((len(self.prices), len(self.border)))
        rows[:, : self.prices.shape[1]] = self.prices
        prices = self.border.scatter(rows, self.model.sectors)[:, self.border.priced]
        priced = np.einsum("unpd,npd->und", np.abs(self.pieces[:count, :, self.border.priced]), np.abs(prices))
        own = [[times(self.hessian[m][u], self.unknowns[:, m]) for m in self.model.multipliers] for u in range(count)]
        return [total([priced[u], *(abs(term) for term in [self.future[u], *own[u]])]) for u in range(count)]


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
    future = []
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
                parts.append(beta * (bends[0][:, :, None] * bends[1][variable] * bends[1][control]).sum(axis=1))
            dual = model.primal <= min(variable, control) and variable < len(model.unknowns)
            hessian[variable][control] = 0.0 if dual else total([hessian[variable][control], *parts])
    border, pieces = _border(
        model, [slopes for _, slopes in coupling], ahead, moves, bends if sectors > 1 else None, discount
    )
    fields, constraints = stack([reward, *(term for term, _ in coupling)], points, sectors), np.zeros((points, priced))
    for (span, matrix), term in zip(model.priced, fields[:, 1:].swapaxes(0, 1), strict=True):
        constraints[:, span] += term.sum(axis=1, keepdims=True) if matrix is None else term @ matrix.T
    gradient = [total([now, then]) for now, then in zip(gradient, future, strict=True)]
    objective = fields[:, 0].sum(axis=1) + discount * later
    if push is not None:
        objective = objective + (push * controls).sum(axis=(1, 2))
        gradient[: push.shape[1]] = map(np.add, gradient, push.swapaxes(0, 1), strict=False)
    for variable in model.tied:
        gradient[variable], future[variable] = shared_out(gradient[variable]), shared_out(future[variable])
    jet = gradient, future, hessian, border, pieces
    return Lagrangian(model, controls, prices, objective, constraints, discount, *jet, [*map(rule.mean, own)], moves)


def _risk_adjusted(
    preferences: Preferences, ahead: Continuation, rule: Quadrature, jets: list[Jet]
) -> tuple[Array, Continuation, tuple[Array, list[Array]] | None]:
    """The certainty equivalent over the outer nodes, and the continuation weighted by its slopes.

    If there is any risk, its own Hessian is a sum of squares over those nodes. Beside them are then the weights
    (points, outer), and each variable's factor (points, outer, sectors).
    """
    equivalent = preferences.equivalent(ahead.value, rule.outer_weights)
    if len(rule.outer) == 1:
        return equivalent.value, ahead, None
    deviations, weights = [], (rule.outer_weights * equivalent.ratios)[:, None]
    for slopes in zip(*(jet.slopes for jet in jets), strict=True):
        slope = rule.inner_mean(
            total(list(map(times, slopes, ahead.marginal, strict=False))) + np.zeros_like(ahead.marginal[0])
        )
        deviations.append(slope / equivalent.growth[:, :, None] - weights @ slope)
    ratios = equivalent.ratios[:, :, None, None]
    weighted = replace(
        ahead,
        marginal=[ratios * field for field in ahead.marginal],
        curvature=[[ratios * field for field in row] for row in ahead.curvature],
    )
    return equivalent.value, weighted, (equivalent.curvatures, deviations)


def _border(
    model: Equations,
    slopes: list[list[Field]],
    ahead: Continuation,
    moves: list[list[Field]],
    bends: tuple[Array, list[Array]] | None,
    discount: Array,
) -> tuple[Border, Array]:
    """From the priced terms' `slopes[term][variable]`. The tied unknowns' pieces are left for Newton's step to fill."""
    (points, both, sectors), priced, tied = ahead.border[0].shape, len(model.inequality), len(model.tied_unknowns)
    nodes, after = bends[0].shape[1] if bends else 0, priced + both
    summed = [place for place, (_, matrix) in enumerate(model.priced) if matrix is None]
    plain = [model.priced[place].rows.start for place in summed] + list(range(after, after + nodes + tied))
    spread = [
        (span, matrix, one) for (span, matrix), one in zip(model.priced, slopes, strict=True) if matrix is not None
    ]
    marks = [True] * len(summed) + [False] * (nodes + tied) + [True] * len(spread)
    spread += [(slice(priced, after), rows, move) for rows, move in zip(ahead.border, moves, strict=True) if both]
    pieces = np.zeros((len(moves[0]), points, len(plain) + len(spread), sectors))
    for place, fields in [
        *enumerate(slopes[place] for place in summed),
        *enumerate((one[2] for one in spread), len(plain)),
    ]:
        for variable, field in enumerate(fields):
            if not is_zero(field):
                pieces[variable, :, place] = field
    corner, positive = np.zeros((points, *[after + nodes + tied] * 2)), np.full(points, both // 2)
    if both:
        h, e = np.arange(priced, after).reshape(2, -1)
        corner[:, h, e] = corner[:, e, h] = -sectors / discount[:, None]
    if bends:
        pieces[:, :, len(summed) : len(summed) + nodes] = np.sqrt(np.abs(bends[0]))[:, :, None] * bends[1]
        corner[:, range(after, after + nodes), range(after, after + nodes)] = (
            np.where(bends[0] < 0, 1, -1) / discount[:, None]
        )
        positive += (bends[0] < 0).sum(axis=1)
    marks += [False] * (pieces.shape[2] - len(marks))
    return Border(plain, [one[:2] for one in spread], corner, positive, np.array(marks, bool)), pieces


def border_rows(model: Equations, fitted: ValueFunction, rule: Quadrature) -> int:
    """The size of the dense part of Newton's equations: priced rows, tied unknowns, and the continuation's rows."""
    nodes = len(rule.outer) * (rule.distorts and model.sectors > 1)
    return len(model.inequality) + len(model.tied_unknowns) + 2 * fitted.basis.leading + nodes


def shared_out(field: Field) -> Field:
    """A field's mean over the sectors."""
    return np.mean(field, axis=-1, keepdims=True) if np.ndim(field) else field


def with_rows(field: Field) -> Field:
    """A field over (points, sectors), made to broadcast against (points, rows, sectors)."""
    return field[:, None] if np.ndim(field) == 2 else field
