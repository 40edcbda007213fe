"""A candidate's policy error, by whichever means suits its model and its policy."""

from dataclasses import replace

from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solver.extension import extended_errors
from asvfi.solver.foresight import look_to_horizon
from asvfi.solver.lookahead import HOPELESS, Lookahead, look_ahead, look_closer
from asvfi.solver.records import Candidate

ERGODIC_BURN_IN = 100
DOUBTFUL = (AccuracySettings().limit / 2, HOPELESS)
"""Between these errors, the noise of a first look can decide the default verdict."""


def first_look(case: Case, candidate: Candidate, settings: AccuracySettings, world: World) -> Lookahead:
    """With the ergodic design, the error on the paths stands for both regions."""
    if candidate.bellman.model.declaration.horizon:
        return look_to_horizon(candidate, settings, case.seed, world)
    ergodic = case.solver.design == "ergodic"
    found = look_ahead(candidate.bellman, candidate.fitted, settings, case.seed, world, ERGODIC_BURN_IN * ergodic)
    found = replace(found, means=found.means[ergodic:])
    return extended_errors(candidate, found, settings, case.seed, world) if candidate.extended_periods else found


def second_look(case: Case, candidate: Candidate, first: Lookahead, world: World) -> Lookahead:
    """The errors of a closer look if the `first` are doubtful, be they then smaller or larger."""
    if not DOUBTFUL[0] < first.error < DOUBTFUL[1]:
        return first
    return look_closer(candidate.bellman, candidate.fitted, first, candidate.diagnostics.state_count, case.seed, world)


def measure(case: Case, candidate: Candidate, settings: AccuracySettings, world: World) -> Lookahead:
    return second_look(case, candidate, first_look(case, candidate, settings, world), world)
