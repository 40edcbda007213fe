"""Savers whose marginal value spans many powers of ten, against the endogenous grid method."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import asvfi
from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks
from asvfi.bellman.state_prices import priced_shocks, risk_is_priced
from asvfi.settings import Case
from asvfi.solver import approximation, rounds, start
from asvfi.solver.coordinates import with_tails
from asvfi.solver.fitting import NormalEquations, Sample, first_prior
from asvfi.value.axis import Axis
from asvfi.value.function import Basis, Features
from asvfi.value.lifting import Lifting
from examples import buffer_stock, disaster
from tests.marks import slow_but
from tests.solver.economies import ramsey
from tests.solver.test_drift import investor


def true_consumption(gamma, sigma, rate, beta=0.96, rho=0.9):
    """Assets, log incomes, and consumption (incomes, assets), out to seven standard deviations."""
    assets, income = 0.01 * np.expm1(np.linspace(0, 12, 1500)), np.linspace(-7, 7, 161) * sigma / np.sqrt(1 - rho**2)
    chances = np.exp(-(((income - rho * income[:, None]) / sigma) ** 2) / 2)
    chances /= chances.sum(axis=1, keepdims=True)
    cash = (1 + rate) * assets + np.exp(income)[:, None]
    consumption = cash
    for _ in range(500):
        today = (beta * (1 + rate) * chances @ consumption**-gamma) ** (-1 / gamma)
        consumption = cash - [np.interp(has, eats + assets, assets) for has, eats in zip(cash, today, strict=True)]
    return assets, income, consumption


@pytest.mark.slow
def test_a_very_risk_averse_saver_is_solved_although_rare_poverty_drives_the_saving():
    """Paths that are drawn by their chances alone leave it 5e-4 off and more, and claim a tenth of that."""
    parameters = {"gamma": 6, "sigma": 0.2, "rate": 0.0}
    solution, (assets, income, true) = (
        asvfi.solve(buffer_stock.model, parameters=parameters),
        true_consumption(**parameters),
    )
    rows, columns = np.random.default_rng(0).integers([46, 0], [115, np.searchsorted(assets, 50)], (300, 2)).T
    found = solution.policy(assets=assets[columns, None], log_income=income[rows, None])["consumption"].values[:, 0]
    assert np.abs(found / true[rows, columns] - 1).mean() <= min(2e-4, 5 * solution.errors["policy_error"].item())


@pytest.mark.parametrize("seed", slow_but([2, 3, 5], 3))
def test_runs_of_rare_disasters_are_trained_on(seed):
    """Plain paths leave these seeds 1e-5 off and more."""
    kept, scale = np.geomspace(1e-3, 5, 400), (1 / 0.96 - 0.92) / 0.36
    true = CubicSpline(np.log(kept), np.log(kept / 2))  # log consumption by log resources
    for _ in range(400):
        k = np.outer([1, 0.4], kept)
        returns = np.array([[0.95], [0.05 * 0.4]]) * (0.92 + 0.36 * scale * k**-0.64)
        eaten = (0.96 * np.sum(returns * np.exp(-4 * true(np.log(0.92 * k + scale * k**0.36))), axis=0)) ** -0.25
        true = CubicSpline(np.log(eaten + kept), np.log(eaten))
    solution = asvfi.solve(disaster.model, parameters={"probability": 0.05, "loss": 0.6}, seed=seed)
    k = np.linspace(0.4, 1.6, 20)[:, None]
    expected = np.exp(true(np.log(0.92 * k + scale * k**0.36)))
    np.testing.assert_allclose(solution.policy(capital=k)["consumption"], expected, 2e-6)


@pytest.mark.slow
def test_a_basis_that_misses_a_bellman_step_grows_before_it_is_iterated(monkeypatch):
    def residual():
        case = Case(sectors=1, parameters={"sigma": 0.25})
        return rounds.first_sample(case, rounds.declare(case, buffer_stock.model)).residual

    assert residual() < 0.02
    monkeypatch.setattr(approximation, "COARSE", np.inf)
    assert residual() > 0.04


@pytest.mark.slow
def test_the_start_is_not_the_riccati_equations_convex_root(monkeypatch):
    """A patient saver's marginal value could rise with wealth for ever, and still meet the Euler equation."""
    states = buffer_stock.model.states | {buffer_stock.a: asvfi.State(0, 20)}
    model = replace(buffer_stock.model, states=states, reward=asvfi.box_cox(buffer_stock.c, 1 - buffer_stock.gamma))
    bellman = Bellman(rounds.declare(Case(sectors=1, parameters={"gamma": 1, "sigma": 0.05, "rate": 0.035}), model))

    def falls(seed):
        local = start.local_solution(bellman, np.random.default_rng([seed, 0]))
        own, shared = local.states.own, local.states.shared
        return local.fitted.gradient(2 * own, shared)[0, 0, 0] < local.fitted.gradient(own, shared)[0, 0, 0]

    with monkeypatch.context() as patch:
        patch.setattr(start, "convex_state", lambda *_: None)
        spoilt = next(seed for seed in range(100) if not falls(seed))
    assert falls(spoilt)


@pytest.mark.parametrize(
    ("own_power", "expected"), [(0.5, 1 - 2 * np.log(125 / 88.8) / np.log(120 / 83.8)), (-2.0, -2.0)]
)
def test_a_tail_has_the_power_near_its_end_unless_the_axis_is_more_concave(own_power, expected):
    """The value -1 / (k + 5) has the power 1 - 2 k / (k + 5) of k, and the last stretch of its axis starts at 83.8."""
    model, unit = rounds.declare(Case(sectors=1), ramsey(1, 120)), np.log(120) / 2
    box = Box([replace(Axis.over(1, 120, True), power=own_power * unit)], [])
    states = draw_states(model, box, 200, np.random.default_rng(0))
    sample = Sample.of(box.own, states, -1 / (states.own[:, 0, 0] + 5), (states.own + 5) ** -2)
    features = Features(Lifting(box.own, np.ones((1, 1)), np.zeros((1, 2), int)), np.zeros((0, 1)), [])
    prior = replace(first_prior(np.zeros((1, 0), int), box, 0, sample), noise=1e-12)
    fitted = with_tails(model, NormalEquations(Basis(features, prior.choose(20, 20)), sample).fit(prior), states)
    far, further = fitted.gradient(np.array([200.0, 400.0])[:, None, None], np.zeros((2, 0))).ravel()
    assert 1 + np.log2(further / far) == pytest.approx(expected, abs=1e-3)


def test_priced_shocks_lean_to_bad_times_and_their_weights_undo_that():
    """A value that is the power -2 of wealth moves a normal shock's mean by -2 sigma."""
    model = replace(investor(elasticity=1 / 3)[0], risk=None)
    solution, rng = asvfi.solve(model, sectors=1), np.random.default_rng(0)
    states = solution.states(w=np.full((20_000, 1), 3.0))
    choice = solution.choose(states)
    assert risk_is_priced(solution.bellman, solution.fitted, states, choice)
    draw = partial(random_shocks(solution.model, len(states), rng), 0)
    shocks, weights = priced_shocks(solution.bellman, solution.fitted, states, choice.controls, draw)
    assert shocks["e"].mean() == pytest.approx(-2 * 0.15, abs=0.04)
    assert [weights.mean(), np.mean(weights * shocks["e"][:, 0])] == pytest.approx([1, 0], abs=0.025)
