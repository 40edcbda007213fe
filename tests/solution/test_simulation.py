"""The fast policy against the exact one, and paths under given shocks against closed forms."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import asvfi
from asvfi.solution import fast, moments, trajectories
from asvfi.solution.policy_basis import cheapest
from asvfi.solution.policy_grid import PolicyGrid
from asvfi.solution.shocks import seeded_shocks

ALPHA, BETA, RHO, SIGMA = 0.36, 0.96, 0.9, 0.02
LEVELS, MOVES = np.array([0.9, 1.0, 1.1]), np.array([[0.8, 0.2, 0], [0.1, 0.6, 0.3], [0, 0.5, 0.5]])
k, z, c, loss = sympy.symbols("k z c loss")
SHORT = asvfi.Model(
    states={k: asvfi.State(0.1, 0.3)},
    controls={c: asvfi.Control(lower=0, upper=k**ALPHA, guess=0.6 * k**ALPHA)},
    reward=sympy.log(c),
    transition={k: k**ALPHA - c},
    discount=BETA,
    horizon=3,
    terminal=sympy.log(k),
)


@pytest.fixture(scope="module")
def one():
    return asvfi.solve("brock_mirman", sectors=1)


@pytest.fixture(scope="module")
def jumpy():
    """Brock and Mirman's economy with a chain, and a disaster that destroys a fifth of the capital."""
    model = asvfi.Model(
        states={k: asvfi.State(0.1, 0.3), z: asvfi.Chain(LEVELS, MOVES)},
        controls={c: asvfi.Control(lower=0, upper=z * k**ALPHA, guess=0.6 * z * k**ALPHA)},
        shocks=[loss],
        distributions={loss: asvfi.Discrete([0, 0.2], [0.95, 0.05])},
        reward=sympy.log(c),
        transition={k: (z * k**ALPHA - c) * (1 - loss)},
        discount=BETA,
    )
    return asvfi.solve(model, sectors=1)


def test_a_long_path_joins_and_follows_the_true_policy(one):
    path = one.simulate(20_000).isel(path=0, sector=0)
    assert 0 < path.attrs["policy_gap"] < 1e-8
    assert_allclose(path["capital"][1:], ALPHA * BETA * path["production"][:-1], rtol=3e-8)
    level = path["log_productivity"].values
    assert_allclose(np.std(level[1:] - RHO * level[:-1]), SIGMA, rtol=0.02)


def test_segments_give_the_path_of_one_run_even_if_they_are_too_short_to_forget(one):
    policy, start = one.policies.exact, one.states(capital=[0.1, 0.3], log_productivity=0)
    whole = trajectories.follow(policy, start, seeded_shocks(one.model, 2, [0]), 22)
    cut = trajectories._in_segments(policy, start, seeded_shocks(one.model, 2, [0]), 22, 4)
    assert_allclose(cut.own[:22], whole.own, atol=1e-9)


def test_the_fast_policy_holds_over_the_box_and_gives_way_beyond_it(one):
    rng = np.random.default_rng(0)
    capital, level = rng.uniform(0.05, 0.55, 30_000), rng.uniform(-0.2, 0.2, 30_000)
    capital[0] = 0.035
    with pytest.warns(UserWarning, match="capital leaves"):
        found = one.fast_policy(capital=capital, log_productivity=level)["next_capital"].values[:, 0]
    errors = np.abs(found / (ALPHA * BETA * np.exp(level) * capital**ALPHA) - 1)
    assert one.policies.over_box(len(capital)).fit is not None
    assert errors.max() < 1e-8
    assert errors[0] < 1e-9


def test_interacting_sectors_follow_the_exact_paths():
    solution = asvfi.solve("growth", sectors=20, accuracy={"target": 1e-4})
    quick, exact = (solution.simulate(100, 16, tolerance=tolerance) for tolerance in (None, 0))
    assert quick.attrs["policy_gap"] > exact.attrs["policy_gap"] == 0
    for name in exact:
        assert_allclose(quick[name], exact[name], rtol=1e-6)
    marginal_utility = 0.04 / (ALPHA * BETA) / quick["consumption"][..., 0] ** 2
    assert_allclose(quick["coupling_price_1"], marginal_utility, rtol=1e-6)


