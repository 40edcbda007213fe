"""A whole solve of the growth model at 10 sectors and sigma 0, beside the recipe of Scheidegger and Bilionis (2019).

The recipe is written from its description: states uniform on the box, one IPOPT solve a state, one linear active
direction, a scikit-learn GP along it, and plain value function iteration. Both answers are measured against a second
solve of ours from another seed, on fresh uniform states, which suit the recipe best.
"""

import time
import warnings

import casadi
import numpy as np
from growth_peer import Growth, Ipopt
from measuring import Figure, Row, allocated, timed
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from steps import without_shocks

import asvfi

SECTORS, STATES = 10, 100
LEAST_LENGTH = 5.0
"""With a shorter length scale, or no linear trend, the maximiser runs off to where the GP returns to its mean."""
TOLERANCE = 1e-4
"""The recipe stops when a sweep changes no value by more than this share of their range."""


def _uniform(bellman, seed):
    axis = bellman.box.own[0]
    return np.random.default_rng(seed).uniform(axis.low, axis.high, (STATES, SECTORS))


def _posterior_mean(capital, weights):
    offsets = np.cumsum([0, SECTORS, STATES, STATES, 3]).tolist()
    direction, centres, coefficients, scalars = casadi.vertsplit(weights, offsets)
    (length, slope, level), feature = casadi.vertsplit(scalars), casadi.dot(direction, capital)
    return level + slope * feature + casadi.dot(coefficients, casadi.exp(-(((feature - centres) / length) ** 2) / 2))


def _fit(kernel, capital, values, gradients):
    """The fitted kernel, from which the next fit starts, and the weights of `_posterior_mean`."""
    direction = np.linalg.svd(gradients, full_matrices=False)[2][0]
    centres, spread = capital @ direction, values.std()
    trend = np.polyfit(centres, values, 1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        process = GaussianProcessRegressor(kernel).fit(centres[:, None], (values - np.polyval(trend, centres)) / spread)
    signal = process.kernel_.k1
    coefficients = spread * signal.k1.constant_value * process.alpha_
    return process.kernel_, np.concatenate([direction, centres, coefficients, [signal.k2.length_scale], trend])


def published_recipe(bellman, most_seconds):
    """The policy, as a function from capital to next capital, the sweeps made and the last one's change."""
    deadline, growth, axis = time.perf_counter() + most_seconds, Growth(bellman.model), bellman.box.own[0]
    capital = _uniform(bellman, seed=0)
    ipopt = Ipopt(growth, _posterior_mean, SECTORS + 2 * STATES + 3, (axis.low, axis.high))
    values, gradients = growth.first_guess(capital).sum(axis=1), growth.first_guess(capital + 1e-20j).imag / 1e-20
    kernel = ConstantKernel() * RBF(LEAST_LENGTH, (LEAST_LENGTH, 1e3)) + WhiteKernel(1e-2)
    answers, sweeps, change = None, 0, np.inf
    while change > TOLERANCE and time.perf_counter() < deadline:
        kernel, weights = _fit(kernel, capital, values, gradients)
        answers = ipopt.sweep(capital, weights, answers)
        before, values, gradients = values, ipopt.values(answers), ipopt.gradients(answers)
        sweeps, change = sweeps + 1, np.abs(values - before).max() / np.ptp(values)
    return lambda at: ipopt.next_capital(ipopt.sweep(at, weights)), sweeps, change


def measure(small):
    def ours(seed=0):
        solution = asvfi.solve(sectors=SECTORS, parameters={"sigma": 0.0}, seed=seed)
        return lambda at: solution.policy(capital=at)["next_capital"].values

    bellman, cap = without_shocks(SECTORS), 3 if small else 40
    test = _uniform(bellman, seed=1)
    reference = ours(seed=1)(test)
    policy, seconds = timed(ours)
    (their_policy, sweeps, change), their_seconds = timed(lambda: published_recipe(bellman, cap))
    error, their_error = (np.abs(found(test) / reference - 1).mean() for found in (policy, their_policy))
    job = "`asvfi.solve`, sigma 0, mean relative gap in next capital to our solve from another seed"
    peer = "published recipe" if change <= TOLERANCE else f"published recipe, stopped unsettled at {cap} s"
    yield Row(job, f"{SECTORS} sectors", "python", seconds, allocated(ours), error, peer, their_seconds, their_error)
    yield Figure("Sweeps of the recipe", sweeps)
    yield Figure("Largest change in its last sweep, over the range of the values", change)
