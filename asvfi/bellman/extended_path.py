"""The policy of a model without shocks, corrected along the path that it leads to.

The fit's own path is nearly optimal. Its residuals add up to the error of the marginal value in each period, and
maximising again with that error added is one Newton step on the whole path, which about squares the policy's error.
As in Fair and Taylor's extended path, only the first period is kept, and the fit values what lies beyond the last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.linearised import Linearised
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import walk
from asvfi.models.equations import Array, States
from asvfi.value.function import ValueFunction

PATH_STEPS = 2
"""A path of which every period is kept takes one more Newton step, since the fit's path drifts away from it."""
PATH_NUMBERS = 10_000_000

type Path = list[tuple[States, Choice]]


def _joined(parts: Sequence[tuple[States, Choice]]) -> tuple[States, Choice]:
    return States.join([states for states, _ in parts]), Choice.join([choice for _, choice in parts])


def _no_shocks(_: int) -> dict[str, Array]:
    return {}


@dataclass(frozen=True)
class ExtendedPath:
    """It looks so many periods `ahead`."""

    bellman: Bellman
    fitted: ValueFunction
    ahead: int

    def choose(self, states: States) -> Choice:
        """As `Bellman.choose`. The gradient is corrected too, and the value needs no correction to first order."""
        found = [Choice.blank(self.bellman.model, 0)]
        for part in self._parts(states, self.ahead):
            pushes, plain = self._corrections(part, self.ahead)
            choice = self.bellman.choose(self.fitted, part, plain, pushes[0])
            found.append(replace(choice, value=plain.value, gradient=plain.gradient))
        return Choice.join(found)

    def stretch(self, states: States, periods: int) -> Path:
        """The first periods of the optimal paths from the states. Only the choices' unknowns and prices hold."""
        found = []
        for part in self._parts(states, periods + self.ahead):
            pushes = None
            for _ in range(PATH_STEPS):
                pushes = self._corrections(part, periods + self.ahead, pushes)[0]
            found.append(list(walk(self.bellman, self.fitted, part, periods, _no_shocks, pushes=pushes)))
        return list(map(_joined, zip(*found, strict=True)))

    def walk(self, states: States, periods: int) -> Iterator[tuple[States, Choice]]:
        """The same for any number of periods, a stretch at a time."""
        length = int(np.clip(self._held // len(states), 1, 2 * self.ahead))
        for done in range(0, periods, length):
            *path, (states, _) = self.stretch(states, min(length, periods - done) + 1)
            yield from path

    @property
    def _held(self) -> int:
        """How many states, each with its choice, may be held at once."""
        model = self.bellman.model
        return PATH_NUMBERS // (model.sectors * (len(model.unknowns) + len(model.states)))

    def _parts(self, states: States, periods: int) -> Iterator[States]:
        size = max(1, self._held // periods)
        return (states[first : first + size] for first in range(0, len(states), size))

    def _corrections(self, starts: States, periods: int, used: Array | None = None) -> tuple[Array, Choice]:
        """The pushes (periods, points, unknowns, sectors) that make the paths optimal, from those under `used` ones.

        Beside them is the first period's choice before this step, with the corrected gradient.
        """
        path = list(walk(self.bellman.rough(), self.fitted, starts, periods, _no_shocks, pushes=used))
        points, first = len(starts), path[0][1]
        pushes, error = np.empty((len(path), *first.controls.shape)), np.zeros_like(first.gradient)
        span = max(1, self.bellman.states_held(self.fitted) // points)
        for begin in reversed(range(0, len(path), span)):
            part = path[begin : begin + span]
            states, start = _joined(part)
            with np.errstate(all="ignore"):
                own = self.fitted.gradient(states.own, states.shared)
            push = None if used is None else np.concatenate(used[begin : begin + span])
            linear = Linearised(self.bellman, self.fitted, states, start, {}, own, push)
            for period in reversed(range(len(part))):
                rows = slice(period * points, (period + 1) * points)
                pushes[begin + period], error = linear.back(rows, error)
                error = error + linear.residual[rows]
        return pushes, replace(linear.choice[:points], gradient=own[:points] + error)