def test_a_fit_that_is_off_on_the_paths_is_replaced_by_the_exact_policy(one, monkeypatch):
    true = fast.PolicyFit.choose

    def biased(fit, states, lenient=0.0):
        (choice := true(fit, states, lenient)).controls[:] *= 1.001
        return choice

    assert one.simulate(200, 32).attrs["policy_gap"] > 0
    monkeypatch.setattr(fast.PolicyFit, "choose", biased)
    paths = one.simulate(200, 32)
    assert_allclose(paths["capital"][:, 1:], ALPHA * BETA * paths["production"][:, :-1], rtol=2e-9)


def test_a_kinked_policy_keeps_its_bound_and_its_price():
    model = runpy.run_path(str(Path(__file__).parents[2] / "examples/storage.py"))["model"]
    solution = asvfi.solve(model, sectors=1, accuracy={"target": 1e-3})
    assert isinstance(solution.policies.along_paths(solution._start({}), 2000, 60, 1e-4).fit, PolicyGrid)
    paths = solution.simulate(60, 2000, tolerance=1e-4).isel(sector=0, period=slice(-5, None))
    stock, eaten, price = (
        paths[name].values.ravel() for name in ("available", "consumption", "consumption_upper_price")
    )
    exact = solution.policy(available=stock).isel(sector=0)
    assert (eaten <= stock).all()
    assert_allclose(eaten, exact["consumption"], rtol=1e-4)
    assert 0.02 < np.mean(price > 0) < 0.98
    assert_array_equal(price[eaten < stock], 0)
    assert_allclose(price, exact["consumption_upper_price"], atol=1e-3)
    gap = solution.evaluate("(consumption / 100)**-5 - E((next_consumption / 100)**-5) / 1.05", available=stock[:200])
    assert_allclose(price[:200], gap[:, 0], atol=0.02)


def test_given_shocks_move_the_next_period(one):
    shocks = np.array([[2.0, 0, -5, 1], [0, 0, 0, 0]])[:, :, None]
    level = one.simulate(shocks={"shock": shocks}, log_productivity=0)["log_productivity"].values[..., 0]
    assert level.shape == (2, 5)
    assert_allclose(level[:, 1:] - RHO * level[:, :-1], SIGMA * shocks[..., 0], atol=1e-15)


def test_discrete_shocks_and_chains_are_given_by_their_values(jumpy):
    path = jumpy.simulate(shocks={"z": [1.1, 1.0, 0.9], "loss": [0, 0.2, 0]}, z=1.0).isel(path=0, sector=0)
    assert_array_equal(path["z"], [1.0, 1.1, 1.0, 0.9])
    assert_allclose(path["k"][1:], [1, 0.8, 1] * (ALPHA * BETA * path["z"] * path["k"] ** ALPHA).values[:-1], rtol=1e-8)
    with pytest.raises(asvfi.InputError, match=r"z cannot be 0\.9 at entry 1"):
        jumpy.simulate(shocks={"z": [1.1, 0.9]}, z=1.0)


def test_each_outcome_has_a_response(jumpy):
    responses = jumpy.impulse_responses(3, k=0.2, z=1.0)["k"].isel(sector=0)
    assert list(responses["shock"].values) == ["loss=0.2", "z=0.9", "z=1.1"]
    assert_allclose(responses[0, 0], -0.2 * ALPHA * BETA * 0.2**ALPHA, rtol=1e-8)


def test_expectations_and_frequencies_follow_a_chain(jumpy):
    assert_allclose(jumpy.expectation("next_z", k=0.2, z=LEVELS)[:, 0], MOVES @ LEVELS)
    stationary = np.linalg.matrix_power(MOVES, 200)[0]
    found = jumpy.moments(expressions="z", precision=0.01)["z"]
    assert abs(found.sel(statistic="mean") - stationary @ LEVELS) < 3 * found.sel(statistic="mean_error") < 1e-3


