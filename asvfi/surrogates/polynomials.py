"""Orthonormal polynomials of any distribution, their Gauss rules, and products of them by total degree.

The polynomials of a measure obey  b_(k+1) p_(k+1)(z) = (z - a_k) p_k(z) - b_k p_(k-1)(z).  Stieltjes'
procedure finds a and b from weighted nodes, and the Gauss rule is the spectrum of their tridiagonal matrix.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from math import comb

import numpy as np
from scipy.linalg import eigh_tridiagonal


def recurrence(nodes: np.ndarray, order: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Coefficients (2, order + 1, dimension), a then b, for each column of `nodes` (n, dimension)."""
    weights = np.full(len(nodes), 1 / len(nodes)) if weights is None else weights
    a, b = coefficients = np.ones((2, order + 1, nodes.shape[1]))
    previous, current = np.zeros_like(nodes), np.ones_like(nodes)
    for k in range(order + 1):
        a[k] = weights @ (nodes * current**2)
        if k < order:
            following = (nodes - a[k]) * current - b[k] * previous
            norm = np.sqrt(weights @ following**2)
            # A measure with few distinct nodes runs out of polynomials; the later ones vanish on it.
            b[k + 1] = np.where(norm > 1e-9 * b[1], norm, 1.0)
            previous, current = current, following / b[k + 1]
    return coefficients


def gauss_rule(nodes: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`size` nodes and weights that share their first 2 `size` - 1 moments with the given ones (n,)."""
    a, b = recurrence(nodes[:, None], size - 1, weights)[:, :, 0]
    roots, vectors = eigh_tridiagonal(a, b[1:])
    return roots, vectors[0] ** 2


def term_count(dimension: int, order: int) -> int:
    return comb(dimension + order, order)


@lru_cache(maxsize=64)
def total_degree(dimension: int, order: int) -> np.ndarray:
    """The exponents (terms, dimension) of total degree up to `order`, by rising degree."""
    factors = (c for degree in range(order + 1) for c in combinations_with_replacement(range(dimension), degree))
    exponents = np.array([np.bincount(np.array(c, dtype=int), minlength=dimension) for c in factors])
    exponents.flags.writeable = False
    return exponents


def univariate(points: np.ndarray, coefficients: np.ndarray, order: int) -> np.ndarray:
    """The polynomials (order + 1, dimension, n) at `points` (n, dimension)."""
    a, b = coefficients[..., None]
    z = np.ascontiguousarray(points.T)
    table = np.ones((order + 1, *z.shape))
    for k in range(order):
        following = np.subtract(z, a[k], out=table[k + 1])
        following *= table[k]
        if k:
            following -= b[k] * table[k - 1]
        following *= 1 / b[k + 1]
    return table


def basis(points: np.ndarray, coefficients: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """The products of polynomials (terms, n) with `exponents` (terms, dimension) at `points` (n, dimension)."""
    table = univariate(points, coefficients, int(exponents.max()))
    product = table[exponents[:, 0], 0]
    for axis in range(1, points.shape[1]):
        used = np.flatnonzero(exponents[:, axis])
        product[used] *= table[exponents[used, axis], axis]
    return product


def derivative_matrices(coefficients: np.ndarray) -> np.ndarray:
    """D (dimension, order + 1, order + 1) with p_k' = sum_j D[k, j] p_j, from differentiating the recurrence."""
    a, b = coefficients.transpose(0, 2, 1)
    dimension, size = a.shape
    matrices = np.zeros((dimension, size, size))
    for k in range(size - 1):
        row = matrices[:, k]
        following = (a - a[:, k, None]) * row
        following[:, 1:] += b[:, 1:] * row[:, :-1]
        following[:, :-1] += b[:, 1:] * row[:, 1:]
        following[:, k] += 1
        if k:
            following -= b[:, k, None] * matrices[:, k - 1]
        matrices[:, k + 1] = following / b[:, k + 1, None]
    return matrices


def basis_slopes(points: np.ndarray, coefficients: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """The derivatives (dimension, terms, n) of `basis` along each coordinate."""
    order = int(exponents.max())
    table = univariate(points, coefficients, order).transpose(1, 0, 2)
    slopes = derivative_matrices(coefficients[:, : order + 1]) @ table
    result = np.zeros((points.shape[1], len(exponents), len(points)))
    for axis in range(points.shape[1]):
        used = np.flatnonzero(exponents[:, axis])
        product = slopes[axis, exponents[used, axis]]
        for other in np.flatnonzero(exponents[used].any(axis=0)):
            if other != axis:
                product *= table[other, exponents[used, other]]
        result[axis, used] = product
    return result
