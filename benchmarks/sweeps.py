"""A sweep of small cases beside the same solves in one process, and config/slurm.yaml on Slurm beside its local run.

The second needs a cluster, such as that of `.ci/slurm-local.sh`, and is left out without one.
"""

import os
import sys
from pathlib import Path

from commands import RUN, execute, fresh_folder, workflow, workflow_from
from measuring import Figure, Row

ON_SLURM = Path(__file__).parents[1] / "config/slurm.yaml"


def _small_cases(count):
    script = f"import asvfi\nfor seed in range({count}): asvfi.solve(sectors=3, seed=seed)"
    alone, swept = execute([sys.executable, "-c", script], fresh_folder()), workflow(sectors=3, seed=[*range(count)])
    size = f"{count} cases of 3 sectors"
    yield Row("growth, in one process", size, "Python", alone.seconds, alone.peak_bytes)
    yield Row("growth, as a sweep", size, "workflow", swept.seconds, swept.peak_bytes)
    yield Figure(f"{size}: seconds beyond 0.6 times one process", swept.seconds - 0.6 * alone.seconds, at_most=6)


def _on_slurm():
    local, folder = workflow_from(ON_SLURM.read_text()), fresh_folder()
    (folder / "config.yaml").write_text(ON_SLURM.read_text())
    submitted = execute([*RUN, "--slurm"], folder)
    yield Row("config/slurm.yaml", "", "workflow", local.seconds, local.peak_bytes)
    yield Row("config/slurm.yaml", "", "Slurm", submitted.seconds)
    yield Figure(
        "On Slurm: seconds beyond 1.5 times the local run", submitted.seconds - 1.5 * local.seconds, at_most=30
    )
    submissions = submitted.output.count("has been submitted") / submitted.read("errors.nc")["status"].size
    yield Figure("On Slurm: submissions a case", submissions, at_most=1)


def measure(small):
    yield from _small_cases(4 if small else 40)
    if "ASVFI_TEST_SLURM" in os.environ and not small:
        yield from _on_slurm()
