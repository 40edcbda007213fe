"""The function of each rule of a model solve: read the rule's inputs and call the stage."""

from dataclasses import replace
from pathlib import Path

import xarray as xr

from asvfi import storage
from asvfi.errors import InputError
from asvfi.jobs.job import Job
from asvfi.jobs.model_plan import solve_key
from asvfi.settings import Case
from asvfi.solution import assessment, migration
from asvfi.solution.verdict import verdict as judge
from asvfi.solver import checkpoints, refinement, rounds, stages
from asvfi.solver.checkpoints import of_training, read_candidate, read_choice, read_training, unless_stopped
from asvfi.solver.iteration import Progress
from asvfi.solver.records import Candidate

_FINISHED = ("converged", "diverged")


def case_of(job: Job) -> Case:
    case = job.config.cases[job.wildcards["case"]]
    job.settings = case.model_dump(mode="json") | job.config.model_dump(mode="json", include={"warm_start"})
    return case


def sample(job: Job, previous: list[Path]) -> xr.Dataset:
    """`previous` is the last round's candidate, if any. Only the first round reads the user's files."""
    case, warm_start = case_of(job), job.config.warm_start
    if previous:
        candidate = job.read(*previous)
        return unless_stopped(candidate, lambda: of_training(rounds.next_sample(case, read_candidate(candidate))))
    model = rounds.declare(case)
    if solve_key(job.config, case, model) != job.restart_key:
        raise InputError("the model, the warm start or asvfi itself changed during the run. Run the command again.")
    model = rounds.solved_as(case, model)
    start = migration.warm_start(model, storage.read(warm_start)) if warm_start else None
    return unless_stopped(None, lambda: of_training(rounds.first_sample(case, model, start)))


def gradients(job: Job, states: Path) -> xr.Dataset:
    def stage() -> xr.Dataset:
        training = read_training(sampled)
        return of_training(training, stages.gradients(training, job.world))

    case_of(job)
    return unless_stopped(sampled := job.read(states), stage)


def subspace(job: Job, gradients: Path) -> xr.Dataset:
    def stage() -> xr.Dataset:
        training = read_training(stepped)
        found = stages.subspace(case, training, read_choice(stepped))
        job.leave(found.gram)
        return checkpoints.of_approximation(training, found)

    case, stepped = case_of(job), job.read(gradients)
    return unless_stopped(stepped, stage)


def iterate(job: Job, gradients: Path, subspace: Path) -> xr.Dataset | None:
    """A converged candidate becomes the restart file and is served unchanged when only the cap has changed.

    Resuming would alter its last digits, and with them the inputs to which later rounds' restart files are tied.
    """
    case, stepped, basis = case_of(job), job.read(gradients), job.read(subspace)
    restart = job.restart(stepped, basis)
    saved = job.world.broadcast(restart.load() if job.world.rank == 0 else None)
    if saved is not None and saved.sizes["sweep"] > case.solver.max_sweeps:
        saved = None
    if saved is not None and saved.attrs.get("outcome") in _FINISHED:
        return saved

    def stage() -> xr.Dataset:
        def report(now: Progress) -> None:
            restart.save(
                lambda: checkpoints.of_restart(training, now), force=len(now.history) == case.solver.max_sweeps
            )
            job.progress(str(now))

        training, resumed = read_training(stepped), None if saved is None else checkpoints.read_progress(saved)
        first = replace(checkpoints.read_approximation(basis), gram=job.left_with(subspace))
        inputs = training, read_choice(stepped), first
        return checkpoints.of_candidate(stages.iterate(case, *inputs, job.world, resumed, report))

    candidate = unless_stopped(basis, stage)
    if candidate.attrs["outcome"] not in _FINISHED:
        return candidate
    job.write(restart.stamped(candidate), job.output)
    restart.adopt(job.output)
    return None


def refine(job: Job, candidate: Path) -> xr.Dataset:
    """The best candidate so far is the restart file, so a kill loses at most one round."""
    case, planned = case_of(job), job.read(candidate)
    restart = job.restart(planned, xr.Dataset({"target": case.accuracy.target}))

    def keep(best: Candidate) -> None:
        restart.save(lambda: checkpoints.of_candidate(best), force=True)

    def stage() -> xr.Dataset:
        saved = job.world.broadcast(restart.load() if job.world.rank == 0 else None)
        start = read_candidate(planned if saved is None else saved)
        best, ahead = refinement.refine(case, start, job.world, job.progress, keep)
        job.leave(ahead)
        return checkpoints.of_candidate(best)

    return unless_stopped(planned, stage)


def errors(job: Job, candidate: Path) -> xr.Dataset:
    return assessment.errors(case_of(job), job.read(candidate), job.world, job.left_with(candidate))


def verdict(job: Job, candidate: Path, errors: Path) -> xr.Dataset:
    """Publish solution.nc first, if there is one: it is no output of the rule, since a failed case has none."""
    judged, solution = judge(case_of(job), job.read(candidate), job.read(errors))
    if solution is None:
        return judged
    job.write(solution, job.output.with_name("solution.nc"))
    return judged.assign_attrs(companion="solution.nc")
