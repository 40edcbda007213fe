"""Products of Chebyshev polynomials on a box.

The set of degrees is closed downwards, so the derivative of a member is a combination of members. One table of
values then serves for a series and for all of its derivatives.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[Any]
Field = Any  # an array, or a float where the value is the same everywhere
_FEW_POINTS = 600
"""Below this, calls cost more than arithmetic."""


@dataclass(frozen=True)
class Location:
    """Points on an axis: their coordinate t clipped to [-1, 1], its two derivatives, and the part clipped off."""

    t: Array
    slope: Field
    curvature: Field
    beyond: Array | None


@dataclass(frozen=True)
class Axis:
    """Maps [low, high] to [-1, 1], through log(1 + warp * u) of the position u in [0, 1] unless `warp` is 0."""

    low: float
    high: float
    warp: float = 0.0

    @staticmethod
    def over(low: float, high: float, log: bool) -> "Axis":
        return Axis(low, high, high / low - 1 if log else 0.0)

    def locate(self, x: Array) -> Location:
        width = self.high - self.low
        if not self.warp:
            t, slope, curvature = (x - (self.low + width / 2)) * (2 / width), 2 / width, 0.0
        else:
            stretch, pace = 2 / np.log1p(self.warp), self.warp / width
            shifted, floor = (x - self.low) * pace + 1, min(1, 1 + self.warp) / 3
            safe = shifted if shifted.min() >= floor else np.maximum(shifted, floor)
            rate = pace / safe
            t, slope = np.log(safe) * stretch - 1, stretch * rate
            curvature = -slope * rate
            if safe is not shifted:  # near its pole the logarithm goes on as a parabola
                way = (shifted - safe) / pace
                t, slope = t + (slope + curvature / 2 * way) * way, slope + curvature * way
        if t.min() >= -1 - 1e-12 and t.max() <= 1 + 1e-12:
            return Location(t, slope, curvature, None)
        inside = np.clip(t, -1, 1)
        return Location(inside, slope, curvature, t - inside)

    def widened(self, factor: float) -> "Axis":
        """The same map over a longer range, whose ends are this one's -factor and factor."""
        return Axis(float(self.at(-factor)), float(self.at(factor)), float((1 + self.warp) ** factor - 1))

    def at(self, t: Field) -> Field:
        """The point with coordinate t, which may lie outside [-1, 1]."""
        position = np.expm1((t + 1) / 2 * np.log1p(self.warp)) / self.warp if self.warp else (t + 1) / 2
        return self.low + (self.high - self.low) * position


def axes_table(axes: list[Axis]) -> Array:
    return np.reshape([(axis.low, axis.high, axis.warp) for axis in axes], (-1, 3))


def axes_from(table: Array) -> list[Axis]:
    return [Axis(*row) for row in table.tolist()]


