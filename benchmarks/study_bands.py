"""The coverage of the 95% band, and its median half-width over the RMS error, at 1,000 held-out points."""

from itertools import product

import numpy as np
from measuring import Figure
from studies import draw

import asvfi
from asvfi.study.functions import BUILT_IN
from asvfi.surrogates.checks import rms


def bands(estimator, with_gradients, functions, counts):
    """Coverage and width, for each function at each size."""
    for function, (seed, count) in product(functions, enumerate(counts)):
        X, y, G, test, truth = draw(function, count, seed)
        mean, std = estimator().fit(X, y, G if with_gradients else None).predict(test, return_std=True)
        yield np.mean(abs(mean - truth) <= 1.96 * std), 1.96 * np.median(std) / rms(mean - truth)


def measure(small):
    cases = ([BUILT_IN["exponential_2"]], [60]) if small else (BUILT_IN.values(), [60, 100, 200])
    for estimator, with_gradients in product((asvfi.ASGP, asvfi.GaussianProcess), (True, False)):
        coverage, width = np.transpose(list(bands(estimator, with_gradients, *cases)))
        name = f"{estimator.__name__} {'with' if with_gradients else 'without'} gradients"
        yield Figure(f"{name}: coverage, in percent", 100 * coverage.mean(), at_least=95)
        yield Figure(f"{name}: least coverage of a case", 100 * coverage.min())
        yield Figure(f"{name}: median half-width over the RMS error", np.median(width))
        yield Figure(f"{name}: its most in a case", width.max())
