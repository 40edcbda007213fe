"""Maps of a function of two inputs: its contours and gradients, its surrogates, and their errors."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from asvfi.report.canvas import COLOURS, GREY, Key, Plate, Sheet, log10, powers_of_ten, short
from asvfi.report.study_figures import plate, warning
from asvfi.study.verdict import SURROGATES

_ARROWS = 60
_COLOUR_BAR = 0.75


def _panel(sheet: Sheet, result: xr.Dataset, note: str) -> Axes:
    first, second = (short(name) for name in result["input"].values)
    panel = sheet.panel(first, second, note)
    ends = result["grid_axis"].values[[0, -1]]
    panel.set(xlim=ends[:, 0], ylim=ends[:, 1])
    return panel


def _heat(panel: Axes, result: xr.Dataset, heights: np.ndarray, **options: Any) -> Any:
    """Draw `heights` (grid_first, grid_second), and return the axis of the colour bar."""
    mesh: ScalarMappable = panel.pcolormesh(*result["grid_axis"].values.T, heights.T, rasterized=True, **options)
    bar = panel.figure.colorbar(mesh, cax=panel.inset_axes((1.08, 0, 0.05, 1)))
    bar.ax.yaxis.set_offset_position("left")
    bar.ax.yaxis.OFFSETTEXTPAD = 7  # Clear of a tick at the very top.
    return bar.ax.yaxis


def contours(result: xr.Dataset) -> Plate:
    with_gradients = "gradient" in result
    key: Key = [("gradient", {"color": COLOURS[0]})] if with_gradients else []
    key.append(("first direction", {"color": COLOURS[1], "linewidth": 2}))
    sheet = Sheet(1, warning(result) + key)
    panel = _panel(sheet, result, "")
    axes, heights = result["grid_axis"].values, result["grid_y"].values
    panel.contour(*axes.T, heights.T, 8, colors=GREY, linewidths=0.7)
    panel.set_box_aspect(1)
    if with_gradients:
        # For each length of the square panel's sides, so that the arrows cross the contours at right angles.
        slopes = result["gradient"].values[:_ARROWS] * (axes[-1] - axes[0])
        slopes = slopes / (np.linalg.norm(slopes, axis=1).max() or 1.0)
        panel.quiver(*result["x"].values[:_ARROWS].T, *slopes.T, color=COLOURS[0], scale=9, width=0.006)
    along = np.linspace(-1, 1, len(axes))  # The grid is even in standard coordinates.
    steps = np.outer(along, _towards(result))
    panel.plot(*(np.interp(steps[:, k], along, axes[:, k]) for k in range(2)), color=COLOURS[1], linewidth=2)
    caption = (
        f"Contours of the function{', its gradient at some samples,' * with_gradients} and the first active direction "
        "through the centre."
    )
    return plate(result, "contours", "contours and direction", caption, sheet)


def _towards(result: xr.Dataset) -> np.ndarray:
    """The first direction in steps of the grid, scaled to reach its edge."""
    weights, axes = result["weight"].values[0], result["grid_axis"].values
    if result.attrs["coordinates_of_weights"] == "physical":
        weights = weights / (axes[-1] - axes[0])
    return weights / (np.abs(weights).max() or 1.0)


def surfaces(result: xr.Dataset) -> Plate:
    judged, truth = result.attrs["judged_surrogate"], result["grid_y"].values
    both = {"function": truth, SURROGATES[judged]: result["grid_prediction"].sel(surrogate=judged).values}
    limits = {"vmin": np.nanmin([*both.values()]), "vmax": np.nanmax([*both.values()])}
    sheet = Sheet(2, warning(result), right=_COLOUR_BAR)
    for note, heights in both.items():
        _heat(_panel(sheet, result, note), result, heights, **limits)
    caption = "The function beside the surrogate that the verdict judges, on one scale. White marks a run that failed."
    return plate(result, "surfaces", "function and surrogate", caption, sheet)


def error_maps(result: xr.Dataset) -> Plate:
    truth = result["grid_y"].values
    misses = log10(np.abs(result["grid_prediction"].values - truth), 1e-16 * (np.nanmax(np.abs(truth)) or 1.0))
    sheet = Sheet(len(misses), warning(result), right=_COLOUR_BAR)
    for kind, heights in zip(result["surrogate"].values, misses, strict=True):
        high = np.ceil(np.nanmax(heights))
        low = min(np.floor(np.nanquantile(heights, 0.02)), high - 1)
        panel = _panel(sheet, result, SURROGATES[kind])
        powers_of_ten(_heat(panel, result, heights, cmap="cividis", vmin=low, vmax=high))
    return plate(result, "errors", "error maps", "Absolute errors, each surrogate on its own scale.", sheet)
