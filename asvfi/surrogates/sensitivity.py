"""Moments, Sobol indices and mean derivatives of a surrogate, over the distribution of the original inputs.

An orthonormal series gives them by its coefficients, and a polynomial in a few inputs on a tensor grid of Gauss nodes.
Anything else is sampled at scrambled Sobol points. With A and B two independent samples, A_i being A with input i
from B and B_i the reverse,

    a_i = f(A_i) - f(A),   b_i = f(B_i) - f(B),
    V_i = -E[a_i b_i] / 2,   V_ij = E[a_i b_j] for i != j,   total_i = E[a_i^2 + b_i^2] / 4,

so 2 (inputs + 1) evaluations a point give every pair. Independent scramblings give the standard errors.

Several outputs are sums of a few such functions, with `loadings` (functions, outputs).
"""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy import xarray as xr

from asvfi.surrogates.inputs import Inputs, design
from asvfi.surrogates.series import Series

REPLICATES = 8
GRID_POINTS = 400_000
WORK = 1e8
"""About how many array operations a point, times points, an analysis may take."""
DERIVATIVE_POINTS = 2**10
CONCENTRATION = 4.0
"""A surrogate errs mostly where its function is extreme, so its samples count as this many times fewer."""
RULE_ERROR = 1e-6
"""What integrating over an input's distribution may leave in an index."""

_NAMES = ("mean", "variance", "sobol_first", "sobol_second", "sobol_total", "mean_derivative")

type Function = Callable[[np.ndarray], np.ndarray]
type Replicate = dict[str, np.ndarray]
"""One estimate of each statistic, with the outputs along the first axis."""


class Integrand(NamedTuple):
    """A function of standard coordinates (n, inputs)."""

    values: Function
    changes: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """The change (inputs, n) of the value when each input alone moves from the first points to the second."""
    gradients: Function
    cost: int
    """Array operations for one change."""
    degrees: np.ndarray | None = None
    """(inputs,) the degree in each input, if it is a polynomial."""
    series: Series | None = None
    """The function itself, if it is an orthonormal series."""


def ridge_changes(directions: np.ndarray, link: Function, points: np.ndarray, other: np.ndarray) -> np.ndarray:
    """`Integrand.changes` of link(u directions')."""
    projected, moves = points @ directions.T, np.ascontiguousarray((other - points).T)
    values, changes = link(projected), np.zeros(moves.shape)
    for index in np.flatnonzero(directions.any(axis=0)):
        changes[index] = link(projected + np.outer(moves[index], directions[:, index])) - values
    return changes


