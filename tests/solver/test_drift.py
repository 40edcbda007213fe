"""Savers whose wealth has no steady state, against their closed forms. Nothing but the model says where it goes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import brentq
from sympy import exp, symbols

import asvfi
from asvfi import Control, Model, State
from asvfi.bellman import operator
from asvfi.bellman.paths import random_shocks
from asvfi.bellman.state_prices import priced_shocks
from asvfi.settings import Case
from asvfi.solver import rounds, start
from asvfi.solver.lookahead import LEAST_CLAIM

w, c, d, n, e = symbols("w c d n e")
BETA = 0.96


def saver(gross, gamma=2.0, income=1.0, subsistence=0.0, low=1.0, high=10.0):
    """The model, and consumption out of wealth and the present value of income beyond subsistence."""
    model = Model(
        states={w: State(low, high)},
        controls={c: Control(lower=subsistence, guess=subsistence + 1)},
        reward=asvfi.box_cox(c - subsistence, 1 - gamma),
        transition={w: gross * (w - c) + income},
        discount=BETA,
    )
    share = 1 - (BETA * gross) ** (1 / gamma) / gross
    return model, lambda wealth: subsistence + share * (wealth + (income - gross * subsistence) / (gross - 1))


def bounded(gross):
    """A patient saver who may not borrow, and never wants to."""
    model, policy = saver(gross, gamma=4)
    return replace(model, controls={c: Control(lower=0, upper=w, guess=w / 2)}), policy


def implicit(gross):
    """The control is what is saved, so no bound says that consumption is positive."""
    model, policy = saver(gross)
    parts = {"controls": {c: Control(guess=w - 1)}, "reward": -1 / (w - c), "transition": {w: gross * c + 1}}
    return replace(model, **parts), lambda wealth: wealth - policy(wealth)


def investor(aversion=8, elasticity=1.5, sigma=0.15):
    """Under Epstein-Zin preferences the paths that matter are those on which wealth falls."""
    power, certain = 1 - 1 / elasticity, np.exp(0.05 + (1 - aversion) * sigma**2 / 2)
    model = Model(
        states={w: State(1, 10)},
        controls={c: Control(lower=0, upper=w, guess=w / 20)},
        shocks=[e],
        reward=c**power / power,
        transition={w: (w - c) * exp(0.05 + sigma * e)},
        discount=BETA,
        risk=asvfi.EpsteinZin(risk_aversion=aversion, elasticity=elasticity),
    )
    return model, lambda wealth: (1 - BETA**elasticity * certain ** (elasticity - 1)) * wealth


def debtor(gross):
    """The state is debt, whose limit lies above its range, and the budget is a coupling constraint."""
    model = Model(
        states={w: State(-5, 10)},
        controls={c: Control(lower=0, guess=1), d: Control(guess=w)},
        coupling=[1 + d - gross * w - c],
        reward=-1 / c,
        transition={w: d},
        discount=BETA,
    )
    return model, lambda debt: (1 - (BETA / gross) ** 0.5) * gross * (1 / (gross - 1) - debt)


def exponential(gross, aversion=2.0, sigma=0.1):
    """Caballero's (1990) precautionary saver, whose absolute risk aversion is constant."""
    model = Model(
        states={w: State(-3, 5)},
        controls={c: Control(guess=1)},
        shocks=[e],
        reward=-exp(-aversion * c),
        transition={w: gross * (w - c) + 1 + sigma * e},
        discount=BETA,
    )
    share = 1 - 1 / gross
    growth = np.log(BETA * gross) / aversion + aversion * (share * sigma) ** 2 / 2
    return model, lambda wealth: share * wealth + 1 / gross - growth / (gross - 1)


def mine(stock=300.0, demand=10.0):
    """Hotelling's owner under linear demand. The rent rises at the rate of interest until the stock is gone."""
    model = Model(
        states={w: State(0, stock)},
        controls={c: Control(lower=0, upper=w, guess=w / 10)},
        reward=demand * c - c**2 / 2,
        transition={w: w - c},
        discount=BETA,
    )

    def first(left):
        return demand - brentq(
            lambda rent: np.maximum(demand - rent / BETA ** np.arange(400), 0).sum() - left, 0, demand
        )

    return model, np.vectorize(first)


