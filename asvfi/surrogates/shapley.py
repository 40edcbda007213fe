"""Shapley effects: each input's share of the variance, which sum to one also when the inputs are dependent.

With c(S) = var E[f | x_S], an input's effect is what it adds to c, averaged over all orders in which inputs may join.
Under a Gaussian copula, c is sampled: the scores are L e, with L the Cholesky factor in that order, and drawing all
but the first k of e afresh draws from the distribution given the first k inputs. From a table alone, c is the variance
that a regression on x_S explains, so that the surrogate is never asked about a point unlike the rows.
"""

from collections.abc import Iterator
from itertools import permutations
from math import factorial

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.special import ndtri
lazy import xarray as xr

from asvfi.surrogates import pursuit
from asvfi.surrogates.checks import spread
from asvfi.surrogates.inputs import Inputs, design
from asvfi.surrogates.pursuit import Pursuit
from asvfi.surrogates.sensitivity import REPLICATES, Integrand, Replicate, mean_derivative, summary
from asvfi.surrogates.series import MOST_FACTORS, Basis, products
from asvfi.surrogates.warps import Warp

ORDERS = 24
"""The most orders of a replicate. With up to four inputs, they are all."""
WORK = 2 * 10**6
"""About how many numbers a replicate under a copula draws: orders times points times inputs squared."""
MOST_ROWS = 5000
DEGREE = 3
"""Of each input in the regressions on a table, besides the terms that the function itself needs."""


