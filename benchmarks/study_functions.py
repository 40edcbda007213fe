"""AutoSurrogate on values alone: its error and time beside scikit-learn's GP, and whether its claims hold.

The functions are the built-in ones, or those of a file that defines FUNCTIONS, {name: (function of (points, inputs),
distributions)}, and perhaps PEER, {name: the best peer's error}. Errors are over the output's standard deviation.
"""

import runpy
import warnings
from functools import partial

import numpy as np
from measuring import CPU, Figure, Row, cpu_seconds
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

import asvfi
from asvfi.study.functions import BUILT_IN
from asvfi.surrogates.checks import rms
from asvfi.surrogates.inputs import Inputs, design

SEEDS, MEDIAN_SEEDS, CAP = 10, 3, 10
FUNCTIONS = {
    name: (lambda X, evaluate=evaluate: evaluate(X)[0], [stats.uniform(low, high - low)] * inputs)
    for name, (evaluate, inputs, low, high) in BUILT_IN.items()
}


def scikit_learn(X, y):
    """Its predictor: a length scale for each standardised input, a noise level, and no restarts."""
    kernel = ConstantKernel() * RBF(np.full(X.shape[1], np.sqrt(X.shape[1]))) + WhiteKernel(1e-4, (1e-10, 1))
    centre, spread = X.mean(axis=0), X.std(axis=0)
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit((X - centre) / spread, y)
    return lambda points: process.predict((points - centre) / spread)


def pairs(inputs, count):
    unit = design("sobol", count, 2 * len(inputs), 12345)
    return inputs.quantiles(unit[:, 0::2]), inputs.quantiles(unit[:, 1::2])


def totals(function, first, second):
    """Jansen's estimate of the total indices."""
    values = function(first)
    changes = [function(np.where(own, second, first)) - values for own in np.eye(first.shape[1], dtype=bool)]
    return np.mean(np.square(changes), axis=1) / 2 / values.var()


def compare(name, function, distributions, small):
    """The row, and by seed the claimed over the true error and the share of total indices inside their intervals."""
    inputs, ours, theirs, claims = Inputs(distributions), [], [], []
    count, test = 400 if len(inputs) >= 100 else 200, inputs.sample("random", 2000 if small else 20_000, 999)
    truth, few = function(test), pairs(inputs, 2**13)
    many = few if small else pairs(inputs, 2**18 if len(inputs) < 50 else 2**15)
    rough, fine = totals(function, *few), totals(function, *many)
    for seed in range(1 if small else SEEDS):
        X = inputs.sample("sobol", count, seed)
        fitted, (seconds, _) = cpu_seconds(partial(asvfi.AutoSurrogate(distributions).fit, X, function(X)), 1)
        error, found = rms(fitted.predict(test) - truth), fitted.sensitivity()
        miss = found["sobol_total"] - fine
        if found.attrs["method"] == "coefficients":  # exact for the surrogate, so sampling errors cancel in this
            (candidate,), standard = fitted.candidates_, [inputs.standard(points) for points in few]
            miss = np.mean(candidate.changes(*standard) ** 2, axis=1) / 2 / candidate.values(standard[0]).var() - rough
        covered = np.mean(np.abs(miss) <= 1.96 * found["sobol_total_error"].to_numpy())
        claims.append([fitted.validation_error_ / error, covered])
        if seed < MEDIAN_SEEDS:
            predict, (peer_seconds, _) = cpu_seconds(partial(scikit_learn, X, function(X)), 1)
            ours.append([seconds, error / truth.std()])
            theirs.append([peer_seconds, rms(predict(test) - truth) / truth.std()])
    (seconds, error), size = np.median(ours, axis=0), f"{len(inputs)} inputs"
    return Row(name, size, CPU, seconds, np.nan, error, "scikit-learn", *np.median(theirs, axis=0)), np.array(claims)


def measure(small, file):
    given, gains, claims = runpy.run_path(str(file)) if file else {"FUNCTIONS": FUNCTIONS}, [], []
    for name, (function, distributions) in [*given["FUNCTIONS"].items()][: 1 if small else None]:
        row, own = compare(name, function, distributions, small)
        yield row
        for label, value in zip(("least", "median", "most"), np.quantile(own[:, 0], [0, 0.5, 1]), strict=True):
            yield Figure(f"{name}: claimed over true error, {label}", value)
        yield Figure(f"{name}: claims within a factor of two, in percent", 100 * np.mean(abs(np.log2(own[:, 0])) < 1))
        yield Figure(f"{name}: total indices inside their 95% intervals, in percent", 100 * own[:, 1].mean())
        gains.append(min(given.get("PEER", {}).get(name, row.peer_error) / row.error, CAP))
        claims += list(own[:, 0])
    yield Figure(f"Times as accurate as the best peer: geometric mean, each capped at {CAP}", stats.gmean(gains))
    yield Figure("Claims below half the true error, in percent", 100 * np.mean(np.array(claims) <= 0.5))
