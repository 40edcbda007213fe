"""The training states: over the declared ranges, and wherever the policy leads from there.

A range says where accuracy is promised. The value there rests on the value at every state that can follow, and least
squares policy evaluation contracts only if those are fitted too.
"""

from functools import partial

import numpy as np

from asvfi.bellman.box import Box, beyond_axes, corner_states, draw_states
from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks, walk
from asvfi.bellman.state_prices import priced_shocks, risk_is_priced
from asvfi.models.equations import Array, States
from asvfi.models.expressions import Field
from asvfi.settings import SolverSettings
from asvfi.value.axis import NEAR_POLE
from asvfi.value.function import ValueFunction
from asvfi.value.regression import point_weights, widths

SUCCESSOR_SHARE = 0.2
LATER_SHARE = {"box": 0.15, "ergodic": 0.5}
"""The shares of the states that lie one period after a state of the box, and further along a path."""
OUTSIDE_GAIN = 2.0
"""The later states are up to this many times more again, by the share of the paths that lies outside the box."""
SHOCK_FACTOR = 1.5
"""Successors follow shocks this many times the model's, so that the quadrature's outer nodes lie among data."""
SHOCK_DRAWS = 16
STATES_A_PATH = 4
LEAST_PATHS = 16
PRICED_NUMBERS, OTHER_NUMBERS = 64_000, 40
"""Where risk is priced, runs of bad luck matter. So paths are added until they come to the first number.

A path counts once for each node, and there for each term and so many other numbers.
"""
LONGEST_PATH = 6.0
"""In multiples of the horizon 1 / (1 - beta). Paths end sooner once they reach nothing new."""
LEAST_PERIODS, MOST_PERIODS = {False: 8, True: 16}, 128
"""The least are by whether there are shocks, since a run of bad luck takes time."""
NEW_GROUND = 0.08
"""They go on while doubling their length takes a controlled state's coordinate this much further."""
TRUSTED = 3.0
"""A path ends where a controlled state's coordinate passes this, since the policy there is pure extrapolation."""
POLE_MARGIN = 3.0
"""Or at this many times the distance from a pole at which its logarithm gives way to a parabola."""
DOUBTFUL, DOUBT_FACTOR = 0.02, 5.0
"""It also ends beyond the fit's axes at a residual above this, and so many times the usual one."""
SPURIOUS_FACTOR = 100.0
"""A maximum beyond `TRUSTED` is spurious if its residual is doubtful, and so many times the usual one."""
BEYOND, HOLDS = 1.05, 1e-6
"""A fit extrapolates if its residual is below the second where its coordinates are the first."""
INSIDE_WEIGHT = 0.1
"""The chance of picking a later state inside the box, relative to one outside it."""
ACTIVE_SHARE = 0.25


def hull(box: Box, states: States) -> Box:
    """The box, in the same coordinates, widened to hold the states."""
    columns = states.columns()
    return box.mapped(
        lambda n, axis: axis.between(min(axis.low, float(columns[n].min())), max(axis.high, float(columns[n].max())))
    )


def own_coordinates(box: Box, fitted: ValueFunction) -> Box:
    """The box with the value function's warps, so that states drawn in it are densest where that bends most."""
    axes = zip(fitted.basis.lifting.axes, box.own, strict=True)
    return Box([used.between(given.low, given.high) if used.warp else given for used, given in axes], box.shared)


def trusted(bellman: Bellman, fitted: ValueFunction, states: States) -> Array:
    """Where (points,) the states are not far beyond the fit's axes."""
    found: Field = np.isfinite(states.own).all(axis=(1, 2)) & np.isfinite(states.shared).all(axis=1)
    for place in bellman.model.controlled:
        axis, values = fitted.basis.lifting.axes[place], states.own[:, place]
        roomy, ends = bellman.roomy(place, axis), axis.at(np.array([-TRUSTED, TRUSTED]))
        if axis.warp:
            nearest = axis.pole + np.sign(axis.warp) * POLE_MARGIN * NEAR_POLE * axis.clearance
            ends = np.maximum(ends, nearest) if axis.warp > 0 else np.minimum(ends, nearest)
        found &= ((values > min(ends[0], roomy.low)) & (values < max(ends[1], roomy.high))).all(axis=1)
    return found


