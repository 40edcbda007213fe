"""Error and time against the number of sectors, with the methods side by side."""

import xarray as xr

from asvfi.report.canvas import GREY, Key, Plate, Sheet, counts_on_log_axis, log10, pen, powers_of_ten
from asvfi.report.summary import case_table

_METHODS = ("lifted", "linear", "full")


def scaling(errors: xr.Dataset) -> Plate:
    """All cases of a run's errors.nc."""
    table = case_table(errors)
    methods = {method: pen(index) for index, method in enumerate(_METHODS) if method in table["method"].values}
    key: Key = [*methods.items(), ("largest error", {"color": GREY, "linestyle": ":"})]
    if (table["status"] != "solved").any():
        key.append(("not solved", {"color": GREY, "marker": "o", "markerfacecolor": "white", "linestyle": ""}))
    sheet = Sheet(2, key)
    accuracy, time = sheet.panel("sectors", "mean Euler error"), sheet.panel("sectors", "seconds")
    for method, options in methods.items():
        own = table[table["method"] == method]
        medians = own.groupby("sectors")[["euler_mean", "euler_max", "seconds"]].median()
        sectors, solved = log10(medians.index), own["status"] == "solved"
        accuracy.plot(sectors, log10(medians["euler_max"]), ":_", color=options["color"], markersize=7)
        for panel, name in (accuracy, "euler_mean"), (time, "seconds"):
            panel.plot(sectors, log10(medians[name]), color=options["color"])
            for cases, face in (own[solved], options["color"]), (own[~solved], "white"):
                panel.plot(log10(cases["sectors"]), log10(cases[name]), linestyle="", mfc=face, ms=5, **options)
    for panel in accuracy, time:
        counts_on_log_axis(panel, table["sectors"])
        powers_of_ten(panel.yaxis)
    caption = (
        "Every case of the run. (a) The mean Euler error over the box, and the largest. (b) The seconds of all its "
        "stages. Lines join the medians over scenarios and seeds, where there are several."
    )
    return Plate("scaling", "Error and time against sectors", caption, sheet.figure)