def sensitivity(
    integrands: list[Integrand], loadings: np.ndarray, inputs: Inputs, samples: int | None, seed: int
) -> xr.Dataset:
    """The statistics of independent inputs over `output`, with the standard errors of sampling."""
    first, is_alone = integrands[0], loadings.shape == (1, 1) and loadings[0, 0] == 1 and samples is None
    # A logarithmic input's derivative holds 1/x, which is no polynomial and needs more nodes.
    sizes = None if first.degrees is None else first.degrees + 1 + 8 * inputs.logarithmic
    grid = np.inf if sizes is None or len(sizes) > 12 else np.prod(sizes, dtype=float)
    seeds = [[seed, k] for k in range(REPLICATES)]
    if is_alone and first.series is not None:
        return summary((_from_series(first.series, inputs, each) for each in seeds), "coefficients")
    if is_alone and sizes is not None and grid <= min(GRID_POINTS, 2 * WORK / first.cost):
        return summary([_on_grid(first, inputs, sizes)], "quadrature")
    affordable = WORK / sum(part.cost + 5 for part in integrands) / (2 * len(inputs) + 2)
    count = int(2 ** np.clip(np.round(np.log2(affordable / REPLICATES)), 8, 13))
    count = count if samples is None else 2 ** (max(samples // REPLICATES, 16) - 1).bit_length()
    return summary((_sampled(integrands, loadings, inputs, count, each) for each in seeds), "sampling")


def summary(replicates: Iterable[Replicate], method: str) -> xr.Dataset:
    """The mean of each statistic and its standard error. Parts of the variance become shares of it."""
    means: Replicate = {}
    squares: Replicate = {}
    for count, replicate in enumerate(replicates, 1):  # by Welford's rule, since a table of pairs can be large
        varies = replicate["variance"] > (1e-14 * replicate["mean"]) ** 2
        for name, value in replicate.items():
            if name.startswith(("sobol", "shapley")):
                value = (value.T * varies / np.where(varies, replicate["variance"], 1)).T
            value = value * varies if name == "variance" else value
            step = value - means.get(name, value)
            means[name] = means.get(name, value) + step / count
            squares[name] = squares.get(name, 0.0) + step * (value - means[name])
    variables = {}
    for name, mean in means.items():
        dims = ("output", "input", "other_input")[: mean.ndim]
        variables[name] = (dims, mean)
        variables[f"{name}_error"] = (dims, np.sqrt(np.abs(squares[name]) / max(count * (count - 1), 1)))
    return xr.Dataset(variables, attrs={"method": method})


def with_own_error(found: xr.Dataset, errors: np.ndarray, samples: int, inputs: Inputs) -> xr.Dataset:
    """`found` with standard errors that include the surrogate's, whose root mean square is `errors` (outputs,).

    With r the function less the surrogate, a variance is off by 2 cov(part, r) + var(part of r). The fit leaves r
    nearly orthogonal to any one function, up to chance over its `samples`; but all of r may belong to one part.
    """
    error, chance = found["variance"].copy(data=errors), np.sqrt(CONCENTRATION / samples)
    share = error**2 / (found["variance"] + error**2 + 1e-300)
    deviations = found["mean_derivative"][0].copy(data=inputs.stretch(inputs.physical(np.zeros((1, len(inputs)))))[0])
    added = {
        "mean": chance * error,
        "variance": np.hypot(2 * chance * error * found["variance"] ** 0.5, error**2),
        "mean_derivative": 3 * chance * error / deviations,
    }
    for name in (str(name) for name in found.data_vars if str(name).startswith(("sobol", "shapley"))):
        if not name.endswith("_error"):
            index = found[name].clip(0, 1)
            added[name] = np.hypot(
                2 * chance * (share * index * (1 - index)) ** 0.5, share / 2 + RULE_ERROR * (error > 0)
            )
    return found.assign({f"{name}_error": np.hypot(found[f"{name}_error"], more) for name, more in added.items()})


def density(outputs: np.ndarray, bins: int) -> xr.Dataset:
    """The histogram of `outputs` (replicates, n) over `value`, or of each of (replicates, n, outputs) over `bin`."""
    names = ("density", "density_error", "value")
    if outputs.ndim == 2:
        return xr.Dataset({name: ("value", part) for name, part in zip(names, _histogram(outputs, bins), strict=True)})
    parts = np.stack([_histogram(np.array(own), bins) for own in np.moveaxis(outputs, 2, 0)], axis=1)
    return xr.Dataset({name: (("output", "bin"), part) for name, part in zip(names, parts, strict=True)})


def _histogram(outputs: np.ndarray, bins: int) -> np.ndarray:
    low, high = np.quantile(outputs, [2e-4, 1 - 2e-4])
    margin = 0.0 if high - low > 1e-12 * abs(high) else max(0.5, 1e-3 * abs(high))
    edges = np.linspace(low - margin, high + margin, bins + 1)
    counts = [np.histogram(row, bins, (edges[0], edges[-1]))[0] for row in outputs]
    heights = np.array(counts) / (outputs.shape[1] * np.diff(edges))
    return np.array(
        [heights.mean(axis=0), heights.std(axis=0) / np.sqrt(len(outputs) - 1), (edges[1:] + edges[:-1]) / 2]
    )


def draws(inputs: Inputs, seed: int) -> Iterable[np.ndarray]:
    """Independent sets of points (n, inputs), in standard coordinates, for a density."""
    count = 4096 if len(inputs) <= 100 else 1024
    return (inputs.standard(inputs.sample("sobol", count, [seed, k])) for k in range(REPLICATES))


def mean_derivative(integrands: list[Integrand], inputs: Inputs, standard: np.ndarray) -> np.ndarray:
    """The mean gradients (functions, inputs) over `standard` (n, inputs), for each unit of x."""
    stretch = inputs.stretch(inputs.physical(standard))
    return np.array([np.mean(part.gradients(standard) / stretch, axis=0) for part in integrands])


def _of_one(*statistics: np.ndarray | float) -> Replicate:
    return {name: np.asarray(value)[None] for name, value in zip(_NAMES, statistics, strict=True)}


def _from_series(series: Series, inputs: Inputs, seed: list[int]) -> Replicate:
    standard = inputs.standard(inputs.sample("sobol", DERIVATIVE_POINTS, seed))
    derivative = np.mean(series.gradients(standard) / inputs.stretch(inputs.physical(standard)), axis=0)
    return _of_one(series.coefficients[0], *series.variances(), derivative)


def _on_grid(integrand: Integrand, inputs: Inputs, sizes: np.ndarray) -> Replicate:
    dimension = len(inputs)

    def grid(sizes: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
        nodes, weights = zip(*inputs.gauss_rules(sizes), strict=True)
        points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, dimension)
        return points, weights, reduce(np.multiply.outer, weights)

    points, weights, mass = grid(sizes)
    values = integrand.values(points).reshape(mass.shape)
    mean = float(np.sum(mass * values))
    weighted = mass * (values - mean)
    variance = float(np.sum(weighted * (values - mean)))

    def explained(kept: tuple[int, ...]) -> float:
        """The variance of the expectation given the inputs `kept`."""
        partial = weighted.sum(axis=tuple(axis for axis in range(dimension) if axis not in kept))
        return float(np.sum(partial**2 / reduce(np.multiply.outer, [weights[axis] for axis in kept], np.array(1.0))))

    first = np.array([explained((i,)) for i in range(dimension)])
    second = np.zeros((dimension, dimension))
    for i, j in combinations(range(dimension), 2):
        second[i, j] = second[j, i] = max(explained((i, j)) - first[i] - first[j], 0)
    total = variance - np.array([explained(tuple(j for j in range(dimension) if j != i)) for i in range(dimension)])
    points, _, mass = grid(np.where(inputs.logarithmic, sizes, sizes // 2 + 1))
    derivative = mass.ravel() @ (integrand.gradients(points) / inputs.stretch(inputs.physical(points)))
    return _of_one(mean, variance, first, second, np.maximum(total, 0), derivative)


def _sampled(
    integrands: list[Integrand], loadings: np.ndarray, inputs: Inputs, count: int, seed: list[int]
) -> Replicate:
    dimension, size = len(inputs), len(integrands)
    # Neighbouring Sobol coordinates are the most even, so an input's two copies sit side by side.
    unit = design("sobol", count, 2 * dimension, seed)
    both = inputs.standard(inputs.quantiles(np.vstack([unit[:, 0::2], unit[:, 1::2]])))
    values = np.array([part.values(both) for part in integrands])
    changes = np.array([part.changes(both, np.roll(both, count, axis=0)) for part in integrands])
    pairs = (loadings[:, None] * loadings).reshape(size**2, -1).T
    flat = changes.reshape(size * dimension, -1)
    products = (flat[:, :count] @ flat[:, count:].T / count).reshape(size, dimension, size, dimension)
    products = (pairs @ products.transpose(0, 2, 1, 3).reshape(size**2, -1)).reshape(-1, dimension, dimension)
    first = -products.diagonal(axis1=1, axis2=2) / 2
    second = (products + products.transpose(0, 2, 1)) / 2 * (1 - np.eye(dimension))
    by_input = changes.transpose(1, 0, 2)
    total = pairs @ (by_input @ by_input.transpose(0, 2, 1)).reshape(dimension, -1).T / (4 * count)
    variance = pairs @ np.cov(values, bias=True).ravel()
    derivative = loadings.T @ mean_derivative(integrands, inputs, both)
    return dict(zip(_NAMES, (values.mean(axis=1) @ loadings, variance, first, second, total, derivative), strict=True))
