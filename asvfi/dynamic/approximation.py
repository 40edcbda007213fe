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
from asvfi.surrogates.spectral.lifting import Lifting, trait_loadings
from asvfi.surrogates.spectral.prior import Prior
from asvfi.surrogates.spectral.regression import Rows, row_weights, widths
from asvfi.surrogates.spectral.surrogate import Basis, Features, Surrogate

NEGLIGIBLE_SHARE = 1e-7
"""A feature that explains less of the squared gradients is left to the terms that are linear in y."""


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


def batches(count: int, numbers_a_point: int) -> Iterator[slice]:
    """Slices of `count` points that each take about 16 MB."""
    size = max(1, 2_000_000 // numbers_a_point)
    return (slice(start, start + size) for start in range(0, count, size))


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
        independent = 1 + min(sample.gradients[0].size, 8)
        rows = len(sample.values) * independent
        prior = prior.tuned(basis.terms, gram, moments, square, rows, 1 / np.sqrt(independent))
    factors = scipy.linalg.cho_factor(gram + np.diag(prior.ridge(basis.terms, gram)))
    coefficients = scipy.linalg.cho_solve(factors, moments)
    level = np.average(sample.values, weights=sample.weights**2) / sample.gradients.shape[2]
    return Surrogate(basis, coefficients + level * ~basis.terms.any(axis=1)), prior


def _default_prior(trait_degrees: Array, box: Box, features: list[float], sample: Sample) -> Prior:
    own = [1.5 if axis.warp > 4 else 2.0 for axis in box.own]
    rates = np.array([2.5] * trait_degrees.shape[1] + own + features + [2.0] * len(box.shared))
    level = -np.log(np.median(sample.weights))
    return Prior(trait_degrees, len(box.own), rates, level, lifted_cost=1.0 if features else 0.0)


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
    parts = batches(len(sample.values), len(lifting) * model.sectors)
    lifted = np.concatenate([lifting.at(sample.states.own[part]).coordinates()[:, 0] for part in parts])
    if method == "lifted" and len(directions):
        directions = maps.decorrelated(directions, lifted)
    features = Features(lifting, directions, maps.feature_axes(lifted @ directions.T, method != "full") + box.shared)

    rates = [2.0] * len(directions) if method == "full" else [1.5, 3.5, 4.5, *[5.5] * 9][: len(directions)]
    prior = _default_prior(trait_degrees, box, rates, sample)
    members = budget.members if method == "lifted" else 1
    for terms in (budget.terms * 2 // 3, budget.terms):
        chosen = prior.choose(terms, members, smallest=SMALLEST * np.exp(prior.level))
        surrogate, prior = _fit(Basis(features, chosen), prior, sample, tune=True)
    return Approximation(surrogate, prior, spectrum)


SMALLEST = 1e-11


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
    moments = np.concatenate([maps.gradient_moments(lifting, own[p], sample.gradients[p], sample.weights[p]) for p in parts])
    roughness = np.exp(prior.level) / prior.deviations(members)
    directions, explained = maps.learn_directions(moments, roughness, min(max(most + 2, 4), own[0].size, size - 1))
    rng = np.random.default_rng(seed)
    resampled = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), size=200) @ explained
    shares = explained.sum(axis=0)
    kept = min(dimension or int(np.sum(np.minimum.accumulate(shares) > NEGLIGIBLE_SHARE)), most, own[0].size - len(box.own))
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
