"""From values and gradients at states to a value function: its features, its terms, its prior and its first fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from asvfi.dynamic.budget import Budget
from asvfi.dynamic.design import Box, draw_states
from asvfi.dynamic.settings import Method
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.surrogates import subspace
from asvfi.surrogates.spectral import features as maps
from asvfi.surrogates.spectral.chebyshev import Axis
from asvfi.surrogates.spectral.lifting import Lifting, batches, trait_loadings
from asvfi.surrogates.spectral.prior import SMALLEST_NOISE, Prior
from asvfi.surrogates.spectral.regression import Rows, row_weights, widths
from asvfi.surrogates.spectral.surrogate import Basis, Features, Surrogate

NEGLIGIBLE_SHARE = 1e-10
"""A feature that explains less of the squared gradients is left to the terms that are linear in y."""
SMOOTH_RATES = (0.9, 1.0, 2.2, 3.0, 3.5, 4.0)
ROUGH_RATES = (0.45, 0.65, 1.5, 2.2, 3.0, 3.5)
"""The prior's rates before it sees data, for a sector's own states and then for each feature."""


@dataclass(frozen=True)
class Sample:
    """Values (points,) and gradients (points, states, sectors) at states, and each point's weight in a fit."""

    states: States
    values: Array
    gradients: Array
    weights: Array

    @staticmethod
    def of(box: Box, states: States, values: Array, gradients: Array) -> "Sample":
        return Sample(states, values, gradients, row_weights(box.own, gradients))


@dataclass(frozen=True)
class Approximation:
    """`spectrum` (3, features) holds the eigenvalues, as shares of their sum, and their 95% bootstrap interval."""

    surrogate: Surrogate
    prior: Prior
    spectrum: Array


