"""All cases of a model solve side by side: errors.nc, and the closing table."""

import math
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from asvfi import storage
from asvfi.jobs import folder
from asvfi.jobs.job import Job, finished, stages_behind
from asvfi.jobs.plan import Plan, Summary

STAGES = ["sample", "gradients", "subspace", "iterate", "refine", "errors", "verdict"]
_COSTS: dict[str, Callable[..., float]] = {"seconds": sum, "ranks": max, "nodes": max, "bytes_exchanged": sum}
_COLUMNS = {
    "policy_error": "policy error",
    "policy_error_max": "its max",
    "euler_mean": "Euler mean",
    "euler_max": "Euler max",
    "path_euler_mean": "on paths",
}


def _with_costs(verdict: xr.Dataset) -> xr.Dataset:
    """Add each stage's seconds and bytes exchanged, summed over rounds, and the most ranks and nodes it ran on."""
    jobs = stages_behind(verdict.attrs).values()
    costs = {
        name: ("stage", [joined(job[name] for job in jobs if job["stage"] == stage) for stage in STAGES])
        for name, joined in _COSTS.items()
    }
    return xr.Dataset({**verdict.variables, **costs}, {"stage": STAGES})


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


def collect(job: Job, verdicts: list[Path]) -> xr.Dataset:
    return stack([_with_costs(storage.read(path)) for path in verdicts], job.config.dimensions)


def summarise(plan: Plan, results: dict[str, Path]) -> Summary:
    """The table comes from each case's own verdict, so that it also covers a run in which a job crashed."""
    config, summary = plan.config, Summary(columns=["case", "status", *_COLUMNS.values(), "sweeps", "ranks", "seconds"])
    for case, path in results.items():
        status, advice, figures = "not finished", "", []
        verdict = storage.attributes(path, ["status", "advice", "sweeps", *_COLUMNS]) if path.exists() else {}
        if verdict.get("key") == plan.steps[case]["verdict"].key:
            status, advice, jobs = verdict["status"], verdict["advice"], stages_behind(verdict).values()
            figures = [f"{verdict.get(name, math.nan):.1e}" for name in _COLUMNS]
            figures += [f"{verdict.get('sweeps', math.nan):.0f}", str(max(job["ranks"] for job in jobs))]
            figures += [f"{sum(job['seconds'] for job in jobs):.1f}"]
        summary.rows.append([case, status, *figures])
        is_aside = status not in ("solved", "not finished") and config.is_comparison(config.cases[case])
        summary.accepted &= status == "solved" or is_aside
        if advice:
            summary.notes.append(f"{case}{' (a comparison, which does not fail the run)' * is_aside}: {advice}")
        step = plan.steps[case].get("calibrate") if status == "solved" else None
        if step and (found := finished(path.with_name("calibration.nc"), step.key)) is not None:
            summary.accepted &= bool(found.attrs["accepted"])
            summary.notes.append(f"{case} calibration: {found['status'].item()}. {found['advice'].item()}".strip())
        if status != "solved" and (kept := folder.earlier(config.folder, path.with_name("solution.nc"))):
            summary.notes.append(f"{case}: the last accepted solution, from an earlier run, is {kept[0]}")
    return summary
