"""The fast policy: a fit where it holds and has proved accurate, and the exact maximisation everywhere else.

Fits of more and more terms are tried in turn, and each is measured against the maximisation at fresh states. For
simulation they are fitted where pilot paths under the last fit go. A block with few states and kinks gets finer and
finer grids in their place. No request spends more work on this than the maximisation would cost it. Work is counted and
not timed, so the same request always gets the same policy.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.bellman.choice import Choice, Tangent, assign
from asvfi.bellman.extended_path import ExtendedPath
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import LARGEST_SHOCK, Shocks, follow, random_shocks, walk
from asvfi.models.equations import Array, Equations, States
from asvfi.solution.policy_basis import PolicyBasis
from asvfi.solution.policy_fit import SECTORS_FITTED, PolicyFit
from asvfi.solution.policy_grid import Grid, PolicyGrid
from asvfi.solution.prices import binding, relative_errors
from asvfi.value.function import ValueFunction

TOLERANCE = 1e-5
"""The largest relative error allowed, unless the solution's own policy is less accurate than that."""
MARGIN = 0.5
"""The share of the tolerance that a fit may use at its test states, since other states can be worse."""
TERMS = (15, 45, 100, 200, 400, 700, 1100)
TERMS_BEFORE_GRID = 200
GRID_NODES = (2**12, 2**15, 2**17)
FINE_GRID, USEFUL_GRID = 0.9999, 0.5
"""The share of the states in accurate cells at which no finer grid is sought, and below which a grid is not used."""
ROWS_A_TERM, STATES_AN_OUTER_TERM = 8, 2
TEST_NUMBERS, LEAST_TESTS = 2000, 12
"""States times sectors at which a fit is measured, and the fewest states."""
PILOT_NUMBERS, LEAST_PILOTS, PILOT_PERIODS = 1000, 4, 400
POOL_NUMBERS = 4_000_000
"""The most numbers kept of the pilots' states."""
PILOT_SHOCKS = (0.9, 1.3)
"""Each pilot path's shocks are scaled by a factor in this range, so that the pilots surround the paths to come."""
PILOT_ERROR = 1e-3
"""Pilots are repeated while the policy that they followed was further off than this."""
MOST_PILOTS, PILOTS_WITH_KINKS, PILOT_LEVELS = 5, 2, 3
PILOT_LENIENCY, MOST_LENIENCY, SPARE_SHARE = 4.0, 2.0, 1 / 3
"""A fit reaches beyond its data until its polynomials have grown by exp(leniency). Outside the pilots, that is this
power of the factor by which it beats the tolerance."""
JITTER = 0.05
"""Uncertain parameters are moved by this share of their range, so that a fit holds between the pilots' values too."""
CALL_WORK, STATE_WORK = 1200, 2
"""Work is in sectors maximised. A call of the maximisation costs so many more, and so does each of its states."""
FIT_WORK, PILOT_WORK = 2e-5, (0.08, 0.5)
"""The work of a product in the normal equations, and a pilot's share of an exact step's: smooth, and with kinks."""
_KEPT_SEARCHES = 8


def exact_work(sectors: int, calls: int, points: int) -> float:
    """The work of the maximisation in `calls` batches of `points` states."""
    return calls * (CALL_WORK + points * (sectors + STATE_WORK))