def _successors(
    bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice, rng: np.random.Generator
) -> States:
    """About one for each state, picked from several draws of the shocks, and above all outside the box."""
    model, count = bellman.model, len(states)
    copies = np.flatnonzero(choice.solved).repeat(
        SHOCK_DRAWS if len(bellman.rule) > 1 and model.sectors < SHOCK_DRAWS else 1
    )
    with np.errstate(all="ignore"):
        ahead = model.advance(
            states[copies], choice.controls[copies], random_shocks(model, len(copies), rng, factor=SHOCK_FACTOR)(0)
        )
    ahead = ahead[trusted(bellman, fitted, ahead)]
    return _picked(ahead, INSIDE_WEIGHT + (bellman.box.outside(ahead) > 0), count, rng)


def _picked(states: States, chances: Array, count: int, rng: np.random.Generator) -> States:
    """Up to `count` states by their chances. The furthest along each axis come first, for the basis to span them."""
    states, chances = states[chances > 0], chances[chances > 0]
    if not len(states):
        return states
    keys = rng.exponential(size=len(states)) / chances
    for column in states.columns():
        keys[[column.min(axis=1).argmin(), column.max(axis=1).argmax()]] = 0
    return states[np.argsort(keys, kind="stable")[:count]]


def doubts(fitted: ValueFunction, states: States, choice: Choice) -> Array:
    """The Bellman residual of each state's gradient, relative as in a fit. It is NaN where the maximisation failed."""
    axes, weights = fitted.basis.lifting.axes, np.full(len(states), np.nan)
    with np.errstate(all="ignore"):
        if choice.solved.any():
            weights[choice.solved] = point_weights(axes, choice.gradient[choice.solved])
        residual = (choice.gradient - fitted.gradient(states.own, states.shared)) * widths(axes)
        return weights * np.sqrt(np.mean(residual**2, axis=(1, 2)))


def spurious(bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice) -> Array:
    """Where (points,) a maximum lies far beyond the fit's data, and its gradient is at odds with the fit's.

    A fit can have any shape out there, and one such maximum among the data would spoil the next fit everywhere.
    """
    if not choice.solved.any():
        return choice.solved
    doubt = doubts(fitted, states, choice)
    with np.errstate(all="ignore"):
        far = ~trusted(bellman, fitted, bellman.model.advance(states, choice.controls))
    return np.asarray(far & (doubt > max(DOUBTFUL, SPURIOUS_FACTOR * np.nanmedian(doubt))))


def extrapolates(bellman: Bellman, fitted: ValueFunction) -> bool:
    """Whether the fit meets the Bellman equation beyond its axes too, as the right power of a state does."""
    beyond = Box([axis.widened(BEYOND) for axis in fitted.basis.lifting.axes], bellman.box.shared)
    probes = corner_states(bellman.model, beyond, np.random.default_rng(0))
    return bool(doubts(fitted, probes, bellman.choose(fitted, probes)).max() < HOLDS)


def priced_paths(bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice) -> bool:
    """Whether paths must follow the state prices. They lead beyond the data, where an exact fit holds anyway."""
    return bellman.rule.distorts or (
        risk_is_priced(bellman, fitted, states, choice) and not extrapolates(bellman, fitted)
    )


