"""Gradients for those who have none: finite differences of a function, and linear fits to a table of runs."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lstsq
from scipy.spatial import KDTree

from asvfi.surrogates.checks import TooFewSamplesError

STEPS = {"forward": 1e-7, "central": 1e-5}
"""The least steps, as shares of an input's scale: near the best for a function that is exact to rounding."""

LOCAL_FITS = 300
"""More local fits than this hardly change the subspace."""
LOCAL_WORK = 10**8
"""Fits times inputs cubed."""


def runs_per_sample(scheme: str, inputs: int) -> int:
    """The function runs that one sample costs. A scheme that is no finite difference adds none."""
    return 1 + inputs * {"forward": 1, "central": 2}.get(scheme, 0)


def finite_differences(
    evaluate: Callable[[np.ndarray], np.ndarray],
    point: np.ndarray,
    value: np.ndarray,
    steps: np.ndarray,
    bounds: np.ndarray,
    scheme: str,
) -> np.ndarray:
    """The gradient (outputs, inputs) at `point`, where `evaluate` (n, inputs) -> (n, outputs) gives `value`.

    `steps` is (inputs,) and `bounds` (2, inputs). Near a bound the differences turn one-sided,
    at the same order of accuracy, so that no run leaves the support.
    """
    fits_above, fits_below = point + steps < bounds[1], point - steps > bounds[0]
    first = np.where(fits_above, steps, -steps)
    wanted = [first] if scheme == "forward" else [first, np.where(fits_above & fits_below, -first, 2 * first)]
    offsets = (point + np.array(wanted)) - point  # those that floating point will really take
    shifted = evaluate((point + offsets[:, :, None] * np.eye(len(point))).reshape(-1, len(point)))
    slopes = (shifted - value).T.reshape(len(value), *offsets.shape) / offsets
    if scheme == "forward":
        return slopes[:, 0]
    return (slopes[:, 0] * offsets[1] - slopes[:, 1] * offsets[0]) / (offsets[1] - offsets[0])


def global_linear(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The slope (1, inputs) of the least-squares plane through `points` (samples, inputs) and `values` (samples,)."""
    _require_samples(points)
    return lstsq(points - points.mean(axis=0), values - values.mean(), lapack_driver="gelsy")[0][None]


def local_linear(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Slopes (fits, inputs) of least-squares planes through the nearest neighbours of up to `LOCAL_FITS` samples."""
    _require_samples(points)
    count, inputs = points.shape
    if count <= 3 * (inputs + 1):  # every neighbourhood holds all samples
        return global_linear(points, values)
    fits = min(LOCAL_FITS, max(10, LOCAL_WORK // inputs**3))
    centres = points[np.random.default_rng(0).permutation(count)[:fits]]
    neighbours = KDTree(points).query(centres, k=min(count, 3 * (inputs + 1)))[1]
    return np.concatenate([global_linear(points[rows], values[rows]) for rows in neighbours])


def _require_samples(points: np.ndarray) -> None:
    count, inputs = points.shape
    if count < inputs + 2:
        raise TooFewSamplesError(
            f"estimating gradients from values needs at least {inputs + 2} distinct samples for {inputs} inputs, "
            f"but got {count}. Add samples or supply gradients."
        )
