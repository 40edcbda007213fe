"""Sparse polynomial chaos in the inputs themselves: f(u) = sum_t c_t prod_i phi_(i, degree of i in t)(u_i).

Each input has functions phi that are orthonormal under its distribution: polynomials in its warped coordinate and,
after the linear one, a step or a hinge for each knot where the function jumps or bends. A term lists only the
factors that are not constant, so its cost does not grow with the number of inputs. Factor k * inputs + i is
function k of input i, and factor 0, which is one, fills unused places.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from asvfi.surrogates import polynomials
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.warps import Warp

HIGHEST_DEGREE = 24
MOST_FACTORS = 6
"""The most inputs that interact in one term."""
CHUNK = 2**19
"""Entries of a table of terms that are worked on at once."""


class Knot(NamedTuple):
    """A step (`power` 0) or a hinge (1) of one input, at `place` in its standard coordinate."""

    input: int
    place: float
    power: int

    def function(self, along: np.ndarray) -> np.ndarray:
        return (along > self.place) * (along - self.place) ** self.power


@dataclass(frozen=True)
class Basis:
    """The functions phi of all inputs."""

    warp: Warp
    recurrence: np.ndarray
    degrees: np.ndarray
    """The highest degree of each input: fewer than usual if it is discrete, or its higher moments are too large."""
    knots: np.ndarray
    """Rows of `Knot`."""
    mixing: np.ndarray
    """For each input with knots, the lower triangle that makes its functions orthonormal."""

    DIMS: ClassVar = {
        "recurrence": ("a_b", "degree", "input"),
        "degrees": ("input",),
        "knots": ("knot", "input_place_power"),
        "mixing": ("knotted", "degree", "raw_degree"),
    }

    @classmethod
    def of(cls, inputs: Inputs, warp: Warp) -> Self:
        size = HIGHEST_DEGREE + 1
        recurrence, degrees = np.ones((2, size, len(inputs))), np.empty(len(inputs), int)
        for columns in inputs.groups:
            nodes, weights = inputs.fine_rule(columns[0])
            with np.errstate(all="ignore"):
                found = polynomials.recurrence(warp.take(columns[:1])(nodes[:, None]), HIGHEST_DEGREE, weights)
            usable = min(len(nodes), int(np.isfinite(found).all(axis=(0, 2)).cumprod().sum()))
            recurrence[:, :usable, columns], degrees[columns] = found[:, :usable], usable - 1
        return cls(warp, recurrence, degrees, np.empty((0, 3)), np.empty((0, size, size)))

    def with_knots(self, inputs: Inputs, knots: list[Knot]) -> Basis:
        bent = replace(self, knots=np.array(knots, float).reshape(-1, 3))
        mixing, degrees = np.zeros((len(bent.knotted), *self.mixing.shape[1:])), self.degrees.copy()
        for matrix, index in zip(mixing, bent.knotted, strict=True):
            nodes, weights = inputs.fine_rule(index, [knot.place for knot in knots if knot.input == index])
            warped, size = self.warp.take([index])(nodes[:, None]), degrees[index] + 1
            table = polynomials.univariate(warped, self.recurrence[:, :, [index]], size - 1)[:, 0]
            triangle = np.linalg.qr((bent._raw(index, table, nodes, slopes=False) * np.sqrt(weights)).T).R
            triangle *= np.sign(triangle.diagonal())[:, None]
            size = int((triangle.diagonal() > 1e-7).cumprod().sum())
            matrix[:size, :size], degrees[index] = solve_triangular(triangle[:size, :size], np.eye(size)).T, size - 1
        return replace(bent, mixing=mixing, degrees=degrees)

    @cached_property
    def knotted(self) -> list[int]:
        return sorted(set(self.knots[:, 0].astype(int).tolist()))

    def table(self, standard: np.ndarray, degree: int, slopes: bool = False) -> np.ndarray:
        """The factors ((degree + 1) * inputs, n) at `standard` (n, inputs), or their derivatives there."""
        table = polynomials.univariate(self.warp(standard), self.recurrence, degree)
        if slopes:
            derivative = polynomials.derivative_matrices(self.recurrence[:, : degree + 1])
            table = (derivative @ table.transpose(1, 0, 2)).transpose(1, 0, 2) * self.warp.slopes(standard).T
        for matrix, index in zip(self.mixing, self.knotted, strict=True):
            raw = self._raw(index, table[:, index], standard[:, index], slopes)
            table[:, index] = matrix[: degree + 1, : degree + 1] @ raw
        return table.reshape(-1, len(standard))

    def _raw(self, index: int, table: np.ndarray, standard: np.ndarray, slopes: bool) -> np.ndarray:
        """One input's polynomials `table` (size, n), with its steps and hinges put in after the linear one."""
        bends = [
            power * (standard > place) if slopes else Knot(own, place, power).function(standard)
            for own, place, power in self.knots
            if own == index
        ]
        return np.vstack([table[:2], *bends, table[2:]])[: len(table)]


