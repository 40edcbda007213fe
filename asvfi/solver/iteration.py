"""Value-function iteration on the coefficients of the GP, accelerated by policy evaluation.

A sweep applies the Bellman operator T at the training states. With A the GP's normal matrix, the solution makes the
right-hand side r of the residual TV - V vanish. By the envelope theorem TV changes as beta E V(x') does, which gives a
matrix C, so a step changes r by -(A - tau C) step. At tau = 0 that is a plain refit, and at tau = 1 Newton's method, or
Howard's policy iteration. The horizon 1 / (1 - beta tau) grows while sweeps go well. A sweep that doubles the residual
is taken back, and the horizon cut.

A - C is nearly singular wherever next states lie beyond the data, so it is not inverted. The step is the posterior
mode, as in an instrumental-variables regression: it minimises r' A^-1 r plus the prior's penalty on the coefficients.

A step at the full horizon 1 / (1 - beta) holds the discounted sum of all later changes. So it estimates the distance
to the fixed point whatever beta is, and the iteration stops when that is small. Close to it, C is no longer renewed,
and Anderson's acceleration makes up for that and for the second-order terms that C leaves out.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg

from asvfi.bellman.choice import Choice, assign
from asvfi.models.equations import Array
from asvfi.solver.sweep import Sweep, Sweeper, Sweeps
from asvfi.value.cholesky import Cholesky
from asvfi.value.prior import SMALLEST_NOISE, Prior

PRIOR_WIDENING = 10.0
"""The prior was tuned to one Bellman step. The fixed point has more in it, and gets this many times the variance."""
NOISE_FACTOR = 20.0
"""Its noise holds the last function's flaws beyond its data. A residual so many times smaller takes that place."""
HORIZON_FACTOR, SHORTEST_HORIZON = 4.0, 0.05
"""A horizon below 1 is that share of a plain refit."""
WORSE, SMALL_RESIDUAL = 2.0, 1e-6
"""A sweep whose residual is this many times the last one's, and not small, is taken back."""
PROGRESS = 0.7
PATIENCE = 6
"""So many sweeps in which neither the residual nor the change falls to `PROGRESS` of its least are a stall."""
NEAR = 1e-2
"""Below this change the iteration is as good as linear."""
RESIDUAL_SHARE, PLANNED_RESIDUAL_SHARE = 0.4, 0.05
"""The last planned round settles furthest. Pilots need not, and in refinement a sweep is costly."""
ANDERSON_MEMORY = 5
HISTORY = ("change", "residual", "horizon", "failed", "retried")


@dataclass(frozen=True)
class Progress:
    """Where an iteration stands, which is all that a restart needs. `history` has the columns of `HISTORY`."""

    coefficients: Array
    horizon: float
    history: Array = field(default_factory=lambda: np.zeros((0, len(HISTORY))))
    outcome: str = "not converged"

    @property
    def residual(self) -> float:
        """The least Bellman residual of any sweep."""
        return float(self.history[:, 1].min())

    def __str__(self) -> str:
        return f"sweep {len(self.history)}, change {self.history[-1, 0]:.1e}"


@dataclass(frozen=True)
class Stopping:
    """Stop at a full step within `tolerance`, or within `share` of the residual, which no sweep can remove.

    Once the steps have stopped shrinking, as they do where states hop on and off a bound, `RESIDUAL_SHARE` is enough.
    """

    tolerance: float
    share: float
    cap: int

    def settled(self, change: float, residual: float, least_change: float = np.inf) -> bool:
        share = self.share if change < PROGRESS * least_change else RESIDUAL_SHARE
        return change <= max(self.tolerance, share * min(residual, NEAR))


