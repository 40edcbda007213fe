"""Chains, discrete shocks and Epstein-Zin preferences, against closed forms and plain enumeration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import brentq
from sympy import exp, log, symbols

import asvfi
from asvfi import Chain, Control, Discrete, EpsteinZin, Model, State
from asvfi.bellman.box import draw_states
from asvfi.bellman.lagrangian import expand
from tests.marks import slow_but

k, c, i, z, share, e, w = symbols("capital consumption investment luck share shock world")
VALUES, MATRIX = [1.2, 0.7, 1.0], [[0.7, 0.0, 0.3], [0.1, 0.6, 0.3], [0.333, 0.333, 0.333]]
RETURNS, CHANCES = np.array([0.7, 1.0, 1.25]), np.array([0.05, 0.55, 0.4])


@pytest.fixture(scope="module", params=["states", "shared_states"])
def chained(request):
    parts = {"states": {k: State(0.05, 0.4)}, "shared_states": {}}
    parts[request.param] |= {z: Chain(VALUES, MATRIX)}
    controls = {c: Control(lower=0, guess=0.5 * z * k**0.36)}
    model = Model(**parts, controls=controls, reward=log(c), transition={k: z * k**0.36 - c}, discount=0.9)
    return asvfi.solve(model, sectors=1)


def test_the_value_under_a_chain_is_that_of_its_rows(chained):
    rows, saved = np.array(MATRIX) / np.sum(MATRIX, axis=1, keepdims=True), 0.36 * 0.9
    slope = 0.36 / (1 - saved)
    today = np.log((1 - saved) * np.array(VALUES)) + 0.9 * slope * np.log(saved * np.array(VALUES))
    true = np.linalg.solve(np.eye(3) - 0.9 * rows, today) + slope * np.log(0.2)
    np.testing.assert_allclose(chained.value(capital=0.2, luck=VALUES), true, atol=1e-7)


def test_simulated_frequencies_are_the_stationary_ones(chained):
    rows = np.array(MATRIX) / np.sum(MATRIX, axis=1, keepdims=True)
    luck = chained.simulate(periods=60, paths=500)["luck"].values[:, 10:]
    assert set(np.unique(luck)) == set(VALUES)
    np.testing.assert_allclose([np.mean(luck == one) for one in VALUES], np.linalg.matrix_power(rows, 99)[0], atol=0.02)
    assert not np.any((luck[:, :-1] == 1.2) & (luck[:, 1:] == 0.7))


def test_a_query_between_a_chains_values_is_refused(chained):
    with pytest.raises(asvfi.InputError, match=r"luck is a chain with the values 0.7, 1, 1.2, and 0.9 is none"):
        chained.policy(capital=0.2, luck=0.9)


@pytest.mark.parametrize(
    ("aversion", "elasticity"), slow_but([(8, 0.5), (8, 1), (8, 1.0001), (1, 1.5)], (8, 0.5), (8, 1))
)
def test_a_portfolio_under_epstein_zin(aversion, elasticity):
    """Svensson (1989): the share rests on risk aversion alone, and saving on its certain return and the elasticity."""
    power, beta = 1 - 1 / elasticity, 0.9
    reward = {1: log(c), 1.0001: asvfi.box_cox(c, power)}.get(elasticity) or c**power / power
    model = Model(
        states={k: State(0.5, 5)},
        controls={c: Control(lower=0, upper=k, guess=0.1 * k), share: Control(lower=0, upper=3, guess=0.3)},
        shocks=[e],
        distributions={e: Discrete(RETURNS, CHANCES)},
        reward=reward,
        risk=EpsteinZin(risk_aversion=aversion, elasticity=elasticity),
        transition={k: (k - c) * (1.05 + share * (e - 1.05))},
        discount=beta,
    )
    best = brentq(lambda x: CHANCES @ ((1.05 + x * (RETURNS - 1.05)) ** -aversion * (RETURNS - 1.05)), 0, 2.99)
    gross = 1.05 + best * (RETURNS - 1.05)
    certain = (
        np.exp(CHANCES @ np.log(gross))
        if aversion == 1
        else (CHANCES @ gross ** (1 - aversion)) ** (1 / (1 - aversion))
    )
    policy = asvfi.solve(model, sectors=1).policy(capital=[0.6, 4.0])
    np.testing.assert_allclose(policy["share"], best, rtol=1e-5)
    eaten = 1 - beta**elasticity * certain ** (elasticity - 1)
    np.testing.assert_allclose(policy["consumption"][:, 0], eaten * np.array([0.6, 4.0]), rtol=1e-5)


@pytest.mark.slow
def test_many_sectors_certainty_equivalent_is_that_of_every_outcome():
    """Own chains and a common disaster under Epstein-Zin, in the value and in its slope by the controls."""
    sectors, luck, rows = 7, np.array([0.9, 1.1]), np.array([[0.8, 0.2], [0.3, 0.7]])
    model = Model(
        states={k: State(0.6, 1.5), z: Chain(luck, rows)},
        controls={c: Control(lower=0, guess=0.25), i: Control(guess=0.1 * k)},
        common_shocks=[w],
        distributions={w: Discrete([0, -0.1], [0.95, 0.05])},
        reward=-1 / c,
        risk=EpsteinZin(risk_aversion=10, elasticity=0.5),
        transition={k: (0.9 * k + i) * exp(w)},
        coupling=[0.5 * z * k**0.36 - c - i - (i - 0.1 * k) ** 2 / k],
        discount=0.9,
    )
    solution = asvfi.solve(
        model, sectors=sectors, solver={"rounds": 2, "terms": 200}, accuracy={"target": 1e-2, "limit": 1e-2}
    )
    bellman, fitted = solution.bellman, solution.fitted
    states = draw_states(bellman.model, bellman.box, 16, np.random.default_rng(0))[:4]
    choice, outcomes = bellman.choose(fitted, states), np.array(list(product([0, 1], repeat=sectors)))
    at = expand(bellman.model, fitted, bellman.rule, states, choice.controls, choice.prices)
    plain = expand(
        bellman.model, fitted, replace(bellman.rule, averse=False, spread=False), states, choice.controls, choice.prices
    )
    for point, ((capital, now), (eaten, invested)) in enumerate(zip(states.own, choice.controls, strict=True)):
        chances = rows[(now > 1).astype(int), outcomes].prod(axis=1)

        def certain(kept, chances=chances):
            ahead = [np.stack(np.broadcast_arrays(kept * loss, luck[outcomes]), axis=1) for loss in np.exp([0, -0.1])]
            values = np.array([fitted.predict(own, np.zeros((len(own), 0))) for own in ahead])
            return -(([0.95, 0.05] @ (-values) ** 9 @ chances) ** (1 / 9))

        kept, nudge = 0.9 * capital + invested, 1e-5 * np.eye(sectors)[0]
        true, slope = (
            -np.sum(1 / eaten) + 0.9 * certain(kept),
            0.9 * (certain(kept + nudge) - certain(kept - nudge)) / 2e-5,
        )
        assert abs(at.objective[point] - true) < 0.05 * abs(plain.objective[point] - true)
        assert at.future[1][point, 0] == pytest.approx(slope, rel=1e-4)
