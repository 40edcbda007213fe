"""What one stage of the solver hands to the next."""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States
from asvfi.solver.design import doubts
from asvfi.solver.fitting import Sample
from asvfi.solver.iteration import Progress
from asvfi.value.function import ValueFunction

MOST_FAILURES = 0.5
"""A round cannot go on if the maximisation fails at a larger share of its states."""
FILLER_WEIGHT, FILLER_DOUBT = 0.3, 1e-5
DRAWS = 16


@dataclass(frozen=True)
class Tally:
    """Counts over all rounds so far."""

    sweeps: int = 0
    failed_states: int = 0
    retried_states: int = 0

    def plus(self, sweeps: int, failed: int, retried: int) -> Tally:
        return Tally(self.sweeps + sweeps, self.failed_states + failed, self.retried_states + retried)


class SolverError(ArithmeticError):
    """A round ended with no value function. The message is the cause."""

    def __init__(self, cause: str, tally: Tally) -> None:
        super().__init__(cause)
        self.tally = tally


@dataclass(frozen=True)
class Training:
    """A round's states, and the value function to `start` from. `level` sets the round's sizes, and
    `residual` is the relative Bellman residual that the last round left. `filling` (points,) marks the states that
    the economy may never reach, which count for little.
    """

    bellman: Bellman
    box: Box
    round: int
    level: int
    tally: Tally
    states: States
    start: ValueFunction
    residual: float
    filling: Array | None = None

    def sample(self, choice: Choice) -> Sample:
        """The states at which the maximisation succeeded. The others are never trained on."""
        states, solved = self.states[choice.successes], choice[choice.successes]
        sample = Sample.of(self.box.own, states, solved.value, solved.gradient)
        if self.filling is None or not (filling := self.filling[choice.solved]).any():
            return sample
        # A filler next to a singularity must not spoil the rest, so none weighs in with more than the usual residual.
        doubt = doubts(self.start, states, solved)
        share = FILLER_WEIGHT / np.maximum(doubt / max(np.sqrt(np.mean(doubt[~filling] ** 2)), FILLER_DOUBT), 1)
        return replace(sample, weights=sample.weights * np.where(filling, share, 1))


@dataclass(frozen=True)
class Diagnostics:
    binding_share: float
    state_count: int
    resumed_at: int
    parallel_seconds: float
    serial_seconds: float


@dataclass(frozen=True)
class Candidate:
    """An iterated value function, not yet judged. `draws` (terms, draws) are of its coefficients' error."""

    bellman: Bellman
    box: Box
    round: int
    level: int
    tally: Tally
    fitted: ValueFunction
    progress: Progress
    draws: Array
    leave_one_out: Array
    spectrum: Array
    diagnostics: Diagnostics
    extended_periods: int = 0
    """How far its policy looks ahead along an extended path. At 0 it is the plain maximisation."""

    @property
    def has_coupled_kinks(self) -> bool:
        """Whether bounds bind in some of the sectors that interact. Larger rounds then gain little."""
        return bool(self.fitted.basis.dimension and self.diagnostics.binding_share)
