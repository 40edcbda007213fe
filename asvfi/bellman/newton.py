"""Newton's equations for one Bellman maximisation, solved for many states at once in O(sectors) each.

With N the negated Hessian within sectors and B the border, the step of the free unknowns is

    du = N^-1 (gradient + B' multipliers),

where the multipliers, which are the change of the prices followed by the features' second-order terms, solve the small
dense Schur complement. `constrained_step` finds which unknowns are free by the primal-dual active-set method.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.bounds import Bound
from asvfi.bellman.lagrangian import Lagrangian, times, total, with_rows
from asvfi.models.equations import Array, stack
from asvfi.models.expressions import Field

GRADIENT_REGULARISATION = 1e-2
"""No pivot is smaller than this times its gradient over its size, so a flat direction gets a long but finite step."""
LEAST_PIVOT = 1e-8
"""Nor is it smaller than this share of the terms that cancel in it, which keeps rounding errors out of the step."""
MOST_ACTIVE_SETS = 8
_TINY = 1e-150
_ROUNDING = 1e-13


class Blocks:
    """L D L' factors of each sector's N over its free unknowns, of which the first `primal` are controls.

    `convex` (points,) counts the controls' pivots of the wrong sign. Those are flipped, so that steps climb, except at
    the states that are `exact` (points, 1). The other unknowns are multipliers, in which the step descends.
    """

    def __init__(
        self, hessian: list[list[Field]], free: list[Field], least: list[Field], primal: int, exact: Array
    ) -> None:
        size, self.convex = len(free), np.zeros(len(exact), int)
        self.lower: list[list[Field]] = [[0.0] * size for _ in range(size)]
        self.inverse: list[Field] = []
        scaled: list[list[Field]] = [[0.0] * size for _ in range(size)]
        for column in range(size):
            for row in range(column, size):
                earlier = [times(self.lower[row][k], scaled[column][k]) for k in range(column)]
                scaled[row][column] = total([hessian[row][column] if column < primal else 0.0, *earlier])
            inverse = free[column] / np.maximum(np.abs(scaled[column][column]), least[column])
            if column >= primal:
                inverse = -inverse
            elif np.any(upward := scaled[column][column] > least[column]):
                self.convex += (upward * free[column] > 0).sum(axis=1)
                inverse = np.where(upward & exact, -inverse, inverse)
            self.inverse.append(inverse)
            for row in range(column + 1, size):
                self.lower[row][column] = times(scaled[row][column], self.inverse[column])

    def solve(self, right: list[Array]) -> list[Array]:
        """N^-1 times one array (points, rows, sectors) an unknown. Those that are held get 0."""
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
    """How the unknowns follow the own states: du_j = own_j dx_j + spread_j' sum_i source_i dx_i.

    `own` is (points, unknowns, states, sectors), `spread` (points, rows, unknowns, sectors) and `source` (points, rows,
    states, sectors).
    """

    own: Array
    spread: Array
    source: Array

    def __getitem__(self, which: slice) -> "Response":
        return Response(self.own[which], self.spread[which], self.source[which])

    @staticmethod
    def join(parts: "list[Response]") -> "Response":
        return Response(
            *map(np.concatenate, zip(*((part.own, part.spread, part.source) for part in parts), strict=True))
        )

    def transposed(self, slopes: Array) -> Array:
        """Slopes by the unknowns (points, unknowns, sectors) as slopes by the states, through the policy."""
        through = np.einsum("nrud,nud->nr", self.spread, slopes)
        return np.einsum("nusd,nud->nsd", self.own, slopes) + np.einsum("nrsd,nr->nsd", self.source, through)


def _swap(rows: int) -> Array:
    """The matrix that exchanges the two halves of the continuation's border."""
    return np.roll(np.eye(rows), rows // 2, axis=0)


class Newton:
    """The step `controls` (points, unknowns, sectors) and `prices` (points, constraints) for one active set.

    `held` is 1 where an unknown steps by its `room` onto a bound. `concave` (points,) is the second-order condition.
    """

    def __init__(self, at: Lagrangian, held: dict[Bound, Array], room: dict[Bound, Field], size: Array) -> None:
        self.at, self.held, count = at, held, size.shape[1]
        points, rows, sectors = at.border[0].shape
        priced, unknowns = len(at.inequality), range(count)
        free = [1 - total([mask for bound, mask in held.items() if bound.unknown == u]) for u in unknowns]
        fixed = [total([np.where(m, room[b], 0) for b, m in held.items() if b.unknown == u]) for u in unknowns]
        gradient = [total([at.gradient[u], *map(times, at.hessian[u], fixed)]) for u in unknowns]
        least = [
            (GRADIENT_REGULARISATION * np.abs(gradient[u]) + LEAST_PIVOT * at.magnitude(u) + _TINY) / size[:, u]
            + LEAST_PIVOT * np.abs(at.hessian[u][u])
            for u in unknowns
        ]
        self.concave = np.ones(points, bool)
        self._factorise(Blocks(at.hessian, free, least, at.primal, self.concave[:, None]))
        if self.blocks.convex.any():
            self.concave = self._inertia_is_right(priced) | (self.blocks.convex == 0)
            if not self.concave.all():
                self._factorise(Blocks(at.hessian, free, least, at.primal, self.concave[:, None]))
        alone = self.blocks.solve([stack([slope], points, sectors) for slope in gradient])
        alone = [total([step, with_rows(move)]) for step, move in zip(alone, fixed, strict=True)]
        pushed = total([at.border[u] @ alone[u].swapaxes(1, 2) for u in unknowns])

        diagonal = np.arange(priced)
        stiffness = self.schur[:, diagonal, diagonal]
        if held and priced:  # where every control of a constraint is held, its price must move far enough to free one
            reach = total([(np.abs(at.border[u][:, :priced]) * size[:, u, None]).sum(axis=2) for u in unknowns])
            stiffness = np.where(
                stiffness == 0, GRADIENT_REGULARISATION * reach / (np.abs(at.prices) + _TINY), stiffness
            )
        slack = at.inequality & (at.prices * np.abs(stiffness) < at.constraints + pushed[:, :priced, 0])
        self.mix = np.zeros((points, rows, rows))
        self.mix[:, diagonal, diagonal] = ~slack
        self.mix[:, priced:, priced:] = _swap(rows - priced) * (at.discount / sectors)[:, None, None]
        self.matrix = np.eye(rows) - self.mix @ self.schur
        self.matrix[:, diagonal, diagonal] = np.where(slack, 1.0, -stiffness * (1 + _ROUNDING) - _TINY)
        self.matrix[~np.isfinite(self.matrix).all(axis=(1, 2))] = np.eye(rows)
        right = self.mix @ pushed
        right[:, :priced, 0] += np.where(slack, -at.prices, at.constraints)
        self.multipliers = _solve(self.matrix, right).swapaxes(1, 2)
        self.prices = self.multipliers[:, 0, :priced]
        self.controls = np.concatenate([alone[u] + self.multipliers @ self.solved[u] for u in unknowns], axis=1)

    def _factorise(self, blocks: Blocks) -> None:
        border = self.at.border[: len(blocks.inverse)]
        self.blocks, self.solved = blocks, blocks.solve(border)
        self.schur = total([rows @ solved.swapaxes(1, 2) for rows, solved in zip(border, self.solved, strict=True)])

    def _inertia_is_right(self, priced: int) -> Array:
        """Whether the other sectors make up for each sector that is convex alone, by Sylvester's law of inertia."""
        rows, sectors = self.at.border[0].shape[1:]
        small = np.nan_to_num(self.schur, posinf=0, neginf=0)
        small[:, priced:, priced:] -= _swap(rows - priced) * (sectors / self.at.discount)[:, None, None]
        unit = 1 / np.sqrt(np.abs(small).max(axis=2, keepdims=True, initial=_TINY))
        positive = (np.linalg.eigvalsh(small * unit * unit.swapaxes(1, 2)) > 0).sum(axis=1)
        return self.blocks.convex + positive == (rows + priced) // 2

    def gradient_after(self, variable: int) -> Array:
        """The Lagrangian's derivative (points, sectors) by a variable once the step is taken, to first order."""
        at = self.at
        entries = at.hessian[variable][: at.primal if at.primal <= variable < self.controls.shape[1] else None]
        within = [times(entry, self.controls[:, u]) for u, entry in enumerate(entries)]
        return total([(self.multipliers @ at.border[variable])[:, 0], at.gradient[variable], *within])

    def response(self, following: list[list[Field]]) -> Response:
        """By the implicit function theorem. `following[unknown][state]` is how one that is held follows its bound."""
        at, count = self.at, len(following)
        points, rows, sectors = at.border[0].shape
        states = len(at.moves)
        own, source = np.empty((points, count, states, sectors)), np.empty((points, rows, states, sectors))
        for s in range(states):
            push = [
                total([at.hessian[count + s][u], *(times(at.hessian[u][k], following[k][s]) for k in range(count))])
                for u in range(count)
            ]
            for u, solved in enumerate(self.blocks.solve([stack([entry], points, sectors) for entry in push])):
                own[:, u, s] = total([solved[:, 0], following[u][s]])
            source[:, :, s] = total([at.border[count + s], *(at.border[u] * own[:, u, s, None] for u in range(count))])
        mixed = _solve(self.matrix, self.mix) @ source.reshape(points, rows, states * sectors)
        return Response(own, np.stack(self.solved, axis=2), mixed.reshape(source.shape))


def _solve(matrices: Array, right: Array) -> Array:
    """A singular matrix gives NaN at its own state, and leaves the others alone."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        regular = (np.linalg.slogdet(matrices).sign != 0)[:, None, None]
        return np.linalg.solve(np.where(regular, matrices, np.eye(right.shape[1])), np.where(regular, right, np.nan))


def constrained_step(at: Lagrangian, room: dict[Bound, Field], size: Array, tolerance: float) -> tuple[Newton, Array]:
    """The maximum of the quadratic model within the bounds, and at which states (points,) its active set was found."""
    uphill = {bound: bound.outwards * (1 if bound.unknown < at.primal else -1) for bound in room}
    active = {b: (b.outwards * way <= 0) & (uphill[b] * at.gradient[b.unknown] > 0) for b, way in room.items()}
    for _ in range(MOST_ACTIVE_SETS):
        newton = Newton(at, {bound: mask * 1.0 for bound, mask in active.items() if mask.any()}, room, size)
        settled = np.ones(len(size), bool)
        for bound, way in room.items():
            u = bound.unknown
            changes = bound.outwards * (newton.controls[:, u] - way) > tolerance**2 * size[:, u]
            if bound in newton.held:
                noise = tolerance**2 * (np.abs(at.hessian[u][u]) * size[:, u] + at.magnitude(u))
                changes = np.where(active[bound], uphill[bound] * newton.gradient_after(u) < -noise, changes)
            if changes.any():
                active[bound] = active[bound] ^ changes
                settled &= ~changes.any(axis=1)
        if settled.all():
            break
        for bound in active:  # two ends that meet hold their unknown once
            if bound.side:
                for lower in (other for other in active if not other.side and other.unknown == bound.unknown):
                    active[bound] = active[bound] & ~active[lower]
    return newton, settled
