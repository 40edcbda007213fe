"""The task behind each rule of a model solve: read the rule's inputs and call the stage."""

from collections.abc import Callable

import xarray as xr

from asvfi import storage
from asvfi.dynamic.settings import Case
from asvfi.errors import InputError
from asvfi.stages import model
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
    round = int(context.job.step.wildcards["round"])
    warm_start = context.config.warm_start
    previous = context.read("previous") if round else storage.read(warm_start) if warm_start else None
    return model.sample(_case(context), round, previous)


def gradients(context: Context) -> xr.Dataset:
    _case(context)  # Checks that nothing has changed since the run began.
    return model.gradients(context.read("states"), context.world)


def subspace(context: Context) -> xr.Dataset:
    return model.subspace(_case(context), context.read("gradients"))


def iterate(context: Context) -> xr.Dataset:
    """A converged candidate becomes the restart file and is served unchanged when only the cap has changed.

    Resuming would alter its last digits, and with them the inputs to which later rounds' restart files are tied.
    """

    def progress(sweep: int, change: float) -> None:
        context.progress(f"sweep {sweep}, change {change:.1e}")

    def is_converged(dataset: xr.Dataset) -> bool:
        return dataset.attrs.get("outcome") == "converged" and dataset.sizes["sweep"] <= case.solver.max_sweeps

    case, inputs = _case(context), (context.read("gradients"), context.read("subspace"))
    restart = context.restart(*inputs)
    saved = context.world.broadcast(restart.load() if context.world.rank == 0 else None)
    if saved is not None and is_converged(saved):
        return saved
    candidate = model.iterate(case, *inputs, context.world, restart, progress)
    if is_converged(candidate):
        restart.save(lambda: candidate, force=True)
    return candidate


def errors(context: Context) -> xr.Dataset:
    return model.errors(_case(context), context.read("candidate"), context.world)


def verdict(context: Context) -> xr.Dataset:
    """Publish solution.nc first, if there is one: it is no output of the rule, since a failed case has none."""
    judged, solution = model.verdict(_case(context), context.read("candidate"), context.read("errors"))
    if solution is None:
        return judged
    context.write(solution, context.output.with_name("solution.nc"))
    return judged.assign_attrs(companion="solution.nc")


def _from_solution(context: Context, stage: Callable[[Case, xr.Dataset], xr.Dataset]) -> xr.Dataset:
    """A case without a solution gets a dataset that holds only its status."""
    case, judged = _case(context), context.read("verdict")
    if judged["status"] != "solved":
        return judged[["status"]].drop_attrs()
    return stage(case, storage.read(context.output.with_name("solution.nc")))


def simulate(context: Context) -> xr.Dataset:
    return _from_solution(context, model.simulate)


def effects(context: Context) -> xr.Dataset:
    return _from_solution(context, model.quantity_effects)
