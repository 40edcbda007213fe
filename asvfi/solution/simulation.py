"""Simulated paths and impulse responses, as datasets."""

import re
from collections import deque
from collections.abc import Mapping

import numpy as np
import xarray as xr

from asvfi.bellman.box import Box
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import Shocks
from asvfi.errors import InputError
from asvfi.models.equations import Array, Equations, States
from asvfi.settings import SimulationSettings
from asvfi.solution import moments
from asvfi.solution.fast import Policies, Policy
from asvfi.solution.formulas import Formula, evaluated, formulas, variable_names
from asvfi.solution.trajectories import Trajectories, check_size, follow, seeded_shocks

_DIMENSIONS = {"path", "period", "sector", "shock", "horizon", "statistic", "status"}


def _series(bellman: Bellman, settings: SimulationSettings) -> dict[str, Formula]:
    names = variable_names(bellman)
    for name in sorted(set(settings.expressions) & {*names, *_DIMENSIONS}):
        raise InputError(f"expressions: the name {name!r} is taken in the results; choose another")
    return formulas(bellman, {name: name for name in names} | settings.expressions, "expressions")


def _sectors_hit(model: Equations, settings: SimulationSettings) -> Array:
    hit = np.arange(model.sectors) if settings.sector == "all" else np.ravel(settings.sector)
    if not len(hit) or hit.min() < 0 or hit.max() >= model.sectors:
        raise InputError(f"sector: the sectors are numbered from 0 to {model.sectors - 1}, and got {settings.sector}")
    return hit


def check(bellman: Bellman, settings: SimulationSettings) -> None:
    """Raise an `InputError` unless `summary` can be made and stored."""
    check_size(bellman.model, settings.paths * settings.periods)
    check_size(bellman.model, (settings.moments.paths or moments.GIVEN_PATHS) * (settings.moments.periods or 1))
    for name in [*settings.expressions, *settings.moments.expressions]:
        if not re.fullmatch(r"\w[\w .+()-]*(?<! )", name):
            raise InputError(f"expressions: {name!r} cannot name a series: use letters, digits, spaces and . + - _ ( )")
    _series(bellman, settings)
    _sectors_hit(bellman.model, settings)
    moments.prepare(bellman, settings.moments)


def _dataset(policy: Policy, found: Trajectories, series: Mapping[str, Formula]) -> xr.Dataset:
    shape, variables = found.own.shape[:2], {}
    for name, values in evaluated(series, policy, *found.points()).items():
        values = values.reshape(*shape, *values.shape[1:]).swapaxes(0, 1)
        variables[name] = ("path", "period", "sector")[: values.ndim], values, {"long_name": series[name].text}
    return xr.Dataset(variables, {"period": np.arange(shape[0])})


def paths(
    policies: Policies, settings: SimulationSettings, seed: int, start: States, given: dict[str, Array] | None = None
) -> xr.Dataset:
    """Paths under random shocks, or under those `given` as (periods, paths, width), after which none follows.

    Several starts give one path each, unless more paths are asked for. The attribute `policy_gap` is the fast policy's
    largest error at a sample of these very states. If that is above the tolerance, the exact policy takes over.
    """
    model, counts = policies.exact.model, {values.shape[1] for values in (given or {}).values()} - {1}
    count, series = max(settings.paths, len(start), *counts), _series(policies.exact.bellman, settings)
    if counts - {count}:
        raise InputError(f"shocks: they are for {min(counts)} paths, and there are {count}")
    check_size(model, count * settings.periods)

    def shocks() -> Shocks:
        if given is None:
            return seeded_shocks(model, count, [seed, 2000])
        return lambda t: {
            n: np.broadcast_to(s[t] if t < len(s) else 0.0, (count, s.shape[2])) for n, s in given.items()
        }

    fast = policies.along_paths(start, count, settings.burn_in + settings.periods, settings.tolerance)
    for policy in (fast, policies.exact):
        found = follow(policy, start[np.arange(count) % len(start)], shocks(), settings.periods, settings.burn_in)
        if (gap := policy.audit(*found.points())) <= policy.tolerance:
            break
    return _dataset(policy, found, series).assign_attrs(policy_gap=gap)


def impulse_responses(policy: Policy, settings: SimulationSettings, start: States) -> xr.Dataset:
    """Paths after one shock, which lands in period 0, less the path without it.

    They start where `burn_in` periods without shocks lead, and no later shock arrives.
    """
    model, series = policy.model, _series(policy.bellman, settings)
    if len(start) != 1:
        raise InputError(f"impulse responses start from one state, and got {len(start)}")
    names, hit = model.shocks + model.common_shocks, _sectors_hit(model, settings)
    rest, choice = deque(policy.walk(start, settings.burn_in + 1, lambda _: {}), maxlen=1)[0]
    impulses = {name: np.zeros((len(names) + 1, model.sectors if name in model.shocks else 1)) for name in names}
    for place, name in enumerate(names):
        impulses[name][place + 1, hit if name in model.shocks else 0] = settings.shock_size
    copies = np.zeros(len(names) + 1, int)
    moved = model.advance(rest[copies], choice.controls[copies], impulses)
    both = _dataset(policy, follow(policy, moved, lambda _: {}, settings.response_periods), series)
    return (
        (both.isel(path=slice(1, None)) - both.isel(path=0))
        .rename(path="shock")
        .assign_coords(shock=np.array(names, str))
    )


def summary(policies: Policies, settings: SimulationSettings, seed: int) -> xr.Dataset:
    """Paths from the middle of the ranges, with each variable's `_response` to the shocks and its `_moments`.

    An economy that is not `ergodic` gets the moments of the paths' stretch of time.
    """
    start = Box.declared(policies.exact.model).centre(1, policies.exact.model.sectors)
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
    return simulated.assign_attrs({f"moments_{name}": value for name, value in table.attrs.items()})
