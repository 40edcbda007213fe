"""Normal equations of a basis on values and gradients. They are sums over points, so they add over batches and ranks.

A point gives one row for its value per block, and one for each entry of its gradient. The gradient rows are never
formed: they enter through the small matrix of inner products between the slopes of the lifted coordinates.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from asvfi.surrogates.spectral.chebyshev import Array, Axis
from asvfi.surrogates.spectral.lifting import Lifted, Lifting
from asvfi.surrogates.spectral.surrogate import Basis


def row_weights(axes: list[Axis], gradients: Array) -> Array:
    """Weights (points,) that make errors relative to the size of each gradient, (points, axes, blocks)."""
    size = np.sqrt(np.mean((gradients * widths(axes)) ** 2, axis=(1, 2)))
    return 1 / np.hypot(size, 0.03 * np.median(size) or 1.0)


def widths(axes: list[Axis]) -> Array:
    return np.array([[axis.high - axis.low] for axis in axes])


def weighted_slopes(lifting: Lifting, slopes: Array, weights: Array) -> Array:
    """Slopes (points, rows, axes, blocks) times the squared weights of their rows of the regression."""
    return slopes * (weights[:, None, None, None] ** 2 * widths(lifting.axes) ** 2 / np.prod(slopes.shape[2:]))


def inner_products(left: Array, right: Array) -> Array:
    """(points, a, axes, blocks) with (points, b, axes, blocks), giving (points, a, b)."""
    return left.reshape(*left.shape[:2], -1) @ right.reshape(*right.shape[:2], -1).swapaxes(1, 2)


@dataclass(frozen=True)
class Terms:
    """The terms of a basis at some points.

    `value` is (points, terms). A term's derivative by y is `direct` (points, terms) along its own member, plus
    `through` (points, features, terms) along the features.
    """

    basis: Basis
    value: Array
    direct: Array
    through: Array

    @staticmethod
    def at(basis: Basis, lifted: Array, shared: Array) -> "Terms":
        where, table = basis.link_table(lifted, shared)
        table = basis.link.continue_linearly(where, table)
        direct, member = np.ascontiguousarray(table[basis.factor].T), lifted[:, basis.member]
        through = np.empty((len(lifted), basis.dimension, len(basis)))
        for axis in range(basis.dimension):
            through[:, axis] = (basis.link.derivatives[axis] @ table * where[axis].slope)[basis.factor].T * member
        return Terms(basis, direct * member, direct, through)

    def along(self, directions: Array) -> Array:
        """Derivatives (points, rows, terms) along directions in y, (points, rows, members)."""
        result = np.take(directions, self.basis.member, axis=2)
        result *= self.direct[:, None]
        if self.basis.dimension:
            result += directions @ self.basis.directions.T @ self.through
        return result


class Rows:
    """The weighted rows of the regression at a batch of points."""

    def __init__(self, basis: Basis, own: Array, shared: Array, weights: Array) -> None:
        cloud: Lifted = basis.lifting.at(own)
        self.basis, self.weights = basis, weights
        self.terms = Terms.at(basis, cloud.coordinates()[:, 0], shared)
        self.slopes = cloud.slopes()[:, 0]
        self.weighted = weighted_slopes(basis.lifting, self.slopes, weights)

    def times(self, values: Array, products: Array) -> Array:
        """The rows' inner products (terms, columns) with some functions.

        Those are given by their `values` per block (points, columns), and the `products` of their gradients with
        `weighted` (points, members, columns).
        """
        basis, terms = self.basis, self.terms
        left = np.concatenate([terms.through, (terms.value * self.weights[:, None] ** 2)[:, None]], axis=1)
        right = np.concatenate([basis.directions @ products, values[:, None]], axis=1)
        result = left.reshape(-1, len(basis)).T @ right.reshape(-1, values.shape[1])
        ends = np.searchsorted(basis.member, np.arange(len(basis.lifting) + 1))
        for member in range(1, len(basis.lifting)):
            if ends[member] < ends[member + 1]:
                span = slice(ends[member], ends[member + 1])
                result[span] += terms.direct[:, span].T @ products[:, member]
        return result

    def gram(self) -> Array:
        return self.times(self.terms.value, self.terms.along(inner_products(self.weighted, self.slopes)))

    def moments(self, values: Array, gradients: Array) -> tuple[Array, Array]:
        """The right-hand side (terms,) for values (points,) and gradients, and each point's weighted square."""
        per_block = values / gradients.shape[2]
        column = gradients[:, None]
        square = inner_products(weighted_slopes(self.basis.lifting, column, self.weights), column)[:, 0, 0]
        moments = self.times(per_block[:, None], inner_products(self.weighted, column))[:, 0]
        return moments, square + (per_block * self.weights) ** 2

    def fitted(self, coefficients: Array) -> tuple[Array, Array]:
        """Values (points,) and gradients (points, axes, blocks) of the surrogate with these coefficients."""
        basis, terms = self.basis, self.terms
        by_member = np.zeros((len(basis), len(basis.lifting)))
        by_member[np.arange(len(basis)), basis.member] = coefficients
        series = terms.direct @ by_member + terms.through @ coefficients @ basis.directions
        return terms.value @ coefficients * self.slopes.shape[3], np.einsum("nf,nfsd->nsd", series, self.slopes)

    def leave_one_out(self, upper: Array, value_errors: Array, gradient_errors: Array) -> Array:
        """Each value's error (points,) had its point been left out, gradient and all, from the errors of the fit.

        `upper` is the Cholesky factor of the regularised normal matrix.
        """
        points, members = self.slopes.shape[:2]
        blocks = self.slopes.shape[3]
        jacobian = np.concatenate(
            [self.terms.value[:, None], self.terms.along(np.broadcast_to(np.eye(members), (points, members, members)))],
            axis=1,
        )
        whitened = solve_triangular(upper, jacobian.reshape(-1, len(upper)).T, trans="T").T.reshape(jacobian.shape)
        covariance = whitened @ whitened.swapaxes(1, 2)
        precision = np.zeros_like(covariance)
        precision[:, 0, 0] = self.weights**2
        precision[:, 1:, 1:] = inner_products(self.weighted, self.slopes)
        pull = np.concatenate(
            [
                (self.weights**2 * value_errors / blocks)[:, None, None],
                inner_products(self.weighted, gradient_errors[:, None]),
            ],
            axis=1,
        )
        shift = covariance[:, :1] @ np.linalg.solve(np.eye(members + 1) - precision @ covariance, pull)
        return value_errors + blocks * shift[:, 0, 0]
