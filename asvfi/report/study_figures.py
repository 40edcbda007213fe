"""The figures of one output of a study. Each takes that output's part of study.nc."""

from typing import Any

import numpy as np
import xarray as xr

from asvfi.report.canvas import (
    COLOURS,
    GREY,
    Key,
    Plate,
    Sheet,
    band,
    counts_on_log_axis,
    log10,
    pen,
    powers_of_ten,
    short,
    whole_numbers,
)
from asvfi.report.sensitivity import sobol_bars
from asvfi.study.verdict import SURROGATES

_METHODS = {"asgp": "ASGP", "gp": "GP", "asgp_values_only": "ASGP, values only", "gp_values_only": "GP, values only"}
_POINTS, _NAMED_INPUTS = 1000, 12
_DOTS: dict[str, Any] = {"linestyle": "", "markersize": 2.5, "markeredgewidth": 0}


def warning(result: xr.Dataset) -> Key:
    """The figure of an output whose status is not ok says so in its key, since it may be shown without the page."""
    status = result["status"].item().replace("_", " ").upper()
    return [] if status == "OK" else [(status, {"color": COLOURS[1], "marker": "X", "markersize": 9, "linestyle": ""})]


def plate(result: xr.Dataset, name: str, title: str, caption: str, sheet: Sheet) -> Plate:
    return Plate(f"{result['number'].item()}_{name}", f"{result['output'].item()}: {title}", caption, sheet.figure)


def subspace(result: xr.Dataset) -> Plate:
    output, names = short(result["output"].item()), [short(name, 9) for name in result["input"].values]
    active = result["active_variable"].values[:_POINTS]
    labels = ("first direction", "second direction")[: active.shape[1]]
    sheet = Sheet(2 + len(labels), warning(result) + [(label, pen(index)) for index, label in enumerate(labels)])

    panel, directions = sheet.panel("direction", "eigenvalue"), result["direction"].values
    floor = max(1e-16 * float(result["eigenvalue"].max()), 1e-300)
    low, _, high = log10(result["eigenvalue_interval"].values, floor)
    panel.plot(directions, log10(result["eigenvalue"].values, floor), "o-", color=COLOURS[3], linewidth=0.6)
    panel.vlines(directions, low, high, color=COLOURS[3])
    whole_numbers(panel.xaxis)
    powers_of_ten(panel.yaxis)

    named = len(names) <= _NAMED_INPUTS
    panel = sheet.panel("weight", "" if named else "input, by position")
    places = np.arange(1, len(names) + 1)
    panel.axvline(0, color=GREY, linewidth=0.6)
    for index, weights in reversed(list(enumerate(result["weight"].values[:2]))):
        panel.plot(weights, places, linestyle="", markersize=5 if named else 3, **pen(index))
    if named:
        panel.set_yticks(places, names)
    panel.set_ylim(len(names) * 1.03 + 0.5, 0.5 - 0.03 * len(names))

    values = result["y"].values[:_POINTS]
    sheet.panel("first active variable", output).plot(active[:, 0], values, "o", color=COLOURS[0], **_DOTS)
    caption = (
        "(a) The spectrum of the gradients, with 95% bootstrap intervals; eigenvalues below 1e-16 of the largest are "
        f"drawn at that level. (b) Each input's weight, in {result.attrs['coordinates_of_weights']} coordinates. "
        "(c) The sufficient summary plot: the closer to one curve, the more the first direction explains."
    )
    if len(labels) > 1:
        panel = sheet.panel("first active variable", "second active variable")
        panel.scatter(active[:, 0], active[:, 1], c=values, s=7, linewidths=0)
        caption += " (d) The samples on both directions, from low values (dark) to high (light)."
    return plate(result, "subspace", "active subspace", caption, sheet)


def fit(result: xr.Dataset) -> Plate:
    output, kinds = short(result["output"].item()), list(result["surrogate"].values)
    pens = {kind: pen(index) for index, kind in enumerate(SURROGATES) if kind in kinds}
    leading = "asgp" if "asgp" in kinds else kinds[0]
    held_out = "held-out points", {"color": "#aaaaaa", "marker": "o", **_DOTS}
    sheet = Sheet(2, [*warning(result), *((SURROGATES[kind], options) for kind, options in pens.items()), held_out])
    truth = result["test_y"].values[:_POINTS]
    line, mean, width = result["line_active"].values, result["line_mean"].values, 1.96 * result["line_std"].values
    note = "" if np.isnan(width).all() else f"band ≤ ±{width.max():.1e}"
    panel = sheet.panel("first active variable", output, note)
    panel.plot(result["test_active"].values[:_POINTS, 0], truth, **held_out[1])
    band(panel, line, mean - width, mean + width, pens[leading]["color"])
    panel.plot(line, mean, color=pens[leading]["color"])
    panel = sheet.panel(output, "absolute error")
    floor = 1e-16 * (np.abs(truth).max() or 1.0)
    for kind, options in reversed(pens.items()):
        misses = np.abs(result["prediction"].sel(surrogate=kind).values[:_POINTS] - truth)
        panel.plot(truth, log10(misses, floor), **options, **_DOTS)
    powers_of_ten(panel.yaxis)
    caption = (
        f"(a) The {SURROGATES[leading]} along the first direction through the samples' centre"
        f"{', with its 95% band' if note else ''}. Held-out points leave the curve where other directions matter. "
        f"(b) Each surrogate's error at those points ({result.attrs['held_out']})."
    )
    return plate(result, "fit", "fit and held-out errors", caption, sheet)


def comparison(result: xr.Dataset) -> Plate:
    errors, sizes = result["comparison_nrmsd"], result["size"].values
    pens: dict[str, dict[str, Any]] = {
        method: pen(index % 2) | ({"linestyle": "--", "markerfacecolor": "white"} if index > 1 else {})
        for index, method in enumerate(_METHODS)
        if method in errors["estimator"].values
    }
    sheet = Sheet(1, warning(result) + [(_METHODS[method], options) for method, options in pens.items()])
    panel = sheet.panel("training samples", "held-out nrmsd")
    for method, options in pens.items():
        low, median, high = np.quantile(log10(errors.sel(estimator=method).values), [0, 0.5, 1], axis=1)
        band(panel, log10(sizes), low, high, options["color"])
        panel.plot(log10(sizes), median, **options)
    counts_on_log_axis(panel, sizes)
    powers_of_ten(panel.yaxis)
    caption = (
        f"The root mean squared error over the values' range. Lines are medians over {errors.sizes['seed']} random "
        "subsets of the samples, and the shading spans them all."
    )
    return plate(result, "comparison", "ASGP against GP", caption, sheet)


def sensitivity(result: xr.Dataset) -> Plate:
    sheet, caption = sobol_bars(result, 2, warning(result))
    panel = sheet.panel(short(result["output"].item()), "density")
    values, density = result["density_value"].values, result["density"].values
    panel.fill_between(values, density, step="mid", color=GREY, alpha=0.5, linewidth=0)
    panel.axvline(result["mean"].item(), color=COLOURS[3], linestyle="--", linewidth=1)
    panel.set_ylim(bottom=0)
    caption = f"(a) {caption} (b) The output's density under the inputs' distributions, and its mean (dashed)."
    indices = "Shapley effects" if "shapley" in result else "Sobol indices"
    return plate(result, "sensitivity", f"{indices} and density", caption, sheet)
