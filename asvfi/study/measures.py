"""What is measured on a study's surrogates: held-out errors, sensitivities, and the curves that a report draws.

Held-out points are the test points or, where there are none, all samples under cross-validation, in which a fold makes
every choice afresh; but for the number of directions of a fit to gradients, which would cost ten times as much.
"""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from sklearn.base import clone

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import grid_points, inputs_of, samples_of, stacked
from asvfi.study.fitting import fit_to
from asvfi.surrogates import checks, stored, subspace, validation
from asvfi.surrogates.asgp import ASGP, GaussianProcess
from asvfi.surrogates.auto import AutoSurrogate
from asvfi.surrogates.chaos import ProjectedChaos
from asvfi.surrogates.inputs import Inputs

LINE_POINTS = 101


class _HeldOut(NamedTuple):
    """What one surrogate of one output gives."""

    mean: np.ndarray
    deviation: np.ndarray
    least_error: float
    """What the error is known to be at least, although the held-out points do not show it."""
    grid: np.ndarray | None


def errors(truth: np.ndarray, predicted: np.ndarray, least: float = 0.0) -> dict[str, float]:
    """Measures of `predicted` (n,) against `truth` (n,). For a constant truth, shares are of its size."""
    miss = predicted - truth
    rmse, deviation = max(checks.rms(miss), least), checks.spread(truth)
    size = np.abs(truth).max() or 1.0
    return {
        "rmse": rmse,
        "nrmsd": rmse / (np.ptp(truth) if deviation else size),
        "relative_rmse": checks.rms(miss / truth) if truth.all() else np.nan,
        "max_error": float(np.abs(miss).max()),
        "unexplained": (rmse / (deviation or size)) ** 2,
    }


def measure(study: StudyConfig, seed: int, runs: xr.Dataset, directions: xr.Dataset, fits: xr.Dataset) -> xr.Dataset:
    """All measures of all outputs; docs/studies.md lists the variables."""
    inputs, names, kinds = inputs_of(runs), study.output_names, study.kinds
    points, truth = (runs[f"test_{name}" if "test_x" in runs else name].to_numpy() for name in "xy")
    if study.by_components:
        whole = stored.unbundle(fits, None, "auto")
        surrogates = [{"auto": whole.for_output(output)} for output in range(len(names))]
        held_out = [{"auto": one} for one in _held_out(whole, runs, slice(None), inputs, seed)]
    else:
        surrogates = [{kind: stored.unbundle(fits, name, kind) for kind in kinds} for name in names]
        held_out = [
            {kind: _held_out(own[kind], runs, slice(output, output + 1), inputs, seed)[0] for kind in kinds}
            for output, own in enumerate(surrogates)
        ]
    parts = [
        stacked([_accuracy(own[kind], held_out[output][kind], truth[:, output]) for kind in kinds], "surrogate")
        | _along_directions(study, inputs, runs, directions, output, own, points)
        | _described(own)
        for output, own in enumerate(surrogates)
    ]
    dataset = xr.Dataset(
        stacked(parts, "output"), {"output": runs["output"], "input": runs["input"], "surrogate": kinds}
    )

    judged, is_dependent = "auto", surrogates[0]["auto"].dependent_
    if study.chaos.multi_element and "chaos" in kinds and not is_dependent:  # which AutoSurrogate does not try
        judged = min(("auto", "chaos"), key=lambda kind: float(dataset["unexplained"].sel(surrogate=kind).sum()))
    sources = [whole] if study.by_components else [own[judged] for own in surrogates]
    measured = dataset["rmse"].sel(surrogate=judged).to_numpy() * ("test_x" in runs)
    dataset.update(_statistics(sources, np.split(measured, len(sources)), seed))
    if "other_input" in dataset.dims:
        dataset = dataset.assign_coords(other_input=runs["input"].to_numpy())
    dataset["fit_seconds"] = fits["fit_seconds"].variable
    dataset["test_x"], dataset["test_y"] = (("test", "input"), points), (("output", "test"), truth.T)
    dataset["unresolved"] = (
        "input",
        validation.unresolved(samples_of(runs, 0), ~inputs.discrete) & ("test_x" not in runs),
    )
    how = "test points" if "test_x" in runs else f"{len(list(validation.folds(points)))}-fold cross-validation"
    return dataset.assign_attrs(held_out=how, judged_surrogate=judged)


