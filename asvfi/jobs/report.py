"""The functions of the rules that end every run: two groups of figures, then the page."""

from pathlib import Path

import xarray as xr

from asvfi import storage
from asvfi.config.schema import MOST_DRAWN, Config
from asvfi.jobs import importing
from asvfi.jobs.folder import publish
from asvfi.jobs.job import Job
from asvfi.report import summary
lazy from asvfi.report import page


def _drawn(config: Config, collected: xr.Dataset) -> list[str]:
    """The cases, or a study's outputs, that the figures show."""
    if config.study:
        fine = dict(zip(config.study.output_names, collected["status"].values == "ok", strict=True))
    else:
        fine = dict(zip(config.cases, collected["status"].values.ravel() == "solved", strict=True))
    return config.report.show or summary.pick(fine, MOST_DRAWN)


def figures(job: Job, collected: Path, errors: list[Path], effects: list[Path]) -> None:
    with importing():
        from asvfi.report import figures

    config, results, group = job.config, job.read(collected), job.wildcards["group"]
    if config.study:
        plates = figures.of_study(group, results, _drawn(config, results))
    else:
        plates = figures.of_model(group, config.folder, results, _drawn(config, results), bool(effects))
    files = figures.render(plates, config.report.dpi, config.report.truetype)
    publish(config.folder, {job.output.with_name(name): content for name, content in files.items()}, job.key)


def report(job: Job, collected: Path, effects: list[Path], captions: list[Path]) -> None:
    config, results = job.config, job.read(collected)
    drawn = _drawn(config, results)
    if config.study:
        account = summary.of_study(results, drawn)
    else:
        comparisons = {name for name, case in config.cases.items() if config.is_comparison(case)}
        found = {name: storage.read(path) for name, path in zip(config.cases, effects, strict=False) if name in drawn}
        account = summary.of_model(results, comparisons, found)
    files = page.render(config.name, account, drawn, captions, results)
    publish(config.folder, {job.output.with_name(name): text.encode() for name, text in files.items()}, job.key)
