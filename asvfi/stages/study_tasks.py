"""The task behind each rule of a study. Each imports its own step, since only some need scikit-learn."""

import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.errors import InputError
from asvfi.stages.context import Context
from asvfi.stages.study_plan import journal_key


def _study(context: Context, reads_source: bool = False) -> tuple[StudyConfig, int]:
    """The study and its seed."""
    study = context.config.study
    assert study is not None
    if reads_source and journal_key(study) != context.job.step.restart_key:
        raise InputError(f"{study.file} changed during the run. Run the command again.")
    context.settings = {"study": study.model_dump(mode="json"), "seed": context.config.seed[0]}
    return study, context.config.seed[0]


def sample(context: Context) -> xr.Dataset:
    from asvfi.study.sampling import design

    return design(*_study(context, reads_source=True))


def gradients(context: Context) -> xr.Dataset:
    from asvfi.study.runner import Journal
    from asvfi.study.sampling import run

    study, seed = _study(context, reads_source=True)
    journal = Journal(context.output.with_suffix(".restart"), context.job.step.restart_key, context.world.rank)
    return run(study, seed, context.read("design"), context.world, journal, context.progress)


def subspace(context: Context) -> xr.Dataset:
    from asvfi.study.directions import estimate

    return estimate(*_study(context), context.read("runs"))


def fit(context: Context) -> xr.Dataset:
    from asvfi.study import fitting

    return fitting.fit(_study(context)[0], context.read("runs"), context.read("subspace"))


def errors(context: Context) -> xr.Dataset:
    from asvfi.study.measures import measure

    return measure(*_study(context), *map(context.read, ("runs", "subspace", "surrogates")))


def compare(context: Context) -> xr.Dataset:
    from asvfi.study import comparison

    return comparison.compare(*_study(context), context.read("runs"), context.read("subspace"), context.world)


def collect(context: Context) -> xr.Dataset:
    from asvfi.study import verdict

    return verdict.collect(_study(context)[0], *map(context.read, ("runs", "subspace", "errors", "comparison")))
