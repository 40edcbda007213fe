"""The function of each rule of a study. Each imports its own step, since only some need scikit-learn."""

from pathlib import Path

import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.jobs import journal
from asvfi.jobs.job import Job
lazy from asvfi.study import comparison, fitting, verdict
lazy from asvfi.study.directions import estimate
lazy from asvfi.study.measures import measure
lazy from asvfi.study.runner import Journal
lazy from asvfi.study.sampling import design, run


def _study(job: Job) -> tuple[StudyConfig, int]:
    """The study and its seed."""
    study = job.config.study
    assert study is not None
    job.settings = {"study": study.model_dump(mode="json"), "seed": job.config.seed[0]}
    return study, job.config.seed[0]


def sample(job: Job) -> xr.Dataset:
    journal.require_unchanged(job.config, job.restart_key)
    return design(*_study(job))


def gradients(job: Job, design: Path) -> xr.Dataset:
    with journal.recording(job.config, job.restart_key, job.world) as folder:
        finished = Journal(folder, job.restart_key, job.world.rank)
        return run(*_study(job), job.read(design), job.world, finished, job.progress)


def subspace(job: Job, runs: Path) -> xr.Dataset:
    return estimate(*_study(job), job.read(runs))


def fit(job: Job, runs: Path, subspace: Path) -> xr.Dataset:
    return fitting.fit(_study(job)[0], job.read(runs), job.read(subspace))


def errors(job: Job, runs: Path, subspace: Path, surrogates: Path) -> xr.Dataset:
    return measure(*_study(job), *map(job.read, (runs, subspace, surrogates)))


def compare(job: Job, runs: Path, subspace: Path) -> xr.Dataset:
    return comparison.compare(*_study(job), job.read(runs), job.read(subspace), job.world)


def collect(job: Job, runs: Path, subspace: Path, errors: Path, comparison: Path) -> xr.Dataset:
    return verdict.collect(_study(job)[0], *map(job.read, (runs, subspace, errors, comparison)))
