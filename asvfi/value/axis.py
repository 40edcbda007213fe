"""The coordinate t in [-1, 1] in which a state's polynomials are taken, and how it goes on beyond its ends."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
Field = Any  # an array, or a float where the value is the same everywhere

_ROUNDING = 1e-12
NEAR_POLE = 0.1
"""Within this share of the way from its pole to the axis, a logarithm goes on as a parabola, and so stays finite."""
CROWDING = 1.2
"""Evenly spaced u in [-1, 1] go to sin(CROWDING u), up to scale: denser towards the ends, where polynomials need it."""


def crowded(u: Field, crowding: float = CROWDING) -> Field:
    return np.sin(crowding * u) / np.sin(crowding)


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

    Beyond the ends of an axis with a `power`, the coordinate is exp(power t) up to scale: a power of the state or,
    with no warp, an exponential. `tails` may hold other powers for the lower and the upper end.
    The axis of a Markov chain holds only its `levels`, whose coordinates go by their rank, and has no slope.
    """

    low: float
    high: float
    warp: float = 0.0
    power: float = 0.0
    levels: tuple[float, ...] = ()
    tails: tuple[float, ...] = ()

    @staticmethod
    def over(low: float, high: float, log: bool) -> Axis:
        return Axis(low, high, high / low - 1 if log else 0.0)

    @staticmethod
    def from_pole(low: float, high: float, pole: float) -> Axis:
        return Axis(low, high, (high - low) / (low - pole))

    @property
    def pole(self) -> float:
        """Where the logarithm is infinite."""
        return self.low - (self.high - self.low) / self.warp if self.warp else -np.inf

    @property
    def clearance(self) -> float:
        """How far the nearer end lies from the pole."""
        return min(abs(self.low - self.pole), abs(self.high - self.pole))

    def locate(self, x: Array) -> Location:
        if self.levels:
            return Location(crowded(np.interp(x, self.levels, np.linspace(-1, 1, len(self.levels)))), 0.0, 0.0, None)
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
            power = np.where(beyond < 0, *self.tails) if self.tails else self.power
            growth = np.exp(power * beyond)
            curvature = (curvature + power * slope**2 * (beyond != 0)) * growth
            slope, beyond = slope * growth, (growth - 1) / power
        if way is not None:
            beyond, slope = beyond + (slope + curvature / 2 * way) * way, slope + curvature * way
        return Location(inside, slope, curvature, beyond)

    def between(self, low: float, high: float) -> Axis:
        """The same coordinate over another range. If that holds the pole, it is the same warp that is kept."""
        if self.levels:
            return self
        if not self.warp:
            return Axis(low, high, 0.0, self.power * (high - low) / (self.high - self.low))
        if (low - self.pole) * (high - self.pole) <= 0:
            return Axis(low, high, self.warp)
        warp = (high - low) / (low - self.pole)
        return Axis(low, high, warp, self.power * np.log1p(warp) / np.log1p(self.warp))

    def widened(self, factor: float) -> Axis:
        """The same coordinate over a range whose ends are this one's -factor and factor."""
        return self.between(float(self.at(-factor)), float(self.at(factor)))

    def at(self, t: Field) -> Field:
        """The point with coordinate t, which may lie outside [-1, 1]. The levels of a chain share that evenly."""
        if self.levels:
            return np.take(self.levels, np.floor((t + 1) / 2 * len(self.levels)).astype(int), mode="clip")
        position = np.expm1((t + 1) / 2 * np.log1p(self.warp)) / self.warp if self.warp else (t + 1) / 2
        return self.low + (self.high - self.low) * position


def stored_axes(name: str, dimension: str, axes: list[Axis]) -> dict[str, tuple[tuple[str, ...], Array]]:
    """Named arrays with named dimensions that hold the axes but for their powers. Levels are padded with NaN."""
    found = {name: ((dimension, "low_high_warp"), np.reshape([(a.low, a.high, a.warp) for a in axes], (-1, 3)))}
    if most := max((len(axis.levels) for axis in axes), default=0):
        levels = [[*axis.levels, *[np.nan] * (most - len(axis.levels))] for axis in axes]
        found[f"{name}_levels"] = ((dimension, f"{name}_level"), np.array(levels))
    return dict(found)


def read_axes(stored: Any, name: str) -> list[Axis]:
    table = stored[name].values
    levels = stored[f"{name}_levels"].values if f"{name}_levels" in stored else table[:, :0]
    rows = zip(table.tolist(), levels, strict=True)
    return [replace(Axis(*row), levels=tuple(own[~np.isnan(own)].tolist())) for row, own in rows]
