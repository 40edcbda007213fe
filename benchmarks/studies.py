"""Surrogates beside scikit-learn, SMT and pygpc, and whole studies by size: the rows of the group `study_runs`."""

import inspect
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
from measuring import Row, allocated, timed
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import asvfi
from asvfi.config.study import StudyConfig
from asvfi.parallel import World
from asvfi.study import directions, fitting, functions, measures, sampling
from asvfi.study.functions import BUILT_IN
from asvfi.study.measures import errors
from asvfi.study.runner import Journal

UNIT = stats.uniform(0, 1)
TENFOLD = [((2000, 10), (20_000, 10)), ((2000, 10), (2000, 100)), ((200, 100), (200, 1000))]
"""Pairs of (samples, inputs), the second with ten times the one or the other."""


def scikit_learn(X, y, G, dimension, test):
    """The notebook recipe: an SVD, then a GP on the values. It is told the dimension; None is no reduction."""
    W = np.eye(X.shape[1]) if dimension is None else np.linalg.svd(G, full_matrices=False)[2][:dimension]
    with warnings.catch_warnings(action="ignore"):
        process = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(len(W))), normalize_y=True).fit(X @ W.T, y)
    return process.predict(test @ W.T)


def row(job, size, ours, error, peer=None, theirs=None, seeds=1):
    """Median seconds and error. `ours` takes a seed, and `error` its result and that seed. `theirs` gives both."""
    results = [timed(partial(ours, seed)) for seed in range(seeds)]
    seconds, own_error = np.median([(took, error(result, seed)) for seed, (result, took) in enumerate(results)], axis=0)
    peak = allocated(partial(ours, 0))
    peer_seconds, peer_error = np.median([theirs(seed) for seed in range(seeds)], axis=0) if theirs else (np.nan,) * 2
    return Row(job, size, "python", seconds, peak, own_error, peer or "", peer_seconds, peer_error)


def draw(function, count, seed):
    """Training points, their values and gradients, then 1,000 test points and their values."""
    points = np.random.default_rng(seed).uniform(function.low, function.high, (count + 1000, function.inputs))
    values, gradients = function.evaluate(points)
    return points[:count], values[:count], gradients[:count], points[count:], values[count:]


def process_row(name, count, seeds, dimension, measure="relative_rmse", smt=False):
    data = [draw(BUILT_IN[name], count, seed) for seed in range(seeds)]

    def ours(seed):
        X, y, G, test, _ = data[seed]
        return (asvfi.ASGP().fit(X, y, G) if dimension else asvfi.GaussianProcess().fit(X, y)).predict(test)

    def error(fit, seed):
        return errors(data[seed][-1], fit)[measure]

    def theirs(seed):
        X, y, G, test, _ = data[seed]
        fit, seconds = (
            peers.call("gekpls", X, y, G, test) if smt else timed(lambda: scikit_learn(X, y, G, dimension, test))
        )
        return seconds, error(fit, seed)

    job = f"{'ASGP' if dimension else 'GP on values'}, {name}, {measure}"
    peer = "SMT GEKPLS" if smt else "scikit-learn"
    return row(job, f"{count} samples", ours, error, peer, theirs, seeds)


def processes():
    """Fit, and predict at 1,000 points."""
    for count in (4, 8, 16, 32):
        yield process_row("exponential_2", count, 20, 1)
    yield process_row("exponential_10", 300, 3, 1)
    yield process_row("exponential_50", 100, 3, 1)
    yield process_row("exponential_50", 100, 1, 1, smt=True)
    for count, seeds in ((100, 3), (250, 3), (1000, 1)):
        yield process_row("three_directions", count, seeds, 3, "max_error")
    yield process_row("exponential_2", 32, 20, None)
    yield process_row("exponential_10", 300, 3, None)


def _test_points(inputs):
    return np.random.default_rng(99).random((20_000, inputs))


def held_out(function, inputs):
    test = _test_points(inputs)
    return lambda surrogate, _: errors(function(test)[0], surrogate.predict(test))["nrmsd"]