def fit_batches(basis: Basis, states: States) -> Iterator[slice]:
    return batches(len(states), len(basis.lifting) * (np.prod(states.own.shape[1:]) + len(basis) // 2))


def _normal_equations(basis: Basis, sample: Sample) -> tuple[Array, Array, float]:
    gram, moments, square = np.zeros((len(basis), len(basis))), np.zeros(len(basis)), 0.0
    level = np.average(sample.values, weights=sample.weights**2)
    for part in fit_batches(basis, sample.states):
        rows = Rows(basis, sample.states.own[part], sample.states.shared[part], sample.weights[part])
        more, squares = rows.moments(sample.values[part] - level, sample.gradients[part])
        gram, moments, square = gram + rows.gram(), moments + more, square + squares.sum()
    return gram, moments, square


def _fit(basis: Basis, prior: Prior, sample: Sample, tune: bool) -> tuple[Surrogate, Prior]:
    gram, moments, square = _normal_equations(basis, sample)
    if tune:
        independent = len(sample.values) * (1 + min(sample.gradients[0].size, 8))
        prior = prior.tuned(basis.terms, gram, moments, square, independent)
    factors = scipy.linalg.cho_factor(gram + np.diag(prior.ridge(basis.terms, gram)))
    coefficients = scipy.linalg.cho_solve(factors, moments)
    level = np.average(sample.values, weights=sample.weights**2) / sample.gradients.shape[2]
    return Surrogate(basis, coefficients + level * ~basis.terms.any(axis=1)), prior


def _default_prior(trait_degrees: Array, box: Box, features: list[float], sample: Sample, own: float = 1.0) -> Prior:
    rates = [2.0] * trait_degrees.shape[1] + [own] * len(box.own) + features + [1.3] * len(box.shared)
    return Prior(trait_degrees, len(box.own), np.array(rates), level=-np.log(np.median(sample.weights)))


def _hedged(default: Prior, tuned: Prior, shared: int) -> Prior:
    """The prior by which terms are chosen.

    The data are TV of the last round's V, and carry its errors, which the evidence takes for signal. So the choice
    follows the evidence only part of the way, except that it drops a trait that does not matter.
    """
    traits = default.trait_degrees.shape[1]
    reach = np.array([9.0] * traits + [1.25] * (len(default.rates) - traits - shared) + [2.0] * shared)
    return replace(default, rates=np.clip(tuned.rates, 0.85 * default.rates, reach * default.rates))


def first_guess(model: Equations, box: Box, rng: np.random.Generator, degree: int = 8) -> Surrogate:
    """The value of earning the reward of the model's guess for ever, as a sum of one function a sector."""
    terms = min(degree * 3 ** (len(model.states + model.shared) + min(len(model.sector_traits()), 1) - 1), 300)
    states = draw_states(model, box, 32 + terms * (1 + bool(model.shared) + 4 // model.sectors), rng)
    with np.errstate(all="ignore"):
        reward, slopes = model.reward_at_guess(model.named(states))
    jets = stack([reward, *slopes], len(states), model.sectors) / (1 - model.discount(states))[:, None, None]
    finite = np.isfinite(jets).all(axis=(1, 2))
    sample = Sample.of(box, states[finite], jets[finite, 0].sum(axis=1), jets[finite, 1:])
    loadings, trait_degrees = trait_loadings(model.sector_traits())
    lifting = Lifting(box.own, loadings, np.zeros((1, 1 + len(box.own)), int))
    prior = replace(_default_prior(trait_degrees, box, [], sample), noise=1e-12 if degree > 8 else 1e-4)
    basis = Basis(Features(lifting, np.zeros((0, 1)), box.shared), prior.choose(terms, terms))
    return _fit(basis, prior, sample, tune=False)[0]


def approximate(
    model: Equations, method: Method, box: Box, sample: Sample, budget: Budget, dimension: int | None, seed: int
) -> Approximation:
    """Find the features, then choose the terms and the prior in turn. `dimension` overrides the spectrum."""
    trait_degrees = np.zeros((1, 0), int)
    if method == "lifted":
        loadings, trait_degrees = trait_loadings(model.sector_traits())
        lifting, directions, spectrum = _learned(box, sample, loadings, trait_degrees, budget.features, dimension, seed)
    else:
        lifting, directions, spectrum = _linear(box, sample, method, dimension, seed)
    lifted = lifting.coordinates(sample.states.own)
    if method == "lifted" and len(directions):
        directions = maps.decorrelated(directions, lifted)
    features = Features(lifting, directions, maps.feature_axes(lifted @ directions.T, method != "full") + box.shared)

    own, *rates = ROUGH_RATES if budget.kinked else SMOOTH_RATES
    rates = [own] * len(directions) if method == "full" else (rates + rates[-1:] * 8)[: len(directions)]
    default = _default_prior(trait_degrees, box, rates, sample, own)
    members = budget.members if method == "lifted" else 1
    _, prior = _fit(Basis(features, default.choose(budget.terms // 3, members)), default, sample, tune=True)
    terms = _hedged(default, prior, len(box.shared)).choose(budget.terms, members)
    if prior.noise <= SMALLEST_NOISE:  # the fit is exact already, so leave out what is far below rounding
        terms = terms[(prior.deviations(terms) > 1e-11 * np.exp(default.level)) | (terms[:, 1:].sum(axis=1) <= 2)]
    return Approximation(*_fit(Basis(features, terms), prior, sample, tune=True), spectrum)


def _learned(
    box: Box, sample: Sample, loadings: Array, trait_degrees: Array, most: int, dimension: int | None, seed: int
) -> tuple[Lifting, Array, Array]:
    """Features that are means of smooth functions of each sector's states."""
    prior = _default_prior(trait_degrees, box, [], sample)
    size = 3 + 6 * len(box.own) + 6 * min(trait_degrees.shape[1], 3)
    split = 1 + len(box.own)
    lifting = Lifting.spanning(box.own, loadings, prior.choose(size, size, link=False)[:, :split])[0]
    members = np.pad(lifting.members, ((0, 0), (0, len(box.shared))))
    own, parts = sample.states.own, batches(len(sample.values), len(lifting) * sample.gradients[0].size)
    moments = np.concatenate(
        [maps.gradient_moments(lifting, own[p], sample.gradients[p], sample.weights[p]) for p in parts]
    )
    roughness = (np.exp(prior.level) / prior.deviations(members)) ** 1.5
    directions, explained = maps.learn_directions(moments, roughness, min(max(most + 2, 4), own[0].size, size - 1))
    rng = np.random.default_rng(seed)
    resampled = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), size=200) @ explained
    shares = explained.sum(axis=0)
    kept = min(
        dimension or int(np.sum(np.minimum.accumulate(shares) > NEGLIGIBLE_SHARE)), most, own[0].size - len(box.own)
    )
    directions = directions[:kept]
    influence = np.abs(directions) * np.sqrt(np.diagonal(moments, axis1=1, axis2=2)[:, :-1].mean(axis=0))
    matter = (influence > np.array([1e-4, *[1e-2] * 11])[:kept, None]).any(axis=0)
    trimmed, places = Lifting.spanning(box.own, loadings, lifting.members[matter])
    result = np.zeros((kept, len(trimmed)))
    result[:, places] = directions[:, matter]
    return trimmed, result, np.vstack([shares, np.quantile(resampled, [0.025, 0.975], axis=0)])


def _linear(box: Box, sample: Sample, method: Method, dimension: int | None, seed: int) -> tuple[Lifting, Array, Array]:
    """The classic active subspace of the gradients or, for `full`, all the states."""
    shape = sample.gradients.shape[1:]
    scaled = (sample.gradients * widths(box.own)).reshape(len(sample.values), -1)
    eigenvalues, components = subspace.decompose(scaled)
    interval = subspace.bootstrap(scaled, 50, seed, leading=8).eigenvalues[[0, 2]]
    spectrum = np.vstack([eigenvalues[:8], interval]) / (eigenvalues.sum() or 1.0)
    if method == "full":
        return *maps.linear_lifting(box.own, np.eye(scaled.shape[1]).reshape(-1, *shape)), spectrum
    kept = components[: dimension or min(subspace.gap_dimension(eigenvalues[:8]), 4)]
    return *maps.linear_lifting([Axis(axis.low, axis.high) for axis in box.own], kept.reshape(-1, *shape)), spectrum
