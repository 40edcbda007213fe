"""How a model's solve went: convergence, measured errors and the active subspace. Unsolved cases are drawn too."""

import numpy as np
from matplotlib.axes import Axes

from asvfi.report.canvas import GREY, Plate, Sheet, log10, powers_of_ten, short, whole_numbers
from asvfi.report.cases import Drawn, key

_OWN_STATES = 2


def convergence(cases: list[Drawn], rounds: int) -> Plate:
    sheet = Sheet(3, key(cases))
    sweeps = sheet.panel("sweep", "change between iterates")
    for case in cases:
        done = 0
        for changes in case.changes(rounds):
            every = max(1, len(changes) // 12)
            sweeps.plot(done + 1 + np.arange(len(changes)), log10(changes), markevery=every, **case.pen)
            done += len(changes)
        sweeps.plot([1, max(done, 2)], log10([case.verdict["euler_mean"].item()] * 2), ":", color=case.pen["color"])
    whole_numbers(sweeps.xaxis)
    powers_of_ten(sweeps.yaxis)
    measured = [case for case in cases if "euler_counts" in case.errors]
    limit = float(log10(cases[0].verdict["limit"].item()))
    reached = [limit]
    panels = {}
    for name, region in ("euler_counts", "over the box"), ("path_euler_counts", "along paths"):
        panel = panels[name] = sheet.panel("Euler error", "share of errors", region)
        panel.axvline(limit, color=GREY, linestyle="--", linewidth=1)
        for case in measured:
            counts, centres = case.errors[name].values, case.errors["log10_error"].values
            if len(filled := np.flatnonzero(counts)):
                part = slice(max(filled[0] - 1, 0), filled[-1] + 2)
                panel.plot(centres[part], counts[part] / counts.sum(), markevery=3, **case.pen)
                reached += list(centres[part])
    for panel in panels.values():
        panel.set(xlim=(min(reached) - 0.5, max(reached) + 0.5), ylim=(0, None))
        powers_of_ten(panel.xaxis)
    caption = (
        "(a) The relative change of each sweep, with a break between rounds. Of the rounds of refinement, only the "
        "one that was kept is drawn. Dotted lines are the mean Euler errors measured afterwards at fresh states: a "
        "small change does not make a small error. (b, c) The distribution of Euler errors over states and sectors, in "
        "bins of a quarter decade. The dashed line is the limit on their mean."
    )
    return Plate("convergence", "Convergence and errors", caption, sheet.figure)


def subspace(cases: list[Drawn]) -> Plate:
    """`cases` have features."""
    names = cases[0].errors["own_state"].values
    states = names[:_OWN_STATES]
    sheet = Sheet(2 + 2 * len(states), key(cases))
    spectrum = sheet.panel("feature", "share of eigenvalues")
    summary = sheet.panel("first feature, standardised", "value per sector")
    for case in cases:
        values, low, high = (log10(case.verdict[f"eigenvalue{end}"]) for end in ("", "_low", "_high"))
        places = np.arange(1, len(values) + 1) + 0.08 * (case.index - (len(cases) - 1) / 2)
        spectrum.plot(places, values, linewidth=0.6, **case.pen)
        spectrum.vlines(places, low, high, color=case.pen["color"])
        feature = case.errors["summary_feature"].values[:500, 0] * _signs(case)[0]
        standard = (feature - feature.mean()) / (feature.std() or 1.0)
        summary.plot(standard, case.errors["summary_value"].values[:500], linestyle="", ms=2.5, mew=0.5, **case.pen)
    whole_numbers(spectrum.xaxis)
    powers_of_ten(spectrum.yaxis)
    for place, name in enumerate(states):
        shapes = sheet.panel(short(name), "feature, scaled")
        weights = sheet.panel("sector, as a share of all", "weight in first feature", short(name, 20))
        for case in cases:
            _feature(case, place, shapes, weights)
        weights.axhline(0, color=GREY, linewidth=0.6)
        weights.set_xlim(-0.03, 1.03)
    caption = (
        "(a) The spectrum of the gradients, with 95% bootstrap intervals. (b) The sufficient summary plot, at fresh "
        "states: the closer to one curve, the more the first feature explains. Then, for each state of a sector, the "
        "shape of the first feature (solid) and the second (dashed) as that state moves in all sectors, and each "
        "sector's weight in the first. Shapes and weights are scaled to a largest size of one. A case that has no "
        "features, because it failed early or needs no reduction, is left out."
    )
    if len(names) > len(states):
        caption += f" The first {len(states)} of {len(names)} states are drawn."
    return Plate("subspace", "Active subspace and learned features", caption, sheet.figure)


def _signs(case: Drawn) -> np.ndarray:
    """A feature's sign is arbitrary, so turn each to rise with the states."""
    return np.where(case.errors["feature_weight"].values.sum(axis=(1, 2)) < 0, -1.0, 1.0)


def _feature(case: Drawn, state: int, shapes: Axes, weights: Axes) -> None:
    signs = _signs(case)[:, None, None]
    shape, weight = (
        signs * values / np.maximum(np.abs(values).max(axis=(1, 2), keepdims=True), 1e-300)
        for values in (case.errors["feature_shape"].values, case.errors["feature_weight"].values)
    )
    grid, sectors = case.errors["slice_state"].values[state], np.arange(1, weight.shape[2] + 1)
    for feature, linestyle in zip(shape, ("-", "--"), strict=False):
        shapes.plot(grid, feature[state], linestyle=linestyle, **case.curve(grid))
    weights.plot(sectors / len(sectors), weight[0, state], **(case.pen if len(sectors) <= 20 else case.curve(sectors)))
