"""Why a maximisation failed, in the model's own words."""

from itertools import product

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import by_period
from asvfi.bellman.lagrangian import expand
from asvfi.bellman.newton import constrained_step
from asvfi.bellman.operator import TOLERANCE, Bellman
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.expressions import Field
from asvfi.value.function import ValueFunction
from asvfi.value.terminal import Terminal

_TRIED = 8
_LARGE_SHOCK = 3.0
_NUDGE, _RISE = 1e-3, 0.03
"""A marginal value rises if a nudge by the first share of the range shows a gain of the second over all of it."""
_NEWTON_STEPS = 30
_RUNAWAY = 1e6
"""A control this many times its first size has no maximum."""


def describe(model: Equations, states: States, bad: Array) -> str:
    """The first state that is `bad` (points, sectors), by name."""
    point, sector = np.argwhere(bad)[0]
    values = [column[point, min(sector, column.shape[1] - 1)] for column in states.columns()]
    where = ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.states + model.shared, values, strict=True))
    return where + (f" in sector {sector + 1}" if model.sectors > 1 else "")


def undefined_parts(bellman: Bellman, states: States) -> dict[str, Array]:
    """Where (points, sectors) each part of the model is not finite under the guess, for those parts that are not."""
    model = bellman.model
    with np.errstate(all="ignore"):
        values = model.named(states, bellman.guess(states), np.ones((len(states), len(model.inequality))))
        reward, slopes, _, coupling = model.period(values)
        parts = {"the reward": [reward]} | {f"coupling constraint {n + 1}": [c[0]] for n, c in enumerate(coupling)}
        parts["a derivative of the reward or the constraints"] = slopes
        moves = zip(model.states + model.shared, model.transition(values), strict=True)
        parts |= {f"the transition of {name!r}": [move] for name, move in moves}
    bad: dict[str, Field] = {
        part: ~np.isfinite(stack(fields, len(states), model.sectors)).all(axis=1) for part, fields in parts.items()
    }
    return {part: where for part, where in bad.items() if where.any()}


def _harmful_shock(bellman: Bellman, states: States) -> str:
    """A shock that carries the first state to where the model is undefined, if there is one."""
    model, first = bellman.model, states[:1]
    with np.errstate(all="ignore"):
        guess = bellman.guess(first)
        if undefined_parts(bellman, model.advance(first, guess)):
            return ""
        for name, sign in product(model.shocks + model.common_shocks, (-1, 1)):
            ahead = model.advance(first, guess, {name: np.full((1, 1), sign * _LARGE_SHOCK)})
            for part, bad in undefined_parts(bellman, ahead).items():
                return (
                    f"the shock {name!r} is too large for the model's domain: {_LARGE_SHOCK:g} standard deviations "
                    f"lead to {describe(model, ahead, bad)}, where {part} is not finite. Use a smaller shock, or "
                    "one that multiplies the state"
                )
    return ""


def convex_state(bellman: Bellman, fitted: ValueFunction, states: States) -> str | None:
    """A controlled state along which the marginal value rises at most of these states, if there is one."""
    before = fitted.gradient(states.own, states.shared)
    for place in bellman.model.controlled:
        axis, own = bellman.box.own[place], states.own.copy()
        own[:, place] += _NUDGE * (axis.high - axis.low)
        rise = (fitted.gradient(own, states.shared) - before)[:, place]
        if np.mean(rise > _NUDGE * _RISE * np.abs(before[:, place])) > 0.5:
            return bellman.model.states[place]
    return None


def failure_cause(bellman: Bellman, fitted: ValueFunction, states: States) -> tuple[str, str]:
    """One of these states, at all of which the maximisation fails, and the likeliest cause there with its remedy."""
    rows, bellman, fitted = next(by_period(bellman, fitted, states))
    model, states = bellman.model, states[rows[:_TRIED]]
    for part, bad in undefined_parts(bellman, states).items():
        where = describe(model, states, bad)
        if bellman.box.outside(states[bad.any(axis=1)][:1])[0]:
            return where, (
                f"{part} is not finite. Shocks or the policy lead there from the declared ranges: use a smaller shock, "
                "one that multiplies the state, or a range further from where the model is undefined"
            )
        return (
            where,
            f"{part} is not finite under the guess. Narrow the ranges to states at which some choice is feasible",
        )
    if isinstance(fitted, Terminal):
        with np.errstate(all="ignore"):
            last = model.advance(states, bellman.guess(states))
            if (bad := ~np.isfinite(fitted.predict(last.own, last.shared))[:, None]).any():
                return describe(model, states, bad), (
                    f"the guess leads to {describe(model, last, bad)}, where the terminal value is not finite. "
                    "Give a guess, or bounds, that leave something for it"
                )
    if shock := _harmful_shock(bellman, states):
        return describe(model, states, np.ones((1, 1), bool)), shock
    with np.errstate(all="ignore"):
        limits, (controls, prices) = bellman.limits(states), bellman.start(fitted, states, None)
        first, convex = limits.sizes(controls), np.zeros(len(states), bool)
        for _ in range(_NEWTON_STEPS):
            at, size = expand(model, fitted, bellman.rule, states, controls, prices), limits.sizes(controls)
            newton = constrained_step(at, limits.room(controls, at), size, TOLERANCE)[0]
            convex |= ~newton.concave
            share = np.nan_to_num(np.minimum(1, 1 / (np.abs(newton.controls) / size).max(axis=(1, 2))))
            controls = limits.clip(controls + share[:, None, None] * np.nan_to_num(newton.controls), controls)
            prices = prices + share[:, None] * np.nan_to_num(newton.prices)
        infeasible, runaway = ~at.feasible(size, TOLERANCE**0.5), np.abs(controls) > _RUNAWAY * first
    if infeasible.any() and len(model.inequality):
        return describe(model, states, infeasible[:, None]), "no controls meet the bounds and the coupling constraints"
    if runaway.any():
        name = model.unknowns[np.argwhere(runaway)[0, 1]]
        return describe(
            model, states, np.asarray(runaway.any(axis=1))
        ), f"the reward has no maximum: {name!r} grows without end. Bound it, or check the reward's sign" + (
            ", or give a `terminal` value: this is the last period" * isinstance(fitted, Terminal)
        )
    if convex.any():
        return describe(model, states, convex[:, None]), "the problem is not concave in the controls"
    return describe(model, states, np.ones((1, 1), bool)), (
        "Newton's method found no maximum. Check that some choice is feasible there, and that the reward has no jump"
    )


def explain_failures(bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice, kind: str) -> str:
    """How many of the states failed, one of them, and why."""
    failed = ~choice.solved if not choice.solved.all() else choice.retried | ~choice.retried.any()
    where, cause = failure_cause(bellman, fitted, states[failed])
    return f"The maximisation failed at {failed.sum()} of {len(states)} {kind}, such as {where}. There {cause}."
