"""From gradients at states to a `SectorValue`: its features, terms, prior and first fit.

The features are the active subspace of the marginal values, as functions of the other sectors' members. Each small fit
gives those derivatives, and so the features and, by its evidence, the terms of the next.
"""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Array, Equations
from asvfi.solver.fitting import Sample, first_prior
from asvfi.solver.sizes import Sizes
from asvfi.solver.subspace import link_axes, spectrum_of
from asvfi.value.axis import Axis
from asvfi.value.function import Features
from asvfi.value.lifting import Lifting
from asvfi.value.marginals import SectorBasis, SectorValue
from asvfi.value.prior import Prior
from asvfi.value.sector_regression import SectorRows, sector_weights, with_level, without_level

PASSES = (0.4, 0.4, 0.6, 1.0)
"""Each fit's share of the columns."""
ACROSS_COST, LEAST_RATE = 1.0, 0.6
USUAL_FEATURE, TRUST = (0.9, 0.27), 0.3
FEATURE_RATE, FEATURE_SLOPE = 1.0, 0.7
"""A feature's first rate, and how it rises with the log of the first feature's effect over its own."""
LEAST_EFFECT = 1e-7
"""A relative effect this small is rounding."""
TUNED_SECTORS, EVIDENCE_UPDATES, PROBED_STATES = 6, 3, 96


class SectorEquations:
    """The sectors' normal equations at a sample, each in units of its `usual` slope."""

    def __init__(self, basis: SectorBasis, sample: Sample, last: SectorValue | None = None) -> None:
        fitted = last.gradient(sample.states.own, sample.states.shared) if last else None
        weights, self.usual = sector_weights(basis, sample.states.own, sample.gradients, fitted)
        self.basis, self.sample = basis, sample
        self.rows = SectorRows(basis, sample.states.own, sample.states.shared, weights)
        self.slopes, self.columns = sample.gradients / self.rows.pace, basis.terms[basis.term]
        self.moments = self.rows.slope_moments(self.slopes) * self.usual

    def gram(self, sector: int) -> Array:
        design = self.rows.design(sector) * self.usual[sector]
        return design.T @ design

    def tuned(self, prior: Prior) -> Prior:
        squares, systems = np.sum((self.slopes * self.rows.weights) ** 2, axis=0), []
        for sector in np.unique(np.linspace(0, self.basis.sectors - 1, TUNED_SECTORS).astype(int)).tolist():
            gram = self.gram(sector)
            systems += [(gram, self.moments[:, s, sector], squares[s, sector]) for s in self.basis.controlled or [0]]
        least = np.minimum(prior.rates, LEAST_RATE)
        return prior.tuned(self.columns, systems, len(self.slopes), least, EVIDENCE_UPDATES)

    def fit(self, prior: Prior) -> SectorValue:
        columns = np.empty_like(self.moments)
        for sector, usual in enumerate(self.usual):
            factors = prior.factors(self.columns, self.gram(sector))
            columns[:, :, sector] = usual * factors.solve(self.moments[:, :, sector])
        found, rows = without_level(self.basis, columns), self.rows
        return with_level(
            found, np.linalg.lstsq(rows.levels, self.sample.values - found.integral(rows.t, rows.shared))[0]
        )


def _for_choosing(prior: Prior, features: int) -> Prior:
    """The evidence knows little of terms that were left out. So rates go most of the way to the usual ones."""
    own = prior.rates[1 + prior.own : 1 + 2 * prior.own]
    by_rank = own.mean() * (USUAL_FEATURE[0] + USUAL_FEATURE[1] * np.log(1 + np.arange(features)))
    usual = np.concatenate([[ACROSS_COST], own, own, by_rank, prior.rates[1 + 2 * prior.own + features :]])
    return replace(prior, rates=usual + TRUST * (prior.rates - usual), power=1.0, lifted_cost=0.0)


def _terms(prior: Prior, lifting: Lifting, count: int, partners: int) -> Array:
    """The likeliest terms that have `count` columns, among them the first `partners` members of the other sectors."""
    own, sectors, known = len(lifting.axes), lifting.loadings.shape[1], set(map(tuple, lifting.members.tolist()))
    plain = replace(prior, trait_degrees=prior.trait_degrees[:1]).choose(count, len(lifting))
    plain = plain[[tuple(row) in known for row in plain[:, : 1 + own].tolist()]]
    alone = plain[~plain[:, 1 + own :].any(axis=1)]
    others = [
        place
        for place, member in enumerate(lifting.members.tolist())
        if place and member in alone[:, : 1 + own].tolist()
    ]
    across = np.tile(alone, (len(others), 1))
    across[:, 0] = np.repeat(others, len(alone))
    terms = np.vstack([plain, across])
    forced = (terms[:, 0] <= partners) & ~terms[:, 1:].any(axis=1)
    terms = terms[np.lexsort((-prior.deviations(terms), ~forced))]
    return terms[np.cumsum(np.where(terms[:, 0], sectors, 1)) <= count]


