"""The maxima at a batch of states, and first guesses at those of states nearby."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from asvfi.bellman.newton import Response
from asvfi.models.equations import Array, Equations, States
from asvfi.parallel import World

LEAST_PRICE = 0.5
"""A first guess leaves each price at least this share of what it was."""


@dataclass(frozen=True)
class ByState:
    """Arrays that all run over the same states."""

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


def assign(target: Any, places: Any, source: Any, chosen: Any) -> None:
    """Copy the `chosen` states of one record of arrays into `places` of another."""
    for field in fields(source):
        getattr(target, field.name)[places] = getattr(source, field.name)[chosen]


@dataclass(frozen=True)
class Choice(ByState):
    """The maximum at each state. `controls` are (points, unknowns, sectors), the gradient (points, states, sectors).

    A state that is not `solved` holds NaN. It was `retried` if the first attempt failed.
    """

    controls: Array
    prices: Array
    value: Array
    gradient: Array
    solved: Array
    retried: Array

    @staticmethod
    def blank(model: Equations, points: int) -> Choice:
        sectors = model.sectors
        shapes = [(len(model.unknowns), sectors), (len(model.inequality),), (), (len(model.states), sectors)]
        return Choice(*(np.full((points, *shape), np.nan) for shape in shapes), *np.zeros((2, points), bool))

    @property
    def successes(self) -> Array | slice:
        """An index of the solved states, which copies nothing if that is all of them."""
        return slice(None) if self.solved.all() else self.solved

    def gathered(self, world: World) -> Choice:
        """All ranks' shares, joined in rank order."""
        return Choice(*(world.concatenate(getattr(self, field.name)) for field in fields(self)))

    @staticmethod
    def join(parts: list[Choice]) -> Choice:
        return Choice(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Choice)))


@dataclass(frozen=True)
class Tangent:
    """The `choice` at some `states` and, where it is at hand, its `response` to them."""

    states: States
    choice: Choice
    response: Response | None = None

    def at(self, moved: States) -> Choice:
        """A start for the maximisation at states nearby. To first order it is the answer, and so saves a step."""
        if self.response is None:
            return self.choice
        old, (step, rows) = self.choice, self.response.times(moved.own - self.states.own)
        prices = old.prices + rows[:, : old.prices.shape[1]]
        prices = np.where(prices * old.prices > LEAST_PRICE * old.prices**2, prices, LEAST_PRICE * old.prices)
        return replace(old, controls=old.controls + step, prices=prices)
