"""The controls and prices by multilinear interpolation on a grid, for a block with few states whose policy has kinks.

Each cell's error is measured against the maximisation at its centre, so a kink spoils only the cells that it crosses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States
from asvfi.solution.policy_fit import within_bounds
from asvfi.solution.prices import binding, relative_errors
from asvfi.value.axis import Axis

MOST_AXES = 3
"""Of states that take more than `MOST_VALUES` values. The others, such as a chain or a period, are not interpolated."""
MOST_VALUES = 120
ROOM = 1.1
"""The grid is this much wider than the pool of states, within the training box."""
_ROUNDING = 1e-9
_CACHED_POINTS = 16_384


def _ranges(box: Box, pool: States) -> list[Axis | Array]:
    """For each state its axis, or its values if they are few."""
    found: list[Axis | Array] = []
    for axis, column in zip(box.axes, pool.columns(), strict=True):
        values = np.unique(column)
        if len(values) <= MOST_VALUES:
            found.append(values)
        else:
            wide = axis.between(values[0], values[-1]).widened(ROOM)
            found.append(
                axis.between(*np.clip([wide.low, wide.high], *np.sort([axis.low, *values, axis.high])[[0, -1]]))
            )
    return found


def _states(columns: list[Array], like: States) -> States:
    """All combinations of the values, each in all sectors."""
    mesh, (_, own, sectors) = (
        np.stack(np.meshgrid(*columns, indexing="ij"), -1).reshape(-1, len(columns)),
        like.own.shape,
    )
    return States(np.repeat(mesh[:, :own, None], sectors, axis=2), mesh[:, own:])


@dataclass(frozen=True)
class Grid:
    """`count` nodes along each axis among the `ranges`. A cell has the number of its lowest corner."""

    ranges: list[Axis | Array]
    count: int

    @staticmethod
    def over(box: Box, pool: States, nodes: int) -> Grid | None:
        """About so many nodes. None if the states are too many for that."""
        ranges = _ranges(box, pool)
        axes = sum(isinstance(one, Axis) for one in ranges)
        nodes //= np.prod([len(one) for one in ranges if not isinstance(one, Axis)], dtype=int)
        return Grid(ranges, max(int(nodes ** (1 / axes)), 2)) if 0 < axes <= MOST_AXES else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.count if isinstance(one, Axis) else len(one) for one in self.ranges)

    def states(self, offset: float, like: States) -> States:
        """The nodes, each moved by a share of a cell. The last of an axis stays."""
        t = np.minimum(2 * (np.arange(self.count) + offset) / (self.count - 1) - 1, 1)
        return _states([one.at(t) if isinstance(one, Axis) else one for one in self.ranges], like)

    def locate(self, states: States) -> tuple[Array, Array, list[tuple[int, Array]]]:
        """Over (points, sectors): the cell, whether the state is in it, and by axis the stride and the way across."""
        cell, inside, ways = np.zeros(states.own[:, 0].shape, int), np.ones(states.own[:, 0].shape, bool), []
        for place, (one, column) in enumerate(zip(self.ranges, states.columns(), strict=True)):
            stride = int(np.prod(self.shape[place + 1 :]))
            if isinstance(one, Axis):
                at = one.locate(column)
                position = (at.t + 1) * ((self.count - 1) / 2)
                index = np.clip(position.astype(int), 0, self.count - 2)
                inside &= at.beyond is None or np.abs(at.beyond) < _ROUNDING
                ways.append((stride, position - index))
            else:
                index = np.minimum(np.searchsorted(one, column), len(one) - 1)
                inside &= one[index] == column
            cell += stride * index
        return cell, inside, ways


def _interpolated(values: Array, cell: Array, ways: list[tuple[int, Array]]) -> Array:
    """`values` are (outputs, nodes), and the result is (outputs, points, sectors)."""
    if not ways:
        return values.take(cell, axis=1)
    (stride, way), *rest = ways
    low = _interpolated(values, cell, rest)
    return low + way * (_interpolated(values, cell + stride, rest) - low)


@dataclass(frozen=True)
class PolicyGrid:
    """By node or cell: the unknowns' and prices' `values`, the `errors`, and `pushes` onto the bounds that hold."""

    bellman: Bellman
    grid: Grid
    values: Array
    pushes: Array
    errors: Array
    tolerance: float = np.inf

    @staticmethod
    def of(bellman: Bellman, grid: Grid, like: States, exact: Callable[[States], Choice]) -> PolicyGrid:
        nodes, centres = grid.states(0.0, like), grid.states(0.5, like)
        choice, (cell, _, ways) = exact(nodes), grid.locate(centres)
        sides = binding(bellman, nodes, choice.controls)[:, :, 0].T
        corners = [sum(steps) for steps in product(*((0, stride) for stride, _ in ways))]
        held = np.mean([np.roll(sides, -corner, axis=1) for corner in corners], axis=0)
        pushes = np.select([held == 1, held == -1], [np.inf, -np.inf])
        values = np.hstack([choice.controls[:, :, 0], choice.prices]).T.copy()
        found = PolicyGrid(bellman, grid, values, pushes, np.zeros(len(nodes)))
        np.maximum.at(
            errors := np.zeros(len(nodes)), cell[:, 0], relative_errors(found.choose(centres), exact(centres))
        )
        return replace(found, errors=errors)

    def choose(self, states: States, lenient: float = 0.0) -> Choice:
        """It is `solved` in the cells whose error is within the tolerance, or in all if `lenient`."""
        count, points = len(self.pushes), len(states)
        values, solved = np.empty((len(self.values), points, states.own.shape[2])), np.empty(points, bool)
        for part in (slice(first, first + _CACHED_POINTS) for first in range(0, points, _CACHED_POINTS)):
            cell, inside, ways = self.grid.locate(states[part])
            values[:, part] = _interpolated(self.values, cell, ways)
            values[:count, part] += self.pushes.take(cell, axis=1)
            solved[part] = (inside & (self.errors[cell] <= (np.inf if lenient else self.tolerance))).all(axis=1)
        return within_bounds(self.bellman, states, values[:count].swapaxes(0, 1), values[count:, :, 0].T, solved)