def _subspace(fitted: SectorValue, rows: SectorRows, most: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Directions whose features are uncorrelated and of unit spread, their relative effects, and the spectrum."""
    basis, members, shared = fitted.basis, rows.members[:, :PROBED_STATES], rows.shared[:PROBED_STATES]
    slopes = np.reshape(
        basis.link_at(basis.features_at(members), shared)[1], (basis.dimension, len(basis.link), len(shared))
    )
    series = fitted.series(slopes.swapaxes(1, 2))[:, :, :, basis.controlled]
    jacobian = np.einsum("frnsd,fnd->nsdr", series, members[: len(series)]) @ basis.directions
    across = fitted.by_partner(members)
    jacobian[..., basis.sectors : (1 + basis.partners) * basis.sectors] += across.reshape(*across.shape[:3], -1)
    used = np.flatnonzero(jacobian.any(axis=(0, 1, 2)))
    jacobian = (jacobian[..., used] * rows.weights[:PROBED_STATES, :, :, None]).reshape(
        len(shared), basis.leading, len(used)
    )
    lifted = np.hstack(list(rows.members))[:, used]
    root = np.asarray(np.linalg.qr((lifted - lifted.mean(axis=0)) / np.sqrt(len(lifted)), mode="r"))
    flat = jacobian.reshape(-1, len(used))
    pulled = root @ (flat.T @ flat) / len(flat)
    squares, vectors = np.linalg.eigh(pulled @ root.T)
    kept = np.flatnonzero(squares > LEAST_EFFECT**2 + np.finfo(float).eps * squares.max(initial=0) * len(used))[::-1][
        :most
    ]
    directions = np.zeros((len(kept), basis.directions.shape[1]))
    directions[:, used] = vectors[:, kept].T @ pulled / squares[kept, None]
    shares = np.mean((jacobian @ (root.T @ vectors[:, kept])) ** 2, axis=1) / (len(shared) * squares.sum())
    return directions, np.sqrt(squares[kept]), spectrum_of(shares, rng)


def sector_axes(model: Equations, box: Box, sample: Sample) -> Box:
    """The box, with each positive state in logs if that makes its slopes by the coordinate more nearly constant."""

    def chosen(place: int, axis: Axis) -> Axis:
        if place not in model.controlled or not declared[place].warp or axis.low <= 0:
            return axis
        logs, values = Axis.over(axis.low, axis.high, log=True), sample.states.own[:, place]
        return min(axis, logs, key=lambda one: unevenness(sample.gradients[:, place] / one.locate(values).slope))

    def unevenness(slopes: Array) -> float:
        return float(np.mean(slopes.var(axis=0) / (np.mean(slopes**2, axis=0) + np.finfo(float).tiny)))

    declared = Box.declared(model).own
    return box.mapped(chosen)


def sector_basis(
    model: Equations, lifting: Lifting, directions: Array, shared: list[Axis], terms: Array, sample: Sample
) -> SectorBasis:
    """The basis of these terms, whose features have axes that hold the sample."""
    constant = np.zeros((1, 1 + len(lifting.axes) + len(shared)), int)
    plain = SectorBasis(Features(lifting, directions, shared), constant, model.controlled)
    axes = link_axes(plain.contributions(sample.states.own, len(directions)).mean(axis=2), warp_first=True)
    return SectorBasis(Features(lifting, directions, axes + shared), terms, model.controlled)


def sector_approximation(
    model: Equations, box: Box, sample: Sample, sizes: Sizes, seed: int
) -> tuple[SectorValue, Prior, Array]:
    """The first fit, its prior, and the subspace's spectrum. The tied states are the last features."""
    own, sectors, tied, rng = len(box.own), model.sectors, model.tied_states, np.random.default_rng(seed)
    prior = first_prior(np.zeros((1, 0), int), box, 0, sample, tied=tied)
    wanted = np.vstack(
        [np.eye(own, 1 + own, 1, int), prior.choose(sizes.members, sizes.members, link=False)[:, : 1 + own]]
    )
    lifting, places = Lifting.spanning([replace(axis, power=0.0) for axis in box.own], np.ones((1, sectors)), wanted)
    means = np.kron(np.eye(len(lifting))[places[tied]], np.full(sectors, 1 / sectors))
    trait_degrees = np.column_stack([lifting.members.any(axis=1), lifting.members[:, 1:]])
    directions, effects, spectrum = means[:0], np.zeros(0), np.zeros((3, 0))
    first, learned = np.array([ACROSS_COST, *prior.rates[:own], *prior.rates[:own]]), np.zeros(0)
    last = np.concatenate([prior.rates[tied], prior.rates[own:]])
    prior = replace(prior, trait_degrees=trait_degrees, level=0.0)
    fitted: SectorValue | None = None
    for number, share in enumerate(PASSES):
        rates = FEATURE_RATE + FEATURE_SLOPE * np.log(effects[:1] / effects)
        rates += np.mean(learned[: len(rates)] - rates[: len(learned)]) if len(learned) and len(rates) else 0
        highest = first_prior(trait_degrees[:1, :0], box, len(rates) + len(tied), sample, tied=tied).highest
        prior = replace(prior, rates=np.concatenate([first, np.maximum(rates, LEAST_RATE), last]), highest=highest)
        count = max(int(share * sizes.terms), min(sizes.terms, (own + 1) * (sectors + own)))
        terms = _terms(
            _for_choosing(prior, len(rates)), lifting, count, own if number else max(own, count // (2 * sectors))
        )
        both, few = np.vstack([directions, means]), sample[: sizes.states_for(count)]
        normal = SectorEquations(sector_basis(model, lifting, both, box.shared, terms, sample), few, fitted)
        prior = normal.tuned(prior)
        fitted = normal.fit(prior)
        first, learned, last = np.split(prior.rates, [len(first), len(first) + len(rates)])
        if number + 1 < len(PASSES):
            directions, effects, spectrum = _subspace(fitted, normal.rows, sizes.features, rng)
    assert fitted is not None
    return fitted, prior, spectrum
