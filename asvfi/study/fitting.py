"""Fitting a study's surrogates, and storing them side by side in one dataset."""

import time
from typing import Any

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import inputs_of, samples_of
from asvfi.surrogates import stored
from asvfi.surrogates.asgp import ASGP, GaussianProcess
from asvfi.surrogates.checks import Samples
from asvfi.surrogates.inputs import Inputs

GP_SLOPES = 10_000
"""With more slopes than this (samples times inputs), the plain GP trains on values alone."""


def chaos_estimator(study: StudyConfig, inputs: Inputs, dimension: int | float | str) -> Any:
    """The one of the four forms of chaos that the study asks for."""
    from asvfi.surrogates import adaptive, chaos, multi_element

    settings = study.chaos
    options: dict[str, Any] = {"n_components": dimension, "solver": settings.solver}
    options |= {"n_regions": settings.regions} if settings.multi_element else {}
    if settings.adaptive:
        options |= {"max_runs": settings.max_runs} | ({"tolerance": settings.tolerance} if settings.tolerance else {})
        form: Any = adaptive.AdaptiveMultiElementChaos if settings.multi_element else adaptive.AdaptiveChaos
    else:
        options["order"] = settings.order
        form = multi_element.MultiElementChaos if settings.multi_element else chaos.ProjectedChaos
    return form(inputs.distributions, **options)


def fit_one(study: StudyConfig, kind: str, inputs: Inputs, dimension: int, samples: Samples) -> Any:
    """A fitted "asgp", "gp" or "chaos". `dimension` is the subspace's, and holds unless the study validates it."""
    rule = "validation" if study.dimension == "validation" else dimension
    if kind == "chaos":
        # Each region has its own spectrum, so a rule is applied afresh there.
        return fit_to(chaos_estimator(study, inputs, study.dimension if study.chaos.multi_element else rule), samples)
    logarithmic = np.flatnonzero(inputs.logarithmic).tolist()
    return fit_to(ASGP(rule, logarithmic) if kind == "asgp" else GaussianProcess(logarithmic), samples)


def fit_to(estimator: Any, samples: Samples) -> Any:
    too_many = type(estimator) is GaussianProcess and samples.points.size > GP_SLOPES
    return estimator.fit(samples.points, samples.values, None if too_many else samples.gradients)


def fit(study: StudyConfig, runs: xr.Dataset, directions: xr.Dataset) -> xr.Dataset:
    """Every surrogate of every output, as `asvfi.load_surrogate` reads them, and `fit_seconds`."""
    inputs = inputs_of(runs)
    fitted: dict[tuple[str, str], Any] = {}
    seconds = np.empty((runs.sizes["output"], len(study.surrogates)))
    for output, column in np.ndindex(seconds.shape):
        started, kind = time.perf_counter(), study.surrogates[column]
        surrogate = fit_one(study, kind, inputs, int(directions["dimension"][output]), samples_of(runs, output))
        fitted[study.output_names[output], kind] = surrogate
        seconds[output, column] = time.perf_counter() - started
    dataset = stored.bundle(fitted).assign_coords(output=study.output_names, surrogate=study.surrogates)
    return dataset.assign(fit_seconds=(("output", "surrogate"), seconds))
