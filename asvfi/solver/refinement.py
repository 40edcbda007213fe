"""Further rounds, each with about twice the terms, until the policy's error meets the target or stops falling."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solver import rounds, stages
from asvfi.solver.extension import extended_errors, periods_ahead
from asvfi.solver.foresight import look_to_horizon
from asvfi.solver.lookahead import Lookahead, look_ahead
from asvfi.solver.records import Candidate, SolverError
from asvfi.solver.sizes import FULL, Shape, Sizes

IMPROVEMENT = 0.8
PATIENCE = 2
"""So many rounds that do not cut the least error to `IMPROVEMENT` of itself end the refinement, or one more."""
EFFORT, LEAST_EFFORT, EFFORT_POWER = {True: 1.7, False: 6.0}, 1.5, 0.3
"""Without a time limit, all rounds together may take about these core-seconds, for one sector and for more, or this
many times the last planned round, times the error over the target to this power. They are estimated and not timed, so
that a solve gives the same answer on a busy machine.
"""
PERIOD_EFFORT = 0.02
"""With a horizon, each period adds this share of `EFFORT`."""
TARGET, ACCEPTABLE = AccuracySettings().target, AccuracySettings().limit
ACCEPTABLE_RESIDUAL = ACCEPTABLE / 2
EXTRA_EFFORT = 10.0
"""An error above `ACCEPTABLE` is worth this many times the effort, if two more rounds like the last would mend it."""
USUAL_GAIN, KINKED_GAIN = 0.5, 0.3
"""A round is expected to leave at most the first share of the error, and the first round under kinks the second."""
FAR_FROM_TARGET, EXTENSION_GAIN = 10.0, 0.3
"""An extended path makes queries costly. It is for an error so many times the target, and must leave this share."""
ERGODIC_BURN_IN = 100


def _target(case: Case, error: float) -> float:
    """Above the default limit, a target within that limit counts as the default one, and so costs no verdict."""
    return min(case.accuracy.target, TARGET) if case.accuracy.target <= ACCEPTABLE < error else case.accuracy.target


def allowed_effort(case: Case, shape: Shape, planned: float, error: float) -> float:
    """The core-seconds of all rounds together, where the last planned one takes `planned`.

    With a horizon they are in proportion to the periods, so that their number does not change the rounds.
    """
    usual = max(EFFORT[shape.sectors == 1] * (shape.horizon * PERIOD_EFFORT or 1), LEAST_EFFORT * planned)
    return float(usual * max(min(error, ACCEPTABLE) / _target(case, error), 1) ** EFFORT_POWER)


def measure(case: Case, candidate: Candidate, settings: AccuracySettings, world: World) -> Lookahead:
    """With the ergodic design, the error on the paths stands for both regions."""
    if candidate.bellman.model.declaration.horizon:
        return look_to_horizon(candidate, settings, case.seed, world)
    ergodic = case.solver.design == "ergodic"
    found = look_ahead(candidate.bellman, candidate.fitted, settings, case.seed, world, ERGODIC_BURN_IN * ergodic)
    found = replace(found, means=found.means[ergodic:])
    return extended_errors(candidate, found, settings, case.seed, world) if candidate.extended_periods else found


def _error(found: Lookahead) -> float:
    return found.error if np.isfinite(found.error) else np.inf


def _rank(candidate: Candidate, errors: Lookahead) -> tuple[bool, float]:
    """The lesser is the better: one that the default limit would accept, and then the one with the smaller error."""
    return _error(errors) > ACCEPTABLE or candidate.progress.residual > ACCEPTABLE_RESIDUAL, _error(errors)


def _met(case: Case, candidate: Candidate, errors: Lookahead) -> bool:
    """The residual must be small too: at a kink it averages out of the policy's error, but not of the Euler error."""
    return _error(errors) <= case.accuracy.target and candidate.progress.residual <= ACCEPTABLE_RESIDUAL


