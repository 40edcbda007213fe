"""Random inputs, their standard coordinates, and designs of points.

The standard coordinate u of an input is affine in x, or in log x for log-uniform and log-normal inputs.
A bounded input fills [-1, 1]. An unbounded one gets the mean and variance of a uniform on [-1, 1], so that
no input looks more active than another because of its units or its family.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, ndtr, ndtri
from scipy.stats import qmc

from asvfi.errors import InputError
from asvfi.surrogates.checks import Samples, matrix
from asvfi.surrogates.polynomials import gauss_rule

LOGARITHMIC = ("loguniform", "reciprocal", "lognorm")
HEAVY_TAILS = 10.0
"""An input whose standard deviation is this many interquartile ranges is scaled by that range instead."""
MOST_LEVELS = 10_000
"""A discrete input with more values than this is integrated as a continuous one."""

type Rule = tuple[np.ndarray, np.ndarray]
"""Nodes (n,) and weights (n,) that sum to one."""


def design(kind: str, count: int, dimension: int, seed: Any) -> np.ndarray:
    """Probabilities (count, dimension) inside (0, 1) from a "random", "latin_hypercube" or "sobol" design.

    A longer random or Sobol design starts with the shorter one.
    """
    rng = np.random.default_rng(seed)
    if kind == "sobol":
        unit = qmc.Sobol(dimension, rng=rng).random_base2(int(count - 1).bit_length())[:count]
    elif kind == "latin_hypercube":
        unit = qmc.LatinHypercube(dimension, rng=rng).random(count)
    else:
        unit = rng.random((count, dimension))
    return np.clip(unit, 2.0**-32, 1 - 2.0**-32)


class Inputs:
    """Frozen scipy.stats distributions, in a list or by name. `bounds` (2, inputs) is their support.

    They are independent, or joined by a Gaussian copula: `correlation` (inputs, inputs) is of their normal scores.
    """

    def __init__(self, distributions: Sequence[Any] | Mapping[str, Any], correlation: ArrayLike | None = None) -> None:
        self.names = list(map(str, distributions)) if isinstance(distributions, Mapping) else None
        distributions = list(distributions.values()) if isinstance(distributions, Mapping) else distributions
        if not isinstance(distributions, Sequence) or not distributions:
            raise InputError("inputs must be a list with one distribution for each input, such as [uniform(0, 1)] * 2")
        self.distributions = [_frozen(given, index) for index, given in enumerate(distributions)]
        self.correlation = None if correlation is None else _correlation(correlation, len(self))
        groups: dict[str, list[int]] = {}
        for index, given in enumerate(self.distributions):
            groups.setdefault(repr(_description(given)), []).append(index)
        self.groups = list(groups.values())
        """The columns that share each distribution."""
        self.logarithmic = np.array([given.dist.name in LOGARITHMIC for given in self.distributions])
        self.discrete = np.array([isinstance(given.dist, stats.rv_discrete) for given in self.distributions])
        self.bounds, self.centre, self.radius = np.empty((2, len(self))), np.empty(len(self)), np.empty(len(self))
        for columns in self.groups:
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
        descriptions = [_description(given) for given in self.distributions]
        for index, description in enumerate(descriptions):
            if description["family"] not in _TABULATED and not is_family(description["family"]):
                raise InputError(f"input {index} is of a class of your own, and only scipy.stats' can be stored")
        return descriptions

    @staticmethod
    def described(descriptions: list[dict[str, Any]]) -> list[Any]:
        unique = {repr(d): d for d in descriptions}
        frozen = {key: distribution(d["family"], *d["args"], **d["kwds"]) for key, d in unique.items()}
        return [frozen[repr(d)] for d in descriptions]

    def quantiles(self, probabilities: np.ndarray) -> np.ndarray:
        """The points (n, inputs) at `probabilities` (n, inputs)."""
        points = np.empty(probabilities.shape)
        for columns in self.groups:
            given = self.distributions[columns[0]]
            if given.dist.name == "uniform":  # many times faster than scipy's general path
                low, high = self.bounds[:, columns[0]]
                points[:, columns] = low + (high - low) * probabilities[:, columns]
            else:
                points[:, columns] = _quantile_function(given)(probabilities[:, columns])
        return points

    def sample(self, kind: str, count: int, seed: Any) -> np.ndarray:
        """Points (count, inputs) of a `design`."""
        unit = design(kind, count, len(self), seed)
        if self.correlation is None:
            return self.quantiles(unit)
        return self.from_scores(ndtri(unit) @ np.linalg.cholesky(self.correlation).T)

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        """The points (n, inputs) that have the normal `scores` (n, inputs)."""
        return self.quantiles(np.clip(ndtr(scores), 2.0**-50, 1 - 2.0**-50))

    def population(self, count: int) -> np.ndarray:
        """Random points (count, inputs) in standard coordinates: where a surrogate will be used."""
        return self.standard(self.sample("random", count, 1))

    def tails(self, population: np.ndarray) -> np.ndarray:
        """Points farther out than any of `population`, as far as the moments of a polynomial can depend on."""
        if np.isfinite(self.standard_bounds).all():
            return population[:0]
        outermost = population[np.argsort(-np.abs(population).max(axis=1))[:256]]
        return np.clip(np.vstack([outermost * stretch for stretch in (1.3, 2, 4, 8)]), *self.standard_bounds)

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
        self.require_inside(points)
        if gradients is not None:
            gradients = gradients * self.stretch(points).reshape(len(points), *[1] * (values.ndim - 1), -1)
        return Samples(self.standard(points), values, gradients)

    def require_inside(self, points: np.ndarray) -> None:
        slack = 1e-3 * self.stretch(matrix("X", points, len(self)))
        outside = np.argwhere((points < self.bounds[0] - slack) | (points > self.bounds[1] + slack))
        if len(outside):
            row, column = outside[0]
            raise InputError(
                f"input {self.names[column] if self.names else column} takes the value {points[row, column]:g}, "
                f"outside its distribution's support [{self.bounds[0, column]:g}, {self.bounds[1, column]:g}]"
            )

    @cached_property
    def standard_bounds(self) -> np.ndarray:
        """The support (2, inputs) in standard coordinates."""
        with np.errstate(divide="ignore"):
            return (np.log(self.bounds, out=self.bounds.copy(), where=self.logarithmic) - self.centre) / self.radius

    def gauss_rules(self, sizes: np.ndarray) -> list[Rule]:
        """For each input, nodes in its standard coordinate and weights, at most `sizes` (inputs,) of each."""
        rules = (self.fine_rule(index) for index in range(len(self)))
        return [gauss_rule(*rule, min(int(size), len(rule[0]))) for rule, size in zip(rules, sizes, strict=True)]

    def fine_rule(self, index: int, cuts: Sequence[float] = ()) -> Rule:
        """A rule in one input's standard coordinate, for functions that are smooth between the `cuts`."""
        if not len(cuts):
            return self._fine_rules[index]
        places = self.centre[index] + self.radius[index] * np.sort(cuts)
        nodes, weights = _discretised(self.distributions[index], np.exp(places) if self.logarithmic[index] else places)
        return (nodes - self.centre[index]) / self.radius[index], weights

    @cached_property
    def _fine_rules(self) -> dict[int, Rule]:
        rules: dict[int, Rule] = {}
        for columns in self.groups:
            nodes, weights = _discretised(self.distributions[columns[0]])
            rules |= dict.fromkeys(columns, ((nodes - self.centre[columns[0]]) / self.radius[columns[0]], weights))
        return rules


