"""A polynomial in projected variables z = W u, fitted to values and gradients.

Each z has its own orthonormal polynomials, taken from where the samples fall. They keep the regression well
conditioned and nothing more: projected variables are neither uniform nor independent, so no moment is ever
read off the coefficients.

Both solvers order the terms, by degree for least squares and by orthogonal matching pursuit for the sparse
one. One QR factorisation then gives the leave-one-out error of every leading set of terms, where a sample's
value and gradient are left out together. That error cannot see a polynomial run away beyond the outermost
samples, so it is raised to the residual variance times one plus the mean leverage over the inputs' distribution.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import blas, qr, solve_triangular
from scipy.special import gammaln
lazy from sklearn.linear_model import orthogonal_mp

from asvfi.errors import InputError
from asvfi.surrogates import polynomials
from asvfi.surrogates.checks import Samples, spread

SOLVERS = ("auto", "least_squares", "sparse")
MOST_TERMS = 20_000
MOST_ENTRIES = 2 * 10**8
"""The largest regression matrix: 1.6 GB."""
SEARCHED_TERMS = 1500
"""The search for an order stops at this many candidate terms."""
SPARSE_TERMS = 300
LOST = 0.05
"""Beyond the samples, a polynomial is held from where its standard error is this share of the values' range."""


