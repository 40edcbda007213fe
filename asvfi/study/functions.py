"""Test functions with known answers. Each maps points (n, inputs) to values (n,) and gradients (n, inputs)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

type Result = tuple[np.ndarray, np.ndarray]

RATES = np.array([0.01, 0.7, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.09, 0.1])


class BuiltIn(NamedTuple):
    """A function of `inputs` independent inputs, each uniform from `low` to `high`."""

    evaluate: Callable[[np.ndarray], Result]
    inputs: int
    low: float
    high: float


def exponential(weights: np.ndarray, x: np.ndarray) -> Result:
    """exp(w . x): one direction."""
    values = np.exp(x @ weights)
    return values, np.outer(values, weights)


def three_directions(x: np.ndarray) -> Result:
    """x2 x3 exp(c . x): its third eigenvalue is small, and still needed."""
    growth, slopes = exponential(RATES, x)
    product = x[:, 1] * x[:, 2]
    gradients = product[:, None] * slopes
    gradients[:, 1:3] += x[:, [2, 1]] * growth[:, None]
    return product * growth, gradients


def genz_oscillatory(x: np.ndarray) -> Result:
    """cos(pi + 5 sum x), in any number of inputs."""
    phase = np.pi + 5 * x.sum(axis=1)
    return np.cos(phase), np.outer(-5 * np.sin(phase), np.ones(x.shape[1]))


def discontinuous(x: np.ndarray) -> Result:
    """With s = x1 + x2: exp(2 - sum_i sin(i) x_i / i) if s <= 1, else s + s^2/4 + s^3/40."""
    s = x.sum(axis=1)
    values, gradients = exponential(-np.sin([1, 2]) / [1, 2], x)
    return (
        np.where(s <= 1, np.e**2 * values, s + s**2 / 4 + s**3 / 40),
        np.where((s <= 1)[:, None], np.e**2 * gradients, (1 + s / 2 + 3 * s**2 / 40)[:, None]),
    )


def ishigami(x: np.ndarray) -> Result:
    """sin x1 + 7 sin^2 x2 + 0.1 x3^4 sin x1: no reduction."""
    x1, x2, x3 = x.T
    gradients = [np.cos(x1) * (1 + 0.1 * x3**4), 7 * np.sin(2 * x2), 0.4 * x3**3 * np.sin(x1)]
    return np.sin(x1) * (1 + 0.1 * x3**4) + 7 * np.sin(x2) ** 2, np.column_stack(gradients)


def mixed_weights(inputs: int) -> np.ndarray:
    """A unit vector with weights of both signs."""
    weights = np.cos(np.arange(1, inputs + 1) ** 2.0)
    return weights / np.linalg.norm(weights)


BUILT_IN = {
    "exponential_2": BuiltIn(partial(exponential, np.array([0.3, 0.7])), 2, -1, 1),
    "exponential_10": BuiltIn(partial(exponential, RATES), 10, -1, 1),
    "exponential_50": BuiltIn(partial(exponential, mixed_weights(50)), 50, -1, 1),
    "three_directions": BuiltIn(three_directions, 10, -1, 1),
    "genz_oscillatory": BuiltIn(genz_oscillatory, 2, 0, 1),
    "discontinuous": BuiltIn(discontinuous, 2, 0, 1),
    "ishigami": BuiltIn(ishigami, 3, -np.pi, np.pi),
}
