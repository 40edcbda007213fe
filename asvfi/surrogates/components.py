"""Many outputs, such as a time series, as sums of a few principal components that each have a surrogate.

Each output is scaled by its spread, so that a small one counts as much as a large one. Components are added until
those left out hardly matter beside the errors of those kept, or several in a row cannot be predicted.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from asvfi.surrogates.candidates import Space
from asvfi.surrogates.checks import Samples, spread
from asvfi.surrogates.race import Winner, race

MOST_COMPONENTS = 30
DROPPED = 0.3
"""What is left out may be this share of an output's error, or `NEGLIGIBLE` of its spread."""
NEGLIGIBLE = 1e-4
UNPREDICTABLE = 0.8
"""A component's error, as a share of its own spread."""
PATIENCE = 3


@dataclass(frozen=True)
class Outputs:
    """outputs = centre + components loadings. One output is its own component."""

    centre: np.ndarray
    loadings: np.ndarray
    errors: np.ndarray
    held_out: np.ndarray

    DIMS: ClassVar = {
        "centre": ("output",),
        "loadings": ("component", "output"),
        "errors": ("output",),
        "held_out": ("sample", "output"),
    }

    def take(self, outputs: list[int]) -> Outputs:
        return Outputs(*(array[..., outputs] for array in vars(self).values()))


def fit_outputs(space: Space, samples: Samples) -> tuple[list[Winner], Outputs]:
    """A winner for each component of standardised `samples`, whose values are (samples,) or (samples, outputs)."""
    points, values, gradients = samples
    if values.ndim == 1:
        winner = race(space, samples)
        return [winner], Outputs(np.zeros(1), np.ones((1, 1)), np.array([winner.error]), winner.held_out[:, None])
    centre, scales = values.mean(axis=0), np.array([spread(column) for column in values.T])
    inverse = 1 / np.where(scales > 0, scales, np.inf)
    dropped = (values - centre) * inverse
    axes = np.linalg.svd(dropped, full_matrices=False)[2][:MOST_COMPONENTS]
    winners, squares, failures = [], np.zeros(len(centre)), 0
    for axis in axes:
        scores = dropped @ axis
        winner = race(space, Samples(points, scores, None if gradients is None else axis * inverse @ gradients))
        winners.append(winner)
        dropped, squares = dropped - np.outer(scores, axis), squares + (winner.error * axis) ** 2
        # The components were chosen to suit these very samples, and leave more of others.
        left = np.mean(dropped**2, axis=0) * (len(values) / max(len(values) - 2 * len(winners), 1)) ** 2
        failures = failures + 1 if winner.error > UNPREDICTABLE * scores.std() else 0
        if failures == PATIENCE or (left <= np.maximum(DROPPED**2 * squares, NEGLIGIBLE**2)).all():
            break
    loadings = axes[: len(winners)] * scales
    held_out = np.transpose([winner.held_out for winner in winners]) @ loadings + dropped * scales
    return winners, Outputs(centre, loadings, np.sqrt(squares + left) * scales, held_out)
