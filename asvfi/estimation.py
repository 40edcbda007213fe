"""Calibration from Python: the parameters at which a model's moments match given targets."""

from dataclasses import dataclass
from typing import Any

import xarray as xr
from threadpoolctl import threadpool_limits

from asvfi import api
from asvfi.errors import InputError
from asvfi.settings import CalibrationSettings, Case
from asvfi.solution.matching import match
from asvfi.solution.solution import Solution
from asvfi.solver import rounds


@dataclass(frozen=True)
class Calibration:
    """`solution` is at the estimate, and `family` is the one over the parameters' ranges, which can be used again."""

    table: xr.Dataset
    solution: Solution
    family: Solution

    @property
    def parameters(self) -> dict[str, float]:
        return dict(zip(self.table["parameter"].values.tolist(), self.table["estimate"].values.tolist(), strict=True))


class NotCalibratedError(RuntimeError):
    """The targets lie out of reach, or do not identify a parameter. `table` holds the status and the closest fit."""

    def __init__(self, table: xr.Dataset, family: Solution) -> None:
        super().__init__(f"{table['status'].item()}: {table['advice'].item()}")
        self.table, self.family = table, family


def _solve(case: Case, model: Any, progress: bool, **changes: Any) -> Solution:
    return api.solve(model, progress=progress, **{key: value for key, value in case if key != "model"} | changes)


def matched(case: Case, model: Any, family: Solution, progress: bool) -> tuple[xr.Dataset, Solution | None]:
    """The case's calibration, from its solution over the parameters' ranges."""

    def solve_at(estimate: dict[str, float]) -> Solution | str:
        fixed = {"parameters": case.parameters | estimate, "uncertain": {}}
        try:
            return _solve(case, model, progress, **fixed, **dict.fromkeys(["simulation", "quantity", "calibration"]))
        except api.NotSolvedError as error:
            return str(error)

    assert case.calibration is not None
    with threadpool_limits(1):
        return match(family.policies, case.calibration, case.seed, solve_at)


def calibrate(
    model: Any = "growth",
    *,
    family: Solution | None = None,
    warm_start: Solution | None = None,
    progress: bool = True,
    **settings: Any,
) -> Calibration:
    """Find the values of the `uncertain` parameters that match the `targets`, or raise `NotCalibratedError`.

    The keywords are those of `solve` and of the config's `calibration`. `family` spares the first solve.
    """
    own = {key: settings.pop(key) for key in CalibrationSettings.model_fields if key in settings}
    case = api.case_of(model, settings | {"calibration": own})
    if family is None:
        family = _solve(case, model, progress, warm_start=warm_start)
    elif family.model.declaration.model_dump_json() != rounds.declare(case, model).declaration.model_dump_json():
        raise InputError("`family` was solved for another model, or for other sectors, parameters or ranges")
    table, solution = matched(case, model, family, progress)
    if solution is None:
        raise NotCalibratedError(table, family)
    return Calibration(table, solution, family)
