"""From values and gradients at states to a value function: its features, its terms, its prior and its first fit."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from asvfi.bellman.box import LONG_WARP, Box, draw_states
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.settings import Method
from asvfi.solver.sizes import Sizes
from asvfi.surrogates import subspace
from asvfi.value import features as maps
from asvfi.value.chebyshev import Axis
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Lifting, batches, trait_loadings
from asvfi.value.prior import SMALLEST_NOISE, Prior
from asvfi.value.regression import Rows, point_weights, row_batches, widths

NEGLIGIBLE_SHARE = 1e-10
"""A feature that explains less of the squared gradients is left to the terms that are linear in y."""
LINK_REACH = 1.35
"""The length of the GP's axes over that of the data, so that next states stay on them.

A strongly warped axis gets hardly more than the data: it needs high degrees, which swing widely where there are none.
"""
FEW_SECTORS = 10
"""Blocks of several states start with the states' means as features, unless they are this many and one is long."""
SMOOTH_RATES = (0.9, 1.0, 2.2, 3.0, 3.5, 4.0)
ROUGH_RATES = (0.45, 0.65, 1.5, 2.2, 3.0, 3.5)
"""The prior's rates before it sees data, for a sector's own states and then for each feature.

The evidence may raise them and not lower them: the data are TV of the last round's V, whose errors look like signal.
"""


@dataclass(frozen=True)
class Sample:
    """Values (points,) and gradients (points, states, sectors) at states, and each point's weight in a fit."""

    states: States
    values: Array
    gradients: Array
    weights: Array

    @staticmethod
    def of(box: Box, states: States, values: Array, gradients: Array) -> "Sample":
        return Sample(states, values, gradients, point_weights(box.own, gradients))


@dataclass(frozen=True)
class Approximation:
    """`spectrum` (3, features) holds the eigenvalues, as shares of their sum, and their 95% bootstrap interval."""

    fitted: ValueFunction
    prior: Prior
    spectrum: Array


def _fit(basis: Basis, prior: Prior, sample: Sample, least: Array | None = None) -> tuple[ValueFunction, Prior]:
    """The GP's posterior mean. Given the `least` rates, the prior is tuned first."""
    gram, moments, square = np.zeros((len(basis), len(basis))), np.zeros(len(basis)), 0.0
    level = np.average(sample.values, weights=sample.weights**2)
    for part in row_batches(basis, sample.states.own):
        rows = Rows(basis, sample.states.own[part], sample.states.shared[part], sample.weights[part])
        more, squares = rows.moments(sample.values[part] - level, sample.gradients[part])
        gram += rows.gram()
        moments, square = moments + more, square + squares.sum()
    if least is not None:
        independent = len(sample.values) * (1 + min(sample.gradients[0].size, 8))
        prior = prior.tuned(basis.terms, gram, moments, square, independent, least)
    factors = scipy.linalg.cho_factor(gram + np.diag(prior.ridge(basis.terms, gram)))
    coefficients = scipy.linalg.cho_solve(factors, moments)
    return ValueFunction(basis, coefficients + level / sample.gradients.shape[2] * ~basis.terms.any(axis=1)), prior


def _default_prior(trait_degrees: Array, box: Box, features: list[float], sample: Sample, own: float = 1.0) -> Prior:
    rates = [2.0] * trait_degrees.shape[1] + [own] * len(box.own) + features + [1.3] * len(box.shared)
    return Prior(trait_degrees, len(box.own), np.array(rates), level=-np.log(np.median(sample.weights)))


def first_guess(model: Equations, box: Box, rng: np.random.Generator, degree: int = 1) -> ValueFunction:
    """The value of earning the reward of the model's guess for ever, as a sum of one polynomial a state.

    That is of `degree` in the log along a long range, and else quadratic. The guess takes every state to last for
    ever, so it is far too curved. The low degree, and the pooling of the sectors, keep its policy from wild moves.
    """
    count = len(box.own + box.shared)
    states = draw_states(model, box, 48 + 4 * degree * count, rng)
    with np.errstate(all="ignore"):
        reward, slopes = model.reward_at_guess(model.named(states))
    jets = stack([reward, *slopes], len(states), model.sectors) / (1 - model.discount(states))[:, None, None]
    finite = np.isfinite(jets).all(axis=(1, 2))
    sample = Sample.of(box, states[finite], jets[finite, 0].sum(axis=1), jets[finite, 1:])
    lifting = Lifting(box.own, np.ones((1, model.sectors)), np.zeros((1, 1 + len(box.own)), int))
    highest = np.array([degree if axis.warp > LONG_WARP else 2 for axis in box.own] + [2] * len(box.shared))
    powers = [np.minimum(power, highest)[:, None] * np.eye(count, 1 + count, 1, int) for power in range(degree + 2)]
    features = Features(lifting, np.zeros((0, 1)), [axis.widened(LINK_REACH) for axis in box.shared])
    prior = replace(_default_prior(np.zeros((1, 0), int), box, [], sample), noise=1e-12)
    return _fit(Basis(features, np.unique(np.vstack(powers), axis=0)), prior, sample)[0]


