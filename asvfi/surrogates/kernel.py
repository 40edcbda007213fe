"""The squared-exponential covariance between values and slopes of a Gaussian process.

An observation is the functional a f(z) + v . grad f(z): a value has a = 1 and v = 0, a slope has a = 0
and a unit vector v. With z and v divided by the length scales, k = exp(-|z_i - z_j|^2 / 2) and
p_ij = a_i - v_i . (z_i - z_j),

    cov(i, j) = k (p_ij p_ji + v_i . v_j).

Any subset of the values and slopes is therefore as easy to work with as all of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

BLOCK = 2**15
"""Entries that are worked on at once, so that they stay in cache."""


class Observations(NamedTuple):
    """Where (n, dimension) something is observed, and along which axis (n,); -1 marks a value."""

    points: np.ndarray
    axes: np.ndarray

    @classmethod
    def of_values(cls, points: np.ndarray) -> Observations:
        return cls(points, np.full(len(points), -1))

    def take(self, rows: np.ndarray | slice) -> Observations:
        return Observations(self.points[rows], self.axes[rows])

    def prior_variance(self, lengths: np.ndarray) -> np.ndarray:
        """The diagonal (n,) of the covariance."""
        return np.append(lengths**-2.0, 1.0)[self.axes]

    def slopes(self, lengths: np.ndarray) -> np.ndarray:
        """The vectors v (n, dimension), divided by the length scales."""
        return (self.axes[:, None] == np.arange(len(lengths))) / lengths


def _correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponent = cdist(left, right, "sqeuclidean")
    exponent *= -0.5
    # Subnormal numbers would slow every later product down many times.
    return np.exp(np.maximum(exponent, -150.0, out=exponent), out=exponent)


def _lever(axes: np.ndarray, slopes: np.ndarray, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """p_ij of the module's formula, (own, other)."""
    lever = slopes @ other.T
    lever += ((axes < 0) - np.einsum("ij,ij->i", slopes, own))[:, None]
    return lever


def covariance(left: Observations, right: Observations, lengths: np.ndarray) -> np.ndarray:
    """The prior covariance (left, right) at unit signal variance."""
    z, w = left.points / lengths, right.points / lengths
    v, u = left.slopes(lengths), right.slopes(lengths)
    result = np.empty((len(z), len(w)))
    block = max(16, BLOCK // len(w))
    for start in range(0, len(z), block):
        rows = slice(start, start + block)
        factor: np.ndarray | float = 1.0
        if right.axes.max() >= 0:
            factor = z[rows] @ u.T + ((right.axes < 0) - np.einsum("ij,ij->i", u, w))
        if left.axes[rows].max() >= 0:
            factor = factor * _lever(left.axes[rows], v[rows], z[rows], w) + v[rows] @ u.T
        np.multiply(_correlation(z[rows], w), factor, out=result[rows])
    return result


class Gram:
    """The covariance `matrix` of observations with themselves, and its derivatives in the length scales."""

    def __init__(self, observations: Observations, lengths: np.ndarray) -> None:
        self._z = observations.points / lengths
        self.matrix = self._correlation = _correlation(self._z, self._z)
        self._v = observations.slopes(lengths) if observations.axes.max() >= 0 else None
        if self._v is not None:
            self._lever = _lever(observations.axes, self._v, self._z, self._z)
            self.matrix = self._correlation * (self._lever * self._lever.T + self._v @ self._v.T)

    def pull_back(self, weights: np.ndarray) -> np.ndarray:
        """The derivative (dimension,) of sum(weights * matrix) in the log length scales, for symmetric weights."""
        z, v = self._z, self._v
        weighted = weights * self.matrix
        result = 2 * (weighted.sum(axis=1) @ z**2 - (z * (weighted @ z)).sum(axis=0))
        if v is not None:
            weighted = weights * self._correlation
            result -= 2 * (v * (weighted @ v)).sum(axis=0)
            weighted *= self._lever.T
            result += 4 * (weighted.sum(axis=1) @ (v * z) - (v * (weighted @ z)).sum(axis=0))
        return result
