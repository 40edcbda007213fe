"""The right side of the Bellman equation at given controls and prices, expanded to second order."""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.continuation import expect
from asvfi.bellman.quadrature import Quadrature, on_nodes
from asvfi.models.equations import Array, Equations, Jet, States, stack
from asvfi.models.expressions import Field, is_zero
from asvfi.value.function import ValueFunction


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
    """Fields broadcast to (points, sectors), and lists run over the variables: the unknowns, of which the first
    `primal` are controls, then the states.

    `hessian[variable][control]` is within a sector. Sectors interact through `border[variable]` (points, rows,
    sectors), whose rows are the coupling constraints' slopes, then the continuation's h and e.
    `moves[state][variable]` are the slopes of the expected `next_states`.
    """

    objective: Array
    constraints: Array
    discount: Array
    gradient: list[Field]
    future: list[Field]
    hessian: list[list[Field]]
    border: list[Array]
    next_states: list[Field]
    moves: list[list[Field]]
    prices: Array
    inequality: Array
    primal: int

    @property
    def violation(self) -> Array:
        """By how much each coupling constraint is broken, (points, constraints)."""
        return np.abs(np.where(self.inequality, np.minimum(self.constraints, 0), self.constraints))

    def feasible(self, size: Array, tolerance: float) -> Array:
        """Where (points,) steps of `tolerance` times the unknowns' `size` could mend the coupling constraints."""
        priced = len(self.inequality)
        reach = total([(np.abs(self.border[u][:, :priced]) * size[:, u, None]).sum(axis=2) for u in range(self.primal)])
        return (self.violation <= tolerance * reach).all(axis=1)

    def magnitude(self, variable: int) -> Field:
        """About the size of the terms that cancel in a variable's first-order condition."""
        priced = [np.abs(price[:, None] * self.border[variable][:, n]) for n, price in enumerate(self.prices.T)]
        return total([np.abs(self.future[variable]), *priced])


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
    """At unknowns (points, unknowns, sectors) and prices (points, constraints). `push` adds a linear term."""
    points, sectors = len(states), model.sectors
    reward, gradient, hessian, coupling = model.period(model.named(states, controls, prices))
    own, shared, jets = next_nodes(model, rule, states, controls)
    ahead = expect(fitted, own, shared, rule)
    discount = model.discount(states)
    beta = float(discount[0]) if not np.ptp(discount) else discount[:, None]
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

    axes = range(len(jets))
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
            hessian[variable][control] = total([hessian[variable][control], *parts])
        rows = np.empty((points, len(coupling) + ahead.border[0].shape[1], sectors))
        for place, (_, slopes) in enumerate(coupling):
            rows[:, place] = slopes[variable]
        rows[:, len(coupling) :] = total([times(with_rows(moves[s][variable]), ahead.border[s]) for s in axes])
        border.append(rows)
    sums = stack([reward, *(term for term, _ in coupling)], points, sectors).sum(axis=2)
    gradient = [total([now, later]) for now, later in zip(gradient, future, strict=True)]
    objective = sums[:, 0] + discount * ahead.value
    if push is not None:
        objective = objective + (push * controls).sum(axis=(1, 2))
        gradient[: push.shape[1]] = map(np.add, gradient, push.swapaxes(0, 1))
    fields = gradient, future, hessian, border, [*map(rule.mean, own)], moves
    return Lagrangian(objective, sums[:, 1:], discount, *fields, prices, model.inequality, len(model.controls))


def with_rows(field: Field) -> Field:
    """A field over (points, sectors), made to broadcast against (points, rows, sectors)."""
    return field[:, None] if np.ndim(field) == 2 else field
