"""Simulated paths, impulse responses and ergodic moments, as datasets."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

import numpy as np
import xarray as xr

from asvfi.bellman.box import Box
from asvfi.bellman.operator import Bellman, Choice
from asvfi.bellman.paths import random_shocks, walk
from asvfi.errors import InputError
from asvfi.models.equations import Array, Equations, States
from asvfi.settings import SimulationSettings
from asvfi.value.function import ValueFunction

MOST_NUMBERS = 500_000_000
"""The largest simulation, as paths x periods x sectors x variables: 4 GB."""


def check_size(model: Equations, states: int) -> None:
    """Refuse a simulation that would hold the variables of too many states."""
    variables = len(model.states + model.controls) + len(model.declaration.quantities)
    if (numbers := states * model.sectors * variables) > MOST_NUMBERS:
        raise InputError(
            f"the simulation would hold {8e-9 * numbers:,.1f} GB, and the limit is {8e-9 * MOST_NUMBERS:.0f} GB: "
            "use fewer paths or periods"
        )


def _recorded(model: Equations, path: Iterable[tuple[States, Choice]], periods: int) -> xr.Dataset:
    series: dict[str, Array] = {}
    for period, (states, choice) in enumerate(path):
        if not choice.solved.all():
            raise ArithmeticError(
                f"the maximisation failed in period {period} of the simulation: the economy "
                "leaves the ranges on which the model was solved"
            )
        for name, values in model.fields(states, choice.controls).items():
            if not period:
                series[name] = np.empty((len(states), periods, *values.shape[1:]))
            series[name][:, period] = values
    variables = {name: (("path", "period", "sector")[: values.ndim], values) for name, values in series.items()}
    return xr.Dataset(variables, {"period": np.arange(periods)} | model.declaration.labels)


def paths(
    bellman: Bellman, fitted: ValueFunction, settings: SimulationSettings, seed: int, start: States
) -> xr.Dataset:
    """Paths under random shocks. Several starts give one path each, unless more paths are asked for."""
    model, count = bellman.model, max(settings.paths, len(start))
    if not len(start):
        raise InputError("the start of the simulation holds no point")
    check_size(model, count * settings.periods)
    shocks = random_shocks(model, count, np.random.default_rng([seed, 2000]))
    path = walk(bellman, fitted, start[np.arange(count) % len(start)], settings.burn_in + settings.periods, shocks)
    return _recorded(model, islice(path, settings.burn_in, None), settings.periods)


def impulse_responses(
    bellman: Bellman, fitted: ValueFunction, settings: SimulationSettings, start: States
) -> xr.Dataset:
    """Paths after one shock, which lands in period 0, less the path without it. An own shock hits the first sector.

    They start where `burn_in` periods without shocks lead, and no later shock arrives.
    """
    model = bellman.model
    if len(start) != 1:
        raise InputError(f"impulse responses start from one state, and got {len(start)}")
    names = model.shocks + model.common_shocks
    rest, choice = deque(walk(bellman, fitted, start, settings.burn_in + 1, lambda _: {}), maxlen=1)[0]
    impulses = {name: np.zeros((len(names) + 1, model.sectors if name in model.shocks else 1)) for name in names}
    for place, name in enumerate(names):
        impulses[name][place + 1, 0] = 1.0
    copies = np.zeros(len(names) + 1, int)
    hit = model.advance(rest[copies], choice.controls[copies], impulses)
    periods = settings.response_periods
    both = _recorded(model, walk(bellman, fitted, hit, periods, lambda _: {}), periods)
    return (
        (both.isel(path=slice(1, None)) - both.isel(path=0))
        .rename(path="shock")
        .assign_coords(shock=np.array(names, str))
    )


def moments(simulated: xr.Dataset) -> xr.Dataset:
    """Moments over the paths and periods. The standard error of the mean comes from the spread between paths."""
    over = ("path", "period")
    mean = simulated.mean(over)
    centred = (simulated - mean).drop_vars("period")
    variance = (centred**2).mean(over)
    lagged = (centred.isel(period=slice(1, None)) * centred.isel(period=slice(-1))).mean(over)
    count = simulated.sizes["path"]
    found = {
        "mean": mean,
        "std": variance**0.5,
        "autocorrelation": lagged / variance.where(variance > 1e-24 * mean**2),
        "mean_error": ((centred.mean("period") ** 2).mean("path") / (count - 1 or np.nan)) ** 0.5,
    }
    return xr.concat(list(found.values()), xr.DataArray(list(found), dims="statistic"))


def summary(bellman: Bellman, fitted: ValueFunction, settings: SimulationSettings, seed: int) -> xr.Dataset:
    """Paths from the middle of the ranges, with each variable's `_response` to the shocks and its `_moments`."""
    start = Box.declared(bellman.model).centre(1, bellman.model.sectors)
    simulated = paths(bellman, fitted, settings, seed, start)
    responses = impulse_responses(bellman, fitted, settings, start).rename(period="horizon")
    parts = {"response": responses, "moments": moments(simulated)}
    return xr.merge([simulated, *(part.rename({n: f"{n}_{suffix}" for n in part}) for suffix, part in parts.items())])
