"""The jobs that end every run: two groups of figures, then the page. Only the first import matplotlib."""

import gc

import xarray as xr

from asvfi import storage
from asvfi.config.schema import MOST_DRAWN, Config
from asvfi.errors import InputError
from asvfi.files import digest, source_digest
from asvfi.report import summary
from asvfi.stages.context import Context
from asvfi.stages.plan import PAGE_FILES, Step

GROUPS = ("results", "diagnostics")


def steps(config: Config) -> list[Step]:
    known = config.study.output_names if config.study else list(config.cases)
    if unknown := [name for name in config.report.show or [] if name not in known]:
        raise InputError(f"report.show: this run has no {unknown[0]}. Its names are like {', '.join(known[:3])}.")
    key = digest(config.report.model_dump(), source_digest("report", "stages/report.py"))

    def step(rule: str, output: str, **wildcards: str) -> Step:
        task = f"{__name__}:{rule}"
        return Step(rule=rule, wildcards=wildcards, task=task, output=output, key=key, withdraws=PAGE_FILES)

    return [*(step("figures", f"figures/{group}", group=group) for group in GROUPS), step("report", "report.html")]


def _drawn(config: Config, collected: xr.Dataset) -> list[str]:
    """The cases, or a study's outputs, that the figures show."""
    if config.study:
        fine = dict(zip(config.study.output_names, collected["status"].values == "ok", strict=True))
    else:
        fine = dict(zip(config.cases, collected["status"].values.ravel() == "solved", strict=True))
    return config.report.show or summary.pick(fine, MOST_DRAWN)


def _with_effects(context: Context) -> list[str]:
    return [path.rpartition("/")[0] for path in context.job.inputs["effects"]]


def figures(context: Context) -> None:
    gc.freeze()  # Drawing makes many objects, and each collection would walk all the solver's libraries too.
    from asvfi.report import figures

    config, collected, group = context.config, context.read("collected"), context.job.step.wildcards["group"]
    drawn = _drawn(config, collected)
    if config.study:
        plates = figures.of_study(group, collected, drawn)
    else:
        plates = figures.of_model(group, config.folder, collected, drawn, _with_effects(context))
    figures.save(plates, context.output, config.report.dpi, config.report.truetype)


def report(context: Context) -> None:
    from asvfi.report import page

    config, collected = context.config, context.read("collected")
    drawn = _drawn(config, collected)
    if config.study:
        account = summary.of_study(collected, drawn)
    else:
        comparisons = {name for name, case in config.cases.items() if config.is_comparison(case)}
        effects = {
            name: storage.read(config.folder / name / "effects.nc") for name in _with_effects(context) if name in drawn
        }
        account = summary.of_model(collected, comparisons, effects)
    page.write(config.folder, account, drawn, context.job.inputs["figures"], collected)
