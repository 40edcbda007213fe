"""Choosing a recipe by cross-validation, in which those that fall clearly behind drop out after each fold.

Each fold chooses terms, knots, directions and hyperparameters afresh, and the shortlist is drawn up without the first.
The reported error also covers the choice of recipe: a fold is predicted by the recipe that did best on the others.

A fifth more samples can lower the error many times over. So the folds only measure by what factor a fit's own estimate
is off, and that factor corrects the estimate of the fit to all samples. A fold's error counts as at least its fit's
distance from the final one over the inputs' distribution, which sees into tails where no sample is.
"""

from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from asvfi.surrogates import validation
from asvfi.surrogates.candidates import ACCURATE, Candidate, Fitter, Recipe, Space, Transform
from asvfi.surrogates.checks import Samples, rms, spread

MARGIN = 3.0
"""A recipe drops out when the logarithm of its error is this over the root of the held-out samples above the best."""
FINALISTS = 3
TRUST = 0.5
"""In the race, no error is taken for less than this share of what the fit itself expects."""
RUNAWAY = 3.0
"""If the winner's error proves this many times its score, the next best recipes are finished too."""
LEAST_FACTOR = 0.4
STEEP = 4.0
SMALL_FOLDS = 25
"""If all samples lower the expected error `STEEP` times, a few folds of this many measure the factor again."""
RECHECKED = 60
"""The samples that those folds need to hold out."""


class Winner(NamedTuple):
    recipe: Recipe
    candidate: Candidate
    held_out: np.ndarray
    """(samples,) each value less its prediction from the other folds"""
    error: float


class _Heats:
    """The folds of `samples`, and each recipe's fits to them so far."""

    def __init__(self, space: Space, samples: Samples) -> None:
        self.samples, self.folds = samples, list(validation.folds(samples.points))
        self.fitter = lru_cache(maxsize=1)(lambda fold: Fitter(space, samples.take(~self.folds[fold])))
        self.fits: dict[Recipe, list[Candidate]] = {}
        self.misses: dict[Recipe, np.ndarray] = {}

    def run(self, recipe: Recipe, folds: int) -> None:
        """Fit `recipe` to those of the first `folds` that it has not seen."""
        fits = self.fits.setdefault(recipe, [])
        misses = self.misses.setdefault(recipe, np.full(len(self.samples.values), np.nan))
        for fold, held in islice(enumerate(self.folds), len(fits), folds):
            fits.append(self.fitter(fold).fit(recipe))
            misses[held] = self.samples.values[held] - fits[-1].values(self.samples.points[held])

    def score(self, recipe: Recipe, rows: np.ndarray | None = None) -> float:
        """The error at `rows`, by default all that the recipe has predicted."""
        rows = np.any(self.folds[: len(self.fits[recipe])], axis=0) if rows is None else rows
        own = np.median([fit.error for fit in self.fits[recipe]])
        return float(np.nan_to_num(max(rms(self.misses[recipe][rows]), TRUST * own), nan=np.inf, posinf=np.inf))


def race(space: Space, samples: Samples) -> Winner:
    """The recipe that validates best on standardised `samples`, fitted to them all."""
    heats = _Heats(space, samples)
    field, count = heats.fitter(0).shortlist(space.transforms(samples.values)), len(heats.folds)
    for done in range(1, count + 1):
        for recipe in field:
            heats.run(recipe, done)
        field.sort(key=heats.score)
        limit = heats.score(field[0]) * np.exp(MARGIN / np.sqrt(np.sum(heats.folds[:done])))
        if done < count:
            field = [recipe for recipe in field if heats.score(recipe) <= limit][
                : FINALISTS + max(0, count // 2 - done - 1)
            ]
    held_out = np.empty(len(samples.values))
    for held in heats.folds:
        held_out[held] = heats.misses[min(field, key=lambda recipe: heats.score(recipe, ~held))][held]
    winner = _finished(space, heats, field[0], held_out)
    if winner.error > max(RUNAWAY * heats.score(field[0]), ACCURATE * spread(samples.values)):
        # It is good at the samples and wild in the tails. A GP cannot be that.
        rivals = sorted(heats.fits.keys() - {field[0]}, key=lambda recipe: (heats.score(recipe), recipe[:2]))
        for recipe in dict.fromkeys([*rivals[:FINALISTS], Recipe("GP", Transform("identity", 0))]):
            heats.run(recipe, count)
            winner = min(winner, _finished(space, heats, recipe, heats.misses[recipe]), key=lambda one: one.error)
    between = validation.between_levels(
        samples, ~space.inputs.discrete, lambda training, at: Fitter(space, training).fit(winner.recipe).values(at)
    )
    return winner._replace(error=float(np.hypot(winner.error, between)))


def _finished(space: Space, heats: _Heats, recipe: Recipe, held_out: np.ndarray) -> Winner:
    """`recipe` fitted to all samples, with its error."""
    samples, fits = heats.samples, heats.fits[recipe]
    winner = Fitter(space, samples).fit(recipe)
    trials = [(fit, held_out[held]) for fit, held in zip(fits, heats.folds, strict=True)]
    if STEEP * winner.error < np.median([fit.error for fit in fits]) and len(fits) == validation.FOLDS:
        trials, enough = [], min(validation.FOLDS, 1 + RECHECKED * SMALL_FOLDS // len(held_out))
        for held in islice(validation.folds(samples.points, seed=1, count=SMALL_FOLDS), enough):
            fit = Fitter(space, samples.take(~held)).fit(recipe)
            trials.append((fit, samples.values[held] - fit.values(samples.points[held])))
    error = _corrected(winner, trials, space, np.abs(samples.values).max()) if spread(samples.values) else 0.0
    return Winner(recipe, winner, held_out, error)


def _corrected(winner: Candidate, trials: list[tuple[Candidate, np.ndarray]], space: Space, size: float) -> float:
    """The winner's own estimate, times the factor by which like fits' estimates are off at their held-out samples."""
    rounding, predicted = np.finfo(float).eps * size + 1e-300, winner.values(space.population)
    owns = np.array([fit.error for fit, _ in trials]) + rounding
    errors = np.array([max(rms(misses), rms(fit.values(space.population) - predicted)) for fit, misses in trials])
    expected = min(winner.error + rounding, float(np.exp(np.mean(np.log(owns)))))
    return min(expected * max(float(np.mean(errors / owns)), LEAST_FACTOR), max(rms(errors), winner.error))
