"""The active subspace of each output of a study, with its bootstrap intervals."""

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import inputs_of, samples_of
from asvfi.surrogates import checks, gradients, subspace
from asvfi.surrogates.checks import Samples

REPORTED = 20
"""The most directions that are stored."""


def estimate(study: StudyConfig, seed: int, runs: xr.Dataset) -> xr.Dataset:
    """Spectrum, weights and `dimension` by output. Under validation, which comes later, that is the spectral gap's."""
    inputs, method = inputs_of(runs), runs.attrs["gradients"]
    parts = []
    for output in range(runs.sizes["output"]):
        physical = samples_of(runs, output)
        standard = inputs.standardise(physical)
        samples = standard if study.coordinates == "standard" else physical
        if method == "global_linear":
            slopes, intervals = _global(samples, study.bootstrap, seed)
        else:
            slopes = gradients.local_linear(*standard[:2]) if samples.gradients is None else samples.gradients
            if samples.gradients is None and samples is physical:
                slopes = slopes / inputs.stretch(np.median(physical.points, axis=0))
            intervals = subspace.bootstrap(slopes, study.bootstrap, seed, REPORTED)
        eigenvalues, components = subspace.decompose(slopes)
        rule = "gap" if study.dimension == "validation" else study.dimension
        dimension = subspace.rule_dimension(rule, eigenvalues)
        weights = components[:REPORTED] * (checks.spread(samples.values) > 0)
        points = runs["x"].to_numpy()
        active = (inputs.standard(points) if study.coordinates == "standard" else points) @ weights[:2].T
        variables = {
            "eigenvalue": ("direction", eigenvalues[:REPORTED]),
            "eigenvalue_interval": (("quantile", "direction"), intervals.eigenvalues),
            "subspace_distance": (("quantile", "direction"), intervals.distance),
            "weight": (("direction", "input"), weights),
            "activity_score": ("input", subspace.activity_scores(eigenvalues, components[:dimension])),
            "dimension": dimension,
            "active_variable": (("sample", "active"), active),
        }
        parts.append(xr.Dataset(variables))
    dataset = xr.concat(parts, "output")
    return dataset.assign_coords(
        output=runs["output"],
        input=runs["input"],
        quantile=[0.025, 0.5, 0.975],
        direction=np.arange(1, dataset.sizes["direction"] + 1),
    ).assign_attrs(coordinates_of_weights=study.coordinates)


def _global(samples: Samples, replicates: int, seed: int) -> tuple[np.ndarray, subspace.Intervals]:
    """One plane's slope (1, inputs). Its intervals come from resampling the runs, as there is one gradient only."""
    count = len(samples.values)
    slope = gradients.global_linear(*samples[:2])
    draws = np.random.default_rng(seed).integers(count, size=(replicates, count))
    slopes = np.concatenate([gradients.global_linear(*samples.take(rows)[:2]) for rows in draws])
    squares = np.sum(slopes**2, axis=1, keepdims=True)
    cosines = (slopes @ slope.T) ** 2 / (squares * np.sum(slope**2) + 1e-300)
    return slope, subspace.Intervals.of(squares, np.sqrt(np.maximum(1 - cosines, 0)))
