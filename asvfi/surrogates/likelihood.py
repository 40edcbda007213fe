"""Hyperparameters of the Gaussian process, by maximum likelihood.

The covariance of the observations is s^2 (K + diag(noise)), with one length scale for each coordinate and
one noise level each for values and slopes. The constant mean and s^2 have closed forms, which leaves

    n/2 log(r' (K + diag(noise))^-1 r) + 1/2 log det(K + diag(noise)),    r = data - mean,

to L-BFGS-B, with its exact gradient. In a projection, the noise is what the dropped directions do.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import fmin_l_bfgs_b

from asvfi.surrogates.kernel import Gram, Observations

JITTER = 1e-13
"""The least noise, as a share of an observation's prior variance. It keeps K positive definite in floating point."""

EVIDENCE = 0.5
"""A gain in log likelihood below this is no reason to prefer other hyperparameters."""

type Starts = tuple[tuple[float, float], ...]
"""Multiples of the guessed length scales, each with a noise level. The search sets out from the likeliest."""
USUAL: Starts = ((2.5, 1e-15), (0.7, 1e-9), (1.0, 1e-2))
ROUGH: Starts = ((0.5, 1e-6), (0.25, 1e-6), (0.1, 1e-6))


class Hyperparameters(NamedTuple):
    lengths: np.ndarray
    """(dimension,)"""
    value_noise: float
    slope_noise: float

    @classmethod
    def from_logs(cls, logs: np.ndarray) -> Hyperparameters:
        natural = np.exp(logs)
        return cls(natural[:-2], natural[-2], natural[-1])

    def noise(self, observations: Observations, factored: bool = True) -> np.ndarray:
        """The noise variance (n,) of each observation, as a share of the signal variance.

        It can be smaller if the covariance of all observations is never `factored`.
        """
        floor = JITTER * (max(1.0, len(observations.axes) / 100) if factored else 0.01)
        return np.where(
            observations.axes < 0, self.value_noise, self.slope_noise
        ) + floor * observations.prior_variance(self.lengths)


def negative_log_likelihood(logs: np.ndarray, observations: Observations, data: np.ndarray) -> tuple[float, np.ndarray]:
    """The module's objective for each observation, and its gradient in `logs` (lengths, then both noises)."""
    parameters = Hyperparameters.from_logs(logs)
    count, is_value = len(data), observations.axes < 0
    gram = Gram(observations, parameters.lengths)
    noisy = gram.matrix.copy()
    noisy.flat[:: count + 1] += parameters.noise(observations)
    factor, failed = lapack.dpotrf(noisy.T, lower=True, overwrite_a=True)
    if failed:
        return 1e3, np.zeros_like(logs)
    inverse_factor = lapack.dtrtri(factor, lower=True)[0]
    white, unit = inverse_factor @ data, inverse_factor @ is_value
    white -= unit * (unit @ white) / (unit @ unit)
    misfit = white @ white + 1e-300
    solved = white @ inverse_factor * np.sqrt(count / misfit)
    weights = inverse_factor.T @ inverse_factor
    weights -= solved[:, None] * solved
    diagonal = weights.diagonal()
    noises = [parameters.value_noise * (diagonal @ is_value), parameters.slope_noise * (diagonal @ ~is_value)]
    objective = np.log(misfit) / 2 + np.log(factor.diagonal()).sum() / count
    return objective, np.concatenate([gram.pull_back(weights), noises]) / (2 * count)


def maximise(
    observations: Observations, data: np.ndarray, guess: np.ndarray, spans: np.ndarray, starts: Starts
) -> Hyperparameters:
    """The best hyperparameters for standardised `data` (n,), from length scales `guess` (dimension,).

    `spans` (dimension,) are the standard deviations of the coordinates, which bound the length scales.
    """
    lower = np.append(np.log(spans / 50), [np.log(JITTER / 100)] * 2)
    upper = np.append(np.log(np.maximum(spans, guess) * 300), [np.log(1e2)] * 2)
    search = _Search(observations, data)
    tried = (np.clip(np.log(np.append(guess * stretch, [noise, noise])), lower, upper) for stretch, noise in starts)
    start = min(tried, key=lambda logs: search.evaluate(logs)[0])
    with suppress(StopIteration):
        bounds = list(zip(lower, upper, strict=True))
        fmin_l_bfgs_b(search.objective, start, bounds=bounds, factr=1e9, maxfun=40 + 2 * min(len(guess), 20), maxls=4)
    return Hyperparameters.from_logs(search.best)


class _Search:
    """Remembers evaluations, and ends the search when several in a row gain no evidence to speak of.

    Near the noise floor the likelihood is itself noisy, and L-BFGS-B's own tests would keep it going.
    """

    def __init__(self, observations: Observations, data: np.ndarray) -> None:
        self._observations, self._data = observations, data
        self._tried: dict[bytes, tuple[float, np.ndarray]] = {}
        self._mark, self._stale = np.inf, 0

    @property
    def best(self) -> np.ndarray:
        return np.frombuffer(min(self._tried, key=lambda key: self._tried[key][0]))

    def evaluate(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        key = logs.tobytes()
        if key not in self._tried:
            self._tried[key] = negative_log_likelihood(logs, self._observations, self._data)
        return self._tried[key]

    def objective(self, logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self.evaluate(logs)
        gained = (self._mark - value) * len(self._data) > EVIDENCE
        self._mark, self._stale = (value, 0) if gained else (self._mark, self._stale + 1)
        if self._stale >= min(len(logs), 8):
            raise StopIteration
        # L-BFGS-B's first step is the gradient itself, so the scale sets that step's length.
        return 2 * value, 2 * gradient
