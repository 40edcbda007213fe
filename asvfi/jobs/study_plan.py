"""The jobs of a study: what each depends on, about what it costs, and the closing table."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from asvfi import storage
from asvfi.config.schema import Config
from asvfi.config.study import BUDGETS
from asvfi.errors import InputError
from asvfi.files import digest, source_digest
from asvfi.jobs import folder, journal
from asvfi.jobs.job import finished
from asvfi.jobs.plan import WHOLE_RUN, Plan, Step, Steps, Summary
from asvfi.study import sources
from asvfi.surrogates.gradients import runs_per_sample

_TABLE = ("outputs", "gradient_columns", "header", "decimal")
_FIT = ("dimension", "chaos")
_COMPONENTS = 20
"""About how many principal components are fitted."""
_LISTED_OUTPUTS = 12


def steps(config: Config) -> Steps:
    """Check the study, and describe its jobs."""
    study = config.study
    assert study is not None
    samples, inputs = sources.check(study)
    outputs, budget = len(study.output_names), BUDGETS[study.budget]
    fitted = _COMPONENTS if study.by_components else outputs
    source, runs_key = source_digest("surrogates", "study", "tables.py", "jobs/study.py"), journal.key(config)

    def step(after: Any, keys: tuple[str, ...], seconds: float = 0, parallel: bool = False) -> Step:
        key = digest(after, study.model_dump(mode="json", include=set(keys)))
        memory = 3e8 + (500.0 + 100.0 * outputs) * samples * inputs
        return Step(key=key, restart_key=runs_key, parallel=parallel, seconds=[seconds], memory_bytes=memory)

    runs_a_sample = runs_per_sample(sources.gradient_method(study, samples), inputs)
    a_run = 0 if study.table else 2e-5 if study.is_built_in else study.seconds_per_run
    run_seconds = (samples * runs_a_sample + study.test_count) * a_run
    if (function_bytes := 1e9 * (study.memory_gb or 0)) > config.cluster.memory_bytes:
        raise InputError(
            f"study.memory_gb is {study.memory_gb:g}, and there are {config.cluster.memory_bytes / 1e9:,.1f} GB. "
            "For larger nodes set cluster.memory_gb."
        )
    fit_seconds = fitted * (1 + 1e-3 * samples * min(inputs, 20))
    compare_seconds = (
        3e-4
        * outputs
        * (not study.by_components)
        * inputs
        * (study.comparison.seeds or budget.seeds)
        * budget.largest_comparison
    )
    design_keys = ("inputs", "correlation", "design", "budget", "samples", "test_samples", "grid", *_TABLE)
    # An adaptive chaos fits as it samples, so its runs depend on how it fits.
    run_keys = ("gradients", "step", "time_limit", *(_FIT if study.chaos.adaptive else ()))
    subspace_keys = ("dimension", "coordinates", "bootstrap", "principal_components")
    found = {"sample": step([source, runs_key, config.seed, list(study.inputs), samples], design_keys)}
    found["gradients"] = step(found["sample"].key, run_keys, run_seconds, parallel=study.table is None)
    # However many ranks there are, one of them makes all the runs of a sample, and then a test run.
    spread = {"independent": True, "extra_seconds": (runs_a_sample + 1) * a_run, "function_bytes": function_bytes}
    found["gradients"] = found["gradients"].model_copy(update=spread)
    found["subspace"] = step(found["gradients"].key, subspace_keys, 2 * fit_seconds)
    found["fit"] = step(found["subspace"].key, ("surrogates", *_FIT), fit_seconds)
    found["errors"] = step(found["fit"].key, (), 4 * fit_seconds)
    found["compare"] = step(found["subspace"].key, ("comparison", "budget"), compare_seconds, parallel=True)
    found["collect"] = step([found["errors"].key, found["compare"].key], ("max_unexplained", "max_failures"))
    return {WHOLE_RUN: found}


def summarise(plan: Plan, results: dict[str, Path]) -> Summary:
    summary = Summary(columns=["output", "status", "surrogate", "directions", "nrmsd", "in 95% band", "seconds"])
    for path in results.values():
        if (result := finished(path, plan.step("collect", {}).key)) is not None:
            summary.rows, summary.notes = _table(result)
            summary.accepted = _is_accepted(result)
        else:
            summary.rows, summary.accepted = [["all", "not finished"]], False
        kept = (copy for copy in folder.earlier(plan.config.folder, path) if _is_accepted(storage.read(copy)))
        if not summary.accepted and (last := next(kept, None)):
            summary.notes.append(f"The last accepted result, from an earlier run, is {last}")
    return summary


def _is_accepted(result: xr.Dataset) -> bool:
    return bool((result["status"] == "ok").all())


def _table(result: xr.Dataset) -> tuple[list[list[str]], list[str]]:
    rows, notes = [], []
    listed = np.sort(np.argsort(result["status"].to_numpy() == "ok", kind="stable")[:_LISTED_OUTPUTS])
    for output in result["output"].to_numpy()[listed]:
        own = result.sel(output=output)
        notes.append(f"{output}: {own['verdict'].item()}")
        for index, kind in enumerate(result["surrogate"].to_numpy()):
            fit = own.sel(surrogate=kind)
            rows.append(
                [
                    *(["", ""] if index else [output, own["status"].item()]),
                    kind,
                    str(int(fit["surrogate_dimension"])),
                    f"{float(fit['nrmsd']):.1e}",
                    "" if np.isnan(fit["coverage"]) else f"{float(fit['coverage']):.0%}",
                    f"{float(fit['fit_seconds']):.2f}",
                ]
            )
    if len(listed) < result.sizes["output"]:
        good = int((result["status"] == "ok").sum())
        notes.append(f"{good} of {result.sizes['output']} outputs are ok. Above are {len(listed)}, the failures first.")
    return rows, notes