def _orders(inputs: int, most: int, rng: np.random.Generator) -> np.ndarray:
    if factorial(inputs) <= most:
        return np.array(list(permutations(range(inputs))))
    half = np.argsort(rng.random((most // 2, inputs)), axis=1)
    return np.vstack([half, half[:, ::-1]])


def under_copula(
    integrands: list[Integrand], loadings: np.ndarray, inputs: Inputs, samples: int | None, seed: int
) -> Iterator[Replicate]:
    """Independent estimates of the moments and the effects."""
    assert inputs.correlation is not None
    dimension = len(inputs)
    most = int(np.clip(WORK // (64 * dimension**2), 2, ORDERS))
    count = max(WORK // (min(most, factorial(min(dimension, 5))) * dimension**2), 16)
    count = 2 ** (min(count, 4096) if samples is None else max(samples // REPLICATES, 16)).bit_length() // 2

    def outputs(scores: np.ndarray) -> np.ndarray:
        standard = inputs.standard(inputs.from_scores(scores))
        return np.array([part.values(standard) for part in integrands])

    def variance(deviations: np.ndarray) -> np.ndarray:
        return np.sum(loadings * (deviations @ deviations.T @ loadings), axis=0) / deviations.shape[1]

    for replicate in range(REPLICATES):
        rng = np.random.default_rng([seed, replicate])
        standard = inputs.standard(inputs.sample("sobol", 4096, rng))
        values = np.array([part.values(standard) for part in integrands])
        total = variance(values - values.mean(axis=1, keepdims=True))
        effects = np.zeros((loadings.shape[1], dimension))
        for order in _orders(dimension, most, rng):
            root = np.linalg.cholesky(inputs.correlation[np.ix_(order, order)])[np.argsort(order)]
            first, second = ndtri(design("sobol", count, 2 * dimension, rng)).reshape(count, -1, 2).transpose(2, 0, 1)
            scores = first @ root.T
            base, unexplained = outputs(scores), np.zeros((dimension + 1, loadings.shape[1]))
            for known in reversed(range(dimension)):
                scores += np.outer(second[:, known] - first[:, known], root[:, known])
                unexplained[known] = variance(outputs(scores) - base) / 2
            effects[:, order] -= np.diff(unexplained, axis=0).T
        yield {
            "mean": values.mean(axis=1) @ loadings,
            "variance": total,
            "shapley": effects * (total / (effects.sum(axis=1) + 1e-300))[:, None],
            "mean_derivative": loadings.T @ mean_derivative(integrands, inputs, standard[:1024]),
        }


def of_table(
    integrands: list[Integrand], loadings: np.ndarray, inputs: Inputs, rows: np.ndarray, seed: int
) -> xr.Dataset:
    """The statistics over `rows` (n, inputs), in standard coordinates. Standard errors are the Bayesian bootstrap's."""
    rng = np.random.default_rng(seed)
    values = np.array([part.values(rows) for part in integrands])
    kept = rng.permutation(len(rows))[:MOST_ROWS]
    terms, columns = _regressors(inputs, rows[kept], values[:, kept])
    stretch = inputs.stretch(inputs.physical(rows[kept]))
    slopes = np.array([part.gradients(rows[kept]) / stretch for part in integrands])

    def statistics(weights: np.ndarray, orders: int) -> Replicate:
        weights, own = weights / weights.sum(), weights[kept] / weights[kept].sum()
        mean = values @ weights
        centred = values - mean[:, None]
        variance = np.sum(loadings * ((centred * weights) @ centred.T @ loadings), axis=0)
        orders = int(np.clip(orders * 10**8 // len(terms) ** 3, 2, orders))
        shares = _explained(terms, columns, own, centred[:, kept].T @ loadings, _orders(len(inputs), orders, rng))
        derivative = loadings.T @ (own @ slopes)
        return {
            "mean": mean @ loadings,
            "variance": variance,
            "shapley": shares * variance[:, None],
            "mean_derivative": derivative,
        }

    resamples = 3 * REPLICATES if len(terms) < 300 else REPLICATES
    resampled = summary((statistics(rng.exponential(size=len(rows)), ORDERS) for _ in range(resamples)), "table")
    errors = {
        name: resampled[name] * np.sqrt(resamples) for name in resampled.data_vars if str(name).endswith("_error")
    }
    return summary([statistics(np.ones(len(rows)), 10 * ORDERS)], "table").assign(errors)


def _regressors(inputs: Inputs, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inputs (terms, factors) of each term, -1 in unused places, and the terms' values (terms, n)."""
    basis, dimension = Basis.of(inputs, Warp.identity(inputs)), len(inputs)
    regressions = [Pursuit(basis, rows, own, independent=False) for own in values]
    needed = [regression.series().terms for regression in regressions if spread(regression.values)]
    main = pursuit.single(np.append(0, dimension + np.arange(DEGREE * dimension)))
    pairs = dimension + np.column_stack(np.triu_indices(dimension if dimension**2 < len(rows) / 4 else 0, 1))
    spare = np.vstack([main, np.pad(pairs, [(0, 0), (0, MOST_FACTORS - 2)])])[: len(rows) // 4]
    terms = pursuit.distinct(np.vstack([spare, *needed]))[: int(0.8 * len(rows))]
    terms = terms[(terms // dimension <= regressions[0].degrees[terms % dimension]).all(axis=1)]
    return np.where(terms > 0, terms % dimension, -1), products(regressions[0].table, terms)


def _explained(
    terms: np.ndarray, columns: np.ndarray, weights: np.ndarray, values: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """Each input's share (outputs, inputs) of the adjusted R squared of `values` (n, outputs)."""
    weighted, dimension = columns * weights, orders.shape[1]
    gram, moments = weighted @ columns.T, weighted @ values
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-10) + 1e-300
    effects = np.zeros((values.shape[1], dimension))
    for order in orders:
        joins = np.append(np.argsort(order), -1)[terms].max(axis=1)
        ranked = np.argsort(joins, kind="stable")
        root = cholesky(gram[np.ix_(ranked, ranked)], lower=True, check_finite=False)
        misfits = weights @ values**2 - np.cumsum(solve_triangular(root, moments[ranked], lower=True) ** 2, axis=0)
        sizes = np.searchsorted(joins[ranked], np.arange(-1, dimension), side="right")
        effects[:, order] -= np.diff(misfits[sizes - 1] / (len(weights) - sizes)[:, None], axis=0).T
    total = effects.sum(axis=1, keepdims=True)
    return effects / np.where(total > 0, total, np.inf)
