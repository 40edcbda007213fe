"""A few small views of a candidate, stored so that the report needs no solver."""

import numpy as np

from asvfi.bellman.operator import Bellman, Choice
from asvfi.models.equations import Array, States
from asvfi.solution.bands import Bands
from asvfi.solver.checkpoints import Variables
from asvfi.value.function import ValueFunction

GRID = np.linspace(-1, 1, 17)


def curves(
    bellman: Bellman,
    fitted: ValueFunction,
    draws: Array,
    bands: Bands,
    fresh: States,
    choice: Choice,
    visited: States,
    chosen: Choice,
    periods: int,
) -> Variables:
    """`choice` was made at the `fresh` states, and `chosen` along the paths, which are `periods` long."""
    model, basis = bellman.model, fitted.basis
    sectors = model.sectors
    with np.errstate(all="ignore"):
        fields = model.fields(visited, chosen.controls)
    means = np.array([field.reshape(len(visited), -1).mean(axis=1) for field in fields.values()])
    features = basis.contributions(fresh.own, 4).mean(axis=2)
    return {
        **_slices(bellman, fitted, draws, bands),
        **_feature_shapes(bellman, fitted),
        "summary_feature": (("point", "direction"), features),
        "summary_value": (("point",), choice.value / sectors),
        "series": (("series",), np.array(list(fields), str)),
        "path_mean": (("series", "path", "period"), means.reshape(len(fields), -1, periods)),
    }


def _slices(bellman: Bellman, fitted: ValueFunction, draws: Array, bands: Bands) -> Variables:
    """Value per sector and mean controls as one state moves in all sectors together, the others held mid-range."""
    model, axes = bellman.model, bellman.box.own + bellman.box.shared
    states = bellman.box.centre(len(axes) * len(GRID), model.sectors)
    grid = np.array([axis.at(GRID) for axis in axes])
    for place, column in enumerate(states.columns()):
        column[place * len(GRID) : (place + 1) * len(GRID)] = grid[place, :, None]
    choice = bellman.choose(fitted, states)
    others = [other.controls - choice.controls for other in bands.other_choices(bellman, fitted, draws, states, choice)]
    along, shape, count = ("axis", "step"), grid.shape, len(model.controls)
    return {
        "axis": (("axis",), np.array(model.states + model.shared, str)),
        "slice_state": (along, grid),
        "slice_value": (along, fitted.predict(states.own, states.shared).reshape(shape) / model.sectors),
        "slice_value_std": (along, bands.of_value(fitted, draws, states).reshape(shape) / model.sectors),
        "slice_control": ((*along, "control"), choice.controls[:, :count].mean(axis=2).reshape(*shape, -1)),
        "slice_control_std": (
            (*along, "control"),
            np.sqrt(np.mean(np.square(others), axis=(0, 3)))[:, :count].reshape(*shape, -1),
        ),
    }


def _feature_shapes(bellman: Bellman, fitted: ValueFunction) -> Variables:
    """Each leading feature's function h of one own state, the others mid-range, and its weight on each sector."""
    model, basis = bellman.model, fitted.basis
    shapes = []
    for place, axis in enumerate(bellman.box.own):
        states = bellman.box.centre(len(GRID), model.sectors)
        states.own[:, place] = axis.at(GRID)[:, None]
        shapes.append(basis.contributions(states.own, 4))
    by_sector = np.array(shapes)  # (own states, steps, features, sectors)
    by_sector -= by_sector[:, len(GRID) // 2, None]
    return {
        "feature_shape": (("direction", "own_state", "step"), by_sector.mean(axis=3).transpose(2, 0, 1)),
        "feature_weight": (("direction", "own_state", "sector"), (by_sector[:, -1] - by_sector[:, 0]).swapaxes(0, 1)),
    }
