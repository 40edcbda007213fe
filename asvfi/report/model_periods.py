"""A model with a horizon, period by period: where the economy goes, and how accurate the policy is."""

import numpy as np

from asvfi.report.canvas import GREY, Plate, Sheet, band, log10, powers_of_ten, short, whole_numbers
from asvfi.report.cases import Drawn, key

_SERIES = 14


def periods(cases: list[Drawn]) -> Plate:
    """`cases` have errors by period. The paths of those that are not solved are left out."""
    solved = [case for case in cases if case.solved]
    names = solved[0].errors["series"].values if solved else np.zeros(0)
    sheet = Sheet(1 + len(names[:_SERIES]), key(cases))
    errors = sheet.panel("period", "relative error")
    for case in cases:
        worst = case.errors["period_policy_error"].max("control").values
        measured = np.flatnonzero(np.isfinite(worst))
        errors.plot(measured, log10(worst[measured], 1e-10), linestyle="", ms=3, **case.pen)
        errors.plot(log10(case.errors["period_residual"].values, 1e-10), linewidth=0.6, color=case.pen["color"])
    errors.axhline(float(log10(cases[0].verdict["limit"].item())), color=GREY, linestyle="--", linewidth=1)
    whole_numbers(errors.xaxis)
    powers_of_ten(errors.yaxis)
    for place, name in enumerate(names[:_SERIES]):
        panel = sheet.panel("period", short(name))
        whole_numbers(panel.xaxis)
        for case in solved:
            paths = case.errors["path_mean"].values[place]
            time = np.arange(paths.shape[1])
            band(panel, time, paths.min(axis=0), paths.max(axis=0), case.pen["color"])
            panel.plot(time, paths.mean(axis=0), linewidth=1, **case.curve(time))
    caption = (
        "(a) Markers are the policy's mean error in the periods in which it was measured, and lines the Bellman "
        "residual of the marginal value along the paths. The dashed line is the limit on the mean over the periods. "
        "Then each variable's mean over the sectors, along the paths from the start on which errors were measured: "
        "their average, and shaded their span."
    )
    if len(names) > _SERIES:
        caption += f" The first {_SERIES} of {len(names)} variables are drawn."
    return Plate("periods", "Over the horizon", caption, sheet.figure)
