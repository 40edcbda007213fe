"""The adapter between Snakemake and the library.

The rules declare the job graph, and each names its function in `model`, `study`, `collect` or `report`. Those run in
workers (`workers`, `__main__`, `job`). `plan` says what each job depends on and costs, `folder` guards the run's files,
and `driver` joins all this to the rules. Under Slurm, `executor` submits each `task` in a `batch` that `packing`
chooses, and watches it through `slurm`. Only workers import the numerical libraries.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MARK = "@asvfi@"
"""Starts a worker's answer, among whatever else it and its launcher print."""


@contextmanager
def importing() -> Iterator[None]:
    """Spare the garbage collector what libraries make as they load. Walking it took a third of a run's start."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
