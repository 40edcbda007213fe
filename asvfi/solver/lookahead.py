"""The policy's own error, by looking ahead along simulated paths. It uses neither the basis nor the training states.

Let r be the gradient of the Bellman residual TV - V. To first order, the error e of the marginal value obeys

    e(x) = r(x) + beta E[(dx'/dx)' e(x')],

where x' follows the policy. So e is a discounted sum of residuals along paths, whose shocks are drawn from their own
distributions. Adding it to the marginal value and maximising again gives the true policy, as re-optimising over the
whole path would. A few paths do all this once more under a finer quadrature, and the difference is added.

The paths from one state are few, so their noise makes the estimate somewhat too large rather than too small.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.newton import Response
from asvfi.bellman.operator import Bellman, Choice, assign
from asvfi.bellman.paths import random_shocks, walk
from asvfi.models.equations import Array, States, stack
from asvfi.parallel import World
from asvfi.settings import AccuracySettings
from asvfi.solver.design import own_coordinates
from asvfi.solver.nodes import checking_rungs
from asvfi.value.function import ValueFunction

HORIZON_SHARE = 0.7
"""Paths look ahead for at least this share of 1 / (1 - beta), and so see at least half of an error that never fades."""
MOST_PERIODS = 1000
SPARE_NUMBERS = 1.2e7
"""Where maximisations are cheap, paths are added until their periods times nodes, sectors and members come to this."""
MOST_PATHS = 512
MANY_SECTORS = 8
LEAST_STARTS = 32
MOST_BRANCHES = 8
FINER_SHARE = 1 / 8
SMALLEST_SIZE = 1e-3
"""A control that is zero throughout is measured against this share of its scale."""
_HELD_NUMBERS = 4_000_000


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


def _corrections(
    bellman: Bellman, fitted: ValueFunction, states: States, start: Choice, shocks: dict[str, Array], periods: int
) -> tuple[Choice, Array]:
    """The exact choices along whole paths, and the error of the objective's slopes (points, unknowns, sectors)."""
    model, count = bellman.model, len(bellman.model.unknowns)
    choice = Choice.blank(model, len(states))
    responses = []
    for part in bellman.batches(fitted, len(states)):
        found, response = bellman.step(fitted, states[part], start[part], respond=True, persist=False)
        assign(choice, part, found, slice(None))
        responses.append(response)
    response = Response.join(responses)
    with np.errstate(all="ignore"):
        residual = np.where(
            choice.solved[:, None, None], choice.gradient - fitted.gradient(states.own, states.shared), 0
        )
        jets = model.transition_jets(model.named(states, choice.controls) | shocks)
    slopes = np.stack([stack(jet.slopes, len(states), model.sectors) for jet in jets], axis=1)
    slopes = np.where(choice.solved[:, None, None, None], slopes * model.discount(states)[:, None, None, None], 0)
    pushes, error = np.empty_like(choice.controls), np.zeros_like(residual[::periods])
    for period in reversed(range(periods)):
        now = slice(period, None, periods)
        push = np.einsum("nsvd,nsd->nvd", slopes[now], error)
        pushes[now], error = (
            push[:, :count],
            residual[now] + push[:, count:] + response[now].transposed(push[:, :count]),
        )
    return choice, pushes


