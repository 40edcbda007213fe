"""Where the economy goes over a horizon, and the training states of each period.

Accuracy is promised in a tube of boxes. A state with a range has it in every period, and one with a start has the span
of the paths from there, with some room. As without a horizon, the fit also covers wherever those boxes lead.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.horizon import FiniteBellman, Tube, ends_of
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import Shocks, random_shocks
from asvfi.models.equations import Array, Equations, States
from asvfi.solver.design import INSIDE_WEIGHT, SHOCK_FACTOR, hull, own_coordinates
from asvfi.solver.diagnosis import undefined_parts
from asvfi.solver.sizes import Sizes
from asvfi.solver.starts import first_states, flows, spans, starts_of, trusted, with_room
from asvfi.value.schedule import Schedule

PATH_SHARE, SUCCESSOR_SHARE, FILLER_SHARE = 0.1, 0.25, 0.4
"""The shares of a period's states that lie on those paths, that follow states of the period before and, without
features, that are spread over the hull of all the others. A polynomial would swing freely in its gaps."""
SUCCESSOR_DRAWS = 4
NARROWINGS = 4
"""So many times, an end of a box at which the model is undefined moves most of the way to the paths."""


def _put(target: States, rows: Array, source: States) -> None:
    target.own[rows], target.shared[rows] = source.own[rows], source.shared[rows]


def _defined(bellman: Bellman, states: States) -> Array:
    """Where (points,) the model is finite under the guess."""
    bad = [where.any(axis=1) for where in undefined_parts(bellman, states).values()]
    return ~np.any([np.zeros(len(states), bool), *bad], axis=0)


def guessed_paths(bellman: FiniteBellman, first: States, shocks: Shocks) -> list[States]:
    """Each period's states under the guess. They keep to their ranges, and to where the model is defined."""
    model, starts, paths = bellman.model, starts_of(bellman.model), [first]
    for period in range(bellman.horizon - 1):
        with np.errstate(all="ignore"):
            ahead = model.advance(paths[-1], bellman.guess(paths[-1]), shocks(period))
        for place, (axis, column) in enumerate(zip(bellman.box.axes, ahead.columns(), strict=True)):
            if place not in starts:
                np.clip(column, axis.low, axis.high, out=column)
        before = States(paths[-1].own, np.column_stack([ahead.shared[:, 0], paths[-1].shared[:, 1:]]))
        _put(ahead, ~_defined(bellman, ahead), before)
        paths.append(ahead)
    return paths


def followed_paths(
    bellman: FiniteBellman, fitted: Schedule, known: Tube, radius: float, rng: np.random.Generator
) -> Iterator[States]:
    """Each period's states from the start, under a policy that was fitted in `known` and somewhat large shocks.

    A path goes no further from there than the trust `radius`, and returns there if its maximisation fails.
    """
    model, choice = bellman.model, None
    states = first_states(model, own_coordinates(bellman.box.at(0), fitted), rng)
    shocks = random_shocks(model, len(states), rng, factor=SHOCK_FACTOR**0.5)
    for period in range(bellman.horizon):
        box, now, ahead = known.at(period), bellman.at(period), fitted.functions[period + 1]
        states = trusted(model, box, radius).clip(states)
        choice = now.choose(ahead, states, choice)
        if not choice.solved.all():
            _put(states, ~choice.solved, now.box.clip(states))
            choice = now.choose(ahead, states, choice)
        yield states
        with np.errstate(all="ignore"):
            controls = np.where(choice.solved[:, None, None], choice.controls, now.guess(states))
            states = model.advance(states, controls, shocks(period))
        _put(
            states,
            ~np.isfinite(np.hstack(states.columns())).all(axis=1),
            known.at(period + 1).centre(len(states), model.sectors),
        )


