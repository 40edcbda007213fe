"""What a solution offers, against Brock-Mirman's closed form: log k' = log(alpha beta) + z + alpha log k."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov

import asvfi

ALPHA, BETA, RHO, SIGMA = 0.36, 0.96, 0.9, 0.02
STEADY = (ALPHA * BETA) ** (1 / (1 - ALPHA))


@pytest.fixture(scope="module")
def solution():
    return asvfi.solve("brock_mirman", sectors=2)


def test_value_and_marginal_value(solution):
    rng = np.random.default_rng(0)
    at = {"capital": rng.uniform(0.05, 0.5, (50, 2)), "log_productivity": rng.uniform(-0.2, 0.2, (50, 2))}
    saved = ALPHA * BETA
    level = (np.log(1 - saved) + saved / (1 - saved) * np.log(saved)) / (1 - BETA)
    value = level + (ALPHA * np.log(at["capital"]) + at["log_productivity"] / (1 - BETA * RHO)) / (1 - saved)
    assert_allclose(solution.value(**at), value.sum(axis=1), rtol=0, atol=1e-11)
    assert_allclose(solution.marginal_value(**at)["capital"], ALPHA / (1 - saved) / at["capital"], rtol=1e-12)


def test_paths_follow_the_policy_from_their_start(solution):
    paths = solution.simulate(periods=30, paths=20, seed=1, capital=[0.1, 0.3], log_productivity=0)
    capital, level = paths["capital"].values, paths["log_productivity"].values
    assert capital.shape == (20, 30, 2)
    assert (capital[:, 0] == [0.1, 0.3]).all()
    assert_allclose(paths["production"], np.exp(level) * capital**ALPHA)
    assert_allclose(capital[:, 1:], ALPHA * BETA * paths["production"][:, :-1], rtol=2e-9)
    shocks = (level[:, 1:] - RHO * level[:, :-1]).reshape(-1, 2) / SIGMA
    assert_allclose(np.cov(shocks.T), np.eye(2), atol=0.2)


def test_a_seed_repeats_its_paths(solution):
    first, again, other = (solution.simulate(periods=3, seed=seed) for seed in (1, 1, 2))
    xr.testing.assert_identical(first, again)
    assert not first.equals(other)


def test_impulse_responses(solution):
    responses = solution.impulse_responses(periods=12, burn_in=30).sel(shock="shock")
    t = np.arange(12)
    assert_allclose(responses["log_productivity"][:, 0], SIGMA * RHO**t)
    truth = STEADY * np.expm1(SIGMA * (RHO**t - ALPHA**t) / (RHO - ALPHA))
    assert_allclose(responses["capital"][:, 0], truth, rtol=2e-8, atol=1e-15)
    assert_allclose(responses["capital"][:, 1], 0, atol=1e-14)


def test_ergodic_moments(solution):
    moments = solution.moments(periods=100, paths=200, burn_in=40)["capital"]
    motion = np.array([[ALPHA, 1], [0, RHO]])
    covariance = solve_discrete_lyapunov(motion, np.diag([0, SIGMA**2]))
    variance, lagged = covariance[0, 0], (motion @ covariance)[0, 0]
    mean, std, autocorrelation, mean_error = moments.sel(statistic=["mean", "std", "autocorrelation", "mean_error"])
    truth = STEADY * np.exp(variance / 2)
    assert (abs(mean - truth) < 3 * mean_error).all()
    assert_allclose(mean_error, STEADY * SIGMA / (1 - ALPHA) / (1 - RHO) / np.sqrt(100 * 200), rtol=0.2)
    assert_allclose(std, truth * np.sqrt(np.expm1(variance)), rtol=0.05)
    assert_allclose(autocorrelation, np.expm1(lagged) / np.expm1(variance), atol=0.01)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"capital": 0.2}, "expected the states capital, log_productivity"),
        ({"capital": np.full((4, 3), 0.2), "log_productivity": 0}, r"capital must have shape \(points, 2\)"),
        ({"capital": np.nan, "log_productivity": 0}, "capital holds a NaN"),
        ({"capital": "high", "log_productivity": 0}, "capital must be numbers"),
        ({"capital": np.full((4, 2), 0.2), "log_productivity": np.zeros((3, 2))}, "different numbers of points"),
        ({"capital": 50, "log_productivity": 0}, "far outside"),
    ],
)
def test_bad_states_are_refused(solution, states, message):
    with pytest.raises(asvfi.InputError, match=message):
        solution.policy(**states)


def test_bad_lengths_are_refused(solution):
    with pytest.raises(asvfi.InputError, match="periods"):
        solution.simulate(periods=0)
    with pytest.raises(asvfi.InputError, match="holds no point"):
        solution.simulate(capital=np.empty((0, 2)))
    with pytest.raises(asvfi.InputError, match="the simulation would hold"):
        solution.simulate(periods=100_000, paths=100_000)


def test_extrapolation_warns(solution):
    with pytest.warns(UserWarning, match="log_productivity leaves"):
        solution.value(capital=0.2, log_productivity=0.4)
