"""The controls and prices as least-squares polynomials of the state, fitted to the exact maximisation."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States
from asvfi.solution.policy_basis import PolicyBasis

SECTORS_FITTED = 16
"""Sectors of each state that enter the fit."""
RIDGE = 1e-13
"""Relative to the mean of the normal equations' diagonal."""
MOST_LEVERAGE = 100.0
"""Beyond this, the principal components lie where the fit has no data. Fitted states have at most 1."""
_EQUAL = 1e-9
_CACHED_NUMBERS = 500_000


def _cholesky(gram: Array) -> Array:
    return scipy.linalg.cholesky(gram + RIDGE * (gram.trace() / len(gram) or 1) * np.eye(len(gram)), check_finite=False)


def _least_squares(rows: Array, targets: Array) -> Array:
    """By the normal equations. A second step removes the ridge's bias and most of the rounding error."""
    factor = _cholesky(rows.T @ rows), False
    first = scipy.linalg.cho_solve(factor, rows.T @ targets, check_finite=False)
    return first + scipy.linalg.cho_solve(factor, rows.T @ (targets - rows @ first), check_finite=False)


def within_bounds(bellman: Bellman, states: States, controls: Array, prices: Array, solved: Array) -> Choice:
    """Approximate controls and prices, clipped, as a choice with no value or gradient."""
    with np.errstate(all="ignore"):
        bellman.limits(states).clip(controls, np.full((1, controls.shape[1], 1), np.nan))
        if not np.isfinite(controls.sum()):
            solved = solved & np.isfinite(controls).all(axis=(1, 2))
    np.maximum(prices, 0, out=prices, where=bellman.model.inequality)
    return Choice(controls, prices, np.full(len(states), np.nan), np.empty(states.own.shape), solved, ~solved)


def _spread_sectors(states: States, rng: np.random.Generator) -> Array:
    """Sectors (points, some) that are evenly spaced along a random direction, from one extreme to the other."""
    points, count, sectors = states.own.shape
    if sectors <= SECTORS_FITTED:
        return np.tile(np.arange(sectors), (points, 1))
    direction = rng.standard_normal((points, 1, count)) / (states.own.std(axis=(0, 2)) + _EQUAL)
    along = direction @ states.own
    stops = np.linspace(along.min(axis=2), along.max(axis=2), SECTORS_FITTED // 2, axis=1)
    return np.hstack([np.abs(along - stops).argmin(axis=2), rng.integers(sectors, size=stops.shape[:2])])


@dataclass(frozen=True)
class PolicyFit:
    """`coefficients` are (unknowns and then prices, inner, outer). `whitening` gives the outer basis's leverage."""

    bellman: Bellman
    basis: PolicyBasis
    coefficients: Array
    whitening: Array

    @staticmethod
    def of(bellman: Bellman, basis: PolicyBasis, states: States, choice: Choice, rng: np.random.Generator) -> PolicyFit:
        """What is equal in all sectors at every state is fitted without the inner functions, and so stays equal."""
        (inner, outer, _), (a, b) = basis.tables(states), basis.terms
        sectors = _spread_sectors(states, rng) if basis.by_sector else np.zeros((len(states), 1), int)
        picked = np.arange(len(states))[:, None], sectors
        rows = (inner[:, *picked][a] * outer[b, :, None]).reshape(len(a), -1).T
        prices = np.broadcast_to(choice.prices[:, :, None], (*choice.prices.shape, choice.controls.shape[2]))
        outputs = np.concatenate([choice.controls, prices], axis=1).swapaxes(0, 1)
        alike = basis.by_sector & (np.ptp(outputs, axis=2).max(axis=1) <= _EQUAL * np.abs(outputs).max(axis=(1, 2)))
        coefficients = np.zeros((len(outputs), len(inner), len(outer)))
        for which, used in ((np.flatnonzero(alike), a == 0), (np.flatnonzero(~alike), a >= 0)):
            if len(which):
                targets = outputs[which][:, *picked].reshape(len(which), -1).T
                coefficients[which, a[used, None], b[used, None]] = _least_squares(rows[:, used], targets)
        whitening = np.linalg.inv(_cholesky(outer @ outer.T)).T if len(basis.mixing) else np.zeros((0, len(outer)))
        return PolicyFit(bellman, basis, coefficients, whitening)

    def choose(self, states: States, lenient: float = 0.0) -> Choice:
        """It is `solved` where the fit holds: see `PolicyBasis.tables`."""
        model, (outputs, members, others), points = self.bellman.model, self.coefficients.shape, len(states)
        count, width = len(model.unknowns), model.sectors if self.basis.by_sector else 1
        controls, prices = np.empty((count, points, model.sectors)).swapaxes(0, 1), np.empty((points, outputs - count))
        solved, batch = np.empty(points, bool), max(1, _CACHED_NUMBERS // (members * (width + outputs) + others))
        with np.errstate(all="ignore"):
            for part in (slice(first, first + batch) for first in range(0, points, batch)):
                inner, outer, solved[part] = self.basis.tables(states[part], lenient)
                series = (self.coefficients.reshape(-1, others) @ outer).reshape(outputs, members, -1)
                if self.basis.by_sector:
                    np.matmul(series[:count].transpose(2, 0, 1).copy(), inner.swapaxes(0, 1), out=controls[part])
                    prices[part] = series[count:, 0].T
                else:
                    values = np.einsum("oap,ap->op", series, inner[:, :, 0]).T
                    controls[part], prices[part] = values[:, :count, None], values[:, count:]
                if len(self.whitening):
                    solved[part] &= np.square(self.whitening @ outer).sum(axis=0) <= MOST_LEVERAGE * np.exp(4 * lenient)
        return within_bounds(self.bellman, states, controls, prices, solved)