_TABULATED = {
    "discrete": lambda values, chances: stats.rv_discrete(name="discrete", values=(values, chances)),
    "histogram": lambda chances, edges: stats.rv_histogram((chances, edges), density=False, name="histogram"),
}


def is_family(name: str) -> bool:
    """Whether scipy.stats has a distribution of one variable by this name."""
    return isinstance(getattr(stats, name, None), stats.rv_continuous | stats.rv_discrete)


def distribution(family: str, *args: Any, **kwds: Any) -> Any:
    """The frozen distribution of a family of scipy.stats, or a "discrete" or "histogram" one from its two lists."""
    if family in _TABULATED:
        return _TABULATED[family](*args[:2])(*args[2:], **kwds)
    if not is_family(family):
        raise InputError(f"scipy.stats has no distribution {family!r}")
    return getattr(stats, family)(*args, **kwds)


def _correlation(given: ArrayLike, inputs: int) -> np.ndarray | None:
    """The checked matrix, or None if it is the identity."""
    found = matrix("correlation", given)
    if found.shape != (inputs, inputs) or not np.allclose(found, found.T) or not np.allclose(found.diagonal(), 1):
        raise InputError(f"correlation must be a symmetric matrix ({inputs}, {inputs}) with ones on its diagonal")
    if np.linalg.eigvalsh(found)[0] < 1e-10:
        raise InputError("correlation is not positive definite: no inputs can have all these correlations at once")
    return None if np.allclose(found, np.eye(inputs), atol=1e-12) else found


