"""Choosing the terms of a sparse chaos by stepwise regression, among candidates that grow from the chosen ones.

A round multiplies each chosen term, and each with one factor taken out, by every factor of another input. One matrix
product scores all those candidates against the residual. The best enter by orthogonal least squares, and terms that
no longer earn their place leave. So degrees rise, and inputs interact, only where the data ask for it.

A term must lower (samples - terms) log(residual sum of squares) by its price, which is higher if the terms just below
it are absent. The result is the round with the least expected error: the leave-one-out error, times Chapelle's factor
for the variance of the coefficients, times what choosing the luckiest terms has hidden.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, qr

from asvfi.surrogates.series import MOST_FACTORS, Basis, Series, products

PRICE = 7.0
LINEAR_PRICE = 2.0
ORPHAN_PRICE = 8.0
"""Added for each factor without whose last one or two degrees the term is not among the chosen."""
LOYALTY = 0.7
"""A chosen term stays while it earns this share of its price."""
SHORTLIST = 60
MOST_TERMS = 400
"""Besides the linear ones."""
MOST_ENTRIES = 2 * 10**7
"""Of the table of factors, which limits the degree."""
MOST_PARENTS = 150
LEADING_INPUTS = 12
REACH = 2
"""How far an input's candidates go beyond its highest degree so far."""
PATIENCE = 2
EXACT = 1e-12
"""An error below this share of the values' spread is rounding."""
ENOUGH = 1e-8
"""The search ends at this error."""


class Fit(NamedTuple):
    terms: np.ndarray
    coefficients: np.ndarray
    span: np.ndarray
    """(samples, terms), orthonormal"""
    root: np.ndarray
    """The upper triangle whose product with its transpose is the inverse of the Gram matrix."""
    residuals: np.ndarray


def keys(terms: np.ndarray) -> np.ndarray:
    """A hash (...,) of each of `terms` (..., factors) that ignores the order of factors, and unused places."""
    mixed = terms.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed ^ (mixed >> np.uint64(32))).sum(axis=-1)


