"""The certainty equivalent of Epstein and Zin (1989), in a form that is smooth in both of its parameters.

With risk aversion g, r = 1 - 1 / elasticity and W = r V, it is mu = E[W^((1 - g) / r)]^(r / (1 - g)) / r. That is
phi^-1(E phi(V)) for a phi whose curvature phi'' / phi' is (1 - g - r) / W, and so the plain expectation at g = 1 - r.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.models.equations import Array, Equations, States, stack

_NEAR_ZERO = 1e-100
"""Stands in for a parameter of 0, at which log1p(p x) / p and expm1(p x) / p are x."""


@dataclass(frozen=True)
class Equivalent:
    """mu (points,), with its slopes by the values at the nodes over the nodes' probabilities, `ratios` (points, nodes).

    By anything that moves those values with slopes g, its Hessian holds the sum over the nodes of `curvatures` times
    the outer product of g / `growth` - E[ratios g].
    """

    value: Array
    ratios: Array
    growth: Array
    curvatures: Array


@dataclass(frozen=True)
class Preferences:
    """Each is (points, 1), and W = power * V + shift."""

    risk_aversion: Array
    power: Array
    shift: Array

    @staticmethod
    def at(model: Equations, states: States) -> Preferences:
        return Preferences(*stack(model.preferences(model.named(states)), len(states), 1).swapaxes(0, 1))

    def _level(self, values: Array) -> Array:
        """W. Where nothing follows it is 0 and there is no risk, which an infinite level says as well."""
        level = self.power * values + self.shift
        return np.where(level == 0, np.inf, np.where(level > 0, level, np.nan))

    def curvature(self, values: Array) -> tuple[Array, Array]:
        """phi'' / phi' at values (points, nodes), and its derivative."""
        level = self._level(values)
        curvature = (1 - self.risk_aversion - self.power) / level
        return curvature, -curvature * self.power / level

    def equivalent(self, values: Array, weights: Array) -> Equivalent:
        """Of values (points, nodes) with these probabilities."""
        power, aversion = (np.where(p == 0, _NEAR_ZERO, p) for p in (self.power, 1 - self.risk_aversion))
        mean = (weights * values).sum(axis=1, keepdims=True)
        level = self._level(mean)
        logs = np.log1p(power * np.where(weights == 0, 0, values - mean) / level) / power
        worst = (aversion * logs).max(axis=1, keepdims=True)
        certain = (
            worst + np.log1p((weights * np.expm1(aversion * logs - worst)).sum(axis=1, keepdims=True))
        ) / aversion
        value = mean + np.where(np.isinf(level), 0, level) * np.expm1(power * certain) / power
        ratios, growth = np.exp((aversion - power) * (logs - certain)), np.exp(power * (logs - certain))
        return Equivalent(value[:, 0], ratios, growth, self.curvature(value)[0] * weights * ratios * growth)
