"""The box of states, and where in it states are drawn.

Uniform draws in many dimensions all share one mean and one spread, while an economy moves through many. So each
point here draws its own interval of each state's range, and its own shape of the sectors within that interval, from
tight and skewed to heaped at both ends.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.models.equations import Array, Equations, States
from asvfi.value.chebyshev import Axis

LONG_WARP = 4.0
"""A positive range counts as long if its top is more than this, plus one, times its bottom."""
PADDING = 0.1
"""The share of each range that training adds on both sides, because next states leave the declared box."""


@dataclass(frozen=True)
class Box:
    """An axis for each own state of a block, and for each shared state."""

    own: list[Axis]
    shared: list[Axis]

    @staticmethod
    def declared(model: Equations) -> "Box":
        own, shared = (
            [Axis.over(state.low, state.high, state.log) for state in ranges.values()]
            for ranges in (model.declaration.states, model.declaration.shared_states)
        )
        return Box(own, shared)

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


def _walls(model: Equations, box: Box, place: int) -> list[bool]:
    """Whether a bound on a control is what keeps a state above, and below, the ends of its range: a borrowing limit."""
    states, axis = corner_states(model, box, np.random.default_rng(0)), (box.own + box.shared)[place]
    shocks, reached = dict.fromkeys(model.shocks + model.common_shocks, np.ones((1, 1))), []
    with np.errstate(all="ignore"):
        for limits in model.bounds(model.named(states)):
            for control, limit in enumerate(limits):
                controls = model.guess(states)
                controls[:, control] = limit
                if np.isfinite(limit).all():
                    reached.append(model.advance(states, controls, shocks).columns()[place])
    room = 1e-9 * (axis.high - axis.low)
    return [any(np.all(np.abs(values - end) < room) for values in reached) for end in (axis.low, axis.high)]


def training_box(model: Equations, reached: States | None = None) -> Box:
    """The declared box, padded, and widened within reason to hold the states `reached`."""
    declared, axes = Box.declared(model), []
    for place, (name, axis) in enumerate(zip(model.states + model.shared, declared.own + declared.shared, strict=True)):
        if model.declaration.transition[name] == name:
            axes.append(axis)
            continue
        low, high = axis.at(-1 - 2 * PADDING), axis.at(1 + 2 * PADDING)
        if reached is not None:
            # A long range grows downwards only: above it, the pilot's value function is too wild to start from.
            values, (down, up) = (
                reached.columns()[place],
                (1.5, 1 + 2 * PADDING) if axis.warp > LONG_WARP else (3.0, 3.0),
            )
            low = np.clip(np.nanmin(values), axis.at(-down), low)
            high = np.clip(np.nanmax(values), high, axis.at(up))
        at_low, at_high = _walls(model, declared, place)
        low, high = axis.low if at_low else float(low), axis.high if at_high else float(high)
        # V bends most next to a wall, so the axis is stretched there.
        axes.append(Axis(low, high, 20.0) if at_low and not axis.warp else Axis.over(low, high, bool(axis.warp)))
    return Box(axes[: len(model.states)], axes[len(model.states) :])


def flows_out(model: Equations, box: Box, states: States, controls: Array) -> bool:
    """Whether the policy itself, with no shock, leads out of a long range, so that V there feeds on its own edge."""
    ahead = model.advance(states, controls).own.swapaxes(0, 1)
    long = [(axis, values) for axis, values in zip(box.own, ahead, strict=True) if axis.warp > LONG_WARP]
    return any(values.min() < axis.at(-1.002) or values.max() > axis.at(1.002) for axis, values in long)


def corner_states(model: Equations, box: Box, rng: np.random.Generator) -> States:
    """Up to 8 corners of a block's box: with all sectors there, and with all but one at the opposite corner."""
    count = len(box.own)
    corners = np.unique(rng.choice([-1.0, 1.0], (64, count)), axis=0)
    t = np.tile(rng.permutation(corners)[:8, :, None], (2, 1, model.sectors))
    t[len(t) // 2 :, :, 1:] *= -1
    own = np.stack([axis.at(t[:, place]) for place, axis in enumerate(box.own)], axis=1)
    shared = np.reshape([axis.at(rng.uniform(-1, 1, len(t))) for axis in box.shared], (-1, len(t))).T
    return box.clip(States(own, shared))


def draw_states(model: Equations, box: Box, count: int, rng: np.random.Generator) -> States:
    """States over a box."""
    sectors = model.sectors

    def strata() -> Array:
        return ((rng.permutation(count) + rng.random(count)) / count)[:, None]

    def edgewise() -> Array:
        """Coordinates in [-1, 1], denser towards the ends, where polynomials need more data."""
        return np.sin(1.2 * (2 * strata() - 1)) / np.sin(1.2)

    traits = model.sector_traits()
    traits = (traits - traits.mean(axis=1, keepdims=True)) / traits.std(axis=1, keepdims=True)
    pattern = rng.standard_normal((count, sectors)) + rng.standard_normal((count, len(traits))) @ traits
    pattern /= np.sqrt(1 + len(traits))
    own = np.empty((count, len(box.own), sectors))
    for place, axis in enumerate(box.own):
        t = edgewise()
        if sectors > 1:
            other = np.where(strata() < 0.25, t + (edgewise() - t) * strata() ** 2 / 2, edgewise())
            whole = strata() < 0.15
            t, other = np.where(whole, -1.0, t), np.where(whole, 1.0, other)
            likeness = 2 * strata() - 1
            latent = likeness * pattern + np.sqrt(1 - likeness**2) * rng.standard_normal((count, sectors))
            sharpness = 0.6 * (5.0 if sectors > 5 else 10.0) ** strata()
            t = t + (other - t) * (1 + np.tanh(sharpness * (latent + 2.4 * strata() - 1.2))) / 2
        own[:, place] = axis.at(t)
    spread = edgewise if len(box.shared) <= 2 else lambda: 2 * strata() - 1  # many axes have corners enough
    shared = np.hstack([np.empty((count, 0)), *(axis.at(spread()) for axis in box.shared)])
    corners = corner_states(model, box, rng)[: count // 8]
    return States.join([corners, box.clip(States(own, shared))[len(corners) :]])[rng.permutation(count)]
