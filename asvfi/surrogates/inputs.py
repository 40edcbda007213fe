"""Independent random inputs, their standard coordinates, and designs of points.

The standard coordinate u of an input is affine in x, or in log x for log-uniform and log-normal inputs.
A bounded input fills [-1, 1]. An unbounded one gets the mean and variance of a uniform on [-1, 1], so that
no input looks more active than another because of its units or its family.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit
from scipy.stats import qmc

from asvfi.errors import InputError
from asvfi.surrogates.checks import Samples, matrix
from asvfi.surrogates.polynomials import gauss_rule

LOGARITHMIC = ("loguniform", "reciprocal", "lognorm")
FAMILIES = ("uniform", "beta", "norm", "gamma", "expon", "triang", "truncnorm", *LOGARITHMIC)
"""The families of scipy.stats whose standard coordinate has the finite moments that polynomials need."""


def design(kind: str, count: int, dimension: int, seed: Any) -> np.ndarray:
    """Probabilities (count, dimension) inside (0, 1) from a "random", "latin_hypercube" or "sobol" design.

    A longer random or Sobol design starts with the shorter one.
    """
    rng = np.random.default_rng(seed)
    if kind == "sobol":
        unit = qmc.Sobol(dimension, rng=rng).random_base2((count - 1).bit_length())[:count]
    elif kind == "latin_hypercube":
        unit = qmc.LatinHypercube(dimension, rng=rng).random(count)
    else:
        unit = rng.random((count, dimension))
    return np.clip(unit, 2.0**-32, 1 - 2.0**-32)


class Inputs:
    """A list of frozen scipy.stats distributions. `bounds` (2, inputs) is their support."""

    def __init__(self, distributions: Sequence[Any]) -> None:
        if not isinstance(distributions, Sequence) or not distributions:
            raise InputError("inputs must be a list with one distribution for each input, such as [uniform(0, 1)] * 2")
        self.distributions = list(distributions)
        self._groups: dict[str, list[int]] = {}
        for index, given in enumerate(self.distributions):
            if getattr(getattr(given, "dist", None), "name", None) not in FAMILIES:
                raise InputError(
                    f"input {index} must be a frozen scipy.stats distribution, such as uniform(0, 1), "
                    f"of one of the families {', '.join(FAMILIES)}"
                )
            self._groups.setdefault(repr((given.dist.name, given.args, given.kwds)), []).append(index)
        self.logarithmic = np.array([given.dist.name in LOGARITHMIC for given in self.distributions])
        self.bounds, self.centre, self.radius = np.empty((2, len(self))), np.empty(len(self)), np.empty(len(self))
        for columns in self._groups.values():
            given = self.distributions[columns[0]]
            low, high = given.support()
            if np.ndim(low) or not low < high or (self.logarithmic[columns[0]] and low < 0):
                raise InputError(f"input {columns[0]}, {given.dist.name}{given.args or given.kwds}, has bad parameters")
            self.bounds[:, columns] = [[low], [high]]
            self.centre[columns], self.radius[columns] = _centre_and_radius(given, low, high)

    def __len__(self) -> int:
        return len(self.distributions)

    def describe(self) -> list[dict[str, Any]]:
        """Family and parameters of each input, for JSON; `described` is the inverse."""
        return [{"family": d.dist.name, "args": list(d.args), "kwds": d.kwds} for d in self.distributions]

    @staticmethod
    def described(descriptions: list[dict[str, Any]]) -> list[Any]:
        families = {name: getattr(stats, name) for name in FAMILIES}
        unique = {repr(d): d for d in descriptions}
        frozen = {key: families[d["family"]](*d["args"], **d["kwds"]) for key, d in unique.items()}
        return [frozen[repr(d)] for d in descriptions]

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """The points (n, inputs) at `probabilities` (n, inputs)."""
        points = np.empty(probabilities.shape)
        for columns in self._groups.values():
            given = self.distributions[columns[0]]
            if given.dist.name == "uniform":  # many times faster than scipy's general path
                low, high = self.bounds[:, columns[0]]
                points[:, columns] = low + (high - low) * probabilities[:, columns]
            else:
                points[:, columns] = given.ppf(probabilities[:, columns])
        return points

    def sample(self, kind: str, count: int, seed: Any) -> np.ndarray:
        """Points (count, inputs) of a `design`."""
        return self.quantiles(design(kind, count, len(self), seed))

    def standard(self, points: np.ndarray) -> np.ndarray:
        """The standard coordinates (n, inputs) of `points` (n, inputs)."""
        if self.logarithmic.any():
            if (points[:, self.logarithmic] <= 0).any():
                raise InputError("a log-uniform or log-normal input must be positive")
            points = np.log(points, out=points.copy(), where=self.logarithmic)
        return (points - self.centre) / self.radius

    def physical(self, standard: np.ndarray) -> np.ndarray:
        """The inverse of `standard`."""
        points = self.centre + self.radius * standard
        return np.exp(points, out=points, where=self.logarithmic)

    def stretch(self, points: np.ndarray) -> np.ndarray:
        """dx/du (n, inputs): a gradient in x times this is the gradient in u."""
        return self.radius * np.where(self.logarithmic, points, 1.0)

    def standardise(self, samples: Samples) -> Samples:
        """`samples` in standard coordinates. Points outside the support mean that the distributions are wrong."""
        points, values, gradients = samples
        self.require_inside(points, [str(index) for index in range(len(self))])
        return Samples(self.standard(points), values, None if gradients is None else gradients * self.stretch(points))

    def require_inside(self, points: np.ndarray, names: Sequence[str]) -> None:
        slack = 1e-3 * self.stretch(matrix("X", points, len(self)))
        outside = np.argwhere((points < self.bounds[0] - slack) | (points > self.bounds[1] + slack))
        if len(outside):
            row, column = outside[0]
            raise InputError(
                f"input {names[column]} takes the value {points[row, column]:g}, outside its distribution's support "
                f"[{self.bounds[0, column]:g}, {self.bounds[1, column]:g}]"
            )

    def gauss_rules(self, sizes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each input, nodes in its standard coordinate and weights, `sizes` (inputs,) of each."""
        return [gauss_rule(*self._fine_rules[index], int(size)) for index, size in enumerate(sizes)]

    @cached_property
    def _fine_rules(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        rules: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for columns in self._groups.values():
            nodes, weights = _discretised(self.distributions[columns[0]])
            rules |= dict.fromkeys(columns, ((nodes - self.centre[columns[0]]) / self.radius[columns[0]], weights))
        return rules


def _discretised(distribution: Any) -> tuple[np.ndarray, np.ndarray]:
    """Nodes in x, or in log x, and weights: the tanh-sinh rule in the probability, which resolves both tails."""
    t = (np.arange(135 if np.isinf(distribution.support()).any() else 100) + 0.5) / 32
    tail = expit(-np.pi * np.sinh(t))
    weights = np.tile(np.cosh(t) * tail * (1 - tail), 2)
    with warnings.catch_warnings():  # a beta's farthest quantiles converge slowly, and carry next to no weight
        warnings.simplefilter("ignore", RuntimeWarning)
        nodes = np.concatenate([distribution.ppf(tail), distribution.isf(tail)])
    return np.log(nodes) if distribution.dist.name in LOGARITHMIC else nodes, weights / weights.sum()


def _centre_and_radius(distribution: Any, low: float, high: float) -> tuple[float, float]:
    if np.isfinite([low, high]).all():
        low, high = np.log([low, high]) if distribution.dist.name in LOGARITHMIC else (low, high)
        return (low + high) / 2, (high - low) / 2
    nodes, weights = _discretised(distribution)
    mean = weights @ nodes
    return mean, np.sqrt(3 * weights @ (nodes - mean) ** 2)
