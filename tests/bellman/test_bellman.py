"""The Bellman step's derivatives against finite differences, and its expectations against brute force."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, qmc

import asvfi
from asvfi.bellman.box import draw_states
from asvfi.bellman.continuation import expect
from asvfi.bellman.lagrangian import next_nodes
from asvfi.models.equations import States

SMALL = {"solver": {"rounds": 2, "terms": 150}, "accuracy": {"states": 16, "target": 1e-2, "limit": 1e-2}}
CASES = {
    "two sectors": ("growth", 2, {"sigma": 0.03}),
    "eight sectors": ("growth", 8, {"sigma": 0.03}),
    "sixty unlike sectors": ("growth", 60, {"productivity": np.linspace(0.9, 1.1, 60).tolist()}),
    "a floor": ("growth", 6, {"investment_floor": 0.03, "sigma": 0.0}),
    "two states and a common shock": ("irbc", 5, {}),
}


@cache
def setting(name):
    model, sectors, parameters = CASES[name]
    solution = asvfi.solve(model, sectors=sectors, parameters=parameters, **SMALL)
    states = draw_states(solution.model, solution.bellman.box, 6, np.random.default_rng(5))
    return solution.bellman, solution.fitted, states


def nudged(states, direction, size):
    return States(states.own + size * direction, states.shared)


@pytest.mark.parametrize("name", CASES)
def test_envelope_gradient_and_policy_response_match_finite_differences(name):
    bellman, fitted, states = setting(name)
    direction = np.random.default_rng(1).standard_normal(states.own.shape)
    choice, response = bellman.step(fitted, states, None, respond=True)
    sides = [nudged(states, direction, size) for size in (1e-4, -1e-4)]
    up, down = (bellman.choose(fitted, side) for side in sides)
    size = np.sqrt((choice.gradient**2).sum(axis=(1, 2)))
    slope = (choice.gradient * direction).sum(axis=(1, 2))
    np.testing.assert_allclose((up.value - down.value) / 2e-4 / size, slope / size, atol=1e-6)

    investment = (up.controls - down.controls)[:, -1] / 2e-4
    np.testing.assert_allclose(response.times(direction)[0][:, -1], investment, atol=5e-3)


@pytest.mark.parametrize("name", ["eight sectors", "two states and a common shock"])
def test_the_tangent_is_a_far_better_start_than_the_choice_itself(name):
    bellman, fitted, states = setting(name)
    moved = nudged(states, np.random.default_rng(1).standard_normal(states.own.shape), 1e-3)
    tangent, true = bellman.tangent(fitted, states), bellman.choose(fitted, moved)
    for part in "controls", "prices":
        near, far = (
            np.abs(getattr(one, part) - getattr(true, part)).max() for one in (tangent.at(moved), tangent.choice)
        )
        assert near < 0.05 * far


@pytest.mark.parametrize("name", [name for name in CASES if name != "a floor"])
def test_expectation_matches_monte_carlo(name):
    bellman, fitted, states = setting(name)
    model, rule = bellman.model, bellman.rule
    controls = bellman.choose(fitted, states).controls
    found = expect(fitted, *next_nodes(model, rule, states, controls)[:2], rule)
    half = norm.ppf(qmc.Sobol(model.sectors + 1, seed=0).random(2**13))
    draws = np.vstack([half, -half])
    draws = draws @ np.linalg.inv(np.linalg.cholesky(draws.T @ draws / len(draws))).T
    shocks = dict.fromkeys(model.shocks, draws[:, 1:]) | dict.fromkeys(model.common_shocks, draws[:, :1])
    for point in range(len(states)):
        copies = np.full(len(draws), point)
        ahead, still = (model.advance(states[copies], controls[copies], given) for given in (shocks, {}))
        value = fitted.predict(ahead.own, ahead.shared).mean()
        risk = abs(value - fitted.predict(still.own[:1], still.shared[:1])[0])
        assert found.value[point] @ rule.outer.weights == pytest.approx(value, abs=0.01 * risk + 1e-8)
        marginal = fitted.gradient(ahead.own, ahead.shared).mean(axis=0)[0]
        np.testing.assert_allclose(rule.mean(found.marginal[0])[point], marginal, rtol=1e-4)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.2, 3.0), min_size=6, max_size=6), st.permutations(range(6)))
def test_choices_are_feasible_and_blind_to_the_order_of_like_sectors(capital, order):
    bellman, fitted, _ = setting("a floor")
    capital = np.array([capital, np.array(capital)[order]])
    choice = bellman.choose(fitted, States(capital[:, None], np.zeros((2, 0))))
    consumption, labor, investment = choice.controls.swapaxes(0, 1)
    output, net = 0.04 / (0.36 * 0.96) * capital**0.36 * labor**0.64, investment - 0.06 * capital
    np.testing.assert_allclose((output - consumption - net - 0.25 * net**2 / capital).sum(axis=1), 0, atol=1e-9)
    assert investment.min() >= 0.03
    np.testing.assert_allclose(choice.controls[1], choice.controls[0][:, order], atol=1e-7)


def test_a_state_that_cannot_be_solved_is_retried_and_leaves_the_others_alone():
    bellman, fitted, states = setting("eight sectors")
    broken = States(states.own.copy(), states.shared)
    broken.own[2, 0, 0] = -1.0
    choice = bellman.choose(fitted, broken)
    assert choice.retried.tolist() == (~choice.solved).tolist() == [point == 2 for point in range(6)]
    assert np.isnan(choice.value[2])
    np.testing.assert_allclose(np.delete(choice.value, 2), np.delete(bellman.choose(fitted, states).value, 2))


@pytest.mark.parametrize("name", ["two sectors", "eight sectors", "two states and a common shock"])
def test_a_rough_start_leads_to_the_same_choice(name):
    bellman, fitted, _ = setting(name)
    states = draw_states(bellman.model, bellman.box, 200, np.random.default_rng(2))
    start = bellman.rough_start(fitted, states)
    assert start.solved.all()
    warm, cold = (bellman.choose(fitted, states, given).controls for given in (start, None))
    np.testing.assert_allclose(warm, cold, rtol=0, atol=1e-7)
