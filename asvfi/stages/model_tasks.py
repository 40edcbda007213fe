"""The task behind each rule of a model solve: read the rule's inputs and call the stage."""

from collections.abc import Callable

import xarray as xr

from asvfi import storage
from asvfi.errors import InputError
from asvfi.settings import Case
from asvfi.solution import assessment, simulation
from asvfi.solution.effects import effects as quantity_effects
from asvfi.solution.solution import Solution
from asvfi.solution.verdict import verdict as judge
from asvfi.solver import checkpoints, rounds
from asvfi.solver.checkpoints import of_training, read_candidate, read_choice, read_training, unless_stopped
from asvfi.solver.iteration import Progress
from asvfi.stages.context import Context
from asvfi.stages.model_plan import solve_key


def _case(context: Context) -> Case:
    step = context.job.step
    case = context.config.cases[step.wildcards["case"]]
    if solve_key(context.config, case) != step.restart_key:
        raise InputError("the model, the warm start or asvfi itself changed during the run. Run the command again.")
    context.settings = case.model_dump(mode="json") | context.config.model_dump(mode="json", include={"warm_start"})
    return case


def sample(context: Context) -> xr.Dataset:
    case, warm_start = _case(context), context.config.warm_start
    if int(context.job.step.wildcards["round"]):
        previous = context.read("previous")
        return unless_stopped(previous, lambda: of_training(rounds.next_sample(case, read_candidate(previous))))
    model = rounds.declare(case)
    start = checkpoints.warm_start(model, storage.read(warm_start)) if warm_start else None
    return unless_stopped(None, lambda: of_training(rounds.first_sample(case, model, start)))


def gradients(context: Context) -> xr.Dataset:
    _case(context)  # Checks that nothing has changed since the run began.

    def stage() -> xr.Dataset:
        training = read_training(states)
        return of_training(training, rounds.gradients(training, context.world))

    return unless_stopped(states := context.read("states"), stage)


def subspace(context: Context) -> xr.Dataset:
    def stage() -> xr.Dataset:
        training = read_training(stepped)
        return checkpoints.of_approximation(training, rounds.subspace(case, training, read_choice(stepped)))

    case, stepped = _case(context), context.read("gradients")
    return unless_stopped(stepped, stage)


def iterate(context: Context) -> xr.Dataset:
    """A converged candidate becomes the restart file and is served unchanged when only the cap has changed.

    Resuming would alter its last digits, and with them the inputs to which later rounds' restart files are tied.
    """
    case, stepped, basis = _case(context), context.read("gradients"), context.read("subspace")
    restart = context.restart(stepped, basis)
    saved = context.world.broadcast(restart.load() if context.world.rank == 0 else None)
    if saved is not None and saved.sizes["sweep"] > case.solver.max_sweeps:
        saved = None
    if saved is not None and saved.attrs.get("outcome") == "converged":
        return saved

    def report(now: Progress) -> None:
        restart.save(lambda: xr.Dataset(checkpoints.of_progress(now)), force=len(now.history) == case.solver.max_sweeps)
        context.progress(f"sweep {len(now.history)}, change {now.history[-1, 0]:.1e}")

    def stage() -> xr.Dataset:
        inputs = read_training(stepped), read_choice(stepped), checkpoints.read_approximation(basis)
        resumed = None if saved is None else checkpoints.read_progress(saved)
        return checkpoints.of_candidate(rounds.iterate(case, *inputs, context.world, resumed, report))

    candidate = unless_stopped(basis, stage)
    if candidate.attrs["outcome"] == "converged":
        restart.save(lambda: candidate, force=True)
    return candidate


def errors(context: Context) -> xr.Dataset:
    return assessment.errors(_case(context), context.read("candidate"), context.world)


def verdict(context: Context) -> xr.Dataset:
    """Publish solution.nc first, if there is one: it is no output of the rule, since a failed case has none."""
    judged, solution = judge(_case(context), context.read("candidate"), context.read("errors"))
    if solution is None:
        return judged
    context.write(solution, context.output.with_name("solution.nc"))
    return judged.assign_attrs(companion="solution.nc")


def _from_solution(context: Context, stage: Callable[[Case, Solution], xr.Dataset]) -> xr.Dataset:
    """A case without a solution gets a dataset that holds only its status."""
    case, judged = _case(context), context.read("verdict")
    if judged["status"] != "solved":
        return judged[["status"]].drop_attrs()
    return stage(case, Solution(storage.read(context.output.with_name("solution.nc"))))


def simulate(context: Context) -> xr.Dataset:
    def stage(case: Case, solution: Solution) -> xr.Dataset:
        assert case.simulation is not None
        return simulation.summary(solution.bellman, solution.fitted, case.simulation, case.seed)

    return _from_solution(context, stage)


def effects(context: Context) -> xr.Dataset:
    def stage(case: Case, solution: Solution) -> xr.Dataset:
        assert case.quantity is not None
        return quantity_effects(solution.bellman, solution.fitted, case.uncertain, case.quantity, case.seed)

    return _from_solution(context, stage)
