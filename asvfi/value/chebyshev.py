"""Products of Chebyshev polynomials on a box.

The set of degrees is closed downwards, so the derivative of a member is a combination of members. One table of
values then serves for a series and for all of its derivatives.

Along an axis with a `power` the functions are 1, exp(power t) T_0(t), exp(power t) T_1(t) and so on, so that a value
function that is a power of a state is held exactly.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from asvfi.value.axis import Array, Axis, Location

_FEW_POINTS = 600
"""Below this, calls cost more than arithmetic."""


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
            kind = min(order - bool(axes[axis].power), 2) if order else 0
            below = [self._lowered(place, axis, by) for by in range(1, max(kind, 1) + 1)] if order else []
            self._recurrence.append((axis + len(axes) * kind, below))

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
            power = self.axes[axis].power
            orders = (self.degrees[:, axis] - bool(power)).tolist()
            entries = [
                (order * (2.0 if by < order else 1.0), place, self._lowered(place, axis, by))
                for place, order in enumerate(orders)
                for by in range(1, order + 1, 2)
            ]
            entries += [(power, place, place) for place, order in enumerate(orders) if power and order >= 0]
            values, rows, columns = np.reshape(entries, (-1, 3)).T
            where = (rows.astype(int), columns.astype(int))
            matrices.append(scipy.sparse.csr_array((values, where), shape=(len(self), len(self))))
        return matrices

    def table(self, where: list[Location], shape: tuple[int, ...], factors: Array | None = None) -> Array:
        """All members at the nearest points inside the box, (members, *shape)."""
        table = np.empty((len(self), *shape))
        multipliers = [
            np.exp(axis.power * at.t) if axis.power else 1.0 for axis, at in zip(self.axes, where, strict=True)
        ]
        multipliers += [at.t for at in where] + [2 * at.t for at in where]
        if table[0].size < _FEW_POINTS and len(self) > 4 * len(self._levels):
            return self._fill_by_degree(table, multipliers, factors)
        for row, kind, (multiplier, below) in zip(table, self.kinds, self._recurrence, strict=True):
            if not below:
                row[...] = 1.0 if factors is None else factors[kind]
            else:
                np.multiply(multipliers[multiplier], table[below[0]], out=row)
            if len(below) == 2:
                row -= table[below[1]]
        return table

    def continued(self, where: list[Location], shape: tuple[int, ...], count: int) -> tuple[Array, list[Array]]:
        """The members (members, *shape), which go on linearly beyond the box, and their slopes by the first t."""
        table = self.table(where, shape)
        slopes = {
            axis: (self.derivatives[axis] @ table.reshape(len(table), -1)).reshape(table.shape)
            for axis, at in enumerate(where)
            if axis < count or at.beyond is not None
        }
        for axis, slope in slopes.items():
            if where[axis].beyond is not None:
                table += slope * where[axis].beyond
        return table, [slopes[axis] for axis in range(count)]

    @cached_property
    def _levels(self) -> list[tuple[slice, Array, Array, Array, Array]]:
        """The recurrence for all members of one total degree at once: places, multipliers, parents, grandparents."""
        ends = np.searchsorted(self.degrees.sum(axis=1), np.arange(self.degrees.sum(axis=1).max() + 2))
        levels = []
        for level in map(slice, ends[1:-1], ends[2:], strict=True):
            steps = [(row, below[0], below[-1], len(below) > 1) for row, below in self._recurrence[level]]
            multiplier, parent, grandparent, second = np.array(steps).T
            levels.append((level, multiplier, parent, np.flatnonzero(second), grandparent[second > 0]))
        return levels

    def _fill_by_degree(self, table: Array, multipliers: list[Any], factors: Array | None) -> Array:
        t = np.empty((len(multipliers), *table.shape[1:]))
        for place, multiplier in enumerate(multipliers):
            t[place] = multiplier
        for place in np.flatnonzero(~self.degrees.any(axis=1)).tolist():
            table[place] = 1.0 if factors is None else factors[self.kinds[place]]
        for level, axes, parent, second, grandparent in self._levels:
            rows = np.multiply(t[axes], table[parent], out=table[level])
            rows[second] -= table[grandparent]
        return table


def pairs(count: int) -> list[tuple[int, int]]:
    """The order in which second derivatives are stored."""
    return [(first, second) for first in range(count) for second in range(first + 1)]


def to_inputs(where: list[Location], rows: list[Array], curved: list[bool]) -> tuple[list[Array], list[list[Array]]]:
    """The gradient and Hessian by the inputs, at the points themselves, from derivatives by t inside the box.

    `rows` holds the first derivatives, then the second ones by `pairs`. Beyond the end of an axis that is
    not `curved`, a function goes on linearly.
    """
    count, first = len(where), list(rows[: len(where)])
    hessian: list[list[Any]] = [[None] * count for _ in where]
    for (a, b), entry in zip(pairs(count), rows[count:], strict=True):
        if a == b and not curved[a] and where[a].beyond is not None:
            entry = entry * (where[a].beyond == 0)
        for one, other in {(a, b), (b, a)}:
            if where[other].beyond is not None:
                first[one] = first[one] + entry * where[other].beyond
        hessian[a][b] = hessian[b][a] = entry * (where[a].slope * where[b].slope)
    for a, entry in enumerate(first):
        if not isinstance(where[a].curvature, float):
            hessian[a][a] += entry * where[a].curvature
    return [entry * at.slope for entry, at in zip(first, where, strict=True)], hessian