def test_moments_of_one_path_end_although_it_has_no_standard_error(one, monkeypatch):
    monkeypatch.setattr(moments, "MOST_FAST", 2 * moments.BLOCK * fast.CALL_WORK)
    monkeypatch.setattr(moments, "MOST_EXACT", 0)
    assert one.moments(paths=1, burn_in=0, precision=0.1).attrs["periods"] <= 2 * moments.BLOCK


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("brock_mirman", {"expressions": {"capital_response": "capital"}}, "'capital_response' is taken"),
        ("brock_mirman", {"expressions": {"capital_moments": "capital"}}, "'capital_moments' is taken"),
        ("brock_mirman", {"moments": {"expressions": {"sector": "capital"}}}, "'sector' is taken"),
        (SHORT, {"moments": {"periods": 4}}, "leaves 3 periods, and the simulation would take 4"),
        (SHORT, {"moments": {"burn_in": 2}}, "leaves 3 periods, and the simulation would take 4"),
        (SHORT, {"moments": {"reference": "k", "lags": 3}}, "need at least 4, and there are 3"),
    ],
)
def test_a_simulation_that_cannot_be_stored_is_refused_before_the_solve(model, settings, message):
    with pytest.raises(asvfi.InputError, match=message):
        asvfi.solve(model, sectors=1, simulation=settings)


def test_paths_cannot_start_in_different_periods():
    solution = asvfi.solve(SHORT, solver={"rounds": 1}, accuracy={"target": 1e-3})
    assert solution.simulate(period=[1, 1])["period"].values.tolist() == [1, 2]
    with pytest.raises(asvfi.InputError, match="cannot start in both 0 and 1"):
        solution.simulate(period=[0, 1])


def test_a_response_of_any_size_in_any_sectors():
    solution = asvfi.solve("brock_mirman", sectors=3)
    found = solution.impulse_responses(2, shock_size=-3, sector=[1, 2], capital=0.1, log_productivity=0)
    after = ALPHA * BETA * (ALPHA * BETA * 0.1**ALPHA) ** ALPHA * np.expm1(-3 * SIGMA)
    assert_allclose(found["capital"][0, 1], [0, after, after], rtol=1e-8, atol=1e-14)
    with pytest.raises(asvfi.InputError, match="numbered from 0 to 2"):
        solution.impulse_responses(sector=3)
    with pytest.raises(asvfi.InputError, match="no sector is named 'mining'"):
        solution.impulse_responses(sector="mining")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shocks": {"shok": [1.0]}}, "no shock 'shok' moves this model"),
        ({"shocks": {"shock": np.zeros((4, 3))}}, r"must have shape \(periods, 1\)"),
        ({"shocks": {"shock": [np.nan]}}, "holds a NaN"),
        ({"shocks": {"shock": [1.0]}, "periods": 5}, "at most 2"),
        ({"shocks": {"shock": np.zeros((2, 4, 1))}, "paths": 3}, "for 2 paths"),
        ({"seed": -1}, "seed: .* greater than or equal to 0"),
        ({"expressions": {"capital": "2 * capital"}}, "'capital' is taken"),
        ({"expressions": "next_capital"}, r"must stand inside E\("),
        ({"expressions": "E(E(next_capital))"}, "inside another E"),
        ({"expressions": "total(captial)"}, "unknown name 'captial'"),
        ({"expressions": "E(__import__('os'))"}, "cannot be used"),
    ],
)
def test_bad_shocks_and_expressions_are_refused(one, options, message):
    with pytest.raises(asvfi.InputError, match=message):
        one.simulate(**options)


@given(st.lists(st.tuples(st.floats(0.5, 5), st.integers(0, 4)), min_size=1, max_size=3), st.integers(1, 40))
def test_the_terms_are_the_cheapest(axes, count):
    costs, most = map(list, zip(*axes, strict=True))
    every = np.array(list(np.ndindex(*np.add(most, 1)))) @ costs
    assert_allclose(np.sort(cheapest(costs, most, count) @ costs), np.sort(every)[:count])
