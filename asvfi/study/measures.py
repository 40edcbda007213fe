"""What is measured on a study's surrogates: held-out errors, sensitivities, and the curves that a report draws.

Held-out points are the test points or, where there are none, all samples under five-fold cross-validation,
which refits everything but the number of directions.
"""

from typing import Any

import numpy as np
import xarray as xr
from sklearn.base import clone

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import grid_points, held_out_of, inputs_of, samples_of
from asvfi.study.fitting import fit_to
from asvfi.surrogates import checks, stored, subspace
from asvfi.surrogates.asgp import GaussianProcess
from asvfi.surrogates.inputs import Inputs

FOLDS = 5


def errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Measures of `predicted` (n,) against `truth` (n,). For a constant truth, shares are of its size."""
    miss = predicted - truth
    rmse, deviation = checks.rms(miss), checks.spread(truth)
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
    inputs = inputs_of(runs)
    parts = [
        _output(study, seed, inputs, runs, directions.isel(output=k), fits, k) for k in range(runs.sizes["output"])
    ]
    dataset = xr.concat(parts, "output").assign_coords(output=runs["output"], input=runs["input"])
    if "other_input" in dataset.dims:
        dataset = dataset.assign_coords(other_input=runs["input"].to_numpy())
    held_out = "test points" if "test_x" in runs else f"{FOLDS}-fold cross-validation"
    points = runs["test_x" if "test_x" in runs else "x"].to_numpy()
    dataset["fit_seconds"] = fits["fit_seconds"].variable
    dataset["test_x"] = (("test", "input"), points)
    return dataset.assign_coords(surrogate=study.surrogates).assign_attrs(held_out=held_out)


def _output(
    study: StudyConfig, seed: int, inputs: Inputs, runs: xr.Dataset, found: xr.Dataset, fits: xr.Dataset, output: int
) -> xr.Dataset:
    samples = samples_of(runs, output)
    surrogates = {kind: stored.unbundle(fits, study.output_names[output], kind) for kind in study.surrogates}
    points, truth = held_out_of(runs, output, samples)[:2]
    parts = []
    for kind, surrogate in surrogates.items():
        if "test_x" in runs:
            mean, deviation = _predict(surrogate, points)
        else:
            mean, deviation = np.empty((2, len(truth)))
            group = checks.distinct(points)[1]  # repeats of a point stay in one fold
            folds = (np.random.default_rng(seed).permutation(group.max() + 1) % FOLDS)[group]
            for fold in np.unique(folds):
                refitted = clone(surrogate)
                if kind != "gp" and not hasattr(surrogate, "n_regions"):
                    refitted.set_params(n_components=min(surrogate.n_components_, int(np.sum(folds != fold))))
                fit_to(refitted, samples.take(folds != fold))
                mean[folds == fold], deviation[folds == fold] = _predict(refitted, points[folds == fold])
        inside = np.abs(mean - truth) <= 1.96 * deviation + 1e-14 * np.abs(truth)
        variables: dict[str, Any] = errors(truth, mean) | {
            "prediction": ("test", mean),
            "prediction_std": ("test", deviation),
            "coverage": inside.mean() if kind != "chaos" else np.nan,
            "half_width": 1.96 * np.median(deviation),
            "surrogate_dimension": surrogate.n_components_,
        }
        if "grid_y" in runs:
            heights = surrogate.predict(grid_points(runs)).reshape(runs["grid_y"].shape[1:])
            variables["grid_prediction"] = (("grid_first", "grid_second"), heights)
        parts.append(xr.Dataset(variables))
    dataset = xr.concat(parts, "surrogate").assign(test_y=("test", truth))

    weights = found["weight"].to_numpy()
    coordinates = inputs.standard if study.coordinates == "standard" else np.asarray
    dataset["test_active"] = (("test", "active"), coordinates(points) @ weights[:2].T)
    leading = surrogates.get("asgp", surrogates[study.surrogates[0]])
    dataset.update(_line(leading, inputs, samples.points, coordinates(samples.points) @ weights[0]))
    if study.dimension == "validation" and len(weights) >= leading.n_components_:
        dataset["dimension"] = leading.n_components_
        scores = subspace.activity_scores(found["eigenvalue"].to_numpy(), weights[: leading.n_components_])
        dataset["activity_score"] = ("input", scores)
    else:
        dataset["dimension"], dataset["activity_score"] = found["dimension"].variable, found["activity_score"].variable
    if (chaos := surrogates.get("chaos")) is not None:
        density = chaos.density(seed=seed).rename_dims(value="bin").reset_index("value").reset_coords()
        dataset.update(density.rename_vars(value="density_value"))
        dataset.update(chaos.sensitivity(seed=seed).drop_vars(["input", "other_input"]))
        expansions = getattr(chaos, "expansions_", None) or [chaos.expansion_]
        dataset["chaos_regions"], dataset["chaos_order"] = len(expansions), max(part.order for part in expansions)
        dataset["chaos_terms"] = sum(len(part.coefficients) for part in expansions)
    return dataset


def _predict(surrogate: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(surrogate, GaussianProcess):
        return surrogate.predict(points, return_std=True)
    return surrogate.predict(points), np.full(len(points), np.nan)


def _line(surrogate: Any, inputs: Inputs, points: np.ndarray, active: np.ndarray) -> dict[str, Any]:
    """The surrogate along the line on which the samples' inputs, on average, move with the `active` variable."""
    standard, centred = inputs.standard(points), active - active.mean()
    slope = centred @ standard / (centred @ centred or 1.0)
    steps = np.linspace(centred.min(), centred.max(), 101)
    mean, deviation = _predict(surrogate, inputs.physical(standard.mean(axis=0) + np.outer(steps, slope)))
    return {
        "line_active": ("line", steps + active.mean()),
        "line_mean": ("line", mean),
        "line_std": ("line", deviation),
    }
