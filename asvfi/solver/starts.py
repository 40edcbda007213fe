"""States that are declared by their start, and get their ranges from the paths that begin there."""

from copy import copy

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks, walk
from asvfi.models.calibrated import CalibratedModel, Range
from asvfi.models.calibration import AROUND_START
from asvfi.models.equations import Array, Equations, States
from asvfi.solver.design import TRUSTED
from asvfi.value.axis import Axis
from asvfi.value.function import ValueFunction

PATHS = 96
"""The paths from the start, unless nothing is random."""
LEAST_SIZE = 0.1
"""A state that is not in logs has the room of one that is at least this share of its typical size, and its `flows`."""
LONGEST_PATH, MOST_PERIODS = 3.0, 300
"""Without a horizon, paths are followed for this multiple of 1 / (1 - beta)."""
RARE = 2e-3
"""And this share of their states may lie beyond each end of a range."""
MOST_LOST = 0.1
"""The share of them that may end where the fit is not trusted."""
_ZERO = 1e-9


def starts_of(model: Equations) -> dict[int, float]:
    """The declared starts, by the state's place."""
    ranges = [*model.block.states.values(), *model.block.shared_states.values()]
    return {place: state.start for place, state in enumerate(ranges) if state.start is not None}


def at_start(model: Equations, states: States) -> States:
    """The states, with each that has a start put there in place, and the period at 0."""
    for place, start in starts_of(model).items():
        states.columns()[place][:] = start
    if model.declaration.horizon:
        states.shared[:, 0] = 0
    return states


def first_states(model: Equations, box: Box, rng: np.random.Generator) -> States:
    """The starts of paths. There is one if they would all be the same."""
    free = len(box.axes) - len(starts_of(model)) - bool(model.declaration.horizon)
    return at_start(model, draw_states(model, box, PATHS if free or model.shocks or model.common_shocks else 1, rng))


def spans(paths: list[States]) -> Array:
    """(periods, axes, least and greatest)"""
    return np.array([[(column.min(), column.max()) for column in states.columns()] for states in paths])


def flows(bellman: Bellman, states: States) -> Array:
    """For each state, about how much of it the guessed controls spend or add in a period."""
    model, found = bellman.model, np.zeros(len(bellman.box.axes))
    with np.errstate(all="ignore"):
        guess = bellman.guess(states)
        for place, jet in enumerate(model.transition_jets(model.named(states, guess))):
            parts = [np.median(np.abs(jet.slopes[u] * guess[:, u])) for u in range(len(model.controls))]
            found[place] = np.nan_to_num(parts, posinf=0).max()
    return found


def with_room(axis: Axis, span: Array, flow: float) -> tuple[Axis, Array]:
    """The coordinate and the ends (periods, 2) around the `span` of a state's paths. It keeps their sign."""
    typical = max(float(np.sqrt(np.mean(span**2))), flow / LEAST_SIZE) or 1.0
    if axis.warp and span.min() > 0:
        return axis, span * [1 - AROUND_START, 1 + AROUND_START]
    ends = span + AROUND_START * np.maximum(np.abs(span).max(axis=1, keepdims=True), LEAST_SIZE * typical) * [-1, 1]
    if span.min() > -_ZERO * typical < _ZERO * typical < span.max():
        ends[:, 0] = np.maximum(ends[:, 0], (1 - AROUND_START) * span[:, 0])
    return Axis(axis.low, axis.high), ends


def with_ranges(model: Equations, box: Box) -> Equations:
    """The model with the ranges of `box` for the states that have a start."""
    axes, other = dict(zip(model.states + model.shared, box.axes, strict=True)), copy(model)

    def ranged(axis: Axis, state: Range) -> Range:
        found = {"low": float(axis.low), "high": float(axis.high), "log": bool(axis.warp and axis.low > 0)}
        return state if state.start is None else state.model_copy(update=found)

    def changed(declared: CalibratedModel) -> CalibratedModel:
        parts = {"states": declared.states, "shared_states": declared.shared_states}
        update = {part: {name: ranged(axes[name], state) for name, state in one.items()} for part, one in parts.items()}
        return declared.model_copy(update=update)

    other.declaration, other.block = changed(model.declaration), changed(model.block)
    return other


def reached(bellman: Bellman, fitted: ValueFunction, rng: np.random.Generator) -> tuple[Box, bool]:
    """Without a horizon: the ranges of the paths from the start, and whether the fit was trusted all along them."""
    model, box = bellman.model, bellman.box
    states, known = first_states(model, box, rng), Box(fitted.basis.lifting.axes, box.shared)
    periods = min(int(LONGEST_PATH / (1 - model.discount(states).max())), MOST_PERIODS)
    going, visited, ground = np.ones(len(states), bool), [states], trusted(model, known)
    for now, _ in walk(bellman.rough(), fitted, states, periods, random_shocks(model, len(states), rng), going):
        visited.append(now[going & (ground.outside(now) == 0)])
        going &= ground.outside(now) == 0
        if not going.any():
            break
    axes, columns, flow = box.axes, States.join(visited).columns(), flows(bellman, States.join(visited))
    for place, start in starts_of(model).items():
        span = np.quantile(columns[place], [RARE, 1 - RARE])
        axis, ends = with_room(axes[place], np.array([[min(span[0], start), max(span[1], start)]]), flow[place])
        axes[place] = axis.between(*ends[0].tolist())
    return box.mapped(lambda place, _: axes[place]), bool(going.mean() > 1 - MOST_LOST)


def trusted(model: Equations, box: Box, radius: float = TRUSTED) -> Box:
    """How far from its data a fit may lead the controlled states: those with a start, `radius` times as far.

    The other states go where they will.
    """
    radii = dict.fromkeys(model.controlled, TRUSTED) | {n: radius for n in starts_of(model) if n in model.controlled}
    return box.mapped(lambda place, axis: axis.widened(radii[place]) if place in radii else Axis(-np.inf, np.inf))
