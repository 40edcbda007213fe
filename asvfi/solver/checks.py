"""What can be known to be wrong with a model before solving it."""

from typing import Any

import numpy as np

from asvfi.bellman.box import Box, draw_states, training_box
from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.solver.design import cold_start


def check_start(model: Equations) -> None:
    """Raise an `InputError` that names the cause, unless the model can be maximised from its guess."""
    states = draw_states(model, Box.declared(model), max(16, min(64, 4000 // model.sectors)), np.random.default_rng(0))

    def refuse(bad: Any, cause: str) -> None:
        if np.any(bad):
            raise InputError(f"{cause} at {_describe(model, states, bad)}")

    with np.errstate(all="ignore"):
        guess = model.guess(states)
        lower, upper = (stack(side, len(states), model.sectors) for side in model.bounds(model.named(states)))
        for u, name in enumerate(model.controls):
            refuse(np.isnan(lower[:, u]) | np.isnan(upper[:, u]), f"a bound of control {name!r} is not a number")
            refuse(lower[:, u] > upper[:, u], f"control {name!r} has empty bounds (lower above upper)")
            refuse(~np.isfinite(guess[:, u]), f"the guess of control {name!r} is not finite")
            outside = (guess[:, u] < lower[:, u]) | (guess[:, u] > upper[:, u])
            refuse(outside, f"the start is infeasible: the guess of control {name!r} lies outside its bounds")
        values = model.named(states, guess, np.ones((len(states), len(model.inequality))))
        reward, slopes, _, coupling = model.period(values)
        parts = {"the reward": [reward]} | {f"coupling constraint {n + 1}": [c[0]] for n, c in enumerate(coupling)}
        parts["a derivative of the reward or the constraints"] = slopes
        moves = zip(model.states + model.shared, model.transition(values), strict=True)
        parts |= {f"the transition of {name!r}": [move] for name, move in moves}
        for part, fields in parts.items():
            finite = np.isfinite(stack(fields, len(states), model.sectors)).all(axis=1)
            refuse(~finite, f"the start is not finite: {part} is infinite or NaN under the guess")
        discount = model.discount(states)[:, None]
        refuse(~((discount > 0) & (discount < 1)), "the discount factor is not between 0 and 1")

    bellman = Bellman(model)
    start = cold_start(bellman, training_box(model), np.random.default_rng(0))
    if not bellman.choose(start, states[:4]).solved.any():
        cause = "no controls meet the bounds and the coupling constraints, or " * bool(len(model.inequality))
        raise InputError(
            f"the start is infeasible: the first maximisation fails at every state tried, as {cause}the reward has no "
            "maximum. Give the controls bounds, and guesses that are a feasible policy whose reward is concave in the "
            "states, such as consuming what keeps each state unchanged"
        )


def _describe(model: Equations, states: States, bad: Array) -> str:
    point, sector = np.argwhere(bad)[0]
    values = [column[point, min(sector, column.shape[1] - 1)] for column in states.columns()]
    where = ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.states + model.shared, values, strict=True))
    return where + (f" in sector {sector + 1}" if model.sectors > 1 else "")
