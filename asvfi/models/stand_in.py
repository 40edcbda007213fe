"""A smaller economy that stands in for one with very many alike sectors.

The value a sector of such an economy depends on how its sectors' states are distributed, and not on their number. That
enters only through `total`, which is a fixed multiple of `mean`, and through what own shocks leave of a spread in the
means. So a few sectors, each of which stands for many, have the same value function.
"""

from asvfi.models.equations import Equations

SECTORS = 100
"""So many show every distribution that the value function's means can tell apart."""


def are_alike(model: Equations) -> bool:
    """Whether nothing tells the sectors apart. With a horizon each period has a function, and none stands in."""
    declared = model.declaration
    return not (declared.horizon or declared.matrices or any(value.ndim for value in model.parameters.values()))


def stand_in(model: Equations) -> Equations:
    """The model itself, unless it has more than `SECTORS` alike ones."""
    if model.sectors <= SECTORS or not are_alike(model):
        return model
    return Equations(model.declaration.model_copy(update={"sectors": SECTORS, "stands_for": model.sectors}))
