"""The policy's own error over a horizon. As in `lookahead`, it is a discounted sum of residuals along paths.

Here every path runs to the horizon, where the value is known. Paths begin in the first period and in others spread over
the horizon: half of them anywhere in that period's box, and half on the paths from the start.
"""

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import FiniteBellman
from asvfi.bellman.linearised import Linearised
from asvfi.bellman.paths import random_shocks
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.settings import AccuracySettings
from asvfi.solver.design import own_coordinates
from asvfi.solver.lookahead import SMALLEST_SIZE, Lookahead
from asvfi.solver.nodes import checking_rungs
from asvfi.solver.records import Candidate
from asvfi.solver.starts import at_start
from asvfi.value.schedule import Schedule

PERIODS = 20
"""Paths begin in at most so many periods."""
STRETCHES = 4
"""A large error in one of so many parts of the horizon is not averaged away by the others."""
NUMBERS, STARTS = 600, (2, 8)
"""In each of those and each region, the starts times nodes and sectors, and the least and the most starts."""
FINER_SHARE = 6
"""One path in so many is followed under a finer quadrature as well."""


class _Paths:
    """This rank's paths, by the period in which they begin. Those from one start, its branches, are next to each other.

    The first `kept` starts of period 0 are the model's own, and later starts on the paths lie on theirs. `states[t]`,
    `choices[t]` and `shocks[t]` hold all paths that have begun by period t.
    """

    def __init__(self, bellman: FiniteBellman, fitted: Schedule, least: int, seed: int, world: World) -> None:
        model, rough, rng = bellman.model, bellman.rough(), np.random.default_rng([seed, 1000, world.rank])
        self.branches = 1 if len(bellman.rule) == 1 else 4 if model.sectors == 1 else 2
        count = int(np.clip(NUMBERS // (len(bellman.rule) * model.sectors), *STARTS))
        self.kept, count = (-(-number // world.size) for number in (least, count))
        self.births = np.unique(np.linspace(0, bellman.horizon - 1, PERIODS).round().astype(int)).tolist()
        self.states: list[States] = []
        self.choices: list[Choice] = []
        self.shocks: list[dict[str, Array]] = []
        self.born, self.in_box = np.zeros(0, int), np.zeros(0, bool)
        states, choice = bellman.box.centre(0, model.sectors), Choice.blank(model, 0)
        for period in range(bellman.horizon):
            if period in self.births:
                box, many = (
                    own_coordinates(bellman.box.at(period), fitted.functions[period]),
                    count if period else self.kept,
                )
                own = (
                    states[rng.integers(self.kept * self.branches, size=many)]
                    if period
                    else at_start(model, draw_states(model, box, many, rng))
                )
                new = States.join([own, draw_states(model, box, many, rng)])[np.arange(2 * many).repeat(self.branches)]
                states, choice = States.join([states, new]), Choice.join([choice, Choice.blank(model, len(new))])
                self.born = np.append(self.born, np.full(2 * many, period))
                self.in_box = np.append(self.in_box, np.arange(2 * many) >= many)
            choice = rough.choose(fitted, states, choice)
            pairs = random_shocks(model, len(states) // 2, rng)(period)
            shocks = {name: np.stack([draw, -draw], axis=1).reshape(len(states), -1) for name, draw in pairs.items()}
            self.states, self.choices, self.shocks = (
                [*self.states, states],
                [*self.choices, choice],
                [*self.shocks, shocks],
            )
            with np.errstate(all="ignore"):
                moved = model.advance(states, choice.controls, shocks)
            states = States(np.where(choice.solved[:, None, None], moved.own, states.own), moved.shared)

    def corrected(self, bellman: FiniteBellman, fitted: Schedule, starts: Array) -> tuple[Array, Array, list[Choice]]:
        """The used and the true controls at some `starts`, and each period's exact choices along their paths."""
        model, branches, chosen = bellman.model, self.branches, []
        used, true = np.full((2, len(self.born), len(model.unknowns), model.sectors), np.nan)
        error = np.zeros((len(starts) * branches, len(model.states), model.sectors))
        for period in reversed(range(bellman.horizon)):
            starts = starts[self.born[starts] <= period]
            rows = (branches * starts[:, None] + np.arange(branches)).ravel()
            now, ahead, states = bellman.at(period), fitted.functions[period + 1], self.states[period][rows]
            shocks = {name: values[rows] for name, values in self.shocks[period].items()}
            with np.errstate(all="ignore"):
                own, error = fitted.gradient(states.own, states.shared), error[: len(rows)]
                if period + 1 == bellman.horizon:  # the terminal value may be a fit
                    last = model.advance(states, self.choices[period].controls[rows], shocks)
                    exact, taken = (one.gradient(last.own, last.shared) for one in (bellman.terminal(), ahead))
                    error = np.nan_to_num(exact - taken, posinf=0, neginf=0)
            linear = Linearised(now, ahead, states, self.choices[period][rows], shocks, own)
            push, error = linear.back(slice(None), error)
            error, choice = error + linear.residual, linear.choice
            chosen.append(choice)
            if len(new := np.flatnonzero(self.born[starts] == period)):
                push, first = push.reshape(len(starts), branches, *push.shape[1:]).mean(axis=1), new * branches
                used[starts[new]] = choice.controls[first]
                true[starts[new]] = now.choose(ahead, states[first], choice[first], push[new]).controls
        return used[:, : len(model.controls)], true[:, : len(model.controls)], chosen[::-1]


def _sizes(used: Array, born: Array, least: Array) -> Array:
    """What errors are relative to: a control's own size, but its typical one in periods in which it reaches zero.

    One that changes sign over time has its typical size in all periods.
    """
    sizes = np.abs(used)
    typical = np.maximum(sizes, np.sqrt(np.mean(used**2, axis=(0, 2)))[:, None])
    crosses = (used.min(axis=(0, 2)) < -least) & (used.max(axis=(0, 2)) > least)
    for rows in (born == period for period in np.unique(born)):
        sizes[rows] = np.where((crosses | (sizes[rows].min(axis=(0, 2)) <= least))[:, None], typical[rows], sizes[rows])
    return np.maximum(sizes, least[:, None])


def look_to_horizon(candidate: Candidate, settings: AccuracySettings, seed: int, world: World) -> Lookahead:
    """The regions are the boxes, the paths from the start, the first period, and each stretch of the horizon."""
    bellman, fitted, model = candidate.bellman, candidate.fitted, candidate.bellman.model
    assert isinstance(bellman, FiniteBellman) and isinstance(fitted, Schedule)
    paths, horizon = _Paths(bellman, fitted, settings.paths, seed, world), bellman.horizon
    starts = np.arange(len(paths.born))
    used, true, chosen = paths.corrected(bellman, fitted, starts)
    checks = true
    if set(model.shocks + model.common_shocks) - set(model.processes) or checking_rungs(bellman).joint:
        checks = paths.corrected(bellman.under(checking_rungs(bellman)), fitted, starts[::FINER_SHARE])[1]
    used, true, checks, born, in_box = map(world.concatenate, (used, true, checks, paths.born, paths.in_box))

    means, by_period = np.full((1, len(model.controls)), np.nan), np.full((horizon, len(model.controls)), np.nan)
    measured, largest = np.isfinite(used + true).all(axis=(1, 2)), np.nan
    if measured.any():
        used, true, checks, born, in_box = (part[measured] for part in (used, true, checks, born, in_box))
        sizes = _sizes(used, born, SMALLEST_SIZE * bellman.scale[: len(model.controls)])
        relative, of_nodes = np.abs(true - used) / sizes, np.abs(checks - true) / sizes
        of_nodes = of_nodes[np.isfinite(of_nodes).all(axis=(1, 2))]
        relative += of_nodes.mean(axis=(0, 2))[:, None] if len(of_nodes) else np.nan
        stretch = born * STRETCHES // horizon
        regions = [in_box, ~in_box, born == 0, *(stretch == number for number in np.unique(stretch))]
        means = np.array([relative[region].mean(axis=(0, 2)) for region in regions if region.any()])
        for period in np.unique(born):
            by_period[period] = relative[born == period].mean(axis=(0, 2))
        largest = float(relative.max())

    kept = np.arange(paths.kept) * paths.branches
    order = np.arange(horizon * len(kept)).reshape(horizon, -1).T.ravel()
    visited = States.join([states[kept] for states in paths.states])[order]
    visited = States(world.concatenate(visited.own), world.concatenate(visited.shared))
    choices = Choice.join([choice[kept] for choice in chosen])[order].gathered(world)
    return Lookahead(means, largest, visited, choices, horizon, by_period)
