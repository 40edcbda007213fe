"""The maximisation with aggregates, shared controls, constraints and risk aversion, against a general optimiser."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import pmean
from sympy import Abs, Eq, log, symbols

import asvfi
from asvfi import Control, Model, State
from asvfi.bellman.border import Symmetric
from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.bellman.risk import Preferences
from asvfi.models.calibration import calibrate
from asvfi.models.equations import Equations, States
from asvfi.solver.start import bowl

k, s, c, i, v, m = symbols("k s c i v m")
LINKS = np.array([[0.1, 0.6, 0.3], [0.5, 0.2, 0.3], [0.0, 0.9, 0.1]])


def operator(**changes):
    parts = {
        "parameters": {m: LINKS},
        "states": {k: State(0.5, 2, log=False)},
        "shared_states": {s: State(0.5, 2, log=False)},
        "controls": {c: Control(lower=0, guess=0.5), i: Control(guess=0.1)},
        "shared_controls": {v: Control(lower=0, upper=0.3 * s, guess=0.1)},
        "reward": log(c) + log(asvfi.mean(c**0.5)) - (i - asvfi.linked(m, i)) ** 2 - Abs(asvfi.total(i)),
        "transition": {k: 0.9 * k + i, s: 0.8 * s + v + 0.1 * asvfi.mean(i)},
        "constraints": [Eq(c + i + v, 1 + k**0.3 * s**0.2), i >= -0.02 * k, asvfi.total(c) <= 5 + s],
        "discount": 0.9,
    }
    return Bellman(Equations(calibrate(Model(**parts | changes), 3, {}, {})))


@pytest.fixture(scope="module")
def stepped():
    bellman = operator()
    fitted = bowl(bellman)
    fitted = type(fitted)(fitted.basis, 0.3 * fitted.coefficients / np.abs(fitted.coefficients).max())
    states = draw_states(bellman.model, bellman.box, 24, np.random.default_rng(0))
    return bellman, fitted, states, *bellman.step(fitted, states, None, respond=True)


def test_the_maximum_is_that_of_slsqp(stepped):
    _, fitted, states, choice, _ = stepped
    assert choice.solved.all()
    for (capital, stock), controls, value in zip(states.own, choice.controls, choice.value, strict=True):

        def eaten(x, capital=capital, stock=stock):
            return 1 + capital**0.3 * stock**0.2 - x[:3] - x[3]

        def loss(x, capital=capital, stock=stock):
            ahead = np.array([[0.9 * capital + x[:3], 0.8 * stock + x[3] + 0.1 * x[:3].mean()]])
            reward = np.log(eaten(x) * np.mean(eaten(x) ** 0.5)) - (x[:3] - LINKS @ x[:3]) ** 2 - x[4]
            return -reward.sum() - 0.9 * fitted.predict(ahead, np.zeros((1, 0)))[0]

        def gaps(x, stock=stock):
            return [x[4] - x[:3].sum(), x[4] + x[:3].sum(), 5 + stock[0] - eaten(x).sum()]

        bounds = [*((-0.02 * each, 1) for each in capital), (0, 0.3 * stock[0]), (0, None)]
        rules = {"type": "ineq", "fun": gaps}
        best = minimize(loss, [0.1] * 5, method="SLSQP", bounds=bounds, constraints=rules, options={"ftol": 1e-14})
        assert value == pytest.approx(-best.fun, abs=1e-9)
        np.testing.assert_allclose([*controls[1], controls[2, 0]], best.x[:4], atol=1e-5)
    weights, own, shared = choice.controls[:, [-4, -2, -1]].swapaxes(0, 1)
    bound = np.isclose(choice.controls[:, 2], 0.3 * states.own[:, 1])
    assert all(0 < binds.mean() < 1 for binds in ((weights > 0) & (weights < 1), own > 0, shared > 0, bound))


def test_the_gradient_and_the_response_are_those_of_differences(stepped):
    bellman, fitted, states, choice, response = stepped
    step = 1e-6 * np.random.default_rng(1).standard_normal(states.own.shape)
    step[:, 1] = step[:, 1, :1]
    up, down = (bellman.choose(fitted, States(states.own + sign * step, states.shared), choice) for sign in (1, -1))
    np.testing.assert_allclose((up.value - down.value) / 2, (choice.gradient * step).sum(axis=(1, 2)), atol=1e-12)
    slopes = np.random.default_rng(2).standard_normal(choice.controls.shape)
    slopes[:, bellman.model.primal :] = 0
    moved = ((up.controls - down.controls) / 2 * slopes).sum(axis=(1, 2))
    np.testing.assert_allclose(moved, (response.transposed(slopes) * step).sum(axis=(1, 2)), atol=2e-9)


def maximises_under_many_constraints():
    """For the safeguards: some active sets here have more constraints than controls."""
    bellman = operator()
    fitted, states = bowl(bellman), draw_states(bellman.model, bellman.box, 64, np.random.default_rng(0))
    fitted = type(fitted)(fitted.basis, 0.03 * fitted.coefficients / np.abs(fitted.coefficients).max())
    choice = bellman.choose(fitted, states)
    return choice.solved.all() and np.abs(choice.controls).max() < 30


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(1, 40), st.integers(0, 40), st.integers(0, 99))
def test_inertia_and_solve_of_any_symmetric_matrix(size, positive, seed):
    rng = np.random.default_rng(seed)
    rotation, units = np.linalg.qr(rng.standard_normal((size, size)))[0], 10.0 ** rng.uniform(-4, 4, size)
    matrix = rotation * np.where(np.arange(size) < positive, 1, -1) * rng.uniform(0.1, 1, size) @ rotation.T
    system, true = Symmetric((units * matrix * units[:, None])[None]), rng.standard_normal((1, size, 1))
    assert system.positive() == min(positive, size)
    np.testing.assert_allclose(system.solve(units[:, None] * (matrix @ true)) * units[:, None], true, atol=1e-7)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from([0.3, 1, 2, 4, 10, 60]), st.sampled_from([-3, -1, -0.1, 0.2, 0.5]), st.integers(0, 99))
def test_the_certainty_equivalent_is_a_power_mean(aversion, power, seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.uniform(1, 1.3, (1, 5)) / power, rng.dirichlet(np.ones(5), 1)
    theta = (1 - aversion) / power
    true = pmean(power * values[0], theta, weights=weights[0])
    found = Preferences(*np.reshape([aversion, power, 0.0], (3, 1, 1))).equivalent(values, weights)
    np.testing.assert_allclose(found.value, true / power, rtol=1e-12)
    assert (weights * found.ratios * found.growth).sum() == pytest.approx(1, abs=1e-12)
