"""Polynomial chaos for discontinuous functions: cluster, classify, and fit one projection in each region."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import checks, regions
from asvfi.surrogates.chaos import Chaos
from asvfi.surrogates.checks import Samples, TooFewSamplesError
from asvfi.surrogates.expansion import Expansion, fit_expansion
from asvfi.surrogates.projection import fit_ridge
from asvfi.surrogates.random_inputs import Distributions
from asvfi.surrogates.regions import Classifier
from asvfi.surrogates.sensitivity import Integrand, ridge_changes
from asvfi.surrogates.stored import read_part

MOST_REGIONS = 8
BORDER_POINTS = 200
MISPLACED = 0.3
"""The share of the unsampled strip along a border that is expected on its wrong side."""


class _Split(NamedTuple):
    labels: np.ndarray
    expansions: list[Expansion]

    @property
    def error(self) -> float:
        """The pooled leave-one-out error within the regions."""
        return checks.rms(np.array([expansion.error for expansion in self.expansions])[self.labels])


class MultiElementChaos(Chaos):
    """One `ProjectedChaos` for each smooth region of a function that jumps.

    `n_regions` is their number, or None to validate it. After `fit`: `n_regions_`, `expansions_` (each with its
    `directions` and `coefficients`) and `validation_error_`, which counts training samples on the wrong side of
    a border, and the unsampled strip along it. Mean derivatives are those within the regions, without the jumps.
    """

    def __init__(
        self,
        inputs: Distributions = None,
        order: int | None = None,
        n_components: int | float | str = "validation",
        solver: str = "auto",
        n_regions: int | None = None,
    ) -> None:
        super().__init__(inputs, order, n_components, solver)
        self.n_regions = n_regions

    @property
    def n_components_(self) -> int:
        """The largest dimension of a region."""
        return max(len(expansion.directions) for expansion in self.expansions_)

    def predict_region(self, X: ArrayLike) -> np.ndarray:
        """The region (samples,) of each row of `X` (samples, inputs)."""
        points = self._named(X)
        return self.classifier_.regions(self.inputs_.standard(points))

    def _fit_standard(self, samples: Samples, population: np.ndarray) -> None:
        if self.n_regions is not None and not (checks.is_count(self.n_regions, 1) and self.n_regions <= MOST_REGIONS):
            raise InputError(f"n_regions must be None or from 1 to {MOST_REGIONS}; got {self.n_regions!r}")
        if samples.gradients is not None:
            # A finite difference that straddles a jump gives no gradient of either side.
            steepness = np.linalg.norm(samples.gradients, axis=1)
            samples = samples.take(steepness <= 1e3 * max(np.ptp(samples.values), np.median(steepness)))
        best, misses, refusal = None, 0, None
        for count in range(1, MOST_REGIONS + 1) if self.n_regions is None else [self.n_regions]:
            try:
                fitted = self._fit_regions(samples, population, count)
            except TooFewSamplesError as error:
                refusal = refusal or error
                continue
            best, misses = (fitted, 0) if best is None or fitted[0] < 0.4 * best[0] else (best, misses + 1)
            if misses == 3 or best[0] <= 1e-4 * checks.spread(samples.values):
                break
        if best is None:
            raise refusal or AssertionError
        within, self.classifier_, self.expansions_ = best
        self.n_regions_ = len(self.expansions_)
        self.validation_error_ = float(np.hypot(within, self._border_error(samples.points, population)))

    def _border_error(self, points: np.ndarray, population: np.ndarray) -> float:
        """The error from the strip between the samples nearest to a border, anywhere in which the true one may run."""
        if self.n_regions_ == 1:
            return 0.0
        margins = self.classifier_.margins(population)
        nearest = np.argsort(margins)[:BORDER_POINTS]
        rivals = np.argsort(self.classifier_.scores(population[nearest]), axis=0)[-2:]
        values = np.array([expansion.values(population[nearest]) for expansion in self.expansions_])
        jumps = np.diff(np.take_along_axis(values, rivals, axis=0), axis=0)
        # Near a border, the share of the population within a margin is proportional to that margin.
        density = len(nearest) / len(population) / (margins[nearest[-1]] + 1e-300)
        strip = np.sort(self.classifier_.margins(points))[: self.classifier_.freedom + 1].mean()
        return checks.rms(jumps) * float(np.sqrt(min(MISPLACED * density * strip, 0.5)))

    def _fit_regions(
        self, samples: Samples, population: np.ndarray, count: int
    ) -> tuple[float, Classifier, list[Expansion]]:
        labels, rough = (np.zeros(len(samples.values), int), []) if count == 1 else _cluster(samples, count)
        hints = [part.directions for part in rough if len(part.directions) < samples.points.shape[1]]
        classifier = regions.fit_classifier(samples.points, labels, hints)
        homes = classifier.regions(population)
        parts = [samples.take(labels == region) for region in range(count)]
        places = [np.vstack([population[homes == region], part.points]) for region, part in enumerate(parts)]
        split = _Split(labels, [self._expand(part, place) for part, place in zip(parts, places, strict=True)])
        wrong = classifier.regions(samples.points) != labels
        misses = _piecewise(classifier, split.expansions, Expansion.values, samples.points) - samples.values
        return float(np.sqrt(split.error**2 + np.mean(wrong * misses**2))), classifier, split.expansions

    def _integrand(self) -> Integrand:
        piecewise = partial(_piecewise, self.classifier_, self.expansions_)
        terms = len(self.classifier_.exponents) + max(expansion.cost for expansion in self.expansions_)
        axes = np.eye(self.classifier_.directions.shape[1])
        values = partial(piecewise, Expansion.values)
        return Integrand(values, partial(ridge_changes, axes, values), partial(piecewise, Expansion.gradients), terms)

    def _parts(self) -> dict[str, Any]:
        return {"border": self.classifier_} | {f"region{k}": part for k, part in enumerate(self.expansions_)}

    def _restore(self, dataset: xr.Dataset) -> None:
        self.classifier_ = read_part(Classifier, dataset, "border")
        self.n_regions_ = self.classifier_.owners.max() + 1
        self.expansions_ = [read_part(Expansion, dataset, f"region{k}") for k in range(self.n_regions_)]


def _piecewise(
    classifier: Classifier,
    expansions: list[Expansion],
    evaluate: Callable[[Expansion, np.ndarray], np.ndarray],
    standard: np.ndarray,
) -> np.ndarray:
    labels = classifier.regions(standard)
    joined = np.concatenate([evaluate(part, standard[labels == region]) for region, part in enumerate(expansions)])
    result = np.empty_like(joined)
    result[np.argsort(labels, kind="stable")] = joined
    return result


def _cluster(samples: Samples, count: int) -> _Split:
    """The split under which cheap expansions fit best. Samples move to the one that predicts them."""
    smallest = 4 if samples.gradients is not None else samples.points.shape[1] + 3

    def cheap(part: Samples) -> Expansion:
        fit = partial(fit_expansion, order=None, max_order=4, solver="least_squares", population=part.points)
        return fit_ridge(part, "gap", fit).link

    proposals = []
    if len(samples.values) >= count * smallest:
        proposals = [regions.continuity_clusters(samples, count, smallest), *regions.value_clusters(samples, count)]
    splits: dict[bytes, _Split] = {}
    for labels in proposals:
        for _ in range(6):
            labels = checks.distinct(labels)[1]
            if labels.tobytes() in splits or labels.max() + 1 != count or np.bincount(labels).min() < smallest:
                break
            expansions = [cheap(samples.take(labels == region)) for region in range(count)]
            splits[labels.tobytes()] = _Split(labels, expansions)
            labels = np.argmin([_misfit(expansion, samples) for expansion in expansions], axis=0)
    if not splits:
        raise TooFewSamplesError(
            f"{len(samples.values)} samples do not fall into {count} regions of at least {smallest}. "
            "Add samples or lower n_regions."
        )
    return min(splits.values(), key=lambda split: split.error)


def _misfit(expansion: Expansion, samples: Samples) -> np.ndarray:
    misfit = (expansion.values(samples.points) - samples.values) ** 2
    if samples.gradients is not None:
        misfit += 0.05 * np.sum((expansion.gradients(samples.points) - samples.gradients) ** 2, axis=1)
    return misfit
