"""Standard deviations of the value and the policy, from draws of the error of the GP's coefficients.

The draws know where the data are thin, but not what the basis cannot express. So they are scaled to errors that are
measured at held-out states. The value's error there is the discounted sum of the Bellman residuals along a path.
"""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States
from asvfi.value.function import ValueFunction
from asvfi.value.regression import widths

POLICY_DRAWS, POLICY_STATES = 8, 128
POLICY_QUANTILE, POLICY_FACTOR = 0.8, 4.7
"""The draws are scaled to that quantile of the gradients' residuals, and by a factor for how residuals add up.

A higher quantile would be set by a few corners. The factor gives the growth references 90% coverage at the least.
"""
_TINY = 1e-150
RESOLUTION = 6e-9
"""No band is narrower than this share of the value's change across its axes."""


@dataclass(frozen=True)
class Bands:
    """The value's standard deviation per sector is hypot(floor, value_scale * the GP's own)."""

    floor: float
    value_scale: float
    policy_scale: float

    @staticmethod
    def calibrated(fitted: ValueFunction, draws: Array, states: States, choice: Choice, path_errors: Array) -> Bands:
        """From solved held-out states, and the value's errors per sector at the starts of some paths."""
        basis, sectors = fitted.basis, states.own.shape[2]
        residual = np.abs(choice.value - fitted.predict(states.own, states.shared)) / sectors
        value_scale = np.quantile(residual / (fitted.spread(draws, states.own, states.shared) + _TINY), 0.95)
        few = states[:POLICY_STATES]
        slopes = [replace(fitted, coefficients=draw).gradient(few.own, few.shared) for draw in draws.T[:POLICY_DRAWS]]
        slope_residual = np.abs(choice.gradient[: len(few)] - fitted.gradient(few.own, few.shared))
        ratios = slope_residual / (np.sqrt(np.mean(np.square(slopes), axis=0)) + _TINY)
        resolution = RESOLUTION * np.median(np.abs(choice.gradient) * widths(basis.lifting.axes))
        typical = np.sqrt(np.pi / 2) * np.abs(path_errors).mean()  # a standard deviation that one corner cannot inflate
        floor = np.hypot(typical, resolution)
        return Bands(float(floor), float(value_scale), float(POLICY_FACTOR * np.quantile(ratios, POLICY_QUANTILE)))

    def of_value(self, fitted: ValueFunction, draws: Array, states: States) -> Array:
        spread = fitted.spread(draws, states.own, states.shared)
        return states.own.shape[2] * np.hypot(self.floor, self.value_scale * spread)

    def other_choices(
        self, bellman: Bellman, fitted: ValueFunction, draws: Array, states: States, choice: Choice
    ) -> list[Choice]:
        """The maximum under each of a few value functions that the data leave possible."""
        others = fitted.coefficients + self.policy_scale * draws.T[:POLICY_DRAWS]
        return [bellman.choose(replace(fitted, coefficients=other), states, choice) for other in others]