def _tests(sectors: int) -> int:
    return max(TEST_NUMBERS // sectors, LEAST_TESTS)


@dataclass(frozen=True)
class Policy:
    """The maximisation, or a `fit` in its place wherever that holds. `error` is a polynomial's largest measured one.

    With `extended_periods`, the maximisation is corrected along an extended path of that length.
    """

    bellman: Bellman
    fitted: ValueFunction
    extended_periods: int = 0
    fit: PolicyFit | PolicyGrid | None = None
    error: float = 0.0
    tolerance: float = 0.0
    lenient: float = 0.0

    @property
    def model(self) -> Equations:
        return self.bellman.model

    def exact(self, states: States, start: Choice | None = None) -> Choice:
        if self.extended_periods:
            return ExtendedPath(self.bellman, self.fitted, self.extended_periods).choose(states)
        return self.bellman.choose(self.fitted, states, start or self.bellman.rough_start(self.fitted, states))

    def corrected(self, states: States) -> Choice:
        """The maximisation, started from the fit."""
        return self.exact(states, self.fit.choose(states, self.lenient) if self.fit else None)

    def choose(self, states: States, start: Choice | None = None) -> Choice:
        """As `Bellman.choose`, but where the fit holds there is no value or gradient. Elsewhere it is `retried`."""
        if self.fit is None or not len(states):
            return self.exact(states, start)
        choice = self.fit.choose(states, self.lenient)
        if not choice.solved.all():
            rest = np.flatnonzero(~choice.solved)
            assign(choice, rest, self.exact(states[rest], start and start[rest]), slice(None))
            choice.retried[rest] = True
        return choice

    def without_fit(self) -> Policy:
        return Policy(self.bellman, self.fitted, self.extended_periods)

    def audit(self, states: States, choice: Choice) -> float:
        """The largest error of these choices, at a sample of them. Without a fit it is 0."""
        if self.fit is None or not len(states):
            return 0.0
        some = np.random.default_rng(5001).integers(len(states), size=_tests(self.model.sectors))
        return float(relative_errors(choice[some], self.exact(states[some], choice[some])).max())

    def steps(self, states: States, periods: int, shocks: Shocks) -> Iterator[tuple[States, Choice]]:
        """Each period's states, and the policy's choices there."""
        if not (self.fit or self.extended_periods):
            return walk(self.bellman, self.fitted, states, periods, shocks)
        return follow(self.model, lambda now, start, _: Tangent(now, self.choose(now, start)), states, periods, shocks)

    def walk(self, states: States, periods: int, shocks: Shocks) -> Iterator[tuple[States, Choice]]:
        """As `steps`, to within the policy's error: an extended path is not planned anew in every period."""
        if self.extended_periods:
            return ExtendedPath(self.bellman, self.fitted, self.extended_periods).walk(states, periods)
        return self.steps(states, periods, shocks)


def _filled(pool: States, states: States, rng: np.random.Generator) -> States:
    """The states, with every second one drawn anew over the pool's ranges, from values that occur in it."""
    for known, column in zip(pool.columns(), states.columns(), strict=True):
        values, shape = np.sort(known, axis=None), column[::2].shape
        wanted = values[0] + (values[-1] - values[0]) * np.sin(rng.uniform(0, np.pi / 2, shape)) ** 2
        anew = values[np.searchsorted((values[1:] + values[:-1]) / 2, wanted)]
        column[::2] = anew if np.ptp(known, axis=1).any() else anew[:, :1]
    return states


class _Search:
    """The fits for one region, in turn: the paths from `start` or, without one, the declared box."""

    def __init__(self, exact: Policy, box: Box, start: States | None, periods: int) -> None:
        self.exact, self.box, self.start, self.periods = exact, box, start, periods
        self.rng, self.sectors = np.random.default_rng(5000), exact.model.sectors
        self.paths = max(PILOT_NUMBERS // self.sectors, LEAST_PILOTS, len(start or ()))
        self.tests = _tests(self.sectors)
        self._typical = exact.bellman.box.centre(1, self.sectors)
        self._steps, self._taken = self._fits(), list[float | Policy]()

    def first(self, tolerance: float, work: float) -> Policy:
        """The first fit within the tolerance, if it takes no more than this work."""
        best = self.exact
        for place in count():
            if place == len(self._taken):
                self._taken.append(next(self._steps, np.inf))
            if not isinstance(step := self._taken[place], Policy):
                if (work := work - step) < 0:
                    break
            elif isinstance(step.fit, PolicyGrid):
                grid = replace(step.fit, tolerance=MARGIN * tolerance)
                share = grid.choose(self._typical).solved.mean()
                best = replace(step, fit=grid, tolerance=tolerance) if share > USEFUL_GRID else best
                if share > FINE_GRID:
                    break
            elif step.error <= MARGIN * tolerance:
                spare = np.log(MARGIN * tolerance / max(step.error, np.finfo(float).eps))
                return replace(step, tolerance=tolerance, lenient=min(SPARE_SHARE * spare, MOST_LENIENCY))
        return best

    def _fits(self) -> Iterator[float | Policy]:
        """Each fit's work before it is done, and then the fit."""
        model, bellman, level, pilots = self.exact.model, self.exact.bellman, 0, 0
        if model.declaration.matrices and self.sectors > 1:  # no few moments stand for what linked sectors depend on
            return
        yield exact_work(self.sectors, 4, self.tests)
        pool = draw_states(model, bellman.box, 8 * self.tests, self.rng)
        pool, last = States.join([pool, self.start]) if self.start else pool, self.exact
        settled, one_block = self.start is None, not model.coupled and not len(model.sector_traits())
        kinked = False
        while level < len(TERMS):
            if not settled and last.fit:
                yield PILOT_WORK[kinked] * exact_work(self.sectors, self.periods, self.paths)
                pool, pilots = (yield from self._pilots(last)), pilots + 1
            basis = PolicyBasis.over(model, self.box, pool, TERMS[level])
            width = min(self.sectors, SECTORS_FITTED) if basis.by_sector else 1
            size = max(ROWS_A_TERM * TERMS[level] // width, STATES_AN_OUTER_TERM * len(basis.outer))
            yield exact_work(self.sectors, 3, size + self.tests) + FIT_WORK * size * width * TERMS[level] ** 2
            states, choice, error = self._solved(self._drawn(pool, size), last)
            if not len(states):
                return
            kinked = bool(np.ptp(binding(bellman, states, choice.controls), axis=0).any())
            settled |= pilots >= (PILOTS_WITH_KINKS if kinked else MOST_PILOTS) or (pilots > 0 and error < PILOT_ERROR)
            fit = PolicyFit.of(bellman, basis, states, choice, self.rng)
            last = replace(self.exact, fit=fit, lenient=PILOT_LENIENCY)
            if settled:
                yield replace(self.exact, fit=fit, error=self._solved(self._drawn(pool, self.tests), last)[2])
                if one_block and (kinked or TERMS[level] >= TERMS_BEFORE_GRID) and Grid.over(self.box, pool, 1):
                    yield from self._grids(pool, last)
                    return
            level += settled or level < min(max(pilots, 1), PILOT_LEVELS)

    def _grids(self, pool: States, near: Policy) -> Iterator[float | Policy]:
        self._typical = pool[self.rng.integers(len(pool), size=int(4 / (1 - FINE_GRID)) // self.sectors)]
        for nodes in GRID_NODES:
            grid = Grid.over(self.box, pool, nodes)
            assert grid is not None
            yield exact_work(self.sectors, 2, int(np.prod(grid.shape)))
            fit = PolicyGrid.of(near.bellman, grid, pool, near.corrected)
            yield replace(self.exact, fit=fit)
            near = replace(near, fit=fit)

    def _drawn(self, pool: States, size: int) -> States:
        """States of the pool, more of them from its early part, in which paths still move towards their rest."""
        states = pool[(len(pool) * self.rng.random(size) ** (2 if self.start else 1)).astype(int)]
        if not self.exact.model.coupled:
            return _filled(pool, states, self.rng)
        for place in range(-len(self.exact.model.declaration.uncertain), 0):
            low, high = pool.shared[:, place].min(), pool.shared[:, place].max()
            moved = states.shared[:, place] + JITTER * (high - low) * self.rng.standard_normal(size)
            states.shared[:, place] = np.clip(moved, low, high)
        return states

    def _solved(self, states: States, near: Policy) -> tuple[States, Choice, float]:
        """The states at which the maximisation succeeds, its choices there, and the error of the policy `near`."""
        guess = near.fit.choose(states, near.lenient) if near.fit else Choice.blank(near.model, len(states))
        choice = near.exact(states, guess if near.fit else None)
        errors = relative_errors(guess, choice)[guess.solved & choice.solved]
        return states[choice.solved], choice[choice.solved], max(errors, default=np.inf)

    def _pilots(self, policy: Policy) -> Generator[float, None, States]:
        """The states that they visit. On the way it yields the work of any exact steps."""
        assert self.start is not None
        draw = random_shocks(policy.model, self.paths, self.rng)
        factors = self.rng.permutation(np.linspace(*PILOT_SHOCKS, self.paths))[:, None]

        def shocks(period: int) -> dict[str, Array]:
            return {name: np.clip(factors * one, -LARGEST_SHOCK, LARGEST_SHOCK) for name, one in draw(period).items()}

        start = self.start[np.arange(self.paths) % len(self.start)]
        path, stride = policy.walk(start, self.periods, shocks), 1 + start.own.size * self.periods // POOL_NUMBERS
        visited = [start]
        for period, (states, choice) in enumerate(path):
            visited.append(states[choice.solved][period % stride :: stride])
            if choice.retried.any():
                yield exact_work(self.sectors, 1, int(choice.retried.sum()))
        return States.join(visited)


class Policies:
    """A solution's exact policy and its fast ones, which are found on first use. `box` is the training box."""

    def __init__(self, exact: Policy, box: Box, own_error: float) -> None:
        self.exact, self.box = exact, box
        self.tolerance = float(np.fmax(TOLERANCE, own_error))
        self._search = lru_cache(_KEPT_SEARCHES)(self._new_search)

    def _new_search(self, own: bytes, shared: bytes, points: int, periods: int) -> _Search:
        model = self.exact.model
        shapes = (points, len(model.states), model.sectors), (points, len(model.shared))
        start = States(*(np.frombuffer(data).reshape(shape) for data, shape in zip((own, shared), shapes, strict=True)))
        return _Search(self.exact, self.box, start if points else None, periods)

    def _first(self, search: _Search, work: float, tolerance: float | None) -> Policy:
        exact = tolerance == 0 or self.exact.model.declaration.horizon  # each period has a policy of its own
        return self.exact if exact else search.first(tolerance or self.tolerance, work)

    def over_box(self, points: int, tolerance: float | None = None) -> Policy:
        """For one batch of states."""
        return self._first(self._search(b"", b"", 0, 0), exact_work(self.exact.model.sectors, 1, points), tolerance)

    def along_paths(self, start: States, paths: int, periods: int, tolerance: float | None = None) -> Policy:
        """For paths from these states. Without shocks, one start gives only one path, and so nothing to fit.

        An extended path gives a whole stretch of periods for little more than one, and so needs no fit either.
        """
        if self.exact.extended_periods or (len(start) == 1 and not self.exact.model.is_random):
            return self.exact
        search = self._search(start.own.tobytes(), start.shared.tobytes(), len(start), min(periods, PILOT_PERIODS))
        return self._first(search, exact_work(self.exact.model.sectors, periods, paths), tolerance)
