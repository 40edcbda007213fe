"""Moments, Sobol indices and mean derivatives of a surrogate, over the distribution of the original inputs.

A polynomial in a few inputs is integrated exactly, on a tensor grid of Gauss nodes. Anything else is sampled at
scrambled Sobol points. With A and B two independent samples, A_i being A with input i from B and B_i the reverse,

    a_i = f(A_i) - f(A),   b_i = f(B_i) - f(B),
    V_i = -E[a_i b_i] / 2,   V_ij = E[a_i b_j] for i != j,   total_i = E[a_i^2 + b_i^2] / 4,

so 2 (inputs + 1) evaluations a point give every pair. Independent scramblings give the standard errors.
"""

from collections.abc import Callable
from functools import reduce
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from asvfi.surrogates.inputs import Inputs, design

if TYPE_CHECKING:
    import xarray as xr

REPLICATES = 8
GRID_POINTS = 400_000
WORK = 1e8
"""About how many array operations a point, times points, an analysis may take."""


class Integrand(NamedTuple):
    """f(u) = link(u directions') in standard coordinates u."""

    directions: np.ndarray
    link: Callable[[np.ndarray], np.ndarray]
    gradients: Callable[[np.ndarray], np.ndarray]
    cost: int
    """Array operations for one evaluation."""
    degrees: np.ndarray | None
    """(inputs,) the degree in each input, if f is a polynomial."""


class _Moments(NamedTuple):
    mean: float
    variance: float
    first: np.ndarray
    second: np.ndarray
    total: np.ndarray
    derivative: np.ndarray


def sensitivity(integrand: Integrand, inputs: Inputs, samples: int | None, seed: int) -> "xr.Dataset":
    """The dataset that `ProjectedChaos.sensitivity` describes."""
    import xarray as xr

    # A logarithmic input's derivative holds 1/x, which is no polynomial and needs more nodes.
    sizes = None if integrand.degrees is None else integrand.degrees + 1 + 8 * inputs.logarithmic
    grid = np.inf if sizes is None or len(sizes) > 12 else np.prod(sizes, dtype=float)
    if sizes is not None and samples is None and grid <= min(GRID_POINTS, 2 * WORK / integrand.cost):
        method, replicates = "quadrature", [_on_grid(integrand, inputs, sizes)]
    else:
        affordable = WORK / (integrand.cost + 5) / (2 * len(inputs) + 2)
        count = int(2 ** np.clip(np.round(np.log2(affordable / REPLICATES)), 10, 13))
        count = count if samples is None else 2 ** (max(samples // REPLICATES, 16) - 1).bit_length()
        method, replicates = "sampling", [_sampled(integrand, inputs, count, [seed, k]) for k in range(REPLICATES)]

    variables = {}
    variances = np.array([replicate.variance for replicate in replicates])
    constant = variances.mean() <= (1e-14 * replicates[0].mean) ** 2
    names = ("mean", "variance", "sobol_first", "sobol_second", "sobol_total", "mean_derivative")
    for name, estimates in zip(names, zip(*replicates, strict=True), strict=True):
        stacked = np.array(estimates)
        if name.startswith("sobol") or (constant and name == "variance"):
            stacked = np.zeros_like(stacked) if constant else (stacked.T / variances).T
        dims = ("input", "other_input")[: stacked.ndim - 1]
        variables[name] = (dims, stacked.mean(axis=0))
        variables[f"{name}_error"] = (dims, stacked.std(axis=0) / np.sqrt(max(len(stacked) - 1, 1)))
    index = np.arange(len(inputs))
    return xr.Dataset(variables, coords={"input": index, "other_input": index}, attrs={"method": method})


def density(values: Callable[[np.ndarray], np.ndarray], inputs: Inputs, bins: int, seed: int) -> "xr.Dataset":
    """The dataset that `ProjectedChaos.density` describes; `values` takes standard coordinates."""
    import xarray as xr

    outputs = np.array([values(inputs.standard(inputs.sample("sobol", 4096, [seed, k]))) for k in range(REPLICATES)])
    low, high = np.quantile(outputs, [2e-4, 1 - 2e-4])
    margin = 0.0 if high - low > 1e-12 * abs(high) else max(0.5, 1e-3 * abs(high))
    edges = np.linspace(low - margin, high + margin, bins + 1)
    heights = np.array([np.histogram(row, edges)[0] for row in outputs]) / (outputs.shape[1] * np.diff(edges))
    error = heights.std(axis=0) / np.sqrt(REPLICATES - 1)
    return xr.Dataset(
        {"density": ("value", heights.mean(axis=0)), "density_error": ("value", error)},
        coords={"value": (edges[1:] + edges[:-1]) / 2},
    )


def _on_grid(integrand: Integrand, inputs: Inputs, sizes: np.ndarray) -> _Moments:
    dimension = len(inputs)

    def grid(sizes: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, ...], np.ndarray]:
        nodes, weights = zip(*inputs.gauss_rules(sizes), strict=True)
        points = np.stack(np.meshgrid(*nodes, indexing="ij"), axis=-1).reshape(-1, dimension)
        return points, weights, reduce(np.multiply.outer, weights)

    points, weights, mass = grid(sizes)
    values = integrand.link(points @ integrand.directions.T).reshape(mass.shape)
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
    derivative = mass.ravel() @ _physical_gradients(integrand, inputs, points)
    return _Moments(mean, variance, first, second, np.maximum(total, 0), derivative)


def _sampled(integrand: Integrand, inputs: Inputs, count: int, seed: list[int]) -> _Moments:
    dimension, directions = len(inputs), integrand.directions
    # Neighbouring Sobol coordinates are the most even, so an input's two copies sit side by side.
    unit = design("sobol", count, 2 * dimension, seed)
    both = inputs.standard(inputs.quantiles(np.vstack([unit[:, 0::2], unit[:, 1::2]])))
    projected = both @ directions.T
    values = integrand.link(projected)
    swaps = np.ascontiguousarray((np.roll(both, count, axis=0) - both).T)
    changes = np.array([integrand.link(projected + np.outer(swaps[i], directions[:, i])) for i in range(dimension)])
    changes -= values
    products = changes[:, :count] @ changes[:, count:].T / count
    first = -products.diagonal() / 2
    second = (products + products.T) / 2
    np.fill_diagonal(second, 0)
    derivative = _physical_gradients(integrand, inputs, both).mean(axis=0)
    return _Moments(values.mean(), values.var(), first, second, np.mean(changes**2, axis=1) / 2, derivative)


def _physical_gradients(integrand: Integrand, inputs: Inputs, standard: np.ndarray) -> np.ndarray:
    return integrand.gradients(standard) / inputs.stretch(inputs.physical(standard))
