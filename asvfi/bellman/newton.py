"""Newton's equations for one Bellman maximisation, solved for many states at once in O(sectors) each.

With N the negated Hessian within sectors and B the border, the step of the free controls is

    du = N^-1 (gradient + B' xi),

where xi, the change of the prices followed by the pull of the other sectors, solves a small dense system.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.lagrangian import Lagrangian, times, total, with_rows
from asvfi.models.equations import Array, stack
from asvfi.models.expressions import Field, is_zero


class Blocks:
    """L D L' factors of each sector's N over its free controls. `convex` (points,) counts the pivots of the wrong sign.

    Those are flipped, so that steps climb, except at the states that are `exact` (points, 1).
    """

    def __init__(self, hessian: list[list[Field]], free: list[Field], smallest: list[Field], exact: Array) -> None:
        size, self.convex = len(free), np.zeros(len(exact), int)
        self.lower: list[list[Field]] = [[0.0] * size for _ in range(size)]
        self.inverse: list[Field] = []
        scaled: list[list[Field]] = [[0.0] * size for _ in range(size)]
        for column in range(size):
            for row in range(column, size):
                earlier = [times(self.lower[row][k], scaled[column][k]) for k in range(column)]
                scaled[row][column] = total([hessian[row][column], *earlier])
            inverse = free[column] / np.maximum(np.abs(scaled[column][column]), smallest[column])
            if np.any(upward := scaled[column][column] > smallest[column]):
                self.convex += (upward * free[column] > 0).sum(axis=1)
                inverse = np.where(upward & exact, -inverse, inverse)
            self.inverse.append(inverse)
            for row in range(column + 1, size):
                self.lower[row][column] = times(scaled[row][column], self.inverse[column])

    def solve(self, right: list[Array]) -> list[Array]:
        """N^-1 times one array (points, rows, sectors) a control. Controls that are held get 0."""
        size = len(right)
        forward: list[Array] = []
        for row in range(size):
            forward.append(total([right[row], *(times(with_rows(self.lower[row][k]), forward[k]) for k in range(row))]))
        for row in reversed(range(size)):
            later = [times(with_rows(self.lower[k][row]), forward[k]) for k in range(row + 1, size)]
            forward[row] = total([forward[row] * with_rows(self.inverse[row]), *later])
        return forward


@dataclass(frozen=True)
class Response:
    """How expected next states follow today's: dx'_j = own_j dx_j + spread_j' sum_i source_i dx_i.

    `own` is (points, next state, state, sectors). `spread` and `source` are (points, rows, state, sectors).
    """

    own: Array
    spread: Array
    source: Array


def _swap(rows: int) -> Array:
    """The matrix that exchanges the two halves of the continuation's border."""
    return np.roll(np.eye(rows), rows // 2, axis=0)


class Newton:
    """The step at an expansion: `controls` (points, controls, sectors) and `prices` (points, constraints)."""

    def __init__(
        self, at: Lagrangian, free: list[Field], size: Array, prices: Array, inequality: Array, joint: bool
    ) -> None:
        """`size` is the controls' magnitude. Unless `joint`, sectors interact through the constraints alone."""
        self.at, count = at, len(free)
        points, rows, sectors = at.border[0].shape
        priced = len(inequality)
        smallest = [
            (1e-2 * np.abs(at.gradient[u]) + 1e-8 * np.abs(at.future[u]) + 1e-150) / size[:, u] for u in range(count)
        ]
        self._factorise(Blocks(at.hessian, free, smallest, np.full((points, 1), joint)), count)
        if joint and self.blocks.convex.any() and not (concave := self._concave(priced)).all():
            self._factorise(Blocks(at.hessian, free, smallest, concave[:, None]), count)
        self.alone = self.blocks.solve([stack([slope], points, sectors) for slope in at.gradient[:count]])
        pushed = total([at.border[u] @ self.alone[u].swapaxes(1, 2) for u in range(count)])

        diagonal = np.arange(priced)
        stiffness = self.schur[:, diagonal, diagonal]
        slack = inequality & (prices * np.abs(stiffness) < at.constraints + pushed[:, :priced, 0])
        self.mix = np.zeros((points, rows, rows))
        self.mix[:, diagonal, diagonal] = ~slack
        if joint:
            self.mix[:, priced:, priced:] = _swap(rows - priced) * (at.discount / sectors)[:, None, None]
        self.matrix = np.eye(rows) - self.mix @ self.schur
        self.matrix[:, diagonal, diagonal] = np.where(slack, 1.0, -stiffness * (1 + 1e-13) - 1e-100)
        self.matrix[~np.isfinite(self.matrix).all(axis=(1, 2))] = np.eye(rows)
        right = self.mix @ pushed
        right[:, :priced, 0] += np.where(slack, -prices, at.constraints)
        self.pull = np.linalg.solve(self.matrix, right).swapaxes(1, 2)
        self.prices = self.pull[:, 0, :priced]
        self.controls = np.concatenate([self.alone[u] + self.pull @ self.solved[u] for u in range(count)], axis=1)
        self.violation = np.abs(np.where(inequality, np.minimum(at.constraints, 0), at.constraints))

    def _factorise(self, blocks: Blocks, count: int) -> None:
        self.blocks, self.solved = blocks, blocks.solve(self.at.border[:count])
        self.schur = total([self.at.border[u] @ self.solved[u].swapaxes(1, 2) for u in range(count)])

    def _concave(self, priced: int) -> Array:
        """Whether the other sectors make up for each sector that is convex alone, by Sylvester's law of inertia."""
        rows, sectors = self.at.border[0].shape[1:]
        small = np.nan_to_num(self.schur, posinf=0, neginf=0)
        small[:, priced:, priced:] -= _swap(rows - priced) * (sectors / self.at.discount)[:, None, None]
        return self.blocks.convex + (np.linalg.eigvalsh(small) > 0).sum(axis=1) == (rows + priced) // 2

    def gradient_after(self, variable: int) -> Array:
        """The Lagrangian's derivative (points, sectors) by a variable once the step is taken, to first order."""
        at = self.at
        within = [times(entry, self.controls[:, u]) for u, entry in enumerate(at.hessian[variable])]
        return total([(self.pull @ at.border[variable])[:, 0], at.gradient[variable], *within])

    def response(self, following: list[list[Field]]) -> Response:
        """By the implicit function theorem. `following[control][state]` is how a held control follows its bound."""
        at, count = self.at, len(following)
        points, rows, sectors = at.border[0].shape
        states = range(len(at.moves))
        own = np.empty((points, len(states), len(states), sectors))
        source, spread = np.empty((2, points, rows, len(states), sectors))
        for s in states:
            push = [
                total([at.hessian[count + s][u], *(times(at.hessian[u][k], following[k][s]) for k in range(count))])
                for u in range(count)
            ]
            solved = self.blocks.solve([stack([entry], points, sectors) for entry in push])
            change = [total([solved[u][:, 0], following[u][s]]) for u in range(count)]
            for t in states:
                own[:, t, s] = total([at.moves[t][count + s], *map(times, at.moves[t], change)])
            source[:, :, s] = total([at.border[count + s], *(at.border[u] * change[u][:, None] for u in range(count))])
            moving = [u for u in range(count) if not is_zero(at.moves[s][u])]
            spread[:, :, s] = total([times(with_rows(at.moves[s][u]), self.solved[u]) for u in moving])
        source = (np.linalg.solve(self.matrix, self.mix) @ source.reshape(points, rows, len(states) * sectors)).reshape(
            source.shape
        )
        return Response(own, spread, source)
