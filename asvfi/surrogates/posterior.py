"""A Gaussian process conditioned on values and slopes, with leave-one-out errors and a calibrated band.

For few observations, or a kernel matrix of nearly full rank, the posterior is exact. Else pivoted Cholesky picks at
most `BASIS` inducing observations U with K_UU = L L', and the features L^-1 k(U, .) enter a ridge regression whose
cost is linear in the samples. What the features miss of an observation's prior variance counts as its noise (FITC).
Either way

    mean(z) = level + k(z, U) weights,    variance(z) = signal (1 + noise - |A k|^2 + |B k|^2).

Leaving out a sample removes its value and its slopes together, but not its inducing functions. Where those are too
few to span the rest, a sample that has some is predicted too well, so only the others set the errors' size. The band
is the GP's own standard deviation times the one factor that makes it cover those leave-one-out errors.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import blas, cho_solve, cholesky, lapack, solve_triangular

from asvfi.errors import InputError
from asvfi.surrogates.checks import Samples, rms, spread
from asvfi.surrogates.kernel import Observations, covariance
from asvfi.surrogates.likelihood import ROUGH, USUAL, Hyperparameters, Starts, maximise

PILOT = 300
"""The most observations from which hyperparameters are chosen."""
EXACT = 500
BASIS = 1200
OUTSIDERS = 5
"""If the inducing observations cannot span all others, one sample in this many has none."""
MOST_ENTRIES = 10**8
CHUNK = 2**17
"""Entries of a covariance block that is worked on at once."""
COVERAGE = 0.97
"""The share of leave-one-out errors inside the 95% band. The excess allows for hyperparameters fitted to them."""


@dataclass(frozen=True)
class Posterior:
    """A fitted process over `dimension` coordinates, in the units of the output."""

    points: np.ndarray
    axes: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray
    explained: np.ndarray
    uncertain: np.ndarray
    level: float
    signal: float
    noise: float
    leave_one_out: np.ndarray

    DIMS: ClassVar = {
        "points": ("basis", "direction"),
        "axes": ("basis",),
        "lengths": ("direction",),
        "weights": ("basis",),
        "explained": ("feature", "basis"),
        "uncertain": ("uncertain_feature", "basis"),
        "leave_one_out": ("sample",),
    }

    @property
    def error(self) -> float:
        """The root mean square leave-one-out error."""
        return rms(self.leave_one_out)

    def predict(self, points: np.ndarray, with_deviation: bool) -> tuple[np.ndarray, np.ndarray]:
        """The mean (n,) at `points` (n, dimension), and its standard deviation (n,) or else zeros."""
        basis = Observations(self.points, self.axes)
        mean, variance = np.empty(len(points)), np.zeros(len(points))
        for rows in _chunks(len(points), max(256, CHUNK // len(self.axes))):
            cross = covariance(Observations.of_values(_rounded(points[rows])), basis, self.lengths)
            mean[rows] = self.level + cross @ self.weights
            if with_deviation:
                explained = blas.dtrmm(1.0, self.explained, cross.T, lower=True)
                latent = np.maximum(1 - _squares(explained.T), 0) + _squares(cross @ self.uncertain.T)
                variance[rows] = self.signal * (latent + self.noise)
                # The best fits are limited by rounding in the sum of their large weights.
                variance[rows] += (np.finfo(float).eps * (np.abs(cross) @ np.abs(self.weights))) ** 2
        return mean, np.sqrt(variance)

    def slopes(self, points: np.ndarray) -> np.ndarray:
        """The gradient (n, dimension) of the mean at `points` (n, dimension)."""
        basis, dimension = Observations(self.points, self.axes), points.shape[1]
        wanted = Observations(np.repeat(points, dimension, axis=0), np.tile(np.arange(dimension), len(points)))
        chunks = _chunks(len(wanted.axes), max(256, CHUNK // len(self.axes)))
        parts = [covariance(wanted.take(rows), basis, self.lengths) @ self.weights for rows in chunks]
        return np.concatenate(parts).reshape(points.shape)


class _Solution(NamedTuple):
    """A posterior for standardised data; `errors` and `variances` (samples,) are those of leaving a sample out."""

    basis: Observations
    weights: np.ndarray
    explained: np.ndarray
    uncertain: np.ndarray
    level: float
    noise: float
    errors: np.ndarray
    variances: np.ndarray

    @property
    def error(self) -> float:
        return rms(self.errors)


def condition(samples: Samples, optimism: float = 1.0) -> Posterior:
    """Fit a process to `samples`, whose points are centred and of a size near one.

    `optimism` multiplies the leave-one-out errors, where the coordinates were themselves fitted to the values.
    """
    points, values, gradients = samples
    points = _rounded(points)
    count, dimension = points.shape
    centre, scale = float(values.mean()), spread(values)
    if scale == 0:
        none = np.zeros((1, 1))
        origin = Observations.of_values(points[:1])
        return Posterior(*origin, np.ones(dimension), none[0], none, none[:0], centre, 0.0, 0.0, np.zeros(count))

    if gradients is not None and gradients.size * dimension > MOST_ENTRIES:
        raise InputError(
            f"a GP on the gradients of {count} samples in {dimension} directions is above the limit of "
            f"{MOST_ENTRIES:.0e} samples times directions squared. Use an ASGP, or leave the gradients out."
        )
    spans = np.where(np.ptp(points, axis=0) > 1e-6, points.std(axis=0), 1.0)
    table = _rounded((values[:, None] - centre) / scale)
    guess = 1.5 * np.sqrt(dimension) * spans
    if gradients is not None:
        table = np.hstack([table, _rounded(gradients / scale)])
        guess = np.minimum(1.5 / (np.sqrt(np.mean(table[:, 1:] ** 2, axis=0)) + 1e-300), 300 * spans)
    width, data = table.shape[1], table.ravel()
    observations = Observations(np.repeat(points, width, axis=0), np.tile(np.arange(-1, width - 1), count))

    def attempt(pilot_size: int, starts: Starts) -> tuple[Hyperparameters, _Solution]:
        pilot = _subset(points, width, pilot_size)
        parameters = maximise(observations.take(pilot), data[pilot], guess, spans, starts)
        solution = _solve(observations, data, parameters, width)
        # A pilot that barely resolves the function finds it rougher than it is. All the data may bear more.
        for _ in range(4 if len(pilot) < len(data) and parameters.value_noise < 1e-4 else 0):
            if solution.error < 1e-4:
                break
            smoother = Hyperparameters(
                1.25 * parameters.lengths, parameters.value_noise / 100, parameters.slope_noise / 100
            )
            trial = _solve(observations, data, smoother, width)
            if trial.error > 0.8 * solution.error:
                break
            parameters, solution = smoother, trial
        return parameters, solution

    parameters, solution = attempt(min(40 * dimension, PILOT if width == 1 else 90 + 15 * dimension, PILOT), USUAL)
    if solution.error > 0.03 and len(data) > 20 and dimension <= 10:
        # What looks like noise may be detail that the pilot was too small, or the start too smooth, to see.
        second = attempt(min(100 * dimension, PILOT), ROUGH)
        parameters, solution = second if second[1].error < 0.8 * solution.error else (parameters, solution)

    # Each length scale was fitted to the left-out samples too.
    optimism *= len(data) / max(len(data) - 2 * dimension, len(data) / 3)
    errors = optimism * scale * solution.errors
    scores = np.sort(np.abs(errors) / np.sqrt(solution.variances))
    place = COVERAGE * (count + 1)
    # With too few samples for the quantile to be among them, the largest score is stretched.
    quantile = scores[int(place)] if place < count else scores[-1] * (1 + 8 / count)
    return Posterior(
        *solution.basis,
        parameters.lengths,
        scale * solution.weights,
        solution.explained,
        solution.uncertain,
        centre + scale * solution.level,
        float(quantile / 1.96) ** 2,
        solution.noise,
        errors,
    )


def _subset(points: np.ndarray, width: int, size: int) -> np.ndarray:
    """At most `size` of the `width` observations at each of `points`: some samples' values, then their slopes.

    The samples are random ones, and some of the outermost, which chance would miss.
    """
    count = len(points)
    if count * width <= size:
        return np.arange(count * width)
    kept = min(count, size if width == 1 else size // 2)
    rng = np.random.default_rng(0)
    priority = rng.random(count)
    radius = _squares((points - points.mean(axis=0)) / np.maximum(points.std(axis=0), 1e-6))
    ranks = np.geomspace(1, count / 4, kept // 3).astype(int) - 1
    priority[np.argsort(-radius)[ranks]] = -1
    values = width * np.argsort(priority)[:kept]
    slopes = (values[:, None] + np.arange(1, width)).ravel()
    return np.concatenate([values, rng.permutation(slopes)[: size - kept]])


def _solve(observations: Observations, data: np.ndarray, parameters: Hyperparameters, width: int) -> _Solution:
    count, dimension = observations.points.shape
    if count <= min(64 * dimension**2, EXACT):
        return _exact(observations, data, parameters, width)
    size = min(64 * dimension**2, BASIS)
    owners = np.arange(count) // width
    while True:
        allowed = np.flatnonzero(owners % OUTSIDERS if size == BASIS < count else owners + 1)
        rows = allowed[_subset(observations.points[allowed[::width]], width, size)]
        candidates = observations.take(rows)
        deviation = np.sqrt(candidates.prior_variance(parameters.lengths))
        correlation = covariance(candidates, candidates, parameters.lengths)
        correlation /= deviation
        correlation /= deviation[:, None]
        tolerance = max(2e-15, 1e-4 * min(parameters.value_noise, 1.0))
        factor, order, rank, _ = lapack.dpstrf(correlation.T, tol=tolerance, lower=True, overwrite_a=True)
        if rank < size / 2 or size >= min(count, BASIS):
            break
        size = min(3 * size, BASIS)
    if rank > 0.6 * count:
        return _exact(observations, data, parameters, width)
    chosen = order[:rank] - 1
    root = np.tril(factor[:rank, :rank]) * deviation[chosen, None]
    solution = _sparse(observations, data, parameters, width, candidates.take(chosen), root)
    if rank < size / 2 or count <= BASIS:
        return solution
    inside, errors, variances = np.isin(owners[::width], owners[rows]), solution.errors, solution.variances
    errors[inside] *= max(1.0, rms(errors[~inside]) / (rms(errors[inside]) + 1e-300))
    variances[inside] *= max(1.0, variances[~inside].mean() / variances[inside].mean())
    return solution


def _exact(observations: Observations, data: np.ndarray, parameters: Hyperparameters, width: int) -> _Solution:
    noisy = covariance(observations, observations, parameters.lengths)
    noise = parameters.noise(observations)
    noisy.flat[:: len(data) + 1] += noise
    root = cholesky(noisy.T, lower=True, overwrite_a=True, check_finite=False)
    is_value = observations.axes < 0
    solved, unit = cho_solve((root, True), np.column_stack([data, is_value]), check_finite=False).T
    level = solved @ is_value / (unit @ is_value)
    weights = solved - level * unit
    inverse_root = lapack.dtrtri(root, lower=True)[0]
    blocks = inverse_root.T.reshape(-1, width, len(data))
    errors, variances = _left_out(blocks @ blocks.transpose(0, 2, 1), weights.reshape(-1, width))
    # The jitter that let the matrix be factored is not the function's noise, and would widen the band.
    real_noise = parameters.noise(observations, factored=False)[0]
    variances = np.maximum(variances - noise[0], 0) + real_noise
    return _Solution(
        observations, weights, inverse_root, np.empty((0, len(data))), level, real_noise, errors, variances
    )


def _sparse(
    observations: Observations,
    data: np.ndarray,
    parameters: Hyperparameters,
    width: int,
    basis: Observations,
    root: np.ndarray,
) -> _Solution:
    rank, lengths = len(root), parameters.lengths
    noise = parameters.noise(observations, factored=False)
    chunks = _chunks(len(data), width * max(1, 16 * CHUNK // (rank * width)))
    root = np.asfortranarray(root)

    def whitened(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """Features (n, rank) divided by their noise's standard deviation (n,), and that."""
        part = observations.take(rows)
        features = solve_triangular(root, covariance(part, basis, lengths).T, lower=True, check_finite=False).T
        deviation = np.sqrt(noise[rows] + np.maximum(part.prior_variance(lengths) - _squares(features), 0))
        return features / deviation[:, None], deviation

    # The level is the data's mean: with this many samples the features make up for the rest.
    precision, moment = np.eye(rank), np.zeros(rank)
    for rows in reversed(chunks):
        features, deviation = whitened(rows)
        precision += features.T @ features
        moment += (data[rows] / deviation) @ features
    precision.flat[:: rank + 1] *= 1 + 1e-14
    inner = cholesky(precision, lower=True, check_finite=False)
    coefficients = cho_solve((inner, True), moment, check_finite=False)

    errors, variances = [], []
    for rows in chunks:
        if rows.start:  # the first chunk's features are still at hand
            features, deviation = whitened(rows)
        blocks = solve_triangular(inner, features.T, lower=True, check_finite=False).T.reshape(-1, width, rank)
        residuals = (data[rows] / deviation - features @ coefficients).reshape(-1, width)
        error, variance = _left_out((1 + 1e-10) * np.eye(width) - blocks @ blocks.transpose(0, 2, 1), residuals)
        errors.append(error * deviation[::width])
        variances.append(variance * deviation[::width] ** 2)
    explained = lapack.dtrtri(root, lower=True)[0]
    uncertain = solve_triangular(inner, explained, lower=True, check_finite=False)
    weights = solve_triangular(root, coefficients, lower=True, trans="T", check_finite=False)
    return _Solution(
        basis, weights, explained, uncertain, 0.0, noise[0], np.concatenate(errors), np.concatenate(variances)
    )


def _left_out(precisions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Errors and variances of values, from the samples' blocks (samples, width, width) of K^-1 and K^-1 data."""
    first = np.linalg.solve(precisions, np.eye(weights.shape[1], 1))[:, :, 0]
    return np.einsum("ij,ij->i", first, weights), np.abs(first[:, 0])


def _rounded(standardised: np.ndarray) -> np.ndarray:
    """Rounded far below what a fit resolves, so that a change of units, which moves the last digits, changes nothing.

    Otherwise those digits would reach the smallest standard deviations, which are differences of numbers near one.
    """
    return np.rint(standardised * 2.0**31) / 2.0**31


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def _chunks(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]
