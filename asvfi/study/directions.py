"""The active subspace of each output of a study, with its bootstrap intervals."""

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import inputs_of, samples_of, stacked
from asvfi.study.fitting import fit_auto
from asvfi.surrogates import checks, gradients, subspace
from asvfi.surrogates.checks import Samples

REPORTED = 20
"""The most directions that are stored."""
POINCARE = 4 / np.pi**2
"""On [-1, 1], a function's variance is at most this times its mean squared slope."""
SLOPE_ERROR = 25.0
"""By that bound a surrogate's squared error can seem this many times itself, since it varies fast."""
VISIBLE = (1e-9, 1e-3)
"""Shares of the variance: what never counts as a direction, and what always does if it is above the error."""
NOISE_RANGE = 30.0
"""Elsewhere the noise may be this many times what was measured, as rounding is, if the surrogate's error allows."""
UNMEASURED = 3e-4
"""But such noise accounts for no more than this share of the first eigenvalue."""
BOOTSTRAPPED = 100
"""More outputs than this share the replicates of this many."""


def estimate(study: StudyConfig, seed: int, runs: xr.Dataset) -> xr.Dataset:
    """Spectrum, weights and `dimension` by output; and the `AutoSurrogate`, whose gradients replace missing ones."""
    inputs, method, points = inputs_of(runs), runs.attrs["gradients"], runs["x"].to_numpy()
    fitted, dataset = fit_auto(study, runs)
    errors = np.concatenate([np.atleast_1d(one.validation_error_) for one in fitted])
    if method == "surrogate":
        slopes = np.concatenate([one.gradient(points).reshape(len(points), -1, len(inputs)) for one in fitted], axis=1)
        runs = runs.assign(gradient=(("sample", "output", "input"), slopes))
        dataset["gradient"] = runs["gradient"].variable
    replicates = max(10, study.bootstrap * BOOTSTRAPPED // max(len(errors), BOOTSTRAPPED))
    units = inputs.stretch(np.median(points, axis=0)) if study.coordinates == "physical" else 1.0
    parts = []
    for output, error in enumerate(errors):
        physical = samples_of(runs, output)
        standard = inputs.standardise(physical)
        samples = standard if study.coordinates == "standard" else physical
        if method == "global_linear":
            scaled = None
            slopes, intervals = _global(samples, replicates, seed)
        else:
            scaled = gradients.local_linear(*standard[:2]) if standard.gradients is None else standard.gradients
            slopes = scaled / units if samples.gradients is None else samples.gradients
            if method == "surrogate" and not study.by_components:
                # A step counts as the slope that explains as much, in either sense so that it turns no direction.
                steps = np.diag(np.sqrt(0.75 * fitted[output].candidates_[0].jumps(standard.points)))
                for step in steps[steps.any(axis=1)][:3]:
                    scaled, slopes = (
                        np.vstack([scaled + step, scaled - step]),
                        np.vstack([slopes + step / units, slopes - step / units]),
                    )
            intervals = subspace.bootstrap(slopes, replicates, seed, REPORTED)
        eigenvalues, components = subspace.decompose(slopes)
        if study.dimension != "validation" or scaled is None or method == "local_linear":
            dimension = subspace.rule_dimension(
                "gap" if study.dimension == "validation" else study.dimension, eigenvalues
            )
        else:
            spectrum = eigenvalues if scaled is slopes else subspace.decompose(scaled)[0]
            dimension = _resolved(spectrum - _noise_floor(runs, output, spectrum, error), error, physical.values.var())
        weights = components[:REPORTED] * (checks.spread(samples.values) > 0)
        parts.append(
            {
                "eigenvalue": ("direction", eigenvalues[:REPORTED]),
                "eigenvalue_interval": (("quantile", "direction"), intervals.eigenvalues),
                "subspace_distance": (("quantile", "direction"), intervals.distance),
                "weight": (("direction", "input"), weights),
                "activity_score": ("input", subspace.activity_scores(eigenvalues, components[:dimension])),
                "dimension": dimension,
                "active_variable": (("sample", "active"), samples.points @ weights[:2].T),
            }
        )
    dataset = dataset.assign(stacked(parts, "output"))
    return dataset.assign_coords(
        output=runs["output"],
        input=runs["input"],
        quantile=[0.025, 0.5, 0.975],
        direction=np.arange(1, dataset.sizes["direction"] + 1),
    ).assign_attrs(coordinates_of_weights=study.coordinates)


def _noise_floor(runs: xr.Dataset, output: int, spectrum: np.ndarray, error: float) -> float:
    """What the noise and the bias of finite differences may add to an eigenvalue."""
    if "step" not in runs:
        return 0.0
    step, noise = float(runs["step"]), float(runs["noise"][output])
    # Forward differences share the noise of their base point, which adds up along one direction.
    measured, possible = 4 * (1 + len(spectrum)) * (np.array([noise, min(error, NOISE_RANGE * noise)]) / step) ** 2
    bias = step ** (2 if runs.attrs["gradients"] == "forward" else 4)
    return max(measured, min(possible, UNMEASURED * spectrum[0])) + bias * spectrum[0]


def _resolved(spectrum: np.ndarray, error: float, variance: float) -> int:
    """The fewest directions beyond which the function varies no more than a surrogate with this `error` can tell."""
    beyond = POINCARE * np.cumsum(np.maximum(spectrum, 0)[::-1])[::-1]
    tolerance = max(error**2, np.clip(SLOPE_ERROR * error**2, VISIBLE[0] * variance, VISIBLE[1] * variance))
    return max(1, int(np.sum(beyond > tolerance)))


def _global(samples: Samples, replicates: int, seed: int) -> tuple[np.ndarray, subspace.Intervals]:
    """One plane's slope (1, inputs). Its intervals come from resampling the runs, as there is one gradient only."""
    count = len(samples.values)
    slope = gradients.global_linear(*samples[:2])
    draws = np.random.default_rng(seed).integers(count, size=(replicates, count))
    slopes = np.concatenate([gradients.global_linear(*samples.take(rows)[:2]) for rows in draws])
    squares = np.sum(slopes**2, axis=1, keepdims=True)
    cosines = (slopes @ slope.T) ** 2 / (squares * np.sum(slope**2) + 1e-300)
    return slope, subspace.Intervals.of(squares, np.sqrt(np.maximum(1 - cosines, 0)))
