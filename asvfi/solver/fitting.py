"""The GP's posterior mean from values and gradients at states."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg

from asvfi.bellman.box import Box
from asvfi.models.equations import Array, Equations, States
from asvfi.value.axis import Axis
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Lifting, trait_loadings
from asvfi.value.prior import Prior
from asvfi.value.regression import Rows, point_weights, row_batches

TRAIT_RATE, OWN_RATE, SHARED_RATE, CHAIN_RATE = 1.0, 1.0, 1.3, 0.7
FEATURE_RATES = (1.1, 2.0, 2.4, 2.7, 3.0)
"""The prior's rates before it sees data. The traits share theirs, and the last serves all later features."""
INDEPENDENT_SLOPES = 8
"""The entries of one state's gradient count as at most this many independent numbers in the evidence."""


@dataclass(frozen=True)
class Sample:
    """Values (points,) and gradients (points, states, sectors) at states, and each point's weight in a fit."""

    states: States
    values: Array
    gradients: Array
    weights: Array

    def __getitem__(self, which: slice | Array) -> Sample:
        return Sample(self.states[which], self.values[which], self.gradients[which], self.weights[which])

    @staticmethod
    def of(axes: list[Axis], states: States, values: Array, gradients: Array) -> Sample:
        return Sample(states, values, gradients, point_weights(axes, gradients))


def first_prior(
    trait_degrees: Array, box: Box, features: int, sample: Sample, alike: bool = False, tied: Sequence[int] = ()
) -> Prior:
    """The first features, one for each of a sector's states, have one rate. If `alike`, all have a state's.

    The `tied` states enter through the features alone, and a chain has a degree for each of its values.
    """
    traits = trait_degrees.shape[1]
    places = np.clip(np.arange(features) - len(box.own) + 1, 0, len(FEATURE_RATES) - 1)
    rates = [TRAIT_RATE / max(traits, 1)] * traits + [OWN_RATE] * len(box.own)
    rates += [OWN_RATE if alike else FEATURE_RATES[place] for place in places] + [SHARED_RATE] * len(box.shared)
    highest = dict.fromkeys(tied, 0)
    for place, axis in enumerate([*box.own, *[None] * features, *box.shared]):
        if axis and axis.levels:
            highest[place], rates[traits + place] = len(axis.levels) - 1, CHAIN_RATE
    return Prior(trait_degrees, len(box.own), np.array(rates), -np.log(np.median(sample.weights)), highest=highest)


def quadratic(box: Box, model: Equations, chains: bool = False) -> Basis:
    """A sum over the sectors of a quadratic in their own and the shared states, whose slopes differ by their traits.

    Linked sectors can differ in size without limit, and each gets curvatures of its own as well. States that lie
    close together share their value of a chain, so `chains` enter only if asked for.
    """
    count, own = len(box.axes), len(box.own)
    terms = [
        (0, *np.bincount(pair, minlength=count + 1)[1:]) for pair in combinations_with_replacement(range(count + 1), 2)
    ]
    absent = [place for place, axis in enumerate(box.axes) if axis.levels and not chains]
    terms = [term for term in terms if not any(term[1 + place] for place in absent)]
    loadings, differing = trait_loadings(model.sector_traits())[0], list(np.eye(own, count, dtype=int))
    differing = [unit for unit in differing if not unit[absent].any()]
    if model.linked:
        loadings = scipy.linalg.helmert(model.sectors, full=True) * np.sqrt(model.sectors)
        differing = [np.array(term[1:]) for term in terms if any(term[1 : 1 + own])]
    terms += [(loading, *degrees) for loading in range(1, len(loadings)) for degrees in differing]
    lifting = Lifting(box.own, loadings, np.zeros((1, 1 + own), int), curved=True)
    return Basis(Features(lifting, np.zeros((0, 1)), box.shared), np.array(terms))


class NormalEquations:
    """Those of a basis on a sample whose values are measured from their mean."""

    def __init__(self, basis: Basis, sample: Sample) -> None:
        self.basis, self.gram, self.moments, self.square = basis, np.zeros((len(basis),) * 2), np.zeros(len(basis)), 0.0
        sectors = sample.gradients.shape[2]
        self._mean = np.average(sample.values, weights=sample.weights**2) / sectors
        self._count = len(sample.values)
        self._independent = self._count * (1 + min(sample.gradients[0].size, INDEPENDENT_SLOPES))
        for part in map(sample.__getitem__, row_batches(basis, sample.states.own)):
            rows, values = (
                Rows(basis, part.states.own, part.states.shared, part.weights),
                part.values - self._mean * sectors,
            )
            self.gram += rows.gram()
            self.moments += rows.moments(values, part.gradients)
            self.square += rows.squares(part.gradients).sum() + np.sum((values / sectors * part.weights) ** 2)

    def tuned(self, prior: Prior, least_rates: Array, updates: int) -> Prior:
        systems = [(self.gram, self.moments, self.square)]
        return prior.tuned(self.basis.terms, systems, self._independent, least_rates, updates)

    def _solve(self, prior: Prior) -> Array:
        return prior.factors(self.basis.terms, self.gram).solve(self.moments)

    def fit(self, prior: Prior) -> ValueFunction:
        return ValueFunction(self.basis, self._solve(prior) + self._mean * ~self.basis.terms.any(axis=1))

    def misfit(self, prior: Prior) -> float:
        """The fit's root mean square relative error at the sample."""
        found = self._solve(prior)
        return float(np.sqrt(abs(self.square - 2 * found @ self.moments + found @ self.gram @ found) / self._count))
