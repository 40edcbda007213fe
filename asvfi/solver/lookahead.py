"""The policy's own error, by looking ahead along simulated paths. It uses neither the basis nor the training states.

To first order the error of the marginal value is a discounted sum of residuals along paths, whose shocks are drawn from
their own distributions. Adding it to the marginal value and maximising again gives the true policy, as re-optimising
over the whole path would. A few paths do all this once more under a finer quadrature, and the difference is added.

The paths from one state are few, so their noise makes the estimate somewhat too large rather than too small.
"""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.choice import Choice, assign
from asvfi.bellman.linearised import Linearised
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.settings import AccuracySettings
from asvfi.solver.design import DOUBT_FACTOR, extrapolates, own_coordinates, priced_paths
from asvfi.solver.error_paths import Paths, Plan, drifts, path_counts, simulated, spare_states
from asvfi.solver.nodes import checking_rungs
from asvfi.value.function import ValueFunction
from asvfi.value.regression import widths

HORIZON_SHARE = 0.7
"""Paths look ahead for at least this share of 1 / (1 - beta), and so see at least half of an error that never fades."""
MOST_PERIODS = 600
LONGEST_TAIL, DRIFTING_TAIL = 0.7, 1e-3
"""They go further if more of the marginal value than this comes from beyond their end.

The second limit holds while any drift away from the box. There a fit can meet the Bellman equation for many
periods and still be wrong, by a bubble that shows only where its data end. So the tail must also be below the error.
"""
LEAST_CLAIM = 1e-6
"""No smaller policy error is claimed: below it, what is left comes from events too rare for the paths to meet."""
LENGTHENING = (2.0, 4.0)
HOPELESS = 1e-2
"""An error this large needs no longer paths."""
FINER_SHARE, FINER_NODES = 1 / 8, 5
"""That share of the starts is checked under the finer rule, or less if it has over so many times the nodes."""
CLOSER_STARTS, CLOSER_GAIN, MOST_CLOSER_BRANCHES = 32, 4, 128
"""A closer look has so many starts a region, with at least this many times the branches, and at most that many."""
CLOSER_TAIL, LEAST_CLOSER_PERIODS = 0.1, 8
CLOSER_SPARE, CLOSER_ROUND = 20, 6
"""Its maximisations are so many times the cheap ones, or the round's states."""
SMALLEST_SIZE = 1e-3
"""A control that is zero throughout is measured against this share of its scale."""


@dataclass(frozen=True)
class Lookahead:
    """`means` (regions, controls) are mean relative errors, over the box and on the paths, and `largest` is the worst.

    `visited` and `chosen` run over the paths and, within each, over the `periods`.
    """

    means: Array
    largest: float
    visited: States
    chosen: Choice
    periods: int
    by_period: Array | None = None
    """With a horizon, (periods, controls): the mean errors of the periods in which any were measured, and else NaN."""
    later: int = 0
    """The period in which the errors on the paths are measured."""
    fading: float = np.nan
    """The share of an error that passes back a period. It is NaN with a horizon, and where paths drift."""
    priced: bool = False
    """Whether the paths had to follow the state prices."""
    share_left: float = 1.0
    """The share of the fit's own error that an extended path leaves."""

    @property
    def error(self) -> float:
        """NaN if no state could be measured."""
        return float(self.means.max())


def typical_sizes(values: Array, least: Array) -> Array:
    """What errors in values (points, kinds, sectors) are relative to.

    That is each value's own size if its kind keeps one sign, and else at least the kind's root mean square.
    """
    passes_zero = np.nanmin(values, axis=(0, 2)) * np.nanmax(values, axis=(0, 2)) <= least**2
    typical = np.maximum(np.sqrt(np.nanmean(values**2, axis=(0, 2))), least)
    return np.maximum(np.abs(values), (typical * passes_zero)[:, None])


def _undamped(bellman: Bellman, fitted: ValueFunction, states: States, linear: Linearised) -> Array:
    """Factors (points,) under which large residuals beyond the box fade only as fast as they are discounted.

    The fit's curvature there is in doubt. It can halt a path that should go on, and so make errors seem to fade.
    """
    marginal, scale = np.nan_to_num(linear.choice.gradient), widths(fitted.basis.lifting.axes)
    parts = marginal, linear.back(slice(None), marginal)[1], linear.residual
    whole, *others = (np.linalg.norm(part * scale, axis=(1, 2)) for part in parts)
    passed, residual = others / np.maximum(whole, np.finfo(float).tiny)
    outside = bellman.box.outside(states) > 0
    doubtful = outside & (residual > DOUBT_FACTOR * np.sqrt(np.mean(residual[~outside] ** 2)))
    return np.where(doubtful, np.maximum((1 - passed) / (1 - bellman.model.discount(states)), 1), 1)


