"""The first value function, from the model alone: the linear-quadratic solution near the middle of the ranges.

A steep bowl makes the policy hold the states where they are, whatever the model's guess.
Policy iteration on a quadratic, at states close together, goes on from there. It is Kleinman's and Hewer's iteration
for the Riccati equation, and needs no steady state.
"""

from dataclasses import dataclass, replace
from math import comb

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import SMALL_MOVE, Bellman
from asvfi.bellman.poles import natural_limit
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.solver.coordinates import EXACT, with_powers
from asvfi.solver.design import doubts, hull
from asvfi.solver.diagnosis import convex_state
from asvfi.solver.fitting import NormalEquations, Sample, first_prior, quadratic
from asvfi.solver.iteration import HORIZON_FACTOR, PLANNED_RESIDUAL_SHARE, SHORTEST_HORIZON, WORSE, Iteration, Stopping
from asvfi.solver.sweep import Sweeper
from asvfi.value.axis import Axis
from asvfi.value.function import ValueFunction
from asvfi.value.prior import Prior

NEIGHBOURHOOD = 0.04
"""The states lie within this share of each half range from the middle."""
STEEPNESS = 3.0
"""The bowl's cost of a small move, over what the reward can gain from it."""
HORIZON_GROWTH = 2.5
"""The bowl's policy need not be stable where states outnumber controls, so the horizon grows slowly from 1."""
TOLERANCE, FINE_TOLERANCE = 3e-2, 1e-8
SETTLED_MOVE = 0.01
"""The iteration goes on while the states leave the box by more than this share of the way that they have come."""
MOST_SWEEPS, FINE_SWEEPS = 30, 5
"""Where the quadratic is exact, policy iteration gains several digits a sweep."""
PROBES, FAR_BETTER = 16, 0.1
"""Other axes are taken only if they cut the residual to this share, at so many states of the box."""
_NO_NOISE = 1e-10


def _on_wide_axes(bellman: Bellman) -> Bellman:
    """A controlled state whose range is narrower than a period's move gets an axis of that width about its middle."""

    def wide(place: int, axis: Axis) -> Axis:
        move = bellman.roomy(place, axis.widened(NEIGHBOURHOOD))
        return move if place in bellman.model.controlled and move.low < axis.low else axis

    return bellman.within(bellman.box.mapped(wide))


def bowl(bellman: Bellman) -> ValueFunction:
    """A value function that draws the controlled states to the middle of their ranges."""
    bellman = _on_wide_axes(bellman)
    model, basis = bellman.model, quadratic(bellman.box, bellman.model)
    centre = bellman.box.centre(1, model.sectors)
    with np.errstate(all="ignore"):
        guess = bellman.guess(centre)
        _, slopes, curvatures, _ = model.period(model.named(centre, guess, np.zeros((1, len(model.inequality)))))
    sizes = np.maximum(bellman.scale, SMALL_MOVE * np.abs(guess).mean(axis=(0, 2)))
    gain = sum(np.mean(np.abs(slopes[u]) + np.abs(curvatures[u][u]) * size) * size for u, size in enumerate(sizes))
    squares = (basis.terms[:, 1:][:, model.controlled] == 2).any(axis=1) & (basis.terms[:, 0] == 0)
    return ValueFunction(basis, -STEEPNESS * (gain or 1.0) / SMALL_MOVE**2 / 2 * squares)


def _sampled(bellman: Bellman, fitted: ValueFunction, states: States) -> tuple[Sample, Prior]:
    """A function's own values and gradients, all of one weight, and a prior that leaves a fit to them free."""
    values, gradients = fitted.predict(states.own, states.shared), fitted.gradient(states.own, states.shared)
    sample = Sample.of(bellman.box.own, states, values, gradients)
    sample = replace(sample, weights=np.full(len(states), np.median(sample.weights)))
    return sample, replace(
        first_prior(np.zeros((len(fitted.basis.lifting.loadings), 0), int), bellman.box, 0, sample), noise=_NO_NOISE
    )


def _refitted(bellman: Bellman, fitted: ValueFunction, states: States, powers: bool) -> ValueFunction:
    """The function with the same slopes and curvatures at the states, as a power of each in logs if `powers`."""
    (sample, prior), box = _sampled(bellman, fitted, states), hull(bellman.box, states)
    box = Box(with_powers(box.own, sample), box.shared) if powers else box
    return NormalEquations(quadratic(box, bellman.model), sample).fit(prior)


def _around(box: Box, middle: States, offsets: Array) -> States:
    """States at `offsets` (axes, points) from one, in the box's coordinates, and no further out than it is."""
    states = middle[np.zeros(offsets.shape[1], int)]
    for axis, column, offset in zip(hull(box, middle).axes, states.columns(), offsets, strict=True):
        column[:] = axis.at(np.clip(axis.locate(column).t + offset[:, None], -1, 1))
    return states


@dataclass(frozen=True)
class Local:
    """A quadratic, the states at which it holds, and whether it is the fixed point there."""

    fitted: ValueFunction
    states: States
    converged: bool = False


