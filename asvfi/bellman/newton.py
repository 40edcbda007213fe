"""Newton's equations for one Bellman maximisation, solved for many states at once in O(sectors) each.

With N the negated Hessian within sectors and B the border, the step of the free unknowns is

    du = N^-1 (gradient + B' multipliers),

where the multipliers solve the small dense Schur complement. They are the change of the prices, the steps of the tied
unknowns, which all sectors share, and the continuation's second-order terms. `constrained_step` finds which unknowns
are free by the primal-dual active-set method.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from asvfi.bellman.bounds import Bound
from asvfi.bellman.lagrangian import Lagrangian, shared_out, times, total, with_rows
from asvfi.models.equations import Array, stack
from asvfi.models.expressions import Field

GRADIENT_REGULARISATION = 1e-2
"""No pivot is smaller than this times its gradient over its size, so a flat direction gets a long but finite step."""
LEAST_PIVOT = 1e-8
"""Nor is it smaller than this share of the terms that cancel in it, which keeps rounding errors out of the step."""
MOST_ACTIVE_SETS = 8
STIFF, NEARLY_FREE = 1e6, 1e-6
"""In estimating multipliers: the controls' curvature, far above any floor, and the aggregates' as a share of it."""
_LARGE_BORDER = 24
_TINY = 1e-150
_ROUNDING = 1e-13


class Blocks:
    """L D L' factors of each sector's N over its free unknowns, of which the first `primal` are controls.

    The others are multipliers, in which the step descends. `convex` (points,) counts the controls' pivots of the wrong
    sign, less the multipliers'. Those are flipped, so that steps climb, except at the `exact` (points, 1) states.
    """

    def __init__(
        self, hessian: list[list[Field]], free: list[Field], least: list[Field], primal: int, exact: Array
    ) -> None:
        size, self.convex = len(free), np.zeros(len(exact), int)
        self.indefinite = np.zeros(len(exact), bool)
        self.lower: list[list[Field]] = [[0.0] * size for _ in range(size)]
        self.inverse: list[Field] = []
        scaled: list[list[Field]] = [[0.0] * size for _ in range(size)]
        for column in range(size):
            for row in range(column, size):
                earlier = [times(self.lower[row][k], scaled[column][k]) for k in range(column)]
                scaled[row][column] = total([hessian[row][column], *earlier])
            sign, pivot = 1 if column < primal else -1, scaled[column][column]
            inverse = sign * free[column] / np.maximum(np.abs(pivot), least[column])
            if np.any(wrong := (sign * pivot > least[column]) & (free[column] > 0)):
                self.convex += sign * wrong.sum(axis=1)
                self.indefinite |= wrong.any(axis=1)
                inverse = np.where(wrong & exact, -inverse, inverse)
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


def _positive_eigenvalues(matrices: Array) -> Array:
    """How many each symmetric matrix has. Each 2 by 2 pivot of Bunch and Kaufman's factors stands for one."""
    if matrices.shape[1] < _LARGE_BORDER:
        return np.asarray((np.linalg.eigvalsh(matrices) > 0).sum(axis=1))
    factors = (lapack.dsytrf(matrix.T, lwork=32 * len(matrix))[:2] for matrix in matrices)
    return np.array([np.sum(np.diag(upper)[pivots > 0] > 0) + np.sum(pivots < 0) // 2 for upper, pivots in factors])


class Newton:
    """The step `controls` (points, unknowns, sectors) and `prices` (points, priced rows) for one active set.

    `held` is 1 where an unknown steps by its `room` onto a bound. `concave` (points,) is the second-order condition.
    """

    def __init__(self, at: Lagrangian, held: dict[Bound, Array], room: dict[Bound, Field], size: Array) -> None:
        self.at, self.held, model = at, held, at.model
        points, count, sectors = size.shape
        self.tied, priced, unknowns = model.tied_unknowns, len(model.inequality), range(count)
        self.own, self.tied_rows = (
            [u for u in unknowns if u not in self.tied],
            list(range(priced, priced + len(self.tied))),
        )
        free = [1 - total([mask for bound, mask in held.items() if bound.unknown == u]) for u in unknowns]
        fixed = [total([np.where(m, room[b], 0) for b, m in held.items() if b.unknown == u]) for u in unknowns]
        gradient = [total([at.gradient[u], *(times(at.hessian[u][k], fixed[k]) for k in self.own)]) for u in unknowns]
        self._least = [
            (GRADIENT_REGULARISATION * np.abs(gradient[u]) + LEAST_PIVOT * at.magnitudes[u] + _TINY) / size[:, u]
            + LEAST_PIVOT * np.abs(at.hessian[u][u])
            for u in unknowns
        ]
        self._pinned = stack([free[u] for u in self.tied], points, sectors)[:, :, 0] == 0
        self.concave = np.ones(points, bool)
        self._factorise(free)
        if self.blocks.indefinite.any() or self.tied:
            self.concave = self._inertia_is_right() | ~(self.blocks.indefinite | bool(self.tied))
            if not self.concave.all():
                self._factorise(free)
        alone = self.blocks.solve([stack([gradient[u]], points, sectors) for u in self.own])
        alone = [total([step, with_rows(fixed[u])]) for step, u in zip(alone, self.own, strict=True)]
        pushed = np.zeros((*self.schur.shape[:2], 1))
        for u, step in zip(self.own, alone, strict=True):
            pushed += self.border[u] @ step.swapaxes(1, 2)
        gaps = np.hstack([at.constraints, stack([at.gradient[u] for u in self.tied], points, sectors).sum(axis=2)])
        self._solve_border(pushed, gaps, stack([fixed[u] for u in self.tied], points, sectors)[:, :, 0], size)
        self.prices, self.controls = self.multipliers[:, 0, :priced], np.empty(size.shape)
        self.controls[:, self.tied] = self.multipliers[:, 0, self.tied_rows, None]
        for u, step, solved in zip(self.own, alone, self.solved, strict=True):
            self.controls[:, u] = (step + self.multipliers @ solved)[:, 0]

    def _factorise(self, free: list[Field]) -> None:
        """Where the problem is not `concave`, the tied unknowns lose their cross terms and bend the right way."""
        at, own, model, exact = self.at, self.own, self.at.model, self.concave[:, None]
        (points, _, sectors), priced = at.border[0].shape, len(model.inequality)
        hessian, primal = [[at.hessian[u][k] for k in own] for u in own], sum(u < model.primal for u in own)
        self.blocks = Blocks(hessian, [free[u] for u in own], [self._least[u] for u in own], primal, exact)
        self.border = list(at.border)
        for v, rows in enumerate(at.border if self.tied else []):
            cross = stack([at.hessian[v][u] for u in self.tied], points, sectors)
            for row, u in enumerate(self.tied):
                cross[:, row] *= exact | (max(u, v) >= model.primal)
            self.border[v] = np.concatenate([rows[:, :priced], cross, rows[:, priced:]], axis=1)
        self.solved = self.blocks.solve([self.border[u] for u in own])
        self.schur = np.zeros((points, *self.border[0].shape[1:2] * 2))
        for u, solved in zip(own, self.solved, strict=True):
            self.schur += self.border[u] @ solved.swapaxes(1, 2)
        corner = np.zeros_like(self.schur) if self.tied else 0.0
        for row, u in zip(self.tied_rows, self.tied, strict=True):
            assert isinstance(corner, np.ndarray)
            corner[:, row] = corner[:, :, row] = self.border[u].sum(axis=2)
            pivot, least = stack([at.hessian[u][u], self._least[u]], points, sectors).sum(axis=2).T
            if u < model.primal:
                least *= u < len(model.controls)  # an aggregate follows its definition, however flat it is
                flipped = -np.maximum(np.abs(pivot), least)
                corner[:, row, row] = np.where(self.concave & (pivot > least), pivot, flipped)
        self.schur += corner

    def _solve_border(self, pushed: Array, gaps: Array, fixed: Array, size: Array) -> None:
        """The multipliers that close the `gaps` of the priced rows and of the tied unknowns' first-order conditions.

        The price of a slack inequality goes to zero, and a tied unknown that is held takes its `fixed` step.
        """
        at, inequality = self.at, self.at.model.inequality
        (points, rows, _), priced, closed = self.schur.shape, len(inequality), np.arange(gaps.shape[1])
        stiffness = self.schur[:, closed, closed]
        if (
            self.held and priced
        ):  # where every control of a constraint is held, its price must move far enough to free one
            stuck = ~(
                self.schur[:, :priced, closed] * np.hstack([np.ones((points, priced)), ~self._pinned])[:, None]
            ).any(axis=2)
            if stuck.any():
                stiffness[:, :priced] += stuck * GRADIENT_REGULARISATION * at.reach(size) / (np.abs(at.prices) + _TINY)
        slack = inequality & (at.prices * np.abs(stiffness[:, :priced]) < at.constraints + pushed[:, :priced, 0])
        self._mix = np.zeros((points, rows - len(closed), rows))
        self._mix[:, :, len(closed) :] = _swap(rows - len(closed)) * (at.discount / size.shape[2])[:, None, None]
        for _ in range(MOST_ACTIVE_SETS):
            self._open = np.hstack([slack, self._pinned])
            self.matrix = np.eye(rows) - self._mixed(self.schur)
            self.matrix[:, closed, closed] = np.where(self._open, 1.0, -stiffness * (1 + _ROUNDING) - _TINY)
            self.matrix[~np.isfinite(self.matrix).all(axis=(1, 2))] = np.eye(rows)
            right = self._mixed(pushed)
            right[:, closed, 0] += np.where(self._open, np.hstack([-at.prices, fixed]), gaps)
            self.multipliers = _solve(self.matrix, right).swapaxes(1, 2)
            if not inequality.any() or len(closed) == 1:
                break
            left = at.constraints + (pushed + self.schur @ self.multipliers.swapaxes(1, 2))[:, :priced, 0]
            if not (
                wrong := inequality & (np.where(slack, left, at.prices + self.multipliers[:, 0, :priced]) < 0)
            ).any():
                break
            slack = slack ^ wrong

    def _mixed(self, rows: Array) -> Array:
        """Rows (points, border, columns) as they enter the border's equations."""
        return np.concatenate([rows[:, : self._open.shape[1]] * ~self._open[:, :, None], self._mix @ rows], axis=1)

    def _inertia_is_right(self) -> Array:
        """Whether the problem is concave as a whole and within its constraints, by Sylvester's law of inertia."""
        model, rows = self.at.model, self.schur.shape[1]
        closed = (priced := len(model.inequality)) + len(self.tied)
        small = np.nan_to_num(self.schur, posinf=0, neginf=0)
        small[:, closed:, closed:] -= _swap(rows - closed) * (model.sectors / self.at.discount)[:, None, None]
        point, place = np.nonzero(self._pinned)
        small[point, priced + place], small[point, :, priced + place] = 0, 0
        for _ in range(1 + 2 * bool(self.tied)):  # Ruiz's scaling, for rows whose units are far apart
            unit = 1 / np.sqrt(np.abs(small).max(axis=2, keepdims=True, initial=_TINY))
            small *= unit * unit.swapaxes(1, 2)
        dual = np.array([True] * priced + [u >= model.primal for u in self.tied], bool)
        small[:, range(closed), range(closed)] += _ROUNDING * np.where(dual, 1, -1)
        return self.blocks.convex + _positive_eigenvalues(small) == dual.sum() + (rows - closed) // 2

    def gradient_after(self, variable: int) -> Array:
        """The Lagrangian's derivative (points, sectors) by a variable once the step is taken, to first order."""
        at = self.at
        within = [times(at.hessian[variable][u], self.controls[:, u]) for u in self.own]
        found = total([(self.multipliers @ self.border[variable])[:, 0], at.gradient[variable], *within])
        return np.broadcast_to(shared_out(found), found.shape) if variable in at.model.tied else found

    def response(self, following: list[list[Field]]) -> Response:
        """By the implicit function theorem. `following[unknown][state]` is how one that is held follows its bound."""
        at, count, states = self.at, len(following), len(self.at.moves)
        points, rows, sectors = self.border[0].shape
        own, source = np.zeros((points, count, states, sectors)), np.empty((points, rows, states, sectors))
        for s in range(states):
            push = [
                total([at.hessian[count + s][u], *(times(at.hessian[u][k], following[k][s]) for k in self.own)])
                for u in self.own
            ]
            solved = self.blocks.solve([stack([entry], points, sectors) for entry in push])
            for u, step in zip(self.own, solved, strict=True):
                own[:, u, s] = total([step[:, 0], following[u][s]])
            source[:, :, s] = total([self.border[count + s], *(self.border[u] * own[:, u, s, None] for u in self.own)])
        right = self._mixed(source.reshape(points, rows, states * sectors))
        spread = np.zeros((points, rows, count, sectors))
        for row, u in zip(self.tied_rows, self.tied, strict=True):
            right[:, row] += stack(following[u], points, sectors).reshape(points, -1) / sectors
            spread[:, row, u] = 1.0
        for u, through in zip(self.own, self.solved, strict=True):
            spread[:, :, u] = through
        few = rows < states * sectors
        mixed = _solve(self.matrix, np.eye(rows)[None]) @ right if few else _solve(self.matrix, right)
        return Response(own, spread, mixed.reshape(source.shape))


def least_squares_multipliers(at: Lagrangian, size: Array) -> tuple[Array, Array]:
    """The prices and the steps of the equations' multipliers that come closest to making the unknowns optimal.

    That is Newton's step where the Hessian is a multiple of the identity and the constraints are met.
    """
    model, (points, count, sectors) = at.model, size.shape
    slopes = stack(at.gradient[: model.primal], points, sectors)
    stiffness = STIFF * np.abs(slopes * size[:, : model.primal]).max(axis=(1, 2))[:, None] + _TINY
    equations = [place for place, inequality in model.multipliers.items() if not inequality]
    hessian: list[list[Field]] = [[0.0] * count for _ in at.hessian]
    for u in range(model.primal):
        hessian[u][u] = -stiffness / size[:, u] ** 2 * (1 if u < len(model.controls) else NEARLY_FREE)
        for place in equations:
            hessian[u][place] = hessian[place][u] = at.hessian[place][u]
    plain = replace(
        at,
        constraints=np.where(model.inequality, -_TINY, np.zeros_like(at.constraints)),
        gradient=at.gradient[: model.primal] + [0.0] * (len(at.gradient) - model.primal),
        hessian=hessian,
        border=[rows[:, : len(model.inequality)] for rows in at.border],
    )
    held = {Bound(0, u, False): np.ones((points, sectors)) for u in range(model.primal, count) if u not in equations}
    newton = Newton(plain, held, dict.fromkeys(held, 0.0), size)
    return newton.prices, newton.controls[:, model.primal :]


def _solve(matrices: Array, right: Array) -> Array:
    """A singular matrix gives NaN at its own state, and leaves the others alone."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        regular = (np.linalg.slogdet(matrices).sign != 0)[:, None, None]
        return np.linalg.solve(np.where(regular, matrices, np.eye(right.shape[1])), np.where(regular, right, np.nan))


def constrained_step(at: Lagrangian, room: dict[Bound, Field], size: Array, tolerance: float) -> tuple[Newton, Array]:
    """The maximum of the quadratic model within the bounds, and at which states (points,) its active set was found."""
    uphill = {bound: bound.outwards * (1 if bound.unknown < at.model.primal else -1) for bound in room}
    active = {b: (b.outwards * way <= 0) & (uphill[b] * at.gradient[b.unknown] > 0) for b, way in room.items()}
    for _ in range(MOST_ACTIVE_SETS):
        newton = Newton(at, {bound: mask * 1.0 for bound, mask in active.items() if mask.any()}, room, size)
        settled = np.ones(len(size), bool)
        for bound, way in room.items():
            u = bound.unknown
            changes = bound.outwards * (newton.controls[:, u] - way) > tolerance**2 * size[:, u]
            if bound in newton.held:
                noise = tolerance**2 * (np.abs(at.hessian[u][u]) * size[:, u] + at.magnitudes[u])
                changes = np.where(active[bound], uphill[bound] * newton.gradient_after(u) < -noise, changes)
            if changes.any():
                changes = changes.any(axis=1, keepdims=True) if u in newton.tied else changes
                active[bound] = active[bound] ^ changes
                settled &= ~changes.any(axis=1)
        if settled.all():
            break
        for bound in active:  # two ends that meet hold their unknown once
            if bound.side:
                for lower in (other for other in active if not other.side and other.unknown == bound.unknown):
                    active[bound] = active[bound] & ~active[lower]
    return newton, settled
