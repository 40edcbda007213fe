"""The values of a shock at which a transition jumps or kinks, so that each piece can be integrated by its own rule."""

import numpy as np

from asvfi.errors import InputError
from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import AGGREGATES, Field, Tree, branches, evaluate, rewritten, symbols_in
from asvfi.models.kinks import probe

WIDEST_SHOCK = 9.0
"""Standard deviations beyond which a shock has no weight in double precision."""
MOST_BREAKS = 64
_GRID = 3601
_BISECTIONS = 50
_CONTINUOUS = 1e-9
"""Branches that meet to within this share of their size make a kink and not a jump."""


def _crossings(condition: Tree, shock: str, values: dict[str, Field]) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of the shock at which a condition changes. Other `values` are numbers or rows."""
    grid = np.linspace(-WIDEST_SHOCK, WIDEST_SHOCK, _GRID)
    taken = evaluate(condition, values | {shock: grid[:, None]}) != 0
    place, column = np.nonzero(taken[1:] != taken[:-1])
    chosen = {name: value[column] if np.ndim(value) else value for name, value in values.items()}
    low, high = grid[place], grid[place + 1]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        same = (evaluate(condition, chosen | {shock: middle}) != 0) == taken[place, column]
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    return column, high


def _jumps(model: CalibratedModel, branching: Tree, shock: str) -> bool:
    """Whether the branches differ where the shock moves the condition from one to the other."""
    values: dict[str, Field] = {name: np.ravel(value) for name, value in probe(model).items()}
    values |= {name: values[name][0] for name in model.parameters}
    branching = rewritten(
        branching, lambda part: part[-1] if isinstance(part, list) and part[0] in AGGREGATES else part
    )
    values |= dict.fromkeys(model.shocks + model.common_shocks, 0.0)
    column, at = _crossings(branching[1], shock, values)
    there = {name: value[column] if np.ndim(value) else value for name, value in values.items()} | {shock: at}
    then, otherwise = (evaluate(branch, there) for branch in branching[2:])
    return bool(np.any(np.abs(then - otherwise) > _CONTINUOUS * (1 + np.abs(then) + np.abs(otherwise))) and len(at))


def shock_breaks(model: CalibratedModel) -> dict[str, tuple[float, ...]]:
    """Each normal shock's breaks. A jump that moves with the states, the controls or another shock is refused."""
    found: dict[str, set[float]] = {
        name: set() for name in model.shocks + model.common_shocks if name not in model.distributions
    }
    for state, tree in model.transition.items():
        for branching in (part for part in branches(tree) if part[0] == "where"):
            names = symbols_in(branching[1])
            for shock in sorted(names & set(found)):
                if not (others := sorted(names - {shock, *model.parameters})):
                    values = {name: np.asarray(model.parameters[name]) for name in names - {shock}}
                    found[shock].update(np.round(_crossings(branching[1], shock, values)[1], 12).tolist())
                elif _jumps(model, branching, shock):
                    raise InputError(
                        f"the transition of {state!r} jumps at a value of the shock {shock!r} that depends on "
                        f"{others[0]!r}, which cannot be integrated accurately. Compare the shock with numbers and "
                        "parameters alone, or smooth the jump, for instance with tanh"
                    )
    for shock, breaks in found.items():
        if len(breaks) > MOST_BREAKS:
            raise InputError(f"the transitions break at {len(breaks)} values of {shock!r}; the limit is {MOST_BREAKS}")
    return {shock: tuple(sorted(breaks)) for shock, breaks in found.items()}
