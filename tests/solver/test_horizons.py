"""Finite horizons and states with a start, against closed forms, endogenous grids and direct optimisation."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sympy import Piecewise, exp, log, oo, symbols

import asvfi
from asvfi import ByPeriod, Chain, Control, Model, State, storage
from asvfi.bellman.horizon import FiniteBellman
from asvfi.models.dice import dice
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import checkpoints, rounds, stages
from asvfi.solver.lookahead import LEAST_CLAIM

k, z, c, e, luck, wage = symbols("capital log_productivity consumption noise luck wage")
ALPHA, BETA, BEQUEST, PERIODS = 0.36, 0.95, 0.8, 6
QUICK = {"sectors": 1, "progress": False, "solver": {"rounds": 1}, "accuracy": {"target": 1e-3}}


def brock_mirman(**changes):
    output = exp(z) * k**ALPHA
    model = Model(
        states={k: State(start=0.002), z: State(start=0)},
        controls={c: Control(lower=0, upper=output, guess=0.95 * output)},
        shocks=[e],
        reward=log(c),
        transition={k: output - c, z: 0.9 * z + 0.03 * e},
        discount=BETA,
        horizon=PERIODS,
        terminal=BEQUEST * log(k),
    )
    return replace(model, **changes)


def consumed_shares():
    """The value's slope by log capital obeys b = alpha (1 + beta b'), and the share is 1 / (1 + beta b')."""
    slope, shares = BEQUEST, []
    for _ in range(PERIODS):
        shares.insert(0, 1 / (1 + BETA * slope))
        slope = ALPHA * (1 + BETA * slope)
    return np.array(shares)


@pytest.fixture(scope="module")
def growing():
    return asvfi.solve(brock_mirman(), **QUICK)


def test_paths_from_the_start_follow_the_closed_form_to_the_horizon(growing):
    paths = growing.simulate(paths=8).squeeze("sector")
    assert paths["period"].values.tolist() == list(range(PERIODS))
    assert (paths["capital"][:, 0] == 0.002).all() and paths["capital"][:, -1].min() > 0.1
    shares = paths["consumption"] / (np.exp(paths["log_productivity"]) * paths["capital"] ** ALPHA)
    assert np.abs(shares / consumed_shares() - 1).max() < 1e-8


def test_a_stored_solution_gives_the_same_answers_in_every_period(growing, tmp_path):
    growing.save(tmp_path / "solution.nc")
    loaded, path = asvfi.load(tmp_path / "solution.nc"), growing.simulate().isel(path=0)
    states = {name: path[name].values for name in ("capital", "log_productivity", "period")}
    assert np.array_equal(loaded.value(**states), growing.value(**states))
    assert np.allclose(loaded.policy(**states)["consumption"], path["consumption"], rtol=1e-9)
    assert (loaded.value_std(**states) > 0).all()


@pytest.mark.parametrize(
    ("states", "words"),
    [
        ({"period": PERIODS}, "whole number from 0 to 5"),
        ({"period": 0.5}, "whole number from 0 to 5"),
        ({"period": 0, "capital": 0.15}, "far outside .* in period 0"),
        ({}, "expected the states"),
    ],
)
def test_a_query_outside_the_horizon_or_its_periods_box_is_refused(growing, states, words):
    with pytest.raises(asvfi.InputError, match=words):
        growing.policy(**{"capital": 0.002, "log_productivity": 0} | states)


def test_what_a_horizon_cannot_do_is_refused_before_solving(growing):
    with pytest.raises(asvfi.InputError, match="warm_start cannot be used with a horizon"):
        asvfi.solve(brock_mirman(), warm_start=growing, **QUICK)
    with pytest.raises(asvfi.InputError, match=r"last period's maximisation fails.*terminal"):
        asvfi.solve(brock_mirman(terminal=0, controls={c: Control(lower=0, guess=0.5 * k**ALPHA)}), **QUICK)
    crossed = Control(lower=Piecewise((2, asvfi.period > 4), (0, True)), upper=1, guess=0.5 * k**ALPHA)
    with pytest.raises(asvfi.InputError, match=r"empty bounds.*period = 5"):
        asvfi.solve(brock_mirman(controls={c: crossed}), **QUICK)


def test_a_killed_pass_resumes_from_its_period_with_the_same_result(tmp_path):
    case, world = Case(sectors=1), World()
    training = rounds.first_sample(case, rounds.declare(case, brock_mirman()))
    choice, seen = stages.gradients(training, world), []
    inputs = case, training, choice, stages.subspace(case, training, choice), world
    whole = stages.iterate(*inputs, report=seen.append)
    storage.write(checkpoints.of_restart(training, seen[3]), tmp_path / "restart.nc")
    resumed = stages.iterate(*inputs, checkpoints.read_progress(storage.read(tmp_path / "restart.nc")), seen.append)
    assert resumed.diagnostics.resumed_at == 4 and len(seen) == PERIODS + 2
    assert np.allclose(resumed.fitted.coefficients, whole.fitted.coefficients, rtol=1e-12, atol=1e-14)
    assert resumed.draws.shape == whole.draws.shape


def test_a_bound_may_hold_in_one_period_and_ends_that_meet_fix_the_control():
    """Without discounting or interest, all that is not fixed is spread evenly. Debts are due at the end."""
    t, cash = asvfi.period, k + wage
    lower = Piecewise((0.5, t < 1), (0, True))
    upper = Piecewise((0.5, t < 1), (oo, t < 3), (cash, True))
    model = Model(
        parameters={wage: ByPeriod([1, 0, 1, 6])},
        states={k: State(start=0)},
        controls={c: Control(lower=lower, upper=upper, guess=1)},
        reward=log(c),
        transition={k: cash - c},
        discount=1,
        horizon=4,
    )
    path = asvfi.solve(model, **QUICK).simulate().squeeze()
    assert np.allclose(path["consumption"], [0.5, 2.5, 2.5, 2.5], rtol=1e-7)
    assert path["capital"][-1] < -3


def test_a_life_cycle_with_a_borrowing_limit_matches_endogenous_grids_and_knows_its_error():
    wages, levels, moves = [0.7, 1.2, 1.4, 1.2, 0.5, 0.5], np.array([0.6, 1.4]), np.array([[0.8, 0.2], [0.3, 0.7]])
    cash = 1.03 * k + wage * luck
    model = Model(
        parameters={wage: ByPeriod(wages)},
        states={k: State(0, 4), luck: Chain(levels.tolist(), moves.tolist())},
        controls={c: Control(lower=0, upper=cash, guess=cash - k)},
        reward=-1 / c,
        transition={k: cash - c},
        discount=BETA,
        horizon=len(wages),
    )
    solution, saved, assets = asvfi.solve(model, **QUICK), 12 * np.linspace(0, 1, 8000) ** 2, np.linspace(0, 4, 41)
    chosen, errors = np.full((2, len(saved)), 1e9), []
    for period, pay in reversed(list(enumerate(wages))):
        have = 1.03 * saved + pay * levels[:, None]
        eaten = have - [np.interp(row, now + saved, saved) for row, now in zip(have, chosen, strict=True)]
        for level, true in zip(levels, eaten, strict=True):
            found = solution.policy(capital=assets, luck=level, period=period)["consumption"].values[:, 0]
            errors.append(np.abs(found / np.interp(assets, saved, true) - 1))
        chosen = (BETA * 1.03 * moves @ eaten**-2.0) ** -0.5
    assert np.mean(errors) < 2e-4 and np.max(errors) < 5e-3
    assert np.mean(errors) / 3 < solution.errors["policy_error"] <= max(10 * np.mean(errors), LEAST_CLAIM)


def pooled(terminal):
    """Three sectors that share their output."""
    saved = symbols("saved")
    return Model(
        states={k: State(0.6, 1.4)},
        controls={c: Control(lower=0, guess=0.3), saved: Control(lower=0, guess=k)},
        reward=log(c) - (saved - k) ** 2,
        coupling=[0.4 * k**ALPHA + 0.9 * k - c - saved],
        transition={k: saved},
        discount=BETA,
        horizon=3,
        terminal=terminal,
    )


def test_coupled_sectors_with_an_aggregate_terminal_value_match_direct_optimisation():
    first = np.array([0.7, 1.0, 1.3])

    def loss(flat):
        capital = np.vstack([first, flat.reshape(3, 3)])
        eaten = (0.4 * capital[:-1] ** ALPHA + 0.9 * capital[:-1] - capital[1:]).mean(axis=1)
        rewards = 3 * np.log(np.maximum(eaten, 1e-9)) - (np.diff(capital, axis=0) ** 2).sum(axis=1)
        return -(BETA ** np.arange(3) @ rewards + BETA**3 * 3 * 6 * np.log(np.sqrt(capital[-1]).mean()))

    best = minimize(loss, np.tile(first, 3), jac="3-point", options={"gtol": 1e-9})
    settings = QUICK | {"sectors": 3, "solver": {"rounds": 2, "terms": 150}}
    solution = asvfi.solve(pooled(6 * log(asvfi.mean(k**0.5))), **settings)
    assert np.allclose(solution.policy(capital=first, period=0)["saved"][0], best.x[:3], rtol=3e-5)
    assert solution.value(capital=first, period=0)[0] == pytest.approx(-best.fun, abs=1e-5)


def test_linked_sectors_with_a_horizon_keep_their_closed_form():
    """Each sector's productivity rises with its suppliers' capital. The value stays linear in the logs of capital."""
    suppliers, first = symbols("suppliers"), np.array([0.7, 1.0, 1.3])
    spillovers = 0.3 * np.array([[0, 0.7, 0.3], [0.2, 0, 0.8], [1.0, 0, 0]])
    output = k**ALPHA * exp(asvfi.linked(suppliers, log(k)))
    model = Model(
        parameters={suppliers: spillovers.tolist()},
        states={k: State(0.3, 1.4)},
        controls={c: Control(lower=0, guess=output / 2)},
        reward=log(c),
        transition={k: output - c},
        discount=BETA,
        horizon=3,
        terminal=log(k),
    )
    powers, slopes = ALPHA * np.eye(3) + spillovers, np.ones(3)
    for _ in range(2):
        slopes = (1 + BETA * slopes) @ powers
    found = asvfi.solve(model, **QUICK | {"sectors": 3}).policy(capital=first, period=0)["consumption"].values[0]
    assert np.allclose(found, np.exp(powers @ np.log(first)) / (1 + BETA * slopes), rtol=2e-11, atol=0)


@pytest.fixture(scope="module")
def nested():
    model = pooled(k * log(asvfi.total(k**2 / (1 + asvfi.mean(k)))))
    return FiniteBellman(rounds.declare(Case(sectors=3), model)).terminal()


@given(st.lists(st.floats(0.2, 3), min_size=3, max_size=3))
def test_the_terminal_gradient_through_nested_aggregates_is_the_values(nested, capital):
    own, shared, steps = np.tile(capital, (3, 1, 1)), np.full((3, 1), 3.0), 1e-6 * np.eye(3)[:, None]
    slopes = (nested.predict(own + steps, shared) - nested.predict(own - steps, shared)) / 2e-6
    assert np.allclose(nested.gradient(own, shared)[0, 0], slopes, rtol=1e-7, atol=1e-7)


def test_without_a_horizon_the_solver_finds_where_the_start_leads():
    solution = asvfi.solve(brock_mirman(horizon=None, terminal=0), **QUICK)
    paths = solution.simulate(periods=30, paths=4)
    assert (paths["capital"][:, 0] == 0.002).all() and paths["capital"][:, -1].min() > 0.1
    shares = paths["consumption"] / (np.exp(paths["log_productivity"]) * paths["capital"] ** ALPHA)
    assert np.abs(shares / (1 - ALPHA * BETA) - 1).max() < 1e-7


SHORT_DICE = {"sectors": 1, "progress": False, "solver": {"rounds": 1, "terms": 300}, "accuracy": {"target": 1e-3}}


@pytest.fixture(scope="module")
def short_dice():
    return asvfi.solve(replace(dice(1), horizon=4), **SHORT_DICE).simulate().squeeze()


def test_the_social_cost_of_carbon_is_the_carbon_price_unless_abatement_is_fixed(short_dice):
    cost, price = short_dice["social_cost_of_carbon"].values, short_dice["carbon_price"].values
    assert np.allclose(cost[1:-1], price[1:-1], rtol=1e-6)
    assert short_dice["abated"][0] == 0.03 and cost[1] < cost[0] < 0.9 * price[0]


@pytest.mark.slow
def test_tipping_dice_is_dice_when_it_cannot_tip(short_dice):
    model = runpy.run_path(str(Path(__file__).parents[2] / "examples/dice_tipping.py"))["model"]
    solution = asvfi.solve(replace(model, horizon=4), parameters={"hazard": 0}, **SHORT_DICE)
    path = solution.simulate(damage=0.00236).squeeze()
    for name in ("saving", "social_cost_of_carbon"):
        assert np.allclose(path[name][:-1], short_dice[name][:-1], rtol=1e-4)
