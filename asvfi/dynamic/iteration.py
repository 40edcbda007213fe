"""Value-function iteration on the coefficients of the GP, accelerated by policy evaluation.

A sweep applies the Bellman operator T at the training states, and the GP is refitted to the values and gradients of
TV. With A its regularised normal matrix and r the right-hand side of the residual TV - V, a plain sweep moves the
coefficients by A^-1 r. By the envelope theorem T changes as beta E V(x') does, which gives a matrix C, and

    step = (A - tau C)^-1 r

is a plain sweep at tau = 0 and Newton's method, or Howard's policy iteration, at tau = 1. The horizon
1 / (1 - beta tau) grows while sweeps go well. A bad sweep is taken back, and the horizon cut. An iteration that
stalls starts again with ten times the GP's noise, which smooths the fit.

The change of a plain sweep, divided by 1 - beta, bounds the distance to the fixed point where the refit does not
expand errors. Iteration stops when that bound is below the tolerance.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.linalg

from asvfi.dynamic.approximation import Sample, fit_batches
from asvfi.dynamic.bellman import Bellman, Choice
from asvfi.dynamic.lagrangian import next_nodes
from asvfi.dynamic.newton import Response
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.surrogates.spectral.lifting import Lifted
from asvfi.surrogates.spectral.prior import Prior
from asvfi.surrogates.spectral.regression import Rows, Terms, inner_products
from asvfi.surrogates.spectral.surrogate import Surrogate

MOST_FAILURES = 0.1
"""A sweep that fails at a larger share of the states is taken back."""
PATIENCE = 8
"""Sweeps without halving the change, after which the iteration starts again under a firmer prior."""
HISTORY = ("change", "residual", "horizon", "firmness", "failed", "retried")


@dataclass(frozen=True)
class Progress:
    """Where an iteration stands, which is all that a restart needs.

    `firmness` multiplies the GP's noise. `history` has a row for each sweep, with the columns of `HISTORY`.
    """

    coefficients: Array
    horizon: float
    firmness: float = 1.0
    history: Array = field(default_factory=lambda: np.zeros((0, len(HISTORY))))
    outcome: str = "not converged"


@dataclass(frozen=True)
class _Sweep:
    """`pull` is r, `cross` is C, and `residual` is the relative size of TV - V at the training states."""

    coefficients: Array
    choice: Choice
    pull: Array
    cross: Array
    change: float
    residual: float
    failed: int
    retried: int


class Iteration:
    """The iteration at fixed states, on a fixed basis. Each rank sweeps and fits its own share of the states."""

    def __init__(self, bellman: Bellman, start: Surrogate, prior: Prior, sample: Sample, world: World) -> None:
        self.bellman, self.basis, self.world, self.count = bellman, start.basis, world, len(sample.values)
        self.share = world.share(self.count)
        self.states, self.weights = sample.states[self.share], sample.weights[self.share]
        self.beta = float(bellman.model.discount(sample.states).max())
        self.parts = list(bellman.batches(start, len(self.states)))
        began, gram = time.perf_counter(), np.zeros((len(self.basis),) * 2)
        for part in fit_batches(self.basis, self.states):
            gram += self._rows(part).gram()
        self.parallel_seconds = time.perf_counter() - began
        self.gram = world.sum(gram)
        self.start, self.prior = start.coefficients, prior

    def _regularise(self, firmness: float) -> None:
        self.noise = self.prior.noise * firmness
        self.ridge = replace(self.prior, noise=self.noise).ridge(self.basis.terms, self.gram)
        self.upper = scipy.linalg.cholesky(self.gram + np.diag(self.ridge), check_finite=False)
        self._factored: tuple[Array, float, Any] | None = None

    def _rows(self, part: slice) -> Rows:
        return Rows(self.basis, self.states.own[part], self.states.shared[part], self.weights[part])

    def _ahead(self, rows: Rows, states: States, choice: Choice, response: Response) -> Array:
        """The batch's part of C: the rows' inner products with beta E term(x'(x)), for each term."""
        model, rule, basis = self.bellman.model, self.bellman.rule, self.basis
        weight = model.discount(states) * choice.solved
        controls = np.where(choice.solved[:, None, None], choice.controls, model.guess(states))
        own, shared, _ = next_nodes(model, rule, states, controls)
        cloud = Lifted(basis.lifting, own, rule.inner.weights, len(rule.outer))
        lifted, slopes = cloud.coordinates(), cloud.slopes()
        shared = shared.reshape(len(states), len(rule.outer), -1)
        moved = np.einsum("ntsd,nfsd->nftd", response.own, rows.weighted)
        through = inner_products(rows.weighted, response.source)
        values, products = 0.0, 0.0
        for node, share in enumerate(rule.outer.weights):
            terms = Terms.at(basis, lifted[:, node], shared[:, node])
            inner = inner_products(moved, slopes[:, node]) + through @ inner_products(response.spread, slopes[:, node])
            values = values + terms.value * (share * weight)[:, None]
            products = products + terms.along(inner * (share * weight)[:, None, None])
        return rows.times(np.asarray(values), np.asarray(products))

    def _residuals(self, rows: Rows, coefficients: Array, choice: Choice) -> tuple[Array, Array]:
        """TV - V in value and gradient. A state at which the maximisation failed has none, so it trains nothing."""
        values, gradients = rows.fitted(coefficients)
        solved = choice.solved
        return np.where(solved, choice.value - values, 0), np.where(
            solved[:, None, None], choice.gradient - gradients, 0
        )

    def _sweep(self, coefficients: Array, start: Choice, cross: Array | None = None) -> _Sweep:
        """One sweep. It also builds C, unless it is given one to keep."""
        began = time.perf_counter()
        surrogate, size = Surrogate(self.basis, coefficients), len(self.basis)
        pull, fresh, choices, square = np.zeros(size), np.zeros((size, size) if cross is None else 0), [start[:0]], 0.0
        with np.errstate(all="ignore"):
            for part in self.parts:
                choice, response = self.bellman.step(surrogate, self.states[part], start[part], respond=cross is None)
                rows = self._rows(part)
                moments, squares = rows.moments(*self._residuals(rows, coefficients, choice))
                pull, square = pull + moments, square + squares.sum()
                if cross is None:
                    fresh += self._ahead(rows, self.states[part], choice, response)
                choices.append(choice)
            choice = Choice.join(choices)
            self.parallel_seconds += time.perf_counter() - began
            summed = self.world.sum(np.concatenate([pull, [square, (~choice.solved).sum(), choice.retried.sum()]]))
            pull, (square, failed, retried) = summed[:size] - self.ridge * coefficients, summed[size:]
            move = scipy.linalg.solve_triangular(self.upper, pull, trans="T", check_finite=False)
            # Every rank must take the same decisions, whatever its processor's rounding.
            change = self.world.broadcast(float(np.linalg.norm(move) / np.sqrt(self.count)))
        cross = self.world.sum(fresh) if cross is None else cross
        return _Sweep(
            coefficients, choice, pull, cross, change, np.sqrt(square / self.count), int(failed), int(retried)
        )

    def _solve(self, sweep: _Sweep, horizon: float, right: Array) -> Array:
        """(A - tau C)^-1 right, for columns (terms, any). The last factors are kept."""
        scale = 1 / np.sqrt(np.diag(self.gram) + self.ridge)[:, None]
        if self._factored is None or self._factored[0] is not sweep.cross or self._factored[1] != horizon:
            matrix = self.gram + np.diag(self.ridge) - (1 - 1 / horizon) / self.beta * sweep.cross
            self._factored = sweep.cross, horizon, scipy.linalg.lu_factor(matrix * scale * scale.T, check_finite=False)
        return scale * scipy.linalg.lu_solve(self._factored[2], scale * right, check_finite=False)

    def _usable(self, sweep: _Sweep) -> bool:
        finite = np.isfinite(sweep.change) and np.isfinite(sweep.cross).all()
        return bool(finite) and sweep.failed <= MOST_FAILURES * self.count

    def run(
        self, progress: Progress, start: Choice, tolerance: float, cap: int, report: Callable[[Progress], None]
    ) -> Progress:
        """Sweep until convergence, divergence or the cap. `start` holds first guesses at all the states."""
        while True:
            progress = self._attempt(progress, start[self.share], tolerance, cap, report)
            if progress.outcome != "diverged" or progress.firmness >= 1e4:
                return progress
            progress = Progress(self.start, 2.0, 10 * progress.firmness, progress.history)

    def _attempt(
        self, progress: Progress, start: Choice, tolerance: float, cap: int, report: Callable[[Progress], None]
    ) -> Progress:
        self._regularise(progress.firmness)
        longest, firmness, history = 1 / (1 - self.beta), progress.firmness, progress.history
        horizon, keep = min(progress.horizon, longest), False
        self.last = trial = good = self._sweep(progress.coefficients, start)
        if not self._usable(good):
            return replace(progress, outcome="failed")
        resumed = len(history) and history[-1, HISTORY.index("firmness")] == firmness
        best, waited = good.change, 0
        while True:
            if not resumed:
                row = (trial.change, trial.residual, horizon, firmness, trial.failed, trial.retried)
                history = np.vstack([history, row])
            resumed = False
            outcome = "converged" if good.change * longest <= tolerance else "not converged"
            progress = Progress(good.coefficients, horizon, firmness, history, outcome)
            report(progress)
            if outcome == "converged" or len(history) >= cap:
                return progress
            if waited >= PATIENCE:
                return replace(progress, outcome="diverged")
            step = self._solve(good, horizon, good.pull[:, None])[:, 0]
            trial = self._sweep(
                self.world.broadcast(good.coefficients + step), good.choice, good.cross if keep else None
            )
            gain = trial.change / good.change
            if self._usable(trial) and (gain < 1.5 or horizon == 1):
                keep = horizon == longest and gain < 0.1 and trial.change < 1e-4
                horizon = min(longest, horizon * 4) if gain < 1 else max(1.0, horizon / 2)
                self.last = good = trial
            else:
                horizon, keep = max(1.0, horizon / 4), False
            best, waited = (good.change, 0) if good.change < best / 2 else (best, waited + 1)

    def posterior_draws(self, count: int, rng: np.random.Generator) -> Array:
        """Draws (terms, count) of the coefficients' error: the GP's own, carried through the fixed point."""
        white = rng.standard_normal((len(self.basis), count))
        return self.noise * self._solve(self.last, 1 / (1 - self.beta), self.upper.T @ white)

    def leave_one_out(self, count: int) -> Array:
        """The errors of the value, per sector, at the first `count` states had each been left out of the last fit."""
        mine = slice(0, max(0, min(count, self.share.stop) - self.share.start))
        errors = np.zeros(0)
        if mine.stop:
            rows = self._rows(mine)
            errors = rows.leave_one_out(
                self.upper, *self._residuals(rows, self.last.coefficients, self.last.choice[mine])
            )
        return self.world.concatenate(errors) / self.bellman.model.sectors
