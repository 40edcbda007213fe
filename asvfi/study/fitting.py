"""Fitting a study's surrogates, and storing them side by side in one dataset."""

import time
from typing import Any

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.study.datasets import inputs_of, samples_of
from asvfi.surrogates import stored
from asvfi.surrogates.asgp import ASGP, GaussianProcess
from asvfi.surrogates.auto import AutoSurrogate
from asvfi.surrogates.checks import Samples
from asvfi.surrogates.inputs import Inputs
lazy from asvfi.surrogates import adaptive, chaos, multi_element

GP_SLOPES = 10_000
"""With more slopes than this (samples times inputs), the plain GP trains on values alone."""


def chaos_estimator(study: StudyConfig, inputs: Inputs, dimension: int | float | str) -> Any:
    """The one of the four forms of chaos that the study asks for."""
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


def fit_auto(study: StudyConfig, runs: xr.Dataset) -> tuple[list[AutoSurrogate], xr.Dataset]:
    """The `AutoSurrogate` of each output, or the one of them all; and the same as stored, with `fit_seconds`."""
    inputs, names = inputs_of(runs), study.output_names
    is_open = study.table is not None and study.correlation is None
    correlation = inputs.correlation if inputs.correlation is not None or is_open else "independent"
    named = dict(zip(runs["input"].to_numpy().tolist(), inputs.distributions, strict=True))
    fitted, seconds = [], []
    for outputs in [slice(None)] if study.by_components else range(len(names)):
        started = time.perf_counter()
        fitted.append(AutoSurrogate(named, correlation).fit(*samples_of(runs, outputs)))
        seconds.append(time.perf_counter() - started)
    members = {(name, "auto"): one for name, one in zip(["all"] if study.by_components else names, fitted, strict=True)}
    dataset = stored.bundle(members, names if study.by_components else ())
    return fitted, dataset.assign(auto_seconds=("output", np.resize(seconds, len(names)) * len(fitted) / len(names)))


def fit(study: StudyConfig, runs: xr.Dataset, directions: xr.Dataset) -> xr.Dataset:
    """Every surrogate of every output, as `asvfi.load_surrogate` reads them, and `fit_seconds`.

    The `AutoSurrogate` is the one in `directions`, which needed it first.
    """
    inputs, names = inputs_of(runs), study.output_names
    fitted: dict[tuple[str, str], Any] = {}
    seconds = np.tile(directions["auto_seconds"].to_numpy()[:, None], len(study.kinds))
    for output, name in enumerate(["all"] if study.by_components else names):
        for column, kind in enumerate(study.kinds):
            if kind == "auto":
                fitted[name, kind] = stored.unbundle(directions, name, kind)
                continue
            started, dimension = time.perf_counter(), int(directions["dimension"][output])
            fitted[name, kind] = fit_one(study, kind, inputs, dimension, samples_of(runs, output))
            seconds[output, column] = time.perf_counter() - started
    dataset = stored.bundle(fitted, names if study.by_components else ())
    dataset = dataset.assign_coords(output=names, surrogate=study.kinds)
    return dataset.assign(fit_seconds=(("output", "surrogate"), seconds))