def _extended(case: Case, candidate: Candidate, errors: Lookahead, world: World) -> tuple[Candidate, Lookahead]:
    """The candidate and its errors, with an extended path if it needs one, is close enough for it, and gains by it."""
    close, target = candidate.progress.residual <= ACCEPTABLE_RESIDUAL, _target(case, _error(errors))
    needed = _error(errors) > FAR_FROM_TARGET * target and case.method == "lifted"
    if close and needed and (periods := periods_ahead(candidate, errors, target)):
        other = replace(candidate, extended_periods=periods)
        found = extended_errors(other, errors, AccuracySettings(), case.seed, world)
        if found.share_left < EXTENSION_GAIN:
            return other, found
    return candidate, errors


def refine(
    case: Case,
    candidate: Candidate,
    world: World,
    say: Callable[[str], None] = lambda _: None,
    keep: Callable[[Candidate], None] = lambda _: None,
) -> tuple[Candidate, Lookahead]:
    """The best candidate, and its errors under the default settings. `keep` is given each that is the best so far.

    Refining one of those again goes on from there.
    """
    shape, began, limit = Shape.of(candidate.bellman.model), time.monotonic(), case.accuracy.time_limit
    may_grow = not (case.solver.terms or case.solver.states)

    def cost(level: int) -> float:
        return Sizes.of(shape, case.method, case.solver, level).seconds(shape, len(candidate.bellman.rule))

    usual, least_residual = allowed_effort(case, shape, cost(FULL), 0.0), candidate.progress.residual
    best, errors = candidate, measure(case, candidate, AccuracySettings(), world)
    effort, waited, pace, gain = (
        sum(map(cost, range(candidate.level + 1))),
        0,
        1.0,
        KINKED_GAIN * (best.diagnostics.binding_share > 0),
    )
    while not _met(case, best, errors) and waited < PATIENCE + _rank(best, errors)[0] and case.method == "lifted":
        if candidate.progress.outcome == "not converged":
            break
        level, now = candidate.level + (may_grow and candidate.progress.outcome == "converged"), time.monotonic()
        effort += cost(level)
        allowed = allowed_effort(case, shape, cost(FULL), np.inf if _rank(best, errors)[0] else _error(errors))
        if _error(errors) * gain**2 <= ACCEPTABLE < _error(errors):
            allowed *= EXTRA_EFFORT
        elif best.has_coupled_kinks and _error(errors) > ACCEPTABLE:
            allowed = usual  # among coupled sectors, a kink's error falls too slowly to be mended
        if limit is None and effort > allowed:
            break
        if limit is None and effort > usual:  # an extended path may serve in place of unusual effort
            extended, found = _extended(case, replace(best, tally=candidate.tally), errors, world)
            if extended.extended_periods and found.error <= ACCEPTABLE:
                return extended, found
        if limit is not None and world.broadcast(now - began + pace * cost(level) > limit):
            break
        before = len(candidate.fitted.basis), candidate.bellman.rule.rungs
        try:
            candidate = stages.complete(case, rounds.next_sample(case, candidate, level, world), world, say)
        except SolverError:
            candidate, waited = replace(best, round=candidate.round + 1), waited + 1
            continue
        found = measure(case, candidate, AccuracySettings(), world)
        say(f"round {candidate.round + 1}: policy error {found.error:.1e}")
        # Across a jump in the marginal value the error's estimate is mostly noise, and progress shows in the residual.
        closer = least_residual > ACCEPTABLE_RESIDUAL and candidate.progress.residual < IMPROVEMENT * least_residual
        waited = 0 if closer or _error(found) < IMPROVEMENT * _error(errors) else waited + 1
        pace, least_residual = (time.monotonic() - now) / cost(level), min(least_residual, candidate.progress.residual)
        gain = min(_error(found) / _error(errors), USUAL_GAIN)
        if _rank(candidate, found) < _rank(best, errors) and candidate.progress.outcome != "not converged":
            keep(best := candidate)
            errors = found
        if (
            waited
            and _error(errors) <= ACCEPTABLE
            and before == (len(candidate.fitted.basis), candidate.bellman.rule.rungs)
        ):
            break
    return _extended(case, replace(best, tally=candidate.tally), errors, world)