def _held_out(surrogate: Any, runs: xr.Dataset, outputs: slice, inputs: Inputs, seed: int) -> list[_HeldOut]:
    """For each of the `outputs` that `surrogate` predicts."""
    samples = samples_of(runs, outputs.start or 0)
    values = runs["y"].to_numpy()[:, outputs]
    least = np.zeros(values.shape[1])
    if "test_x" in runs:
        mean, deviation = _predict(surrogate, runs["test_x"].to_numpy())
    else:
        mean, deviation = np.full((2, len(values)), np.nan)
        if isinstance(surrogate, AutoSurrogate):
            merged = checks.samples(samples.points, values, None, several=True).values
            rows = checks.distinct(samples.points)[1] if len(merged) < len(values) else slice(None)
            mean = (merged - surrogate.outputs_.held_out)[rows]
        else:
            for held in validation.folds(samples.points, seed):
                refitted = clone(surrogate)
                if samples.gradients is not None and type(surrogate) in (ASGP, ProjectedChaos):
                    refitted.set_params(n_components=min(surrogate.n_components_, int(np.sum(~held))))
                mean[held], deviation[held] = _predict(fit_to(refitted, samples.take(~held)), samples.points[held])
        # On a grid, rows that are left out one by one are too easy to predict.
        if validation.unresolved(samples, ~inputs.discrete).any():
            least = values.std(axis=0)
        elif (validation.levels(samples.points)[~inputs.discrete] <= validation.MOST_LEVELS).any():
            least = np.atleast_1d(surrogate.validation_error_)
    grids = [None] * len(least)
    if "grid_y" in runs:
        grids = surrogate.predict(grid_points(runs)).T.reshape(-1, *runs["grid_y"].shape[1:])
    means = mean.reshape(len(mean), -1).T
    return [_HeldOut(own, deviation, error, grid) for own, error, grid in zip(means, least, grids, strict=True)]


def _accuracy(surrogate: Any, found: _HeldOut, truth: np.ndarray) -> dict[str, Any]:
    inside = np.abs(found.mean - truth) <= 1.96 * found.deviation + 1e-14 * np.abs(truth)
    variables: dict[str, Any] = errors(truth, found.mean, found.least_error) | {
        "validation_error": surrogate.validation_error_,
        "prediction": ("test", found.mean),
        "prediction_std": ("test", found.deviation),
        "coverage": inside.mean() if isinstance(surrogate, GaussianProcess) else np.nan,
        "half_width": 1.96 * np.median(found.deviation),
        "surrogate_dimension": surrogate.n_components_,
    }
    return variables | ({} if found.grid is None else {"grid_prediction": (("grid_first", "grid_second"), found.grid)})


def _along_directions(
    study: StudyConfig,
    inputs: Inputs,
    runs: xr.Dataset,
    directions: xr.Dataset,
    output: int,
    surrogates: dict[str, Any],
    held_out: np.ndarray,
) -> dict[str, Any]:
    weights, eigenvalues, scores, dimension = (
        directions[name].to_numpy()[output] for name in ("weight", "eigenvalue", "activity_score", "dimension")
    )
    coordinates = inputs.standard if study.coordinates == "standard" else np.asarray
    leading, points = surrogates.get("asgp", surrogates[study.kinds[0]]), runs["x"].to_numpy()
    is_validated = study.dimension == "validation" and "asgp" in surrogates and "gradient" in runs
    if is_validated and leading.n_components_ < dimension:
        dimension, scores = (
            leading.n_components_,
            subspace.activity_scores(eigenvalues, weights[: leading.n_components_]),
        )
    return _line(leading, inputs, points, coordinates(points) @ weights[0]) | {
        "test_active": (("test", "active"), coordinates(held_out) @ weights[:2].T),
        "dimension": dimension,
        "activity_score": ("input", scores),
    }


def _described(surrogates: dict[str, Any]) -> dict[str, Any]:
    variables = {"choice": surrogates["auto"].choice_}
    if (chaos := surrogates.get("chaos")) is not None:
        expansions = getattr(chaos, "expansions_", None) or [chaos.expansion_]
        variables["chaos_regions"], variables["chaos_order"] = len(expansions), max(part.order for part in expansions)
        variables["chaos_terms"] = sum(len(part.coefficients) for part in expansions)
    return variables


def _statistics(surrogates: list[Any], measured: list[np.ndarray], seed: int) -> xr.Dataset:
    """Moments, indices and densities. A surrogate's error counts as at least what test points have `measured`."""
    parts = []
    for surrogate, error in zip(surrogates, measured, strict=True):
        surrogate.validation_error_ = np.maximum(surrogate.validation_error_, error)
        density = surrogate.density(seed=seed)
        variables = {
            name: (("output", "bin"), np.atleast_2d(density[stored_as]))
            for name, stored_as in (
                ("density", "density"),
                ("density_error", "density_error"),
                ("density_value", "value"),
            )
        }
        parts.append(
            surrogate.sensitivity(seed=seed).drop_vars(["input", "other_input"], errors="ignore").assign(variables)
        )
    return xr.concat(parts, "output")


def _predict(surrogate: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(surrogate, GaussianProcess):
        return surrogate.predict(points, return_std=True)
    return surrogate.predict(points), np.full(len(points), np.nan)


def _line(surrogate: Any, inputs: Inputs, points: np.ndarray, active: np.ndarray) -> dict[str, Any]:
    """The surrogate along the line on which the samples' inputs, on average, move with the `active` variable."""
    standard, centred = inputs.standard(points), active - active.mean()
    slope = centred @ standard / (centred @ centred or 1.0)
    steps = np.linspace(centred.min(), centred.max(), LINE_POINTS)
    mean, deviation = _predict(surrogate, inputs.physical(standard.mean(axis=0) + np.outer(steps, slope)))
    return {
        "line_active": ("line", steps + active.mean()),
        "line_mean": ("line", mean),
        "line_std": ("line", deviation),
    }
