"""Value-function iteration on the coefficients of the GP, accelerated by policy evaluation.

A sweep applies the Bellman operator T at the training states, and the GP is refitted to the values and gradients of
TV. With A its regularised normal matrix and r the right-hand side of the residual TV - V, a plain refit moves the
coefficients by A^-1 r. By the envelope theorem TV changes as beta E V(x') does, which gives a matrix C, and

    step = (A - tau C)^-1 r

is a plain refit at tau = 0 and Newton's method, or Howard's policy iteration, at tau = 1. The horizon
1 / (1 - beta tau) grows while sweeps go well. A sweep that doubles the residual is taken back, and the horizon cut. An
iteration that stalls starts again with the other rule for V beyond its box, and then under a firmer prior.

A step at the full horizon 1 / (1 - beta) holds the discounted sum of all later changes. So it estimates the distance
to the fixed point whatever beta is, and the iteration stops when that is small.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.linalg

from asvfi.bellman.operator import Choice
from asvfi.models.equations import Array
from asvfi.solver.sizes import Sizes
from asvfi.solver.sweep import Sweep, Sweeper
from asvfi.value.prior import Prior

FIRST_HORIZON = 4.0
PATIENCE = 5
"""Sweeps without progress that count as a stall."""
ATTEMPTS = 8
HISTORY = ("change", "residual", "horizon", "failed", "retried")


@dataclass(frozen=True)
class Progress:
    """Where an iteration stands, which is all that a restart needs.

    `curved` is the rule for V beyond its box. `history` has a row for each sweep, with the columns of `HISTORY`.
    """

    coefficients: Array
    horizon: float
    curved: bool
    attempt: int = 0
    history: Array = field(default_factory=lambda: np.zeros((0, len(HISTORY))))
    outcome: str = "not converged"

    @property
    def firmness(self) -> float:
        """The factor on the GP's noise. Every second attempt raises it, and with it the prior's rates."""
        return 3.0 ** (self.attempt // 2)


class Iteration:
    """The loop around a `Sweeper`, from the GP's `first` coefficients. `last` is the last good sweep."""

    last: Sweep

    def __init__(self, sweeper: Sweeper, prior: Prior, first: Array, beta: float) -> None:
        self.sweeper, self.prior, self.first, self.beta = sweeper, prior, first, beta
        self.longest = 1 / (1 - beta)

    def _ridge(self, firmness: float) -> Array:
        firmer = replace(self.prior, noise=self.prior.noise * firmness, rates=self.prior.rates * firmness**0.2)
        return firmer.ridge(self.sweeper.basis.terms, self.sweeper.gram)

    def _solve(self, horizon: float, firmness: float, right: Array) -> Array:
        """(A - tau C)^-1 right, for columns (terms, any). Every rank gets rank 0's, whatever its own rounding."""
        matrix = self.sweeper.gram + np.diag(self._ridge(firmness))
        scale = 1 / np.sqrt(np.diag(matrix))[:, None]
        if horizon > 1:
            matrix -= (1 - 1 / horizon) / self.beta * self.last.cross
        matrix *= scale
        matrix *= scale.T
        factors = scipy.linalg.lu_factor(matrix.T, overwrite_a=True, check_finite=False)
        return self.sweeper.world.broadcast(
            scale * scipy.linalg.lu_solve(factors, scale * right, 1, check_finite=False)
        )

    def _mixed(self, recent: list[tuple[Array, Array]]) -> Array:
        """Anderson's mixture of the last iterates and their steps. It mends what C leaves out."""
        points, steps = (np.array(part) for part in zip(*recent, strict=True))
        weighted = np.diff(steps, axis=0) @ self.sweeper.gram
        shares = np.linalg.lstsq(weighted @ np.diff(steps, axis=0).T, weighted @ steps[-1], rcond=1e-10)[0]
        return self.sweeper.world.broadcast(steps[-1] - shares @ np.diff(points + steps, axis=0))

    def run(
        self, progress: Progress, start: Choice, sizes: Sizes, cap: int, report: Callable[[Progress], None]
    ) -> tuple[Progress, Array]:
        """Sweep until convergence, divergence or the cap. `start` holds first guesses at all the states.

        Returns where it stands and the final coefficients, which after convergence include the last small step.
        """
        while True:
            progress, step = self._attempt(progress, start[self.sweeper.share], sizes, cap, report)
            if progress.outcome not in ("diverged", "failed") or progress.attempt + 1 == ATTEMPTS:
                return progress, progress.coefficients + step * (progress.outcome == "converged")
            moments = self.sweeper.gram @ self.first + self._ridge(1.0) * self.first
            progress = Progress(self.first, FIRST_HORIZON, not progress.curved, progress.attempt + 1, progress.history)
            progress = replace(progress, coefficients=self._solve(1.0, progress.firmness, moments[:, None])[:, 0])

    def _attempt(
        self, progress: Progress, start: Choice, sizes: Sizes, cap: int, report: Callable[[Progress], None]
    ) -> tuple[Progress, Array]:
        sweeper, firmness, history = self.sweeper, progress.firmness, progress.history
        self.last = trial = sweeper.sweep(progress.coefficients, start, progress.curved)
        if trial.residual == np.inf:
            return replace(progress, outcome="failed"), np.zeros(1)
        horizon, ridge = min(progress.horizon, self.longest), self._ridge(firmness)
        least_residual, least_change, waited = trial.residual, np.inf, 0
        recent: list[tuple[Array, Array]] = []
        while True:
            last, full = self.last, horizon == self.longest
            step = self._solve(horizon, firmness, (last.pull - ridge * last.coefficients)[:, None])[:, 0]
            change = sweeper.world.broadcast(float(np.sqrt(abs(step @ sweeper.gram @ step) / sweeper.count)))
            history = np.vstack([history, (change, trial.residual, horizon, trial.failed, trial.retried)])
            settled = full and sizes.settled(change, last.residual)
            progress = replace(progress, coefficients=last.coefficients, horizon=horizon, history=history)
            progress = replace(progress, outcome="converged" if settled else "not converged")
            report(progress)
            if settled or len(history) >= cap:
                return progress, step
            if last.residual < 0.7 * least_residual or (full and change < 0.7 * least_change):
                least_residual, waited = min(least_residual, last.residual), 0
                least_change = min(least_change, change) if full else least_change
            elif (waited := waited + 1) > PATIENCE:
                return replace(progress, outcome="diverged"), step
            recent = [*recent[-4:], (last.coefficients, step)] if full and change < 1e-2 else []
            trial = sweeper.sweep(
                last.coefficients + (self._mixed(recent) if len(recent) > 2 else step), last.choice, progress.curved
            )
            if trial.residual < (2 if horizon > 1 else 10) * last.residual:
                self.last, horizon = trial, min(self.longest, 4 * horizon)
            elif horizon > 1:
                horizon, recent = max(1.0, horizon / 4), []
            else:
                return replace(progress, outcome="diverged"), step

    def uncertainty(self, firmness: float, draws: int, left_out: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws (terms, draws) of the GP's error, carried through the fixed point, and some leave-one-out errors."""
        upper = scipy.linalg.cholesky(self.sweeper.gram + np.diag(self._ridge(firmness)), check_finite=False)
        pulls = self.prior.noise * firmness * upper.T @ rng.standard_normal((len(upper), draws))
        return self._solve(self.longest, firmness, pulls), self.sweeper.leave_one_out(self.last, upper, left_out)
