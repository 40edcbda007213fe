"""Further rounds, each with about twice the terms, until the policy's error meets the target or stops falling."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solver import rounds, stages
from asvfi.solver.effort import ACCEPTABLE, Effort, target_of
from asvfi.solver.extension import extended_errors, periods_ahead
from asvfi.solver.lookahead import Lookahead
from asvfi.solver.measurement import first_look, measure, second_look
from asvfi.solver.records import Candidate, SolverError

IMPROVEMENT = 0.8
PATIENCE = 2
"""So many rounds that do not cut the least error to `IMPROVEMENT` of itself end the refinement, or one more."""
ACCEPTABLE_RESIDUAL = ACCEPTABLE / 2
USUAL_GAIN, KINKED_GAIN = 0.5, 0.3
"""A round is expected to leave at most the first share of the error, and the first round under kinks the second."""
FAR_FROM_TARGET, EXTENSION_GAIN = 10.0, 0.3
"""An extended path makes queries costly. It is for an error so many times the target, and must leave this share."""


@dataclass(frozen=True)
class _Measured:
    candidate: Candidate
    errors: Lookahead

    @property
    def error(self) -> float:
        return self.errors.error if np.isfinite(self.errors.error) else np.inf

    @property
    def is_close(self) -> bool:
        """At a kink the residual averages out of the policy's error, but not of the Euler error."""
        return self.candidate.progress.residual <= ACCEPTABLE_RESIDUAL

    @property
    def is_accepted(self) -> bool:
        """By the default limit."""
        return self.is_close and self.error <= ACCEPTABLE

    def is_better_than(self, other: _Measured) -> bool:
        """Between accepted errors that differ by no more than their noise, the smaller residual decides."""
        less, more = sorted([self.error, other.error])
        if self.is_accepted and other.is_accepted and less > IMPROVEMENT * more:
            return self.candidate.progress.residual < other.candidate.progress.residual
        return (not self.is_accepted, self.error) < (not other.is_accepted, other.error)


class _Standing:
    """The `best` candidate so far, the `last` one, and how the rounds have gone."""

    def __init__(self, planned: _Measured) -> None:
        self.best, self.last, self._least_residual = planned, planned.candidate, planned.candidate.progress.residual
        self.gain, self._waited, self._grew = KINKED_GAIN * (self.last.diagnostics.binding_share > 0), 0, True

    def may_improve(self, target: float) -> bool:
        best, stuck = self.best, self._waited and not self._grew
        if (best.is_close and best.error <= target) or (stuck and best.error <= ACCEPTABLE):
            return False
        return self._waited < PATIENCE + (not best.is_accepted) and self.last.progress.outcome != "not converged"

    def add_failure(self) -> None:
        self.last, self._waited = replace(self.best.candidate, round=self.last.round + 1), self._waited + 1

    def add(self, new: _Measured) -> None:
        before, self.last, residual = self.last, new.candidate, new.candidate.progress.residual
        self._grew = len({(len(one.fitted.basis), one.bellman.rule.rungs) for one in (before, self.last)}) > 1
        # Across a jump in the marginal value the error's estimate is mostly noise, and progress shows in the residual.
        closer = self._least_residual > ACCEPTABLE_RESIDUAL and residual < IMPROVEMENT * self._least_residual
        self._waited = 0 if closer or new.error < IMPROVEMENT * self.best.error else self._waited + 1
        self._least_residual = min(self._least_residual, residual)
        self.gain = min(new.error / self.best.error, USUAL_GAIN)
        if new.is_better_than(self.best) and self.last.progress.outcome != "not converged":
            self.best = new


def _extended(case: Case, plain: _Measured, world: World) -> _Measured:
    """The candidate with an extended path, if it needs one, is close enough for it, and gains by it."""
    target = target_of(case, plain.error)
    needed = plain.error > FAR_FROM_TARGET * target and case.method == "lifted"
    if plain.is_close and needed and (periods := periods_ahead(plain.candidate, plain.errors, target)):
        other = replace(plain.candidate, extended_periods=periods)
        found = extended_errors(other, plain.errors, AccuracySettings(), case.seed, world)
        if found.share_left < EXTENSION_GAIN:
            return _Measured(other, found)
    return plain


def refine(
    case: Case,
    candidate: Candidate,
    world: World,
    say: Callable[[str], None] = lambda _: None,
    keep: Callable[[Candidate], None] = lambda _: None,
) -> tuple[Candidate, Lookahead]:
    """The best candidate, and its errors under the default settings. `keep` is given each that is the best so far.

    Refining one of those again goes on from there. A first look at the errors serves until the rounds are about to end
    or to get costly. Then a second look, or an extended path, may change the outcome for less.
    """
    effort, look, may_grow = Effort(case, candidate, world), first_look, not (case.solver.terms or case.solver.states)
    now = _Standing(_Measured(candidate, look(case, candidate, AccuracySettings(), world)))
    while True:
        best, level = now.best, now.last.level + (may_grow and now.last.progress.outcome == "converged")
        going = case.method == "lifted" and now.may_improve(case.accuracy.target)
        going = going and effort.allows(level, best.candidate, best.error, best.is_accepted, now.gain)
        if not going or effort.is_unusual(level):
            if look is first_look and (not going or best.error > ACCEPTABLE):
                look, now.best = measure, replace(best, errors=second_look(case, best.candidate, best.errors, world))
                continue
            final = _extended(case, best, world)
            if not going or (final is not best and final.error <= ACCEPTABLE):
                return replace(final.candidate, tally=now.last.tally), final.errors
        try:
            training = rounds.next_sample(case, now.last, level, world)
            if training.bellman.rule.rungs.joint > effort.rule.rungs.joint:  # many times the work: decide again
                effort.rule = training.bellman.rule
                continue
            candidate = stages.complete(case, training, world, say)
        except SolverError:
            now.add_failure()
        else:
            now.add(new := _Measured(candidate, look(case, candidate, AccuracySettings(), world)))
            say(f"round {candidate.round + 1}: policy error {new.errors.error:.1e}")
            if now.best is new:
                keep(candidate)
        effort.spend(level, now.last)
