"""The coordinate t in [-1, 1] in which a state's polynomials are taken, and how it goes on beyond its ends."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Field = Any  # an array, or a float where the value is the same everywhere

_ROUNDING = 1e-12
NEAR_POLE = 0.1
"""Within this share of the way from its pole to the axis, a logarithm goes on as a parabola, and so stays finite."""


@dataclass(frozen=True)
class Location:
    """Points on an axis: their coordinate t clipped to [-1, 1], its two derivatives, and the part clipped off."""

    t: Array
    slope: Field
    curvature: Field
    beyond: Array | None


@dataclass(frozen=True)
class Axis:
    """Maps [low, high] to [-1, 1], through log(1 + warp * u) of the position u in [0, 1] unless `warp` is 0.

    Beyond the ends of an axis with a `power`, the coordinate is exp(power t) up to scale: a power of the state.
    """

    low: float
    high: float
    warp: float = 0.0
    power: float = 0.0

    @staticmethod
    def over(low: float, high: float, log: bool) -> "Axis":
        return Axis(low, high, high / low - 1 if log else 0.0)

    @property
    def pole(self) -> float:
        """Where the logarithm is infinite."""
        return self.low - (self.high - self.low) / self.warp if self.warp else -np.inf

    def locate(self, x: Array) -> Location:
        width = self.high - self.low
        slope: Field
        curvature: Field
        way = None
        if not self.warp:
            t, slope, curvature = (x - (self.low + width / 2)) * (2 / width), 2 / width, 0.0
        else:
            stretch, pace = 2 / np.log1p(self.warp), self.warp / width
            shifted, floor = (x - self.low) * pace + 1, min(1, 1 + self.warp) * NEAR_POLE
            if not shifted.min() >= floor:
                way, shifted = np.minimum(shifted - floor, 0) / pace, np.maximum(shifted, floor)
            rate = pace / shifted
            t, slope = np.log(shifted) * stretch - 1, stretch * rate
            curvature = -slope * rate
        if t.min() >= -1 - _ROUNDING and t.max() <= 1 + _ROUNDING:
            return Location(t, slope, curvature, None)
        inside = np.clip(t, -1, 1)
        beyond = t - inside
        if self.power:
            growth = np.exp(self.power * beyond)
            curvature = (curvature + self.power * slope**2 * (beyond != 0)) * growth
            slope, beyond = slope * growth, (growth - 1) / self.power
        if way is not None:
            beyond, slope = beyond + (slope + curvature / 2 * way) * way, slope + curvature * way
        return Location(inside, slope, curvature, beyond)

    def between(self, low: float, high: float) -> "Axis":
        """The same coordinate over another range. If that holds the pole, it is the same warp that is kept."""
        if not self.warp or (low - self.pole) * (high - self.pole) <= 0:
            return Axis(low, high, self.warp)
        warp = (high - low) / (low - self.pole)
        return Axis(low, high, warp, self.power * np.log1p(warp) / np.log1p(self.warp))

    def widened(self, factor: float) -> "Axis":
        """The same coordinate over a range whose ends are this one's -factor and factor."""
        return self.between(float(self.at(-factor)), float(self.at(factor)))

    def at(self, t: Field) -> Field:
        """The point with coordinate t, which may lie outside [-1, 1]."""
        position = np.expm1((t + 1) / 2 * np.log1p(self.warp)) / self.warp if self.warp else (t + 1) / 2
        return self.low + (self.high - self.low) * position


def axes_table(axes: list[Axis]) -> Array:
    return np.reshape([(axis.low, axis.high, axis.warp) for axis in axes], (-1, 3))


def axes_from(table: Array, powers: Field = 0.0) -> list[Axis]:
    rows = zip(table.tolist(), np.broadcast_to(powers, len(table)).tolist(), strict=True)
    return [replace(Axis(*row), power=power) for row, power in rows]
