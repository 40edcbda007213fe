"""From values and gradients at states to a value function: its axes, features, terms, prior and first fit."""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Array, Equations
from asvfi.settings import Case
from asvfi.solver import subspace
from asvfi.solver.coordinates import best_axes, with_margin, with_tails
from asvfi.solver.fitting import NormalEquations, Sample, first_prior, quadratic
from asvfi.solver.loadings import learned_loadings
from asvfi.solver.scale import scaled_terms, with_scale
from asvfi.solver.sector_fitting import sector_approximation, sector_axes
from asvfi.solver.sizes import Sizes
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Loadings
from asvfi.value.prior import SMALLEST_NOISE, Prior

KINKED_RATES = {False: 0.5, True: 0.3}
"""Where bounds bind, the states' rates start at this share of the usual ones: without features, and with them."""
MOVING_KINK = 0.7
"""So do the rates of the states' means, by this share, since they move a kink along the states."""
KINKED_FEATURES, KINKED_MEMBERS = 3, 2.5
"""A kink lies along a sector's own states. So terms go to this many times the members, and to few features."""
MOST_RISE = 1.5
"""In choosing terms, the evidence may raise a feature's rate, or any under a kink without features, by this factor.

A trial basis is too small to show what they need.
"""
EVIDENCE_UPDATES = 3
COARSE, ROWS_A_TERM = 0.02, 5
"""The fixed point of a basis that misses one Bellman step by more is no guide. So it grows while the data allow."""
EXACT = 1e-6
"""A quadratic that fits this well is the value function. More terms could only spoil it beyond the data."""


@dataclass(frozen=True)
class Approximation:
    """`spectrum` is the subspace's. `gram`, the fit's normal matrix, saves work where it is at hand."""

    fitted: ValueFunction
    prior: Prior
    spectrum: Array
    gram: Array | None = None


def _exact_quadratic(
    model: Equations, box: Box, loadings: Loadings, sample: Sample, sizes: Sizes, seed: int
) -> Approximation | None:
    """A sum over the sectors of quadratics in the axes' coordinates, if that is the value function."""
    basis = quadratic(box, model, chains=True)
    prior = replace(first_prior(np.zeros((len(basis.lifting.loadings), 0), int), box, 0, sample), noise=SMALLEST_NOISE)
    if NormalEquations(basis, sample[: sizes.states_for(len(basis))]).misfit(prior) >= EXACT:
        return None
    normal, spectrum = (
        NormalEquations(basis, sample),
        subspace.learned(model, box, loadings, sample, replace(sizes, features=0), seed).spectrum,
    )
    return Approximation(normal.fit(prior), prior, spectrum, normal.gram) if normal.misfit(prior) < EXACT else None


def _rate_limits(prior: Prior, dimension: int, sizes: Sizes, kinked: bool) -> tuple[Array, Array]:
    """The least and the greatest rates by which terms are chosen.

    The evidence may not lower them: the data are TV of the last V, whose errors look like signal.
    """
    places = np.arange(len(prior.rates)) - prior.trait_degrees.shape[1] - prior.own
    of_feature, least = (places >= 0) & (places < dimension), prior.rates * sizes.rate_share
    if not kinked:
        return least, np.where(of_feature, MOST_RISE * least, np.inf)
    least[~of_feature & (places >= -prior.own)] *= KINKED_RATES[dimension > 0]
    least[of_feature & (places < prior.own)] *= MOVING_KINK
    return least, least * (1 if dimension else MOST_RISE)


def approximate(
    case: Case,
    model: Equations,
    box: Box,
    last: ValueFunction | None,
    curved: bool,
    sample: Sample,
    sizes: Sizes,
    kinked: bool,
    residual: float,
) -> Approximation:
    """`last` is the last value function, and `residual` is what it left.

    Beyond its axes the fit is `curved` if asked, unless it has kinks or features. Else a smooth one gets a margin.
    """
    if sizes.by_sector:
        return Approximation(*sector_approximation(model, sector_axes(model, box, sample), sample, sizes, case.seed))
    trait_degrees, members = np.zeros((1, 0), int), 1
    curved = curved and not kinked and not sizes.features
    if kinked and sizes.features:
        fewer = case.solver.dimension or len(box.own) + KINKED_FEATURES
        sizes = replace(sizes, features=min(fewer, sizes.features), members=int(KINKED_MEMBERS * sizes.members))
    if case.method == "lifted":
        loadings = learned_loadings(model, last, sample)
        trait_degrees, members = loadings.degrees, sizes.members
        grown = sizes if sizes.features or not last else replace(sizes, terms=max(sizes.terms, 2 * len(last.basis)))
        box = best_axes(model, box, last.basis.lifting.axes if last else box.own, loadings, sample, grown, kinked)
        box = box if kinked or curved else with_margin(box, Box.declared(model), residual)
        if exact := _exact_quadratic(model, box, loadings, sample, sizes, case.seed):
            return exact
        found = subspace.learned(model, box, loadings, sample, sizes, case.seed)
    else:
        found = subspace.linear(box, sample, case.method, case.solver.dimension, case.seed)
    dimension = len(found.features.directions)
    prior = first_prior(trait_degrees, box, dimension, sample, case.method == "full", model.tied_states)
    least, most = _rate_limits(prior, dimension, sizes, kinked)
    prior = replace(prior, rates=least)

    def tuned(features: Features, prior: Prior, count: int) -> tuple[NormalEquations, Prior]:
        rates = np.minimum(np.sqrt(least * prior.rates), most)
        terms = replace(prior, trait_degrees=trait_degrees, lifted_cost=0.0, rates=rates).choose(
            count, members if dimension else count
        )
        if features.scale is not None:
            prior = replace(prior, trait_degrees=np.vstack([trait_degrees, trait_degrees[0]]))
            terms = scaled_terms(prior, terms, dimension)
        normal = NormalEquations(Basis(features, terms).continued(curved), sample[: sizes.states_for(count)])
        return normal, normal.tuned(prior, least, EVIDENCE_UPDATES)

    features, trial = found.features, sizes.terms // subspace.TRIAL_SHARE
    if trial >= subspace.LEAST_TRIAL_TERMS:
        scaled = with_scale(model, features, sample) if case.method == "lifted" else None
        tried = [(one, tuned(one, prior, trial)[1]) for one in (features, scaled) if one]
        features, prior = min(tried, key=lambda pair: pair[1].noise)
    count, grows = sizes.terms, not dimension and not case.solver.terms
    most_terms = grows * len(sample.values) * (1 + len(box.own)) // ROWS_A_TERM
    while (fit := tuned(features, prior, count))[1].noise > COARSE and count < most_terms:
        count = min(2 * count, most_terms)
    normal, prior = fit
    fitted = with_tails(model, normal.fit(prior), sample.states) if kinked else normal.fit(prior)
    return Approximation(fitted, prior, found.spectrum, normal.gram)
