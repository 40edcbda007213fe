"""Models that economists bring, each against a closed form or a method that shares no code with the solver."""

from dataclasses import replace

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import asvfi
from asvfi import Control, Model, State

k, z, c, e, alpha = sympy.symbols("k z c e alpha")
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(21)
WEIGHTS /= WEIGHTS.sum()


def draw(low, high, sectors=1):
    return np.random.default_rng([sectors, int(100 * high)]).uniform(low, high, (100, sectors))


def brock_mirman(**changes):
    output = sympy.exp(z) * k**alpha
    model = Model(
        parameters={alpha: 0.36},
        states={k: State(0.05, 0.5), z: State(-0.2, 0.2)},
        controls={c: Control(lower=0, upper=output, guess=output / 2)},
        shocks=[e],
        reward=sympy.log(c),
        transition={k: output - c, z: 0.9 * z + 0.02 * e},
        discount=0.96,
    )
    return replace(model, **changes)


@pytest.mark.parametrize("shares", [[0.36], [0.3, 0.35, 0.4]])
def test_brock_mirman_with_no_coupling(shares):
    solution = asvfi.solve(brock_mirman(), sectors=len(shares), parameters={"alpha": shares})
    at = {"k": draw(0.05, 0.5, len(shares)), "z": draw(-0.2, 0.2, len(shares))}
    saved = 0.96 * np.array(shares) * np.exp(at["z"]) * at["k"] ** shares
    assert_allclose(solution.policy(**at)["next_k"], saved, rtol=1e-12)


def test_a_bound_that_depends_on_the_state_and_always_binds():
    """Half of output must be saved. The marginal value holds the bound's own slope."""
    output = sympy.exp(z) * k**alpha
    solution = asvfi.solve(brock_mirman(controls={c: Control(lower=0, upper=output / 2, guess=output / 3)}), sectors=1)
    at = {"k": draw(0.05, 0.5), "z": draw(-0.2, 0.2)}
    slope = 0.36 / (1 - 0.36 * 0.96)
    value = np.log(0.5) * (1 + 0.96 * slope) / 0.04 + slope * (np.log(at["k"]) + at["z"] / 0.36 / (1 - 0.96 * 0.9))
    assert_allclose(solution.policy(**at)["c"], np.exp(at["z"]) * at["k"] ** 0.36 / 2, rtol=1e-10)
    assert_allclose(solution.marginal_value(**at)["k"], slope / at["k"], rtol=1e-12)
    assert_allclose(solution.value(**at), value[:, 0], atol=1e-11, rtol=0)


@pytest.mark.parametrize("cap", [0.5, 0.9])
def test_an_inequality_coupling_binds_or_is_slack(cap):
    """The sectors together may eat at most `cap` of their output, and unconstrained they eat 0.65 of it."""
    output = k**0.36
    model = Model(
        states={k: State(0.1, 0.5)},
        controls={c: Control(lower=0, upper=output, guess=0.45 * output)},
        reward=sympy.log(c),
        transition={k: output - c},
        coupling=[c <= cap * output],
        discount=0.96,
    )
    solution, equal = asvfi.solve(model, sectors=3), draw(0.1, 0.5).repeat(3, axis=1)
    assert_allclose(solution.policy(k=equal)["c"], min(cap, 1 - 0.36 * 0.96) * equal**0.36, rtol=3e-8)
    unequal = draw(0.1, 0.5, 3)
    eaten = solution.policy(k=unequal)["c"].sum("sector")
    assert_allclose(eaten, min(cap, 1 - 0.36 * 0.96) * (unequal**0.36).sum(axis=1), rtol=1e-7)


def test_real_business_cycle_with_labour():
    """The quarterly calibration, with the Euler equation and the condition for hours written out here."""
    hours = sympy.Symbol("hours")
    output = sympy.exp(z) * k**0.36 * hours**0.64
    model = Model(
        states={k: State(7, 16), z: State(-0.1, 0.1)},
        controls={
            hours: Control(lower=0, upper=1, guess=1 / 3),
            c: Control(lower=0, guess=output.subs(hours, 1 / 3) - 0.025 * k),
        },
        shocks=[e],
        reward=sympy.log(c) + 2 * sympy.log(1 - hours),
        transition={k: 0.975 * k + output - c, z: 0.95 * z + 0.007 * e},
        discount=0.99,
    )
    solution = asvfi.solve(model, sectors=1)

    def choices(capital, level):
        policy = solution.policy(k=capital, z=level)
        worked = policy["hours"].values
        return policy["c"].values, worked, np.exp(level) * capital**0.36 * worked**0.64

    capital, level = draw(7, 16), draw(-0.06, 0.06)
    eaten, worked, made = choices(capital, level)
    assert_allclose(2 * eaten / (1 - worked), 0.64 * made / worked, rtol=1e-9)
    ahead, expected = 0.975 * capital + made - eaten, 0
    for node, weight in zip(NODES[3:-3], WEIGHTS[3:-3], strict=True):
        eaten_ahead, _, made_ahead = choices(ahead, 0.95 * level + 0.007 * node)
        expected += weight * (0.975 + 0.36 * made_ahead / ahead) / eaten_ahead
    assert_allclose(0.99 * expected * eaten, 1, rtol=5e-7)


