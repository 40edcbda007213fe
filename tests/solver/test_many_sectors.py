"""What tells sectors apart, and the stand-in for an economy in which nothing does."""

import numpy as np
import pytest
from sympy import exp, log, symbols

import asvfi
from asvfi import Control, Model, State
from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.models import stand_in
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import checkpoints, rounds, stages
from asvfi.solver.loadings import learned_loadings

k, c, i, e = symbols("k c i e")


def test_a_stand_in_keeps_the_totals_and_has_the_closed_form():
    """Each sector saves a share of its output, which rests on the harm that all the sectors' capital does."""
    sectors, alpha, beta, harm = 1000, 0.3, 0.9, 1e-4
    output = k**alpha * exp(-harm * asvfi.total(log(k)))
    model = Model(
        states={k: State(0.1, 0.4)},
        controls={c: Control(lower=0, guess=output / 2)},
        shocks=[e],
        reward=log(c),
        transition={k: (output - c) * exp(0.05 * e)},
        discount=beta,
    )
    solution, capital = asvfi.solve(model, sectors=sectors), np.random.default_rng(0).uniform(0.1, 0.4, (3, sectors))
    true = (
        (1 - beta * (alpha - harm * sectors)) * capital**alpha * np.exp(-harm * np.log(capital).sum(1, keepdims=True))
    )
    assert solution.dataset.sizes["sector"] == solution.model.sectors == sectors
    np.testing.assert_allclose(solution.policy(k=capital)["c"], true, rtol=1e-9)


@pytest.mark.parametrize("risk", [None, asvfi.EpsteinZin(risk_aversion=20, elasticity=0.5)])
def test_a_step_of_the_stand_in_is_that_of_its_copies(risk, monkeypatch):
    """Own shocks average out over all the sectors, and not over the few that stand in."""
    monkeypatch.setattr(stand_in, "SECTORS", 8)
    model = Model(
        states={k: State(0.5, 2)},
        controls={c: Control(lower=0, guess=0.2), i: Control(guess=0.1 * k)},
        shocks=[e],
        coupling=[0.4 * k**0.35 - c - i - (i - 0.1 * k) ** 2 / k],
        reward=-1 / c,
        transition={k: (0.9 * k + i) * exp(0.05 * e)},
        discount=0.95,
        risk=risk,
    )
    case, copies = Case(sectors=24, solver={"rounds": 1}), 3
    small = rounds.solve_rounds(case, rounds.solved_as(case, rounds.declare(case, model)))
    stored = checkpoints.of_whole_economy(checkpoints.of_candidate(small))
    states = draw_states(small.bellman.model, small.bellman.box, 6, np.random.default_rng(0))
    few = small.bellman.choose(small.fitted, states)
    every = States(states.own.repeat(copies, axis=2), states.shared)
    many = checkpoints.read_operator(stored).choose(checkpoints.read_fitted(stored), every)
    np.testing.assert_allclose(many.controls, few.controls.repeat(copies, axis=2), rtol=1e-10)
    np.testing.assert_allclose(many.value, copies * few.value, rtol=1e-12)


@pytest.mark.parametrize("settings", [{"parameters": {"gamma": [2.0, 3.0] * 100}}, {"method": "linear"}])
def test_unlike_sectors_and_other_methods_have_no_stand_in(settings):
    case = Case(sectors=200, **settings)
    assert rounds.solved_as(case, rounds.declare(case)).sectors == 200


@pytest.mark.parametrize(("name", "matters"), [("gamma", False), ("eta", True), ("zeta", True), ("psi", True)])
def test_a_trait_is_a_parameter_that_sets_marginal_values_apart(name, matters):
    """Labour's elasticity does, since labour meets capital in output."""
    values = {"gamma": [1.5, 4.0], "eta": [0.5, 2.0], "zeta": [0.3, 1.0], "psi": [0.3, 0.4]}[name]
    case = Case(sectors=2, parameters={name: values})
    model = rounds.declare(case)
    assert len(model.sector_traits()) == matters
    alike = States(np.full((1, 1, 2), 0.5), np.zeros((1, 0)))
    gradient = (
        Bellman(model)
        .choose(rounds.first_sample(Case(sectors=2), rounds.declare(Case(sectors=2))).start, alike)
        .gradient
    )
    assert (np.ptp(gradient) > 1e-9 * gradient.mean()) == matters


def test_the_first_pattern_is_the_parameter_that_matters_most():
    productivity, zeta = np.random.default_rng(0).uniform([[0.9], [0.499]], [[1.1], [0.501]], (2, 12))
    case = Case(sectors=12, parameters={"productivity": productivity.tolist(), "zeta": zeta.tolist(), "sigma": 0})
    training = rounds.first_sample(case, model := rounds.declare(case))
    values, degrees = learned_loadings(model, training.start, training.sample(stages.gradients(training, World())))
    np.testing.assert_allclose(values @ values.T / 12, np.eye(len(values)), atol=1e-12)
    assert abs(np.corrcoef(values[1], productivity)[0, 1]) > 0.99
    assert (np.diff(degrees[:, 0]) >= 0).all()
