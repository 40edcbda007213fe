"""The errors of a candidate, over the box and along simulated paths, as one dataset."""

import numpy as np
import xarray as xr

from asvfi.dynamic import datasets
from asvfi.dynamic.accuracy import measure, value_errors
from asvfi.dynamic.bellman import Choice
from asvfi.dynamic.design import draw_states
from asvfi.dynamic.portrait import portrait
from asvfi.dynamic.settings import AccuracySettings
from asvfi.dynamic.simulation import random_shocks, walk
from asvfi.dynamic.uncertainty import Bands
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.surrogates.spectral.regression import widths
from asvfi.surrogates.spectral.surrogate import Surrogate

BINS = np.arange(-16, 1.01, 0.25)
"""Edges of the histogram of log10 Euler errors."""


def _region(name: str, euler: Array, bellman: Array) -> datasets.Variables:
    """Mean, 99.9% quantile and maximum, and the distribution behind them. A failed state makes them NaN."""
    found: datasets.Variables = {}
    for kind, errors in (("euler", euler), ("bellman", np.abs(bellman))):
        summary = {"mean": errors.mean(), "p999": np.quantile(errors, 0.999), "max": errors.max()}
        found |= datasets.scalars(**{f"{name}{kind}_{statistic}": value for statistic, value in summary.items()})
    counts = np.histogram(np.log10(np.clip(euler[np.isfinite(euler)], 1e-16, 10)), BINS)[0]
    return found | {
        f"{name}euler_counts": (("log10_error",), counts),
        f"{name}euler": ((f"{name}point",), euler.max(axis=1)),
        f"{name}bellman": ((f"{name}point",), bellman),
    }


def assess(candidate: xr.Dataset, settings: AccuracySettings, seed: int, world: World) -> xr.Dataset:
    bellman, surrogate = datasets.operator(candidate), Surrogate.from_variables(candidate)
    model, draws = bellman.model, candidate["draws"].values
    rngs = iter(np.random.default_rng([seed, 1000]).spawn(5))

    def errors_at(states: States, known: Choice | None) -> tuple[Choice, Array, Array]:
        mine = world.share(len(states))
        choice = bellman.choose(surrogate, states[mine]) if known is None else known[mine]
        shocks = random_shocks(model, len(states), next(rngs), mine)
        errors = measure(bellman, surrogate, states[mine], choice, shocks, settings.draws)
        return choice.gathered(world), world.concatenate(errors.euler), world.concatenate(errors.bellman)

    fresh = draw_states(model, bellman.box, max(settings.states, settings.paths), next(rngs))
    choice, euler, residual = errors_at(fresh, None)

    starts = fresh[: settings.paths]
    if "settled_own" in candidate:
        settled = datasets.read_states(candidate, "settled_")
        starts = settled[np.arange(settings.paths) % len(settled)]
    mine = world.share(settings.paths)
    path = list(
        walk(bellman, surrogate, starts[mine], settings.periods, random_shocks(model, len(starts), next(rngs), mine))
    )
    # Rows run over the paths and, within each, over the periods, so that they join in the same order on any ranks.
    order = np.arange(settings.periods * len(starts[mine])).reshape(settings.periods, len(starts[mine])).T.ravel()
    local, chosen = States.join([states for states, _ in path])[order], Choice.join([made for _, made in path])[order]
    gaps = world.concatenate(chosen.value - surrogate.predict(local.own, local.shared)) / model.sectors
    visited, chosen = States(world.concatenate(local.own), world.concatenate(local.shared)), chosen.gathered(world)
    later = np.flatnonzero(np.arange(len(visited)) % settings.periods >= settings.periods // 3)
    picked = np.sort(next(rngs).permutation(later)[: settings.states])
    _, path_euler, path_residual = errors_at(visited[picked], chosen[picked])

    by_period = (settings.paths, settings.periods)
    value_error = value_errors(gaps.reshape(by_period).T, model.discount(visited).reshape(by_period).T)
    last = visited[later[later % settings.periods >= settings.periods * 3 // 4]]
    found = _region("", euler, residual) | _region("path_", path_euler, path_residual)
    found |= datasets.scalars(
        value_error=np.sqrt(np.mean(value_error**2)),
        failed_test_states=int((~choice.solved).sum() + (~chosen.solved).sum()),
        edge_share=bellman.box.outside(last).mean(),
        untrained_share=datasets.read_box(candidate).outside(visited).mean(),
    )
    if choice.solved.any() and np.isfinite(value_error).any():
        resolution = 1e-8 * np.median(np.abs(choice.gradient[choice.solved]) * widths(bellman.box.own))
        held_out = fresh[choice.solved], choice[choice.solved], value_error[np.isfinite(value_error)]
        bands = Bands.calibrated(surrogate, draws, *held_out, resolution)
        found |= datasets.scalars(**{f"band_{name}": value for name, value in vars(bands).items()})
        found |= portrait(bellman, surrogate, draws, bands, fresh, choice, visited, chosen, settings.periods)
    return datasets.build(candidate, found, {"log10_error": (("log10_error",), (BINS[1:] + BINS[:-1]) / 2)})
