"""Sectors by name: those that the active subspace weighs, and those that a shock to one of them reaches."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asvfi import storage
from asvfi.report.canvas import COLOURS, GREY, Key, Plate, Sheet, pen, short, whole_numbers
from asvfi.report.cases import Drawn

_BARS, _LINES, _FEATURES, _STATES, _LETTERS = 12, 5, 2, 2, 22
_LETTER_WIDTH, _TICK_ROOM = 0.075, 0.55  # inches
_MOST_CASES = 2
_NOISE = 1e-9
"""Sectors whose responses differ by less than this share of the largest respond alike."""


def plates(cases: list[Drawn], simulated: bool) -> Iterator[Plate]:
    """For the first solved cases whose sectors are named or linked. `simulated` says if each has a simulation.nc."""
    found = [(case, json.loads(case.errors.attrs["declaration"])) for case in cases if case.solved]
    found = [(case, m) for case, m in found if m["sectors"] > 1 and (m.get("sector_names") or m.get("matrices"))]
    for case, model in found[:_MOST_CASES]:
        names = model.get("sector_names") or [str(place + 1) for place in range(model["sectors"])]
        labels = np.array([f"sector {name}" if name.isdecimal() else short(name, _LETTERS) for name in names])
        if case.errors.sizes.get("direction"):
            yield weights(case, labels, list(model["states"])[:_STATES])
        if simulated:
            yield from spread(case, labels, model, storage.read(case.folder / "simulation.nc"))


def weights(case: Drawn, labels: np.ndarray, states: list[str]) -> Plate:
    features = case.errors["feature_weight"].sel(own_state=states).values[:_FEATURES]
    sheet = _sheet(len(features) * len(states), [], labels)
    for number, feature in enumerate(features, 1):
        scaled = feature / (feature.flat[np.abs(feature).argmax()] or 1.0)
        for state, weight in zip(states, scaled, strict=True):
            panel = sheet.panel(f"weight in feature {number}", "", short(state, 20))
            _bars(panel, labels, weight, _largest(weight), COLOURS[0])
            panel.set_xlim(1.05 * min(scaled.min(), 0), 1.05)
    caption = (
        "How far each leading feature of the active subspace moves as one sector's state crosses its range, scaled so "
        "that the feature's largest weight is one. The value function bends most along these combinations of sectors."
    )
    if len(labels) > _BARS:
        caption += f" The {_BARS} largest of {len(labels)} are drawn."
    return Plate(f"sectors_{case.index + 1}", f"Sectors in the subspace: {case.label}", caption, sheet.figure)


def spread(case: Drawn, labels: np.ndarray, model: dict[str, Any], simulation: xr.Dataset) -> Iterator[Plate]:
    """The responses to the first own shock: of the first quantity or control that differs by sector, and of a state."""
    shocks = [name for name in model["shocks"] if name in simulation["shock"].values]
    hit, *more = np.ravel(simulation.attrs["shocked_sectors"]).tolist()
    if not shocks or more:
        return
    responses, size = simulation.sel(shock=shocks[0]), simulation.attrs["shock_size"]
    for number, group in enumerate([[*model["quantities"], *model["controls"]], model["states"]], 1):
        for name in group:
            if "sector" not in responses[f"{name}_response"].dims:
                continue
            response = responses[f"{name}_response"].transpose("horizon", "sector").values
            if np.ptp(response, axis=1).max() > _NOISE * np.abs(response).max():
                title = f"How a shock to {labels[hit]} spreads to {name}: {case.label}"
                caption = (
                    f"The change in {name}, in its own units, after {size:g} s.d. of {shocks[0]!r} in "
                    f"{labels[hit]} alone: (a) there, and (b) in the sectors that it moves most. (c) The largest "
                    "change over time in each of the others that it moves most."
                )
                yield Plate(f"spread_{case.index + 1}_{number}", title, caption, _spread(labels, name, response, hit))
                break


def _spread(labels: np.ndarray, name: str, response: np.ndarray, hit: int) -> Figure:
    """`response` is (periods, sectors)."""
    others, names = np.delete(response, hit, axis=1), np.delete(labels, hit)
    peaks = others[np.abs(others).argmax(axis=0), np.arange(len(names))]
    order = _largest(peaks)
    pens: list[dict[str, Any]] = [pen(place) | {"markevery": (place, _LINES)} for place in range(len(order[:_LINES]))]
    key: Key = [(labels[hit], {"color": GREY}), *zip(names[order], pens, strict=False)]
    sheet, change = _sheet(3, key, labels), f"change in {short(name, 18)}"
    own, reached = (sheet.panel("period", change, note) for note in ("the sector hit", "other sectors"))
    own.plot(response[:, hit], color=GREY)
    for sector, options in zip(order, pens, strict=False):
        reached.plot(others[:, sector], **options)
    for panel in own, reached:
        panel.axhline(0, color=GREY, linewidth=0.6)
        whole_numbers(panel.xaxis)
    colours = [options["color"] for options in pens] + ["#bbbbbb"] * _BARS
    _bars(sheet.panel(f"largest {change}", ""), names, peaks, order, colours[: len(order)])
    return sheet.figure


def _sheet(panels: int, key: Key, labels: np.ndarray) -> Sheet:
    return Sheet(panels, key, left=max(_LETTER_WIDTH * max(map(len, labels)) - _TICK_ROOM, 0.01))


def _largest(values: np.ndarray) -> np.ndarray:
    return np.argsort(-np.abs(values), kind="stable")[:_BARS]


def _bars(panel: Axes, labels: np.ndarray, values: np.ndarray, order: np.ndarray, colours: str | list[str]) -> None:
    places = np.arange(len(order))
    panel.barh(places, values[order], 0.7, color=colours)
    panel.axvline(0, color=GREY, linewidth=0.6)
    panel.set_yticks(places, labels[order])
    panel.set_ylim(len(order) - 0.4, -0.6)
