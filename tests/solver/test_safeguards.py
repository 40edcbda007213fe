"""For each safeguard, a small case that comes out right with it and wrong once it is patched away."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from sympy import exp, log, sqrt

import asvfi
from asvfi.bellman import bounds, lagrangian, newton, operator
from asvfi.bellman.blocks import Blocks
from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models import equations
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import approximation, iteration, rounds, stages
from asvfi.solver.start import bowl
from asvfi.solver.sweep import Sweeper
from asvfi.value import axis
from benchmarks import trial
from tests.bellman.test_border import maximises_under_many_constraints
from tests.marks import slow_but
from tests.solver.economies import c, k, ramsey

POINTS = np.linspace(-1, 1, 20)
WIDE = {"low": 0.02, "high": 20}
NARROW_INVENTORY, WIDE_INVENTORY = 9, 77


def static(reward, control):
    """The operator, a value function and states of a model whose choice moves no state."""
    model = asvfi.Model(
        states={k: asvfi.State(-1, 1)}, controls={c: control}, reward=reward, transition={k: k / 2}, discount=0.9
    )
    bellman = Bellman(rounds.declare(Case(sectors=1), model))
    return bellman, bowl(bellman), States(POINTS[:, None, None], np.zeros((len(POINTS), 0)))


def maximises(reward, control, best):
    """Whether a choice that moves no state is `best(k)` everywhere."""
    bellman, *problem = static(reward, control)
    return np.allclose(bellman.choose(*problem).controls.ravel(), best(POINTS), 0, 1e-8)


@cache
def far_up_an_exponential():
    bellman, *problem = static(c - exp(c - k), asvfi.Control(guess=0))
    good = bellman.choose(*problem)
    return bellman, *problem, replace(good, controls=good.controls + 50)


def recovers_from_a_poor_warm_start():
    """Whether a step as the sweeps take it, with no continuation, finds the maximum."""
    bellman, *problem = far_up_an_exponential()
    return np.allclose(bellman.step(*problem, persist=False)[0].controls.ravel(), POINTS, 0, 1e-8)


def only_warm(bellman, fitted, states, todo, start, *rest, search=Bellman._search):
    if start is not None:
        search(bellman, fitted, states, todo, start, *rest)


@cache
def wide_solution():
    return asvfi.solve(ramsey(**WIDE), sectors=1)


def recovers_from_a_guess_that_leaves_negative_capital():
    """Whether the first attempt finds the maximum at every state."""
    solution = wide_solution()
    states = solution.states(k=np.geomspace(*WIDE.values(), 20)[:, None])
    found = Bellman(rounds.declare(Case(sectors=1), ramsey(**WIDE, guess=3.0))).choose(solution.fitted, states)
    return np.allclose(found.controls, solution.choose(states).controls, rtol=1e-5) and not found.retried.any()


@cache
def first_fit(model, sectors):
    settings = {"parameters": {"sigma": 0.0}} if model else {}
    case = Case(sectors=sectors, solver={"rounds": 1, "tolerance": 1e-9}, **settings)
    training = rounds.first_sample(case, rounds.declare(case, model or ramsey(**WIDE)))
    choice = stages.gradients(training, World())
    return case, training, choice, stages.subspace(case, training, choice)


def settles(model, sectors, spoil, sweeps):
    """Whether the iteration converges within so many sweeps, from coefficients that are spoilt."""
    *inputs, fit = first_fit(model, sectors)
    spoilt = replace(fit, fitted=replace(fit.fitted, coefficients=spoil(fit.fitted.coefficients)))
    progress = stages.iterate(*inputs, spoilt, World()).progress
    return progress.outcome == "converged" and len(progress.history) <= sweeps


def test_a_prior_with_far_too_much_noise_costs_little(monkeypatch):
    *inputs, fit = first_fit("growth", 3)
    noisy = replace(fit, prior=replace(fit.prior, noise=1e5 * fit.prior.noise))

    def residual(start):
        return stages.iterate(*inputs, start, World()).progress.residual

    assert residual(noisy) < 3 * residual(fit)
    monkeypatch.setattr(iteration, "NOISE_FACTOR", np.inf)
    assert residual(noisy) > 3 * residual(fit)


def solves(draw, limit):
    """Whether a draw of the trial is solved to within this true error by the planned rounds."""
    solution = asvfi.solve(**trial.load(draw)[0], accuracy={"target": 1e-3})
    return trial.true_errors(draw, solution)[1] <= limit


def leaves_a_pole():
    """Whether a guess next to the pole of log(c - 1) leads to the maximum that a good guess does."""

    def chosen(guess):
        parts = {"states": {k: asvfi.State(-1, 1)}, "reward": log(c - 1), "transition": {k: k + 2 - c}}
        model = asvfi.Model(**parts, controls={c: asvfi.Control(guess=guess)}, discount=0.9)
        return Bellman(rounds.declare(Case(sectors=1), model))

    good, states = chosen(2.0), States(POINTS[:, None, None] / 2, np.zeros((len(POINTS), 0)))
    return np.allclose(*(one.choose(bowl(good), states).controls for one in (good, chosen(1 + 1e-7))))


def stays_on_its_side_of_a_pole():
    """Whether a warm start at which consumption is negative leads to the true maximum, and not to its mirror image."""
    bellman, *problem = static(-((k + 2 - c) ** -2) - (c - 3) ** 2, asvfi.Control(guess=0))
    good = bellman.choose(*problem)
    return np.allclose(bellman.choose(*problem, replace(good, controls=good.controls + 5)).controls, good.controls)


def all_the_way(limits, *arguments, room=bounds.Limits.room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bounds, "TO_BOUNDARY", 0.0)
        return room(limits, *arguments)


SAFEGUARDS = {
    "horizon cut": (
        partial(settles, None, 1, lambda coefficients: coefficients / 30, sweeps=20),
        (iteration, "HORIZON_FACTOR", 1.0),
    ),
    "posterior-mode step": (partial(solves, NARROW_INVENTORY, 1e-9), (iteration, "PRIOR_WIDENING", np.inf)),
    "Anderson mixing": (
        partial(settles, "growth", 10, lambda coefficients: 1.02 * coefficients, sweeps=7),
        (iteration.Iteration, "_mixed", lambda _, recent: recent[-1][1]),
    ),
    "trust region": (
        partial(maximises, c - exp(c - k), asvfi.Control(guess=-5), lambda at: at),
        (operator, "LONGEST_STEP", 1e100),
    ),
    "line search": (
        partial(maximises, -sqrt(1 + (c - k) ** 2), asvfi.Control(guess=3), lambda at: at),
        (operator._Line, "or_back_to", lambda line, _: line),
    ),
    "fraction to the boundary": (
        recovers_from_a_guess_that_leaves_negative_capital,
        (bounds.Limits, "room", all_the_way),
    ),
    "side of a pole": (stays_on_its_side_of_a_pole, (equations, "edges", lambda _: [])),
    "small gain": (leaves_a_pole, (lagrangian.Lagrangian, "levels_off", lambda *_: True)),
    "Murty's rule": (maximises_under_many_constraints, (newton, "BOLD_ACTIVE_SETS", 99)),
    "pivot floor": (
        partial(maximises, k * c - c**4 / 4, asvfi.Control(guess=0), np.cbrt),
        (newton, "Blocks", lambda hessian, free, least, *rest: Blocks(hessian, free, [0.0] * len(least), *rest)),
    ),
    "pivot flip": (
        partial(maximises, -log(1 + (c - k) ** 2), asvfi.Control(guess=3), lambda at: at),
        (newton, "Blocks", lambda *parts: Blocks(*parts[:-1], exact=np.ones_like(parts[-1]))),
    ),
    "retry": (recovers_from_a_poor_warm_start, (Bellman, "_search", only_warm)),
    "continuation": (
        partial(maximises, log(c - 2 * k - 3) - c, asvfi.Control(guess=3.5), lambda at: 2 * at + 4),
        (Bellman, "_continued", lambda bellman, _, states: Choice.blank(bellman.model, len(states))),
    ),
    "parabola near the pole": (recovers_from_a_guess_that_leaves_negative_capital, (axis, "NEAR_POLE", 0.0)),
    "axis margin": (partial(solves, WIDE_INVENTORY, 1.5e-8), (approximation, "with_margin", lambda box, *_: box)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", slow_but(SAFEGUARDS, *SAFEGUARDS.keys() - {"Murty's rule"}))
def test_a_case_needs_it(name, monkeypatch):
    comes_out_right, removal = SAFEGUARDS[name]
    assert comes_out_right()
    monkeypatch.setattr(*removal)
    assert not comes_out_right()


@pytest.mark.parametrize(("failures", "left_out"), [(2, []), (3, [0])])
def test_a_state_that_failed_three_times_stays_out(failures, left_out, monkeypatch):
    _, training, choice, fit = first_fit(None, 1)
    sweeper, last = Sweeper(training.bellman, fit.fitted, training.sample(choice), World()), None

    def failing_at_the_first_state(*arguments, step=Bellman.step, **options):
        found, response = step(*arguments, **options)
        found.solved[0] = False
        return found, response

    with monkeypatch.context() as patch:
        patch.setattr(Bellman, "step", failing_at_the_first_state)
        for _ in range(failures):
            last = sweeper.sweep(fit.fitted.coefficients, choice, last)
    assert np.flatnonzero(~sweeper.sweep(fit.fitted.coefficients, choice, last).choice.solved).tolist() == left_out
