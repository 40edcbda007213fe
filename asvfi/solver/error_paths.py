"""The paths along which the policy's error is measured."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.lagrangian import border_rows
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks, walk
from asvfi.bellman.state_prices import priced_shocks
from asvfi.models.equations import Array, States
from asvfi.solver.design import OTHER_NUMBERS, trusted
from asvfi.value.function import ValueFunction

OUTSIDE_SHARE = 0.5
"""Paths drift if this share of them end outside the box."""
OUTWARD_SHARE, LEAST_DRIFT = 0.8, 1e-3
"""Or if this share of their late moves beyond an end lead outwards, and one goes that share of the range."""
SPARE_NUMBERS = 1.2e7
"""Where maximisations are cheap, paths are added until their periods times nodes, sectors and members come to this."""
MOST_PATHS, MOST_CERTAIN_PATHS = 512, 96
"""With shocks, and without."""
MANY_SECTORS = 8
"""With fewer, every start has an antithetic pair of paths."""
LEAST_STARTS = 32
MOST_BRANCHES = 8


@dataclass(frozen=True)
class Plan:
    """Each start has so many `branches`, which are measured there and in period `later`, and go `ahead` periods more.

    Paths that are `drifting` end where the fit no longer even extrapolates. If `priced`, they draw their shocks by the
    state prices once they are apart.
    """

    starts: States
    branches: int
    later: int
    ahead: int
    drifting: bool
    priced: bool

    @property
    def periods(self) -> int:
        return self.later + self.ahead


@dataclass(frozen=True)
class Paths:
    """This rank's paths. Rows run over its starts, then over the `branches` of each, and then over the `periods`.

    The `shocks` follow each row, and have these importance `weights`.
    """

    states: States
    choice: Choice
    shocks: dict[str, Array]
    weights: Array
    branches: int
    periods: int
    later: int
    drifting: bool

    def __len__(self) -> int:
        return len(self.states) // (self.branches * self.periods)

    def rows(self, first: int, last: int) -> slice:
        return slice(first * self.branches * self.periods, last * self.branches * self.periods)

    def part(self, first: int, last: int) -> Paths:
        rows = self.rows(first, last)
        shocks = {name: values[rows] for name, values in self.shocks.items()}
        return replace(
            self, states=self.states[rows], choice=self.choice[rows], shocks=shocks, weights=self.weights[rows]
        )

    @property
    def measured(self) -> Array:
        """The rows of period 0 and of period `later` on the first branch of each start."""
        return (np.arange(len(self))[:, None] * self.branches * self.periods + np.array([0, self.later])).ravel()


def spare_states(bellman: Bellman, fitted: ValueFunction) -> float:
    """How many maximisations are cheap."""
    model, basis, nodes = bellman.model, fitted.basis, len(bellman.rule)
    numbers = nodes * (model.sectors * (len(basis.lifting) + OTHER_NUMBERS) + len(basis) * bool(basis.dimension))
    return SPARE_NUMBERS / (numbers + border_rows(model, fitted, bellman.rule) ** 2 * model.linked)


def path_counts(bellman: Bellman, fitted: ValueFunction, least: int, periods: int) -> tuple[int, int]:
    """The starts, and the branches of each."""
    sectors, rule = bellman.model.sectors, bellman.rule
    paths = max(least, int(min(spare_states(bellman, fitted) / periods, MOST_PATHS)))
    if len(rule) == 1:
        return max(least, min(paths, MOST_CERTAIN_PATHS)), 1
    branches = max(min(paths // LEAST_STARTS, MOST_BRANCHES) // 2 * 2, 1 + (sectors < MANY_SECTORS))
    return max(paths // branches, least), branches


def simulated(bellman: Bellman, fitted: ValueFunction, plan: Plan, mine: Array, rng: np.random.Generator) -> Paths:
    """Branches are antithetic pairs. Those of every second start stay together until `later`."""
    starts, branches, periods, later = plan.starts, plan.branches, plan.periods, plan.later
    rows = (branches * mine[:, None] + np.arange(branches)).ravel()
    draw, drawn = random_shocks(bellman.model, len(starts) * branches, rng), list[dict[str, Array]]()
    weights = np.ones((len(rows), periods))

    def own_draw(period: int) -> dict[str, Array]:
        return {name: values[rows] for name, values in draw(period).items()}

    def shocks(period: int) -> dict[str, Array]:
        together = (rows // branches % 2 == 1) & (period < later)
        source = np.where(together, rows - rows % branches, rows - rows % branches % 2)
        sign = np.where(together, 1, 1 - 2 * (rows % branches % 2))[:, None]
        found = {name: sign * values[source] for name, values in draw(period).items()}
        if plan.priced:
            feared, weight = priced_shocks(bellman, fitted, states, choice.controls, partial(own_draw, period))
            weights[~together, period] = weight[~together]
            found = {name: np.where(together[:, None], found[name], feared[name]) for name in found}
        drawn.append(found)
        return found

    visited, chosen, going = [], [], np.ones(len(rows), bool)
    for states, choice in walk(bellman.rough(), fitted, starts[rows // branches], periods, shocks, going):
        visited.append(states)
        chosen.append(choice)
        if plan.drifting and len(visited) > later:
            going &= trusted(bellman, fitted, states)
    order = np.arange(periods * len(rows)).reshape(periods, len(rows)).T.ravel()
    realised = {name: np.concatenate([one[name] for one in drawn])[order] for name in drawn[0]}
    made = States.join(visited)[order], Choice.join(chosen)[order]
    return Paths(*made, realised, weights.ravel(), branches, periods, later, plan.drifting)


def drifts(bellman: Bellman, visited: States, chosen: Choice, periods: int) -> bool:
    """Whether most paths end outside the box, or the policy without shocks keeps leading away from an end of it."""
    late = (np.arange(len(visited)) % periods >= periods / 2) & chosen.solved
    states = visited[late]
    if bellman.box.outside(visited[periods - 1 :: periods]).mean() > OUTSIDE_SHARE:
        return True
    moves = bellman.model.advance(states, chosen.controls[late]).own - states.own
    for place in bellman.model.controlled:
        axis, values = bellman.box.own[place], states.own[:, place]
        for outwards in (-moves[:, place][values < axis.low], moves[:, place][values > axis.high]):
            far = outwards.max(initial=0) * periods > LEAST_DRIFT * (axis.high - axis.low)
            if far and np.mean(outwards > 0) > OUTWARD_SHARE:
                return True
    return False
