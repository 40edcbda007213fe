"""The features of a value function: the active subspace of its gradients, in lifted or in plain coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Array, Equations
from asvfi.settings import Method
from asvfi.solver.fitting import NormalEquations, Sample, first_prior
from asvfi.solver.sizes import Sizes
from asvfi.surrogates import subspace
from asvfi.value import features as maps
from asvfi.value.axis import Axis
from asvfi.value.function import Basis, Features
from asvfi.value.lifting import Lifting, Loadings
from asvfi.value.prior import Prior
from asvfi.value.regression import widths

REACH = 1.35
"""The length of an axis over that of its data, so that next states stay on it."""
WARPED_REACH, STRONG_WARP = 1.05, 2.0
"""The same for a strongly warped feature: it needs high degrees, which swing widely where there are no data."""
MEMBER_SHARE, MEMBERS_A_STATE = 0.45, 6
"""Features draw on this share of the basis's members, and on at least so many. Rough features fit worse."""
ROUGHNESS_POWERS = (6.0, 7.5)
"""A feature's member is penalised by its prior size to minus such a power, which falls with the rates.

The first is for what spans the gradients, and the second for what spans a trial's residual, which is noisier.
"""
LOADING_SHARE = 0.4
"""A loading's degree counts this much towards a feature's roughness, since it bends no sector's function."""
TRIAL_SHARE, TRIAL_NOISE, LEAST_TRIAL_TERMS = 3, 1e-6, 24
"""A trial basis has a third of the terms."""
PURSUIT_STATES = 800
NOTHING_LEFT = 1e-7
"""A relative residual this small is rounding, and features that span it would be noise."""
LEAST_INFLUENCE = (1e-4, 1e-2)
"""A member that weighs less in the first feature, and in the others, is left to the terms that are linear in y."""
LEAST_SPECTRUM, LINEAR_SPECTRUM, MOST_LINEAR = 3, 8, 4
RESAMPLES, LINEAR_RESAMPLES = 200, 50


@dataclass(frozen=True)
class Subspace:
    """`spectrum` (3, features) holds each feature's share of the squared gradients, and its 95% bootstrap interval."""

    features: Features
    spectrum: Array


def spectrum_of(shares: Array, rng: np.random.Generator) -> Array:
    """From each point's share of what each feature explains, (points, features), with a bootstrap over the points."""
    resampled = shares.T.take(rng.integers(len(shares), size=(RESAMPLES, len(shares))), axis=1).sum(axis=2).T
    return np.vstack([shares.sum(axis=0), np.quantile(resampled, [0.025, 0.975], axis=0)])


def link_axes(features: Array, warp_first: bool) -> list[Axis]:
    """Axes that hold the features (points, features), with room to spare."""
    axes = maps.feature_axes(features, warp_first)
    return [axis.widened(WARPED_REACH if abs(axis.warp) > STRONG_WARP else REACH) for axis in axes]


def features_of(lifting: Lifting, directions: Array, box: Box, sample: Sample, method: Method = "lifted") -> Features:
    """The features along these directions, on axes that hold the sample."""
    lifted = lifting.coordinates(sample.states.own)
    if method == "lifted" and len(directions):
        directions = maps.decorrelated(directions, lifted)
    return Features(lifting, directions, link_axes(lifted @ directions.T, method != "full") + box.shared)


class Trial:
    """Small fits under the first prior, by which axes and features are chosen."""

    def __init__(
        self, model: Equations, box: Box, loadings: Loadings, sample: Sample, sizes: Sizes, terms: int
    ) -> None:
        self.loadings, self.trait_degrees = loadings
        self.tied = model.tied_states
        self.box, self.sizes, self.terms, self.sample = box, sizes, terms, sample[: sizes.states_for(terms)]

    def prior(self, features: int) -> Prior:
        return replace(
            first_prior(self.trait_degrees, self.box, features, self.sample, tied=self.tied), noise=TRIAL_NOISE
        )

    def feature_prior(self) -> Prior:
        """The prior that ranks the members for the features."""
        return replace(self.prior(0), trait_degrees=self.trait_degrees * LOADING_SHARE)

    def equations(self, lifting: Lifting, directions: Array) -> tuple[NormalEquations, Prior]:
        prior = self.prior(len(directions))
        basis = Basis(
            features_of(lifting, directions, self.box, self.sample), prior.choose(self.terms, self.sizes.members)
        )
        return NormalEquations(basis, self.sample), prior

    def lifting(self, axes: list[Axis], members: int) -> tuple[Lifting, Array]:
        """A lifting of the likeliest members, and the directions of the states' means in it."""
        own = len(axes)
        likeliest = self.feature_prior().choose(members, members, link=False)[:, : 1 + own]
        lifting, places = Lifting.spanning(axes, self.loadings, np.vstack([np.eye(own, 1 + own, 1, int), likeliest]))
        return lifting, np.eye(len(lifting))[places[:own]]


