"""Default solves against true solutions, which come from Newton's method on whole perfect-foresight paths."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import asvfi
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import States
from asvfi.settings import Case
from asvfi.solver.rounds import declare
from asvfi.value.axis import Axis
from benchmarks.first_guess import first_guess

REFERENCE = Path(__file__).parent / "reference"
LIMITS = {
    "paper_1": (6e-9, 1e-8, 5e-8, 8e-7),
    "paper_2": (1.5e-7, 4e-7, 2e-7, 7e-7),
    "paper_10": (3e-7, 2e-6, 2e-7, 1e-6),
    "paper_100": (2e-7, 1.2e-6, 2e-7, 7e-7),
    "paper_500": (6e-7, 3e-6, 2e-7, 1.5e-6),
    "teaching_10": (2e-7, 2e-6, 3e-8, 1e-7),
    "irreversible_10": (8e-6, 7e-5, 1e-5, 1e-3),
}
"""On the relative error of next capital, mean and largest, that of consumption, and the error of the value a sector."""
ROUNDING = 1e-9
"""The files hold nine decimals."""
NEGLIGIBLE = 1e-7
"""No band follows an error of the value a sector below this, since none is narrower than `bands.RESOLUTION`."""


def reference(name):
    case = json.loads((REFERENCE / f"growth_{name}.json").read_text())
    true = {key: np.array([point[key] for point in case["points"]]) for key in case["points"][0]}
    return {"sectors": case["sectors"], "parameters": case["parameters"]}, true


@cache
def solved(name):
    return asvfi.solve(**reference(name)[0])


def capital_error(solution, true):
    return np.abs(solution.policy(capital=true["capital"])["next_capital"].values / true["next_capital"] - 1)


@pytest.mark.parametrize("name", LIMITS)
def test_policy_and_value_are_the_true_ones(name):
    solution, true, (mean, worst, consumption, value) = solved(name), reference(name)[1], LIMITS[name]
    error = capital_error(solution, true)
    assert error.mean() <= mean
    assert error.max() <= worst
    np.testing.assert_allclose(
        solution.policy(capital=true["capital"])["consumption"], true["consumption"], consumption
    )
    assert np.abs(solution.value(capital=true["capital"]) - true["value"]).max() / solution.model.sectors <= value


@pytest.mark.parametrize("name", LIMITS)
def test_the_value_band_covers_the_truth_and_is_not_loose(name):
    solution, true = solved(name), reference(name)[1]
    error = np.abs(solution.value(capital=true["capital"]) - true["value"])
    band = 1.96 * solution.value_std(capital=true["capital"])
    assert np.mean(error <= band + ROUNDING) >= 0.9
    assert np.median(band) / max(np.sqrt(np.mean(error**2)), NEGLIGIBLE * solution.model.sectors) <= 10


@pytest.mark.parametrize("name", LIMITS)
def test_the_policy_band_covers_the_truth_and_is_not_loose(name):
    solution, true = solved(name), reference(name)[1]
    error = capital_error(solution, true) * true["next_capital"]
    band = 1.96 * solution.policy_std(capital=true["capital"])["next_capital"].values
    assert np.mean(error <= band + ROUNDING) >= 0.8
    assert np.median(band) / np.sqrt(np.mean(error**2)) <= 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("name", ["paper_2", "paper_10"])
def test_other_seeds_are_as_good(name, seed):
    case, true = reference(name)
    error = capital_error(asvfi.solve(**case, seed=seed), true)
    assert error.mean() <= LIMITS[name][0]
    assert error.max() <= LIMITS[name][1]


def test_a_floor_without_shocks_is_met_by_an_extended_path_whose_claim_is_true():
    solution, true = solved("irreversible_10"), reference("irreversible_10")[1]
    assert solution.errors["extended_periods"] > 0
    error = np.abs(solution.policy(capital=true["capital"])["investment"].values - true["investment"])
    error /= np.maximum(true["investment"], np.sqrt(np.mean(true["investment"] ** 2)))
    assert 0.2 < error.mean() / solution.errors["policy_error"] < 5
    np.testing.assert_allclose(solution.marginal_value(capital=true["capital"])["capital"], true["gradient"], 2e-5)


def test_the_paths_of_an_extended_path_start_as_the_true_ones_and_follow_its_policy():
    solution, true = solved("irreversible_10"), reference("irreversible_10")[1]
    periods = 2 * solution.errors["extended_periods"].item() + 5  # into the second stretch
    path = solution.simulate(periods, capital=true["capital"][0])["capital"].values[0]
    np.testing.assert_allclose(solution.policy(capital=path[:-1])["next_capital"], path[1:], 4e-5)
    np.testing.assert_allclose(path[1], true["next_capital"][0], 3e-6)


@pytest.mark.slow
def test_an_extended_path_rests_at_the_true_steady_state():
    np.testing.assert_allclose(solved("irreversible_10").steady_state()["capital"], 1, 3e-6)


@pytest.mark.parametrize(
    ("sigma", "target", "extended"),
    [(0, 1e-5, True), (0, 1e-2, False), pytest.param(1e-4, 1e-5, False, marks=pytest.mark.slow)],
)
def test_only_a_fit_without_shocks_that_is_far_from_its_target_gets_an_extended_path(sigma, target, extended):
    errors = asvfi.solve(
        sectors=2,
        parameters={"sigma": sigma, "investment_floor": 0.0},
        solver={"terms": 30},
        accuracy={"target": target, "limit": 1},
    ).errors
    assert (errors["extended_periods"] > 0) == extended


def test_the_full_gp_solves_two_sectors():
    case, true = reference("paper_2")
    assert capital_error(asvfi.solve(**case, method="full"), true).max() <= 7e-7


def test_one_linear_direction_converges_and_is_refused_as_inaccurate():
    with pytest.raises(asvfi.NotSolvedError, match="inaccurate") as refusal:
        asvfi.solve(**reference("paper_10")[0], method="linear")
    errors = refusal.value.errors
    assert errors["change"] < 1e-4
    assert errors["euler_mean"] > 1e-3
    assert errors["dimension"] == 1


def test_a_loose_tolerance_still_bounds_the_distance_to_the_fixed_point():
    loose, tight = (
        asvfi.solve(sectors=1, parameters={"beta": 0.99}, solver={"tolerance": t, "rounds": 1}) for t in (1e-2, 1e-9)
    )
    capital = np.linspace(0.2, 3, 30)
    scale = 2.8 * tight.marginal_value(capital=capital)["capital"].values[:, 0]
    assert np.all(np.abs(loose.value(capital=capital) - tight.value(capital=capital)) <= 1e-2 * scale)


def test_one_bellman_step_matches_ipopt():
    stored = json.loads((REFERENCE / "first_step_ipopt.json").read_text())
    for point in stored["points"]:
        capital = np.array(point["capital"])
        model = declare(Case(sectors=len(capital), parameters=stored["parameters"]))
        guess = first_guess(model, Axis.over(0.1, 5.0, True))
        choice = Bellman(model).choose(guess, States(capital[None, None], np.zeros((1, 0))))
        assert choice.value[0] == pytest.approx(point["value"], abs=1e-6)
        np.testing.assert_allclose(choice.controls[0], [point[name] for name in model.controls], atol=1e-4)


def test_a_solution_stored_in_format_1_opens_whole():
    """The file is never regenerated: it stands for what users have on disk."""
    solution, true = asvfi.load(REFERENCE / "solution_format_1.nc"), reference("paper_2")[1]
    assert solution.errors["status"] == "solved"
    assert capital_error(solution, true).max() <= 1e-5
    error = np.abs(solution.value(capital=true["capital"]) - true["value"])
    assert np.all(error <= 3 * solution.value_std(capital=true["capital"]))
    assert error.max() <= 1e-5


def test_the_full_gp_gives_up_at_once_on_many_sectors():
    with pytest.raises(asvfi.NotSolvedError, match=r"all 20 states misses .* use lifted") as refusal:
        asvfi.solve(sectors=20, method="full")
    assert refusal.value.errors["sweeps"] == 0
