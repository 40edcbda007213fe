"""Calibration of a model in which log capital is an AR(1) with slope alpha, and the saving rate is alpha beta."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import asvfi.api
from asvfi.report import summary

GIVEN = {"sectors": 1, "uncertain": {"alpha": {"low": 0.3, "high": 0.4}, "beta": {"low": 0.7, "high": 0.9}}}
SAMPLE = {"paths": 256, "periods": 100, "burn_in": 20}
SAVING = {"expression": "1 - c / k**alpha", "value": 0.28, "error": 0.002}
MEMORY = {"expression": "k", "statistic": "autocorrelation", "log": True, "value": 0.35, "error": 0.005}
CAPITAL = {"expression": "k", "log": True, "value": np.log(0.28) / 0.65, "error": 0.01}


@pytest.fixture(scope="module")
def calibrate(model_file):
    model = f"{model_file}:economy"
    family = asvfi.solve(model, **GIVEN)
    return lambda given=GIVEN, **targets: asvfi.calibrate(model, family=family, targets=targets, **given, **SAMPLE)


def test_parameters_and_their_standard_errors(calibrate):
    found = calibrate(saving=SAVING, capital=CAPITAL)
    assert found.table["status"] == "matched"
    assert_allclose(list(found.parameters.values()), [0.35, 0.8], rtol=5e-4)
    # alpha = 1 - log(saving) / capital, and beta = saving / alpha
    of_alpha = np.array([-1 / (0.28 * CAPITAL["value"]), 0.65 / CAPITAL["value"]])
    slopes = np.array([of_alpha, np.array([1 / 0.35, 0]) - 0.8 / 0.35 * of_alpha])
    assert_allclose(found.table["sensitivity"], slopes, rtol=3e-3)
    assert_allclose(found.table["standard_error"], np.linalg.norm(slopes * [0.002, 0.01], axis=1), rtol=3e-3)
    assert (abs(found.table["estimate"] - [0.35, 0.8]) < 4 * found.table["simulation_error"]).all()
    assert_allclose(found.solution.policy(k=0.2)["next_k"], 0.28 * 0.2 ** found.parameters["alpha"], rtol=1e-5)


def test_targets_that_say_the_same_identify_nothing(calibrate):
    with pytest.raises(asvfi.NotCalibratedError, match="not identified: The targets do not identify alpha, beta"):
        calibrate(saving=SAVING, eating={"expression": "c / k**alpha", "value": 0.72})


def test_a_target_out_of_reach_is_named(calibrate):
    with pytest.raises(asvfi.NotCalibratedError, match=r"out of reach: At best 'saving' is 0\.36 for a target of 0\.5"):
        calibrate(saving=SAVING | {"value": 0.5}, memory=MEMORY | {"value": 0.4, "error": 0.1})


def test_targets_that_disagree_get_the_closest_fit(calibrate):
    table = calibrate(
        saving=SAVING | {"error": 0.0002},
        capital=CAPITAL | {"error": 0.001},
        memory=MEMORY | {"value": 0.31, "error": 0.005},
    ).table
    assert table["status"] == "closest"
    assert list(table["met"].values) == [True, True, False]


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"a": SAVING}, "1 target cannot identify the 2 parameters alpha, beta"),
        ({"a": SAVING, "b": SAVING | {"expression": "kk"}}, "target 'b': 'kk' uses the unknown name"),
        ({"a": SAVING, "b": SAVING | {"statistic": "correlation"}}, "needs a reference"),
        ({"a": SAVING, "b": SAVING | {"hp_filter": 1600}}, "filtered series is zero"),
        ({"a": SAVING, "b": SAVING | {"in_sector": 1}}, "numbered from 0 to 0"),
        ({"a": SAVING, "b": {"expression": "k", "value": 0}}, "needs an `error`"),
        ({"a": SAVING, "b": MEMORY, "given": GIVEN | {"sectors": 2}}, "`family` was solved for another model"),
    ],
)
def test_bad_targets_are_refused(calibrate, targets, message):
    with pytest.raises(asvfi.InputError, match=message):
        calibrate(**targets)


def test_the_first_solve_takes_a_warm_start(model_file, monkeypatch):
    def solve(*_, warm_start, **__):
        raise LookupError(warm_start)

    monkeypatch.setattr(asvfi.api, "solve", solve)
    with pytest.raises(LookupError, match="an earlier solution"):
        asvfi.calibrate(f"{model_file}:economy", warm_start="an earlier solution", targets={"a": SAVING}, **GIVEN)


@pytest.mark.slow
def test_new_targets_repeat_only_the_calibration(project, model_file):
    config = {"model": f"{model_file}:economy", "sectors": 1, "uncertain": {"beta": GIVEN["uncertain"]["beta"]}}
    assert "lifted/1 calibration: matched" in project.run(
        **config, calibration=SAMPLE | {"targets": {"<b>saving": SAVING}}
    )
    page = (project.results / "report.html").read_text()
    assert "&lt;b&gt;saving" in page
    assert f"{0.28 / 0.36:.5g}" in page
    solution = asvfi.load(project.results / "lifted/1/calibrated/solution.nc")
    assert_allclose(solution.model.parameters["beta"], 0.28 / 0.36, rtol=1e-5)
    for path in project.results.rglob("*.nc"):
        assert all(one.attrs["long_name"] for one in xr.load_dataset(path).variables.values())
    assert (
        solution.dataset["path_euler_max"].attrs["long_name"] == "largest relative Euler error, along simulated paths"
    )

    project.report = False
    redone = project.redone(status=3, **config, calibration=SAMPLE | {"targets": {"saving": SAVING | {"value": 0.5}}})
    assert redone == {"errors.nc", "lifted/1/calibration.nc", "lifted/1/calibrated/solution.nc"}
    account = summary.of_model(xr.load_dataset(project.results / "errors.nc"), set(), {})
    found = {"lifted/1": xr.load_dataset(project.results / "lifted/1/calibration.nc")}
    assert summary.with_calibrations(account, found).headline.endswith("The calibration of lifted/1 is out of reach.")
    with pytest.raises(asvfi.InputError, match="is not a solution"):
        asvfi.load(project.results / "lifted/1/calibrated/solution.nc")
    assert len(list(project.results.glob("previous/*/lifted/1/calibrated/solution.nc"))) == 1
