"""A function's noise, rounding included, and the finite-difference step that suits it.

Over a short line a smooth function is a quartic, so what a quartic leaves is noise. One line that shows none settles
it; else the median of several counts, since one may cross a jump. The step then balances the noise against a curvature
of the size of the slope, as it is for a function that bends over its inputs' range.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asvfi.surrogates.gradients import STEPS
from asvfi.surrogates.inputs import Inputs

OFFSETS = 2e-4 * np.sqrt([0, 5, 19, 47, 83, 131, 191, 257, 337])
"""Along a line, in standard coordinates. Even ones could fall in step with a rounding."""
WIDER = 50
"""A line on which values repeat is stretched by this factor, in case they are rounded to a few digits."""
LINES = 3
QUIET = 1e-11
"""With noise below this share of its slope, a function keeps the least step."""
LARGEST_STEP = 0.1


class Step(NamedTuple):
    size: float
    """In standard coordinates."""
    noise: np.ndarray
    """(outputs,) the noise's standard deviation"""


def choose_step(evaluate: Callable[[np.ndarray], np.ndarray], inputs: Inputs, scheme: str) -> Step:
    """`evaluate` maps points (n, inputs) to values (n, outputs), NaN where the function fails."""
    quartics = np.linalg.qr(np.vander(OFFSETS / OFFSETS[-1], 5))[0]
    noises, seen = [], []
    for line in range(LINES):
        values = evaluate(_line(inputs, line, OFFSETS))
        if (repeats := (np.diff(values, axis=0) == 0).any(axis=0)).any():
            values = np.where(repeats, evaluate(_line(inputs, line, WIDER * OFFSETS)), values)
        if np.isfinite(values).all():
            centred = values - values[0]
            noises.append(
                np.linalg.norm(centred - quartics @ (centred.T @ quartics).T, axis=0) / np.sqrt(len(OFFSETS) - 5)
            )
            seen.append(values)
            slopes = np.abs(centred[-1]) / OFFSETS[-1]
            if (noises[-1] <= QUIET * slopes).all() and slopes.any():
                return Step(STEPS[scheme], noises[-1])
    if not noises:
        return Step(STEPS[scheme], np.zeros(values.shape[1]))
    noise, slopes = np.median(noises, axis=0), np.ptp(np.vstack(seen), axis=0) / (0.3 if len(seen) > 1 else OFFSETS[-1])
    relative = np.max(noise / (slopes + 1e-300))
    best = 2 * relative ** (1 / 2) if scheme == "forward" else (3 * relative) ** (1 / 3)
    return Step(float(np.clip(best, STEPS[scheme], LARGEST_STEP)) if relative > QUIET else STEPS[scheme], noise)


def _line(inputs: Inputs, number: int, offsets: np.ndarray) -> np.ndarray:
    """Points (n, inputs) on a line that starts near the inputs' medians. Lines start about 0.3 apart."""
    rng = np.random.default_rng(number)
    start = inputs.standard(inputs.quantiles(rng.uniform(0.3, 0.7, (1, len(inputs)))))
    direction = rng.uniform(0.3, 1, len(inputs)) * np.where(start[0] < 0, 1, -1)
    return np.clip(inputs.physical(start + np.outer(offsets, direction / np.linalg.norm(direction))), *inputs.bounds)
