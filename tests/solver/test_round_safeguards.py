"""For each safeguard of the pilots and rounds, a textbook model whose policy is far less accurate without it.

Whether a safeguard comes into play depends on the training states. So the test takes the first seed that goes wrong
without it, and that same seed must come out right with it. Refinement is left out, since it hides a spoilt round.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
from sympy import log

from asvfi import Control, Model, State, solve
from asvfi.settings import Case
from asvfi.solution.queries import named_states
from asvfi.solver import approximation, coordinates, design, iteration, rounds, start, sweep
from asvfi.solver.records import SolverError
from asvfi.value.prior import Prior
from benchmarks import trial
from tests.marks import slow_but
from tests.solver.economies import c, k, ramsey, ramsey_policy

SEEDS = range(8)
AK, SHOCKED_CAKE, GROWTH, CAKE, OPEN_ECONOMY, TIME_TO_BUILD = 8, 25, 44, 70, 53, 73
STORAGE, NARROW_GROWTH, TWO_UNLIKE, FISHERY = 58, 21, 99, 49


def in_levels(low, high):
    """As `trial.load`, for a Ramsey model that is kept from starting in logs."""
    capital = np.geomspace(low, high, 20)[:, None]
    return {"model": ramsey(low, high, log=False), "sectors": 1}, {"k": capital}, {"c": ramsey_policy(capital)}


def capped():
    """As `trial.load`. Three sectors may eat half of their output together, and equal ones eat just that."""
    output, capital = k**0.36, np.linspace(0.1, 0.5, 20)[:, None].repeat(3, axis=1)
    model = Model(
        states={k: State(0.1, 0.5)},
        controls={c: Control(lower=0, upper=output, guess=0.45 * output)},
        reward=log(c),
        transition={k: output - c},
        coupling=[c <= output / 2],
        discount=0.96,
    )
    return {"model": model, "sectors": 3}, {"k": capital}, {"c": capital**0.36 / 2}


@cache
def declared(draw):
    keywords, states, truth = trial.load(draw) if isinstance(draw, int) else draw()
    model = keywords.pop("model")
    return keywords, rounds.declare(Case(**keywords), model), states, truth


def true_error(draw, bellman, fitted):
    """The least accurate control's mean error, relative to its mean size. It is NaN if a maximisation fails."""
    _, model, states, truth = declared(draw)
    controls = bellman.choose(fitted, named_states(model, bellman.box, states)).controls
    found = dict(zip(model.controls, controls.swapaxes(0, 1), strict=False))
    return np.max([np.abs(found[name] - true).mean() / np.abs(true).mean() for name, true in truth.items()])


def after_rounds(draw, seed):
    keywords, model, *_ = declared(draw)
    try:
        candidate = rounds.solve_rounds(Case(**keywords, seed=seed), model)
    except SolverError:
        return np.inf
    return true_error(draw, candidate.bellman, candidate.fitted)


def any_warp(*arguments):
    """As if a bound made a wall at every end."""
    return coordinates.best_axes(*arguments[:-1], kinked=True)


def any_rate(prior, terms, systems, rows, least, updates, tuned=Prior.tuned):
    return tuned(prior, terms, systems, rows, np.zeros_like(least), updates)


def never_in_levels(bellman, *arguments, iterated=start._iterated, **options):
    found = iterated(bellman, *arguments, **options)
    return found if bellman.box.own[0].warp else replace(found, converged=False)


def unnoticed_divergence(*arguments, run=iteration.Loop.run):
    progress, coefficients = run(*arguments)
    return replace(progress, outcome=progress.outcome.replace("diverged", "ended")), coefficients


SAFEGUARDS = {
    "stall": (SHOCKED_CAKE, 1e-4, (iteration, "PATIENCE", np.inf)),
    "trusted paths: far beyond the data": (
        CAKE,
        5e-10,
        (design, "trusted", lambda bellman, fitted, states: np.isfinite(states.own).all(axis=(1, 2))),
    ),
    "trusted paths: large residuals": (OPEN_ECONOMY, 4e-7, (design, "DOUBTFUL", np.inf)),
    "start in levels": (capped, 1e-8, (start, "_iterated", never_in_levels)),
    "fillers": (STORAGE, 4e-4, (rounds, "FILLER_SHARE", 0.0)),
    "open ends": (partial(in_levels, 2, 4), 4e-8, (approximation, "best_axes", any_warp)),
    "rate limits: no fall": (TIME_TO_BUILD, 5e-2, (Prior, "tuned", any_rate)),
    "rate limits: a capped rise": (GROWTH, 2e-4, (approximation, "MOST_RISE", np.inf)),
    "exact quadratic": (AK, 1e-9, (approximation, "EXACT", 0.0)),
    "spurious maxima": (OPEN_ECONOMY, 1e-4, (design, "SPURIOUS_FACTOR", np.inf)),
    "discarded round": (FISHERY, 2e-6, (iteration.Loop, "run", unnoticed_divergence)),
}
"""The case, the limit on its true error, and what switches the safeguard off."""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", slow_but(SAFEGUARDS, "fillers", "exact quadratic", "rate limits: no fall"))
def test_a_case_needs_it(name, monkeypatch):
    draw, limit, removal = SAFEGUARDS[name]
    error = partial(after_rounds, draw)
    with monkeypatch.context() as patch:
        patch.setattr(*removal)
        spoilt = next((seed for seed in SEEDS if not error(seed) <= limit), None)
    assert spoilt is not None, "the case no longer needs this safeguard"
    assert error(spoilt) <= limit


@pytest.mark.slow
def test_growth_with_large_shocks_needs_failed_states_to_stay_out(monkeypatch):
    def error():
        accuracy = {"limit": 1, "time_limit": 1e-3}
        return solve(sectors=2, parameters={"sigma": 0.03}, accuracy=accuracy).errors["policy_error"]

    assert error() < 3e-5
    monkeypatch.setattr(sweep, "MOST_STRIKES", np.inf)
    assert error() > 3e-5


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 4])
def test_unlike_sectors_leave_narrow_ranges(seed):
    assert after_rounds(NARROW_GROWTH, seed) <= 1e-5


def test_two_unlike_sectors_get_no_more_terms_than_two_states_can_bear():
    assert after_rounds(TWO_UNLIKE, 0) <= 3e-5
