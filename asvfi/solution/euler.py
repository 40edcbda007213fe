"""Euler errors at states that a value function was not trained on, from the declared model alone.

For a control or an aggregate that moves a state, the Euler error is the gap between its marginal cost today and its
discounted marginal benefit tomorrow, over the larger of the two. Where the benefit changes sign between states, that
divisor is at least its root mean square. If the gap presses on a bound, the error is at most the control's relative
distance from it.

Tomorrow's marginal value comes from solving tomorrow's maximisation. The fit's own marginal value, integrated by a
finer rule than the solver's, serves as control variate, so that a few draws of the shocks suffice.
"""

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import by_period
from asvfi.bellman.lagrangian import expand, times, total
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import Shocks
from asvfi.models.equations import Array, States, stack
from asvfi.parallel import World
from asvfi.solver.lookahead import SMALLEST_SIZE
from asvfi.solver.nodes import checking_rungs
from asvfi.value.function import ValueFunction


def euler_errors(
    bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice, shocks: Shocks, pairs: int, world: World
) -> Array:
    """The largest error over the controls, (points, sectors), from `pairs` antithetic draws of the shocks.

    Each rank gives its own states and gets all ranks' errors. They are NaN where a maximisation failed.
    """
    model = bellman.model
    drawn = [shocks(pair) for pair in range(pairs)] if model.shocks or model.common_shocks else []
    drawn = [{name: sign * draw for name, draw in pair.items()} for pair in drawn for sign in (1, -1)] or [{}]
    terms, solved = np.full((len(states), 4, model.primal, model.sectors), np.nan), np.flatnonzero(choice.solved)
    with np.errstate(all="ignore"):
        for rows, now, ahead in by_period(bellman, fitted, states[solved]):
            finer = now.under(checking_rungs(now))
            for which in map(solved[rows].__getitem__, finer.batches(ahead, len(rows))):
                draws = [{name: draw[which] for name, draw in one.items()} for one in drawn]
                terms[which] = _terms(bellman, fitted, finer, ahead, states[which], choice[which], draws)
        gap, size, benefit, room = world.concatenate(terms).swapaxes(0, 1)
        if (known := np.isfinite(gap).all(axis=(1, 2))).any():
            passes_zero = benefit[known].min(axis=(0, 2)) * benefit[known].max(axis=(0, 2)) < 0
            size = np.maximum(size, (passes_zero * np.sqrt(np.mean(size[known] ** 2, axis=(0, 2))))[:, None])
            if model.declaration.horizon:  # or nothing that bends
                size = np.maximum(size, SMALLEST_SIZE * np.median(size[known], axis=0))
        moving = (benefit[known] != 0).any(axis=(0, 2))
        errors = np.minimum(np.where(gap == 0, 0, gap / size), room)[:, moving].max(axis=1, initial=0.0)
    return np.where(known[:, None], errors, np.nan)


def _terms(
    bellman: Bellman,
    fitted: ValueFunction,
    finer: Bellman,
    tomorrow: ValueFunction,
    states: States,
    choice: Choice,
    draws: list[dict[str, Array]],
) -> Array:
    """The gap, its divisor, one draw of the benefit, and the room to a bound: (points, 4, primal unknowns, sectors).

    With a horizon the states are of one period, whose operator is `finer`.
    """
    model, count = bellman.model, bellman.model.primal
    at = expand(model, tomorrow, finer.rule, states, choice.controls, choice.prices)
    gap = stack(at.gradient[:count], len(states), model.sectors)
    cost, size = np.abs(gap - stack(at.future[:count], len(states), model.sectors)), np.zeros_like(gap)
    benefit, share, first = np.zeros_like(gap), at.discount[:, None] / len(draws), None
    for shocks in draws:
        ahead = model.advance(states, choice.controls, shocks)
        if first is None:
            true = (first := bellman.tangent(fitted, ahead, choice)).choice.gradient
        else:
            true = bellman.choose(fitted, ahead, first.at(ahead)).gradient
        miss = true - fitted.gradient(ahead.own, ahead.shared)
        jets = model.transition_jets(model.named(states, choice.controls, shocks=shocks))
        for u in range(count):
            parts = [times(jet.slopes[u], true[:, s]) for s, jet in enumerate(jets)]
            gap[:, u] += share * total([times(jet.slopes[u], miss[:, s]) for s, jet in enumerate(jets)])
            size[:, u] += share * total(list(map(np.abs, parts)))
            benefit[:, u] = total(parts)
    tied = [u for u in model.tied_unknowns if u < count]
    for part in (gap, size, benefit):
        part[:, tied] = part[:, tied].mean(axis=2, keepdims=True)
    limits, room = finer.limits(states), np.full_like(gap, np.inf)
    # A control such as utilisation has no cost today, and at its optimum no benefit. Nor have many near a horizon.
    bending = stack([at.hessian[u][u] for u in range(count)], len(states), model.sectors)
    size = np.maximum(size, SMALLEST_SIZE * np.abs(bending) * limits.sizes(choice.controls)[:, :count])
    for bound, limit in limits.limits.items():
        if (u := bound.unknown) < count:
            distance = np.abs(choice.controls[:, u] - limit) / (np.abs(choice.controls[:, u]) + bellman.scale[u])
            pressed = (bound.outwards * gap[:, u] > 0) & (limits.touching(choice.controls) | (not bound.singular))
            room[:, u] = np.where(pressed, distance, room[:, u])
    return np.stack([np.abs(gap), np.maximum(cost, size), benefit, room], axis=1)


def value_errors(residuals: Array, discounts: Array, ending: bool) -> Array:
    """True less fitted value at the start of each path, from Bellman residuals and discounts, (periods, paths).

    Unless the paths are `ending` at a horizon, their last residuals go on for ever.
    """
    weights = np.cumprod(np.vstack([np.ones(discounts.shape[1]), discounts]), axis=0)
    later = 0.0 if ending else residuals[-max(1, len(residuals) // 8) :].mean(axis=0) / (1 - discounts[-1])
    return (weights[:-1] * residuals).sum(axis=0) + weights[-1] * later
