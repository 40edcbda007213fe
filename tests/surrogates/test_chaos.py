import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import asvfi
from asvfi.study import functions
from asvfi.study.measures import errors
from asvfi.surrogates.inputs import Inputs, design

UNIT = stats.uniform(0, 1)
TEST = np.random.default_rng(99).random((20_000, 2))
FAMILIES = [
    stats.uniform(2, 3),
    stats.loguniform(0.01, 10),
    stats.beta(0.5, 3, loc=1, scale=2),
    stats.norm(-4, 2),
    stats.gamma(2.5, scale=3),
    stats.lognorm(0.3, scale=2),
    stats.truncnorm(-1, 2, loc=3),
]


def nrmsd(surrogate, function):
    return errors(function(TEST)[0], surrogate.predict(TEST))["nrmsd"]


def test_genz_oscillatory():
    misses = []
    for seed in range(20):
        X = np.random.default_rng(seed).random((100, 2))
        chaos = asvfi.ProjectedChaos(inputs=[UNIT] * 2, order=10).fit(X, *functions.genz_oscillatory(X))
        assert len(chaos.coefficients_) == 11
        found = chaos.sensitivity()
        indices = [*found["sobol_first"].values, found["sobol_second"].values[0, 1], *found["sobol_total"].values]
        misses.append(
            [
                abs(found["mean"] + 0.0162558),
                np.abs(np.subtract(indices, [0.0681394, 0.0681394, 0.8637212, 0.9318606, 0.9318606])).max(),
                np.abs(found["mean_derivative"] + 0.2747655).max(),
                nrmsd(chaos, functions.genz_oscillatory),
            ]
        )
    np.testing.assert_array_less(np.median(misses, axis=0), [1e-3, 1e-3, 3e-3, 4.7e-4])


@pytest.mark.parametrize(
    ("options", "with_gradients"),
    [({}, True), ({}, False), ({"order": 12, "solver": "sparse"}, False), ({"order": 10}, True)],
)
def test_ishigami(options, with_gradients):
    X = np.random.default_rng(0).uniform(-np.pi, np.pi, (200, 3))
    chaos = asvfi.ProjectedChaos([stats.uniform(-np.pi, 2 * np.pi)] * 3, **options)
    found = chaos.fit(X, *functions.ishigami(X)[: 1 + with_gradients]).sensitivity()
    assert chaos.n_components_ == 3
    np.testing.assert_allclose(found["sobol_first"], [0.3139, 0.4424, 0], atol=1e-3)
    np.testing.assert_allclose(found["sobol_second"], [[0, 0, 0.2437], [0, 0, 0], [0.2437, 0, 0]], atol=1e-3)
    np.testing.assert_allclose(found["sobol_total"], [0.5576, 0.4424, 0.2437], atol=1e-3)


def test_sampled_indices_match_the_closed_form_within_their_errors():
    c = functions.RATES
    X = np.random.default_rng(0).uniform(-1, 1, (60, 10))
    found = asvfi.ProjectedChaos([stats.uniform(-1, 2)] * 10).fit(X, *functions.exponential(c, X)).sensitivity()
    means = np.sinh(c) / c
    excess = np.sinh(2 * c) / (2 * c) / means**2 - 1
    whole = np.prod(1 + excess) - 1
    expected = {
        "mean": means.prod(),
        "variance": means.prod() ** 2 * whole,
        "sobol_first": excess / whole,
        "sobol_second": (np.outer(excess, excess) - np.diag(excess**2)) / whole,
        "sobol_total": excess / (1 + excess) * (whole + 1) / whole,
        "mean_derivative": c * means.prod(),
    }
    assert found.attrs["method"] == "sampling"
    for name, value in expected.items():
        assert found[f"{name}_error"].max() < 3e-4
        assert (np.abs(found[name] - value) <= 6 * found[f"{name}_error"] + 1e-12).all(), name


@pytest.mark.parametrize("distribution", FAMILIES, ids=lambda d: d.dist.name)
def test_every_family_gives_results_in_its_own_units(distribution):
    logarithmic = distribution.dist.name.startswith("log")

    def f(x):
        return np.log(x) ** 2 if logarithmic else x**2

    def slope(x):
        return 2 * np.log(x) / x if logarithmic else 2 * x

    X = Inputs([distribution, UNIT]).sample("latin_hypercube", 40, 0)
    G = np.column_stack([slope(X[:, 0]), np.full(40, 5.0)])
    found = asvfi.ProjectedChaos([distribution, UNIT]).fit(X, f(X[:, 0]) + 5 * X[:, 1], G).sensitivity()
    mean = distribution.expect(f)
    variance = distribution.expect(lambda x: (f(x) - mean) ** 2)
    assert float(found["mean"]) == pytest.approx(mean + 2.5, rel=1e-6)
    np.testing.assert_allclose(found["sobol_first"], np.array([variance, 25 / 12]) / (variance + 25 / 12), rtol=1e-5)
    np.testing.assert_allclose(found["mean_derivative"], [distribution.expect(slope), 5], rtol=1e-5)


def test_the_density_of_a_sum_of_normals():
    X = np.random.default_rng(0).normal(size=(20, 2))
    found = asvfi.ProjectedChaos([stats.norm()] * 2).fit(X, X @ [3, -4] + 1).density()
    np.testing.assert_allclose(found["density"], stats.norm(1, 5).pdf(found["value"]), atol=3e-3)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(0, 100), st.sampled_from(["least_squares", "sparse"]))
