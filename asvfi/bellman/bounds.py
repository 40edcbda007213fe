"""Bounds on the controls: which ones can be reached, which ones hold a control, and clipping to them."""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.lagrangian import Lagrangian, times, total, with_rows
from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import Field


@dataclass(frozen=True)
class Bound:
    """One side (0 lower, 1 upper) of one control. At a bound that is not `reachable` the model is not finite."""

    side: int
    control: int
    reachable: bool


def find_bounds(model: Equations, probe: States) -> list[Bound]:
    """The finite bounds of a model, judged at a few typical states."""
    found = []
    for side, limits in enumerate(model.bounds(model.named(probe))):
        for control, limit in enumerate(limits):
            if np.isfinite(limit).any():
                controls = model.guess(probe)
                controls[:, control] = np.where(np.isfinite(limit), limit, controls[:, control])
                prices = np.ones((len(probe), len(model.inequality)))
                reward, gradient, _, _ = model.period(model.named(probe, controls, prices))
                found.append(Bound(side, control, bool(np.isfinite(reward + gradient[control]).all())))
    return found


class Limits:
    """The bounds at a batch of states."""

    def __init__(self, model: Equations, bounds: list[Bound], states: States) -> None:
        values = model.bounds(model.named(states))
        self.model, self.limits = model, {bound: values[bound.side][bound.control] for bound in bounds}

    def clip(self, controls: Array, before: Array, keep: float = 0.25) -> Array:
        """Clip controls in place. They `keep` a share of their distance `before` from a bound they cannot reach."""
        for bound, limit in self.limits.items():
            nearest = limit if bound.reachable else keep * before[:, bound.control] + (1 - keep) * limit
            control = controls[:, bound.control]
            (np.minimum if bound.side else np.maximum)(control, nearest, out=control)
        return controls

    def touching(self, controls: Array) -> dict[Bound, Array]:
        """Where (points, sectors) the controls sit on each reachable bound."""
        return {bound: controls[:, bound.control] == limit for bound, limit in self.limits.items() if bound.reachable}

    def holding(self, at: Lagrangian, controls: Array) -> dict[Bound, Array]:
        """1 where a control sits on a bound and its gradient points outwards, for each bound that does so anywhere."""
        held = {
            bound: pressed * 1.0
            for bound, on in self.touching(controls).items()
            if (pressed := on & ((2 * bound.side - 1) * at.gradient[bound.control] > 0)).any()
        }
        priced = len(self.model.inequality)
        if held and priced:  # a coupling constraint needs some control that can move
            free = freedom(held, controls.shape[1])
            leverage = total([times(np.abs(at.border[u][:, :priced]), with_rows(mask)) for u, mask in enumerate(free)])
            able = (leverage.any(axis=2) | self.model.inequality).all(axis=1, keepdims=True)
            held = {bound: mask * able for bound, mask in held.items()}
        return held


def freedom(held: dict[Bound, Array], controls: int) -> list[Field]:
    """For each control, 1 where it is free and 0 where it is held."""
    return [1 - total([mask for bound, mask in held.items() if bound.control == u]) for u in range(controls)]
