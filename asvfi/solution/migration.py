"""Stored solutions, brought to the current format or to another model."""

import numpy as np
import xarray as xr

from asvfi.errors import InputError
from asvfi.models.equations import Equations
from asvfi.solver import checkpoints
from asvfi.solver.nodes import with_enough_nodes
from asvfi.solver.rounds import NODE_TOLERANCE
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import read_value


def migrated(solution: xr.Dataset) -> xr.Dataset:
    """Format 1 has no powers, no policy error and no quadrature, which is chosen here by its measured error."""
    if solution.attrs.get("format_version") != 1:
        return solution
    added = dict.fromkeys(["policy_error", "policy_error_max"], np.nan) | {"extended_periods": 0}
    powers = ("own_state", "within_below_above"), np.zeros((solution.sizes["own_state"], 3))
    solution = solution.assign(added).assign(state_powers=powers)
    bellman, fitted = (
        checkpoints.declared_operator(solution.attrs["declaration"]),
        read_value(solution),
    )
    bellman = with_enough_nodes(
        bellman, fitted, max(NODE_TOLERANCE, float(solution["euler_mean"])), np.random.default_rng(0)
    )
    names = " ".join([solution.attrs["verdict"], *added])
    return solution.assign(checkpoints.of_operator(bellman)).assign_attrs(verdict=names, format_version=2)


def warm_start(model: Equations, stored: xr.Dataset) -> ValueFunction:
    """A stored solution's value function for this model, stretched over its sectors if their number differs."""
    if "verdict" not in stored.attrs:
        raise InputError("warm_start must be the solution.nc of a solved model")
    if model.declaration.horizon:
        raise InputError("warm_start cannot be used with a horizon: backward induction starts from the terminal value")
    stored = migrated(stored)
    theirs = [*stored["own_state"].values, "|", *stored["shared_state"].values]
    if theirs != [*model.states, "|", *model.shared]:
        names = ", ".join(name for name in theirs if name != "|")
        raise InputError(
            f"warm_start has the states {names}, and this model has {', '.join(model.states + model.shared)}"
        )
    sectors = stored.sizes["sector"]
    if sectors != model.sectors and (stored.attrs["method"] != "lifted" or "controlled" in stored):
        raise InputError(f"warm_start has {sectors} sectors: only a lifted one without links starts another size")
    return read_value(checkpoints.stretched(stored, model.sectors))
