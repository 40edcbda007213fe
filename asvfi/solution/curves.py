"""A few small views of a candidate, stored so that the report needs no solver."""

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import Tube
from asvfi.bellman.operator import Bellman
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, Equations, States
from asvfi.solution.bands import Bands
from asvfi.solver.checkpoints import Variables
from asvfi.solver.design import doubts
from asvfi.solver.lookahead import Lookahead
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
    """`choice` was made at the `fresh` states, and `chosen` along the paths, which are `periods` long.

    With a horizon, the views of the value and the policy are those of period 0.
    """
    model, basis, sectors = bellman.model, fitted.basis, bellman.model.sectors
    box = bellman.box.at(0) if isinstance(bellman.box, Tube) else bellman.box
    if model.declaration.horizon:
        fresh = draw_states(model, box, len(fresh), np.random.default_rng(0))
        choice = bellman.choose(fitted, fresh)
    with np.errstate(all="ignore"):
        fields = model.fields(visited, chosen.controls)
    means = np.array([field.reshape(len(visited), -1).mean(axis=1) for field in fields.values()])
    features = basis.contributions(fresh.own, 4).mean(axis=2)
    return {
        **_slices(bellman, box, fitted, draws, bands),
        **_feature_shapes(model, box, fitted),
        "summary_feature": (("point", "direction"), features),
        "summary_value": (("point",), choice.value / sectors),
        "series": (("series",), np.array(list(fields), str)),
        "path_mean": (("series", "path", "period"), means.reshape(len(fields), -1, periods)),
    }


def over_periods(fitted: ValueFunction, ahead: Lookahead) -> Variables:
    """The policy's error in each period, and the mean relative Bellman residual of the gradient along the paths."""
    residuals = doubts(fitted, ahead.visited, ahead.chosen).reshape(-1, ahead.periods)
    mean = np.nansum(residuals, axis=0) / np.isfinite(residuals).sum(axis=0)
    return {"period_policy_error": (("period", "control"), ahead.by_period), "period_residual": (("period",), mean)}


def _slices(bellman: Bellman, box: Box, fitted: ValueFunction, draws: Array, bands: Bands) -> Variables:
    """Value per sector and mean controls as one state moves in all sectors together, the others held mid-range."""
    model, names = bellman.model, bellman.model.states + bellman.model.shared
    places = [place for place, name in enumerate(names) if name != PERIOD]
    states, grid = box.centre(len(places) * len(GRID), model.sectors), np.array([box.axes[n].at(GRID) for n in places])
    for row, place in enumerate(places):
        states.columns()[place][row * len(GRID) : (row + 1) * len(GRID)] = grid[row, :, None]
    choice = bellman.choose(fitted, states)
    others = [other.controls - choice.controls for other in bands.other_choices(bellman, fitted, draws, states, choice)]
    along, shape, count = ("axis", "step"), grid.shape, len(model.controls)
    return {
        "axis": (("axis",), np.array(names, str)[places]),
        "slice_state": (along, grid),
        "slice_value": (along, fitted.predict(states.own, states.shared).reshape(shape) / model.sectors),
        "slice_value_std": (along, bands.of_value(fitted, draws, states).reshape(shape) / model.sectors),
        "slice_control": ((*along, "control"), choice.controls[:, :count].mean(axis=2).reshape(*shape, -1)),
        "slice_control_std": (
            (*along, "control"),
            np.sqrt(np.mean(np.square(others), axis=(0, 3)))[:, :count].reshape(*shape, -1),
        ),
    }


def _feature_shapes(model: Equations, box: Box, fitted: ValueFunction) -> Variables:
    """Each leading feature's function h of one own state, the others mid-range, and its weight on each sector."""
    basis, shapes = fitted.basis, []
    for place, axis in enumerate(box.own):
        states = box.centre(len(GRID), model.sectors)
        states.own[:, place] = axis.at(GRID)[:, None]
        shapes.append(basis.contributions(states.own, 4))
    by_sector = np.array(shapes)  # (own states, steps, features, sectors)
    by_sector -= by_sector[:, len(GRID) // 2, None]
    return {
        "feature_shape": (("direction", "own_state", "step"), by_sector.mean(axis=3).transpose(2, 0, 1)),
        "feature_weight": (("direction", "own_state", "sector"), (by_sector[:, -1] - by_sector[:, 0]).swapaxes(0, 1)),
    }
