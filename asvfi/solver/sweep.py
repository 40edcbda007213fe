"""One sweep: the Bellman step at every training state, and the sums over states that the refit needs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from asvfi.bellman.choice import Choice, assign
from asvfi.bellman.lagrangian import next_nodes
from asvfi.bellman.newton import Response
from asvfi.bellman.operator import Bellman
from asvfi.bellman.quadrature import on_nodes
from asvfi.bellman.risk import Preferences
from asvfi.models.equations import Array, States, stack
from asvfi.models.expressions import Field
from asvfi.parallel import World
from asvfi.solver.fitting import Sample
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Lifted
from asvfi.value.regression import Rows, Terms, inner_products, row_batches

MOST_FAILURES = 0.1
"""A sweep that fails at a larger share of the states is of no use."""
MOST_STRIKES = 3
"""A state that has failed so often is left out for the rest of the round."""


@dataclass(frozen=True)
class Sweep:
    """`choice` and the `strikes` are this rank's share, and the rest is summed.

    `right` is the right-hand side of the regression of TV - V, and `cross` the derivative of that of TV by the
    coefficients. `size` is the weighted square of TV's gradients, and `residual` the size of TV - V's relative to them.
    """

    coefficients: Array
    choice: Choice
    strikes: Array
    right: Array
    cross: Any
    residual: float
    size: float
    failed: int
    retried: int


class Sweeps(ABC):
    """Sweeps at fixed states, on a fixed basis. Each rank solves and sums its own share of the states."""

    parallel_seconds = 0.0

    def __init__(self, bellman: Bellman, start: ValueFunction, states: States, weights: Array, world: World) -> None:
        self.bellman, self.start, self.basis, self.world, self.count = bellman, start, start.basis, world, len(states)
        self.share = world.share(self.count)
        self.states, self.weights = states[self.share], weights[self.share]
        with self.shared():
            batches = bellman.batches(start, len(self.states), fitting=True)
            self.parts = [(part, self._rows(part)) for part in batches]

    @contextmanager
    def shared(self, ways: float = np.inf) -> Iterator[None]:
        """Times work that the ranks share. If it splits only so many `ways`, one of those parts counts as serial."""
        began = time.perf_counter()
        yield
        self.parallel_seconds += (time.perf_counter() - began) * (1 - 1 / ways)

    @abstractmethod
    def _rows(self, part: slice | Array) -> Any:
        """The regression's rows at some of this rank's states."""

    @abstractmethod
    def _with_cross(self, cross: Any, fitted: Any, part: slice, rows: Any, choice: Choice, response: Response) -> Any:
        """The sweep's derivative so far, which is None at first, with that of one more batch."""

    @abstractmethod
    def _whole_cross(self, cross: Any) -> Any:
        """The derivative once all batches are in, or None if it is not finite."""

    @abstractmethod
    def times_gram(self, steps: Array) -> Array:
        """Changes of the coefficients (changes, terms) times the normal matrix."""

    def _residuals(self, rows: Any, coefficients: Array, choice: Choice) -> tuple[Array, Array]:
        """TV - V in value and gradient, which are zero where the maximisation failed."""
        values, gradients = rows.fitted(coefficients)
        return np.nan_to_num(choice.value - values), np.nan_to_num(choice.gradient - gradients)

    def sweep(self, coefficients: Array, start: Choice, last: Sweep | None = None, derivative: bool = True) -> Sweep:
        """From the choices `start`, after the accepted sweep `last`. Without `derivative`, `cross` is left out."""
        fitted, model = replace(self.start, coefficients=coefficients), self.bellman.model
        right, cross = np.zeros(len(coefficients)), None
        squares, size, failed = np.zeros(len(self.states)), 0.0, 0
        strikes = np.zeros(len(squares), int) if last is None else last.strikes.copy()
        with self.shared(), np.errstate(all="ignore"):
            choice = Choice.blank(model, len(self.states))
            for part, rows in self.parts:
                if failed > MOST_FAILURES * self.count:  # the sweep is lost already
                    break
                states = self.states[part]
                found, response = self.bellman.step(fitted, states, start[part], respond=derivative, persist=False)
                values, gradients = self._residuals(rows, coefficients, found)
                squares[part] = rows.squares(gradients)
                found.solved[:] &= strikes[part] < MOST_STRIKES
                strikes[part] += ~found.solved
                right += rows.moments(values * found.solved, gradients * found.solved[:, None, None])
                size += rows.squares(found.gradient)[found.solved].sum()
                if derivative:
                    cross = self._with_cross(cross, fitted, part, rows, found, response)
                assign(choice, part, found, slice(None))
                failed += int((~found.solved).sum())
        square, size, failed, retried = self.world.sum(
            [squares[choice.solved].sum(), size, failed, choice.retried.sum()]
        )
        right, cross = self.world.sum(right), self._whole_cross(cross) if derivative else None
        finite = np.isfinite(square + size + right.sum()) and (cross is not None or not derivative)
        size = size or self.count
        residual = float(np.sqrt(square / size)) if finite and failed <= MOST_FAILURES * self.count else np.inf
        return Sweep(coefficients, choice, strikes, right, cross, residual, size, int(failed), int(retried))


