"""Normal equations of a basis on values and gradients. They are sums over points, so they add over batches and ranks.

A point gives one row for its value per block, and one for each entry of its gradient. The gradient rows are never
formed: they enter through the small matrix of inner products between the slopes of the lifted coordinates.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.linalg import solve_triangular

from asvfi.value.axis import Array, Axis
from asvfi.value.function import Basis
from asvfi.value.lifting import batches

SMALL_GRADIENT = 0.3
"""Where the gradient passes through zero, errors are relative to at least this share of its mean size."""


def widths(axes: list[Axis]) -> Array:
    return np.array([[axis.high - axis.low] for axis in axes])


def point_weights(axes: list[Axis], gradients: Array) -> Array:
    """Weights (points,) that make errors relative to the size of each gradient, (points, axes, blocks)."""
    size = np.sqrt(np.mean((gradients * widths(axes)) ** 2, axis=(1, 2)))
    never_zero = (gradients.min(axis=0) * gradients.max(axis=0) > 0).any()
    return 1 / (size if never_zero else np.hypot(size, SMALL_GRADIENT * size.mean() or 1.0))


def gradient_weights(axes: list[Axis], weights: Array, blocks: int) -> Array:
    """The weights of the entries of each point's gradient, (points, 1, axes, 1). Together they count as one value."""
    return weights[:, None, None, None] * widths(axes) / np.sqrt(len(axes) * blocks)


def inner_products(left: Array, right: Array) -> Array:
    """(points, a, axes, blocks) with (points, b, axes, blocks), giving (points, a, b)."""
    size = left.shape[2] * left.shape[3]
    return left.reshape(*left.shape[:2], size) @ right.reshape(*right.shape[:2], size).swapaxes(1, 2)


def by_input(slopes: Array) -> Array:
    """(points, members, axes, blocks) as (points, inputs, members)."""
    return slopes.reshape(*slopes.shape[:2], -1).swapaxes(1, 2)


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
    def at(basis: Basis, lifted: Array, shared: Array) -> Terms:
        (direct, slopes), member = basis.factors(lifted, shared), lifted[:, basis.member]
        through = np.empty((len(lifted), basis.dimension, len(basis)))
        for axis in range(basis.dimension):
            np.multiply(slopes[axis], member, out=through[:, axis])
        return Terms(basis, direct * member, direct, through)

    def along(self, directions: Array) -> Array:
        """Derivatives (points, rows, terms) along directions in y, (points, rows, members)."""
        result = np.take(directions, self.basis.member, axis=2)
        result *= self.direct[:, None]
        if self.basis.dimension:
            result += directions @ self.basis.directions.T @ self.through
        return result


def row_size(basis: Basis, inputs: int) -> int:
    """About how many numbers the rows of one point take."""
    return len(basis.lifting) * inputs + min(len(basis.lifting), 2 * inputs) * len(basis) // 2


def row_batches(basis: Basis, own: Array) -> Iterator[slice]:
    return batches(len(own), row_size(basis, own.shape[1] * own.shape[2]))