def true_error(solution, policy):
    axis = solution.bellman.box.own[0]
    states = np.linspace(axis.low, axis.high, 12)[1:, None]
    return np.mean(np.abs(solution.policy(w=states)["c"].values / policy(states) - 1))


CASES = {
    "patient": (saver(1.1), 1e-10),
    "impatient": (saver(1.02), 1e-10),
    "in debt at first": (saver(1.06, gamma=5, low=-5, high=20), 1e-9),
    "with subsistence": (saver(1.03, income=0, subsistence=0.5, low=20, high=60), 1e-10),
    "may not borrow": (bounded(1.08), 1e-10),
    "chooses what to save": (implicit(1.03), 1e-10),
    "Epstein-Zin": (investor(), 8e-7),
    "debt as the state": (debtor(1.03), 1e-10),
    "exponential, falling": (exponential(1.03), 1e-9),
    "exponential, rising": (exponential(1.06), 1e-9),
    "an exhaustible stock": (mine(), 2e-4),
}


@pytest.mark.parametrize("name", CASES)
def test_consumption_is_the_closed_form(name):
    (model, policy), limit = CASES[name]
    assert true_error(asvfi.solve(model, sectors=1), policy) <= limit


@pytest.mark.parametrize("seed", range(5))
def test_the_pole_is_the_natural_limit(seed):
    gross, income, subsistence = np.random.default_rng(seed).uniform([1.01, 0.5, 0], [1.1, 2, 0.4])
    model = rounds.declare(Case(sectors=3), saver(gross, income=income, subsistence=subsistence)[0])
    assert operator.Bellman(model).box.own[0].pole == pytest.approx((gross * subsistence - income) / (gross - 1), 1e-10)


@pytest.mark.parametrize(("renewable", "pole"), [(0.0, 0.0), (0.1, -np.inf)])
def test_a_stock_has_a_pole_only_if_its_use_is_essential(renewable, pole):
    """Consumption has a singular bound too, which has nothing to do with that stock."""
    model = Model(
        states={d: State(2, 10), w: State(1, 5)},
        controls={c: Control(lower=0, guess=1), n: Control(lower=0, upper=d, guess=d / 10)},
        reward=-1 / c + (n + renewable) ** 0.5,
        transition={d: d - n, w: 1.03 * w + 1 - c},
        discount=BETA,
    )
    assert operator.Bellman(rounds.declare(Case(sectors=1), model)).box.own[0].pole == pytest.approx(pole, abs=1e-9)


def test_one_who_can_work_without_end_has_no_limit():
    controls = {c: Control(lower=0, guess=1), n: Control(lower=0, guess=1)}
    parts = {"reward": -1 / c - n**2, "transition": {w: 1.05 * (w + n - c)}, "discount": BETA}
    model = rounds.declare(Case(sectors=1), Model(states={w: State(0, 10)}, controls=controls, **parts))
    assert not operator.Bellman(model).box.own[0].warp


@pytest.mark.parametrize(
    ("model", "policy"), [saver(1.047, gamma=1, high=100), debtor(1.06), exponential(1.06, 1.0, 0.3)]
)
@pytest.mark.slow
def test_a_bubble_is_not_hidden(model, policy, monkeypatch):
    """In levels the fit meets the Bellman equation all over the box, and is wrong by what lies beyond its data."""
    monkeypatch.setattr(operator, "natural_limit", lambda *_: None)
    monkeypatch.setattr(start, "FAR_BETTER", 0.0)
    solution = asvfi.solve(model, sectors=1, seed=2, accuracy={"limit": 1.0, "time_limit": 1e-3})
    assert LEAST_CLAIM < true_error(solution, policy) <= 5 * solution.errors["policy_error"].item()


def test_priced_shocks_have_the_mean_that_the_preferences_give_them():
    """Under a value that is a power r of wealth, a normal shock's mean moves by (1 - aversion - r) sigma."""
    solution, rng = asvfi.solve(investor(aversion=3)[0], sectors=1), np.random.default_rng(0)
    states = solution.states(w=np.full((10_000, 1), 3.0))
    draw = partial(random_shocks(solution.model, len(states), rng), 0)
    found = priced_shocks(solution.bellman, solution.fitted, states, solution.choose(states).controls, draw)[0]
    assert found["e"].mean() == pytest.approx((1 - 3 - 1 / 3) * 0.15, abs=0.05)