def approximate(
    model: Equations, method: Method, box: Box, sample: Sample, sizes: Sizes, dimension: int | None, seed: int
) -> Approximation:
    """Find the features, then choose the terms and the prior in turn. `dimension` overrides the spectrum."""
    trait_degrees = np.zeros((1, 0), int)
    if method == "lifted":
        loadings, trait_degrees = trait_loadings(model.sector_traits())
        lifting, directions, spectrum = _learned(box, sample, loadings, trait_degrees, sizes.features, dimension, seed)
    else:
        lifting, directions, spectrum = _linear(box, sample, method, dimension, seed)
    lifted = lifting.coordinates(sample.states.own)
    if method == "lifted" and len(directions):
        directions = maps.decorrelated(directions, lifted)
    axes = maps.feature_axes(lifted @ directions.T, method != "full") + box.shared
    features = Features(
        lifting, directions, [axis.widened(1.05 if abs(axis.warp) > 2 else LINK_REACH) for axis in axes]
    )

    own, *by_feature = ROUGH_RATES if sizes.kinked else SMOOTH_RATES
    by_feature = [own] * len(directions) if method == "full" else (by_feature + by_feature[-1:] * 8)[: len(directions)]
    default = _default_prior(trait_degrees, box, by_feature, sample, own)
    members = sizes.members if method == "lifted" else 1
    _, prior = _fit(Basis(features, default.choose(sizes.terms // 3, members)), default, sample, default.rates)
    rates = prior.rates.copy()
    if sizes.kinked:  # kinks show in the high degrees, which the trial basis lacks
        sector = slice(trait_degrees.shape[1], len(rates) - len(box.shared))
        rates[sector] = np.maximum(default.rates[sector], 0.6 * rates[sector] * (len(box.own) > 1))
    terms = replace(default, rates=rates).choose(sizes.terms, members)
    fitted, prior = _fit(Basis(features, terms), prior, sample, default.rates)
    if prior.noise <= SMALLEST_NOISE:  # the fit is exact, so leave out the terms that it does not use
        terms = fitted.basis.terms
        used = (np.abs(fitted.coefficients) > 1e-9 * np.exp(default.level)) | (terms[:, 1:].sum(axis=1) <= 2)
        fitted = _fit(Basis(features, terms[used]), prior, sample)[0]
    return Approximation(fitted, prior, spectrum)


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
    long = max(axis.warp for axis in box.own) > LONG_WARP
    roughness = (np.exp(prior.level) / prior.deviations(members)) ** (3 if long else 6)
    penalties = np.tile(roughness, (min(max(most + 2, 4), own[0].size, size - 1), 1))
    if len(box.own) > 1 and (own.shape[2] < FEW_SECTORS or not long):
        penalties[: len(box.own), (lifting.members[:, 1:].sum(axis=1) > 1) | (lifting.members[:, 0] > 0)] = 1e20
    directions, explained = maps.learn_directions(moments, penalties)
    rng = np.random.default_rng(seed)
    resampled = rng.multinomial(len(own), np.full(len(own), 1 / len(own)), size=200) @ explained
    shares = explained.sum(axis=0)
    kept = min(dimension or int(np.sum(np.minimum.accumulate(shares) > NEGLIGIBLE_SHARE)), most)
    directions = directions[:kept]
    influence = np.abs(directions) * np.sqrt(np.diagonal(moments, axis1=1, axis2=2)[:, :-1].mean(axis=0))
    matter = (influence > np.array([1e-4, *[1e-2] * 11])[:kept, None]).any(axis=0)
    trimmed, places = Lifting.spanning(lifting.axes, loadings, lifting.members[matter])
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
