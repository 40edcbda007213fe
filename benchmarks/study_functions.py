"""AutoSurrogate on a file of test functions: its error and time beside the peers', and whether its claims hold.

.venv/bin/python benchmarks/study_functions.py FILE [NAME...]

FILE defines FUNCTIONS, {name: (function of (points, inputs), distributions)}, and PEER, {name: the best peer's error}.
"""

import runpy
import sys
import time
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from threadpoolctl import threadpool_limits

import asvfi
from asvfi.surrogates.checks import rms
from asvfi.surrogates.inputs import Inputs, design

SEEDS, MEDIAN_SEEDS, CAP = 10, 3, 10


def timed(fit, *data):
    started = time.process_time()
    return fit(*data), time.process_time() - started


def scikit_learn(X, y):
    """A length scale for each standardised input, a noise level, and no restarts."""
    kernel = ConstantKernel() * RBF(np.full(X.shape[1], np.sqrt(X.shape[1]))) + WhiteKernel(1e-4, (1e-10, 1))
    with warnings.catch_warnings(action="ignore"):
        return GaussianProcessRegressor(kernel, normalize_y=True).fit((X - X.mean(axis=0)) / X.std(axis=0), y)


def pairs(inputs, count):
    unit = design("sobol", count, 2 * len(inputs), 12345)
    return inputs.quantiles(unit[:, 0::2]), inputs.quantiles(unit[:, 1::2])


def totals(function, first, second):
    """Jansen's estimate of the total indices."""
    values = function(first)
    changes = [function(np.where(own, second, first)) - values for own in np.eye(first.shape[1], dtype=bool)]
    return np.mean(np.square(changes), axis=1) / 2 / values.var()


def measure(function, distributions):
    """Rows of: error over the spread, seconds, claimed over true error, and the share of indices covered."""
    inputs, rows = Inputs(distributions), []
    count, test = 400 if len(inputs) >= 100 else 200, inputs.sample("random", 20_000, 999)
    truth, few = function(test), pairs(inputs, 2**13)
    rough, fine = totals(function, *few), totals(function, *pairs(inputs, 2**18 if len(inputs) < 50 else 2**15))
    for seed in range(SEEDS):
        X = inputs.sample("sobol", count, seed)
        fitted, seconds = timed(asvfi.AutoSurrogate(distributions).fit, X, function(X))
        error, found = rms(fitted.predict(test) - truth), fitted.sensitivity()
        miss = found["sobol_total"] - fine
        if found.attrs["method"] == "coefficients":  # exact for the surrogate, so sampling errors cancel in this
            (candidate,), standard = fitted.candidates_, [inputs.standard(points) for points in few]
            miss = np.mean(candidate.changes(*standard) ** 2, axis=1) / 2 / candidate.values(standard[0]).var() - rough
        covered = np.mean(np.abs(miss) <= 1.96 * found["sobol_total_error"].to_numpy())
        rows.append([error / truth.std(), seconds, fitted.validation_error_ / error, covered])
    return np.array(rows), timed(scikit_learn, X, function(X))[1]


def main(file, *names):
    given, results = runpy.run_path(file), []
    print("| Function | Error | Best peer's | Seconds | scikit-learn's | Claimed / true error | Within 2 | Covered |")
    for name in names or given["FUNCTIONS"]:
        rows, theirs = measure(*given["FUNCTIONS"][name])
        error, seconds, ratios = np.median(rows[:MEDIAN_SEEDS, 0]), np.median(rows[:, 1]), rows[:, 2]
        honest, peer = np.mean((ratios > 0.5) & (ratios < 2)), given["PEER"][name]
        results.append(
            [np.log(min(peer / error, CAP)), seconds, theirs, honest, np.mean(ratios <= 0.5), rows[:, 3].mean()]
        )
        print(
            f"| `{name}` | {error:.1e} | {peer:.1e} | {seconds:.2f} | {theirs:.2f} | {np.median(ratios):.2f} "
            f"({ratios.min():.2f} to {ratios.max():.1f}) | {honest:.0%} | {rows[:, 3].mean():.0%} |",
            flush=True,
        )
    gain, seconds, theirs, honest, low, covered = np.mean(results, axis=0)
    print(
        f"{np.exp(gain):.1f} times as accurate; {seconds:.2f} s a fit against {theirs:.2f} s; claims within a factor "
        f"of two {honest:.0%}, too low {low:.0%}; indices covered {covered:.1%}"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
