"""What can be known to be wrong with a model before solving it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.horizon import FiniteBellman, operator
from asvfi.bellman.operator import Bellman
from asvfi.bellman.risk import Preferences
from asvfi.errors import InputError
from asvfi.models.equations import Equations, States, stack
from asvfi.solver.diagnosis import describe, failure_cause, undefined_parts
from asvfi.solver.start import bowl
from asvfi.solver.tube import around, guessed_paths

CHECKED_NUMBERS, CHECKED_STATES = 4000, (16, 64)
"""States times sectors at which bounds and guesses are checked."""


def _check_sign(bellman: Bellman, states: States, refuse: Callable[[Any, str], None]) -> None:
    """Epstein-Zin preferences raise r times the value to a power, so that must be positive."""
    model, reward = bellman.model, bellman.model.declaration.reward
    power, guess = Preferences.at(model, states).power, bellman.guess(states)
    form = "Epstein-Zin preferences need a reward of the form u**r / r or box_cox(u, r), with r = 1 - 1 / elasticity"
    if isinstance(reward, list) and reward[0] == "box_cox":
        refuse(~np.isclose(model.quantity(reward[2], states, guess), power), f"{form}. This one has another power")
    else:
        rewards = model.quantity(reward, states, guess)
        wrong = (power * rewards < 0) & (power * rewards.sum(axis=1, keepdims=True) < 0)
        refuse(wrong, f"{form}, so of the sign of r = {power[0, 0]:.3g}. This one has the other sign")


def check_start(model: Equations) -> None:
    """Raise an `InputError` that names the cause, unless the model can be maximised in the middle of its ranges.

    Elsewhere the guess may be infeasible, since the solver can go there by continuation. With a horizon that is the
    middle of period 0. Bounds and guesses are then checked in every period, and the last maximisation as well.
    """
    whole, rng, later = operator(model).neutral(), np.random.default_rng(0), []
    bellman = whole.at(0) if isinstance(whole, FiniteBellman) else whole
    centre, count = bellman.box.centre(1, model.sectors), np.clip(CHECKED_NUMBERS // model.sectors, *CHECKED_STATES)
    if isinstance(whole, FiniteBellman):
        later = guessed_paths(whole, centre, lambda _: {})
    states = States.join([centre, draw_states(model, bellman.box, int(count), rng), *later])

    def refuse(bad: Any, cause: str) -> None:
        if np.any(bad):
            raise InputError(f"{cause} at {describe(model, states, bad)}")

    with np.errstate(all="ignore"):
        guess = model.guess(states)
        lower, upper = (stack(side, len(states), model.sectors) for side in model.bounds(model.named(states)))
        for u, name in enumerate(model.controls):
            refuse(np.isnan(lower[:, u]) | np.isnan(upper[:, u]), f"a bound of control {name!r} is not a number")
            refuse(lower[:, u] > upper[:, u], f"control {name!r} has empty bounds (lower above upper)")
            refuse(~np.isfinite(guess[:, u]), f"the guess of control {name!r} is not finite")
        discount, horizon = model.discount(states)[:, None], bool(model.declaration.horizon)
        allowed = (discount > 0) & ((discount < 1) | (horizon & (discount == 1)))
        refuse(~allowed, "the discount factor is not between 0 and 1")
        if model.declaration.risk:
            _check_sign(bellman, states, refuse)
    for part, bad in undefined_parts(bellman, centre).items():
        refuse(bad, f"the start is not finite: {part} is infinite or NaN under the guess")
    if not bellman.choose(start := bowl(bellman), centre).solved.all():
        where, cause = failure_cause(bellman, start, centre)
        raise InputError(f"the first maximisation fails in the middle of the ranges, at {where}. There {cause}")
    if isinstance(whole, FiniteBellman) and (terminal := whole.terminal()).exact:
        last = around(whole, later).at(whole.horizon - 1)
        if not last.choose(terminal, centre := last.box.centre(1, model.sectors)).solved.all():
            where, cause = failure_cause(last, terminal, centre)
            raise InputError(f"the last period's maximisation fails at {where}. There {cause}")
