"""The inputs' distribution as a table of runs shows it: whether its columns are dependent, and each one's own."""

from typing import Any

import numpy as np
from scipy import stats

from asvfi.surrogates import validation
from asvfi.surrogates.inputs import design, distribution

SIGNIFICANCE = 1e-4
"""The chance that independent, uniform columns are taken for something else."""
WEAKEST = 0.1
"""A correlation below this is ignored however many rows show it."""
DESIGN_MARGIN = 1.3
"""How far an evenly spread table must exceed the correlations of Sobol designs."""
RUN = 4
EVEN = 0.8
"""Of the spread that chance gives. A Sobol or Latin hypercube design has about half."""
BINS = 40


def is_dependent(points: np.ndarray) -> bool:
    """Whether the ranks of a column, or their squares, correlate with another's, or follow from all others together.

    A Sobol design in many inputs has correlated columns, so an evenly spread table must show more than one does.
    """
    points = points[np.unique(validation.twins(points), return_index=True)[1]]
    points = points[:, np.ptp(points, axis=0) > 0]
    count, inputs = points.shape
    if inputs < 2 or count < 8:
        return False
    statistic = stats.t.isf(SIGNIFICANCE / (4 * inputs * (inputs - 1)), count - 2)
    together = (
        stats.beta.isf(SIGNIFICANCE / inputs, (inputs - 1) / 2, (count - inputs) / 2) if count >= inputs + 10 else 1
    )
    found, limits = (
        _strengths(points),
        np.maximum([statistic / np.hypot(statistic, np.sqrt(count - 2)), together], WEAKEST),
    )
    if (found > limits).any() and _is_stratified(points):
        designs = [_strengths(design("sobol", count, inputs + min(inputs // 2, 10), seed)) for seed in range(6)]
        limits = np.maximum(limits, DESIGN_MARGIN * np.max(designs, axis=0))
    return bool((found > limits).any())


def _strengths(points: np.ndarray) -> np.ndarray:
    """The largest correlation of two columns, and the largest share of one that the others explain."""
    count, inputs = points.shape
    linear = stats.zscore(stats.rankdata(points, axis=0))
    squares = linear**2 - np.mean(linear**2, axis=0)
    scores = np.hstack([linear, squares / np.maximum(squares.std(axis=0), 0.5)])
    correlations = scores.T @ scores / count
    pair = np.abs(correlations[np.tile(~np.eye(inputs, dtype=bool), (2, 2))]).max()
    # Shares that sum to one correlate only weakly in pairs.
    inverse = np.linalg.inv(correlations[:inputs, :inputs] + 1e-9 * np.eye(inputs))
    return np.array([pair, 1 - 1 / inverse.diagonal().max()])


def _is_stratified(points: np.ndarray) -> bool:
    """Whether neighbouring stretches of `RUN` sorted values are more alike in length than chance makes them."""
    lengths = np.diff(np.sort(points, axis=0)[::RUN], axis=0)
    ratios = np.diff(np.log(lengths[:, (lengths > 0).all(axis=0)]), axis=0)
    return ratios.size > 0 and bool(np.median(np.abs(ratios)) < EVEN * stats.norm.ppf(0.75) * np.sqrt(2 / RUN))


def marginal(column: np.ndarray) -> Any:
    """Uniform over the column's range, unless it holds only 0 and 1, or is clearly not uniform: then its own."""
    low, high, levels = column.min(), column.max(), np.unique(column)
    if levels.tolist() == [0, 1]:
        return stats.bernoulli(column.mean())
    if (
        len(levels) <= validation.MOST_LEVELS
        or stats.ks_1samp((column - low) / (high - low), lambda share: share, method="asymp").pvalue > SIGNIFICANCE
    ):
        return stats.uniform(low, high - low or max(1.0, abs(low)))
    # Bins narrow towards both ends, where a skewed column has most of its variance.
    shares = (1 - np.cos(np.linspace(0, np.pi, BINS + 1))) / 2
    edges = np.unique(np.quantile(column, np.r_[shares, 1 / len(column), 1 - 1 / len(column)]))
    ranks = np.interp(edges, levels, np.cumsum(np.unique(column, return_counts=True)[1]))
    return distribution("histogram", np.diff(np.append(0, ranks[1:])), edges)