def _frozen(given: Any, index: int) -> Any:
    given = given() if isinstance(given, stats.rv_histogram) or hasattr(given, "xk") else given
    if not isinstance(getattr(given, "dist", None), stats.rv_continuous | stats.rv_discrete):
        raise InputError(f"input {index} must be a frozen scipy.stats distribution, such as uniform(0, 1)")
    return given


def _description(given: Any) -> dict[str, Any]:
    family = given.dist.name
    lists: tuple[Any, ...] = ()
    if hasattr(given.dist, "xk"):
        family, lists = "discrete", (given.dist.xk, given.dist.pk)
    elif isinstance(given.dist, stats.rv_histogram):
        edges = given.dist._histogram[1]
        family, lists = "histogram", (np.diff(given.dist.cdf(edges)), edges)
    elif not is_family(family):
        family = f"{family} at {id(given.dist)}"
    args = [np.asarray(value).tolist() for value in (*lists, *given.args)]
    return {"family": family, "args": args, "kwds": {key: np.asarray(v).tolist() for key, v in given.kwds.items()}}


def _levels(given: Any) -> Rule | None:
    """The values and probabilities of a discrete distribution, unless they are too many."""
    if hasattr(given.dist, "xk"):
        return given.dist.xk + float(given.support()[0] - given.dist.xk[0]), given.dist.pk
    if not isinstance(given.dist, stats.rv_discrete):
        return None
    nodes = given.ppf(1e-15) + np.arange(MOST_LEVELS)
    chances = given.pmf(nodes)
    kept = chances > 1e-17
    return (nodes[kept], chances[kept] / chances[kept].sum()) if chances.sum() > 1 - 1e-6 else None


@lru_cache(maxsize=1024)
def _quantile_function(given: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Where scipy has no formula it finds a root for each point, which takes minutes for a sensitivity analysis."""
    if (levels := _levels(given)) is not None:
        nodes, cumulative = levels[0], np.cumsum(levels[1])[:-1]
        return lambda probabilities: nodes[np.searchsorted(cumulative, probabilities)]
    if type(given.dist)._ppf is not stats.rv_continuous._ppf:
        return given.ppf
    scores = np.linspace(-5.2, 5.2, 261)
    curve = PchipInterpolator(scores, given.ppf(ndtr(scores)))
    return lambda probabilities: curve(np.clip(ndtri(probabilities), scores[0], scores[-1]))


def _discretised(given: Any, cuts: Any = ()) -> Rule:
    """A rule in x, or in log x: tanh-sinh in the probability between the rising `cuts`, which resolves both tails."""
    if (levels := _levels(given)) is not None:
        return levels
    t = (np.arange(135 if np.isinf(given.support()).any() else 100) + 0.5) / 32
    tail = expit(-np.pi * np.sinh(t))
    edges = np.concatenate([[0], given.cdf(cuts) if len(cuts) else [], [1]])[:, None]
    widths = np.diff(edges, axis=0)
    weights = np.tile((widths * np.cosh(t) * tail * (1 - tail)).ravel(), 2)
    with warnings.catch_warnings():  # the farthest quantiles may converge slowly or not at all, and carry no weight
        warnings.simplefilter("ignore")
        below, above = edges[:-1] + widths * tail, 1 - edges[1:] + widths * tail
        quantiles = _quantile_function(given)
        nodes = np.append(quantiles(below), given.isf(above) if quantiles == given.ppf else quantiles(1 - above))
        nodes = np.log(nodes) if given.dist.name in LOGARITHMIC else nodes
    return nodes[np.isfinite(nodes)], weights[np.isfinite(nodes)] / weights[np.isfinite(nodes)].sum()


def _centre_and_radius(given: Any, low: float, high: float) -> tuple[float, float]:
    if np.isfinite([low, high]).all():
        low, high = np.log([low, high]) if given.dist.name in LOGARITHMIC else (low, high)
        return (low + high) / 2, (high - low) / 2
    nodes, weights = _discretised(given)
    mean = weights @ nodes
    with np.errstate(over="ignore"):
        radius = np.sqrt(3 * weights @ (nodes - mean) ** 2)
    if given.dist.name not in (*LOGARITHMIC, "norm", "gamma"):
        lower, median, upper = given.ppf([0.25, 0.5, 0.75])
        if upper > lower and not radius < HEAVY_TAILS * np.sqrt(3) * (upper - lower):
            return median, upper - lower
    return float(mean), radius