class Rows:
    """The rows at a batch of points. `weighted` holds the members' slopes times the squared weights of their rows."""

    def __init__(self, basis: Basis, own: Array, shared: Array, weights: Array) -> None:
        cloud = basis.lifting.at(own)
        self.basis, self.weights = basis, weights
        self.terms = Terms.at(basis, cloud.coordinates()[:, 0], shared)
        self._scale = gradient_weights(basis.lifting.axes, weights, own.shape[2]) ** 2
        self.weighted = cloud.slopes()[:, 0] * self._scale

    @property
    def few_inputs(self) -> bool:
        """Whether a point has so few inputs that its gradient rows are best formed after all."""
        return bool(self.weighted[0, 0].size <= max(self.basis.dimension + 3, len(self.basis.lifting) / 6))

    def times(self, values: Array, products: Array) -> Array:
        """The rows' inner products (terms, columns) with some functions.

        Those are given by their `values` per block (points, columns), and the `products` of their gradients with
        `weighted` (points, members, columns).
        """
        basis, terms = self.basis, self.terms
        result = self._stacked(terms.through, values, basis.directions @ products)
        if values.shape[1] == 1:
            return result + np.einsum("nt,nt->t", terms.direct, products[:, basis.member, 0])[:, None]
        ends = np.searchsorted(basis.member, np.arange(len(basis.lifting) + 1))
        for member in range(1, len(basis.lifting)):
            if ends[member] < ends[member + 1]:
                span = slice(ends[member], ends[member + 1])
                result[span] += terms.direct[:, span].T @ products[:, member]
        return result

    def times_gradients(self, values: Array, gradients: Array) -> Array:
        """As `times`, for functions given by their gradients (points, inputs, columns)."""
        return self._stacked(self.terms.along(by_input(self.weighted)), values, gradients)

    def _stacked(self, left: Array, values: Array, right: Array) -> Array:
        left = np.concatenate([left, (self.terms.value * self.weights[:, None] ** 2)[:, None]], axis=1)
        right = np.concatenate([right, values[:, None]], axis=1)
        return left.reshape(-1, len(self.basis)).T @ right.reshape(-1, values.shape[1])

    def gram(self) -> Array:
        terms, slopes = self.terms, self.weighted / self._scale
        if self.few_inputs:
            by_row = [
                terms.along(by_input(slopes * np.sqrt(self._scale))),
                (terms.value * self.weights[:, None])[:, None],
            ]
            rows = np.concatenate(by_row, axis=1).reshape(-1, len(self.basis))
            return rows.T @ rows
        return self.times(terms.value, terms.along(inner_products(self.weighted, slopes)))

    def moments(self, values: Array, gradients: Array) -> Array:
        """The right-hand side (terms,) for values (points,) and gradients."""
        per_block = values / gradients.shape[2]
        return self.times(per_block[:, None], inner_products(self.weighted, gradients[:, None]))[:, 0]

    def squares(self, gradients: Array) -> Array:
        """The weighted square of each point's gradient."""
        return np.sum(gradients**2 * self._scale[:, 0], axis=(1, 2))

    def fitted(self, coefficients: Array) -> tuple[Array, Array]:
        """Values (points,) and gradients (points, axes, blocks) of the function with these coefficients."""
        basis, terms = self.basis, self.terms
        by_member = scipy.sparse.csr_array(
            (coefficients, (np.arange(len(basis)), basis.member)), (len(basis), len(basis.lifting))
        )
        series = terms.direct @ by_member + terms.through @ coefficients @ basis.directions
        gradients = series[:, None] @ self.weighted.reshape(*series.shape, -1)
        shape = self.weighted[:, 0].shape
        return terms.value @ coefficients * shape[2], gradients.reshape(shape) / self._scale[:, 0]

    def leave_one_out(self, upper: Array, value_errors: Array, gradient_errors: Array) -> Array:
        """Each value's error (points,) had its point been left out, gradient and all, from the errors of the fit.

        `upper` is the Cholesky factor of the regularised normal matrix.
        """
        points, members, axes, blocks = self.weighted.shape
        slopes = by_input(self.weighted / np.sqrt(self._scale))
        errors = (gradient_errors[:, None] * np.sqrt(self._scale)).reshape(points, -1, 1)
        if axes * blocks > members:  # no more than that many combinations of the gradient's rows hold information
            rotation, slopes = np.linalg.qr(slopes)
            errors = rotation.swapaxes(1, 2) @ errors
        weights = self.weights[:, None, None]
        jacobian = np.concatenate([self.terms.value[:, None] * weights, self.terms.along(slopes)], axis=1)
        errors = np.concatenate([value_errors[:, None, None] * weights / blocks, errors], axis=1)
        whitened = solve_triangular(upper, jacobian.reshape(-1, len(upper)).T, trans="T").T.reshape(jacobian.shape)
        leverage = whitened @ whitened.swapaxes(1, 2)
        return np.linalg.solve(np.eye(len(leverage[0])) - leverage, errors)[:, 0, 0] * blocks / self.weights
