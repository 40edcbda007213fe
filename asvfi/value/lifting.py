"""Lifted coordinates: means over the blocks j of fixed functions of each block's own inputs,

    y_f = mean_j  loading_f(j) T_f(x_j).

A loading is 1 where blocks are alike, and a polynomial in their traits where they differ. The first coordinate is 1.
Outside its axes a member goes on linearly or, if `curved`, by its second-order Taylor expansion in t. The first cannot
blow up a small error at the edge, where the curvature of degree k grows as k^4. The second suits a quadratic.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from asvfi.value.axis import Array, Axis, Field
from asvfi.value.chebyshev import Chebyshev, pairs, to_inputs

MOST_LOADINGS = 64
_DENSE_MEMBERS = 150


def batches(count: int, numbers_a_point: int) -> Iterator[slice]:
    """Slices of `count` points that each take about 16 MB."""
    size = max(1, 2_000_000 // numbers_a_point)
    return (slice(start, start + size) for start in range(0, count, size))


class Loadings(NamedTuple):
    """Orthonormal `values` (loadings, blocks), and the `degrees` (loadings, rates) that set their cost in the prior."""

    values: Array
    degrees: Array


def trait_loadings(traits: Array) -> Loadings:
    """Polynomials in the traits (traits, blocks), with their degree in each."""
    count, blocks = traits.shape
    scaled = (traits - traits.mean(axis=1, keepdims=True)) / traits.std(axis=1, keepdims=True)
    loadings, degrees = [np.ones(blocks)], [np.zeros(count, int)]
    for degree in range(1, 9):
        for factors in combinations_with_replacement(range(count), degree):
            if len(loadings) == min(MOST_LOADINGS, blocks):
                break
            new = monomial = scaled[list(factors)].prod(axis=0)
            known = np.array(loadings)
            for _ in range(2):
                new = new - known @ new @ known / blocks
            if np.linalg.norm(new) > 1e-8 * np.linalg.norm(monomial):
                loadings.append(new / np.sqrt(np.mean(new**2)))
                degrees.append(np.bincount(factors, minlength=count))
    return Loadings(np.array(loadings), np.array(degrees))


@dataclass(frozen=True)
class Lifting:
    """The lifted coordinates. A row of `members` is a loading's number, then a degree for each of the `axes`."""

    axes: list[Axis]
    loadings: Array
    members: Array
    curved: bool = False

    @staticmethod
    def spanning(axes: list[Axis], loadings: Array, wanted: Array, curved: bool = False) -> tuple[Lifting, Array]:
        """The smallest lifting that holds the wanted members and their derivatives, and their places in it."""
        members, places = close_downwards(wanted, fixed=1)
        return Lifting(axes, loadings, members, curved), places

    def __len__(self) -> int:
        return len(self.members)

    @cached_property
    def curves(self) -> list[bool]:
        """Beyond which axes the members are curved. One with a power goes on as that power."""
        return [self.curved and not axis.power for axis in self.axes]

    @cached_property
    def polynomials(self) -> Chebyshev:
        return Chebyshev(self.axes, self.members[:, 1:], self.members[:, 0])

    @cached_property
    def _jet_matrices(self) -> dict[int, Any]:
        """By their number of rows, the matrices of `differentiate`: dense while they are small."""
        first = self.polynomials.derivatives
        every = first + [first[a] @ first[b] for a, b in pairs(len(first))]
        stacked = {rows: scipy.sparse.hstack(every[:rows], format="csc") for rows in (len(first), len(every))}
        return {rows: matrix.toarray() if len(self) <= _DENSE_MEMBERS else matrix for rows, matrix in stacked.items()}

    @cached_property
    def slope_matrices(self) -> list[Any]:
        return [matrix.toarray() if len(self) <= _DENSE_MEMBERS else matrix for matrix in self.polynomials.derivatives]

    def differentiate(self, series: Array, rows: int) -> Array:
        """Series (..., members) to those of the first `rows` that `to_inputs` takes, (..., rows, members)."""
        derivatives = series.reshape(-1, len(self)) @ self._jet_matrices[rows]
        return np.ascontiguousarray(derivatives).reshape(*series.shape[:-1], rows, len(self))

    def at(self, own: Array) -> Lifted:
        """The lifting of plain points (points, inputs of a block, blocks)."""
        return Lifted(self, [own[:, axis, None, None] for axis in range(len(self.axes))], np.ones((1, 1)), 1)

    def coordinates(self, own: Array) -> Array:
        """The lifted coordinates (points, members) of any number of plain points."""
        lifted = np.empty((len(own), len(self)))
        for part in batches(len(own), 8 * len(self) * own.shape[2]):
            lifted[part] = self.at(own[part]).coordinates()[:, 0]
        return lifted


def close_downwards(wanted: Array, fixed: int = 0) -> tuple[Array, Array]:
    """The rows, the zero row and all rows below them, by rising degree, and the places of the given rows.

    The first `fixed` columns are labels, not degrees.
    """
    given = list(map(tuple, wanted.tolist()))
    found = {(0,) * wanted.shape[1], *given}
    waiting = list(found)
    while waiting:
        row = waiting.pop()
        for axis in range(fixed, len(row)):
            if row[axis] and (lower := (*row[:axis], row[axis] - 1, *row[axis + 1 :])) not in found:
                found.add(lower)
                waiting.append(lower)
    ordered = sorted(found, key=lambda row: (sum(row[fixed:]), row))
    place = {row: number for number, row in enumerate(ordered)}
    return np.array(ordered, int).reshape(len(ordered), -1), np.array([place[row] for row in given], int)


