"""Effects of uncertain parameters in a model whose policy is k' = alpha beta k^alpha exp(sigma shock)."""

import shutil

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import asvfi
from asvfi.settings import Distribution

UNCERTAIN = {
    "beta": {"low": 0.7, "high": 0.9},
    "alpha": {"distribution": "beta", "low": 0.3, "high": 0.4, "a": 2, "b": 3},
}
BETA, ALPHA = stats.uniform(0.7, 0.2), stats.beta(2, 3, 0.3, 0.1)


@pytest.fixture(scope="module")
def solution(model_file):
    return asvfi.solve(f"{model_file}:economy", sectors=2, uncertain=UNCERTAIN)


def test_the_saving_rate_at_a_state(solution):
    """It is alpha beta, whose variance splits in closed form."""
    found = solution.effects("1 - c / output", at={"k": [0.1, 0.3]}, over_sectors="mean", samples=80)
    assert list(found["input"].values) == ["beta", "alpha"]
    first, pair = np.array([BETA.var() * ALPHA.mean() ** 2, ALPHA.var() * BETA.mean() ** 2]), BETA.var() * ALPHA.var()
    variance = first.sum() + pair
    assert_allclose([found["mean"], found["variance"]], [ALPHA.mean() * BETA.mean(), variance], rtol=1e-6)
    assert_allclose(found["sobol_first"], first / variance, atol=3e-7)
    assert_allclose(found["sobol_total"], (first + pair) / variance, atol=3e-7)
    assert_allclose(found["sobol_second"][0, 1], pair / variance, atol=3e-7)
    assert_allclose(found["mean_derivative"], [ALPHA.mean(), BETA.mean()], rtol=5e-6)
    assert_allclose(found["effect"], found["effect_grid"] * [[ALPHA.mean()], [BETA.mean()]], rtol=1e-4)
    assert found["held_out_error"] < 2e-8


def test_all_parameter_points_meet_the_same_shocks(solution):
    """Mean log capital, times 1 - alpha, is log(alpha beta) plus the mean shock, which must not vary by point."""
    found = solution.effects("(1 - alpha) * log(k)", samples=40, paths=4, periods=20, burn_in=15)
    mean_shock = found["sample_quantity"] - 2 * np.log(found["sample_input"].prod("input"))
    noise = 0.01 * np.sqrt(2 / (4 * 20))
    assert abs(mean_shock).max() < 3 * noise
    assert mean_shock.std() < noise / 20
    assert noise / 4 < found["simulation_error"] < 3 * noise
    assert_allclose(found["mean_derivative"], [2 * d.expect(lambda v: 1 / v) for d in (BETA, ALPHA)], rtol=7e-4)


def test_a_quantity_that_is_not_finite_names_the_parameters(solution):
    with pytest.raises(ArithmeticError, match=r"is not finite at beta = 0\.7\d*, alpha"):
        solution.effects("log(beta - 0.8)", at={"k": 0.2})


def test_a_normal_is_cut_off_at_its_range():
    half = Distribution(distribution="normal", low=1, high=21, mean=1, sd=2).frozen()
    assert_allclose([*half.support(), half.mean()], [1, 21, 1 + 2 * np.sqrt(2 / np.pi)])


@pytest.mark.slow
def test_the_workflow_solves_once_for_any_quantity(new_project, model_file):
    project = new_project(report=False)
    shutil.copy(model_file, project.folder)
    config = {"model": "mine.py:economy", "sectors": 1, "uncertain": {"beta": UNCERTAIN["beta"]}}
    project.run(**config, quantity={"expression": "c", "at": {"k": 0.2}})
    redone = project.redone(**config, quantity={"expression": "output - c", "at": {"k": 0.2}})
    assert redone == {"lifted/1/effects.nc"}

    (project.folder / "mine.py").unlink()
    stored = xr.load_dataset(project.results / "lifted/1/effects.nc")
    assert stored.attrs["quantity"] == "output - c"
    assert_allclose(stored["mean_derivative"], 0.36 * 0.2**0.36, rtol=2e-6)
    again = asvfi.load(project.results / "lifted/1/solution.nc").effects("output - c", at={"k": 0.2})
    xr.testing.assert_allclose(again, stored)


def test_a_response_at_a_given_parameter_starts_where_the_economy_rests(solution):
    given = {"beta": 0.8, "alpha": 0.32}
    rested = solution.impulse_responses(4, k=(0.8 * 0.32) ** (1 / 0.68), **given)
    assert_allclose(solution.impulse_responses(4, **given)["k"], rested["k"], rtol=1e-5, atol=1e-12)
