"""The quadrature that a value function needs, by measuring what a finer one changes."""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.bellman.quadrature import NODES, Quadrature, Rungs, may_join
from asvfi.models.equations import Equations
from asvfi.solver.design import own_coordinates
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import SectorValue
from asvfi.value.regression import point_weights, widths

MOST_JOINT_SHOCKS = 6
"""With more own shocks in all, their joint effect beyond second order is not measured. It falls as 1 / sectors^2."""
MOST_NUMBERS, OTHER_NUMBERS = 50_000, 10
"""A rule's nodes, times the members and these other numbers at each, stay within this."""
MOST_GROWTH = 8
"""A round climbs on only while its rule has at most this many times the last round's nodes.

The value function at hand is the last round's, whose flaws beyond its data call for nodes that a better one does not.
"""
PROBE_NUMBERS = 512
"""States times sectors at which two rules are compared."""
PROBE_STATES = (2, 32)
ACCUMULATION = 0.3
"""About the share of the horizon over which an error in the marginal value adds up."""


def _may_join(model: Equations, rungs: Rungs) -> bool:
    return not rungs.joint and may_join(model, MOST_JOINT_SHOCKS)


def checking_rungs(bellman: Bellman) -> Rungs:
    """A rule that is finer than the operator's own in every respect."""
    rungs = bellman.rule.rungs
    if _may_join(bellman.model, rungs):
        return Rungs(max(rungs.outer, rungs.inner) + 1, rungs.inner, True)
    return Rungs(rungs.outer + 1, rungs.inner + 1, rungs.joint)


def _neighbours(bellman: Bellman, joining: bool, most: float) -> list[Rungs]:
    model, rule, rungs = bellman.model, bellman.rule, bellman.rule.rungs
    found = [replace(rungs, inner=rungs.inner + 1)] * (len(rule.inner) > 1)
    found += [replace(rungs, outer=rungs.outer + 1)] * (len(rule.outer) > 1)
    found += [checking_rungs(bellman)] * (joining and _may_join(model, rungs))
    # The top rung is left for the check.
    return [r for r in found if max(r.outer, r.inner) < len(NODES) - 1 and len(Quadrature.of(model, r)) <= most]


def with_enough_nodes(
    bellman: Bellman, fitted: ValueFunction, tolerance: float, rng: np.random.Generator, joining: bool = False
) -> Bellman:
    """The operator under the first rule, from its own upwards, that no finer one changes by over `tolerance`.

    The joint rule of a few sectors is slow, and is tried only when `joining`.
    """
    numbers = len(fitted.basis.lifting) + OTHER_NUMBERS + len(fitted.basis) * isinstance(fitted, SectorValue)
    most = MOST_NUMBERS / numbers
    if not _neighbours(bellman, joining, most):
        return bellman
    count = int(np.clip(PROBE_NUMBERS // bellman.model.sectors, *PROBE_STATES))
    states = draw_states(bellman.model, own_coordinates(bellman.box, fitted), count, rng)
    choice, axes = bellman.choose(fitted, states), fitted.basis.lifting.axes
    states, choice = states[choice.solved], choice[choice.solved]
    first = len(bellman.rule)
    while len(states):
        weights = point_weights(axes, choice.gradient)[:, None, None] * widths(axes) * ACCUMULATION
        fading = 1 - bellman.model.discount(states)[:, None, None]
        weights /= np.maximum(fading, 1 / (bellman.model.declaration.horizon or np.inf))
        allowed = most if len(bellman.rule) == first else min(most, MOST_GROWTH * first)
        for finer in map(bellman.under, _neighbours(bellman, joining, allowed)):
            other = finer.choose(fitted, states, choice)
            moved = np.abs(other.controls - choice.controls) / bellman.limits(states).sizes(choice.controls)
            gaps = np.hstack([moved.mean(axis=2), np.mean(np.abs(other.gradient - choice.gradient) * weights, axis=2)])
            if other.solved.any() and gaps[other.solved].mean(axis=0).max() > tolerance:
                bellman, states, choice = finer, states[other.solved], other[other.solved]
                break
        else:
            break
    return bellman
