"""One sweep: the Bellman step at every training state, and the sums over states that the refit needs."""

import time
from dataclasses import dataclass

import numpy as np

from asvfi.bellman.lagrangian import next_nodes
from asvfi.bellman.newton import Response
from asvfi.bellman.operator import Bellman, Choice
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.solver.approximation import Sample
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Lifted
from asvfi.value.regression import Rows, Terms, inner_products

MOST_FAILURES = 0.1
"""A sweep that fails at a larger share of the states is of no use."""


@dataclass(frozen=True)
class Sweep:
    """`choice` is this rank's share, and the rest is summed over ranks.

    `pull` is the right-hand side of the regression of TV - V, and `residual` the relative size of TV - V. `cross` is
    the derivative of the right-hand side of TV by the coefficients.
    """

    coefficients: Array
    choice: Choice
    pull: Array
    cross: Array
    residual: float
    failed: int
    retried: int


class Sweeper:
    """Sweeps at fixed states, on a fixed basis. Each rank solves and sums its own share of the states."""

    def __init__(self, bellman: Bellman, start: ValueFunction, sample: Sample, world: World) -> None:
        began = time.perf_counter()
        self.bellman, self.basis, self.world, self.count = bellman, start.basis, world, len(sample.values)
        self.share = world.share(self.count)
        self.states, self.weights = sample.states[self.share], sample.weights[self.share]
        self.parts = [(part, self._rows(part)) for part in bellman.batches(start, len(self.states), fitting=True)]
        gram = np.zeros((len(self.basis),) * 2)
        for _, rows in self.parts:
            gram += rows.gram()
        self.parallel_seconds = time.perf_counter() - began
        self.gram = world.sum(gram)

    def _rows(self, part: slice | Array) -> Rows:
        return Rows(self.basis, self.states.own[part], self.states.shared[part], self.weights[part])

    def _ahead(self, rows: Rows, states: States, choice: Choice, response: Response) -> Array:
        """The rows' inner products with beta E term(x'(x)), for each term."""
        model, rule, basis = self.bellman.model, self.bellman.rule, self.basis
        controls = np.where(choice.solved[:, None, None], choice.controls, model.guess(states))
        own, shared, _ = next_nodes(model, rule, states, controls)
        cloud = Lifted(basis.lifting, own, rule.inner.weights, len(rule.outer))
        lifted, slopes = cloud.coordinates(), cloud.slopes()
        shared = shared.reshape(len(states), len(rule.outer), -1)
        points, rows_out, count, sectors = response.source.shape
        inputs, weighted = count * sectors, rows.weighted
        if rows.few_inputs:  # follow each input, and else each member's slope
            weighted = np.broadcast_to(np.eye(inputs).reshape(inputs, count, sectors), (points, inputs, count, sectors))
        moved = np.einsum("ntsd,nfsd->nftd", response.own, weighted)
        through = inner_products(weighted, response.source)
        moved += (through @ response.spread.reshape(points, rows_out, inputs)).reshape(moved.shape)
        values, products = np.zeros(1), np.zeros(1)
        for node, share in enumerate(rule.outer.weights[:, None] * model.discount(states) * choice.solved):
            terms = Terms.at(basis, lifted[:, node], shared[:, node])
            values = values + terms.value * share[:, None]
            products = products + terms.along(inner_products(moved, slopes[:, node]) * share[:, None, None])
        return (rows.times_gradients if rows.few_inputs else rows.times)(values, products)

    def _residuals(self, rows: Rows, coefficients: Array, choice: Choice) -> tuple[Array, Array]:
        """TV - V in value and gradient. A state at which the maximisation failed has none, so it trains nothing."""
        values, gradients = rows.fitted(coefficients)
        solved = choice.solved
        return np.where(solved, choice.value - values, 0), np.where(
            solved[:, None, None], choice.gradient - gradients, 0
        )

    def sweep(self, coefficients: Array, start: Choice, curved: bool) -> Sweep:
        """`curved` is the rule for V beyond its box, which does not touch the rows at the training states."""
        if curved != self.basis.lifting.curved:
            self.basis = self.basis.continued(curved)
        began, fitted, model = time.perf_counter(), ValueFunction(self.basis, coefficients), self.bellman.model
        pull, cross, choices, square, failed = np.zeros(len(self.basis)), np.zeros_like(self.gram), [start[:0]], 0.0, 0
        with np.errstate(all="ignore"):
            for part, rows in self.parts:
                states = self.states[part]
                choice = Choice.blank(model, len(states))
                if failed <= MOST_FAILURES * self.count:  # else the sweep is lost already
                    choice, response = self.bellman.step(fitted, states, start[part], respond=True)
                    moments, squares = rows.moments(*self._residuals(rows, coefficients, choice))
                    pull, square = pull + moments, square + squares.sum()
                    cross += self._ahead(rows, states, choice, response)
                    if not choice.solved.all():  # their rows are in the normal matrix, and must cancel
                        cross += (
                            model.discount(states).min()
                            * self._rows(part.start + np.flatnonzero(~choice.solved)).gram()
                        )
                choices.append(choice)
                failed += int((~choice.solved).sum())
        choice = Choice.join(choices)
        self.parallel_seconds += time.perf_counter() - began
        summed, cross = self.world.sum(np.append(pull, [square, failed, choice.retried.sum()])), self.world.sum(cross)
        usable = np.isfinite(summed).all() and np.isfinite(cross).all() and summed[-2] <= MOST_FAILURES * self.count
        residual = float(np.sqrt(summed[-3] / self.count)) if usable else np.inf
        return Sweep(coefficients, choice, summed[:-3], cross, residual, int(summed[-2]), int(summed[-1]))

    def leave_one_out(self, sweep: Sweep, upper: Array, count: int) -> Array:
        """The errors of the value, per sector, at `count` of the states had each been left out of a refit."""
        spread = np.unique(np.linspace(0, self.count - 1, count).astype(int))
        mine, errors = spread[(spread >= self.share.start) & (spread < self.share.stop)] - self.share.start, np.zeros(0)
        if len(mine):
            rows = self._rows(mine)
            errors = rows.leave_one_out(upper, *self._residuals(rows, sweep.coefficients, sweep.choice[mine]))
        return self.world.concatenate(errors) / self.bellman.model.sectors
