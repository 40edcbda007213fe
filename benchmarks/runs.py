"""Whole runs of the workflow on two cores, each into an empty folder. Memory is that of the largest process."""

from math import nan
from pathlib import Path

from commands import workflow, workflow_from
from measuring import Figure, Row, tenfold
from steps import ipopt_solve_seconds

DEFAULT = Path(__file__).parents[1] / "config/growth.yaml"


def _row(model, size, run):
    error = float(run.read("errors.nc")["euler_mean"].max())
    return Row(f"{model}, mean Euler error", size, "workflow", run.seconds, run.peak_bytes, error)


def _default_experiment():
    """The report's time is that between the writing of errors.nc and of report.html."""
    run = workflow_from(DEFAULT.read_text())
    yield _row("`make run`, worst case", f"{', '.join(map(str, run.read('errors.nc').sectors.values))} sectors", run)
    seconds = (run.results / "report.html").stat().st_mtime - (run.results / "errors.nc").stat().st_mtime
    yield Row("its report", "", "workflow", seconds)
    yield Figure("What the report adds to `make run`, in percent", 100 * seconds / (run.seconds - seconds), at_most=20)


def measure(small):
    sectors, countries = (10, 2) if small else (500, 150)
    yield from _default_experiment()
    large, larger, huge = (
        _row("growth", f"{n:,} sectors", workflow(sectors=n)) for n in (sectors, 20 * sectors, 200 * sectors)
    )
    yield from (large, larger, huge)
    for name, seconds in ipopt_solve_seconds(sectors).items():
        yield Figure(
            f"{large.size}: the run in {name} IPOPT solves",
            large.seconds / seconds,
            at_most=1000 if name == "stock" else nan,
        )
    yield Figure(f"{large.size}: peak GB a rank", large.peak_bytes / 1e9, at_most=1)
    yield from tenfold(f"From {larger.size} to {huge.size}", larger, huge)
    yield Figure(f"{huge.size}: peak GB a rank", huge.peak_bytes / 1e9, at_most=4)
    yield Figure(f"{huge.size}: mean Euler error", huge.error, at_most=1e-4)

    run, size = workflow(model="irbc", sectors=countries), f"{countries} countries"
    yield _row("smooth irbc", size, run)
    solving = run.seconds - run.read("errors.nc")["seconds"].sel(stage="errors").item()
    yield Row("smooth irbc, less its errors stage", size, "workflow", solving)
    yield Figure(f"irbc at {size}, less its errors stage, in runs of {large.size}", solving / large.seconds, at_most=3)