class Loop(ABC):
    """The loop around some `Sweeps`. `last` is the last good sweep."""

    last: Sweep

    def __init__(self, sweeper: Sweeps) -> None:
        self.sweeper = sweeper
        self.beta = float(sweeper.world.max(sweeper.bellman.model.discount(sweeper.states).max(initial=0)))
        self.longest = 1 / (1 - self.beta)

    @abstractmethod
    def step(self, sweep: Sweep, horizon: float, cross: Any) -> tuple[Array, float]:
        """The step from a sweep and its relative size. Without `cross`, the last one and its horizon serve."""

    @abstractmethod
    def uncertainty(self, draws: int, left_out: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws (terms, draws) of the GP's error, and some leave-one-out errors of the value."""

    def _mixed(self, recent: list[tuple[Array, Array]]) -> Array:
        """Anderson's step from the last iterates and their steps."""
        points, steps = (np.array(part) for part in zip(*recent, strict=True))
        weighted = self.sweeper.times_gram(np.diff(steps, axis=0))
        shares = np.linalg.lstsq(weighted @ np.diff(steps, axis=0).T, weighted @ steps[-1], rcond=1e-10)[0]
        return self.sweeper.world.broadcast(steps[-1] - shares @ np.diff(points + steps, axis=0))

    def run(
        self, progress: Progress, start: Choice, stopping: Stopping, report: Callable[[Progress], None]
    ) -> tuple[Progress, Array]:
        """Sweep until convergence, a stall or the cap. `start` holds first guesses at all the states.

        Returns where it stands and the final coefficients, which after convergence include the last small step.
        """
        sweeper, history = self.sweeper, progress.history
        with sweeper.shared():
            start = start[np.arange(sweeper.count)[sweeper.share]]
        self.last = trial = sweeper.sweep(progress.coefficients, start)
        if trial.residual == np.inf or (cross := trial.cross) is None:
            return replace(progress, outcome="failed"), progress.coefficients
        best = trial
        horizon, renew = min(progress.horizon, self.longest), True
        least_residual, least_change, waited = trial.residual, np.inf, 0
        recent: list[tuple[Array, Array]] = []
        while True:
            last, full = self.last, horizon == self.longest
            best = min(best, last, key=lambda sweep: sweep.residual)
            with sweeper.shared():
                assign(start, last.choice.successes, last.choice, last.choice.successes)
            step, change = self.step(last, horizon, cross if renew else None)
            history = np.vstack([history, (change, trial.residual, horizon, trial.failed, trial.retried)])
            settled = full and stopping.settled(change, last.residual, least_change)
            progress = Progress(last.coefficients, horizon, history, "converged" if settled else "not converged")
            report(progress)
            if settled or len(history) >= stopping.cap:
                return progress, last.coefficients + step if settled else best.coefficients
            if last.residual < PROGRESS * least_residual or (full and change < PROGRESS * least_change):
                least_residual, waited = min(least_residual, last.residual), 0
                least_change = min(least_change, change) if full else least_change
            elif (waited := waited + 1) > PATIENCE:
                return replace(progress, outcome="diverged"), best.coefficients
            near = full and change < NEAR
            recent = [*recent[1 - ANDERSON_MEMORY :], (last.coefficients, step)] if near else []
            renew = not near or waited > 0
            trial = sweeper.sweep(
                last.coefficients + (self._mixed(recent) if len(recent) > 1 else step), start, last, renew
            )
            if trial.residual < WORSE * max(last.residual, SMALL_RESIDUAL) or (
                horizon <= 1 and trial.residual < np.inf
            ):
                self.last, horizon = trial, min(self.longest, HORIZON_FACTOR * horizon)
                cross = cross if trial.cross is None else trial.cross
            elif horizon / HORIZON_FACTOR >= SHORTEST_HORIZON:
                horizon, recent, renew = horizon / HORIZON_FACTOR, [], True
            else:
                return replace(progress, outcome="diverged"), best.coefficients


class Iteration(Loop):
    """With the dense matrices of a `Sweeper`."""

    sweeper: Sweeper

    def __init__(self, sweeper: Sweeper, prior: Prior) -> None:
        super().__init__(sweeper)
        self.prior, self.root = prior, prior.factors(sweeper.basis.terms, sweeper.gram).upper

    def _whitened(self, right: Array) -> Array:
        return scipy.linalg.solve_triangular(self.root, right, trans="T", check_finite=False)

    def step(self, sweep: Sweep, horizon: float, cross: Array | None) -> tuple[Array, float]:
        if cross is not None:
            self._design = self._whitened(self.sweeper.gram - (1 - 1 / max(horizon, 1.0)) / self.beta * cross)
        if quieter := NOISE_FACTOR * (noise := max(sweep.residual, SMALLEST_NOISE)) < self.prior.noise:
            self.prior = replace(self.prior, noise=noise)
        if quieter or cross is not None:
            self.precision = self.prior.precision(self.sweeper.basis.terms) / PRIOR_WIDENING
            self._factors = Cholesky.of(self._design.T @ self._design, self.precision)
        right = self._whitened(sweep.right) @ self._design - self.precision * sweep.coefficients
        step = min(horizon, 1.0) * self._factors.solve(right)
        # Every rank gets rank 0's, whatever its own rounding.
        return self.sweeper.world.broadcast((step, float(np.sqrt(abs(step @ self.sweeper.gram @ step) / sweep.size))))

    def uncertainty(self, draws: int, left_out: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The draws are carried through the fixed point."""
        errors = scipy.linalg.solve_triangular(
            self._factors.upper, rng.standard_normal((len(self.root), draws)), check_finite=False
        )
        return self.sweeper.world.broadcast(self.prior.noise * errors), self.sweeper.leave_one_out(
            self.last, self.root, left_out
        )
