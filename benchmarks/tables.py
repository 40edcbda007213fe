"""Rows and figures as one dataset, and that dataset as Markdown."""

from dataclasses import fields

import numpy as np
import xarray as xr
from measuring import Figure, Row
from tabulate import tabulate


def gather(found):
    """A dataset over `row` and `figure`, from pairs of a group's name and one of its results."""
    variables = {}
    for kind, dimension in (Row, "row"), (Figure, "figure"):
        pairs = [(group, result) for group, result in found if isinstance(result, kind)]
        variables[f"{dimension}_group"] = dimension, np.array([group for group, _ in pairs], str)
        for field in fields(kind):
            variables[field.name] = dimension, np.array([getattr(one, field.name) for _, one in pairs], field.type)
    return xr.Dataset(variables)


def _number(value):
    return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _error(value):
    return "" if np.isnan(value) else f"{value:.1e}"


def _table(columns):
    """Columns with nothing in them are left out."""
    kept = {title: cells for title, column in columns.items() if any(cells := list(column))}
    return tabulate(kept, "keys", "github", disable_numparse=True)


def row_table(rows):
    return _table(
        {
            "Job, and its error measure": rows["job"].values,
            "Size": rows["size"].values,
            "Interface": rows["interface"].values,
            "Seconds": map(_number, rows["seconds"].values),
            "Peak MB": map(_number, rows["peak_bytes"].values / 1e6),
            "Error": map(_error, rows["error"].values),
            "Peer": rows["peer"].values,
            "Its seconds": map(_number, rows["peer_seconds"].values),
            "Its error": map(_error, rows["peer_error"].values),
            "Times faster": map(_number, (rows["peer_seconds"] / rows["seconds"]).values),
        }
    )


def _aim(value, least, most):
    if np.isnan(least) and np.isnan(most):
        return ""
    bound = f"at least {_number(least)}" if np.isnan(most) else f"at most {_number(most)}"
    return bound if value >= least or value <= most else f"{bound}: **missed**"


def _figure_table(figures):
    values = figures["value"].values
    aims = map(_aim, values, figures["at_least"].values, figures["at_most"].values, strict=True)
    return _table({"Figure": figures["name"].values, "Value": map(_number, values), "Aim": aims})


def markdown(dataset, titles):
    """A section for each group in `titles`, then the rows that are not well ahead of their peer."""
    parts = []
    for group, title in titles.items():
        part = dataset.isel(row=dataset["row_group"] == group, figure=dataset["figure_group"] == group)
        parts += [f"## {title}", row_table(part), _figure_table(part)]
    slow = dataset["peer_seconds"] < 2 * dataset["seconds"]
    rough = dataset["error"] > np.maximum(dataset["peer_error"], 1e-8)
    behind = row_table(dataset.isel(row=slow | rough)) or "None."
    parts += ["## Rows less than twice as fast as their peer, or less accurate with an error above 1e-8", behind]
    return "\n\n".join(filter(None, parts))
