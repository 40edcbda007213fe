"""Value-function iteration on the coefficients of the GP, accelerated by policy evaluation.

A sweep applies the Bellman operator T at the training states, and the GP is refitted to the values and gradients of
TV. With A its regularised normal matrix and r the right-hand side of the residual TV - V, a plain sweep moves the
coefficients by A^-1 r. By the envelope theorem T changes as beta E V(x') does, which gives a matrix C, and

    step = (A - tau C)^-1 r

is a plain sweep at tau = 0 and Newton's method, or Howard's policy iteration, at tau = 1. The horizon
1 / (1 - beta tau) grows while sweeps go well. A bad sweep is taken back, and the horizon cut.

The change of a plain sweep, divided by 1 - beta, bounds the distance to the fixed point where the refit does not
expand errors. Iteration stops when that bound is below the tolerance.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.linalg

from asvfi.dynamic.approximation import Sample, fit_batches
from asvfi.dynamic.bellman import Bellman, Choice
from asvfi.dynamic.lagrangian import next_nodes
from asvfi.dynamic.newton import Response
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.surrogates.spectral.lifting import Lifted
from asvfi.surrogates.spectral.prior import Prior, inverse_root
from asvfi.surrogates.spectral.regression import Rows, Terms, inner_products
from asvfi.surrogates.spectral.surrogate import Surrogate

MOST_FAILURES = 0.1
"""A sweep that fails at a larger share of the states is taken back."""


@dataclass
class Progress:
    """Where an iteration stands, which is all that a restart needs.

    `history` has a row for each sweep: its change, its horizon, and its failed and retried states.
    """

    coefficients: Array
    horizon: float
    history: list[tuple[float, float, int, int]] = field(default_factory=list)
    outcome: str = "not converged"


@dataclass(frozen=True)
class _Sweep:
    coefficients: Array
    choice: Choice
    residual: Array
    cross: Array
    change: float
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
        gram = np.zeros((len(self.basis),) * 2)
        for part in fit_batches(self.basis, self.states):
            gram += self._rows(part).gram()
        self.gram = world.sum(gram)
        self.ridge = prior.ridge(self.basis.terms, self.gram)
        self.root = inverse_root(self.gram, self.ridge)
        self.parallel_seconds = 0.0

    def _rows(self, part: slice) -> Rows:
        return Rows(self.basis, self.states.own[part], self.states.shared[part], self.weights[part])

    def _ahead(self, rows: Rows, states: States, choice: Choice, response: Response) -> Array:
        """The batch's part of C: the rows' inner products with beta E term(x'(x)), for each term."""
        model, rule, basis = self.bellman.model, self.bellman.rule, self.basis
        weight = model.discount(states) * choice.solved
        controls = np.where(choice.solved[:, None, None], choice.controls, self._guess(states))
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

    def _guess(self, states: States) -> Array:
        from asvfi.models.equations import stack

        model = self.bellman.model
        return stack(model.guess(model.named(states)), len(states), model.sectors)

    def residuals(self, rows: Rows, coefficients: Array, choice: Choice) -> tuple[Array, Array]:
        """TV - V in value and gradient. A state at which the maximisation failed has none, so it trains nothing."""
        values, gradients = rows.fitted(coefficients)
        solved = choice.solved
        return np.where(solved, choice.value - values, 0), np.where(solved[:, None, None], choice.gradient - gradients, 0)

    def sweep(self, coefficients: Array, start: Choice, cross: Array | None) -> _Sweep:
        """One sweep. It also builds C, unless it is given one to keep."""
        began = time.perf_counter()
        surrogate, size = Surrogate(self.basis, coefficients), len(self.basis)
        residual, fresh, choices = np.zeros(size), np.zeros((size, size) if cross is None else 0), [start[:0]]
        for part in self.parts:
            choice, response = self.bellman.step(surrogate, self.states[part], start[part], respond=cross is None)
            rows = self._rows(part)
            residual += rows.moments(*self.residuals(rows, coefficients, choice))[0]
            if cross is None:
                fresh += self._ahead(rows, self.states[part], choice, response)
            choices.append(choice)
        choice = Choice.join(choices)
        self.parallel_seconds += time.perf_counter() - began
        summed = self.world.sum(np.concatenate([residual, [(~choice.solved).sum(), choice.retried.sum()]]))
        residual = summed[:-2] - self.ridge * coefficients
        change = float(np.linalg.norm(residual @ self.root) / np.sqrt(self.count))
        cross = self.world.sum(fresh) if cross is None else cross
        return _Sweep(coefficients, choice, residual, cross, change, int(summed[-2]), int(summed[-1]))

    def run(
        self, progress: Progress, start: Choice, tolerance: float, cap: int, report: Callable[[Progress], None]
    ) -> tuple[Progress, Choice]:
        """Sweep until convergence, divergence or the cap. Returns the last good iterate, and this rank's choices."""
        longest = 1 / (1 - self.beta)
        good = self.sweep(progress.coefficients, start[self.share], None)
        history, horizon = list(progress.history), min(progress.horizon, longest)
        history = history or [(good.change, horizon, good.failed, good.retried)]
        if not self._usable(good):
            return Progress(good.coefficients, horizon, history, "failed"), good.choice
        keep, best = False, good.change
        while True:
            outcome = "converged" if good.change * longest <= tolerance else "not converged"
            progress = Progress(good.coefficients, horizon, history, outcome)
            report(progress)
            if outcome == "converged" or len(history) >= cap:
                return progress, good.choice
            matrix = self.gram + np.diag(self.ridge) - (1 - 1 / horizon) / self.beta * good.cross
            scale = 1 / np.sqrt(np.diag(self.gram) + self.ridge)
            factors = scipy.linalg.lu_factor(matrix * scale * scale[:, None], check_finite=False)
            step = scale * scipy.linalg.lu_solve(factors, scale * good.residual, check_finite=False)
            with np.errstate(all="ignore"):
                trial = self.sweep(good.coefficients + step, good.choice, good.cross if keep else None)
            history.append((trial.change, horizon, trial.failed, trial.retried))
            if self._usable(trial) and (trial.change < max(1.5 * good.change, 0) or horizon == 1):
                gain = trial.change / good.change
                keep = horizon == longest and gain < 0.15 and trial.change < 1e-4
                horizon = min(longest, horizon * 4) if gain < 1 else max(1.0, horizon / 2)
                good, best = trial, min(best, trial.change)
            elif horizon > 1:
                horizon, keep = max(1.0, horizon / 4), False
            else:
                best = 0.0
            if good.change > 1e4 * best:
                return replace(progress, outcome="diverged"), good.choice

    def _usable(self, sweep: _Sweep) -> bool:
        finite = np.isfinite(sweep.change) and np.isfinite(sweep.cross).all()
        return bool(finite) and sweep.failed <= MOST_FAILURES * self.count
