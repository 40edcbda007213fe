"""The jobs of a study: what each depends on, about what it costs, and the closing table."""

from pathlib import Path
from typing import Any

from asvfi import surrogates
from asvfi.config.schema import Config
from asvfi.config.study import BUDGETS, StudyConfig
from asvfi.files import digest, source_digest
from asvfi.stages.context import finished
from asvfi.stages.plan import RUN_RESULTS, Outline, Plan, Step, Summary
from asvfi.study import sources
from asvfi.surrogates.gradients import runs_per_sample

RESULT = "study.nc"

_TABLE = ("outputs", "gradient_columns", "header", "decimal")
_FIT = ("dimension", "chaos")


def journal_key(study: StudyConfig) -> str:
    """A hash of what a run's result depends on, its point aside. Costly runs outlive every other change."""
    return digest(sources.fingerprint(study), study.output_names, study.gradients == "supplied")


def outline(config: Config) -> Outline:
    """Check the study, and list the jobs."""
    study = config.study
    assert study is not None
    samples, inputs = sources.check(study)
    outputs, budget = len(study.output_names), BUDGETS[study.budget]
    estimators = sorted(f"surrogates/{file.name}" for file in Path(surrogates.__file__).parent.glob("*.py"))
    source = source_digest(*estimators, "study", "tables.py", "config/study.py", "stages/study_tasks.py")

    def step(rule: str, output: str, keys: tuple[str, ...], *more: Any, **options: Any) -> Step:
        return Step(
            rule=rule,
            task=f"asvfi.stages.study_tasks:{rule}",
            output=output,
            key=digest(study.model_dump(mode="json", include=set(keys)), config.seed, source, *more),
            restart_key=journal,
            withdraws=[RESULT, *RUN_RESULTS],
            memory_bytes=3e8 + 100.0 * samples * inputs * outputs,
            **options,
        )

    journal = journal_key(study)
    runs = samples * runs_per_sample(sources.gradient_method(study, samples), inputs) + study.test_count
    run_seconds = 0 if study.table else runs * (2e-5 if study.is_built_in else study.seconds_per_run)
    fit_seconds = outputs * (1 + 1e-3 * samples * min(inputs, 20))
    compare_seconds = 3e-4 * outputs * inputs * (study.comparison.seeds or budget.seeds) * budget.largest_comparison
    design_keys = ("inputs", "design", "budget", "samples", "test_samples", "grid", *_TABLE)
    # An adaptive chaos fits as it samples, so its runs depend on how it fits.
    run_keys = ("gradients", "step", *(_FIT if study.chaos.adaptive else ()))
    steps = [
        step("sample", "study/design.nc", design_keys, journal, list(study.inputs)),
        step("gradients", "study/runs.nc", run_keys, parallel=study.table is None, seconds=run_seconds),
        step("subspace", "study/subspace.nc", ("dimension", "coordinates", "bootstrap")),
        step("fit", "study/surrogates.nc", ("surrogates", *_FIT), seconds=fit_seconds),
        step("errors", "study/errors.nc", (), seconds=4 * fit_seconds),
        step("compare", "study/comparison.nc", ("comparison", "budget"), parallel=True, seconds=compare_seconds),
        step("collect", RESULT, ("max_unexplained", "max_failures", "function", "table")),
    ]
    return Outline(steps=steps, summariser="asvfi.stages.study_plan:summarise")


def summarise(plan: Plan) -> Summary:
    columns = ["output", "status", "surrogate", "directions", "nrmsd", "in 95% band", "seconds"]
    result = finished(plan, next(step for step in plan.steps if step.output == RESULT))
    if result is None:
        return Summary(columns=columns, rows=[["all", "not finished"]], accepted=False)
    rows, notes = [], []
    for output in result["output"].to_numpy():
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
                    "" if kind == "chaos" else f"{float(fit['coverage']):.0%}",
                    f"{float(fit['fit_seconds']):.2f}",
                ]
            )
    return Summary(columns=columns, rows=rows, notes=notes, accepted=bool((result["status"] == "ok").all()))
