"""What can be known to be wrong with a model before solving it."""

from typing import Any

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError
from asvfi.models.equations import Equations, States, stack
from asvfi.solver.diagnosis import describe, failure_cause, undefined_parts
from asvfi.solver.start import bowl

CHECKED_NUMBERS, CHECKED_STATES = 4000, (16, 64)
"""States times sectors at which bounds and guesses are checked."""


def check_start(model: Equations) -> None:
    """Raise an `InputError` that names the cause, unless the model can be maximised in the middle of its ranges.

    Elsewhere the guess may be infeasible, since the solver can go there by continuation.
    """
    bellman = Bellman(model).neutral()
    centre, count = (
        bellman.box.centre(1, model.sectors),
        int(np.clip(CHECKED_NUMBERS // model.sectors, *CHECKED_STATES)),
    )
    states = States.join([centre, draw_states(model, bellman.box, count, np.random.default_rng(0))])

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
        discount, finite = model.discount(states)[:, None], bool(model.declaration.horizon)
        refuse(
            ~((discount > 0) & ((discount < 1) | (finite & (discount == 1)))),
            "the discount factor is not between 0 and 1",
        )
    for part, bad in undefined_parts(bellman, centre).items():
        refuse(bad, f"the start is not finite: {part} is infinite or NaN under the guess")
    if not bellman.choose(start := bowl(bellman), centre).solved.all():
        where, cause = failure_cause(bellman, start, centre)
        raise InputError(f"the first maximisation fails in the middle of the ranges, at {where}. There {cause}")
