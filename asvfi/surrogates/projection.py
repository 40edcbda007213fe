"""Choosing the directions W for a surrogate f(x) = g(W x), whatever g is.

With gradients, the candidates are the leading eigenvectors. Without, linear fits give a first guess, and
Gauss-Newton steps on a polynomial g then turn the directions until they fit the values (ridge approximation).
Validation tries a few dimensions and keeps the smallest whose leave-one-out error no larger one clearly beats.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from asvfi.errors import InputError
from asvfi.surrogates import polynomials, subspace
from asvfi.surrogates.checks import Samples, dimension_rule, spread
from asvfi.surrogates.gradients import global_linear, local_linear

LADDER = (1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20)
"""The dimensions that validation may try, besides no reduction at all."""

CLEARLY = 0.9
"""A larger dimension must bring the error below this share of a smaller one's."""

MISLED = 0.03
"""Above this error, as a share of the values' spread, a fit to the values alone is tried too."""

FEW_INPUTS = 8
"""Up to this many inputs, no reduction is always tried; up to four times as many, if the best fit is poor."""

TURNED = 4
"""The most directions that are fitted to values alone."""

DAMPING = 1e-11


class Link(Protocol):
    @property
    def error(self) -> float: ...


class Ridge[L: Link](NamedTuple):
    directions: np.ndarray
    """(dimension, inputs), orthonormal rows"""
    link: L


def fit_link[L: Link](
    samples: Samples, directions: np.ndarray, optimism: float, fit: Callable[[Samples, np.ndarray, float], L]
) -> Ridge[L]:
    """The link along `directions`, from values alone if that validates clearly better.

    It does where gradients mislead: at a jump, which they do not see, or when an adjoint solver is inexact.
    """
    link = fit(samples, directions, optimism)
    if samples.gradients is not None and MISLED * spread(samples.values) < link.error < np.inf:
        plain = fit(samples._replace(gradients=None), directions, optimism)
        link = plain if plain.error < 0.75 * link.error else link
    return Ridge(directions, link)


def fit_ridge[L: Link](
    samples: Samples, rule: int | float | str, fit: Callable[[Samples, np.ndarray, float], L]
) -> Ridge[L]:
    """The directions that `rule` picks, and the link that `fit(samples, directions, optimism)` gives for them.

    `optimism` is the factor by which leave-one-out errors understate, when the directions saw the same values.
    """
    count, inputs = samples.points.shape
    dimension_rule(rule, inputs)
    if inputs == 1 or spread(samples.values) == 0:
        return fit_link(samples, np.eye(1, inputs), 1.0, fit)
    if samples.gradients is not None and not samples.gradients.any():  # a step function: only its values say anything
        samples = samples._replace(gradients=None)
    eigenvalues, components = subspace.decompose(_slopes(samples))

    def candidate(dimension: int, rotated: bool = True) -> Ridge[L]:
        directions, optimism = components[:dimension] if rotated else np.eye(inputs), 1.0
        if samples.gradients is None and dimension < inputs:
            directions = turned(samples, directions)
            optimism = count / max(count - dimension * (inputs - dimension), 1)
        return fit_link(samples, directions, optimism, fit)

    if rule != "validation":
        dimension = subspace.rule_dimension(rule, eigenvalues)
        if len(components) < dimension < inputs:
            raise InputError(f"{count} samples give at most {len(components)} directions, but {dimension} were asked")
        return candidate(dimension, rotated=dimension < inputs)
    if samples.gradients is None:
        return _validate_on_values(candidate, samples)
    # By Poincare's inequality, dropping directions costs at most about the slope along them times their spread.
    dropped = eigenvalues * np.var(samples.points @ components.T, axis=0)
    best = _validate_on_gradients(candidate, eigenvalues, np.sqrt(np.cumsum(dropped[::-1])[::-1]), samples)
    if subspace.rank(eigenvalues) < inputs <= count / 3 and best.link.error > MISLED * spread(samples.values):
        # The function may jump along a direction in which no gradient points.
        plain = fit_ridge(samples._replace(gradients=None), rule, fit)
        best = plain if plain.link.error < CLEARLY * best.link.error else best
    return best


