"""The box of states, and where in it states are drawn.

Uniform draws in many dimensions all share one mean and one spread, while an economy moves through many. So each
point here draws its own interval of each state's range, and its own shape of the sectors within that interval, from
tight and skewed to heaped at both ends.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from asvfi.models.calibrated import Range
from asvfi.models.equations import Array, Equations, States
from asvfi.value.axis import CROWDING, Axis, crowded

FEW_AXES = 2
"""A block of so few continuous states gets high degrees, and with them Chebyshev's own density towards the ends."""
INDEPENDENT_SHARE = 0.4
"""Among linked sectors each pair matters, so this share of the points is uniform over the whole box."""


def _axis(state: Range) -> Axis:
    if state.chain:
        return Axis(state.low, state.high, levels=tuple(state.chain.values))
    return Axis.over(state.low, state.high, state.log)


@dataclass(frozen=True)
class Box:
    """An axis for each own state of a block, and for each shared state."""

    own: list[Axis]
    shared: list[Axis]

    @staticmethod
    def declared(model: Equations) -> Box:
        own, shared = (list(map(_axis, ranges.values())) for ranges in (model.block.states, model.block.shared_states))
        if horizon := model.declaration.horizon:
            shared[0] = Axis(0, horizon, levels=tuple(map(float, range(horizon))))
        return Box(own, shared)

    @property
    def axes(self) -> list[Axis]:
        return self.own + self.shared

    def mapped(self, change: Callable[[int, Axis], Axis]) -> Box:
        """The box with each axis changed, given its place among all the states."""
        axes = [change(place, axis) for place, axis in enumerate(self.axes)]
        return Box(axes[: len(self.own)], axes[len(self.own) :])

    def widened(self, factor: float) -> Box:
        return self.mapped(lambda _, axis: axis.widened(factor))

    def outside(self, states: States) -> Array:
        """For each point, the share of its sectors with a state outside the box."""
        away = np.zeros((len(states), states.own.shape[2]), bool)
        for axis, values in zip(self.own + self.shared, states.columns(), strict=True):
            room = 1e-9 * (axis.high - axis.low)
            away |= ~((values >= axis.low - room) & (values <= axis.high + room))
        return away.mean(axis=1)

    def centre(self, points: int, sectors: int) -> States:
        """Copies of the state in the middle of every axis."""
        own, shared = (np.array([axis.at(0.0) for axis in axes]) for axes in (self.own, self.shared))
        return States(np.tile(own[:, None], (points, 1, sectors)), np.tile(shared, (points, 1)))

    def clip(self, states: States) -> States:
        own, shared = (np.reshape([(a.low, a.high) for a in axes], (-1, 2)).T for axes in (self.own, self.shared))
        return States(np.clip(states.own, *own[:, :, None]), np.clip(states.shared, *shared))


def beyond_axes(axes: list[Axis], states: States) -> Array:
    """Where (points,) an own state of some sector lies beyond its axis."""
    return Box(axes, []).outside(States(states.own, states.shared[:, :0])) > 0


def corner_states(model: Equations, box: Box, rng: np.random.Generator) -> States:
    """Up to 8 corners of a block's box: with all sectors there, and with all but one at the opposite corner."""
    count = len(box.own)
    corners = np.unique(rng.choice([-1.0, 1.0], (64, count)), axis=0)
    t = np.tile(rng.permutation(corners)[:8, :, None], (2, 1, model.sectors))
    t[len(t) // 2 :, :, 1:] *= -1
    t[:, model.tied_states] = t[:, model.tied_states, :1]
    own = np.stack([axis.at(t[:, place]) for place, axis in enumerate(box.own)], axis=1)
    shared = np.reshape([axis.at(rng.uniform(-1, 1, len(t))) for axis in box.shared], (-1, len(t))).T
    return box.clip(States(own, shared))


def draw_states(model: Equations, box: Box, count: int, rng: np.random.Generator) -> States:
    """States over a box."""
    sectors = model.sectors
    few = not model.coupled and sum(not axis.levels for axis in box.axes) <= FEW_AXES
    crowding = np.pi / 2 if few else CROWDING

    def strata() -> Array:
        return ((rng.permutation(count) + rng.random(count)) / count)[:, None]

    def edgewise() -> Array:
        return np.asarray(crowded(2 * strata() - 1, crowding))

    traits = model.sector_traits()
    traits = (traits - traits.mean(axis=1, keepdims=True)) / traits.std(axis=1, keepdims=True)
    pattern = rng.standard_normal((count, sectors)) + rng.standard_normal((count, len(traits))) @ traits
    pattern /= np.sqrt(1 + len(traits))
    own, apart = np.empty((count, len(box.own), sectors)), int(INDEPENDENT_SHARE * count)
    for place, axis in enumerate(box.own):
        t = edgewise()
        if sectors > 1 and place not in model.tied_states:
            other = np.where(strata() < 0.25, t + (edgewise() - t) * strata() ** 2 / 2, edgewise())
            whole = strata() < 0.15
            t, other = np.where(whole, -1.0, t), np.where(whole, 1.0, other)
            likeness = 2 * strata() - 1
            latent = likeness * pattern + np.sqrt(1 - likeness**2) * rng.standard_normal((count, sectors))
            sharpness = 0.6 * (5.0 if sectors > 5 else 10.0) ** strata()
            t = t + (other - t) * (1 + np.tanh(sharpness * (latent + 2.4 * strata() - 1.2))) / 2
            if model.linked:
                t[:apart] = rng.uniform(-1, 1, (apart, sectors))
        own[:, place] = axis.at(t)
    spread = edgewise if len(box.shared) <= 2 else lambda: 2 * strata() - 1  # many axes have corners enough
    shared = np.hstack([np.empty((count, 0)), *(axis.at(spread()) for axis in box.shared)])
    corners = corner_states(model, box, rng)[: count // 8]
    return States.join([corners, box.clip(States(own, shared))[len(corners) :]])[rng.permutation(count)]