def pygpc(algorithm, function, inputs, seed, scale=1.0, **options):
    """pygpc's seconds, held-out error and runs, on one of the built-in functions."""
    test, source = _test_points(inputs), inspect.getsource(functions)
    (fit, runs), seconds = peers.call("chaos", algorithm, source, function.__name__, test, seed, scale, **options)
    return seconds, errors(function(scale * test)[0], fit)["nrmsd"], runs


def static_row(inputs, seeds):
    """Genz's function, with its frequency scaled so that the phase has the spread that it has at two inputs."""
    scale = np.sqrt(2 / inputs)

    def function(X):
        values, gradients = functions.genz_oscillatory(scale * X)
        return values, scale * gradients

    def ours(seed):
        X = np.random.default_rng(seed).random((100, inputs))
        chaos = asvfi.ProjectedChaos([UNIT] * inputs, order=10).fit(X, *function(X))
        chaos.sensitivity()
        return chaos

    def theirs(seed):
        options = {"order": [10], "order_max": 10, "n_grid": 100, "eps": 1e9}
        return pygpc(
            "StaticProjection", functions.genz_oscillatory, inputs, seed, scale, sensitivities=True, **options
        )[:2]

    job = "chaos of order 10 and sensitivities, genz_oscillatory, nrmsd"
    return row(job, f"{inputs} inputs", ours, held_out(function, inputs), "pygpc", theirs, seeds)


def chaos():
    """pygpc runs the function itself, which takes no measurable time."""
    yield static_row(2, 20)
    yield static_row(10, 3)
    yield static_row(30, 1)

    def adaptive(form, function):
        return lambda seed: form([UNIT] * 2, random_state=seed).fit_function(lambda X: function(X)[0])

    def static(seed):
        X = np.random.default_rng(seed).random((2000, 2))
        return asvfi.MultiElementChaos([UNIT] * 2).fit(X, *jump(X))

    genz, jump = functions.genz_oscillatory, functions.discontinuous
    growing = {"order_start": 2, "order_end": 15, "eps": 1e-3, "n_grid_gradient": 10, "adaptive_sampling": False}
    classifier = {"classifier": "learning", "classifier_options": None}
    cases = [
        ("adaptive chaos", genz, adaptive(asvfi.AdaptiveChaos, genz), "RegAdaptiveProjection", growing),
        (
            "multi-element chaos",
            jump,
            static,
            "MEStaticProjection",
            {"order": [3, 3], "order_max": 3, "n_grid": 2000, "eps": 1e9} | classifier,
        ),
        (
            "adaptive multi-element chaos",
            jump,
            adaptive(asvfi.AdaptiveMultiElementChaos, jump),
            "MERegAdaptiveProjection",
            growing | classifier | {"eps": 0.75, "projection": True, "n_samples_discontinuity": 12, "n_grid_init": 50},
        ),
    ]
    for job, function, ours, algorithm, options in cases:
        seconds, error, runs = pygpc(algorithm, function, 2, 0, **options)
        size = f"{getattr(ours(0), 'n_runs_', 6000)} runs, the peer {runs}"
        result = row(f"{job}, {function.__name__}, nrmsd", size, ours, held_out(function, 2))
        yield replace(result, peer="pygpc", peer_seconds=seconds, peer_error=error)


def study_row(samples, inputs):
    bound = float(inputs**-0.5)
    study = StudyConfig(
        function="genz_oscillatory",
        inputs={f"x1..x{inputs}": {"low": -bound, "high": bound}},
        samples=samples,
        surrogates=["asgp", "chaos", "auto"],
    )

    def ours(seed):
        with TemporaryDirectory() as folder:
            journal = Journal(Path(folder), "key", 0)
            runs = sampling.run(study, seed, sampling.design(study, seed), World(), journal, lambda _: None)
        found = directions.estimate(study, seed, runs)
        return measures.measure(study, seed, runs, found, fitting.fit(study, runs, found))

    size = f"{samples} samples, {inputs} inputs"
    return row("study from design to errors, nrmsd", size, ours, lambda result, _: float(result["nrmsd"].max()))
