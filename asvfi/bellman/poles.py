"""Where a controlled state's marginal value is infinite. Its coordinate starts as the log of the distance from there.

That is zero if the model is singular there. Else it may be a natural limit, as on borrowing: the furthest value at
which the state can be kept, and only by taking a control to a singular bound, or the reward to an edge of its domain.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy.optimize import linprog

from asvfi.bellman.bounds import Bound, finite_parts
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.value.axis import Axis

AFFINE = 1e-8
"""A limit counts if the model's equations hold there as their linear forms do, to this share of their size."""
MARGIN = 1e-3
"""It is natural if it moves, or is lost, once the singular conditions must hold with this share to spare."""


def singular_at_zero(model: Equations, place: int, centre: States, guess: Callable[[States], Array]) -> bool:
    zero = States(centre.own.copy(), centre.shared)
    zero.own[:, place] = 0.0
    return bool((finite_parts(model, centre, guess(centre)) & ~finite_parts(model, zero, guess(zero))).any())


def _conditions(model: Equations, bounds: list[Bound], place: int, states: States, unknowns: Array) -> Array:
    """(points, rows): the state's change, the room to each bound, each edge, and the constraints, of one sector."""
    values = model.named(states, unknowns, np.zeros((len(states), len(model.inequality))))
    (_, gradient, _, terms), limits = model.period(values), model.bounds(values)
    rows = [model.advance(states, unknowns).own[:, place] - states.own[:, place]]
    rows += [bound.outwards * (limits[bound.side][bound.unknown] - unknowns[:, bound.unknown]) for bound in bounds]
    rows += [edge * np.sign(edge[:1]) for edge in model.edges(values)]
    rows += [gradient[multiplier] for multiplier in model.multipliers] + [term for term, _ in terms]
    return stack(rows, len(states), model.sectors)[:, :, 0]


def natural_limit(
    model: Equations, bounds: list[Bound], place: int, axis: Axis, centre: States, guess: Array
) -> float | None:
    """The limit beyond either end of the axis, by a linear programme, with the other states at the `centre`.

    It is sought only where each sector is on its own, all are alike, and there is no horizon. Shocks are left out.
    """
    bounds = [bound for bound in bounds if bound.unknown < model.primal]
    alone = not (model.coupled or model.linked or len(model.sector_traits()) or model.declaration.horizon)
    singular = [bound.singular for bound in bounds] + [True] * len(model.edges(model.named(centre, guess)))
    if not alone or not any(singular):
        return None

    def moved(steps: Array) -> Array:
        """The conditions after steps (points, 1 + primal) of the state and the unknowns. The first is none."""
        states, unknowns = centre[np.zeros(len(steps), int)], guess.repeat(len(steps), axis=0)
        states.own[:, place] += steps[:, :1]
        unknowns[:, : model.primal] += steps[:, 1:, None]
        return _conditions(model, bounds, place, states, unknowns)

    sizes = np.append(axis.high - axis.low, 1 + np.abs(guess[0, : model.primal, 0]))
    given, *others = moved(np.vstack([np.zeros_like(sizes), np.diag(sizes)]))
    slopes = (np.array(others) - given).T
    equal = ~np.array([True] * (1 + len(singular)) + [*model.multipliers.values(), *model.inequality])
    margins = MARGIN * np.abs(slopes).sum(axis=1) * np.pad(singular, (1, len(given) - 1 - len(singular)))
    for outwards in (-1, 1) if np.isfinite(slopes).all() else ():
        signs = np.append(-outwards, np.ones(len(given) - 1))
        left, right = -signs[:, None] * slopes, signs * given
        furthest = -outwards * np.eye(len(sizes))[0]
        found, apart = (
            linprog(furthest, left[~equal], side[~equal], left[equal], side[equal], bounds=(None, None))
            for side in (right, right - margins)
        )
        if not found.success:
            continue
        there, tolerance = moved(np.outer([0, 1], found.x * sizes))[1], AFFINE * np.abs(slopes).sum(axis=1)
        limit = centre.own[0, place, 0] + found.x[0] * sizes[0]
        if (
            (np.abs(there - given - slopes @ found.x) <= tolerance).all()
            and not (apart.success and abs(apart.fun - found.fun) <= AFFINE)
            and (limit < axis.low if outwards < 0 else limit > axis.high)
        ):
            return float(limit)
    return None
