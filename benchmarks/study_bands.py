"""The coverage of the 95% band, and its median half-width over the RMS error, at 1,000 held-out points.

.venv/bin/python benchmarks/study_bands.py
"""

from itertools import product

import numpy as np
from studies import draw
from threadpoolctl import threadpool_limits

import asvfi
from asvfi.study.functions import BUILT_IN
from asvfi.surrogates.checks import rms


def bands(estimator, with_gradients):
    """Coverage and width, for each built-in function at each size."""
    for function, (seed, count) in product(BUILT_IN.values(), enumerate((60, 100, 200))):
        X, y, G, test, truth = draw(function, count, seed)
        mean, std = estimator().fit(X, y, G if with_gradients else None).predict(test, return_std=True)
        yield np.mean(abs(mean - truth) <= 1.96 * std), 1.96 * np.median(std) / rms(mean - truth)


if __name__ == "__main__":
    for estimator, with_gradients in product((asvfi.ASGP, asvfi.GaussianProcess), (True, False)):
        with threadpool_limits(1):
            coverage, width = np.transpose(list(bands(estimator, with_gradients)))
        print(
            f"{estimator.__name__} {'with' if with_gradients else 'without'} gradients: coverage "
            f"{coverage.mean():.1%} (least {coverage.min():.0%}), half-width {np.median(width):.1f} "
            f"(most {width.max():.1f}) times the RMS error"
        )
