"""Checks of the arrays that estimators are given. Each error says what was expected and what came."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from asvfi.errors import InputError

FEWEST_SAMPLES = 3
"""Leave-one-out errors need two samples to remain."""

TWIN = 2.0**-24


class TooFewSamplesError(InputError):
    """More samples would cure this."""


class NotNumbersError(InputError, TypeError):
    """scikit-learn expects a TypeError of an array of other objects."""


class Samples(NamedTuple):
    """Distinct points (samples, inputs), their values (samples,) and gradients (samples, inputs), if known."""

    points: np.ndarray
    values: np.ndarray
    gradients: np.ndarray | None

    def take(self, rows: np.ndarray | slice) -> Samples:
        return Samples(self.points[rows], self.values[rows], None if self.gradients is None else self.gradients[rows])

    def project(self, directions: np.ndarray) -> Samples:
        """The samples in the coordinates of the orthonormal rows of `directions` (dimension, inputs)."""
        gradients = None if self.gradients is None else self.gradients @ directions.T
        return Samples(self.points @ directions.T, self.values, gradients)


def _array(name: str, given: ArrayLike, kind: type | None = None) -> np.ndarray:
    try:
        return np.asarray(given, dtype=kind)
    except (TypeError, ValueError) as error:
        raise NotNumbersError(f"{name} must hold numbers: {error}") from None


def finite(name: str, given: ArrayLike) -> np.ndarray:
    """`given` as an array of finite floats."""
    if issparse(given) or np.iscomplexobj(array := _array(name, given)):
        raise InputError(f"{name} must be dense and real. Complex data not supported, nor a sparse matrix.")
    array = _array(name, array, float)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"{name} holds NaN or infinity, first in row {row}")
    return array


def matrix(name: str, given: ArrayLike, columns: int | None = None) -> np.ndarray:
    """`given` as finite floats of shape (samples, inputs), with `columns` inputs if that is set."""
    array = finite(name, given)
    if array.ndim != 2 or 0 in array.shape or columns not in (None, array.shape[1]):
        hint = " Reshape your data: to (-1, 1) for one input, to (1, -1) for one sample." if array.ndim == 1 else ""
        if array.ndim == 2 and not array.shape[1]:
            hint = f" It has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        raise InputError(f"{name} must have shape (samples, {columns or 'inputs'}), but has {array.shape}.{hint}")
    return array


def target(y: ArrayLike | None) -> np.ndarray:
    if y is None:
        raise InputError("a fit requires y to be passed, but the target y is None")
    return finite("y", y)


def samples(X: ArrayLike, y: ArrayLike, gradients: ArrayLike | None, several: bool = False) -> Samples:
    """Checked training data, of one output or `several`.

    Repeats of a point are averaged: a twin would make validation look perfect.
    """
    points, values = matrix("X", X), target(y)
    if values.shape[:1] != (len(points),) or not (several or values.shape[1:] in ((), (1,))):
        raise InputError(
            f"y must have shape ({len(points)},), one value for each row of X, but has {values.shape}. "
            "Fit one surrogate for each output, or an AutoSurrogate to all."
        )
    values = values if several else values.ravel()
    slopes, shape = None if gradients is None else finite("gradients", gradients), (*values.shape, points.shape[1])
    if slopes is not None and slopes.shape != shape:
        each = " for each output" if several else ""
        raise InputError(f"gradients must have the shape of X{each}, {shape}, but have {slopes.shape}")
    checked = Samples(points, values, slopes)
    first = np.sort(points[:, 0])
    if (np.diff(first) <= TWIN * np.abs(first[1:])).any():
        checked = _merged(checked)
    if len(checked.points) < FEWEST_SAMPLES:
        raise InputError(f"a fit needs at least {FEWEST_SAMPLES} distinct samples, got n_samples={len(checked.points)}")
    return checked


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row at which each distinct point first occurs, rising, and for each row its point's place in that list.

    Points are the same if they agree to `TWIN`, both of their own size and of their column's range.
    """
    mantissa, exponent = np.frexp(points)
    place = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-300)
    keys = np.column_stack([np.ldexp(np.rint(mantissa / TWIN), exponent), np.rint(place / TWIN)]) + 0.0
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[group]


def _merged(given: Samples) -> Samples:
    first, group = distinct(given.points)

    def mean(array: np.ndarray) -> np.ndarray:
        total = np.zeros((len(first), *array.shape[1:]))
        np.add.at(total, group, array)
        return (total.T / np.bincount(group)).T

    return Samples(mean(given.points), mean(given.values), None if given.gradients is None else mean(given.gradients))


def is_count(value: Any, least: int) -> bool:
    """Whether `value` is a whole number of at least `least`."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool) and bool(value >= least)


def dimension_rule(rule: Any, inputs: int, names: tuple[str, ...] = ("validation", "gap", "singular_values")) -> None:
    """Refuse an `n_components` that is not one of `names`, a number of directions or a share."""
    if not (rule in names or (is_count(rule, 1) and rule <= inputs) or (isinstance(rule, float) and 0 < rule < 1)):
        raise InputError(
            f"n_components must be a whole number from 1 to {inputs} (the inputs), a share of the eigenvalues "
            f"between 0 and 1, or one of {', '.join(names)}; got {rule!r}"
        )


def rms(errors: np.ndarray) -> float:
    """The root mean square."""
    return float(np.sqrt(np.mean(errors**2)))


def spread(values: np.ndarray) -> float:
    """The standard deviation of `values`, or zero where it is only their rounding error."""
    deviation = float(np.std(values))
    return deviation if deviation > 8 * np.finfo(float).eps * np.abs(values).max() else 0.0
