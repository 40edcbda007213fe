"""Errors at samples that a fit has not seen, with every choice that the fit makes made without them.

Leaving a sample out says nothing while a near twin of it, or its neighbours on a grid, stay in. So near twins share a
fold, and an input that takes few levels has whole levels left out.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from asvfi.surrogates.checks import FEWEST_SAMPLES, Samples, rms, spread

FOLDS = 5
FEW_SAMPLES = 80
"""With fewer, a fifth of them makes too much of a difference, and there are twice as many folds."""
NEAR = 0.02
"""Points are near twins within this share of their even spacing, as those of finite differences are."""
FEWEST_LEVELS = 3.5
"""Three levels fit any function with a parabola, and leave nothing with which to check it."""
MOST_LEVELS = 20
MOST_REFITS = 8


def twins(points: np.ndarray) -> np.ndarray:
    """A label (samples,) that near twins share."""
    count, inputs = points.shape
    scaled = points / (np.ptp(points, axis=0) + 1e-300)
    pairs = KDTree(scaled).query_pairs(NEAR * count ** (-1 / inputs), p=np.inf, output_type="ndarray")
    labels = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]
    return labels if labels.max() >= FEWEST_SAMPLES else np.arange(count)


def folds(points: np.ndarray, seed: int = 0, count: int | None = None) -> Iterator[np.ndarray]:
    """The rows (samples,), as a mask, that each fold holds out."""
    labels = twins(points)
    groups = labels.max() + 1
    count = min(groups, count or (FOLDS if groups >= FEW_SAMPLES else 2 * FOLDS))
    assigned = (np.random.default_rng(seed).permutation(groups) % count)[labels]
    return (assigned == fold for fold in range(count))


def levels(points: np.ndarray) -> np.ndarray:
    """Each column's effective number of levels (inputs,), or infinity where its values hardly repeat."""
    found = np.full(points.shape[1], np.inf)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(points, axis=0), axis=0), axis=0)
    for index in np.flatnonzero(distinct <= len(points) / 2):
        found[index] = len(points) ** 2 / np.sum(np.unique(points[:, index], return_counts=True)[1] ** 2)
    return found


def unresolved(samples: Samples, continuous: np.ndarray) -> np.ndarray:
    """Which of the `continuous` inputs (inputs,) take too few levels for any check. A slope counts as a level."""
    return continuous & (levels(samples.points) * (1 if samples.gradients is None else 2) < FEWEST_LEVELS)


def between_levels(
    samples: Samples, continuous: np.ndarray, predict: Callable[[Samples, np.ndarray], np.ndarray]
) -> float:
    """The error between the levels of a grid, where `predict(training samples, points)` refits. Without one, zero."""
    gridded = np.flatnonzero(continuous & (levels(samples.points) <= MOST_LEVELS))
    if len(gridded) and unresolved(samples, continuous).any():
        return spread(samples.values)
    squares = []
    for index in gridded[:MOST_REFITS]:
        inner = np.unique(samples.points[:, index])[1:-1]
        held = np.isin(samples.points[:, index], inner[::3])  # not the middle alone, where an odd function is easy
        if held.any() and np.sum(~held) > len(continuous) + 1:
            squares.append(rms(predict(samples.take(~held), samples.points[held]) - samples.values[held]) ** 2)
    return min(float(np.sqrt(len(gridded) * np.mean(squares))), spread(samples.values)) if squares else 0.0