def _iterated(
    bellman: Bellman,
    start: Local,
    offsets: Array,
    horizon: float,
    powers: bool,
    tolerance: float = TOLERANCE,
    sweeps: int = MOST_SWEEPS,
) -> Local:
    """Policy iteration at states that move with the policy, towards any steady state."""
    model, box, served, accepted = bellman.model, bellman.box, replace(start, converged=False), None
    fitted, states = _refitted(bellman, start.fitted, start.states, powers), start.states
    choice = Choice.blank(model, len(states))
    for _ in range(sweeps):
        sample, prior = _sampled(bellman, fitted, states)
        iteration = Iteration(Sweeper(bellman, fitted, sample, World()), prior)
        sweep = iteration.sweeper.sweep(fitted.coefficients, choice)
        if not sweep.failed and sweep.residual < (WORSE * max(accepted[1].residual, TOLERANCE) if accepted else np.inf):
            accepted, choice, served = (iteration, sweep), sweep.choice, Local(fitted, states, served.converged)
            horizon = min(HORIZON_GROWTH * horizon, iteration.longest)
            ahead = model.advance(states[:1], choice.controls[:1])
        else:
            horizon, ahead = horizon / HORIZON_FACTOR, served.states[:1]
        if accepted is None or horizon < SHORTEST_HORIZON:
            break
        iteration, sweep = accepted
        step, change = iteration.step(sweep, horizon, sweep.cross)
        states, come = _around(box, ahead, offsets), hull(box, served.states[:1])
        fitted = _refitted(bellman, ValueFunction(iteration.sweeper.basis, sweep.coefficients + step), states, powers)
        settled = Stopping(tolerance, PLANNED_RESIDUAL_SHARE, sweeps).settled(change, sweep.residual)
        served = replace(served, converged=horizon == iteration.longest and settled)
        if served.converged and not come.widened(1 + SETTLED_MOVE).outside(ahead).any():
            return Local(fitted, states, True)
    return served


def _misfit(bellman: Bellman, local: Local) -> float:
    """The mean Bellman residual over the whole box."""
    probes = draw_states(bellman.model, bellman.box, PROBES, np.random.default_rng(0))
    return float(np.mean(doubts(local.fitted, probes, bellman.choose(local.fitted, probes))))


def _other_axes(bellman: Bellman) -> dict[int, Axis]:
    """Coordinates in which the value may be simpler, by the states' places.

    A state in levels gets an exponential, as constant absolute risk aversion gives. One in logs gets its natural limit
    for a pole, should the bounds that keep it from there never bind.
    """
    model, centre = bellman.model, bellman.box.centre(1, bellman.model.sectors)
    singular, found = [bound for bound in bellman.bounds if bound.singular], {}
    for place in model.controlled:
        if not (axis := bellman.box.own[place]).warp:
            found[place] = replace(axis, power=1.0)
        elif singular != bellman.bounds:
            with np.errstate(all="ignore"):
                pole = natural_limit(model, singular, place, axis, centre, bellman.guess(centre))
            found |= {} if pole is None else {place: Axis.from_pole(axis.low, axis.high, pole)}
    return found


def _in_other_axes(bellman: Bellman, first: Local, found: Local, offsets: Array) -> Local:
    """The solution in the `_other_axes`, if that is far better over the box."""
    if not (axes := _other_axes(bellman)) or (misfit := _misfit(bellman, found)) < EXACT:
        return found
    wide = _on_wide_axes(bellman.within(bellman.box.mapped(axes.get)))
    start = _iterated(wide, first, offsets, 1.0, powers=False) if any(axis.warp for axis in axes.values()) else found
    tried = _iterated(wide, start, offsets, 1.0, powers=True)
    return tried if tried.converged and _misfit(bellman, tried) < FAR_BETTER * np.nan_to_num(misfit, nan=1.0) else found


def _polished(bellman: Bellman, wide: Bellman, found: Local, offsets: Array) -> Local:
    """The solution to full precision, if its powers are the value function's own. Then no later round needs more."""
    axes = found.fitted.basis.lifting.axes
    if not any(axis.power for axis in axes) or not _misfit(bellman, found) < TOLERANCE:
        return found
    marked = Box(
        [used.between(one.low, one.high) for used, one in zip(axes, wide.box.own, strict=True)], wide.box.shared
    )
    tried = _iterated(
        wide.within(marked), found, offsets, np.inf, powers=True, tolerance=FINE_TOLERANCE, sweeps=FINE_SWEEPS
    )
    return tried if _misfit(bellman, tried) < EXACT else found


def _with_powers(bellman: Bellman, first: Local, found: Local, offsets: Array) -> Local:
    """From a quadratic in logs, the best of one in powers, itself, and one in levels, which stays concave.

    The Riccati equation also has a convex root, a bubble in which the states are hoarded for ever. So a concave
    solution goes before any other.
    """

    def merit(local: Local) -> int:
        return local.converged * (2 - bool(convex_state(bellman, local.fitted, local.states)))

    best = max(_iterated(bellman, found, offsets, np.inf, powers=True), found, key=merit)
    if merit(best) == 2:
        return best
    levels = bellman.within(bellman.box.mapped(lambda _, axis: replace(axis, warp=0.0, power=0.0)))
    return max(best, _iterated(levels, first, offsets, 1.0, powers=False), key=merit)


def local_solution(bellman: Bellman, rng: np.random.Generator) -> Local:
    """A quadratic in the declared coordinates, or in better ones.

    All sectors are offset together, so the curvature is that of the economy as a whole. Coupled sectors need
    features, so no function of this kind is exact for them.
    """
    bellman, box, sectors = bellman.neutral(), bellman.box, bellman.model.sectors
    offsets = NEIGHBOURHOOD * rng.uniform(-1, 1, (len(box.axes), 2 * comb(len(box.axes) + 2, 2)))
    offsets = np.hstack([np.zeros((len(box.axes), 1)), offsets, -offsets])
    wide = _on_wide_axes(bellman)
    first = Local(bowl(bellman), _around(wide.box, box.centre(1, sectors), offsets))
    found = _iterated(wide, first, offsets, 1.0, powers=False)
    if any(axis.warp for axis in box.own):
        found = _with_powers(wide, first, found, offsets)
    return (
        found
        if bellman.model.coupled
        else _polished(bellman, wide, _in_other_axes(bellman, first, found, offsets), offsets)
    )
