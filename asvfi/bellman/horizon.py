"""The Bellman step of a model with a horizon: in period t, tomorrow's value is the function of period t + 1."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from asvfi.bellman.bounds import Bound, find_bounds
from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.choice import Choice, assign
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, Equations, States
from asvfi.value.axis import Axis
from asvfi.value.function import ValueFunction
from asvfi.value.schedule import Schedule, periods_of
from asvfi.value.terminal import Terminal

DRAWN_PERIODS = 12
_PROBES = 8
_NEAR_ZERO = 1e-6
"""The lower end of a terminal axis with a pole, as a share of its upper end."""


@dataclass(frozen=True)
class Tube(Box):
    """A box for each period, and the box that holds them all. `ends` is (periods, axes, low and high)."""

    ends: Array

    @staticmethod
    def of(box: Box, ends: Array) -> Tube:
        """In the coordinates of `box`."""
        whole = box.mapped(lambda n, axis: axis.between(float(ends[:, n, 0].min()), float(ends[:, n, 1].max())))
        return Tube(whole.own, whole.shared, ends)

    def at(self, period: int) -> Box:
        """Beyond the horizon it is the last period's."""
        ends = self.ends[min(period, len(self.ends) - 1)].tolist()
        box = self.mapped(lambda place, axis: axis.between(*ends[place]))
        return Box(box.own, [Axis(period, period + 1, levels=(float(period),)), *box.shared[1:]])

    def outside(self, states: States) -> Array:
        found = np.zeros(len(states))
        for period, rows in periods_of(states.shared):
            found[rows] = self.at(period).outside(states[rows])
        return found


def ends_of(box: Box) -> Array:
    return np.array([(axis.low, axis.high) for axis in box.axes])


def drawn_over(model: Equations, box: Box, count: int, rng: np.random.Generator) -> States:
    """States over a box or, in a few evenly spaced periods, over a tube."""
    if not isinstance(box, Tube):
        return draw_states(model, box, count, rng)
    periods = np.unique(np.arange(DRAWN_PERIODS) * len(box.ends) // DRAWN_PERIODS)[:count].tolist()
    parts = map(len, np.array_split(np.arange(count), len(periods)))
    found = [draw_states(model, box.at(period), part, rng) for period, part in zip(periods, parts, strict=True)]
    return States.join(found)


class FiniteBellman(Bellman):
    """Its `box` is the tube in which accuracy is promised, and its `bounds` are those of any period."""

    box: Tube

    def __init__(self, model: Equations) -> None:
        super().__init__(model)
        self.horizon = model.declaration.horizon or 0
        self.declared = self.box = Tube.of(self.box, np.tile(ends_of(self.box), (self.horizon, 1, 1)))
        self._bounds: dict[int, list[Bound]] = {}
        probe = self.box.centre(self.horizon, model.sectors)
        probe.shared[:, 0] = np.arange(self.horizon)
        self.bounds = self._bounds_at(probe)

    def _bounds_at(self, probe: States) -> list[Bound]:
        with np.errstate(all="ignore"):
            return find_bounds(self.model, probe, self.guess(probe))

    def at(self, period: int) -> Bellman:
        """The operator of one period, which takes one function. A bound may hold, or be singular, in some alone."""
        if period not in self._bounds:
            box, rng = self.declared.at(period), np.random.default_rng(0)
            probe = States.join([box.centre(1, self.model.sectors), draw_states(self.model, box, _PROBES, rng)])
            self._bounds[period] = self._bounds_at(probe)
        other: Bellman = copy(self)
        other.__class__, other.box, other.bounds = Bellman, self.box.at(period), self._bounds[period]
        return other

    def terminal(self) -> Terminal:
        """Its axes have a pole at zero where it is singular there, so that no step of a maximisation crosses that."""
        last = self.declared.at(self.horizon)
        plain, axes = Terminal(self.model, last.own), []
        for place, axis in enumerate(last.own):
            probe = last.centre(2, self.model.sectors)
            probe.own[1, place] = 0.0
            with np.errstate(all="ignore"):
                finite = [np.isfinite(row).all() for row in plain.gradient(probe.own, probe.shared)]
            singular = finite[0] and not finite[1] and axis.high > 0
            axes.append(Axis.over(_NEAR_ZERO * axis.high, axis.high, True) if singular else Axis(axis.low, axis.high))
        return Terminal(self.model, axes)

    def choose(
        self, fitted: ValueFunction, states: States, start: Choice | None = None, push: Array | None = None
    ) -> Choice:
        """At the horizon nothing is chosen or `solved`, but the value and its gradient are the terminal ones."""
        assert isinstance(fitted, Schedule)
        choice = Choice.blank(self.model, len(states))
        for rows, bellman, ahead in by_period(self, fitted, states):
            found = bellman.choose(ahead, states[rows], start and start[rows], None if push is None else push[rows])
            assign(choice, rows, found, slice(None))
        if (last := states.shared[:, 0] == self.horizon).any():
            terminal, at = self.terminal(), (states.own[last], states.shared[last])
            with np.errstate(all="ignore"):
                choice.value[last], choice.gradient[last] = terminal.predict(*at), terminal.gradient(*at)
        return choice

    def states_held(self, fitted: ValueFunction) -> int:
        """None: one period's response is no guide to the next one's choice."""
        return 0


def operator(model: Equations) -> Bellman:
    """The Bellman operator of any model."""
    return FiniteBellman(model) if model.declaration.horizon else Bellman(model)


def by_period(
    bellman: Bellman, fitted: ValueFunction, states: States
) -> Iterator[tuple[Array, Bellman, ValueFunction]]:
    """The rows of each period before the horizon, with its operator and tomorrow's value. Without a horizon, all."""
    if isinstance(bellman, FiniteBellman) and isinstance(fitted, Schedule):
        for period, rows in periods_of(states.shared):
            if period < bellman.horizon:
                yield rows, bellman.at(period), fitted.functions[period + 1]
    else:
        yield np.arange(len(states)), bellman, fitted
