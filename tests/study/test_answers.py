"""Functions and tables as analysts bring them, each with a known answer, under default settings."""

from itertools import product

import netCDF4
import numpy as np
import pytest
from scipy import stats

from asvfi import InputError
from asvfi.surrogates import stored
from tests.marks import slow_but

seeds = pytest.mark.parametrize("seed", slow_but(range(5), 0))
seeds_and_differences = pytest.mark.parametrize(
    ("seed", "gradients"), slow_but([*product(range(5), ["auto"]), (0, "forward")], (0, "auto"), (0, "forward"))
)
UNIT, CENTRED = {"low": 0, "high": 1}, {"low": -1, "high": 1}
PISTON = """M, S, V0, k, P, Ta, T0 = x
    A = P * S + 19.62 * M - k * V0 / S
    V = S / (2 * k) * (np.sqrt(A * A + 4 * k * P * V0 * Ta / T0) - A)
    return 2 * np.pi * np.sqrt(M / (k + S * S * P * V0 * Ta / (T0 * V * V)))"""
RANGES = (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)


@seeds
def test_a_bounded_function_of_an_unbounded_input(steps, seed):
    inputs = {"x": {"distribution": "gamma", "shape": 2, "scale": 1}}
    result = steps.finish(seed, function=steps.function("return x[0] / (1 + x[0])"), inputs=inputs)
    assert result["status"] == "ok"
    np.testing.assert_allclose([result["mean"][0], result["variance"][0]], [0.596347, 0.029762], atol=2e-5)
    chaos = stored.unbundle(steps.fits, "y", "chaos").sensitivity()
    np.testing.assert_allclose([chaos["mean"], chaos["variance"]], [0.596347, 0.029762], atol=5e-3)
    assert abs(chaos["mean"] - 0.596347) < 2 * chaos["mean_error"]


@seeds_and_differences
def test_a_step_has_its_share_of_the_variance(steps, seed, gradients):
    function = steps.function("return x[0] + 0.5 * x[1] ** 2 + 0.2 * (x[2] > 0.5)")
    result = steps.finish(seed, function=function, inputs={"x1..x3": UNIT}, gradients=gradients).isel(output=0)
    parts = np.array([1 / 12, 1 / 45, 1 / 100])
    np.testing.assert_allclose(result["sobol_total"], parts / parts.sum(), atol=1e-4)
    chaos = stored.unbundle(steps.fits, "y", "chaos").sensitivity()
    np.testing.assert_allclose(chaos["sobol_total"], parts / parts.sum(), atol=0.02)
    assert gradients == "forward" or result["dimension"] == 3


@seeds_and_differences
@pytest.mark.parametrize("rounded", ["float(f'{y:.6g}')", "np.float32(y)"], ids=["six digits", "float32"])
def test_rounding_adds_no_direction(steps, seed, gradients, rounded):
    weights = np.array([0.3, 0.7, 0.05, 0, 0])
    function = steps.function(f"y = np.exp(x @ {weights.tolist()}); return {rounded}")
    result = steps.finish(seed, function=function, inputs={"x1..x5": CENTRED}, gradients=gradients).isel(output=0)
    assert "along 1 of 5" in result["verdict"].item()
    np.testing.assert_allclose(result["weight"][0], weights / np.linalg.norm(weights), atol=2e-3)
    excess = weights[:3] / np.tanh(weights[:3]) - 1
    total = excess / (1 + excess) / (1 - 1 / np.prod(1 + excess))
    np.testing.assert_allclose(result["sobol_total"][:3], total, rtol=2e-3)


@seeds_and_differences
def test_noise_leaves_the_activity_scores_as_they_are(steps, seed, gradients):
    inputs = {f"x{k}": {"low": low, "high": high} for k, (low, high) in enumerate(RANGES)}
    keys = {"inputs": inputs, "test_samples": 10}
    exact = steps.runs(seed, function=steps.function(PISTON), gradients="forward", **keys)[1]["gradient"][:, 0]
    scores = np.mean((exact * np.ptp(RANGES, axis=1) / 2) ** 2, axis=0)
    noisy = steps.function(PISTON + " + 1e-5 * rng.normal()", f"rng = np.random.default_rng({seed})")
    found = steps.start(seed, function=noisy, gradients=gradients, **keys)[2]
    np.testing.assert_allclose(found["activity_score"][0], scores, rtol=0.05, atol=1e-4)


@seeds
def test_a_table_of_dependent_inputs_has_its_own_variance(steps, seed):
    a, u, c = np.random.default_rng(seed).uniform(-1, 1, (3, 300))
    b = 0.9 * a + 0.1 * u
    y = a - b + 0.2 * c
    result = steps.table(np.column_stack([a, b, c]), y)
    np.testing.assert_allclose([result["mean"], result["variance"]], [y.mean(), y.var()], atol=1e-9)
    assert "sobol_total" not in result
    assert "Shapley" in result["verdict"].item()
    # In sixths of the variance: c has 4, a alone explains 1, b alone 64 / 82, and both together 2.
    exact = np.array([(1 + 2 - 64 / 82) / 2, (64 / 82 + 2 - 1) / 2, 4]) / 6
    assert (abs(result["shapley"] - exact) < 3 * result["shapley_error"]).all()
    assert result["shapley_error"].max() < 0.05