def _validate_on_gradients[L: Link](
    candidate: Callable[[int, bool], Ridge[L]], eigenvalues: np.ndarray, loss: np.ndarray, samples: Samples
) -> Ridge[L]:
    """Walk up and then down the ladder from the spectral gap. `loss[d]` bounds the error of keeping d directions."""
    inputs, rank = samples.points.shape[1], subspace.rank(eigenvalues)
    ladder = sorted({min(step, rank) for step in LADDER})
    gap = subspace.gap_dimension(eigenvalues)
    start = max(step for step in ladder if step <= gap)
    best = candidate(start, True)
    misses = 0
    for dimension in ladder[ladder.index(start) + 1 :]:
        if misses == 2 or loss[len(best.directions)] < 0.2 * best.link.error:
            break
        larger = candidate(dimension, True)
        best, misses = (larger, 0) if larger.link.error < CLEARLY * best.link.error else (best, misses + 1)
    affordable = inputs <= FEW_INPUTS or (inputs <= 4 * FEW_INPUTS and best.link.error > 0.01 * spread(samples.values))
    if rank == inputs and (affordable or len(best.directions) == inputs or (gap == inputs and misses < 2)):
        # The inputs' own axes often suit a function better than the eigenvectors do.
        whole = candidate(inputs, False)
        best = (
            whole if whole.link.error < (1 if len(best.directions) == inputs else CLEARLY) * best.link.error else best
        )
    least = best.link.error
    for dimension in reversed(ladder[: ladder.index(start)]):
        if loss[dimension] > 10 * least:
            break
        smaller = candidate(dimension, True)
        if CLEARLY * smaller.link.error <= least:
            best, least = smaller, min(least, smaller.link.error)
    return best


def _validate_on_values[L: Link](candidate: Callable[[int, bool], Ridge[L]], samples: Samples) -> Ridge[L]:
    count, inputs = samples.points.shape
    exact = 1e-7 * spread(samples.values)
    best = candidate(1, True)
    for dimension in range(2, min(TURNED + 1, inputs)):
        if best.link.error < exact or dimension * inputs > count / 2:
            break
        larger = candidate(dimension, True)
        if larger.link.error < CLEARLY * best.link.error:
            best = larger
        elif dimension > len(best.directions) + 1:
            break
    if best.link.error > exact:
        whole = candidate(inputs, False)
        best = whole if whole.link.error < CLEARLY * best.link.error else best
    return best


def _slopes(samples: Samples) -> np.ndarray:
    points, values, gradients = samples
    if gradients is not None:
        return gradients
    local = local_linear(points, values)
    return np.vstack([local, np.sqrt(len(local)) * global_linear(points, values)])


def turned(samples: Samples, directions: np.ndarray) -> np.ndarray:
    """`directions` (dimension, inputs), turned so that a polynomial in them best fits the values."""
    points, values, _ = samples.take(
        np.random.default_rng(0).permutation(len(samples.values))[: max(2000, 3 * directions.size)]
    )
    dimension, inputs = directions.shape
    room = min((len(values) - dimension * inputs) / 3, 200)
    orders = [order for order in range(2, 13) if polynomials.term_count(dimension, order) <= room]
    if dimension > TURNED or not orders:
        return directions
    values = (values - values.mean()) / (spread(values) or 1.0)
    for order in sorted({min(3, orders[-1]), min(6, orders[-1]), orders[-1]}):
        directions = _gauss_newton(points, values, directions, polynomials.total_degree(dimension, order))
    return subspace.oriented(directions)


def _gauss_newton(points: np.ndarray, values: np.ndarray, directions: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Variable projection: the polynomial is solved for exactly, and steps are taken in the directions alone."""

    def linearise(trial: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = points @ trial.T
        coefficients = polynomials.recurrence(z, int(exponents.max()))
        q, r = np.linalg.qr(polynomials.basis(z, coefficients, exponents).T)
        slopes = np.linalg.lstsq(r, values @ q)[0] @ polynomials.basis_slopes(z, coefficients, exponents)
        return values - q @ (values @ q), slopes.T, q

    residual, slopes, q = linearise(directions)
    for _ in range(12):
        across = points - points @ directions.T @ directions
        jacobian = (slopes[:, :, None] * across[:, None, :]).reshape(len(values), -1)
        jacobian -= q @ (q.T @ jacobian)
        normal = jacobian.T @ jacobian  # singular along the directions themselves, hence the damping
        normal.flat[:: len(normal) + 1] += DAMPING * normal.diagonal().sum() + 1e-300
        step = cho_solve(cho_factor(normal, overwrite_a=True), residual @ jacobian).reshape(directions.shape)
        before = residual @ residual
        for length in (1.0, 0.3, 0.1):
            trial = np.linalg.qr((directions + length * step).T)[0].T
            linearised = linearise(trial)
            if linearised[0] @ linearised[0] < before:
                directions, (residual, slopes, q) = trial, linearised
                break
        if residual @ residual > 0.98 * before:
            break
    return subspace.decompose(slopes)[1] @ directions
