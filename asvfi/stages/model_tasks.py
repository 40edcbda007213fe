"""The task behind each rule of a model solve: read the rule's inputs and call the stage."""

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
    return model.gradients(_case(context), context.read("states"), context.world)


def subspace(context: Context) -> xr.Dataset:
    return model.subspace(_case(context), context.read("gradients"))


def iterate(context: Context) -> xr.Dataset:
    def progress(sweep: int, change: float) -> None:
        context.progress(f"sweep {sweep}, change {change:.1e}")

    inputs = context.read("gradients"), context.read("subspace")
    return model.iterate(_case(context), *inputs, context.world, context.restart(*inputs), progress)


def errors(context: Context) -> xr.Dataset:
    return model.errors(_case(context), context.read("candidate"), context.world)


def verdict(context: Context) -> xr.Dataset:
    """Publish solution.nc first, if there is one: it is no output of the rule, since a failed case has none."""
    judged, solution = model.verdict(_case(context), context.read("candidate"), context.read("errors"))
    if solution is None:
        return judged
    context.write(solution, context.output.with_name("solution.nc"))
    return judged.assign_attrs(companion="solution.nc")


def simulate(context: Context) -> xr.Dataset:
    """A case without a solution gets a dataset that holds only its status."""
    case, judged = _case(context), context.read("verdict")
    if judged["status"] != "solved":
        return judged[["status"]].drop_attrs()
    return model.simulate(case, storage.read(context.output.with_name("solution.nc")))
