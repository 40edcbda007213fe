"""Solving and loading from Python, with no Snakemake and no MPI."""

import sys
import time
from collections.abc import Callable
from os import PathLike
from typing import Any

import xarray as xr
from pydantic import ValidationError
from threadpoolctl import threadpool_limits

from asvfi import machine, storage
from asvfi.config.reading import explain
from asvfi.errors import InputError
from asvfi.models.calibration import default_sectors
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solution import migration
from asvfi.solution.assessment import assess
from asvfi.solution.checks import check
from asvfi.solution.solution import Solution
from asvfi.solution.verdict import verdict
from asvfi.solver import checkpoints, rounds
from asvfi.solver.records import SolverError
from asvfi.solver.refinement import refine

QUIET_SECONDS = 3.0


class NotSolvedError(RuntimeError):
    """The case did not converge or missed its accuracy limit. `errors` holds its status and diagnostics."""

    def __init__(self, errors: xr.Dataset) -> None:
        super().__init__(f"{errors['status'].item()}: {errors['advice'].item()}")
        self.errors = errors


def load(path: str | PathLike[str]) -> Solution:
    """Open a `solution.nc`. It needs neither the model's file nor the rest of the run."""
    dataset = storage.read(path)
    if "verdict" not in dataset.attrs:
        raise InputError(f"{path} is not a solution: only a solved case has one, named solution.nc")
    return Solution(dataset)


def _progress_lines() -> Callable[[str], None]:
    """Prints to standard error, but not sooner than `QUIET_SECONDS` after the start or the last line."""
    began = last = time.monotonic()

    def say(line: str) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= QUIET_SECONDS:
            print(f"asvfi, {now - began:.0f} s: {line}", file=sys.stderr, flush=True)
            last = now

    return say


def case_of(model: Any, settings: dict[str, Any]) -> Case:
    """The case of a Python call."""
    try:
        case = Case(model=model if isinstance(model, str) else "", **settings)
    except ValidationError as error:
        raise InputError(explain(error, settings, "this call")) from None
    if "sectors" in settings:
        return case
    return case.model_copy(update={"sectors": default_sectors(model, case.parameters)})


def solve(
    model: Any = "growth", *, warm_start: Solution | None = None, progress: bool = True, **settings: Any
) -> Solution:
    """Solve one case, through the stages that the workflow runs, or raise `NotSolvedError`.

    `model` is a built-in name, `file.py:name`, a `Model`, or a function of the sectors that returns one. With
    `progress`, a solve that takes a while says where it stands. The other keywords are the config's: sectors, method,
    parameters, uncertain, seed, solver and accuracy.
    """
    case = case_of(model, settings)
    rounds.estimate(case, model).require(machine.memory_bytes(), case.method)
    say, world = _progress_lines() if progress else lambda _: None, World()
    with threadpool_limits(1):  # the matrices are small, and threads slow them down
        equations = rounds.declare(case, model)
        solved = rounds.solved_as(case, equations)
        start = migration.warm_start(solved, warm_start.dataset) if warm_start else None
        check(case, equations)
        try:
            best, ahead = refine(case, rounds.solve_rounds(case, solved, start, say), world, say)
            judged, solution = verdict(case, checkpoints.of_candidate(best), assess(case, best, world, ahead))
        except SolverError as failure:
            judged, solution = verdict(case, checkpoints.of_failure(failure), xr.Dataset())
    if solution is None:
        raise NotSolvedError(judged)
    return Solution(solution.assign_attrs(config=case.model_dump_json(), seed=case.seed))