def around(bellman: FiniteBellman, paths: list[States]) -> FiniteBellman:
    """The operator whose tube holds these paths."""
    span, axes, ends = spans(paths), bellman.declared.axes, bellman.declared.ends.copy()
    flow = flows(bellman, States.join([states[:1] for states in paths]))
    for place in starts_of(bellman.model):
        axes[place], ends[:, place] = with_room(axes[place], span[:, place], flow[place])
        for side in [0, 1] * NARROWINGS:
            edge = States.join([states[:1] for states in paths])
            inside = _defined(bellman, edge)
            edge.columns()[place][:] = ends[:, place, side, None]
            lost = inside & ~_defined(bellman, edge)
            ends[lost, place, side] += (span[lost, place, side] - ends[lost, place, side]) * 0.75
    return bellman.within(Tube.of(bellman.declared.mapped(lambda place, _: axes[place]), ends))


class Drawn(NamedTuple):
    """Equally many `states` of each period in turn, the `tube` that holds them, and which are only `filling` it."""

    bellman: FiniteBellman
    tube: Tube
    states: States
    filling: Array


def training_states(
    bellman: FiniteBellman,
    fitted: Schedule | None,
    known: Tube,
    paths: list[States],
    sizes: Sizes,
    rng: np.random.Generator,
) -> Drawn:
    """Without a policy, fitted in `known`, they all lie in the promised boxes."""
    model, rough, count, found, ends, filling = bellman.model, bellman.rough(), sizes.states, [], [], []
    later, spare, wanted = paths[0][:0], int(FILLER_SHARE * count) * (not sizes.features), int(SUCCESSOR_SHARE * count)
    for period, on_paths in enumerate(paths):
        box, on_paths = bellman.box.at(period), on_paths[: int(PATH_SHARE * count)]
        drawn_in = own_coordinates(box, fitted.functions[period]) if fitted else box
        fresh = draw_states(model, drawn_in, count - len(on_paths) - len(later) - spare, rng)
        states, order = States.join([later, fresh, on_paths]), rng.permutation(count)
        fillers = _fillers(model, hull(drawn_in, states), spare, rng) if spare else states[:0]
        found.append(States.join([states, fillers])[order])
        filling.append(np.concatenate([np.zeros(len(states), bool), box.outside(fillers) > 0])[order])
        ends.append(ends_of(hull(box, states)))
        if fitted and period + 1 < bellman.horizon:
            later = _successors(rough, fitted, known, states[: 2 * wanted], wanted, rng)
    return Drawn(bellman, Tube.of(bellman.box, np.array(ends)), States.join(found), np.concatenate(filling))


def _fillers(model: Equations, box: Box, count: int, rng: np.random.Generator) -> States:
    """States that crowd towards the ends of the axes as Chebyshev's nodes do, so that no fit amplifies an error."""
    states = draw_states(model, box, count, rng)
    for axis, column in zip(box.axes, states.columns(), strict=True):
        if not axis.levels:
            column[:] = axis.at(np.sin(np.pi / 2 * axis.locate(column).t))
    return box.clip(states)


def _successors(
    bellman: FiniteBellman, fitted: Schedule, known: Tube, states: States, count: int, rng: np.random.Generator
) -> States:
    """Up to `count` next states, above all outside the next box. Without shocks, the furthest are always among them."""
    model, period, random = bellman.model, int(states.shared[0, 0]), len(bellman.rule) > 1
    choice, box = bellman.choose(fitted, states), bellman.box.at(period + 1)
    copies = np.flatnonzero(choice.solved).repeat(SUCCESSOR_DRAWS if random else 1)
    with np.errstate(all="ignore"):
        shocks = random_shocks(model, len(copies), rng, factor=SHOCK_FACTOR)(0)
        ahead = model.advance(states[copies], choice.controls[copies], shocks)
        ahead = ahead[(trusted(model, known.at(period + 1)).outside(ahead) == 0) | (box.outside(ahead) == 0)]
    keys = rng.exponential(size=len(ahead)) / (INSIDE_WEIGHT + (box.outside(ahead) > 0))
    for column in ahead.columns() if len(ahead) and not random else ():
        keys[[column.min(axis=1).argmin(), column.max(axis=1).argmax()]] = 0
    return ahead[np.argsort(keys, kind="stable")[:count]]