class Lifted:
    """A lifting tabulated on a cloud of points, one array an axis, that broadcast to (points, outer, inner, blocks).

    Inner nodes are averaged within each block, with `weights` that broadcast likewise. Outer nodes are kept apart.
    """

    def __init__(self, lifting: Lifting, cloud: list[Array], weights: Array, outer: int) -> None:
        self.lifting, self.weights = lifting, weights
        self.shape = (len(cloud[0]), outer, weights.shape[-2], lifting.loadings.shape[1])
        self.where = [axis.locate(x) for axis, x in zip(lifting.axes, cloud, strict=True)]
        self._table = lifting.polynomials.table(self.where, self.shape, lifting.loadings)
        self._matrix = self._table.reshape(len(lifting), *self.shape[:2], -1).transpose(1, 2, 0, 3)

    def average(self, fields: list[Field]) -> Array:
        """The mean over blocks and inner nodes of each member times each field, (fields, points, outer, members)."""
        weighted = np.empty((*self.shape[:2], len(fields), *self.shape[2:]))
        for place, field in enumerate(fields):
            np.multiply(field, self.weights / self.shape[3], out=weighted[:, :, place])
        sums = weighted.reshape(*weighted.shape[:3], -1) @ self._matrix.swapaxes(2, 3)
        return sums.transpose(2, 0, 1, 3)

    def average_slope(self, averages: Array, axis: int) -> Array:
        """Turn results of `average` into the same for the members' derivatives by t."""
        size = len(self.lifting)
        return (averages.reshape(-1, size) @ self.lifting.slope_matrices[axis].T).reshape(averages.shape)

    def coordinates(self) -> Array:
        """The lifted coordinates y, (points, outer, members)."""
        fields: list[Field] = [1.0]
        orders: list[tuple[int, ...]] = [()]
        steps: dict[int, Array] = {}
        for axis, location in enumerate(self.where):
            if location.beyond is not None:
                steps[axis] = step = location.beyond
                fields.append(step)
                fields += [
                    step * other * (self.lifting.curves[axis] / 2 if before == axis else 1)
                    for before, other in steps.items()
                ]
                orders += [(axis,), *((axis, before) for before in steps)]
        total = np.zeros((*self.shape[:2], len(self.lifting)))
        for term, axes in zip(self.average(fields), orders, strict=True):
            for axis in axes:
                term = self.average_slope(term, axis)
            total += term
        return total

    def sum_series(self, series: Array) -> Array:
        """Series (rows, members) or (points, outer, rows, members) as values (points, outer, rows, inner, blocks)."""
        if series.ndim == 2:
            return np.moveaxis((series @ self._table.reshape(len(self._table), -1)).reshape(-1, *self.shape), 0, 2)
        return (series @ self._matrix).reshape(*self.shape[:2], -1, *self.shape[2:])

    def jets(self, series: Array) -> tuple[list[Array], list[list[Array]]]:
        """The gradient and Hessian, by each block's inputs on the cloud, of series ([points, outer,] members)."""
        count = len(self.where)
        rows = self.lifting.differentiate(series, count * (count + 3) // 2)
        return to_inputs(self.where, list(self.sum_series(rows).transpose(2, 0, 1, 3, 4)), self.lifting.curves)

    def one_series(self, series: Array) -> tuple[Array, list[Array], list[list[Array]]]:
        """As `jets` for a series (members,) that is the same at all points, after its values on the cloud."""
        count = len(self.where)
        rows = np.vstack([series, self.lifting.differentiate(series, count * (count + 3) // 2)])
        value, *derivatives = self.sum_series(rows).transpose(2, 0, 1, 3, 4)
        gradient, hessian = to_inputs(self.where, derivatives, self.lifting.curves)
        for inner, outer, at in zip(derivatives, gradient, self.where, strict=False):
            if at.beyond is not None:  # the mean of the slopes at the edge and at the point, times the distance
                value = value + (inner + outer / at.slope) / 2 * at.beyond
        return value, gradient, hessian

    def slopes(self, factor: Field = 1.0) -> Array:
        """Each member's slope times `factor`, averaged over inner nodes, (points, outer, members, axes, blocks)."""
        size, derivatives = len(self.lifting), self.lifting.slope_matrices

        def mean(field: Field) -> Array:
            weights = np.broadcast_to(field * (factor * self.weights), self.shape)
            return np.einsum("fncqd,ncqd->fncd", self._table, weights).reshape(size, -1)

        slopes = np.empty((*self.shape[:2], size, len(self.where), self.shape[3]))
        for axis, at in enumerate(self.where):
            slope = derivatives[axis] @ mean(at.slope)
            for other, along in enumerate(self.where):
                if along.beyond is not None and (self.lifting.curves[axis] or other != axis):
                    slope += derivatives[axis] @ (derivatives[other] @ mean(at.slope * along.beyond))
            slopes[:, :, :, axis] = slope.reshape(size, *self.shape[:2], -1).transpose(1, 2, 0, 3)
        return slopes
