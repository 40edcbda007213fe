"""The errors of a candidate, over the box and along simulated paths, as one dataset."""

from dataclasses import replace

import numpy as np
import xarray as xr

from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import drawn_over
from asvfi.bellman.paths import random_shocks
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solution.bands import Bands
from asvfi.solution.curves import curves, over_periods
from asvfi.solution.euler import euler_errors, value_errors
from asvfi.solver import checkpoints
from asvfi.solver.checkpoints import Variables, scalars
from asvfi.solver.diagnosis import convex_state, explain_failures
from asvfi.solver.lookahead import LEAST_CLAIM, Lookahead
from asvfi.solver.measurement import measure
from asvfi.solver.records import Candidate

BINS = np.arange(-16, 1.01, 0.25)
"""Edges of the histogram of log10 Euler errors."""
WHOLE_STATES = 4
"""A stand-in's solution is also checked at so many states of the whole economy."""
LATER, LATEST = 1 / 3, 3 / 4
"""The shares of the paths after which their errors are measured, and how far they lie outside the box."""


def _region(name: str, euler: Array, bellman: Array) -> Variables:
    """Mean, 99.9% quantile and maximum at the states that could be measured, and the distribution behind them."""
    found: Variables = {}
    for kind, errors in (("euler", euler), ("bellman", np.abs(bellman))):
        errors = errors[np.isfinite(errors)] if np.isfinite(errors).any() else np.full(1, np.nan)
        summary = {"mean": errors.mean(), "p999": np.quantile(errors, 0.999), "max": errors.max()}
        found |= scalars(**{f"{name}{kind}_{statistic}": value for statistic, value in summary.items()})
    counts = np.histogram(np.log10(np.clip(euler[np.isfinite(euler)], 10 ** BINS[0], 10 ** BINS[-1])), BINS)[0]
    return found | {
        f"{name}euler_counts": (("log10_error",), counts),
        f"{name}euler": ((f"{name}point",), euler.max(axis=1)),
        f"{name}bellman": ((f"{name}point",), bellman),
    }


def _whole_economy_euler(case: Case, candidate: Candidate, world: World) -> Array:
    """Euler errors at a few fresh states of the economy that a stand-in stands for."""
    whole = checkpoints.of_whole_economy(checkpoints.of_candidate(candidate))
    bellman, fitted = checkpoints.read_operator(whole), checkpoints.read_fitted(whole)
    rng, mine = np.random.default_rng([case.seed, 1002]), world.share(WHOLE_STATES)
    states = drawn_over(bellman.model, bellman.box, WHOLE_STATES, rng)[mine]
    shocks = random_shocks(bellman.model, WHOLE_STATES, rng, mine)
    return euler_errors(bellman, fitted, states, bellman.choose(fitted, states), shocks, 1, world)


def assess(case: Case, candidate: Candidate, world: World, ahead: Lookahead | None = None) -> xr.Dataset:
    """`ahead` may hold the policy's errors, if they have been measured under the default settings."""
    bellman, fitted, model, settings = candidate.bellman, candidate.fitted, candidate.bellman.model, case.accuracy
    rngs = iter(np.random.default_rng([case.seed, 1001]).spawn(4))
    if ahead is None or (settings.paths, settings.periods) != (AccuracySettings().paths, AccuracySettings().periods):
        ahead = measure(case, candidate, settings, world)

    def euler_at(states: States, choice: Choice) -> Array:
        mine = world.share(len(states))
        shocks = random_shocks(model, len(states), next(rngs), mine)
        return euler_errors(bellman, fitted, states[mine], choice[mine], shocks, settings.draws, world)

    def residuals(states: States, choice: Choice) -> Array:
        with np.errstate(all="ignore"):
            return (choice.value - fitted.predict(states.own, states.shared)) / model.sectors

    horizon = model.declaration.horizon
    fresh = drawn_over(model, bellman.box, settings.states, next(rngs))
    mine = fresh[world.share(len(fresh))]
    choice = bellman.choose(fitted, mine, bellman.rough_start(fitted, mine)).gathered(world)
    found = _region("", euler_at(fresh, choice), residuals(fresh, choice))

    if model.declaration.stands_for:
        whole = _whole_economy_euler(case, candidate, world)
        found |= scalars(
            euler_mean=np.maximum(found["euler_mean"][1], whole.mean()),
            euler_max=np.maximum(found["euler_max"][1], whole.max()),
        )

    visited, chosen, periods = ahead.visited, ahead.chosen, ahead.periods
    gaps, age = residuals(visited, chosen), np.arange(len(visited)) % periods / periods
    eligible = np.isin(visited.shared[:, 0], fresh.shared[:, 0]) if horizon else age >= LATER
    picked = np.sort(next(rngs).permutation(np.flatnonzero(eligible))[: settings.states])
    found |= _region("path_", euler_at(visited[picked], chosen[picked]), gaps[picked])
    discounts = model.discount(visited).reshape(-1, periods).T
    value_error = value_errors(gaps.reshape(-1, periods).T, discounts, ending=bool(horizon))
    value_error = value_error[np.isfinite(value_error)]

    # A path counts once: by the state at which it failed, or else by its first.
    ends = periods * np.arange(len(visited) // periods) + chosen.solved.reshape(-1, periods).argmin(axis=1)
    trials = {"fresh states": (fresh, choice), "simulated paths": (visited[ends], chosen[ends])}
    failures = {kind: 1 - made.solved.mean() for kind, (_, made) in trials.items()}
    worst, named = max(failures, key=failures.__getitem__), {}
    if failures[worst]:
        named["failure"] = explain_failures(bellman, fitted, *trials[worst], worst)
    if convex := convex_state(bellman, fitted, fresh):
        named["convex_state"] = convex
    if np.isfinite(ahead.error):
        named["worst_control"] = model.controls[ahead.means.max(axis=0).argmax()]
    found |= scalars(
        policy_error=np.maximum(ahead.error, LEAST_CLAIM),
        policy_error_max=np.maximum(ahead.largest, LEAST_CLAIM),
        value_error=np.sqrt(np.mean(value_error**2)) if len(value_error) else np.nan,
        failed_test_states=sum(int((~made.solved).sum()) for _, made in trials.values()),
        failed_test_share=failures[worst],
        edge_share=bellman.box.outside(visited[age >= min(LATEST, age.max())]).mean(),
        untrained_share=candidate.box.outside(visited).mean(),
    )
    if choice.solved.any() and len(value_error):
        bands = Bands.calibrated(fitted, candidate.draws, fresh[choice.solved], choice[choice.solved], value_error)
        bands = replace(bands, policy_scale=bands.policy_scale * ahead.share_left)
        found |= scalars(**{f"band_{name}": value for name, value in vars(bands).items()})
        found |= curves(bellman, fitted, candidate.draws, bands, fresh, choice, visited, chosen, periods)
    if ahead.by_period is not None:
        with np.errstate(all="ignore"):
            found |= over_periods(fitted, ahead)
    found["log10_error"] = (("log10_error",), (BINS[1:] + BINS[:-1]) / 2)
    return checkpoints.build(model, candidate.box, found, **named)


def errors(case: Case, candidate: xr.Dataset, world: World, ahead: Lookahead | None = None) -> xr.Dataset:
    """A candidate that did not converge is measured too, if it holds a value function."""
    if candidate.attrs["outcome"] == "failed":
        return xr.Dataset()
    return assess(case, checkpoints.read_candidate(candidate), world, ahead)
