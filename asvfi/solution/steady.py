"""The state at which the economy rests while no shock arrives."""

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.errors import InputError
from asvfi.models.equations import States
from asvfi.solution.fast import Policy
from asvfi.solution.trajectories import Trajectories

STRETCH, MOST_STRETCHES = 12, 200
AT_REST = 1e-12
"""The largest move in a period, as a share of each state's range."""
NOISE = 1e-9
"""A move this small that no longer shrinks is the maximisation's own error."""


def steady_state(policy: Policy, start: States) -> tuple[States, Choice]:
    """Where the path from `start` ends.

    After each stretch of periods it jumps to the mix of their states that moves least, which is reduced-rank
    extrapolation, if that mix does move less and lies ahead.
    """
    model, states, last = policy.model, start, np.inf
    if model.declaration.horizon:
        raise InputError("a model with a horizon has no steady state")
    if policy.extended_periods:  # the fit's own policy rests close by, and gets there far sooner
        states = steady_state(Policy(policy.bellman, policy.fitted), start)[0]
    widths = [axis.high - axis.low for axis in policy.bellman.box.axes]

    def flat(batch: States) -> np.ndarray:
        return np.hstack([column / width for column, width in zip(batch.columns(), widths, strict=True)])

    for _ in range(MOST_STRETCHES):
        path, choices = Trajectories.of(policy.steps(states, STRETCH, lambda _: {}), STRETCH).checked().points()
        moves = np.diff(flat(path), axis=0)
        if (move := np.abs(moves[-1]).max()) < AT_REST or last <= move < NOISE:
            return path[-1:], choices[-1:]
        weights = np.linalg.lstsq((moves[:-1] - moves[-1]).T, -moves[-1], rcond=NOISE)[0]
        mixed = States(*(a[-1:] + np.tensordot(weights, a[1:-1] - a[-1], 1) for a in (path.own, path.shared)))
        choice, states, last = policy.exact(mixed, choices[-1:]), path[-1:], move
        ahead = np.vdot(flat(mixed) - flat(states), moves[-1]) > 0 and not policy.bellman.box.outside(mixed).any()
        if ahead and np.abs(flat(model.advance(mixed, choice.controls)) - flat(mixed)).max() < move:
            states = mixed
    raise ArithmeticError(f"the economy does not come to rest in {STRETCH * MOST_STRETCHES} periods without shocks")
