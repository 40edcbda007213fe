"""Moments of simulated series, from sums over each path, with standard errors by the jackknife over the paths."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.linalg
import scipy.sparse

from asvfi.models.equations import Array

FILTER_ENDS = 7.0
"""The filter's weights fall by exp(-5) within this many periods, times the fourth root of its smoothing."""
_CONSTANT = 1e-14
"""A series whose variance is below this share of its squared mean has no correlations."""


@dataclass(frozen=True)
class Series:
    """An expression, in logs if `log`, and then less its Hodrick-Prescott trend if that has a smoothing."""

    text: str
    log: bool = False
    hp_filter: float | None = None

    @property
    def ends(self) -> int:
        """The periods at either end of a sample in which the filter is one-sided."""
        return int(FILTER_ENDS * (self.hp_filter or 0) ** 0.25)

    def of(self, values: Array) -> Array:
        """From the expression's values over (period, ...)."""
        with np.errstate(all="ignore"):
            values = np.log(values) if self.log else values
        if not np.isfinite(values.sum()):
            cause = "is not always positive, so it has no logarithm" if self.log else "is not always finite"
            raise ArithmeticError(f"{self.text} {cause}: choose the expressions whose moments you want")
        return hp_cycle(values, self.hp_filter) if self.hp_filter else values


@lru_cache(maxsize=4)
def _hp_factor(periods: int, smoothing: float) -> Array:
    second = scipy.sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(periods - 2, periods))
    matrix = scipy.sparse.eye_array(periods) + smoothing * (second.T @ second)
    return scipy.linalg.cholesky_banded([np.pad(matrix.diagonal(k), (k, 0)) for k in (2, 1, 0)])


def hp_cycle(values: Array, smoothing: float) -> Array:
    """The series along the first axis, less the trend t that minimises |values - t|^2 + smoothing |t''|^2."""
    moved = (values - values[0]).reshape(len(values), -1)
    trend = scipy.linalg.cho_solve_banded((_hp_factor(len(values), smoothing), False), moved, check_finite=False)
    return (moved - trend).reshape(values.shape)


@dataclass(frozen=True)
class Moment:
    """A statistic of `series`. A correlation or a relative_std compares it with `other`, `lag` periods earlier."""

    statistic: str
    series: Series
    other: Series
    lag: int = 0


def pair_sums(x: Array, y: Array, lag: int) -> Array:
    """The count, and the sums over the first axis of x, y, xx, yy and xy, with y earlier by `lag`."""
    same, periods = x is y and not lag, len(x) - abs(lag)
    x, y = x[max(lag, 0) :][:periods], y[max(-lag, 0) :][:periods]
    of_x = [x.sum(axis=0), np.einsum("t...,t...->...", x, x)]
    of_y = of_x if same else [y.sum(axis=0), np.einsum("t...,t...->...", y, y)]
    both = of_x[1] if same else np.einsum("t...,t...->...", x, y)
    return np.array(np.broadcast_arrays(periods, of_x[0], of_y[0], of_x[1], of_y[1], both))


def statistic(name: str, sums: Array, levels: tuple[Array, Array]) -> Array:
    """From the `pair_sums` of two series less their `levels`."""
    with np.errstate(all="ignore"):
        x, y, xx, yy, xy = sums[1:] / sums[0]
        variances = [np.maximum(square - mean**2, 0) for square, mean in ((xx, x), (yy, y))]
        if name in ("mean", "std"):
            return x + levels[0] if name == "mean" else np.sqrt(variances[0])
        own, other = (np.where(v > _CONSTANT * level**2, v, np.nan) for v, level in zip(variances, levels, strict=True))
        if name == "relative_std":
            return np.sqrt(variances[0] / other)
        return np.clip((xy - x * y) / np.sqrt(own * other), -1, 1)


@dataclass(frozen=True)
class Estimate:
    """A moment's `value` (economies, sectors or 1), and its values (economies, paths, ...) with each path left out."""

    value: Array
    left_out: Array

    @staticmethod
    def of(name: str, sums: Array, levels: tuple[Array, Array]) -> Estimate:
        total = sums.sum(axis=2, keepdims=True)
        return Estimate(statistic(name, total, levels)[:, 0], statistic(name, total - sums, levels))

    @property
    def deviations(self) -> Array:
        """Their sums of products over the paths are the covariances of the estimates."""
        paths = self.left_out.shape[1]
        return (self.left_out - self.left_out.mean(axis=1, keepdims=True)) * np.sqrt((paths - 1) / paths)

    @property
    def error(self) -> Array:
        return np.linalg.norm(self.deviations, axis=1)
