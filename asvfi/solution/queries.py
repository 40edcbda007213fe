"""States as users give them, one keyword each, turned into a checked batch."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.horizon import Tube
from asvfi.errors import InputError
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, Equations, States
from asvfi.solver.starts import at_start
from asvfi.value.schedule import periods_of

_ROUNDING = 1e-9


def _on_levels(name: str, values: Array, levels: Array, room: float) -> Array:
    """A chain's values, which must be among its levels but for rounding."""
    nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
    if (off := np.abs(values - nearest) > room).any():
        listed = ", ".join(f"{level:.10g}" for level in levels)
        raise InputError(f"{name} is a chain with the values {listed}, and {values[off][0]:.10g} is none of them")
    return nearest


def named_states(model: Equations, box: Box, given: Mapping[str, Any]) -> States:
    """Every state must be given. A little outside the `box` is a warning, and far outside an error."""
    sectors = model.sectors
    if set(given) != set(names := model.states + model.shared):
        raise InputError(f"expected the states {', '.join(names)}, and got {', '.join(given) or 'none'}")
    columns = []
    for name in names:
        try:
            values, width = np.asarray(given[name], float), 1 if model.is_shared(name) else sectors
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be numbers: {error}") from None
        shaped = values[:, None] if values.ndim == 1 and width == 1 else np.atleast_2d(values)
        if model.is_shared(name) and shaped.shape[1:] == (sectors,) and not np.ptp(shaped, axis=1).any():
            shaped = shaped[:, :1]
        if values.ndim and shaped.shape[1:] != (width,):
            expected = "(points,)" if model.is_shared(name) else f"(points, {sectors})"
            raise InputError(f"{name} must have shape {expected}, and has {values.shape}")
        if not np.isfinite(shaped).all():
            raise InputError(f"{name} holds a NaN or an infinity")
        columns.append(shaped)
    if len(lengths := {len(column) for column in columns} - {1}) > 1:
        raise InputError(f"the states have different numbers of points: {sorted(lengths)}")
    points = max(lengths, default=1)
    states = States(np.empty((points, len(model.states), sectors)), np.empty((points, len(model.shared))))
    for target, column in zip(states.columns(), columns, strict=True):
        target[:] = column
    for name, axis, column in zip(names, box.axes, states.columns(), strict=True):
        if name == PERIOD and not np.isin(column, axis.levels).all():
            wrong = column[~np.isin(column, axis.levels)][0]
            raise InputError(f"period must be a whole number from 0 to {len(axis.levels) - 1}, and not {wrong:g}")
        if axis.levels:
            column[:] = _on_levels(name, column, np.array(axis.levels), _ROUNDING * (axis.high - axis.low))
    parts = [(box, states, "")]
    if isinstance(box, Tube):
        parts = [(box.at(period), states[rows], f" in period {period}") for period, rows in periods_of(states.shared)]
    complaints = [_outside(names, *part) for part in parts if points]
    for name in names:
        for complaint in [found[name] for found in complaints if name in found][:1]:
            warnings.warn(complaint, stacklevel=4)
    return states


def _outside(names: list[str], box: Box, states: States, when: str) -> dict[str, str]:
    """A warning for each state that lies a little outside the box."""
    found = {}
    for name, axis, column in zip(names, box.axes, states.columns(), strict=True):
        room = _ROUNDING * (axis.high - axis.low)
        if column.min() < axis.low - room or column.max() > axis.high + room:
            trained = f"[{axis.low:.4g}, {axis.high:.4g}], where the model was solved{when}"
            if column.min() < axis.at(-2.0) or column.max() > axis.at(2.0):
                raise InputError(f"{name} runs from {column.min():.4g} to {column.max():.4g}, far outside {trained}")
            found[name] = f"{name} leaves {trained}: the result is extrapolated"
    return found


def start_states(model: Equations, box: Box, given: Mapping[str, Any]) -> States:
    """A state that is left out starts at its declared start, or else in the middle of its range, and in period 0."""
    centre = at_start(model, Box.declared(model).centre(1, model.sectors))
    defaults = dict(zip(model.states + model.shared, [*centre.own[0, :, 0], *centre.shared[0]], strict=True))
    return named_states(model, box, {**defaults, **given})
