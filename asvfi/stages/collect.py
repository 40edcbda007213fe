"""All cases of a model solve side by side: errors.nc, and the closing table."""

import math
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from asvfi import storage
from asvfi.stages.context import Context, finished, stages_behind
from asvfi.stages.plan import Plan, Summary

STAGES = ["sample", "gradients", "subspace", "iterate", "errors", "verdict"]
_COLUMNS = {"euler_mean": "Euler mean", "euler_max": "Euler max", "path_euler_mean": "on paths"}


def _with_costs(verdict: xr.Dataset) -> xr.Dataset:
    """Add each stage's seconds and bytes exchanged, summed over rounds, and the most ranks and nodes it ran on."""
    jobs = pd.DataFrame(stages_behind(verdict).values())
    costs = jobs.groupby("stage").agg({"seconds": "sum", "ranks": "max", "nodes": "max", "bytes_exchanged": "sum"})
    return verdict.drop_attrs(deep=False).assign(xr.Dataset.from_dataframe(costs.loc[STAGES]))


def stack(datasets: list[xr.Dataset], dimensions: dict[str, list[object]]) -> xr.Dataset:
    """Arrange datasets, given in the order of the product of `dimensions`, along those dimensions.

    What a dataset lacks, be it a variable or the end of a spectrum, becomes NaN or empty text.
    """
    indexed = [
        one.assign_coords({name: np.arange(size) for name, size in one.sizes.items() if name not in one.coords})
        for one in datasets
    ]
    cases = pd.MultiIndex.from_tuples(list(product(*dimensions.values())), names=list(dimensions))
    joined = xr.concat(
        indexed,
        "case",
        data_vars="all",
        coords="minimal",
        compat="override",
        join="outer",
        combine_attrs="drop_conflicts",
    )
    stacked = joined.assign_coords(xr.Coordinates.from_pandas_multiindex(cases, "case")).unstack("case")
    text = {name: item.fillna("").astype(str) for name, item in stacked.items() if item.dtype == object}
    ordered = stacked.assign(text).reindex(dimensions).transpose(*dimensions, ...)
    return ordered.assign_coords({name: np.array(values) for name, values in dimensions.items()})


def collect(context: Context) -> xr.Dataset:
    config = context.config
    verdicts = [_with_costs(storage.read(config.folder / path)) for path in context.job.inputs["verdicts"]]
    return stack(verdicts, config.dimensions)


def summarise(plan: Plan) -> Summary:
    """The table comes from each case's own verdict, so that it also covers a run in which a job crashed."""
    config = plan.config
    rows, notes, accepted = [], [], True
    for step in (step for step in plan.steps if step.rule == "verdict"):
        folder, verdict = step.wildcards["case"], finished(plan, step)
        if verdict is None:
            rows.append([folder, "not finished"])
            accepted = False
            continue
        verdict = _with_costs(verdict)
        status = str(verdict["status"].item())
        rows.append(
            [
                folder,
                status,
                *(f"{float(verdict.get(name, math.nan)):.1e}" for name in _COLUMNS),
                f"{float(verdict.get('sweeps', math.nan)):.0f}",
                str(int(verdict["ranks"].max())),
                f"{float(verdict['seconds'].sum()):.1f}",
            ]
        )
        if status != "solved":
            comparison = config.is_comparison(config.cases[folder])
            accepted &= comparison
            remark = " (a comparison, which does not fail the run)" if comparison else ""
            notes.append(f"{folder}{remark}: {verdict['advice'].item()}")
        elif advice := verdict["advice"].item():
            notes.append(f"{folder}: {advice}")
    columns = ["case", "status", *_COLUMNS.values(), "sweeps", "ranks", "seconds"]
    return Summary(columns=columns, rows=rows, notes=notes, accepted=accepted)
