"""Bounds on the unknowns, and the box that they leave for one Newton step."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from asvfi.bellman.lagrangian import Lagrangian
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.expressions import Field

TO_BOUNDARY = 0.2
"""A step keeps this share of a control's distance from a singular bound."""
NEAREST = 1e-12
"""How close, relative to its scale, a control may come to a singular bound."""


@dataclass(frozen=True)
class Bound:
    """One side (0 lower, 1 upper) of one unknown. At a `singular` bound the model or a derivative is not finite."""

    side: int
    unknown: int
    singular: bool

    @property
    def outwards(self) -> int:
        return 2 * self.side - 1


def finite_parts(model: Equations, states: States, controls: Array) -> Array:
    """Whether each of the model's functions and derivatives is finite, (points, parts, sectors)."""
    values = model.named(states, controls, np.ones((len(states), len(model.inequality))))
    reward, gradient, hessian, _ = model.period(values)
    fields = [reward, *gradient, *(entry for row in hessian for entry in row)]
    for jet in model.transition_jets(values):
        fields += [jet.value, *jet.slopes, *(entry for row in jet.curvatures for entry in row)]
    return np.isfinite(stack(fields, len(states), model.sectors))


def find_bounds(model: Equations, probe: States, inside: Array) -> list[Bound]:
    """The finite bounds of a model, judged at a few states from controls `inside` them."""
    found, sound = [], finite_parts(model, probe, inside)
    for side, limits in enumerate(model.bounds(model.named(probe))):
        for unknown, limit in enumerate(limits):
            if np.isfinite(limit).any():
                controls = inside.copy()
                controls[:, unknown] = np.where(np.isfinite(limit), limit, controls[:, unknown])
                found.append(Bound(side, unknown, bool((sound & ~finite_parts(model, probe, controls)).any())))
    return found


def interior(model: Equations, states: States, controls: Array, scale: Array, regular: Iterable[Bound] = ()) -> Array:
    """The controls, with those on or beyond a bound moved a little way inside it, or onto it if it is `regular`."""
    lower, upper = (stack(side, len(states), model.sectors) for side in model.bounds(model.named(states)))
    room = np.array([np.minimum(TO_BOUNDARY * (upper - lower), TO_BOUNDARY * scale[:, None])] * 2)
    for bound in regular:
        room[bound.side, :, bound.unknown] = 0
    moved = np.where(controls <= lower, lower + room[0], np.where(controls >= upper, upper - room[1], controls))
    moved[:, model.primal :] = controls[:, model.primal :]
    return model.with_aggregates(states, moved)


class Limits:
    """The bounds at a batch of states. `scale` (unknowns,) is the size of a small change in each unknown."""

    def __init__(self, model: Equations, bounds: list[Bound], scale: Array, states: States) -> None:
        values = model.bounds(model.named(states))
        self.model, self.scale, self.states = model, scale, states
        self.limits = {bound: values[bound.side][bound.unknown] for bound in bounds}

    def clip(self, controls: Array, fallback: Array) -> Array:
        """Clip controls in place. One not inside a singular bound takes its `fallback`. Aggregates follow."""
        for bound, limit in self.limits.items():
            control = controls[:, bound.unknown]
            beyond = control >= limit if bound.side else control <= limit
            np.copyto(control, fallback[:, bound.unknown] if bound.singular else limit, where=beyond)
        return self.model.with_aggregates(self.states, controls)

    def admits(self, controls: Array) -> bool:
        """Whether all controls lie inside the singular bounds."""
        singular = (item for item in self.limits.items() if item[0].singular)
        return all((np.less if b.side else np.greater)(controls[:, b.unknown], limit).all() for b, limit in singular)

    def sizes(self, controls: Array) -> Array:
        """What a step in each unknown is measured against: next to a singular bound, the distance from it."""
        sizes = np.abs(controls) + self.scale[:, None]
        for bound, limit in self.limits.items():
            if bound.singular:
                size = sizes[:, bound.unknown]
                np.minimum(size, np.abs(controls[:, bound.unknown] - limit), out=size)
        return sizes

    def room(self, controls: Array, at: Lagrangian) -> dict[Bound, Field]:
        """The step that takes each unknown as far as it may go towards each of its bounds."""
        model, found = self.model, {}
        switches = model.switches(model.named(self.states, controls)) if model.kinks else []
        for bound, limit in self.limits.items():
            if bound.unknown in model.kinks:  # on a convex kink no optimum sits
                switch = switches[model.kinks.index(bound.unknown)]
                limit = np.where(switch * at.gradient[bound.unknown] > 0, switch > 0, limit)
            found[bound] = limit - controls[:, bound.unknown]
            if bound.singular:
                distance = bound.outwards * found[bound]
                way = np.minimum((1 - TO_BOUNDARY) * distance, distance - NEAREST * self.scale[bound.unknown])
                found[bound] = bound.outwards * way
        return found

    def touching(self, controls: Array) -> Array:
        """Where (points, sectors) a control sits on a bound or on a kink, or an inequality binds."""
        count, weights = len(self.model.controls), controls[:, self.model.kinks]
        found: Field = ((weights > 0) & (weights < 1)).any(axis=1)
        found |= (controls[:, [place for place, unequal in self.model.multipliers.items() if unequal]] > 0).any(axis=1)
        for bound, limit in self.limits.items():
            if bound.unknown < count:
                found |= np.abs(controls[:, bound.unknown] - limit) <= 2 * NEAREST * self.scale[bound.unknown]
        return found