def learned(model: Equations, box: Box, loadings: Loadings, sample: Sample, sizes: Sizes, seed: int) -> Subspace:
    """Features that are means of smooth functions of each sector's states, by projection pursuit.

    The first are the states' means and the direction that best spans the gradients, in whichever order fits better.
    Each later one spans what a trial fit on the earlier ones leaves.
    """
    trial = Trial(model, box, loadings, sample, sizes, max(sizes.terms // TRIAL_SHARE, LEAST_TRIAL_TERMS))
    few, prior, own = trial.sample[:PURSUIT_STATES], trial.feature_prior(), len(box.own)
    lifting, means = trial.lifting(
        box.own, max(int(MEMBER_SHARE * sizes.members) * bool(sizes.features), MEMBERS_A_STATE * own + 3)
    )
    sizes_of_members = prior.deviations(np.pad(lifting.members, ((0, 0), (0, len(box.shared))))) / np.exp(prior.level)
    pursuit, weights = maps.Pursuit(lifting, few.states.own), few.weights[:, None, None]
    leading, weak = (sizes_of_members ** -(power * sizes.rate_share) for power in ROUGHNESS_POWERS)

    def residual(directions: Array) -> Array:
        normal, prior = trial.equations(lifting, directions)
        return (few.gradients - normal.fit(prior).gradient(few.states.own, few.states.shared)) * weights

    gradients = few.gradients * weights
    directions = pursuit.extended(means[:0], gradients, 1, leading)[0]
    if sizes.features and len(directions):
        starts = [np.vstack([directions, means[np.arange(own) != [*model.controlled, 0][0]]])]
        starts += [pursuit.extended(means, gradients, 1, leading)[0]] if own > 1 else []
        tried = [(start[: sizes.features], residual(start[: sizes.features])) for start in starts]
        directions, left = min(tried, key=lambda pair: np.linalg.norm(pair[1]))
        while len(directions) < sizes.features and np.linalg.norm(left) > NOTHING_LEFT * np.linalg.norm(gradients):
            wanted = min(max(2 * len(directions), LEAST_SPECTRUM), sizes.features)
            directions = pursuit.extended(directions, left, wanted - len(directions), weak)[0]
            if len(directions) < wanted or wanted == sizes.features:
                break
            left = residual(directions)
    more = max(min(LEAST_SPECTRUM, few.gradients[0].size) - len(directions), 0)
    spectrum = spectrum_of(pursuit.extended(directions, gradients, more, weak)[1], np.random.default_rng(seed))
    return Subspace(
        features_of(*_trimmed(lifting, directions[: sizes.features], pursuit.mean_gram), box, sample), spectrum
    )


def _trimmed(lifting: Lifting, directions: Array, gram: Array) -> tuple[Lifting, Array]:
    influence = np.abs(directions) * np.sqrt(np.diag(gram))
    influence[(directions != 0) & (np.diag(gram) == 0)] = np.inf  # a chain's mean has no slope
    matter = (influence > np.take(LEAST_INFLUENCE, np.arange(len(directions)), mode="clip")[:, None]).any(axis=0)
    trimmed, places = Lifting.spanning(lifting.axes, lifting.loadings, lifting.members[matter])
    result = np.zeros((len(directions), len(trimmed)))
    result[:, places] = directions[:, matter]
    return trimmed, result


def linear(box: Box, sample: Sample, method: Method, dimension: int | None, seed: int) -> Subspace:
    """The classic active subspace of the gradients or, for `full`, all the states."""
    shape = sample.gradients.shape[1:]
    scaled = (sample.gradients * widths(box.own)).reshape(len(sample.values), -1)
    eigenvalues, components = subspace.decompose(scaled)
    interval = subspace.bootstrap(scaled, LINEAR_RESAMPLES, seed, leading=LINEAR_SPECTRUM).eigenvalues[[0, 2]]
    spectrum = np.vstack([eigenvalues[:LINEAR_SPECTRUM], interval]) / (eigenvalues.sum() or 1.0)
    axes, kept = box.own, np.eye(scaled.shape[1]) if method == "full" else components
    if method == "linear":
        axes = [Axis(axis.low, axis.high) for axis in axes]
        kept = kept[: dimension or min(subspace.gap_dimension(eigenvalues[:LINEAR_SPECTRUM]), MOST_LINEAR)]
    return Subspace(features_of(*maps.linear_lifting(axes, kept.reshape(-1, *shape)), box, sample, method), spectrum)