def products(table: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The values (terms, n) of `terms` (terms, MOST_FACTORS), whose factors fall from left to right."""
    result = table[terms[:, 0]]
    for factors in terms.T[1:]:
        if not len(used := np.flatnonzero(factors)):
            break
        result[used] *= table[factors[used]]
    return result


@dataclass(frozen=True)
class Series:
    basis: Basis
    terms: np.ndarray
    coefficients: np.ndarray
    error: float
    """The root mean square error that the fit itself expects. It serves to rank fits, and is never reported."""

    DIMS: ClassVar = {"terms": ("term", "factor"), "coefficients": ("term",)}

    @property
    def inputs(self) -> int:
        return len(self.basis.degrees)

    @property
    def degree(self) -> int:
        return int(self.terms.max()) // self.inputs

    @property
    def cost(self) -> int:
        """About how many array operations one evaluation takes."""
        return len(self.terms) + 2 * self.degree * self.inputs

    def values(self, standard: np.ndarray) -> np.ndarray:
        """The values (n,) at `standard` (n, inputs)."""
        tables = (self.basis.table(part, self.degree) for part in self._chunks(standard))
        return np.concatenate([self.coefficients @ products(table, self.terms) for table in tables])

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        """The gradients (n, inputs) in the standard coordinates."""
        parts = []
        for part in self._chunks(standard):
            table = self.basis.table(part, self.degree)
            parts.append(self._along_inputs(table, self.basis.table(part, self.degree, slopes=True)))
        return np.hstack(parts).T

    def changes(self, standard: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The change (inputs, n) of the value when each input alone moves from `standard` to `other`."""
        parts = []
        for part, moved in zip(self._chunks(standard), self._chunks(other), strict=True):
            table = self.basis.table(part, self.degree)
            parts.append(self._along_inputs(table, self.basis.table(moved, self.degree) - table))
        return np.hstack(parts)

    def cofactors(self, table: np.ndarray) -> np.ndarray:
        """The derivatives of the value in each row of the `table` of factors, in that table's shape."""
        result = np.zeros_like(table)
        for factors, coefficients, others in self._factorings:
            starts = np.flatnonzero(np.diff(factors, prepend=-1))
            result[factors[starts]] += np.add.reduceat(coefficients[:, None] * products(table, others), starts)
        return result

    def _along_inputs(self, table: np.ndarray, moves: np.ndarray) -> np.ndarray:
        return (self.cofactors(table) * moves).reshape(self.degree + 1, self.inputs, -1).sum(axis=0)

    @cached_property
    def _factorings(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each place in a term: the factors there, rising, their terms' coefficients and other factors."""
        found = []
        for place, factors in enumerate(self.terms.T):
            if factors.any():
                rows = np.argsort(factors)[np.sum(factors == 0) :]
                found.append((factors[rows], self.coefficients[rows], np.delete(self.terms[rows], place, axis=1)))
        return found

    def _chunks(self, points: np.ndarray) -> Iterator[np.ndarray]:
        size = max(128, CHUNK // self.cost)
        return (points[start : start + size] for start in range(0, len(points), size))

    def variances(self) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """Under independent inputs: the variance, and its first-order, pair and total parts, from the coefficients."""
        inputs, used, squares = self.terms % self.inputs, self.terms > 0, self.coefficients**2
        sizes, second = used.sum(axis=1), np.zeros((self.inputs, self.inputs))
        np.add.at(second, tuple(inputs[sizes == 2, :2].T), squares[sizes == 2])
        first = np.bincount(inputs[sizes == 1, 0], squares[sizes == 1], self.inputs)
        total = np.bincount(inputs[used], np.repeat(squares, sizes), self.inputs)
        return float(squares[sizes > 0].sum()), first, second + second.T, total
