"""Sobol indices or Shapley effects as bars, for a study's output or a model's quantity of interest."""

import numpy as np
import xarray as xr

from asvfi.report.canvas import COLOURS, Key, Sheet, short

_MOST = 10
_KINDS = {"sobol_first": ("first order", COLOURS[0], -0.2), "sobol_total": ("total", COLOURS[4], 0.2)}
_SHAPLEY = {"shapley": ("Shapley effect", COLOURS[0], 0.0)}


def sobol_bars(result: xr.Dataset, panels: int, key: Key) -> tuple[Sheet, str]:
    """A sheet with room for `panels`, its first panel filled with the bars, and their caption."""
    kinds = _SHAPLEY if "shapley" in result else _KINDS
    order = np.argsort(-result[list(kinds)[-1]].values, kind="stable")[:_MOST]
    names = [short(name, 14) for name in result["input"].values[order]]
    key = key + [(label, {"color": colour, "linewidth": 6}) for label, colour, _ in kinds.values()]
    sheet = Sheet(panels, key, left=0.45 * (max(map(len, names)) > 7))
    panel = sheet.panel("Sobol index" if kinds is _KINDS else "share of the variance", "")
    places = np.arange(len(names))
    for name, (_, colour, shift) in kinds.items():
        error = 1.96 * result[f"{name}_error"].values[order] if f"{name}_error" in result else None
        panel.barh(places + shift, result[name].values[order], 0.4, xerr=error, color=colour, error_kw={"lw": 0.8})
    panel.set_yticks(places, names)
    panel.invert_yaxis()
    split = "alone (first order, the upper bar) and with its interactions (total)"
    split = split if kinds is _KINDS else "with its part of what it shares with others, by interaction or dependence"
    caption = f"Each input's share of the variance: {split}. Whiskers are 95% intervals."
    if result.sizes["input"] > _MOST:
        caption += f" The {_MOST} largest of {result.sizes['input']} are drawn."
    return sheet, caption