def test_cake_eating_presses_on_the_edge_of_its_box():
    model = Model(
        states={k: State(1, 10)},
        controls={c: Control(lower=0, upper=k, guess=k / 10)},
        reward=sympy.log(c),
        transition={k: k - c},
        discount=0.95,
    )
    solution, cake = asvfi.solve(model, sectors=1), draw(1, 10)
    assert_allclose(solution.policy(k=cake)["c"], 0.05 * cake, rtol=1e-12)
    assert "presses on the edge of its box" in solution.errors["advice"].item()


def test_portfolio_choice_with_multiplicative_shocks():
    """With log utility the risky share solves a static problem, and consumption is proportional to wealth."""
    share = sympy.Symbol("share")
    model = Model(
        states={k: State(0.05, 20)},
        controls={c: Control(lower=0, upper=k, guess=k / 20), share: Control(lower=0, upper=1, guess=0.5)},
        shocks=[e],
        reward=sympy.log(c),
        transition={k: (k - c) * (1.04 + share * (sympy.exp(0.04 + 0.15 * e) - 1.04))},
        discount=0.95,
    )
    wealth = draw(0.5, 2)
    policy = asvfi.solve(model, sectors=1).policy(k=wealth)
    excess = np.exp(0.04 + 0.15 * NODES) - 1.04
    best = brentq(lambda share: WEIGHTS @ (excess / (1.04 + share * excess)), 0, 1)
    assert_allclose(policy["share"], best, rtol=1e-8)
    assert_allclose(policy["c"], 0.05 * wealth, rtol=1e-12)


@pytest.mark.slow
def test_income_fluctuation_with_a_borrowing_limit():
    """Against the endogenous grid method. The limit binds at low cash on hand."""
    model = Model(
        states={k: State(0.5, 6)},
        controls={c: Control(lower=0, upper=k, guess=0.3 + k / 5)},
        shocks=[e],
        reward=asvfi.box_cox(c, -1),
        transition={k: 1.02 * (k - c) + sympy.exp(0.15 * e)},
        discount=0.95,
    )
    solution = asvfi.solve(model, sectors=1)

    saved = np.linspace(0, 3.5, 1000) ** 2
    cash = eaten = np.array([0, 100.0])
    for _ in range(500):
        ahead = np.interp(1.02 * saved[:, None] + np.exp(0.15 * NODES), cash, eaten)
        today = (0.95 * 1.02 * ahead**-2 @ WEIGHTS) ** -0.5
        cash, eaten = np.r_[0, saved + today], np.r_[0, today]
    points = np.linspace(0.5, 6, 200)[:, None]
    found, truth = solution.policy(k=points)["c"].values, np.interp(points, cash, eaten)
    assert_allclose(found[points < 0.9], points[points < 0.9], rtol=1e-10)
    assert np.abs(found / truth - 1).mean() < 2e-4
    assert_allclose(found, truth, rtol=5e-3)


def test_firms_under_a_shared_aggregate_shock():
    """Profit is linear in capital, so q is the discounted sum of expected productivity."""
    investment, cost, common = sympy.symbols("investment cost common")
    costs = np.linspace(4, 6, 20)
    model = Model(
        parameters={cost: costs},
        states={k: State(0.5, 4)},
        shared_states={z: State(-0.2, 0.2)},
        controls={investment: Control(guess=0.1 * k)},
        shocks=[e],
        common_shocks=[common],
        reward=0.3 * sympy.exp(z) * k - investment - cost / 2 * investment**2,
        transition={k: 0.9 * k + investment + 0.02 * e, z: 0.8 * z + 0.03 * common},
        discount=0.95,
    )
    level, ahead = draw(-0.2, 0.2), np.arange(1, 400)
    expected = np.exp(0.8**ahead * level + 0.03**2 / 2 * (1 - 0.64**ahead) / (1 - 0.64))
    q = 0.3 * expected @ (0.95**ahead * 0.9 ** (ahead - 1))
    policy = asvfi.solve(model, sectors=20).policy(k=draw(0.5, 4, 20), z=level[:, 0])
    assert_allclose(policy["investment"], (q[:, None] - 1) / costs, rtol=4e-5)
