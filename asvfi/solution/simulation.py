"""Simulated paths and impulse responses, as datasets."""

import re
from collections.abc import Mapping

import numpy as np
import xarray as xr

from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError, nearest
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, Equations, States
from asvfi.settings import SimulationSettings
from asvfi.solution import moments
from asvfi.solution.fast import Policies, Policy
from asvfi.solution.formulas import Formula, check_names, evaluated, formulas, labelled, series_names
from asvfi.solution.queries import start_states
from asvfi.solution.shocks import advanced, impulses, replayed, seeded_shocks
from asvfi.solution.trajectories import Trajectories, check_size, follow, periods_left

_DIMENSIONS = {"path", "period", "sector", "shock", "horizon", "statistic", "status"}


def _series(bellman: Bellman, settings: SimulationSettings) -> dict[str, Formula]:
    names = series_names(bellman)
    check_names(settings.expressions, {*names, *_DIMENSIONS})
    return formulas(bellman, names | settings.expressions, "expressions")


def _sectors_hit(model: Equations, settings: SimulationSettings) -> Array:
    given, names = settings.shocked_sectors, list(map(str, model.declaration.labels.get("sector", [])))
    listed = list(range(model.sectors)) if given == "all" else given if isinstance(given, list) else [given]
    for name in (one for one in listed if isinstance(one, str) and one not in names and not one.isdecimal()):
        raise InputError(f"no sector is named {name!r}; {nearest(name, [*names, 'all'])}")
    hit = np.array([names.index(one) if isinstance(one, str) and one in names else int(one) for one in listed], int)
    if not len(hit) or hit.min() < 0 or hit.max() >= model.sectors:
        raise InputError(f"the shocked sectors are numbered from 0 to {model.sectors - 1}, and got {hit.tolist()}")
    return hit


def check(bellman: Bellman, settings: SimulationSettings) -> None:
    """Raise an `InputError` unless `summary` can be made and stored."""
    check_size(bellman.model, settings.paths * settings.periods)
    for name in [*settings.expressions, *settings.moments.expressions]:
        if not re.fullmatch(r"\w[\w .+()-]*(?<! )", name):
            raise InputError(f"expressions: {name!r} cannot name a series: use letters, digits, spaces and . + - _ ( )")
    series, rows = _series(bellman, settings), moments.prepare(bellman, settings.moments)[1]
    check_names(series, [*(f"{name}_response" for name in series), *(f"{name}_moments" for name in rows)])
    _sectors_hit(bellman.model, settings)


def _dataset(policy: Policy, found: Trajectories, series: Mapping[str, Formula]) -> xr.Dataset:
    shape, variables = found.own.shape[:2], {}
    for name, values in evaluated(series, policy, *found.points()).items():
        values = values.reshape(*shape, *values.shape[1:]).swapaxes(0, 1)
        variables[name] = ("path", "period", "sector")[: values.ndim], values, {"long_name": series[name].text}
    return labelled(xr.Dataset(variables, {"period": np.arange(shape[0])}), policy.model)


def paths(
    policies: Policies, settings: SimulationSettings, seed: int, start: States, given: dict[str, Array] | None = None
) -> xr.Dataset:
    """Paths under random shocks, or under those `given` as (periods, paths, width).

    Several starts give one path each, unless more paths are asked for. The attribute `policy_gap` is the fast policy's
    largest error at a sample of these very states. If that is above the tolerance, the exact policy takes over.
    """
    model, series = policies.exact.model, _series(policies.exact.bellman, settings)
    first, *later = np.unique(model.named(start)[PERIOD]).astype(int) if model.declaration.horizon else [0]
    if later:
        raise InputError(f"paths share the coordinate `period`, so they cannot start in both {first} and {later[0]}")
    count = max(settings.paths, len(start), *(values.shape[1] for values in (given or {}).values()))
    check_size(model, count * settings.periods)
    if (most := min((len(values) + 1 for values in (given or {}).values()), default=np.inf)) < settings.periods:
        raise InputError(f"shocks: they reach to period {most - 1}, so `periods` can be at most {most}")
    starts, periods = start[np.arange(count) % len(start)], settings.burn_in + settings.periods
    fast = policies.along_paths(start, count, min(periods, periods_left(model, start) or periods), settings.tolerance)
    for policy in (fast, policies.exact):
        shocks = seeded_shocks(model, count, [seed, 2000]) if given is None else replayed(model, given, starts)
        found = follow(policy, starts, shocks, settings.periods, settings.burn_in)
        if (gap := policy.audit(*found.points())) <= policy.tolerance:
            break
    simulated = _dataset(policy, found, series).assign_coords(period=first + np.arange(settings.periods))
    return simulated.assign_attrs(policy_gap=gap)


def impulse_responses(policy: Policy, settings: SimulationSettings, start: States) -> xr.Dataset:
    """Paths after one shock, which lands in period 0, less the path without it.

    They start where `burn_in` periods without shocks lead, and no later shock arrives.
    """
    model, series = policy.model, _series(policy.bellman, settings)
    if len(start) != 1:
        raise InputError(f"impulse responses start from one state, and got {len(start)}")
    hit, periods, burn_in = _sectors_hit(model, settings), settings.response_periods, settings.burn_in
    if (left := periods_left(model, start)) is not None:
        periods, burn_in = max(min(periods, left - 1), 1), 0
    rest, choice = follow(policy, start, lambda _: {}, 1, burn_in).points()
    names, values = impulses(model, rest, settings.shock_size, hit)
    copies = np.zeros(len(names) + 1, int)
    moved = advanced(model, rest[copies], choice.controls[copies], values)
    both = _dataset(policy, follow(policy, moved, lambda _: {}, periods), series)
    return (
        (both.isel(path=slice(1, None)) - both.isel(path=0))
        .rename(path="shock")
        .assign_coords(shock=np.array(names, str))
    )


def summary(policies: Policies, settings: SimulationSettings, seed: int) -> xr.Dataset:
    """Paths from the middle of the ranges, with each variable's `_response` to the shocks and its `_moments`.

    An economy that is not `ergodic` gets the moments of the paths' stretch of time.
    """
    start = start_states(policies.exact.model, policies.box, {})
    if left := periods_left(policies.exact.model, start):
        settings = settings.model_copy(update={"periods": min(settings.periods, left), "burn_in": 0})
    simulated = paths(policies, settings, seed, start)
    responses = impulse_responses(policies.exact, settings, start).rename(period="horizon")
    try:
        table = moments.table(policies, start, settings.moments, seed).assign_attrs(ergodic=1)
    except moments.NotErgodicError:
        stretch = settings.moments.model_copy(update=settings.model_dump(include={"paths", "periods", "burn_in"}))
        table = moments.table(policies, start, stretch, seed).assign_attrs(ergodic=0)
    for suffix, part in {"response": responses, "moments": table}.items():
        for name, values in part.items():
            label = f"{'impulse response' if suffix == 'response' else suffix} of {name}"
            simulated[f"{name}_{suffix}"] = values.assign_attrs(long_name=label)
    impulse = {"shock_size": settings.shock_size, "shocked_sectors": _sectors_hit(policies.exact.model, settings)}
    return simulated.assign_attrs(impulse | {f"moments_{name}": value for name, value in table.attrs.items()})
