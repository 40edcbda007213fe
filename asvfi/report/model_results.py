"""What a model's solution says: value, policy, paths and the effects of uncertain parameters. Solved cases only."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from asvfi.report.canvas import Plate, Sheet, band, short, whole_numbers
from asvfi.report.cases import Drawn, key
from asvfi.report.sensitivity import sobol_bars

_STATES, _CONTROLS, _SERIES, _EFFECTS = 3, 5, 3, 6


def _first(most: int, count: int, what: str) -> str:
    return f" The first {most} of {count} {what} are drawn." if count > most else ""


def slices(cases: list[Drawn]) -> Iterator[Plate]:
    """A figure for each of the first few states."""
    states, controls = cases[0].errors["axis"].values, cases[0].errors["control"].values
    labels = ["value per sector", *controls[:_CONTROLS]]
    for place, state in enumerate(states[:_STATES]):
        sheet = Sheet(len(labels), key(cases))
        means, deviations = (
            np.array([_value_and_controls(case.errors, place, suffix) for case in cases]) for suffix in ("", "_std")
        )
        for column, label in enumerate(labels):
            widths = 1.96 * deviations[:, :, column]
            panel = sheet.panel(short(state), short(label), f"band ≤ ±{widths.max():.1e}")
            for case, mean, width in zip(cases, means[:, :, column], widths, strict=True):
                grid = case.errors["slice_state"].values[place]
                band(panel, grid, mean - width, mean + width, case.pen["color"])
                panel.plot(grid, mean, **case.curve(grid))
        caption = (
            f"The value and each control's mean over the sectors, as {state} moves in all sectors together and other "
            "states stay mid-range. The 95% bands are shaded, and are often thinner than the lines, so each panel "
            f"gives its largest half-width.{_first(_STATES, len(states), 'states')}"
            f"{_first(_CONTROLS, len(controls), 'controls')}"
        )
        yield Plate(f"slices_{place + 1}", f"Value and policy along {state}", caption, sheet.figure)


def _value_and_controls(errors: xr.Dataset, state: int, suffix: str) -> np.ndarray:
    """(steps, 1 + controls)"""
    return np.column_stack([errors[f"slice_{name}{suffix}"].values[state] for name in ("value", "control")])


def paths(cases: list[Drawn]) -> Plate:
    names = cases[0].errors["series"].values
    sheet = Sheet(len(names[:_SERIES]), key(cases))
    for place, name in enumerate(names[:_SERIES]):
        panel = sheet.panel("period", short(name))
        whole_numbers(panel.xaxis)
        for case in cases:
            simulated = case.errors["path_mean"].values
            starts = simulated[0, :, 0]
            for path in simulated[place, [starts.argmin(), starts.argmax()]]:
                panel.plot(path, linewidth=1, **case.curve(path))
    caption = (
        "Means over the sectors along two of the paths on which errors were measured: those that start with the least "
        f"and the most {names[0]}.{_first(_SERIES, len(names), 'variables')}"
    )
    return Plate("paths", "Simulated paths", caption, sheet.figure)


def effects(case: Drawn, found: xr.Dataset) -> Iterator[Plate]:
    """`found` is the case's effects.nc."""
    quantity, stem = found.attrs["quantity"], f"effects_{case.index + 1}"
    strongest = found.isel(input=np.sort(np.argsort(-found["sobol_total"].values)[:_EFFECTS]))
    sheet = Sheet(strongest.sizes["input"], key([case]))
    for name in strongest["input"].values:
        grid, effect = (strongest[variable].sel(input=name).values for variable in ("effect_grid", "effect"))
        panel = sheet.panel(short(name), short(quantity))
        panel.plot(grid, effect, **case.curve(grid))
    caption = f"The univariate effect of each uncertain parameter on {quantity}, averaged over the others."
    if found.sizes["input"] > _EFFECTS:
        caption += f" The {_EFFECTS} with the largest total Sobol indices are drawn."
    yield Plate(stem, f"Effects of the parameters: {case.label}", caption, sheet.figure)
    sheet, caption = sobol_bars(found, 1, [])
    yield Plate(f"{stem}_sobol", f"Sobol indices of {quantity}: {case.label}", caption, sheet.figure)
