"""The rows of studies.py, how a study's cost grows, and a study through the command line."""

from pathlib import Path

import studies
from commands import workflow_from
from measuring import Row, tenfold

EXAMPLE = Path(__file__).parents[1] / "config/study.yaml"


def measure(small):
    run = workflow_from(EXAMPLE.read_text())
    error = float(run.read("study.nc")["nrmsd"].min())
    job = "`asvfi run config/study.yaml`, nrmsd of the best surrogate"
    yield Row(job, "", "command line", run.seconds, run.peak_bytes, error)
    if small:
        yield studies.process_row("exponential_2", 16, 1, 1)
        yield studies.static_row(2, 1)
    else:
        yield from studies.processes()
        yield from studies.chaos()
    rows = {}
    for pair in [((20, 2), (200, 2))] if small else studies.TENFOLD:
        for size in pair:
            if size not in rows:
                rows[size] = studies.study_row(*size)
                yield rows[size]
        before, after = (rows[size] for size in pair)
        yield from tenfold(f"A study from {before.size} to {after.size}", before, after)
