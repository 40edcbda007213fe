"""The errors of a candidate, over the box and along simulated paths, as one dataset."""

import numpy as np
import xarray as xr

from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Choice
from asvfi.bellman.paths import random_shocks, walk
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solution.bands import Bands
from asvfi.solution.curves import curves
from asvfi.solution.euler import measure, value_errors
from asvfi.solver import checkpoints
from asvfi.solver.records import Candidate
from asvfi.value.regression import widths

BINS = np.arange(-16, 1.01, 0.25)
"""Edges of the histogram of log10 Euler errors."""


def _region(name: str, euler: Array, bellman: Array) -> checkpoints.Variables:
    """Mean, 99.9% quantile and maximum, and the distribution behind them. A failed state makes them NaN."""
    found: checkpoints.Variables = {}
    for kind, errors in (("euler", euler), ("bellman", np.abs(bellman))):
        summary = {"mean": errors.mean(), "p999": np.quantile(errors, 0.999), "max": errors.max()}
        found |= checkpoints.scalars(**{f"{name}{kind}_{statistic}": value for statistic, value in summary.items()})
    counts = np.histogram(np.log10(np.clip(euler[np.isfinite(euler)], 1e-16, 10)), BINS)[0]
    return found | {
        f"{name}euler_counts": (("log10_error",), counts),
        f"{name}euler": ((f"{name}point",), euler.max(axis=1)),
        f"{name}bellman": ((f"{name}point",), bellman),
    }


def assess(candidate: Candidate, settings: AccuracySettings, seed: int, world: World) -> xr.Dataset:
    bellman, fitted = candidate.bellman, candidate.fitted
    model, draws = bellman.model, candidate.draws
    rngs = iter(np.random.default_rng([seed, 1000]).spawn(5))

    def errors_at(states: States, known: Choice | None) -> tuple[Choice, Array, Array]:
        mine = world.share(len(states))
        choice = bellman.choose(fitted, states[mine]) if known is None else known[mine]
        shocks = random_shocks(model, len(states), next(rngs), mine)
        errors = measure(bellman, fitted, states[mine], choice, shocks, settings.draws)
        return choice.gathered(world), world.concatenate(errors.euler), world.concatenate(errors.bellman)

    fresh = draw_states(model, bellman.box, max(settings.states, settings.paths), next(rngs))
    choice, euler, residual = errors_at(fresh, None)

    starts = fresh[: settings.paths]
    if (settled := candidate.settled) is not None:
        starts = settled[np.arange(settings.paths) % len(settled)]
    mine = world.share(settings.paths)
    path = list(
        walk(bellman, fitted, starts[mine], settings.periods, random_shocks(model, len(starts), next(rngs), mine))
    )
    # Rows run over the paths and, within each, over the periods, so that they join in the same order on any ranks.
    order = np.arange(settings.periods * len(starts[mine])).reshape(settings.periods, len(starts[mine])).T.ravel()
    local, chosen = States.join([states for states, _ in path])[order], Choice.join([made for _, made in path])[order]
    gaps = world.concatenate(chosen.value - fitted.predict(local.own, local.shared)) / model.sectors
    visited, chosen = States(world.concatenate(local.own), world.concatenate(local.shared)), chosen.gathered(world)
    later = np.flatnonzero(np.arange(len(visited)) % settings.periods >= settings.periods // 3)
    picked = np.sort(next(rngs).permutation(later)[: settings.states])
    _, path_euler, path_residual = errors_at(visited[picked], chosen[picked])

    by_period = (settings.paths, settings.periods)
    value_error = value_errors(gaps.reshape(by_period).T, model.discount(visited).reshape(by_period).T)
    last = visited[later[later % settings.periods >= settings.periods * 3 // 4]]
    found = _region("", euler, residual) | _region("path_", path_euler, path_residual)
    found |= checkpoints.scalars(
        value_error=np.sqrt(np.mean(value_error**2)),
        failed_test_states=int((~choice.solved).sum() + (~chosen.solved).sum()),
        edge_share=bellman.box.outside(last).mean(),
        untrained_share=candidate.box.outside(visited).mean(),
    )
    if choice.solved.any() and np.isfinite(value_error).any():
        resolution = 1e-8 * np.median(np.abs(choice.gradient[choice.solved]) * widths(bellman.box.own))
        held_out = fresh[choice.solved], choice[choice.solved], value_error[np.isfinite(value_error)]
        bands = Bands.calibrated(fitted, draws, *held_out, resolution)
        found |= checkpoints.scalars(**{f"band_{name}": value for name, value in vars(bands).items()})
        found |= curves(bellman, fitted, draws, bands, fresh, choice, visited, chosen, settings.periods)
    return checkpoints.build(
        model, candidate.box, found, {"log10_error": (("log10_error",), (BINS[1:] + BINS[:-1]) / 2)}
    )


def errors(case: Case, candidate: xr.Dataset, world: World) -> xr.Dataset:
    """A candidate that did not converge is measured too, if it holds a value function."""
    if candidate.attrs["outcome"] == "failed":
        return xr.Dataset()
    return assess(checkpoints.read_candidate(candidate), case.accuracy, case.seed, world)
