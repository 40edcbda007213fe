"""Polynomials in which a policy is cheap to evaluate, over the region that a pool of states covers.

In sector j a control is  sum_ab C[a, b] inner_a(x_j) outer_b(y),  with Chebyshev products in both factors. x_j are the
states and parameters that differ between sectors. y are the states that do not and, where sectors interact, the
principal components of the inner functions' means over the sectors, as in Krusell and Smith (1998).

The terms are the largest ones if each degree along an axis shrinks a term by the axis's width over `RADIUS`.
"""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Array, Equations, States
from asvfi.value.axis import Axis, Location
from asvfi.value.chebyshev import Chebyshev

RADIUS = 3.0
"""The policy is taken to be smooth within this many half widths of the training box."""
MOST_MOMENTS = 40
"""Inner functions whose means are candidates for the principal components."""
MOMENT_NUMBERS = 40_000
"""States times sectors from which those components are found."""
_ROUNDING = 1e-9
_VALUES_COUNTED = 5000


@dataclass(frozen=True)
class Column:
    """The range of a state or of a sector's parameter. `cost` is -log of what a degree shrinks a term by."""

    place: int
    axis: Axis
    cost: float
    most_degree: int
    alike: bool
    """Whether it is equal in all sectors."""

    def coordinate(self, columns: list[Array]) -> Array:
        """(points, sectors), or (points, 1) if it is `alike`. It goes on beyond [-1, 1]."""
        at = self.axis.locate(columns[self.place][:, :1] if self.alike else columns[self.place])
        return at.t if at.beyond is None else at.t + at.beyond