def _later(
    bellman: Bellman,
    fitted: ValueFunction,
    starts: States,
    first: Choice | None,
    count: int,
    ergodic: bool,
    priced: bool,
    rng: np.random.Generator,
) -> tuple[States, float]:
    """States along paths, drawn by their discounted weight and above all outside the box or, if `ergodic`, late.

    `first` are about the choices at the starts. Beside the states is the share of the paths that ended where the value
    function is not to be trusted.
    """
    model, beta = bellman.model, float(bellman.model.discount(starts).max())
    periods = min(int(LONGEST_PATH / (1 - beta)), MOST_PERIODS) + 2
    visited, weights, going, reached = [], [], np.ones(len(starts), bool), bellman.box
    draw = random_shocks(model, len(starts), rng, factor=SHOCK_FACTOR**0.5)

    def shocks(period: int) -> dict[str, Array]:
        """Every second path goes where the state prices are high."""
        plain, second = draw(period), np.arange(len(starts))[:, None] % 2
        if not priced:
            return plain
        feared = priced_shocks(bellman, fitted, states, choice.controls, partial(draw, period))[0]
        return {name: np.where(second, feared[name], plain[name]) for name in plain}

    for period, (states, choice) in enumerate(walk(bellman, fitted, starts, periods, shocks, going, first)):
        going &= choice.solved & trusted(bellman, fitted, states)
        outside = bellman.box.outside(states) > 0
        visited.append(states[going])
        weight = np.full(len(starts), period) if ergodic else beta ** (period / 2) * (INSIDE_WEIGHT + outside)
        weights.append(weight[going] * (period > 0))
        if not going.any():
            break
        if not period:
            usual = np.nanmedian(doubts(fitted, states, choice))
        elif (unknown := beyond_axes(fitted.basis.lifting.axes, states)).any():
            going &= ~(unknown & (doubts(fitted, states, choice) > max(DOUBTFUL, DOUBT_FACTOR * usual)))
        if not ergodic and period >= LEAST_PERIODS[model.is_random] and period.bit_count() == 1:
            before, reached = (
                hull(reached, States.join(visited[: period // 2 + 1])),
                hull(reached, States.join(visited)),
            )
            pairs = [(before.own[place], reached.own[place]) for place in model.controlled]
            if all(old.at(-1 - NEW_GROUND) < new.low and new.high < old.at(1 + NEW_GROUND) for old, new in pairs):
                break
    pool = States.join(visited)
    if not ergodic and len(pool):
        count = int(count * (1 + OUTSIDE_GAIN * np.mean(bellman.box.outside(pool) > 0)))
    return _picked(pool, np.concatenate(weights), count, rng), float(1 - going.mean())


def training_states(
    bellman: Bellman, fitted: ValueFunction, count: int, design: str, rng: np.random.Generator
) -> tuple[States, float]:
    """`count` states in random order, and the share of the paths that were cut short.

    Those of the box are spread evenly in the value function's own coordinates.
    """
    model, box, rough = bellman.model, own_coordinates(bellman.box, fitted), bellman.rough()
    near, wanted = int(SUCCESSOR_SHARE * count), int(LATER_SHARE[design] * count)
    paths = max(wanted // STATES_A_PATH, LEAST_PATHS)
    states = States.join([draw_states(model, box, part, rng) for part in (near, paths)])
    choice = rough.choose(fitted, states)
    successors = _successors(rough, fitted, states[:near], choice[:near], rng)
    priced = priced_paths(bellman, fitted, states[:near], choice[:near])
    cheap = PRICED_NUMBERS // ((len(fitted.basis) + OTHER_NUMBERS) * len(bellman.rule) * model.sectors)
    many = priced and cheap > paths
    starts, first = (draw_states(model, box, cheap, rng), None) if many else (states[near:], choice[near:])
    later, cut_short = _later(rough, fitted, starts, first, wanted, design == "ergodic", priced, rng)
    inside = draw_states(model, box, count - len(successors) - len(later), rng)
    return States.join([successors, later, inside])[rng.permutation(count)], cut_short


def fillers(bellman: Bellman, fitted: ValueFunction, states: States, count: int, rng: np.random.Generator) -> States:
    """States over the whole hull of the others, without which a polynomial swings freely in the gaps between paths."""
    return draw_states(bellman.model, hull(own_coordinates(bellman.box, fitted), states), count, rng)


def next_states(
    bellman: Bellman,
    fitted: ValueFunction,
    draws: Array,
    count: int,
    settings: SolverSettings,
    rng: np.random.Generator,
) -> States:
    """Training states of which, under active learning, some are the weakest of a fresh pool."""
    if settings.active_learning == "off":
        return training_states(bellman, fitted, count, settings.design, rng)[0]
    both, axes = training_states(bellman, fitted, 3 * count, settings.design, rng)[0], fitted.basis.lifting.axes
    pool = both[count:]
    gradient = fitted.gradient(pool.own, pool.shared)
    if settings.active_learning == "variance":
        score = fitted.spread(draws, pool.own, pool.shared)
    else:
        residual = (bellman.choose(fitted, pool).gradient - gradient) * widths(axes)
        score = np.nan_to_num(np.abs(residual).max(axis=(1, 2)))
    weakest = pool[np.argsort(-score * point_weights(axes, gradient))[: int(ACTIVE_SHARE * count)]]
    return States.join([both[: count - len(weakest)], weakest])[rng.permutation(count)]
