"""Each sector's own regression of its marginal values. Errors are relative to that sector's, however small it is."""

from dataclasses import replace

import numpy as np

from asvfi.value.axis import Array
from asvfi.value.marginals import SectorBasis, SectorValue

SMALL_SLOPE = 0.4
"""Where a sector's marginal value passes through zero, errors are relative to at least this share of its usual size."""
OUTLYING = 5.0
"""An error counts for at most so many median ones, so the few states at which a bound binds do not spoil the rest."""


def sector_weights(
    basis: SectorBasis, own: Array, gradients: Array, fitted: Array | None = None
) -> tuple[Array, Array]:
    """Weights (points, sectors) of the slopes by the coordinates, and each sector's usual size of them.

    Given the `fitted` gradients of an earlier fit, they are robust.
    """
    pace, controlled = basis.coordinates(own)[1], basis.controlled or slice(None)
    slopes = (gradients / pace)[:, controlled]
    size = np.linalg.norm(slopes, axis=1)
    usual = np.median(size, axis=0)
    usual = np.where(usual > 0, usual, usual.max() or 1.0)
    never_zero = (slopes.min(axis=0) * slopes.max(axis=0) > 0).any(axis=0)
    weights = 1 / np.hypot(size, np.where(never_zero, 0, SMALL_SLOPE * usual))
    if fitted is not None:
        errors = weights * np.linalg.norm(((gradients - fitted) / pace)[:, controlled], axis=1)
        weights /= np.maximum(errors / (OUTLYING * np.median(errors, axis=0) + np.finfo(float).eps), 1)
    return weights, usual


class SectorRows:
    """The rows at a batch of points, with the methods of `Rows`."""

    def __init__(self, basis: SectorBasis, own: Array, shared: Array, weights: Array) -> None:
        self.basis, self.shared, self.weights = basis, shared, weights[:, None]
        self.t, self.pace = basis.coordinates(own)
        self.members, self.factors = basis.tables(self.t, shared)
        self.levels = basis.level_table(shared)

    def design(self, sector: int) -> Array:
        """One sector's weighted rows (points, columns). It is not its own other sector."""
        basis = self.basis
        rows = (
            self.factors[:, basis.factor] * (self.members[:, :, sector].T * self.weights[:, :, sector])[:, basis.member]
        )
        rows[:, basis.other == sector] = 0
        return rows

    def slope_moments(self, slopes: Array) -> Array:
        """The right-hand sides (columns, states, sectors) for slopes by the coordinates."""
        basis, weighted = self.basis, slopes * self.weights**2
        found = np.empty((len(basis), *slopes.shape[1:]))
        for member, (span, _) in zip(self.members, basis.spans, strict=False):
            products = (weighted * member[:, None]).reshape(len(slopes), -1 if len(slopes) else found[0].size)
            np.matmul(self.factors[:, basis.factor[span]].T, products, out=found[span].reshape(-1, found[0].size))
        own = np.flatnonzero(basis.other >= 0)
        found[own, :, basis.other[own]] = 0
        return found

    def moments(self, values: Array, gradients: Array) -> Array:
        return np.concatenate([self.slope_moments(gradients / self.pace).ravel(), values @ self.levels])

    def squares(self, gradients: Array) -> Array:
        """Of the controlled states, on which the policy rests."""
        weighted = (gradients / self.pace * self.weights)[:, self.basis.controlled or slice(None)]
        return np.sum(weighted**2, axis=(1, 2)) / self.basis.sectors

    def fitted(self, coefficients: Array) -> tuple[Array, Array]:
        function = SectorValue(self.basis, coefficients)
        return function.integral(self.t, self.shared), function.slopes(self.members, self.factors) * self.pace


def without_level(basis: SectorBasis, columns: Array) -> SectorValue:
    """The function with these coefficients (columns, states, sectors) that is zero at t = 0."""
    return SectorValue(basis, np.concatenate([columns.ravel(), np.zeros(len(basis.levels))]))


def with_level(function: SectorValue, level: Array) -> SectorValue:
    return replace(function, coefficients=np.concatenate([function.coefficients[: -len(level)], level]))
