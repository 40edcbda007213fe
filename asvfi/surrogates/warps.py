"""Monotone maps t(u) of each input's standard coordinate, in which a function may be simpler than it is in u."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from asvfi.surrogates.inputs import Inputs

IDENTITY, LOGARITHM, EXPONENTIAL, SATURATION = range(4)
POSITIVE = 1e-7
"""An input counts as positive if it is so but for this probability, as a normal far from zero is."""
SATURATION_RATE = 0.5
"""A saturated coordinate has gone 70% of the way to its bound 3.5 standard deviations from the mean."""


@dataclass(frozen=True)
class Warp:
    """By each input's kind and rate r, t is u, log(max(1 + r u, floor)) / r, expm1(r u) / r or u / hypot(1, r u)."""

    kinds: np.ndarray
    rates: np.ndarray
    floors: np.ndarray

    DIMS: ClassVar = dict.fromkeys(("kinds", "rates", "floors"), ("input",))

    @classmethod
    def _of(cls, kind: int, chosen: np.ndarray, rates: np.ndarray | float = 1.0) -> Self:
        return cls(np.where(chosen, kind, IDENTITY), np.where(chosen, rates, 1.0), np.zeros(len(chosen)))

    @classmethod
    def identity(cls, inputs: Inputs) -> Self:
        return cls._of(IDENTITY, inputs.logarithmic)

    @classmethod
    def logarithms(cls, inputs: Inputs) -> Self:
        """Every positive input in logarithms, but for those whose support is an interval from zero."""
        least = inputs.quantiles(np.full((1, len(inputs)), POSITIVE))[0]
        from_zero = (inputs.bounds[0] == 0) & np.isfinite(inputs.bounds[1])
        chosen = (least > 0) & ~from_zero & ~inputs.logarithmic
        centre = np.where(chosen, inputs.centre, 1.0)
        plain = cls._of(LOGARITHM, chosen, inputs.radius / centre)
        return cls(plain.kinds, plain.rates, np.maximum(np.where(inputs.bounds[0] < 0, least / centre, 0), 1e-14))

    @classmethod
    def physical(cls, inputs: Inputs) -> Self:
        """Every input in its own units, also one whose standard coordinate is logarithmic."""
        return cls._of(EXPONENTIAL, inputs.logarithmic, inputs.radius)

    @classmethod
    def bounded(cls, inputs: Inputs) -> Self:
        """Every unbounded input mapped into an interval, so that a polynomial levels off in the tails."""
        return cls._of(SATURATION, np.isinf(inputs.standard_bounds).any(axis=0), SATURATION_RATE)

    def take(self, columns: list[int] | np.ndarray) -> Warp:
        return Warp(self.kinds[columns], self.rates[columns], self.floors[columns])

    def __call__(self, standard: np.ndarray) -> np.ndarray:
        """t (n, inputs) at `standard` (n, inputs)."""
        if not self.kinds.any():
            return standard
        warped = standard.copy()
        for kind in set(self.kinds.tolist()) - {IDENTITY}:
            own = self.kinds == kind
            scaled = standard[:, own] * self.rates[own]
            if kind == LOGARITHM:
                scaled = np.log(np.maximum(1 + scaled, self.floors[own]))
            else:
                scaled = np.expm1(scaled) if kind == EXPONENTIAL else scaled / np.hypot(1, scaled)
            warped[:, own] = scaled / self.rates[own]
        return warped

    def slopes(self, standard: np.ndarray) -> np.ndarray:
        """dt/du (n, inputs)."""
        scaled = np.where(self.kinds == IDENTITY, 0, standard * self.rates)
        logarithm = (1 + scaled > self.floors) / np.maximum(1 + scaled, self.floors + 1e-300)
        exponential = np.exp(np.where(self.kinds == EXPONENTIAL, scaled, 0))
        return np.choose(self.kinds, [1.0, logarithm, exponential, np.hypot(1, scaled) ** -3])