def _among(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    known = np.sort(known)
    return known[np.searchsorted(known, wanted) % len(known)] == wanted


def single(factors: np.ndarray) -> np.ndarray:
    """The terms (n, MOST_FACTORS) that have one of `factors` (n,) each."""
    return factors[:, None] * (np.arange(MOST_FACTORS) == 0)


def distinct(terms: np.ndarray) -> np.ndarray:
    """`terms` without repeats, in their order, each with its factors falling."""
    return -np.sort(-terms[np.sort(np.unique(keys(terms), return_index=True)[1])], axis=1)


class Pursuit:
    """The regression of `values` (samples,) on a basis at `standard` (samples, inputs)."""

    def __init__(
        self, basis: Basis, standard: np.ndarray, values: np.ndarray, independent: bool, degree: int | None = None
    ) -> None:
        self.basis, self.standard, self.values, self.independent = basis, standard, values, independent
        self.count, self.inputs = standard.shape
        self.degrees = np.minimum(basis.degrees, max(2, MOST_ENTRIES // standard.size) if degree is None else degree)
        self.table = basis.table(standard, int(self.degrees.max()))
        factors = np.arange(len(self.table))
        lowered = factors - self.inputs * np.array([[1], [2]])  # an even or odd function has every other degree
        self._factor_keys = keys(factors[:, None])
        self._lowerings = self._factor_keys[np.where(lowered >= self.inputs, lowered, 0)] - self._factor_keys
        """What a term's key gains (2, factors) when a factor loses one degree, or two."""
        self._last = single(np.arange(0)), np.empty((self.count, 0)), np.empty((0, 0))
        self.floor = self.count * (EXACT * values.std()) ** 2 + 1e-300

    def series(self) -> Series:
        """The best series that is found, starting from the linear terms if there are samples enough."""
        linear = np.flatnonzero(self.degrees > 0) + self.inputs if self.inputs <= 0.6 * self.count else np.arange(0)
        fit = self.solve(single(np.append(0, linear)))
        most = min(int(0.7 * self.count), MOST_TERMS + len(linear))
        best, least, misses = fit, self._error(fit), 0
        while misses < PATIENCE and least > ENOUGH * self.values.std():
            grown = self._grown(fit, min(most - len(fit.terms), 6 + len(fit.terms) // 3))
            if len(grown) == len(fit.terms):
                break
            fit = self._pruned(self.solve(grown), keep_linear=True)
            error = self._error(fit)
            misses = 0 if error < 0.95 * least else misses + 1
            best, least = (fit, error) if error < least else (best, least)
        return self.as_series(min(self._pruned(best, keep_linear=False), best, key=self._error))

    def as_series(self, fit: Fit) -> Series:
        return Series(self.basis, fit.terms, fit.coefficients, self._error(fit))

    def solve(self, terms: np.ndarray) -> Fit:
        """Least squares on those of `terms` that the samples can tell from the ones before."""
        terms = terms[(terms // self.inputs <= self.degrees[terms % self.inputs]).all(axis=1)]
        # The factorisation of the terms that lead the last solve too is kept, such as a thousand linear ones.
        known, span, root = self._last
        size = min(len(known), len(terms))
        kept = int((known[:size] == terms[:size]).all(axis=1).cumprod().sum())
        span, root = span[:, :kept], root[:kept, :kept]
        if kept < len(terms):
            columns = products(self.table, terms[kept:])
            norms, overlap = np.linalg.norm(columns, axis=1), np.zeros((len(columns), kept))
            for _ in range(2 if kept else 0):  # once leaves rounding errors of the size of what is left
                overlap += (part := columns @ span)
                columns -= part @ span.T
            added, triangle = qr(columns.T, mode="economic", overwrite_a=True, check_finite=False)
            told = np.abs(triangle.diagonal()) > 1e-7 * norms[: len(triangle)]
            if told.sum() < len(columns):
                return self.solve(np.vstack([terms[:kept], terms[kept:][: len(told)][told]]))
            inverse = lapack.dtrtri(triangle)[0]
            span, before, root = np.hstack([span, added]), root, np.zeros((len(terms), len(terms)))
            root[:kept, :kept], root[:kept, kept:], root[kept:, kept:] = before, -before @ overlap.T @ inverse, inverse
        self._last, moments = (terms, span, root), self.values @ span
        return Fit(terms, root @ moments, span, root, self.values - span @ moments)

    def _prices(self, terms: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        rows, places = terms.nonzero()
        lowered = self._keys(terms)[rows] + self._lowerings[:, terms[rows, places]]
        orphans = np.bincount(rows, ~_among(lowered, self._keys(chosen)).any(axis=0), len(terms))
        is_linear = (terms[:, 0] < 2 * self.inputs) & (terms[:, 1] == 0)
        return np.where(is_linear, LINEAR_PRICE, PRICE + ORPHAN_PRICE * orphans)

    def _keys(self, terms: np.ndarray) -> np.ndarray:
        """As `keys`, from the factors' own."""
        return np.einsum("tf->t", self._factor_keys[terms])

    def _error(self, fit: Fit) -> float:
        free = max(self.count - len(fit.terms), 1)
        left_out = fit.residuals / np.maximum(1 - np.einsum("nt,nt->n", fit.span, fit.span), 1e-8)
        noise = (fit.residuals @ fit.residuals + self.floor) / free
        variance = max(np.mean(left_out**2), noise * (1 + self.independent * np.einsum("ij,ij", fit.root, fit.root)))
        luck = np.mean(self._prices(fit.terms, fit.terms) - LINEAR_PRICE) * np.log(self.count / free)
        return float(np.sqrt(variance * np.exp(luck)))

    def candidates(self, terms: np.ndarray, sizes: np.ndarray, residuals: np.ndarray, count: int) -> np.ndarray:
        """The `count` new terms next to `terms` that best match `residuals`. The largest `sizes` are grown first."""
        highest = np.zeros(self.inputs, int)
        np.maximum.at(highest, terms.ravel() % self.inputs, terms.ravel() // self.inputs)
        reach = np.minimum(highest + (REACH if self.inputs < self.count / 3 else 1), self.degrees)
        factors = self.inputs + np.flatnonzero(np.arange(1, reach.max() + 1)[:, None] <= reach)
        ranked = terms[np.argsort(-sizes)]
        reduced = np.where(np.eye(MOST_FACTORS + 1, MOST_FACTORS, dtype=bool), 0, ranked[:, None])
        reduced = np.vstack([0 * terms[:1], reduced.reshape(-1, MOST_FACTORS), single(factors[: self.inputs])])
        parents = distinct(reduced)
        parents = parents[parents[:, -1] == 0][:MOST_PARENTS]
        left, right = products(self.table, parents), self.table[factors]
        # A term that is nearly zero at every sample is large elsewhere, so a small norm earns it nothing.
        scores = ((left * residuals) @ right.T) ** 2 / (left**2 @ (right**2).T + 0.1 * self.count)
        taken = np.zeros((len(parents), self.inputs + 1), bool)
        taken[np.arange(len(parents))[:, None], np.where(parents > 0, parents % self.inputs, -1)] = True
        scores[taken[:, factors % self.inputs]] = 0
        # Most candidates are orphans, and by chance some of them would crowd out the likelier terms.
        scores *= np.where(factors // self.inputs <= highest[factors % self.inputs] + 1, 1.0, 0.7)
        scores[0] *= 2
        best = np.argpartition(-scores.ravel(), min(4 * count, scores.size - 1))[: 4 * count]
        best = best[np.argsort(-scores.ravel()[best])]
        rows, columns = np.divmod(best[scores.ravel()[best] > 0], len(factors))
        found = distinct(np.column_stack([parents[rows, :-1], factors[columns]]))
        # The heirs of the chosen terms may match the residual only once those are projected out, so all are tried.
        weights = np.bincount((terms % self.inputs).ravel(), ((terms > 0) * sizes[:, None]).ravel(), self.inputs)
        leading, ranked = np.argsort(-weights)[:LEADING_INPUTS], ranked[ranked[:, -1] == 0][:MOST_PARENTS]
        heirs = distinct(self.raised(np.repeat(ranked, len(leading), axis=0), np.tile(leading, len(ranked)))[0])
        heirs, found = (part[~_among(self._keys(part), self._keys(terms))] for part in (heirs, found))
        return distinct(np.vstack([heirs[self._prices(heirs, terms) <= PRICE][:count], found[:count]]))

    def raised(self, terms: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of `terms` that can take one more degree in their one of `inputs`, with it, and which they are."""
        has_room = terms[:, -1] == 0
        present = (terms > 0) & (terms % self.inputs == inputs[:, None])
        terms = terms + self.inputs * present
        terms[:, -1] = np.where(present.any(axis=1), 0, self.inputs + inputs)
        valid = has_room & (terms // self.inputs <= self.degrees[terms % self.inputs]).all(axis=1)
        return terms[valid], valid

    def _grown(self, fit: Fit, room: int) -> np.ndarray:
        candidates = self.candidates(fit.terms, np.abs(fit.coefficients), fit.residuals, SHORTLIST)
        if room <= 0 or not len(candidates):
            return fit.terms
        columns = products(self.table, candidates)
        least = 1e-9 * np.einsum("tn,tn->t", columns, columns) + 1e-9 * self.count
        columns -= (columns @ fit.span) @ fit.span.T
        gram, moments = columns @ columns.T, columns @ fit.residuals
        norms, misfit = gram.diagonal() + least, fit.residuals @ fit.residuals
        prices, updates = self._prices(candidates, fit.terms), np.zeros((room, len(candidates)))
        chosen: list[int] = []
        for step in range(room):
            gains = moments**2 / norms
            worth = gains * ((self.count - len(fit.terms) - step) / misfit) - prices
            best = int(worth.argmax())
            if worth[best] < -PRICE / 2 or norms[best] < 3 * least[best]:
                break
            chosen.append(best)
            updates[step] = (gram[best] - updates[:step, best] @ updates[:step]) / np.sqrt(norms[best])
            moments = moments - updates[step] * (moments[best] / np.sqrt(norms[best]))
            norms, misfit, prices[best] = np.maximum(norms - updates[step] ** 2, least), misfit - gains[best], np.inf
            if misfit < 1e-8 * (fit.residuals @ fit.residuals):
                break
        return np.vstack([fit.terms, candidates[chosen]])

    def _pruned(self, fit: Fit, keep_linear: bool) -> Fit:
        prices = self._prices(fit.terms, fit.terms)
        prices = np.where(prices == LINEAR_PRICE, -np.inf if keep_linear else prices, LOYALTY * prices)
        prices[0] = -np.inf
        inverse = None if keep_linear else fit.root @ fit.root.T  # which pays only if many terms may leave
        coefficients, diagonal = fit.coefficients.copy(), np.einsum("ij,ij->i", fit.root, fit.root)
        least = 1e-12 * diagonal
        misfit, kept = fit.residuals @ fit.residuals + self.floor, np.ones(len(prices), bool)
        updates = np.zeros((len(prices), len(prices)))
        for step in range(len(prices)):
            losses = coefficients**2 / diagonal
            worth = losses * ((self.count - len(prices) + step) / misfit) - prices
            worst = int(worth.argmin())
            if worth[worst] >= 0:
                break
            row = fit.root[:, worst:] @ fit.root[worst, worst:] if inverse is None else inverse[worst]
            updates[step] = (row - updates[:step, worst] @ updates[:step]) / np.sqrt(diagonal[worst])
            coefficients -= updates[step] * (coefficients[worst] / np.sqrt(diagonal[worst]))
            diagonal = np.maximum(diagonal - updates[step] ** 2, least)
            misfit, kept[worst], prices[worst] = misfit + losses[worst], False, -np.inf
        return fit if kept.all() else self.solve(fit.terms[kept])