def _corrected(bellman: Bellman, fitted: ValueFunction, paths: Paths) -> tuple[Choice, Array, Array]:
    """The exact choices along the paths, the true unknowns at their measured rows, and each path's tail.

    The tail is the share of the marginal value in period `later` that comes from beyond the path's end.
    """
    model, states, count = bellman.model, paths.states, len(bellman.model.unknowns)
    with np.errstate(all="ignore"):
        own = fitted.gradient(states.own, states.shared)
    linear = Linearised(bellman, fitted, states, paths.choice, paths.shocks, own)
    choice, residual = linear.choice, linear.residual

    def back(period: int, error: Array) -> tuple[Array, Array]:
        return linear.back(
            slice(period, None, paths.periods), error * paths.weights[period :: paths.periods, None, None]
        )

    marginal = np.nan_to_num(choice.gradient).reshape(-1, paths.periods, *choice.gradient.shape[1:])
    if paths.drifting:
        residual = residual * (paths.choice.solved * _undamped(bellman, fitted, states, linear))[:, None, None]
        marginal = marginal * paths.choice.solved.reshape(-1, paths.periods, 1, 1)
    error, tail, pushes = np.zeros_like(marginal[:, -1]), marginal[:, -1], {}
    for period in reversed(range(paths.periods)):
        pushes[period], error = back(period, error)
        error = error + residual[period :: paths.periods]
        if paths.later <= period < paths.periods - 1:
            tail = back(period, tail)[1]
    push = np.stack([pushes[0], pushes[paths.later]], axis=1)
    push = push.reshape(len(paths), paths.branches, *push.shape[1:]).mean(axis=1).reshape(-1, count, model.sectors)
    true = bellman.choose(fitted, states[paths.measured], choice[paths.measured], push).controls
    scale = widths(fitted.basis.lifting.axes)
    ends, whole = (
        np.linalg.norm((part * scale)[:, model.controlled], axis=(1, 2)) for part in (tail, marginal[:, paths.later])
    )
    return choice, true, ends / np.maximum(whole, np.finfo(float).tiny)


