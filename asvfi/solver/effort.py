"""How much work the rounds of refinement may take."""

import time

import numpy as np

from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solver.records import Candidate
from asvfi.solver.sizes import FULL, Shape, Sizes

EFFORT, LEAST_EFFORT, EFFORT_POWER = {True: 1.7, False: 6.0}, 1.5, 0.3
"""Without a time limit, all rounds together may take about these core-seconds, for one sector and for more, or this
many times the last planned round, times the error over the target to this power. They are estimated and not timed, so
that a solve gives the same answer on a busy machine.
"""
PERIOD_EFFORT = 0.02
"""With a horizon, each period adds this share of `EFFORT`."""
TARGET, ACCEPTABLE = AccuracySettings().target, AccuracySettings().limit
EXTRA_EFFORT = 10.0
"""An error above `ACCEPTABLE` is worth this many times the effort, if two more rounds like the last would mend it."""


def target_of(case: Case, error: float) -> float:
    """Above the default limit, a target within that limit counts as the default one, and so costs no verdict."""
    return min(case.accuracy.target, TARGET) if case.accuracy.target <= ACCEPTABLE < error else case.accuracy.target


def allowed_effort(case: Case, shape: Shape, planned: float, error: float) -> float:
    """The core-seconds of all rounds together, where the last planned one takes `planned`.

    With a horizon they are in proportion to the periods, so that their number does not change the rounds.
    """
    usual = max(EFFORT[shape.sectors == 1] * (shape.horizon * PERIOD_EFFORT or 1), LEAST_EFFORT * planned)
    return float(usual * max(min(error, ACCEPTABLE) / target_of(case, error), 1) ** EFFORT_POWER)


class Effort:
    """The estimated core-seconds of the rounds so far or, under a time limit, the clock's since the planned ones."""

    def __init__(self, case: Case, planned: Candidate, world: World) -> None:
        self._case, self._shape, self._world = case, Shape.of(planned.bellman.model), world
        self._began = self._decided = time.monotonic()
        self._pace = 1.0
        self.rule = planned.bellman.rule
        """The quadrature that the next round is expected to have."""
        self._planned = self._cost(FULL)
        self._usual = allowed_effort(case, self._shape, self._planned, 0.0)
        self._spent = sum(map(self._cost, range(planned.level + 1)))

    def _cost(self, level: int) -> float:
        sizes = Sizes.of(self._shape, self._case.method, self._case.solver, level)
        return sizes.seconds(self._shape, len(self.rule), self.rule.rungs.joint)

    def is_unusual(self, level: int) -> bool:
        """Whether a round at this level takes more than an error at the target would be allowed."""
        return self._case.accuracy.time_limit is None and self._spent + self._cost(level) > self._usual

    def allows(self, level: int, best: Candidate, error: float, accepted: bool, gain: float) -> bool:
        """For a round that is expected to leave the share `gain` of the error. The default limit `accepted` that."""
        if (limit := self._case.accuracy.time_limit) is not None:
            self._decided = time.monotonic()
            return not self._world.broadcast(self._decided - self._began + self._pace * self._cost(level) > limit)
        allowed = allowed_effort(self._case, self._shape, self._planned, error if accepted else np.inf)
        if error * gain**2 <= ACCEPTABLE < error:
            allowed *= EXTRA_EFFORT
        elif best.has_coupled_kinks and error > ACCEPTABLE:  # it falls too slowly to be mended
            allowed = self._usual
        return self._spent + self._cost(level) <= allowed

    def spend(self, level: int, made: Candidate) -> None:
        """On a round at this level. Later ones are taken to have the nodes of the candidate that it `made`."""
        self._spent += self._cost(level)
        self.rule = made.bellman.rule
        self._planned = self._cost(FULL)
        self._pace = (time.monotonic() - self._decided) / self._cost(level)