class Chebyshev:
    """The functions T_degrees[f](t), each times the row `kinds[f]` of the factors given to `table`.

    Members are ordered by total degree.
    """

    def __init__(self, axes: list[Axis], degrees: Array, kinds: Array | None = None) -> None:
        self.axes, self.degrees = axes, degrees
        self.kinds = np.zeros(len(degrees), int) if kinds is None else kinds
        self._members = list(zip(self.kinds.tolist(), map(tuple, degrees.tolist()), strict=True))
        self._place = {member: place for place, member in enumerate(self._members)}
        self._recurrence = []
        for place, (_, powers) in enumerate(self._members):
            axis = max(range(len(axes)), key=powers.__getitem__, default=-1)
            order = powers[axis] if axes else 0
            self._recurrence.append((axis, [self._lowered(place, axis, by) for by in range(1, min(order, 2) + 1)]))

    def __len__(self) -> int:
        return len(self.degrees)

    def _lowered(self, place: int, axis: int, by: int) -> int:
        kind, powers = self._members[place]
        return self._place[kind, (*powers[:axis], powers[axis] - by, *powers[axis + 1 :])]

    @cached_property
    def derivatives(self) -> list[scipy.sparse.csr_array]:
        """For each axis the matrix that turns the table into its derivative by t."""
        matrices = []
        for axis in range(len(self.axes)):
            entries = [
                (order * (2.0 if by < order else 1.0), place, self._lowered(place, axis, by))
                for place, order in enumerate(self.degrees[:, axis].tolist())
                for by in range(1, order + 1, 2)
            ]
            values, rows, columns = np.reshape(entries, (-1, 3)).T
            where = (rows.astype(int), columns.astype(int))
            matrices.append(scipy.sparse.csr_array((values, where), shape=(len(self), len(self))))
        return matrices

    def table(self, where: list[Location], shape: tuple[int, ...], factors: Array | None = None) -> Array:
        """All members at the nearest points inside the box, (members, *shape)."""
        table = np.empty((len(self), *shape))
        if table[0].size < _FEW_POINTS and len(self) > 4 * len(self._levels):
            return self._fill_by_degree(table, where, factors)
        doubled = [2 * location.t for location in where]
        for row, kind, (axis, below) in zip(table, self.kinds, self._recurrence, strict=True):
            if not below:
                row[...] = 1.0 if factors is None else factors[kind]
            elif len(below) == 1:
                np.multiply(where[axis].t, table[below[0]], out=row)
            else:
                np.multiply(doubled[axis], table[below[0]], out=row)
                row -= table[below[1]]
        return table

    @cached_property
    def _levels(self) -> list[tuple[slice, Array, Array, Array, Array]]:
        """The recurrence for all members of one total degree at once: their places, axes, parents and grandparents."""
        ends = np.searchsorted(self.degrees.sum(axis=1), np.arange(self.degrees.sum(axis=1).max() + 2))
        levels = []
        for level in map(slice, ends[1:-1], ends[2:]):
            steps = [(axis, below[0], below[-1], len(below) > 1) for axis, below in self._recurrence[level]]
            axis, parent, grandparent, second = np.array(steps).T
            levels.append(
                (level, axis + len(self.axes) * second, parent, np.flatnonzero(second), grandparent[second > 0])
            )
        return levels

    def _fill_by_degree(self, table: Array, where: list[Location], factors: Array | None) -> Array:
        t = np.empty((2 * len(where), *table.shape[1:]))
        for axis, location in enumerate(where):
            t[axis], t[axis + len(where)] = location.t, 2 * location.t
        for place in np.flatnonzero(~self.degrees.any(axis=1)):
            table[place] = 1.0 if factors is None else factors[self.kinds[place]]
        for level, axes, parent, second, grandparent in self._levels:
            rows = np.multiply(t[axes], table[parent], out=table[level])
            rows[second] -= table[grandparent]
        return table


def pairs(count: int) -> list[tuple[int, int]]:
    """The order in which second derivatives are stored."""
    return [(first, second) for first in range(count) for second in range(first + 1)]


def to_inputs(where: list[Location], rows: list[Array], curved: bool = True) -> tuple[list[Array], list[list[Array]]]:
    """The gradient and Hessian by the inputs, at the points themselves, from derivatives by t inside the box.

    `rows` holds the first derivatives, then the second ones by `pairs`. Unless `curved`, a function goes on linearly
    in t beyond the end of an axis.
    """
    count, first = len(where), list(rows[: len(where)])
    hessian: list[list[Any]] = [[None] * count for _ in where]
    for (a, b), entry in zip(pairs(count), rows[count:], strict=True):
        if a == b and not curved and where[a].beyond is not None:
            entry = entry * (where[a].beyond == 0)
        for one, other in {(a, b), (b, a)}:
            if where[other].beyond is not None:
                first[one] = first[one] + entry * where[other].beyond
        hessian[a][b] = hessian[b][a] = entry * (where[a].slope * where[b].slope)
    for a, entry in enumerate(first):
        if not isinstance(where[a].curvature, float):
            hessian[a][a] += entry * where[a].curvature
    return [entry * at.slope for entry, at in zip(first, where, strict=True)], hessian