@seeds
def test_a_skewed_column_keeps_its_own_distribution(steps, seed):
    X = np.column_stack([stats.lognorm(0.6).rvs(300, seed), np.random.default_rng(seed + 9).random(300)])
    y = X @ [1, 2]
    result = steps.table(X, y, surrogates="auto")
    np.testing.assert_allclose([result["mean"], result["variance"]], [y.mean(), y.var()], rtol=0.2)


@seeds
def test_thirty_rows_show_two_directions(steps, seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (30, 3))
    assert "along 2 of 3" in steps.table(X, X[:, 0] ** 2 + X[:, 1])["verdict"].item()


def test_a_factorial_is_accurate_only_if_its_levels_are_all_there_are(steps):
    X = np.array(list(product([-1.0, 0, 1], repeat=4)))
    y = np.sin(3 * X[:, 0]) * np.exp(X[:, 1]) + X[:, 3]
    result = steps.table(X, y)
    assert result["status"] == "inaccurate"
    assert "three levels of a, b, c, d" in result["verdict"].item()
    assert min(result["validation_error"].min(), result["rmse"].min()) >= 0.999 * y.std()
    result = steps.table(X, y, inputs={name: {"distribution": "discrete", "values": [-1, 0, 1]} for name in "abcd"})
    assert result["status"] == "ok"
    np.testing.assert_allclose(result["variance"], y.var())


@pytest.mark.parametrize("kind", ["f8", "f4", "i4"])
def test_unwritten_cells_are_failed_runs(steps, kind):
    with netCDF4.Dataset("runs.nc", "w") as file:
        file.createDimension("run", 30)
        file.createVariable("a", "f8", "run")[:] = np.arange(30)
        file.createVariable("y", kind, "run")[:28] = 2 * np.arange(28)
    result = steps.finish(table="runs.nc", inputs=["a"], outputs="y")
    assert result["status"] == "failed_runs"
    assert list(result["failure_message"]) == ["index 28 lacks a result", "index 29 lacks a result"]
    np.testing.assert_allclose(result["mean"], 29)


def test_any_distribution_of_scipy_and_discrete_inputs(steps):
    inputs = {
        "life": {"distribution": "weibull_min", "c": 1.5, "scale": 2},
        "count": {"distribution": "poisson", "mu": 3},
        "mode": {"distribution": "discrete", "values": [1, 2, 5], "probabilities": [0.5, 0.3, 0.2]},
        "error": {"distribution": "t", "df": 5},
        "wild": {"distribution": "cauchy"},
    }
    function = steps.function("return x[0] + x[1] + np.log(x[2]) + x[3] + np.arctan(x[4])")
    result = steps.finish(function=function, inputs=inputs).isel(output=0)
    logs = stats.rv_discrete(values=(np.log([1, 2, 5]), [0.5, 0.3, 0.2]))
    parts = np.array([stats.weibull_min(1.5, scale=2).var(), 3, logs.var(), 5 / 3, np.pi**2 / 12])
    assert result["status"] == "ok"
    assert set(result["x"].sel(input="mode").values) == {1, 2, 5}
    np.testing.assert_allclose(result["sobol_total"], parts / parts.sum(), atol=0.01)


def test_declared_correlation_gives_shapley_effects(steps):
    inputs = {"a": (normal := {"distribution": "normal", "mean": 0, "sd": 1}), "b": normal}
    keys = {"function": steps.function("return x[0] + 2 * x[1]"), "inputs": inputs, "samples": 40}
    result = steps.finish(**keys, correlation={"a": {"b": 0.5}}).isel(output=0)
    np.testing.assert_allclose(result["variance"], 7, rtol=3e-3)
    np.testing.assert_allclose(result["shapley"], np.array([4 + 7 - 6.25, 6.25 + 7 - 4]) / 14, atol=3e-3)
    for correlation, cause in ({"a": {"c": 0.5}}, "names 'c'"), ({"a": {"b": 1}}, "not positive definite"):
        with pytest.raises(InputError, match=cause):
            steps.runs(**keys, correlation=correlation)


def test_a_time_series_goes_through_its_principal_components(steps):
    function = steps.function("return x[0] * np.cos(t) + x[1] * t * x[2]", "t = np.linspace(0, 3, 150)")
    result = steps.finish(function=function, inputs={"x1..x3": CENTRED}, outputs="t1..t150", samples=60)
    t = np.linspace(0, 3, 150)
    variance = np.cos(t) ** 2 / 3 + t**2 / 9
    assert (result["status"] == "ok").all()
    np.testing.assert_allclose(result["variance"], variance, rtol=2e-3)
    np.testing.assert_allclose(result["sobol_total"].sel(input="x1"), np.cos(t) ** 2 / 3 / variance, atol=2e-3)
    assert list(result["dimension"][[0, -1]]) == [1, 3]
    last = stored.unbundle(steps.fits, "t150", None)
    np.testing.assert_allclose(last.predict([[0.5, 0.2, 1]]), [0.5 * np.cos(3) + 0.6])
    assert stored.unbundle(steps.fits, None, None).predict([[0.5, 0.2, 1]]).shape == (1, 150)
