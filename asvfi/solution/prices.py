"""Shadow prices: what one more unit of room in each constraint adds to the value, in the units of the reward."""

import numpy as np

from asvfi.bellman.bounds import Bound
from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import by_period
from asvfi.bellman.lagrangian import expand
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States, stack
from asvfi.value.function import ValueFunction

_ON_BOUND, _NEGLIGIBLE, _TINY = 1e-9, 1e-9, 1e-100


def binding(bellman: Bellman, states: States, controls: Array) -> Array:
    """-1 where an unknown (points, unknowns, sectors) is on its lower bound, and 1 where it is on its upper one."""
    sides = np.zeros(controls.shape, np.int8)
    for bound, limit in bellman.limits(states).limits.items():
        if not bound.singular:
            near = np.abs(controls[:, bound.unknown] - limit) <= _ON_BOUND * bellman.scale[bound.unknown]
            sides[:, bound.unknown][near] = bound.outwards
    return sides


def relative_errors(choice: Choice, exact: Choice) -> Array:
    """Each state's largest error of a control or a price, relative to it or to its mean size if that is more."""
    both, worst = choice.solved & exact.solved, np.full(len(exact.solved), np.inf)
    worst[both] = 0.0
    for found, true in ((choice.controls, exact.controls), (choice.prices[:, :, None], exact.prices[:, :, None])):
        if (size := np.abs(true[both])).size:
            size = np.maximum(size, size.mean(axis=(0, 2), keepdims=True))
            errors = np.abs(found[both] - true[both]) / (size + _NEGLIGIBLE * size.max() + _TINY)
            worst[both] = np.maximum(worst[both], errors.max(axis=(1, 2)))
    return worst


def _priced_bounds(bellman: Bellman) -> dict[str, Bound]:
    """A bound at which the model is singular never binds."""
    names = bellman.model.controls
    return {
        f"{names[bound.unknown]}_{('lower', 'upper')[bound.side]}_price": bound
        for bound in bellman.bounds
        if bound.unknown < len(names) and not bound.singular
    }


def price_names(bellman: Bellman) -> dict[str, bool]:
    """Each price, and whether it has a value for each sector."""
    model = bellman.model
    found = {f"coupling_price_{n + 1}": False for n in range(len(model.declaration.coupling))}
    found |= {f"constraint_price_{n + 1}": place not in model.tied for n, place in enumerate(model.multipliers)}
    return found | {name: not model.is_shared(model.controls[b.unknown]) for name, b in _priced_bounds(bellman).items()}


def shadow_prices(bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice) -> dict[str, Array]:
    """By name: (points, sectors), or (points,) for a constraint on the whole economy, whose copies' prices add up."""
    model = bellman.model
    found = [*choice.prices.T[: len(model.declaration.coupling), :, None]]
    found += [choice.controls[:, place] for place in model.multipliers]
    if bounds := _priced_bounds(bellman).values():
        count, sides = len(model.controls), binding(bellman, states, choice.controls)
        slopes, held = np.zeros(sides[:, :count].shape), np.flatnonzero(sides[:, :count].any(axis=(1, 2)))
        for rows, now, ahead in by_period(bellman, fitted, states[held]):
            for which in map(held[rows].__getitem__, now.batches(ahead, len(rows))):
                with np.errstate(all="ignore"):
                    at = expand(model, ahead, now.rule, states[which], choice.controls[which], choice.prices[which])
                slopes[which] = stack(at.gradient[:count], len(which), model.sectors) * (sides[which, :count] != 0)
        found += [np.maximum(bound.outwards * slopes[:, bound.unknown], 0) for bound in bounds]
    named = zip(price_names(bellman).items(), found, strict=True)
    return {name: values if by_sector else values.sum(axis=1) for (name, by_sector), values in named}
