"""Studies through their steps, in this process."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from asvfi import InputError
from asvfi.config.reading import load
from asvfi.study.functions import BUILT_IN

DATA = Path(__file__).parents[3] / "shared/data"
public_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is not beside the checkout")
UNIT = {"low": 0, "high": 1}
QUICK = {"samples": 30, "test_samples": 30, "grid": 0, "comparison": {"sizes": []}}


def own(body, **keys):
    Path("mine.py").write_text(f"import numpy as np\ndef f(x):\n    {body}\n")
    return {"function": "mine.py:f", "inputs": {"x1..x2": UNIT}} | QUICK | keys


@pytest.mark.parametrize("function", BUILT_IN.values(), ids=BUILT_IN)
def test_built_in_gradients_match_finite_differences(function):
    for x in np.random.default_rng(0).uniform(function.low, function.high, (4, function.inputs)):
        expected = approx_fprime(x, lambda at: function.evaluate(at[None])[0][0])
        np.testing.assert_allclose(function.evaluate(x[None])[1][0], expected, atol=1e-5)


def test_genz_with_all_that_a_report_draws(steps):
    result = steps.finish(function="genz_oscillatory", samples=100, comparison={"sizes": [8, 16]}).sel(output="y")
    assert result["status"] == "ok"
    np.testing.assert_allclose(result["weight"][0], 0.5**0.5)
    np.testing.assert_allclose([result["mean"], *result["sobol_first"]], [-0.0162558, 0.0681394, 0.0681394], atol=1e-6)
    first, second = result["grid_axis"].to_numpy().T
    np.testing.assert_allclose(result["grid_y"], np.cos(np.pi + 5 * (first[:, None] + second)))
    assert abs(result["grid_prediction"] - result["grid_y"]).max() < 1e-3
    for active, values in (("line_active", "line_mean"), ("active_variable", "y"), ("test_active", "test_y")):
        along = result[active].isel(active=0, missing_dims="ignore")
        np.testing.assert_allclose(result[values], np.cos(np.pi + 5 * (1 + along / 2**0.5)), atol=1e-5)
    typical = result["comparison_nrmsd"].median("seed")
    assert (typical.sel(estimator="asgp") < typical.sel(estimator="gp")).all()
    assert (typical.sel(estimator="gp") < typical.sel(estimator="gp_values_only")).all()


@pytest.mark.parametrize("method", ["forward", "central", "local_linear", "global_linear", "supplied", "surrogate"])
def test_each_kind_of_gradient_finds_each_outputs_direction(steps, method):
    body = "return [3 * x[0] - 4 * x[1], x[0]]" + (", [[3, -4], [1, 0]]" if method == "supplied" else "")
    _, runs, found = steps.start(**own(body, outputs=["a", "b"], gradients=method))
    np.testing.assert_allclose(found["weight"][:, 0], [[-0.6, 0.8], [1, 0]], atol=1e-6)
    np.testing.assert_allclose(found["eigenvalue"][:, 0], [25 / 4, 1 / 4], rtol=1e-6)
    assert runs.attrs["training_runs"] == {"forward": 30 * 3 + 9, "central": 30 * 5 + 9}.get(method, 30)


def test_one_input_and_a_constant_output(steps):
    keys = own("return {'flat': 0.1, 'square': x[0] ** 2}", inputs={"x": UNIT}, outputs=["square", "flat"])
    result = steps.finish(**keys | {"comparison": {"sizes": [4]}})
    assert list(result["status"]) == ["ok", "ok"]
    np.testing.assert_allclose(result["mean"], [1 / 3, 0.1], atol=1e-6)
    np.testing.assert_allclose(result["sobol_first"][:, 0], [1, 0])
    assert "constant" in result["verdict"].sel(output="flat").item()


def test_failed_runs_are_reported_with_their_inputs_and_the_rest_kept(steps):
    keys = own("return np.nan if x[0] > 0.9 else 1 / int(x[1] < 0.9) + x[0]")
    result = steps.finish(**keys)
    assert result["status"] == "failed_runs"
    assert result.sizes["sample"] + result.sizes["test"] + result.sizes["failure"] == 60
    assert result["x"].max() < 0.9 < result["failure_x"].max("input").min()
    assert set(result["failure_message"].values) == {"gave NaN or infinity", "ZeroDivisionError: division by zero"}
    assert f"x1={float(result['failure_x'][0, 0]):.6g}" in result["verdict"].item()
    assert steps.finish(**keys, max_failures=0.5)["status"] == "ok"


def test_a_larger_design_repeats_no_run(steps):
    keys = own("print(x, file=open('calls', 'a'), flush=True); return x.sum()", gradients="global_linear")
    steps.start(**keys)
    steps.start(**keys | {"samples": 40})
    assert len(Path("calls").read_text().splitlines()) == 40 + 30


def test_a_poor_fit_and_an_unmet_tolerance_are_never_ok(steps):
    assert steps.finish(**own("return np.sin(1e4 * x[0] * x[1])"))["status"] == "inaccurate"
    keys = QUICK | {"samples": None, "chaos": {"adaptive": True, "max_runs": 20}}
    assert steps.finish(function="discontinuous", **keys)["status"] == "not_converged"


def test_a_table_is_cross_validated_even_with_duplicates_and_a_gap(steps):
    rng = np.random.default_rng(0)
    X = rng.random((60, 2)) * [1, 1000]
    rows = np.column_stack([X, X @ [1, 1e-3] + 0.05 * rng.normal(size=60)])
    np.savetxt("runs.csv", np.vstack([rows, rows, [0.5, 5, np.nan]]), header="a b y")
    result = steps.finish(
        table="runs.csv", inputs=["a", "b"], outputs="y", max_failures=0.01, comparison={"sizes": [16]}
    )
    assert result["status"] == "ok"
    assert result["failure_message"].item() == "line 122 lacks a result"
    assert ((result["rmse"] > 0.035) & (result["rmse"] < 0.07)).all()
    np.testing.assert_allclose(result["sobol_first"], 0.5, atol=0.06)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"function": "ishigama"}, "neither `file.py:name` nor built in"),
        ({"function": "mine.py:g"}, "defines no function 'g'"),
        ({"function": "absent.py:f"}, "there is no file absent.py"),
        ({"table": "mine.py"}, "either `function` or `table`"),
        ({"inputs": {"x": {"low": 1, "high": 0}}}, r"study.inputs.x: low \(1\) must be below"),
        ({"inputs": {"x": {"distribution": "normal", "mean": 0}}}, "takes mean, sd"),
        ({"inputs": {"x1..x999999": UNIT}}, "at most 1000"),
        ({"inputs": {"x1..x999": UNIT}, "samples": 10**6}, "must be at most 5e"),
        ({"inputs": {"x1..x40": UNIT}, "gradients": "local_linear"}, "at least 42 samples"),
        ({"inputs": {"x": {"distribution": "weibul_min"}}}, "no distribution 'weibul_min'.*weibull_min"),
        ({"inputs": {"x": {"distribution": "t", "nu": 3}}}, r"takes df, \[loc\], \[scale\], but got nu"),
        ({"inputs": {"x": {"distribution": "t", "df": -3}}}, "cannot have the parameters"),
        ({"inputs": {"x": {"distribution": "discrete", "values": [1, 2], "probabilities": [1, 2]}}}, "sum to 3"),
        ({"inputs": {"x": {"distribution": "poisson", "mu": 3}}, "gradients": "forward"}, "all continuous"),
        ({"dimension": 3}, "dimension 3"),
        ({"sample": 5}, "nearest valid key is samples"),
        ({"outputs": ["a", "b"]}, r"must return 2 number\(s\)"),
        ({"gradients": "supplied"}, "must return a pair"),
        ({"inputs": {"x": UNIT}}, "failed at 30 of 30 points.*IndexError"),
    ],
)
def test_bad_input_names_its_cause(steps, keys, cause):
    with pytest.raises(InputError, match=cause):
        steps.start(**own("return x[1]") | keys)


def test_a_models_keys_are_refused_beside_a_study():
    with pytest.raises(InputError, match="a study takes no `sectors`"):
        load([], {"study": {"function": "ishigami"}, "sectors": 10})


def assert_published(found, name):
    published = json.loads((DATA / "eigenpairs.json").read_text())[name]
    np.testing.assert_allclose(
        found["eigenvalue"][: len(published["eigenvalues"])], published["eigenvalues"], rtol=1e-8
    )
    assert abs(found["weight"].to_numpy()[0] @ published["w1"]) == pytest.approx(1, abs=1e-12)


@public_data
@pytest.mark.slow
def test_onera(steps):
    found = steps.start(
        table=DATA / "ONERA-M6.txt",
        inputs={"x01..x50": {"low": -0.05, "high": 0.05}},
        outputs=["lift", "drag"],
        gradient_columns={"lift": "dlift01..dlift50", "drag": "ddrag01..ddrag50"},
        coordinates="physical",
    )[2]
    for output in ("lift", "drag"):
        assert_published(found.sel(output=output), f"ONERA-M6.txt:{output}")


@public_data
@pytest.mark.slow
def test_mhd(steps):
    bounds = enumerate(zip((0.001, 0.1, 0.1, 0.1, 0.1), (0.01, 10, 0.5, 10, 1), strict=True))
    inputs = {column: {"distribution": "log-uniform", "low": low, "high": high} for column, (low, high) in bounds}
    found = steps.start(
        table=DATA / "MHD_Generator_Data_Uavg.txt", inputs=inputs, outputs=5, gradient_columns={5: "6..10"}
    )[2]
    assert_published(found.isel(output=0), "MHD_Generator_Data_Uavg.txt")


@public_data
def test_hyshot(steps):
    inputs = {"1..7": {"low": -1, "high": 1}}
    result = steps.finish(
        table=DATA / "HyShotII30.txt", header=False, inputs=inputs, outputs=8, samples=50, gradients="global_linear"
    )
    assert result["status"] == "ok"
    published = [0.6506, 0.5565, -0.0002, 0.3685, -0.3566, -0.0196, 0.0607]
    np.testing.assert_allclose(result["weight"][0, 0], published, atol=5e-5)