@dataclass(frozen=True)
class Expansion:
    """sum_t coefficients[t] prod_m p_(exponents[t, m])(z_m), with z = u directions'."""

    directions: np.ndarray
    recurrence: np.ndarray
    exponents: np.ndarray
    coefficients: np.ndarray
    error: float
    """The root mean square leave-one-out error, raised for the number of terms that were fitted and tried."""
    limits: np.ndarray = field(default_factory=lambda: np.array([[-np.inf], [np.inf]]))
    """(2, dimension): z is held within these, where the samples say nothing of the polynomial beyond."""

    DIMS: ClassVar = {
        "directions": ("direction", "input"),
        "recurrence": ("a_b", "degree", "direction"),
        "exponents": ("term", "direction"),
        "coefficients": ("term",),
        "limits": ("end", "limited_direction"),
    }

    @property
    def order(self) -> int:
        return int(self.exponents.sum(axis=1).max())

    @property
    def is_limited(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    @property
    def degrees(self) -> np.ndarray | None:
        """The degree (inputs,) in each input, or None if limits keep it from being a polynomial."""
        return None if self.is_limited else (self.exponents @ (self.directions != 0)).max(axis=0)

    def link(self, projected: np.ndarray) -> np.ndarray:
        """The values (n,) at `projected` (n, dimension)."""
        left, table, right = self._halves
        parts = self._chunks(np.clip(projected, *self.limits) if self.is_limited else projected)
        if left is None:
            return np.concatenate([table[0] @ right.basis(z) for z in parts])
        return np.concatenate([np.einsum("tn,tn->n", left.basis(z), table @ right.basis(z)) for z in parts])

    def values(self, standard: np.ndarray) -> np.ndarray:
        """The values (n,) at `standard` (n, inputs)."""
        return self.link(standard @ self.directions.T)

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        """The gradients (n, inputs) in the standard coordinates."""
        left, table, right = self._halves

        def slopes(z: np.ndarray) -> np.ndarray:
            if left is None:
                return table[0] @ right.slopes(z)
            pairs = (left.slopes(z), table @ right.basis(z)), (right.slopes(z), table.T @ left.basis(z))
            return np.vstack([np.einsum("mtn,tn->mn", *pair) for pair in pairs])

        projected = standard @ self.directions.T
        held = np.clip(projected, *self.limits)
        return (np.hstack([slopes(z) for z in self._chunks(held)]).T * (held == projected)) @ self.directions

    @cached_property
    def _halves(self) -> tuple[_Half | None, np.ndarray, _Half]:
        """The polynomial as left' table right over two halves of the directions, so that BLAS does most of the work."""
        middle = len(self.directions) // 2
        left, rows = np.unique(self.exponents[:, :middle], axis=0, return_inverse=True)
        right, columns = np.unique(self.exponents[:, middle:], axis=0, return_inverse=True)
        table = np.zeros((len(left), len(right)))
        table[rows, columns] = self.coefficients
        first = _Half(slice(middle), self.recurrence, left) if middle else None
        return first, table, _Half(slice(middle, None), self.recurrence, right)

    def _chunks(self, points: np.ndarray) -> list[np.ndarray]:
        return np.array_split(points, 1 + len(points) // max(512, 2**16 // self.cost))

    @property
    def cost(self) -> int:
        """About how many array operations one evaluation takes."""
        return sum(self._halves[1].shape)


class _Half(NamedTuple):
    axes: slice
    recurrence: np.ndarray
    exponents: np.ndarray

    def basis(self, z: np.ndarray) -> np.ndarray:
        return polynomials.basis(z[:, self.axes], self.recurrence[:, :, self.axes], self.exponents)

    def slopes(self, z: np.ndarray) -> np.ndarray:
        return polynomials.basis_slopes(z[:, self.axes], self.recurrence[:, :, self.axes], self.exponents)


def fit_expansion(
    samples: Samples,
    directions: np.ndarray,
    optimism: float,
    *,
    order: int | None,
    max_order: int,
    solver: str,
    population: np.ndarray,
    tails: np.ndarray | None = None,
) -> Expansion:
    """The expansion of the given `order` along `directions`, or else of the best order up to `max_order`.

    `population` (n, inputs) is a sample of where it will be used, and `tails` are rare points beyond it. The error
    is infinite if the samples cannot determine the expansion.
    """
    projected = samples.project(directions)
    dimension = len(directions)
    recurrence = polynomials.recurrence(projected.points, max_order if order is None else order)
    if spread(samples.values) == 0:
        return Expansion(directions, recurrence, np.zeros((1, dimension), int), samples.values[:1], 0.0)
    tails = population[:0] if tails is None else tails
    regression = _Regression(projected, directions, recurrence, population @ directions.T, tails @ directions.T)
    if order is not None:
        best = regression.solve([order], solver)
    else:
        best, tried, misses = regression.solve([0], "least_squares"), 0, 0
        while tried < max_order and misses < 3 and best.error > 1e-13 * spread(samples.values):
            # Orders come in batches that double the terms, so that all but the last batch cost little.
            room = min(max(2 * polynomials.term_count(dimension, tried), 24), SEARCHED_TERMS)
            orders = [k for k in range(tried + 2, max_order + 1) if polynomials.term_count(dimension, k) <= room]
            orders = [tried + 1, *orders]
            if tried and polynomials.term_count(dimension, orders[0]) > SEARCHED_TERMS:
                break
            fitted, tried = regression.solve(orders, solver), orders[-1]
            misses = 0 if fitted.error < 0.95 * best.error else misses + len(orders)
            best = fitted if fitted.error < 0.95 * best.error else best
    return replace(best, error=optimism * best.error)


def _limits(points: np.ndarray, probes: np.ndarray, is_lost: np.ndarray) -> np.ndarray:
    """Limits (2, dimension) beyond the samples' `points`: the last of `probes` (n, dimension) before one that is lost.

    A lost probe limits the direction in which it lies farthest out. With none, the fit stays a polynomial.
    """
    low, high = points.min(axis=0), points.max(axis=0)
    excess = np.maximum(probes - high, low - probes) / (high - low + 1e-300)
    blamed = is_lost[:, None] & (excess > 0) & (excess == excess.max(axis=1, keepdims=True))

    def upper(along: np.ndarray, edge: np.ndarray) -> np.ndarray:
        first = np.min(along, axis=0, where=blamed & (along > edge), initial=np.inf)
        last = np.max(along, axis=0, where=~is_lost[:, None] & (along < first), initial=-np.inf)
        return np.where(np.isinf(first), np.inf, np.maximum(last, edge))

    return np.array([-upper(-probes, -low), upper(probes, high)])


class _Regression:
    """The linear system of projected samples, as (samples, 1 + dimension) rows if there are gradients."""

    def __init__(
        self,
        projected: Samples,
        directions: np.ndarray,
        recurrence: np.ndarray,
        population: np.ndarray,
        tails: np.ndarray,
    ) -> None:
        self.population, self.tails = population, tails
        self.points, values, gradients = projected
        self.directions, self.recurrence, self.level = directions, recurrence, values.mean()
        self.data = (values - self.level)[:, None]
        if gradients is not None:
            self.data = np.hstack([self.data, gradients])

    def solve(self, orders: list[int], solver: str) -> Expansion:
        """The best expansion of one of the rising `orders`."""
        dimension, rows = len(self.directions), self.data.size
        sizes = [polynomials.term_count(dimension, order) for order in orders]
        free = rows - self.data.shape[1]
        fits = []
        if solver != "sparse" and (determined := [size for size in sizes if size <= free]):
            exponents, matrix, data = self._system(orders[len(determined) - 1])
            fits.append(self._best_prefix(exponents, matrix, data, determined, None))
        wanted = solver == "sparse" or (solver == "auto" and 3 * sizes[-1] > free)
        if wanted and sizes[-1] <= MOST_TERMS and sizes[-1] * rows <= MOST_ENTRIES:
            exponents, matrix, data = self._system(orders[-1])
            path = _pursuit(matrix, data, exponents, min(sizes[-1], max(2, 2 * free // 3), SPARSE_TERMS))
            kept = np.unique(np.geomspace(1, len(path), 30).round().astype(int)).tolist()
            fits.append(self._best_prefix(exponents[path], matrix[:, path], data, kept, sizes[-1]))
        failed = Expansion(self.directions, self.recurrence, np.zeros((1, dimension), int), np.zeros(1), np.inf)
        return min([failed, *fits], key=lambda fit: fit.error)

    def _system(self, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Exponents (terms, dimension), matrix (rows, terms) and data (rows,)."""
        terms = polynomials.term_count(len(self.directions), order)
        if terms > MOST_TERMS or terms * self.data.size > MOST_ENTRIES:
            raise InputError(
                f"order {order} in {len(self.directions)} directions needs a regression of {self.data.size} rows and "
                f"{terms} terms, above the limit of {MOST_TERMS} terms or {MOST_ENTRIES:.0e} entries. Lower the order."
            )
        exponents = polynomials.total_degree(len(self.directions), order)
        matrix = polynomials.basis(self.points, self.recurrence, exponents)[None]
        weights = np.ones(self.data.shape[1])
        if len(weights) > 1:
            # High degrees have large slopes, so their rows shrink with the order, lest they drown the values.
            weights[1:] = 2 * self.recurrence[1, 1] / np.sqrt(max(order, 1))
            slopes = polynomials.basis_slopes(self.points, self.recurrence, exponents)
            matrix = np.concatenate([matrix, slopes * weights[1:, None, None]])
        return exponents, matrix.transpose(1, 2, 0).reshape(terms, -1).T, (self.data * weights).ravel()

    def _best_prefix(
        self, exponents: np.ndarray, matrix: np.ndarray, data: np.ndarray, sizes: list[int], chosen_from: int | None
    ) -> Expansion:
        """The least-squares fit on the first `size` columns, for the one of `sizes` that validates best."""
        count, width = self.data.shape
        q, r = qr(matrix, mode="economic", check_finite=False)
        independent = np.abs(r.diagonal()) > 1e-12 * np.linalg.norm(r, axis=0)
        moments, blocks = data @ q, np.ascontiguousarray(q).reshape(count, width, -1)
        residuals, unexplained = data.copy(), np.tile((1 + 1e-12) * np.eye(width), (count, 1, 1))
        usable = len(independent) if independent.all() else int(np.argmin(independent))
        common = self.population[: max(512, 2**18 // usable)]
        where = np.vstack([common, self.tails])
        with np.errstate(over="ignore", invalid="ignore"):  # far out in a heavy tail, where the fit is lost anyway
            reach = polynomials.basis(where, self.recurrence, exponents[:usable])
        reach = blas.dtrsm(1.0, r[:usable, :usable], reach.T, side=1, overwrite_b=True)
        leverage = np.cumsum(np.einsum("nt,nt->t", reach[: len(common)], reach[: len(common)])) / len(common)
        best, least, best_noise, done = 1, np.inf, 0.0, 0
        for size in (size for size in sizes if size <= min(usable, len(data) - 1)):
            residuals -= q[:, done:size] @ moments[done:size]
            unexplained -= blocks[:, :, done:size] @ blocks[:, :, done:size].transpose(0, 2, 1)
            errors = np.linalg.solve(unexplained, residuals.reshape(count, width, 1))[:, 0, 0]
            noise = residuals @ residuals / (len(data) - size)
            if len(self.tails):  # between the sparse samples of a tail, the residuals are no guide to the error
                noise = max(noise, np.mean(errors**2))
            error = np.sqrt(max(np.mean(errors**2) / (1 - size / len(data)), noise * (1 + leverage[size - 1])))
            if chosen_from is not None:  # picking the luckiest terms shrinks even pure noise by about this factor
                choices = gammaln(chosen_from + 1) - gammaln(size + 1) - gammaln(chosen_from - size + 1)
                error *= np.exp(choices / len(data))
            if error < 0.95 * least:
                best, least, best_noise = size, error, noise
            done = size
        coefficients = solve_triangular(r[:best, :best], moments[:best], check_finite=False)
        coefficients[0] += self.level
        variance = best_noise * np.einsum("nt,nt->n", reach[:, :best], reach[:, :best])
        limits = _limits(self.points, where, ~(variance <= (LOST * np.ptp(self.data[:, 0])) ** 2))
        return Expansion(self.directions, self.recurrence, exponents[:best].copy(), coefficients, float(least), limits)


def _pursuit(matrix: np.ndarray, data: np.ndarray, exponents: np.ndarray, most: int) -> np.ndarray:
    """The constant's column, then up to `most` - 1 others in the order in which matching pursuit takes them."""
    if most == 1:
        return np.zeros(1, int)
    constant = matrix[:, 0] / np.linalg.norm(matrix[:, 0])
    others = matrix[:, 1:] - np.outer(constant, constant @ matrix[:, 1:])
    # Shorter columns are taken later: of two terms that explain as much, the lower degree comes first.
    others *= 0.95 ** (exponents[1:].sum(axis=1) - 1) / (np.linalg.norm(others, axis=0) + 1e-300)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")  # an exact fit
        target = 1e6 * data / np.linalg.norm(data)  # scikit-learn's test for that end is absolute
        path = orthogonal_mp(others, target, n_nonzero_coefs=most - 1, return_path=True, copy_X=False)
    steps_in = np.count_nonzero(np.reshape(path, (others.shape[1], -1)), axis=1)
    return np.append(0, 1 + np.argsort(-steps_in, kind="stable")[: np.count_nonzero(steps_in)])