def test_polynomials_are_recovered_with_their_gradients(inputs, degree, seed, solver):
    rng = np.random.default_rng(seed)
    X, (a, b) = rng.random((70, inputs)), rng.normal(size=(2, inputs))
    y, G = (X @ a) ** degree + X @ b, np.outer(degree * (X @ a) ** (degree - 1), a) + b
    chaos = asvfi.ProjectedChaos([UNIT] * inputs, solver=solver).fit(X[:50], y[:50], G[:50])
    np.testing.assert_allclose(chaos.predict(X[50:]), y[50:], atol=1e-6)
    np.testing.assert_allclose(chaos.gradient(X[50:]), G[50:], atol=1e-5)


def test_an_inexact_fit_does_not_run_away_in_the_tails():
    X, w = np.random.default_rng(0).uniform(-1, 1, (20_300, 20)), np.linspace(1, 0.1, 20)
    y, G = np.sin(X @ w) + 0.05 * np.sum(X**2, axis=1), np.outer(np.cos(X @ w), w) + 0.1 * X
    chaos = asvfi.ProjectedChaos([stats.uniform(-1, 2)] * 20).fit(X[:300], y[:300], G[:300])
    assert errors(y[300:], chaos.predict(X[300:]))["unexplained"] < 0.05


@pytest.mark.parametrize("seed", range(20))
def test_adaptive_chaos_meets_its_tolerance_within_142_runs(seed):
    runs = []

    def function(X):
        runs.extend(X)
        return functions.genz_oscillatory(X)[0]

    chaos = asvfi.AdaptiveChaos([UNIT] * 2, random_state=seed).fit_function(function)
    assert len(runs) == chaos.n_runs_ <= 142
    assert nrmsd(chaos, functions.genz_oscillatory) <= 1e-3


@pytest.mark.parametrize("gradient", ["central", None, lambda X: functions.ishigami(X)[1]])
def test_adaptive_chaos_grows_its_projection(gradient):
    chaos = asvfi.AdaptiveChaos([stats.uniform(-np.pi, 2 * np.pi)] * 3)
    chaos.fit_function(lambda X: functions.ishigami(X)[0], gradient)
    np.testing.assert_allclose(chaos.sensitivity()["sobol_first"], [0.3139, 0.4424, 0], atol=1e-3)


def test_running_out_of_runs_raises_and_keeps_the_fit():
    with pytest.raises(asvfi.ToleranceError, match="after 90 runs") as raised:
        asvfi.AdaptiveChaos([UNIT] * 2, max_runs=90).fit_function(lambda X: functions.discontinuous(X)[0])
    assert len(raised.value.surrogate.samples_.values) == (90 - 9) / 3


@pytest.mark.parametrize("with_gradients", [True, False])
def test_multi_element_halves_pygpcs_error(with_gradients):
    X = np.random.default_rng(0).random((2000, 2))
    chaos = asvfi.MultiElementChaos([UNIT] * 2).fit(X, *functions.discontinuous(X)[: 1 + with_gradients])
    assert [len(expansion.directions) for expansion in chaos.expansions_] == [1, 1]
    assert nrmsd(chaos, functions.discontinuous) <= 0.024 / 2
    truth = functions.discontinuous(design("sobol", 2**16, 2, 5))[0]
    found = chaos.sensitivity()
    np.testing.assert_allclose([found["mean"], found["variance"]], [truth.mean(), truth.var()], rtol=1e-3)


@pytest.mark.parametrize(
    ("function", "regions"),
    [
        (lambda X: functions.discontinuous(X)[0], 2),
        (lambda X: np.where((X < 0.5).all(axis=1), np.exp(X @ [2, 1]), 0), 2),
        (lambda X: np.where(np.sum((X - 0.5) ** 2, axis=1) < 0.1, 3 + np.sin(3 * X[:, 0]), X[:, 1] ** 2), 2),
        (lambda X: np.sin(X @ [1, 2]) + 2 * np.floor(3 * X[:, 0]), 3),
        (lambda X: np.sin(4 * X[:, 0]) * X[:, 1], 1),
    ],
    ids=["line", "corner", "circle", "steps", "smooth"],
)
@pytest.mark.slow
def test_adaptive_multi_element_finds_the_regions(function, regions):
    chaos = asvfi.AdaptiveMultiElementChaos([UNIT] * 2).fit_function(function)
    assert chaos.n_regions_ == regions
    assert nrmsd(chaos, lambda X: [function(X)]) <= min(chaos.tolerance, 3 * chaos.error_)


@pytest.mark.parametrize("kind", ["random", "latin_hypercube", "sobol"])
def test_designs_follow_the_distributions(kind):
    X = Inputs(FAMILIES).sample(kind, 500, 0)
    assert min(stats.kstest(column, d.cdf).pvalue for column, d in zip(X.T, FAMILIES, strict=True)) > 1e-3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"inputs": [stats.uniform(0, 0.5)] * 2}, "outside its distribution's support"),
        ({"inputs": [UNIT] * 3}, r"shape \(samples, 3\)"),
        ({"inputs": [UNIT, stats.norm]}, "input 1 must be a frozen"),
        ({"inputs": [UNIT, stats.norm(0, -1)]}, "bad parameters"),
        ({"inputs": UNIT}, "must be a list"),
        ({"order": 10_000}, "order must be"),
        ({"solver": "lasso"}, "solver must be"),
        ({"order": 9, "solver": "least_squares", "n_components": 2}, "cannot determine the 55 terms"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(asvfi.InputError, match=cause):
        asvfi.ProjectedChaos(**{"inputs": [UNIT] * 2} | options).fit(TEST[:20], TEST[:20, 0])
