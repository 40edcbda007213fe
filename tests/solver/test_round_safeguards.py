"""For each safeguard of the pilots and rounds, a textbook model whose policy is far less accurate without it.

Whether a safeguard comes into play depends on the training states. So the test takes the first seed that goes wrong
without it, and that same seed must come out right with it. Refinement is left out, since it hides a spoilt round.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from asvfi.settings import Case
from asvfi.solution.queries import named_states
from asvfi.solver import approximation, coordinates, design, iteration, rounds, sweep
from asvfi.value.prior import Prior
from benchmarks import textbook, trial

SEEDS = range(8)
JERMANN, AK, JEDC, BUFFER_STOCK, COUNTRIES, OPEN_ECONOMY = 0, 8, 22, 34, 43, 53
SECOND_AK, STORAGE, CAKE, SECOND_BUFFER_STOCK = 54, 58, 70, 79
IMPATIENT_CAKE = "impatient cake"


def impatient_cake(beta=0.8, gamma=2, kept=0.99, sigma=0.05):
    """As `trial.load`. A fixed share is eaten, which has a closed form."""
    share = 1 - (beta * kept ** (1 - gamma) * np.exp(((1 - gamma) * sigma) ** 2 / 2)) ** (1 / gamma)
    parameters, cake = (
        {"beta": beta, "gamma": gamma, "kept": kept, "sigma": sigma},
        np.geomspace(100, 1000, 20)[:, None],
    )
    return (
        {"model": textbook.cake(1), "sectors": 1, "parameters": parameters},
        {"cake": cake},
        {"consumption": share * cake},
    )


@cache
def declared(draw):
    keywords, states, truth = impatient_cake() if draw == IMPATIENT_CAKE else trial.load(draw)
    model = keywords.pop("model")
    return keywords, rounds.declare(Case(**keywords), model), states, truth


def true_error(draw, bellman, fitted):
    """The least accurate control's mean error, relative to its mean size. It is NaN if a maximisation fails."""
    _, model, states, truth = declared(draw)
    controls = bellman.choose(fitted, named_states(model, bellman.box, states)).controls
    found = dict(zip(model.controls, controls.swapaxes(0, 1), strict=False))
    return np.max([np.abs(found[name] - true).mean() / np.abs(true).mean() for name, true in truth.items()])


def after_pilots(draw, seed):
    keywords, model, *_ = declared(draw)
    training = rounds.first_sample(Case(**keywords, seed=seed), model)
    return true_error(draw, training.bellman, training.start)


def after_rounds(draw, seed):
    keywords, model, *_ = declared(draw)
    try:
        candidate = rounds.solve_rounds(Case(**keywords, seed=seed), model)
    except rounds.SolverError:
        return np.inf
    return true_error(draw, candidate.bellman, candidate.fitted)


def any_warp(*arguments):
    """As if a bound made a wall at every end."""
    return coordinates.best_axes(*arguments[:-1], kinked=True)


def any_rate(prior, terms, systems, rows, least, updates, tuned=Prior.tuned):
    return tuned(prior, terms, systems, rows, np.zeros_like(least), updates)


def unnoticed_divergence(*arguments, run=iteration.Loop.run):
    progress, coefficients = run(*arguments)
    return replace(progress, outcome=progress.outcome.replace("diverged", "ended")), coefficients


SAFEGUARDS = {
    "failed states": (partial(after_pilots, BUFFER_STOCK), 0.1, (sweep, "OUTLIER", np.inf)),
    "stall": (partial(after_rounds, CAKE), 1e-6, (iteration, "PATIENCE", np.inf)),
    "pilot retreat": (partial(after_pilots, SECOND_BUFFER_STOCK), 0.06, (rounds, "_part_way", lambda box, *_: box)),
    "trusted paths: far beyond the data": (
        partial(after_pilots, SECOND_AK),
        6e-7,
        (design, "trusted", lambda bellman, fitted, states: np.isfinite(states.own).all(axis=(1, 2))),
    ),
    "trusted paths: a large residual": (partial(after_rounds, IMPATIENT_CAKE), 6e-9, (design, "DOUBTFUL", np.inf)),
    "fillers": (partial(after_rounds, STORAGE), 4e-4, (rounds, "FILLER_SHARE", 0.0)),
    "open ends": (partial(after_pilots, JERMANN), 0.03, (approximation, "best_axes", any_warp)),
    "rate limits: no fall": (partial(after_rounds, JEDC), 6e-6, (Prior, "tuned", any_rate)),
    "rate limits: a capped rise": (partial(after_rounds, COUNTRIES), 1e-6, (approximation, "MOST_RISE", np.inf)),
    "exact quadratic": (partial(after_rounds, AK), 1e-9, (approximation, "EXACT", 0.0)),
    "discarded round": (partial(after_rounds, OPEN_ECONOMY), 1e-4, (iteration.Loop, "run", unnoticed_divergence)),
}
"""The true error for a seed, its limit, and what switches the safeguard off."""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SAFEGUARDS)
def test_a_case_needs_it(name, monkeypatch):
    error, limit, removal = SAFEGUARDS[name]
    with monkeypatch.context() as patch:
        patch.setattr(*removal)
        spoilt = next((seed for seed in SEEDS if not error(seed) <= limit), None)
    assert spoilt is not None, "the case no longer needs this safeguard"
    assert error(spoilt) <= limit
