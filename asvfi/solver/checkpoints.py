"""The solver's records as datasets, and back. docs/datasets.md describes the variables."""

from collections.abc import Callable
from dataclasses import asdict, astuple, fields
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from asvfi.bellman.box import Box
from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import FiniteBellman, Tube, operator
from asvfi.bellman.operator import Bellman
from asvfi.bellman.quadrature import Rungs
from asvfi.models.calibrated import CalibratedModel
from asvfi.models.equations import Array, Equations, States
from asvfi.solver.approximation import Approximation
from asvfi.solver.induction import Induction
from asvfi.solver.iteration import HISTORY, Progress
from asvfi.solver.records import Candidate, Diagnostics, SolverError, Tally, Training
from asvfi.value.axis import read_axes, stored_axes
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import read_value
from asvfi.value.prior import Prior
from asvfi.value.schedule import Schedule, read_functions, stored_functions

type Variables = dict[str, tuple[tuple[str, ...], Any]]

_CHOICE = {
    "prices": ("point", "constraint"),
    "value": ("point",),
    "gradient": ("point", "own_state", "sector"),
    "solved": ("point",),
    "retried": ("point",),
}
_SPECTRUM = ("eigenvalue", "eigenvalue_low", "eigenvalue_high")


def scalars(**values: Any) -> Variables:
    return {name: ((), value) for name, value in values.items()}


def _of_tube(name: str, box: Box) -> Variables:
    return {f"{name}_ends": (("box_period", "box_axis", "low_high"), box.ends)} if isinstance(box, Tube) else {}


def build(model: Equations, box: Box, *groups: Variables, **attributes: Any) -> xr.Dataset:
    """A dataset of these variables that also carries the model and the training box."""
    variables = stored_axes("own_box", "own_state", box.own) | stored_axes("shared_box", "shared_state", box.shared)
    variables |= _of_tube("trained", box)
    for group in groups:
        variables |= group
    names = {"own_state": model.states, "shared_state": model.shared, "control": model.controls}
    coordinates = {dimension: np.array(values, str) for dimension, values in (names | model.declaration.labels).items()}
    return xr.Dataset(variables, coordinates, {"declaration": model.declaration.model_dump_json(), **attributes})


@lru_cache(maxsize=4)
def declared_operator(declaration: str) -> Bellman:
    return operator(Equations(CalibratedModel.model_validate_json(declaration)))


def read_operator(dataset: xr.Dataset) -> Bellman:
    outer, inner, joint = dataset["rungs"].values.tolist()
    bellman = declared_operator(dataset.attrs["declaration"]).under(Rungs(outer, inner, bool(joint)))
    if "promised_ends" in dataset:
        return bellman.within(Tube.of(read_box(dataset), dataset["promised_ends"].values))
    return bellman


def stretched(dataset: xr.Dataset, sectors: int) -> xr.Dataset:
    """A dataset over another number of sectors, each of which copies the nearest in rank."""
    return dataset.isel(sector=np.linspace(0, dataset.sizes["sector"] - 1, sectors).round().astype(int))


def of_whole_economy(candidate: xr.Dataset) -> xr.Dataset:
    """A candidate as it is or, if it is a stand-in's, over all the sectors."""
    declared = declared_operator(candidate.attrs["declaration"]).model.declaration
    if not declared.stands_for:
        return candidate
    whole = declared.model_copy(update={"sectors": declared.stands_for, "stands_for": None})
    return stretched(candidate, whole.sectors).assign_attrs(declaration=whole.model_dump_json())


def read_box(dataset: xr.Dataset) -> Box:
    own, shared = read_axes(dataset, "own_box"), read_axes(dataset, "shared_box")
    return Tube(own, shared, dataset["trained_ends"].values) if "trained_ends" in dataset else Box(own, shared)


def _with_terminal(dataset: xr.Dataset) -> list[ValueFunction]:
    bellman = declared_operator(dataset.attrs["declaration"])
    assert isinstance(bellman, FiniteBellman)
    terminal = bellman.terminal()
    return read_functions(dataset) + [terminal] * terminal.exact


def read_fitted(dataset: xr.Dataset) -> ValueFunction:
    """The value function of a dataset, which with a horizon is that of all periods."""
    return Schedule.of(_with_terminal(dataset)) if "fitted_period" in dataset.dims else read_value(dataset)


def of_operator(bellman: Bellman) -> Variables:
    rungs = np.array(astuple(bellman.rule.rungs), int)
    return {"rungs": (("outer_inner_joint",), rungs), **_of_tube("promised", bellman.box)}


def _read_tally(dataset: xr.Dataset) -> Tally:
    return Tally(*(int(dataset[field.name]) for field in fields(Tally)))


def _of_spectrum(spectrum: Array) -> Variables:
    return {name: (("feature",), row) for name, row in zip(_SPECTRUM, spectrum, strict=True)}


def _read_spectrum(dataset: xr.Dataset) -> Array:
    return np.array([dataset[name].values for name in _SPECTRUM])


def of_training(training: Training, choice: Choice | None = None) -> xr.Dataset:
    """states.nc or, with the Bellman step's `choice`, gradients.nc."""
    model, states = training.bellman.model, training.states
    found: Variables = {
        "own": (("point", "own_state", "sector"), states.own),
        "shared": (("point", "shared_state"), states.shared),
    }
    found |= training.start.variables() | scalars(**asdict(training.tally)) | of_operator(training.bellman)
    found["filling"] = (("point",), np.zeros(len(states), bool) if training.filling is None else training.filling)
    if choice is not None:
        found |= {name: (dimensions, getattr(choice, name)) for name, dimensions in _CHOICE.items()}
        controls, others = np.split(choice.controls, [len(model.controls)], axis=1)
        found |= {
            "controls": (("point", "control", "sector"), controls),
            "other_unknowns": (("point", "unknown", "sector"), others),
        }
    return build(model, training.box, found, round=training.round, level=training.level, residual=training.residual)