class Sweeper(Sweeps):
    """For a `ValueFunction`, whose normal matrix and derivative are dense."""

    def __init__(
        self, bellman: Bellman, start: ValueFunction, sample: Sample, world: World, gram: Array | None = None
    ) -> None:
        """`gram` is the normal matrix, if it is at hand. One rank sums it as the first fit does, to the digit."""
        super().__init__(bellman, start, sample.states, sample.weights, world)
        if gram is None:
            with self.shared():
                parts = map(self._rows, row_batches(self.basis, self.states.own))
                mine = reduce(iadd, (rows.gram() for rows in parts), np.zeros((len(self.basis),) * 2))
        self.gram = world.sum(mine) if gram is None else gram

    def times_gram(self, steps: Array) -> Array:
        return steps @ self.gram

    def _with_cross(
        self, cross: Array | None, fitted: ValueFunction, part: slice, rows: Rows, choice: Choice, response: Response
    ) -> Array:
        found = self._ahead(fitted, rows, self.states[part], choice, response)
        if not choice.solved.all():  # their rows are in the normal matrix, and must cancel
            lost = self._rows(part.start + np.flatnonzero(~choice.solved))
            found += self.bellman.model.discount(self.states[part]).min() * lost.gram()
        return found if cross is None else iadd(cross, found)

    def _whole_cross(self, cross: Array | None) -> Array | None:
        whole = self.world.sum(np.zeros_like(self.gram) if cross is None else cross)
        return whole if np.isfinite(whole).all() else None

    def _rows(self, part: slice | Array) -> Rows:
        return Rows(self.basis, self.states.own[part], self.states.shared[part], self.weights[part])

    def _ahead(self, fitted: ValueFunction, rows: Rows, states: States, choice: Choice, response: Response) -> Array:
        """The rows' inner products with beta E term(x'(x)), for each term."""
        model, basis = self.bellman.model, self.basis
        rule = self.bellman.rule.at(model, states)
        controls = np.where(choice.solved[:, None, None], choice.controls, self.bellman.guess(states))
        own, shared, jets = next_nodes(model, rule, states, controls)
        cloud = Lifted(basis.lifting, own, rule.inner_weights, len(rule.outer))
        lifted, shared = cloud.coordinates(), shared.reshape(len(states), len(rule.outer), -1)
        points, _, count, sectors = response.source.shape
        inputs, directions = count * sectors, rows.weighted
        if rows.few_inputs:  # follow each input, and else each member's slope
            directions = np.broadcast_to(
                np.eye(inputs).reshape(inputs, count, sectors), (points, inputs, count, sectors)
            )
        through = inner_products(directions, response.source)

        def followed(slopes: list[Field]) -> Array:
            """The change along each direction (points, directions, sectors) of a function with these slopes."""
            by_unknown, by_state = np.split(stack(slopes, points, sectors), [len(model.unknowns)], axis=1)
            direct = np.einsum("nusd,nud->nsd", response.own, by_unknown) + by_state
            return np.einsum("nsd,nfsd->nfd", direct, directions) + through @ np.einsum(
                "nrud,nud->nrd", response.spread, by_unknown
            )

        mean_moves = [followed([0.0 if on_nodes(slope) else rule.mean(slope) for slope in jet.slopes]) for jet in jets]
        pairs = [(np.stack(mean_moves, axis=2), cloud.slopes())]
        for state, jet in enumerate(jets):  # a slope that differs between the nodes stays inside the expectation
            for variable in (v for v, slope in enumerate(jet.slopes) if on_nodes(slope)):
                change = followed([float(v == variable) for v in range(len(jet.slopes))])
                pairs.append((change[:, :, None], cloud.slopes(jet.slopes[variable])[:, :, :, state, None]))
        moves, slopes = (
            np.concatenate(side, axis=-2) if len(pairs) > 1 else side[0] for side in zip(*pairs, strict=True)
        )
        values, products = np.zeros(1), np.zeros(1)
        weights = rule.outer_weights
        if rule.averse:
            ahead = fitted.link(np.concatenate(lifted), np.concatenate(shared), second=False).value.reshape(points, -1)
            weights = np.nan_to_num(weights * Preferences.at(model, states).equivalent(sectors * ahead, weights).ratios)
        for node, share in enumerate(weights.T * model.discount(states) * choice.solved):
            terms = Terms.at(basis, lifted[:, node], shared[:, node])
            values = values + terms.value * share[:, None]
            products = products + terms.along(inner_products(moves, slopes[:, node]) * share[:, None, None])
        return (rows.times_gradients if rows.few_inputs else rows.times)(values, products)

    def leave_one_out(self, sweep: Sweep, upper: Array, count: int) -> Array:
        """The errors of the value, per sector, at `count` of the states had each been left out of a refit."""
        spread = np.unique(np.linspace(0, self.count - 1, count).astype(int))
        mine, errors = spread[(spread >= self.share.start) & (spread < self.share.stop)] - self.share.start, np.zeros(0)
        if len(mine):
            with self.shared(len(spread)):
                rows = self._rows(mine)
                errors = rows.leave_one_out(upper, *self._residuals(rows, sweep.coefficients, sweep.choice[mine]))
        return self.world.concatenate(errors) / self.bellman.model.sectors