def relative_errors(bellman: Bellman, used: Array, true: Array, checks: Array, branches: int) -> tuple[Array, float]:
    """The means by region and control, and the largest, from controls at the measured rows of all the starts."""
    region = np.arange(len(used)) % 2
    parted = (branches == 1) | (np.arange(len(used)) // 2 % 2 == region)  # where a start's own branches part
    measured, means = np.isfinite(used + true).all(axis=(1, 2)) & parted, np.full((2, used.shape[1]), np.nan)
    if not measured.any():
        return means, np.nan
    sizes = typical_sizes(used, SMALLEST_SIZE * bellman.scale[: used.shape[1]])
    relative, of_nodes = np.abs(true - used) / sizes, np.abs(checks - true) / sizes
    if len(bellman.rule) > 1:
        of_nodes = of_nodes[np.isfinite(of_nodes).all(axis=(1, 2))]
        relative += of_nodes.mean(axis=(0, 2))[:, None] if len(of_nodes) else np.nan
    for place in np.unique(region[measured]):
        means[place] = relative[measured & (region == place)].mean(axis=(0, 2))
    return means, float(relative[measured].max())


def _look(
    bellman: Bellman, fitted: ValueFunction, plan: Plan, least: int, rng: np.random.Generator, world: World
) -> tuple[Lookahead, float]:
    """The errors, with a path from each of the first `least` starts, and the paths' median tail."""
    model, count, branches, periods = bellman.model, len(plan.starts), plan.branches, plan.periods
    mine = np.arange(count)[world.share(count)]
    paths = simulated(bellman, fitted, plan, mine, rng)

    finer = bellman.under(checking_rungs(bellman))
    share = FINER_SHARE * min(FINER_NODES * len(bellman.rule) / len(finer.rule), 1)
    checked = int(np.sum(mine < max(2, share * count))) * (len(bellman.rule) > 1)
    true, checks = np.full((2, len(mine) * 2, len(model.unknowns), model.sectors), np.nan)
    size, tails = max(1, finer.states_held(fitted) // (branches * periods)), [np.zeros(0)]
    for first in range(0, len(mine), size):
        last = min(first + size, len(mine))
        choice, true[2 * first : 2 * last], tail = _corrected(bellman, fitted, paths.part(first, last))
        assign(paths.choice, paths.rows(first, last), choice, slice(None))
        tails.append(tail)
        if first < (end := min(last, checked)):
            checks[2 * first : 2 * end] = _corrected(finer, fitted, paths.part(first, end))[1]
    controls = (
        world.concatenate(part[:, : len(model.controls)])
        for part in (paths.choice.controls[paths.measured], true, checks)
    )
    used, true, checks = controls
    means, largest = relative_errors(bellman, used, true, checks, branches)

    kept = (paths.measured[::2][mine < least, None] + np.arange(periods)).ravel()
    visited = States(world.concatenate(paths.states.own[kept]), world.concatenate(paths.states.shared[kept]))
    found = Lookahead(means, largest, visited, paths.choice[kept].gathered(world), periods, later=plan.later)
    return found, float(np.median(world.concatenate(np.concatenate(tails))))


def look_ahead(
    bellman: Bellman, fitted: ValueFunction, settings: AccuracySettings, seed: int, world: World, burn_in: int = 0
) -> Lookahead:
    """Paths start over the box, and are measured there and a third of the way along, or after `burn_in` periods."""
    beta, later = float(bellman.model.discount(bellman.box.centre(1, 1))[0]), max(settings.periods // 3, burn_in)
    ahead = max(settings.periods - settings.periods // 3, min(int(HORIZON_SHARE / (1 - beta)), MOST_PERIODS))

    def look(drifting: bool, priced: bool) -> tuple[Lookahead, float]:
        rng = np.random.default_rng([seed, 1000])
        count, branches = path_counts(bellman, fitted, settings.paths, later + ahead)
        starts = draw_states(bellman.model, own_coordinates(bellman.box, fitted), count, rng)
        plan = Plan(starts, branches, later, ahead, drifting, priced)
        return _look(bellman, fitted, plan, settings.paths, rng, world)

    first, tail = look(False, False)
    found, drifting, averse, starts = first, False, bellman.rule.distorts, slice(None, None, first.periods)
    priced = priced_paths(bellman, fitted, first.visited[starts], first.chosen[starts])
    if priced:
        found, tail = look(averse, True)
    while True:
        if not drifting and drifts(bellman, found.visited, found.chosen, found.periods):
            drifting = not extrapolates(bellman, fitted)
        wanted = np.clip(found.error, LEAST_CLAIM, DRIFTING_TAIL) if drifting else LONGEST_TAIL
        if tail <= wanted or ahead >= MOST_PERIODS or not found.error < HOPELESS:
            break
        ahead = int(min(np.clip(np.log(wanted) / np.log(min(tail, LONGEST_TAIL)), *LENGTHENING) * ahead, MOST_PERIODS))
        found, tail = look(drifting or averse, priced)
    fading = np.nan if drifting else tail ** (1 / ahead)
    return replace(_restated(first, found, tail), fading=fading, priced=priced)


def _restated(first: Lookahead, found: Lookahead, tail: float) -> Lookahead:
    """The `first` paths with the errors that were `found`, and with what comes from beyond their paths' ends."""
    seen = 1 - min(tail, LONGEST_TAIL)
    return replace(first, means=found.means / seen, largest=found.largest / seen)


def look_closer(
    bellman: Bellman, fitted: ValueFunction, first: Lookahead, trained: int, seed: int, world: World
) -> Lookahead:
    """The errors once more, from many short paths, with about the work of a round on so many `trained` states.

    The residual swings about zero at a kink, so its sum along a few paths can be mostly noise. Where paths drift, or
    where too few more can be afforded, the `first` errors stand.
    """
    if len(bellman.rule) == 1 or not first.fading < 1:
        return first
    periods = np.log(CLOSER_TAIL) / np.log(max(first.fading, CLOSER_TAIL))
    ahead = int(np.clip(periods, LEAST_CLOSER_PERIODS, first.periods - first.later))
    states = max(CLOSER_SPARE * spare_states(bellman, fitted), CLOSER_ROUND * trained)
    branches = min(int(states / ahead / CLOSER_STARTS / 4) * 2, MOST_CLOSER_BRANCHES)
    if branches < CLOSER_GAIN * path_counts(bellman, fitted, 1, first.periods)[1]:
        return first
    rng, age = np.random.default_rng([seed, 1004]), np.arange(len(first.visited)) % first.periods
    on_paths = np.resize(np.argsort(np.where(age < first.later, np.inf, age), kind="stable"), CLOSER_STARTS)
    in_box = draw_states(bellman.model, own_coordinates(bellman.box, fitted), CLOSER_STARTS, rng)
    starts = States.join([in_box, first.visited[on_paths]])[np.arange(2 * CLOSER_STARTS).reshape(2, -1).T.ravel()]
    plan = Plan(starts, branches, 0, ahead, bellman.rule.distorts, first.priced)
    found, tail = _look(bellman, fitted, plan, 0, rng, world)
    return _restated(first, replace(found, means=found.means[-len(first.means) :]), tail)
