"""The active subspace of a set of gradients, in plain NumPy.

With N gradients as the rows of G, the active subspace is spanned by the leading eigenvectors of

    C = G'G / N = W' diag(eigenvalues) W.

They come from the singular values of G, which keeps small eigenvalues accurate where forming C
would lose them. Eigenvalue k is the mean squared slope of the function along row k of W.
"""

from typing import NamedTuple

import numpy as np

NEGLIGIBLE = 1e-13
"""Eigenvalues below this share of the first are rounding or finite-difference error."""

SMALLEST_GAP = 4.0
"""Neighbouring eigenvalues closer than this ratio do not separate two subspaces."""


def decompose(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (k,), falling, and eigenvectors as rows (k, inputs) of G'G/N.

    `gradients` has shape (samples, inputs) and k = min(samples, inputs). The sign of a row makes
    its largest weight positive; among weights that tie to six digits, the first.
    """
    samples, inputs = gradients.shape
    reduced = np.linalg.qr(gradients, mode="r") if samples > 2 * inputs else gradients
    _, singular_values, components = np.linalg.svd(reduced, full_matrices=False)
    return singular_values**2 / samples, oriented(components)


def oriented(directions: np.ndarray) -> np.ndarray:
    """The rows of `directions` (k, inputs), each with its largest weight made positive."""
    size = np.abs(directions)
    largest = np.argmax(size >= (1 - 1e-6) * size.max(axis=1, keepdims=True), axis=1)
    return directions * np.sign(directions[np.arange(len(directions)), largest])[:, None]


def rank(eigenvalues: np.ndarray) -> int:
    """The number of eigenvalues that are not negligible, and at least one."""
    return max(1, int(np.sum(eigenvalues > NEGLIGIBLE * eigenvalues[0])))


def gap_dimension(eigenvalues: np.ndarray) -> int:
    """The number of eigenvalues before the largest ratio of neighbours.

    A spectrum with no ratio of `SMALLEST_GAP` offers no reduction, and all of it is kept.
    """
    if len(eigenvalues) == 1 or eigenvalues[0] <= 0:
        return 1
    floored = np.maximum(eigenvalues / eigenvalues[0], NEGLIGIBLE)
    ratios = floored[:-1] / floored[1:]
    return int(np.argmax(ratios)) + 1 if ratios.max() >= SMALLEST_GAP else len(eigenvalues)


def share_dimension(sizes: np.ndarray, share: float) -> int:
    """The fewest leading entries of `sizes` whose sum exceeds `share` of the total."""
    if sizes[0] <= 0:
        return 1
    total = np.cumsum(sizes)
    return min(int(np.sum(total <= share * total[-1])) + 1, len(sizes))


def rule_dimension(rule: int | float | str, eigenvalues: np.ndarray) -> int:
    """The dimension by a fixed number, a share of the eigenvalues, "gap" or "singular_values".

    The last is pygpc's rule: 95% of the sum of the singular values, not of their squares.
    """
    if rule == "gap":
        return gap_dimension(eigenvalues)
    if rule == "singular_values":
        return share_dimension(np.sqrt(eigenvalues), 0.95)
    return share_dimension(eigenvalues, rule) if isinstance(rule, float) else int(rule)


def activity_scores(eigenvalues: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Each input's part (inputs,) of the mean squared slope within the rows of `components`."""
    return eigenvalues[: len(components)] @ components**2


class Intervals(NamedTuple):
    """Bootstrap results; axis 0 runs over the 2.5%, 50% and 97.5% quantiles."""

    eigenvalues: np.ndarray
    """(3, k)"""
    distance: np.ndarray
    """(3, k): the sine of the largest angle between the resampled and the estimated subspace."""

    @classmethod
    def of(cls, eigenvalues: np.ndarray, distance: np.ndarray) -> Intervals:
        """From replicates, each (replicates, k)."""
        return cls(*np.quantile([eigenvalues, distance], [0.025, 0.5, 0.975], axis=1).swapaxes(0, 1))


def bootstrap(gradients: np.ndarray, replicates: int, seed: int, leading: int = 20) -> Intervals:
    """Intervals for the `leading` eigenvalues and subspaces, from resampled rows of `gradients`.

    Replicates are decomposed within the estimate's first 5 * `leading` directions, so that their
    cost does not grow with the number of inputs.
    """
    samples = len(gradients)
    scores = gradients @ decompose(gradients)[1][: 5 * leading].T
    kept = min(leading, scores.shape[1])
    rng = np.random.default_rng(seed)
    eigenvalues = np.empty((replicates, kept))
    rotations = np.empty((replicates, kept, scores.shape[1]))
    for replicate in range(replicates):
        # The columns of `scores` are graded in size, which keeps small eigenvalues accurate.
        resampled = scores[rng.integers(samples, size=samples)]
        values, vectors = np.linalg.eigh(resampled.T @ resampled / samples)
        eigenvalues[replicate] = np.maximum(values[::-1][:kept], 0)
        rotations[replicate] = vectors.T[::-1][:kept]
    distance = np.zeros((replicates, kept))
    for size in range(1, min(kept + 1, scores.shape[1])):
        distance[:, size - 1] = np.linalg.norm(rotations[:, :size, size:], ord=2, axis=(1, 2))
    return Intervals.of(eigenvalues, distance)
