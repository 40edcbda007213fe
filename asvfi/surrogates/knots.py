"""Finding where a function jumps or bends along one input, which no polynomial follows.

Running sums over the sorted samples give, for every place at once, what a step or a hinge there would add to the fit.
Clear gains become knots, and the terms are chosen afresh. Hinges then move by Gauss-Newton steps, and steps to the gap
between samples that fits best. Knots stay only if the expected error falls.
"""

import numpy as np

from asvfi.surrogates.checks import rms, spread
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.pursuit import Pursuit
from asvfi.surrogates.series import Knot, Series

ROUNDS = 5
EVIDENCE = 14.0
"""The least squared t statistic of a knot, at the best of all places."""
SCANNED = 20
"""The most inputs that are scanned: those with the largest effects."""
EDGE = 3
"""The fewest samples on either side of a knot."""
SMOOTH = 3e-4
"""A function that polynomials fit to this share of its spread has no knot worth finding."""
GAIN = 0.9
"""Knots must bring the error below this share of what it was."""


def with_knots(inputs: Inputs, regression: Pursuit, series: Series) -> tuple[Pursuit, Series]:
    """The regression and its series with the knots that pay, if any."""
    knots: list[Knot] = []
    for _ in range(ROUNDS):
        if series.error < SMOOTH * regression.values.std() or not (new := _proposed(inputs, regression, series)):
            break
        trial = _rebuilt(inputs, regression, knots + new)
        placed = _placed(inputs, trial, trial.series(), knots + new)
        trial = _rebuilt(inputs, regression, placed)
        found = trial.series()
        if not placed or found.error > GAIN * series.error:
            break
        regression, series, knots = trial, found, placed
    return regression, series


def _rebuilt(inputs: Inputs, regression: Pursuit, knots: list[Knot]) -> Pursuit:
    basis = regression.basis.with_knots(inputs, knots)
    return Pursuit(basis, regression.standard, regression.values, regression.independent)


def _above(array: np.ndarray) -> np.ndarray:
    """Row k is the sum of the rows after k."""
    return np.cumsum(array[:0:-1], axis=0)[::-1]


def _gaps(along: np.ndarray) -> np.ndarray:
    """Which gaps (n - 1,) between the rising values `along` may hold a knot."""
    allowed = np.diff(along) > 0
    allowed[: EDGE - 1] = allowed[len(along) - EDGE :] = False
    return allowed


def _gains(along: np.ndarray, heights: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The fall (2, gaps) in the misfit from `heights` times a step or a hinge. `known` is the residual and the span."""
    places, known = (along[1:] + along[:-1]) / 2, known * heights[:, None]
    count, first, second = _above(heights[:, None] ** 2 * along[:, None] ** np.arange(3)).T
    step = _above(known)
    sums = np.array([step, _above(known * along[:, None]) - places[:, None] * step])
    unexplained = [count, second - 2 * places * first + places**2 * count] - np.sum(sums[:, :, 1:] ** 2, axis=2)
    return _gaps(along) * sums[:, :, 0] ** 2 / (np.abs(unexplained) + 1e-9 * len(along))


def best(index: int, along: np.ndarray, heights: np.ndarray, values: np.ndarray, span: np.ndarray) -> Knot | None:
    """The knot whose function, times `heights`, adds most to a fit of `values` on the orthonormal columns `span`."""
    order, residuals = np.argsort(along), values - span @ (values @ span)
    if _gaps(along[order]).sum() < 4 * EDGE:
        return None
    gains = _gains(along[order], heights[order], np.column_stack([residuals, span])[order])
    power, gap = divmod(int(np.argmax(gains)), len(along) - 1)
    knot = Knot(index, along[order[gap : gap + 2]].mean(), power)
    if power:  # a hinge plus a step at the same place is a hinge elsewhere
        bends = heights * np.array([knot.function(along), along > knot.place])
        slope, jump = np.linalg.lstsq((bends - bends @ span @ span.T).T, residuals)[0]
        place = knot.place - jump / (slope or np.inf)
        knot = knot._replace(place=np.clip(place, along[order[gap - 1]], along[order[gap + 2]]))
    return knot


def _proposed(inputs: Inputs, regression: Pursuit, series: Series) -> list[Knot]:
    fit = regression.solve(series.terms)
    noise = fit.residuals @ fit.residuals / max(regression.count - len(fit.terms), 1)
    cofactors = series.cofactors(regression.table).reshape(-1, len(inputs), regression.count)[1:]
    known, found = np.column_stack([fit.residuals, fit.span]), []
    for index in np.argsort(-series.variances()[3])[:SCANNED].tolist():
        order = np.argsort(regression.standard[:, index])
        along = regression.standard[order, index]
        if inputs.discrete[index] or _gaps(along).sum() < 4 * EDGE:
            continue
        # A bend is either the same everywhere, or scales with the other inputs as the input's main factor does.
        leading = cofactors[np.argmax(np.sum(cofactors[:, index] ** 2, axis=1)), index, order]
        weights = [np.ones(len(along)), *([leading / rms(leading)] if spread(leading) else [])]
        gains = np.max([_gains(along, heights, known[order]) for heights in weights], axis=0) / noise
        power, gap = divmod(int(np.argmax(gains)), len(along) - 1)
        found.append((gains[power, gap], Knot(index, along[gap : gap + 2].mean(), power)))
    least = max(EVIDENCE, max((gain for gain, _ in found), default=0) / 4)
    return [knot for gain, knot in found if gain > least]


def _placed(inputs: Inputs, regression: Pursuit, series: Series, knots: list[Knot]) -> list[Knot]:
    """`knots`, moved to where the terms of `series` fit best, without those that no term uses."""
    best, least = knots, np.inf
    for _ in range(5):
        fit, basis = regression.solve(series.terms), regression.basis
        if (misfit := fit.residuals @ fit.residuals) >= least:
            break
        least, settled = misfit, misfit > 0.98 * least
        cofactors = regression.as_series(fit).cofactors(regression.table).reshape(-1, len(inputs), regression.count)
        moved, best = [], []
        for position, knot in enumerate(knots):
            column = 2 + sum(other.input == knot.input for other in knots[:position])
            heights = basis.mixing[basis.knotted.index(knot.input), : len(cofactors), column] @ cofactors[:, knot.input]
            moved.append(_moved(knot, regression.standard[:, knot.input], heights, fit.residuals, fit.span))
            best += [knot] if heights.any() else []
        if settled:
            break
        knots = moved
        regression = _rebuilt(inputs, regression, knots)
    return best


def _moved(knot: Knot, along: np.ndarray, heights: np.ndarray, residuals: np.ndarray, span: np.ndarray) -> Knot:
    """`heights` (samples,) multiply the knot's step or hinge in the fit."""
    order, beyond = np.argsort(along), heights * (along > knot.place)
    if knot.power:
        slope = beyond - span @ (beyond @ span)
        place = knot.place - slope @ residuals / (slope @ slope + 1e-300)
        return knot._replace(place=np.clip(place, along[order[EDGE - 1]], along[order[-EDGE]]))
    gains = _above((heights * (2 * (residuals + beyond) - heights))[order])
    gap = np.argmax(np.where(_gaps(along[order]), gains, -np.inf))
    return knot._replace(place=along[order[gap : gap + 2]].mean()) if heights.any() else knot