def _column(place: int, axis: Axis, values: Array) -> Column:
    axis, low, high = Axis(axis.low, axis.high, axis.warp), float(values.min()), float(values.max())
    room = _ROUNDING * (axis.high - axis.low)
    width = float(np.ptp(Column(0, axis, 0, 0, False).coordinate([np.array([low, high])]))) / 2
    counted = values.ravel()[:: 1 + 2 * (values.size // _VALUES_COUNTED)]
    degree = len(np.unique(counted)) - 1 if high - low > room else 0
    alike = bool(np.abs(values - values[:, :1]).max() <= room)
    return Column(place, axis.between(low - room, high + room), _cost(width), degree, alike)


def _cost(width: float) -> float:
    return float(np.log(RADIUS / np.clip(width, _ROUNDING, 1.0)))


def cheapest(costs: list[float], most_degrees: list[int], count: int) -> Array:
    """The `count` rows of degrees with the least `degrees @ costs`, by total degree. They are closed downwards."""
    found: list[tuple[int, ...]] = []
    queue = [(0.0, (0,) * len(costs), 0)]
    while queue and len(found) < count:
        cost, degrees, first = heapq.heappop(queue)
        found.append(degrees)
        for axis in range(first, len(costs)):
            if degrees[axis] < most_degrees[axis]:
                raised = (*degrees[:axis], degrees[axis] + 1, *degrees[axis + 1 :])
                heapq.heappush(queue, (cost + costs[axis], raised, axis))
    return np.array(sorted(found, key=sum), int).reshape(len(found), len(costs))


def _products(degrees: Array) -> Chebyshev:
    return Chebyshev([Axis(-1, 1)] * degrees.shape[1], degrees)


def _table(products: Chebyshev, coordinates: list[Array], shape: tuple[int, ...]) -> Array:
    return products.table([Location(t, 1.0, 0.0, None) for t in coordinates], shape)


@dataclass(frozen=True)
class PolicyBasis:
    """`terms` (2, terms) are places in `inner` and `outer`. The components are `mixing @ means - centre`."""

    traits: Array
    inner_columns: list[Column]
    outer_columns: list[Column]
    inner: Chebyshev
    outer: Chebyshev
    terms: Array
    mixing: Array
    centre: Array

    @staticmethod
    def over(model: Equations, box: Box, pool: States, count: int) -> PolicyBasis:
        """At most `count` terms, in the coordinates of the training `box`."""
        traits = model.sector_traits()[:, None]
        axes = box.axes + [Axis(trait.min(), trait.max()).widened(RADIUS) for trait in traits]
        columns = list(map(_column, range(len(axes)), axes, [*pool.columns(), *traits], strict=True))
        # With one sector, any split will do, and an even one leaves most of the work to a matrix product.
        inside = [one for one in columns if not one.alike] or [one for one in columns if one.most_degree][::2]
        outside = [one for one in columns if one not in inside]
        costs = [one.cost for one in inside]
        moments = model.coupled and not all(one.alike for one in columns)
        degrees = cheapest(costs, [one.most_degree for one in inside], min(count, MOST_MOMENTS) if moments else count)
        few = pool[:: 1 + len(pool) // max(MOMENT_NUMBERS // model.sectors, 2 * MOST_MOMENTS)]
        for _ in range(1 + moments):  # again, from the means of only those functions that are kept
            none = _products(np.zeros((1, 0), int))
            basis = PolicyBasis(traits, inside, [], _products(degrees), none, *np.zeros((3, 0, len(degrees))))
            basis, widths = basis._with_components(few, np.exp(-degrees @ costs)) if moments else (basis, [])
            outer_costs = [one.cost for one in outside] + list(map(_cost, widths))
            outer = cheapest(outer_costs, [one.most_degree for one in outside] + [count] * len(widths), count)
            total = np.add.outer(degrees @ costs, outer @ outer_costs)
            chosen = np.unravel_index(np.argsort(total, axis=None, kind="stable")[:count], total.shape)
            (kept, inner_terms), (used, outer_terms) = (np.unique(part, return_inverse=True) for part in chosen)
            degrees = degrees[kept]
        if moments:  # the components need all the inner functions that they were made from
            inner_terms = chosen[0]
        inner, terms = basis.inner if moments else _products(degrees), np.array([inner_terms, outer_terms])
        return replace(basis, outer_columns=outside, inner=inner, outer=_products(outer[used]), terms=terms)

    def _with_components(self, states: States, sizes: Array) -> tuple[PolicyBasis, list[float]]:
        """The principal components of the inner functions' means, each times its size, and their half widths."""
        means = self.tables(states)[0].mean(axis=2) * (sizes * RADIUS)[:, None]
        rotation = np.linalg.svd(means - means.mean(axis=1, keepdims=True), full_matrices=False)[0].T
        low, high = np.min(rotation @ means, axis=1), np.max(rotation @ means, axis=1)
        kept = (widths := (high - low) / 2) > _ROUNDING
        mixing = rotation[kept] * sizes * RADIUS / widths[kept, None]
        return replace(self, mixing=mixing, centre=((high + low) / 2)[kept, None] / widths[kept, None]), [*widths[kept]]

    @property
    def by_sector(self) -> bool:
        """Whether the inner functions differ between sectors."""
        return not all(one.alike for one in self.inner_columns)

    def tables(self, states: States, lenient: float = 0.0) -> tuple[Array, Array, Array]:
        """The inner functions (members, points, sectors or 1), the outer ones (members, points), and where they hold.

        They hold within each column's range or, if `lenient`, until its highest polynomial has grown by exp(lenient).
        """
        columns, covered = [*states.columns(), *self.traits], np.ones(len(states), bool)
        inner, outer = ([one.coordinate(columns) for one in part] for part in (self.inner_columns, self.outer_columns))
        highest = [*self.inner.degrees.max(axis=0), *self.outer.degrees.max(axis=0)]
        for one, t, degree in zip(self.inner_columns + self.outer_columns, inner + outer, highest, strict=False):
            end = np.cosh(lenient / max(degree, 1))
            if not -end <= t.min() <= t.max() <= end:
                covered &= (np.abs(t) <= end).all(axis=1)
            if one.alike and (values := columns[one.place]).shape[1] > 1:
                covered &= np.ptp(values, axis=1) <= 2 * _ROUNDING * np.abs(values[:, 0])
        table = _table(self.inner, inner, (len(states), states.own.shape[2] if self.by_sector else 1))
        outer = [t[:, 0] for t in outer]
        if len(self.mixing):
            outer += list(self.mixing @ (table @ np.full(table.shape[2], 1 / table.shape[2])) - self.centre)
        return table, _table(self.outer, outer[: len(self.outer.axes)], (len(states),)), covered
