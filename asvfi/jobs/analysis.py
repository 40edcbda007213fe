"""The function of each rule that reads from a solution."""

from collections.abc import Callable
from pathlib import Path

import xarray as xr

from asvfi.api import load
from asvfi.estimation import matched
from asvfi.jobs.job import Job
from asvfi.jobs.model import case_of
from asvfi.settings import Case
from asvfi.solution import simulation
from asvfi.solution.effects import effects as quantity_effects
from asvfi.solution.solution import Solution


def _from_solution(job: Job, verdict: Path, stage: Callable[[Case, Solution], xr.Dataset]) -> xr.Dataset:
    """A case without a solution gets a dataset that holds only its status."""
    case, judged = case_of(job), job.read(verdict)
    if judged["status"] != "solved":
        return judged[["status"]].drop_attrs()
    return stage(case, load(verdict.with_name("solution.nc")))


def simulate(job: Job, verdict: Path) -> xr.Dataset:
    def stage(case: Case, solution: Solution) -> xr.Dataset:
        assert case.simulation is not None
        return simulation.summary(solution.policies, case.simulation, case.seed)

    return _from_solution(job, verdict, stage)


def effects(job: Job, verdict: Path) -> xr.Dataset:
    def stage(case: Case, solution: Solution) -> xr.Dataset:
        assert case.quantity is not None
        return quantity_effects(solution.policies, case.uncertain, case.quantity, case.seed)

    return _from_solution(job, verdict, stage)


def calibrate(job: Job, verdict: Path) -> xr.Dataset:
    """The solution at the estimate is the rule's second output. Where there is none, it holds only the status."""
    case, judged = case_of(job), job.read(verdict)
    table, confirmed = judged[["status"]].drop_attrs(), None
    if judged["status"] == "solved":
        table, confirmed = matched(case, case.model, load(verdict.with_name("solution.nc")), progress=False)
    job.write(confirmed.dataset if confirmed else table[["status"]], job.output.parent / "calibrated/solution.nc")
    return table