def read_training(dataset: xr.Dataset) -> Training:
    setting = read_operator(dataset), read_box(dataset), int(dataset.attrs["round"]), int(dataset.attrs["level"])
    states = States(dataset["own"].values, dataset["shared"].values)
    return Training(
        *setting,
        _read_tally(dataset),
        states,
        read_fitted(dataset),
        float(dataset.attrs["residual"]),
        dataset["filling"].values,
    )


def read_choice(dataset: xr.Dataset) -> Choice:
    unknowns = np.concatenate([dataset["controls"].values, dataset["other_unknowns"].values], axis=1)
    return Choice(unknowns, *(dataset[name].values for name in _CHOICE))


def _of_approximation(approximation: Approximation) -> Variables:
    prior = approximation.prior
    found = approximation.fitted.variables() | _of_spectrum(approximation.spectrum)
    found |= {
        "trait_degrees": (("trait_loading", "trait"), prior.trait_degrees),
        "rates": (("prior_axis",), prior.rates),
    }
    return found | scalars(level=prior.level, lifted_cost=prior.lifted_cost, noise=prior.noise)


def of_approximation(training: Training, approximation: Approximation) -> xr.Dataset:
    return build(training.bellman.model, training.box, _of_approximation(approximation))


def read_approximation(dataset: xr.Dataset) -> Approximation:
    level, lifted_cost, noise = (float(dataset[name]) for name in ("level", "lifted_cost", "noise"))
    prior = Prior(
        dataset["trait_degrees"].values, dataset.sizes["own_state"], dataset["rates"].values, level, lifted_cost, noise
    )
    return Approximation(read_value(dataset), prior, _read_spectrum(dataset))


def of_progress(progress: Progress) -> Variables:
    found: Variables = {"coefficients": (("term",), progress.coefficients)}
    found |= {f"sweep_{name}": (("sweep",), column) for name, column in zip(HISTORY, progress.history.T, strict=True)}
    return found | scalars(horizon=progress.horizon)


def of_restart(training: Training, progress: Progress) -> xr.Dataset:
    """Where an iteration stands: after a sweep or, with a horizon, after a period."""
    found = of_progress(progress)
    if not isinstance(progress, Induction):
        return xr.Dataset(found)
    found |= (
        _of_approximation(progress.last) | stored_functions(progress.functions) | scalars(last_period=progress.period)
    )
    found["draws"] = ("period_term", "draw"), np.concatenate(progress.draws)
    found["records"] = ("done", "record"), progress.records
    return build(training.bellman.model, training.box, found)


def read_progress(dataset: xr.Dataset) -> Progress:
    if "records" in dataset:
        last, records = read_approximation(dataset), dataset["records"].values
        functions, draws = _with_terminal(dataset), [dataset["draws"].values]
        return Induction(
            last.fitted.coefficients,
            1.0,
            period=int(dataset["last_period"]),
            last=last,
            functions=functions,
            draws=draws,
            records=records,
        )
    history = np.column_stack([dataset[f"sweep_{name}"].values for name in HISTORY])
    horizon = float(dataset["horizon"])
    return Progress(dataset["coefficients"].values, horizon, history, dataset.attrs.get("outcome", "not converged"))


def of_candidate(candidate: Candidate) -> xr.Dataset:
    basis, progress, numbers = candidate.fitted.basis, candidate.progress, asdict(candidate.diagnostics)
    timing = {name: numbers.pop(name) for name in ("parallel_seconds", "serial_seconds")}
    found = of_progress(progress) | candidate.fitted.variables() | _of_spectrum(candidate.spectrum)
    found |= of_operator(candidate.bellman) | scalars(**numbers, **asdict(candidate.tally))
    terms = "period_term" if isinstance(candidate.fitted, Schedule) else "term"
    found |= {"draws": ((terms, "draw"), candidate.draws), "leave_one_out": (("left_out",), candidate.leave_one_out)}
    found |= scalars(change=progress.history[-1, 0], dimension=basis.dimension, term_count=len(basis))
    found |= scalars(leave_one_out_rms=np.sqrt(np.mean(candidate.leave_one_out**2)))
    found |= scalars(extended_periods=candidate.extended_periods)
    model = candidate.bellman.model
    return build(
        model, candidate.box, found, outcome=progress.outcome, round=candidate.round, level=candidate.level, **timing
    )


def read_candidate(dataset: xr.Dataset) -> Candidate:
    numbers = dataset.attrs | {name: item.item() for name, item in dataset.items() if not item.ndim}
    return Candidate(
        *(
            read_operator(dataset),
            read_box(dataset),
            int(dataset.attrs["round"]),
            int(dataset.attrs["level"]),
            _read_tally(dataset),
        ),
        *(read_fitted(dataset), read_progress(dataset)),
        *(dataset["draws"].values, dataset["leave_one_out"].values, _read_spectrum(dataset)),
        Diagnostics(*(numbers[field.name] for field in fields(Diagnostics))),
        numbers["extended_periods"],
    )


def of_failure(error: SolverError) -> xr.Dataset:
    return xr.Dataset(scalars(**asdict(error.tally)), attrs={"outcome": "failed", "failure": str(error)})


def unless_stopped(source: xr.Dataset | None, stage: Callable[[], xr.Dataset]) -> xr.Dataset:
    """The stage's dataset, or one that records its failure. A `source` that failed or hit the cap is passed on."""
    if source is not None and source.attrs.get("outcome") in ("failed", "not converged"):
        return source
    try:
        return stage()
    except SolverError as error:
        return of_failure(error)
