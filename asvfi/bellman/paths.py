"""Following a policy through time."""

from collections.abc import Callable, Iterator

import numpy as np

from asvfi.bellman.choice import Choice, Tangent, assign
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, Equations, States
from asvfi.value.function import ValueFunction

type Shocks = Callable[[int], dict[str, Array]]
"""The shocks that follow a period, given its number."""
type Chooser = Callable[[States, Choice | None, tuple[int, Array | slice]], Tangent]
"""The choices at some states, from a start if there is one. It is told their period, and which paths they are on."""

LARGEST_SHOCK = 4.0
"""Simulated shocks are cut off at this many standard deviations, so that a rare draw cannot leave a model's domain."""


def random_shocks(
    model: Equations, paths: int, rng: np.random.Generator, share: slice = slice(None), factor: float = 1.0
) -> Shocks:
    """Shocks for a share of the paths, times `factor`. They do not depend on how the paths are shared out."""
    widths = dict.fromkeys(model.shocks, model.sectors) | dict.fromkeys(model.common_shocks, 1)
    return lambda _: {
        name: np.clip(factor * rng.standard_normal((paths, width))[share], -LARGEST_SHOCK, LARGEST_SHOCK)
        for name, width in widths.items()
    }


def follow(
    model: Equations,
    choose: Chooser,
    states: States,
    periods: int,
    shocks: Shocks,
    going: Array | None = None,
    start: Choice | None = None,
) -> Iterator[tuple[States, Choice]]:
    """Each period's states and choices. A path stays where it is, unsolved, once its maximisation has failed.

    The caller may end others in the same way, by clearing their entries of `going`. `start` is for the first period.
    """
    going = np.ones(len(states), bool) if going is None else going
    for period in range(periods):
        rows = slice(None) if going.all() else np.flatnonzero(going)
        choice = (found := choose(states[rows], start, (period, rows))).choice
        if not going.all():
            assign(choice := Choice.blank(model, len(states)), rows, found.choice, slice(None))
        going &= choice.solved
        yield states, choice
        with np.errstate(all="ignore"):
            moved = model.advance(states, choice.controls, shocks(period))
            states = States(np.where(going[:, None, None], moved.own, states.own), moved.shared)
            start = found.at(states) if going.all() else found.at(states[rows])[going[rows]]


def walk(
    bellman: Bellman,
    fitted: ValueFunction,
    states: States,
    periods: int,
    shocks: Shocks,
    going: Array | None = None,
    start: Choice | None = None,
    pushes: Array | None = None,
) -> Iterator[tuple[States, Choice]]:
    """`follow` the maximisation. `pushes` run over the periods and the paths."""

    def choose(now: States, near: Choice | None, place: tuple[int, Array | slice]) -> Tangent:
        return bellman.tangent(fitted, now, near, None if pushes is None else pushes[place])

    return follow(bellman.model, choose, states, periods, shocks, going, start)