def look_ahead(
    bellman: Bellman, fitted: ValueFunction, settings: AccuracySettings, seed: int, world: World, burn_in: int = 0
) -> Lookahead:
    """Paths start over the box, and branch either there or a third of the way along."""
    model, rng = bellman.model, np.random.default_rng([seed, 1000])
    beta, later = float(model.discount(bellman.box.centre(1, 1))[0]), max(settings.periods // 3, burn_in)
    periods = later + max(settings.periods - settings.periods // 3, min(int(HORIZON_SHARE / (1 - beta)), MOST_PERIODS))
    numbers = (
        periods
        * len(bellman.rule)
        * (model.sectors * (len(fitted.basis.lifting) + 40) + len(fitted.basis) / len(bellman.rule.inner))
    )
    paths = max(settings.paths, int(min(SPARE_NUMBERS / numbers, MOST_PATHS)))
    branches = min(paths // LEAST_STARTS, MOST_BRANCHES) // 2 * 2 if len(bellman.rule) > 1 else 1
    if len(bellman.rule) > 1 and model.sectors < MANY_SECTORS:
        paths, branches = max(paths, 2 * settings.paths), max(branches, 2)
    branches = max(branches, 1)
    starts = draw_states(model, own_coordinates(bellman.box, fitted), paths // branches, rng)
    mine = np.arange(len(starts))[world.share(len(starts))]
    rows = (branches * mine[:, None] + np.arange(branches)).ravel()
    draw, drawn = random_shocks(model, len(starts) * branches, rng), []

    def shocks(period: int) -> dict[str, Array]:
        """Antithetic pairs. The branches of every second start stay together until `later`."""
        together = (rows // branches % 2 == 1) & (period < later)
        source = np.where(together, rows - rows % branches, rows - rows % branches % 2)
        sign = np.where(together, 1, 1 - 2 * (rows % branches % 2))[:, None]
        drawn.append({name: sign * values[source] for name, values in draw(period).items()})
        return drawn[-1]

    path = list(walk(bellman.rough(), fitted, starts[rows // branches], periods, shocks))
    order = np.arange(periods * len(rows)).reshape(periods, len(rows)).T.ravel()
    visited, chosen = States.join([states for states, _ in path])[order], Choice.join([made for _, made in path])[order]
    realised = {name: np.concatenate([one[name] for one in drawn])[order] for name in drawn[0]}
    del path

    def branchings(count: int) -> Array:
        """The rows of period 0 and of period `later` on the first path of each of `count` starts."""
        return (np.arange(count)[:, None] * branches * periods + np.array([0, later])).ravel()

    def errors(operator: Bellman, first: int, last: int) -> tuple[Choice, Array]:
        """For this rank's starts `first` to `last`: the exact choices, and the true controls at the branchings."""
        part = slice(first * branches * periods, last * branches * periods)
        states = visited[part]
        choice, pushes = _corrections(
            operator, fitted, states, chosen[part], {n: v[part] for n, v in realised.items()}, periods
        )
        at = branchings(last - first)
        push = pushes.reshape(last - first, branches, periods, *pushes.shape[1:])[:, :, [0, later]].mean(axis=1)
        return choice, operator.choose(fitted, states[at], choice[at], push.reshape(-1, *pushes.shape[1:])).controls

    count, finer = len(model.controls), bellman.under(checking_rungs(bellman))
    held = (
        branches
        * periods
        * model.sectors
        * (len(model.unknowns) + len(model.states))
        * (2 + 2 * fitted.basis.leading + len(model.states))
    )
    size, checked = (
        max(1, _HELD_NUMBERS // held),
        int(np.sum(mine < max(2, FINER_SHARE * len(starts)))) * (len(bellman.rule) > 1),
    )
    true, checks = np.full((2, len(mine) * 2, len(model.unknowns), model.sectors), np.nan)
    for first in range(0, len(mine), size):
        last = min(first + size, len(mine))
        choice, true[2 * first : 2 * last] = errors(bellman, first, last)
        assign(chosen, slice(first * branches * periods, last * branches * periods), choice, slice(None))
        if first < checked:
            checks[2 * first : 2 * min(last, checked)] = errors(finer, first, min(last, checked))[1]
    used = chosen.controls[branchings(len(mine))]
    used, true, checks = (world.concatenate(part[:, :count]) for part in (used, true, checks))

    # With branches, a start is measured only where its own paths part.
    region = np.arange(len(used)) % 2
    measured = np.isfinite(used + true).all(axis=(1, 2)) & ((branches == 1) | (np.arange(len(used)) // 2 % 2 == region))
    means, largest = np.full((2, count), np.nan), np.nan
    if measured.any():
        sizes = typical_sizes(used, SMALLEST_SIZE * bellman.scale[:count])
        relative, of_nodes = np.abs(true - used) / sizes, np.abs(checks - true) / sizes
        of_nodes = of_nodes[np.isfinite(of_nodes).all(axis=(1, 2))]
        relative += of_nodes.mean(axis=(0, 2))[:, None] if len(of_nodes) else 0.0
        for place in np.unique(region[measured]):
            means[place] = relative[measured & (region == place)].mean(axis=(0, 2))
        largest = float(relative[measured].max())
    kept = np.flatnonzero(np.repeat((rows % branches == 0) & (rows // branches < settings.paths), periods))
    visited = States(world.concatenate(visited.own[kept]), world.concatenate(visited.shared[kept]))
    return Lookahead(means, largest, visited, chosen[kept].gathered(world), periods)
