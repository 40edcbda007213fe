"""Following a policy through time."""

from collections.abc import Callable, Iterator

import numpy as np

from asvfi.bellman.operator import Bellman, Choice
from asvfi.bellman.quadrature import draw_shocks
from asvfi.models.equations import Array, Equations, States
from asvfi.value.function import ValueFunction

Shocks = Callable[[int], dict[str, Array]]
"""The shocks that follow a period, given its number."""

LARGEST_SHOCK = 4.0
"""Simulated shocks are cut off at this many standard deviations, so that a rare draw cannot leave a model's domain."""


def random_shocks(model: Equations, paths: int, rng: np.random.Generator, share: slice = slice(None)) -> Shocks:
    """Shocks for a share of the paths. They do not depend on how the paths are shared out."""
    return lambda _: {
        name: np.clip(draw[share], -LARGEST_SHOCK, LARGEST_SHOCK)
        for name, draw in draw_shocks(model, paths, rng).items()
    }


def walk(
    bellman: Bellman, fitted: ValueFunction, states: States, periods: int, shocks: Shocks
) -> Iterator[tuple[States, Choice]]:
    """Each period's states and choices. A path stays where it is, unsolved, while its maximisation fails."""
    choice = None
    for period in range(periods):
        choice = bellman.choose(fitted, states, choice)
        yield states, choice
        with np.errstate(all="ignore"):
            moved = bellman.model.advance(states, choice.controls, shocks(period))
        states = States(np.where(choice.solved[:, None, None], moved.own, states.own), moved.shared)
