"""A constant plus a product of functions of one input each, by alternating least squares.

Its chaos has a term for every subset of the inputs, but it has only a few coefficients for each. With the other
factors held, one factor is a regression in one input, which chooses its own degree and at most one knot.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from asvfi.surrogates import knots
from asvfi.surrogates.checks import rms
from asvfi.surrogates.pursuit import Pursuit
from asvfi.surrogates.series import Basis, Knot

SWEEPS = 14
FIRST_SWEEPS = 3
"""After these, a fit that is still far behind its rival is given up."""
PRICE = 4.0
"""Of a coefficient, as in `pursuit`. A knot costs `knots.EVIDENCE` more."""
BENT = 1e-3
"""A knot's function is nearly a sum of polynomials, which overstates the variance of the coefficients."""


@dataclass(frozen=True)
class Product:
    """offset + prod_i sum_k weights[k, i] phi_(i, k)(u_i), with the methods of a `Series`."""

    basis: Basis
    weights: np.ndarray
    offset: float
    error: float

    DIMS: ClassVar = {"weights": ("degree", "input")}

    @property
    def cost(self) -> int:
        return 3 * len(self.weights)

    def _factors(self, standard: np.ndarray, slopes: bool = False) -> np.ndarray:
        table = self.basis.table(standard, len(self.weights) - 1, slopes)
        return np.einsum("ki,kin->in", self.weights, table.reshape(*self.weights.shape, -1))

    def values(self, standard: np.ndarray) -> np.ndarray:
        return self.offset + self._factors(standard).prod(axis=0)

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        return (_others(self._factors(standard)) * self._factors(standard, slopes=True)).T

    def changes(self, standard: np.ndarray, other: np.ndarray) -> np.ndarray:
        factors = self._factors(standard)
        return _others(factors) * (self._factors(other) - factors)


def _others(factors: np.ndarray) -> np.ndarray:
    """For each row, the product of all other rows."""
    padded = np.pad(factors, [(1, 1), (0, 0)], constant_values=1.0)
    return padded[:-2].cumprod(axis=0) * padded[:1:-1].cumprod(axis=0)[::-1]


def fit_product(regression: Pursuit, rival: float) -> Product:
    """The product on the basis of `regression`, which has no knots. `rival` is the error that it has to beat."""
    count, inputs, values = regression.count, regression.inputs, regression.values
    table = regression.table.reshape(-1, inputs, count)
    factors, offset, error = np.ones((inputs, count)), 0.0, np.inf
    fits: list[tuple[np.ndarray, Knot | None]] = [(np.ones(1), None)] * inputs
    for sweep in range(SWEEPS):
        for index in range(inputs):
            heights = np.delete(factors, index, axis=0).prod(axis=0)
            size = min(max(len(fits[index][0]) + 2, 4), regression.degrees[index] + 1, max(2, count // inputs // 2))
            along = regression.standard[:, index] if sweep >= FIRST_SWEEPS - 1 else None
            weights, knot, rows = _factor(table[:size, index], heights, values - offset, index, along)
            fits[index], factors[index] = (weights, knot), weights @ rows
        product = factors.prod(axis=0)
        if sweep >= FIRST_SWEEPS:
            offset = float(np.mean(values - product))
        free = max(count - 2 * sum(len(weights) - 1 + (knot is not None) for weights, knot in fits), 1)
        before, error = error, rms(values - offset - product) * count / free
        if sweep >= FIRST_SWEEPS - 1 and (error > 0.9 * before or error * (error / before) ** 3 > rival):
            break
    size, found = max(len(weights) for weights, _ in fits), [knot for _, knot in fits if knot is not None]
    unmixed = np.tile(np.eye(regression.basis.mixing.shape[1]), (len(found), 1, 1))
    basis = replace(regression.basis, knots=np.array(found, float).reshape(-1, 3), mixing=unmixed)
    weights = np.column_stack([np.pad(weights, (0, size - len(weights))) for weights, _ in fits])
    return Product(basis, weights, offset, error)


def _factor(
    rows: np.ndarray, heights: np.ndarray, values: np.ndarray, index: int, along: np.ndarray | None
) -> tuple[np.ndarray, Knot | None, np.ndarray]:
    """Weights, knot and functions (size, n) of the best factor, from the polynomials `rows` of the input `along`."""
    loss, weights, span = _best_prefix(rows, heights, values)
    if along is not None and len(weights) > 3 and (knot := knots.best(index, along, heights, values, span[:, :2])):
        bent = np.vstack([rows[:2], knot.function(along), rows[2:-1]])
        bent_loss, bent_weights, _ = _best_prefix(bent, heights, values, orthonormal=False)
        if bent_loss + knots.EVIDENCE < loss and len(bent_weights) > 2:
            return bent_weights, knot, bent[: len(bent_weights)]
    return weights, None, rows[: len(weights)]


def _best_prefix(
    rows: np.ndarray, heights: np.ndarray, values: np.ndarray, orthonormal: bool = True
) -> tuple[float, np.ndarray, np.ndarray]:
    span, triangle = qr((rows * heights).T, mode="economic", check_finite=False)
    usable = int((np.abs(triangle.diagonal()) > 1e-7 * np.abs(triangle).max()).cumprod().sum())
    if not usable:
        return np.inf, np.ones(1), span
    moments = values @ span[:, :usable]
    misfits = np.sum((values[:, None] - np.cumsum(span[:, :usable] * moments, axis=1)) ** 2, axis=0)
    losses = len(values) * np.log(misfits + 1e-26 * (values @ values) + 1e-300) + PRICE * np.arange(usable)
    # Chapelle's factor: a polynomial that the samples hardly see can be large in the tails.
    seen = np.sum(lapack.dtrtri(triangle[:usable, :usable])[0] ** 2, axis=0)
    losses += len(values) * np.log1p(np.mean(heights**2) * np.cumsum(seen) * (1 if orthonormal else BENT))
    size = int(losses.argmin()) + 1
    return losses[size - 1], solve_triangular(triangle[:size, :size], moments[:size], check_finite=False), span
