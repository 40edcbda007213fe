"""Errors of a value function at states that it was not trained on, from the declared model alone.

The Euler error of a control that moves a state is the gap between its marginal cost today and its discounted marginal
benefit tomorrow, over the larger of the two. Tomorrow's marginal value comes from solving tomorrow's maximisation, not
from the fit. The fit's own marginal value, whose expectation is known, serves as control variate, so that
a few draws of the shocks suffice. A control counts as right where only its bound keeps it from closing the gap.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.bounds import Limits
from asvfi.bellman.lagrangian import expand, times, total
from asvfi.bellman.operator import Bellman, Choice
from asvfi.bellman.paths import Shocks
from asvfi.bellman.quadrature import Quadrature
from asvfi.models.equations import Array, States, stack
from asvfi.models.expressions import is_zero
from asvfi.value.function import ValueFunction


@dataclass(frozen=True)
class Errors:
    """`euler` is (points, sectors), the largest over the controls. `bellman` is (points,): TV - V, per sector.

    Both are NaN where a maximisation failed.
    """

    euler: Array
    bellman: Array


def measure(
    bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice, shocks: Shocks, pairs: int
) -> Errors:
    """The errors at states whose choices are known, with `pairs` antithetic draws of the shocks."""
    model = bellman.model
    drawn = [shocks(pair) for pair in range(pairs)] if model.shocks or model.common_shocks else []
    drawn = [{name: sign * draw for name, draw in pair.items()} for pair in drawn for sign in (1, -1)] or [{}]
    finer = Quadrature.of(model, bellman.nodes + 2)
    euler, residual = np.full((len(states), model.sectors), np.nan), np.full(len(states), np.nan)
    solved = np.flatnonzero(choice.solved)
    with np.errstate(all="ignore"):
        for part in bellman.batches(fitted, len(solved)):
            which = solved[part]
            draws = [{name: draw[which] for name, draw in one.items()} for one in drawn]
            euler[which] = _euler(bellman, fitted, finer, states[which], choice[which], draws)
            residual[which] = choice.value[which] - fitted.predict(states.own[which], states.shared[which])
    return Errors(euler, residual / model.sectors)


def _euler(
    bellman: Bellman,
    fitted: ValueFunction,
    rule: Quadrature,
    states: States,
    choice: Choice,
    draws: list[dict[str, Array]],
) -> Array:
    model, count = bellman.model, len(bellman.model.controls)
    at = expand(model, fitted, rule, states, choice.controls, choice.prices)
    gap = stack(at.gradient[:count], len(states), model.sectors)
    cost = np.abs(gap - stack(at.future[:count], len(states), model.sectors))
    benefit, share = np.zeros_like(gap), at.discount[:, None] / len(draws)
    for shocks in draws:
        ahead = model.advance(states, choice.controls, shocks)
        true = bellman.choose(fitted, ahead, choice).gradient
        miss = true - fitted.gradient(ahead.own, ahead.shared)
        jets = model.transition_jets(model.named(states, choice.controls) | shocks)
        for u in range(count):
            gap[:, u] += share * total([times(jet.slopes[u], miss[:, s]) for s, jet in enumerate(jets)])
            benefit[:, u] += share * total([np.abs(times(jet.slopes[u], true[:, s])) for s, jet in enumerate(jets)])
    moving = [u for u in range(count) if not all(is_zero(jet.slopes[u]) for jet in jets)]
    # Where both sides pass through zero, the curvature gives the scale.
    curvature = stack([at.hessian[u][u] for u in range(count)], len(states), model.sectors)
    scale = np.maximum(np.where(cost > 0.5 * benefit, cost, benefit), 0.2 * np.abs(curvature) * bellman.scale[:, None])
    error = np.abs(gap) / scale
    for bound, limit in Limits(model, bellman.bounds, states).limits.items():
        u = bound.control
        room = np.abs(choice.controls[:, u] - limit) * 0.05 / bellman.scale[u]
        blocked = bound.reachable & ((2 * bound.side - 1) * gap[:, u] > 0)
        error[:, u] = np.where(blocked, np.minimum(error[:, u], room), error[:, u])
    return error[:, moving].max(axis=1, initial=0.0)


def value_errors(residuals: Array, discounts: Array) -> Array:
    """True less fitted value at the start of each path, from Bellman residuals and discounts, (periods, paths)."""
    weights = np.cumprod(np.vstack([np.ones(discounts.shape[1]), discounts]), axis=0)
    later = residuals[-max(1, len(residuals) // 8) :].mean(axis=0) / (1 - discounts[-1])
    return (weights[:-1] * residuals).sum(axis=0) + weights[-1] * later
