"""Newton's equations for one Bellman maximisation, solved for many states at once.

With N the negated Hessian within sectors and B the border, the step of the free unknowns is

    du = N^-1 (gradient + B' multipliers),

where the multipliers solve the small dense Schur complement. They are the change of the prices, the steps of the tied
unknowns, which all sectors share, and the continuation's second-order terms. `constrained_step` finds which unknowns
are free by the primal-dual active-set method.
"""

from dataclasses import dataclass, replace

import numpy as np

from asvfi.bellman.blocks import Blocks
from asvfi.bellman.border import Symmetric
from asvfi.bellman.bounds import Bound
from asvfi.bellman.lagrangian import Lagrangian, shared_out, times, total
from asvfi.models.equations import Array, stack
from asvfi.models.expressions import Field, is_zero

GRADIENT_REGULARISATION = 1e-2
"""No pivot is smaller than this times its gradient over its size, so a flat direction gets a long but finite step."""
LEAST_PIVOT = 1e-8
"""Nor is it smaller than this share of the terms that cancel in it, which keeps rounding errors out of the step."""
MOST_ACTIVE_SETS, BOLD_ACTIVE_SETS = 12, 2
"""Changing every bound at once can cycle. So after the bold tries a sector changes one at a time, by Murty's rule."""
STIFF, NEARLY_FREE = 1e6, 1e-6
"""In estimating multipliers: the controls' curvature, far above any floor, and the aggregates' as a share of it."""
_TINY = 1e-150
_ROUNDING = 1e-13


@dataclass(frozen=True)
class Response:
    """How the unknowns follow the own states: du_j = own_j dx_j + spread_j' sum_i source_i dx_i.

    `own` is (points, unknowns, states, sectors), `spread` (points, rows, unknowns, sectors) and `source` (points, rows,
    states, sectors).
    """

    own: Array
    spread: Array
    source: Array

    def __getitem__(self, which: slice) -> Response:
        return Response(self.own[which], self.spread[which], self.source[which])

    @staticmethod
    def join(parts: list[Response]) -> Response:
        if len(parts) == 1:
            return parts[0]
        return Response(
            *map(np.concatenate, zip(*((part.own, part.spread, part.source) for part in parts), strict=True))
        )

    def times(self, moves: Array) -> tuple[Array, Array]:
        """What moves of the states (points, states, sectors) add to the unknowns, and to the border's multipliers."""
        rows = np.einsum("nrsd,nsd->nr", self.source, moves)
        return np.einsum("nusd,nsd->nud", self.own, moves) + np.einsum("nrud,nr->nud", self.spread, rows), rows

    def transposed(self, slopes: Array) -> Array:
        """Slopes by the unknowns (points, unknowns, sectors) as slopes by the states, through the policy."""
        through = np.einsum("nrud,nud->nr", self.spread, slopes)
        return np.einsum("nusd,nud->nsd", self.own, slopes) + np.einsum("nrsd,nr->nsd", self.source, through)


class Newton:
    """The step `controls` (points, unknowns, sectors) and `prices` (points, priced rows) for one active set.

    `held` is 1 where an unknown steps by its `room` onto a bound. `concave` (points,) is the second-order condition.
    """

    def __init__(self, at: Lagrangian, held: dict[Bound, Array], room: dict[Bound, Field], size: Array) -> None:
        self.at, self.held, model = at, held, at.model
        points, count, sectors = size.shape
        self.tied, priced, unknowns = model.tied_unknowns, len(model.inequality), range(count)
        self.own = [u for u in unknowns if u not in self.tied]
        self._tied_rows = list(range(len(at.border) - len(self.tied), len(at.border)))
        free = [1 - total([mask for bound, mask in held.items() if bound.unknown == u]) for u in unknowns]
        fixed = [total([np.where(m, room[b], 0) for b, m in held.items() if b.unknown == u]) for u in unknowns]
        gradient = [total([at.gradient[u], *(times(at.hessian[u][k], fixed[k]) for k in self.own)]) for u in unknowns]
        self._least = [
            (GRADIENT_REGULARISATION * np.abs(gradient[u]) + LEAST_PIVOT * at.magnitudes[u] + _TINY) / size[:, u]
            + LEAST_PIVOT * np.abs(at.hessian[u][u])
            for u in unknowns
        ]
        self._give = {
            u: LEAST_PIVOT * total([np.abs(at.hessian[u][k]) * size[:, k] for k in range(model.primal)]) / size[:, u]
            for u in range(model.primal, count)
        }
        for u, give in self._give.items():  # keeps the multipliers finite where constraints are redundant
            self._least[u] = self._least[u] + give
        self._open, self._goal = np.zeros((points, len(at.border)), bool), np.zeros((2, points, len(at.border)))
        self._goal[:, :, :priced] = at.constraints, -at.prices
        for row, u in zip(self._tied_rows, self.tied, strict=True):
            is_free, step, slope = stack([free[u], fixed[u], at.gradient[u]], points, sectors).swapaxes(0, 1)
            self._open[:, row], self._goal[:, :, row] = is_free[:, 0] == 0, (slope.sum(axis=1), step[:, 0])
        self.concave = np.ones(points, bool)
        self._solve(free, fixed, gradient, size)
        if (doubtful := self.blocks.indefinite | bool(self.tied)).any():
            self.concave = ~doubtful | self._inertia_is_right()
            if not self.concave.all():
                self._solve(free, fixed, gradient, size)

    def _solve(self, free: list[Field], fixed: list[Field], gradient: list[Field], size: Array) -> None:
        at, own, border, (points, _, sectors) = self.at, self.own, self.at.border, size.shape
        hessian, primal = [[at.hessian[u][k] for k in own] for u in own], sum(u < at.model.primal for u in own)
        self.blocks = Blocks(
            hessian, [free[u] for u in own], [self._least[u] for u in own], primal, self.concave[:, None]
        )
        self.pieces = self._with_tied()
        pieces = self.pieces[own] if self.tied else self.pieces[: len(own)]
        right = np.empty((len(own), points, len(border.priced) + 1, sectors))
        right[:, :, :-1] = pieces
        for row, u in zip(right, own, strict=True):
            row[:, -1] = gradient[u]
        self.blocks.solve(right)
        self.solved, alone = right[:, :, :-1], right[:, :, -1]
        for step, u in zip(alone, own, strict=True):
            if not is_zero(fixed[u]):
                step += fixed[u]
        schur = border.schur(pieces, self.solved)
        if self.tied:
            schur += self._tied_corner()
        self.multipliers = self._solve_border(schur, border.gather(np.einsum("unpd,und->npd", pieces, alone)), size)
        self._by_piece = border.scatter(self.multipliers, sectors)
        self.prices, self.controls = self.multipliers[:, : at.prices.shape[1]], np.empty(size.shape)
        for u, step in zip(own, alone + np.einsum("unpd,npd->und", self.solved, self._by_piece), strict=True):
            self.controls[:, u] = step
        for place, u in zip(self._tied_rows, self.tied, strict=True):
            self.controls[:, u] = self.multipliers[:, place, None]

    def _with_tied(self) -> Array:
        """The pieces, with the Hessian's columns of the tied unknowns. Where that is not concave, no cross terms."""
        at = self.at
        pieces = at.pieces.copy() if self.tied else at.pieces
        for place, u in enumerate(self.tied, len(at.border.plain) - len(self.tied)):
            for v, row in enumerate(at.hessian):
                if not is_zero(row[u]):
                    pieces[v, :, place] = row[u] * (self.concave[:, None] | (max(u, v) >= at.model.primal))
        return pieces

    def _tied_corner(self) -> Array:
        """The tied unknowns' own entries. Their curvature is flipped where the problem is not concave."""
        at, corner = self.at, np.zeros_like(self.at.border.corner)
        for row, u in zip(self._tied_rows, self.tied, strict=True):
            corner[:, row] = corner[:, :, row] = at.border.gather(self.pieces[u])
            if u < at.model.primal:
                pivot, least = stack([at.hessian[u][u], self._least[u]], len(corner), at.model.sectors).sum(axis=2).T
                least *= u < len(at.model.controls)  # an aggregate follows its definition, however flat it is
                corner[:, row, row] = np.where(self.concave & (pivot > least), pivot, -np.maximum(np.abs(pivot), least))
            else:
                corner[:, row, row] = self._give[u].sum(axis=1)
        return corner

    def _solve_border(self, schur: Array, pushed: Array, size: Array) -> Array:
        """The multipliers (points, rows). Those of the open rows are given.

        A slack inequality's price goes to zero, and a tied unknown that is held steps onto its bound.
        """
        at, inequality, (gaps, given) = self.at, self.at.model.inequality, self._goal
        priced, diagonal = len(inequality), np.einsum("nii->ni", schur)
        if self.held and priced:
            # Where every control of a constraint is held, its price must move far enough to free one.
            movers = schur[:, :priced, self._tied_rows] * ~self._open[:, None, self._tied_rows]
            if (stuck := (diagonal[:, :priced] == 0) & ~movers.any(axis=2)).any():
                diagonal[:, :priced] += stuck * GRADIENT_REGULARISATION * at.reach(size) / (np.abs(at.prices) + _TINY)
        diagonal[:, :priced] += _ROUNDING * diagonal[:, :priced] + _TINY
        gaps, slack = gaps + pushed, self._open[:, :priced]
        slack[:] = inequality & (at.prices * np.abs(diagonal[:, :priced]) < gaps[:, :priced])
        for _ in range(MOST_ACTIVE_SETS):
            self._schur, right = schur, -gaps
            if self._open.any():
                matrices = schur * ~(self._open[:, :, None] | self._open[:, None])
                np.einsum("nii->ni", matrices)[:] -= self._open
                right = np.where(self._open, -given, right - (schur @ (given * self._open)[:, :, None])[:, :, 0])
            self._system = Symmetric(matrices if self._open.any() else schur)
            found = self._system.solve(right[:, :, None])
            if not inequality.any() or priced + len(self.tied) == 1:
                break
            left = (gaps + (schur @ found)[:, :, 0])[:, :priced]
            if not (wrong := inequality & (np.where(slack, left, at.prices + found[:, :priced, 0]) < 0)).any():
                break
            slack ^= wrong
        return found[:, :, 0]

    def _inertia_is_right(self) -> Array:
        """Whether the problem is concave as a whole and within its constraints, by Sylvester's law of inertia."""
        at = self.at
        dual = [
            *range(at.prices.shape[1]),
            *(row for row, u in zip(self._tied_rows, self.tied, strict=True) if u >= at.model.primal),
        ]
        return self.blocks.convex + self._system.positive() == (~self._open[:, dual]).sum(axis=1) + at.border.positive

    def gradient_after(self, variable: int) -> Array:
        """The Lagrangian's derivative (points, sectors) by a variable once the step is taken, to first order."""
        at = self.at
        within = [times(at.hessian[variable][u], self.controls[:, u]) for u in self.own]
        found = total([np.einsum("npd,npd->nd", self._by_piece, self.pieces[variable]), at.gradient[variable], *within])
        return np.broadcast_to(shared_out(found), found.shape) if variable in at.model.tied else found

    def response(self, following: list[list[Field]]) -> Response:
        """By the implicit function theorem. `following[unknown][state]` is how one that is held follows its bound."""
        at, count, states = self.at, len(following), len(self.at.moves)
        border, points, sectors = at.border, len(self.controls), at.model.sectors
        pushes = np.empty((len(self.own), points, states, sectors))
        for push, u in zip(pushes, self.own, strict=True):
            for s in range(states):
                push[:, s] = total(
                    [at.hessian[count + s][u], *(times(at.hessian[u][k], following[k][s]) for k in self.own)]
                )
        self.blocks.solve(pushes)
        own, spread = np.zeros((points, count, states, sectors)), np.zeros((points, len(border), count, sectors))
        for u, step, solved in zip(self.own, pushes, self.solved, strict=True):
            own[:, u], spread[:, :, u] = step + stack(following[u], points, sectors), border.by_row(solved)
        moved = self.pieces[count:] + np.einsum("unpd,nusd->snpd", self.pieces[:count], own)
        right = -np.concatenate([border.by_row(part) for part in moved], axis=2)
        given = np.zeros_like(right)
        for row, u in zip(self._tied_rows, self.tied, strict=True):
            given[:, row], spread[:, row, u] = stack(following[u], points, sectors).reshape(points, -1) / sectors, 1.0
        if self._open.any():
            right = np.where(self._open[:, :, None], -given, right - self._schur @ given)
        return Response(own, spread, self._system.solve(right).reshape(points, len(border), states, sectors))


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
        pieces=at.pieces * at.border.priced[:, None],
    )
    held = {Bound(0, u, False): np.ones((points, sectors)) for u in range(model.primal, count) if u not in equations}
    newton = Newton(plain, held, dict.fromkeys(held, 0.0), size)
    return newton.prices, newton.controls[:, model.primal :]


def constrained_step(at: Lagrangian, room: dict[Bound, Field], size: Array, tolerance: float) -> tuple[Newton, Array]:
    """The maximum of the quadratic model within the bounds, and at which states (points,) its active set was found."""
    uphill = {bound: bound.outwards * (1 if bound.unknown < at.model.primal else -1) for bound in room}
    active = {b: (b.outwards * way <= 0) & (uphill[b] * at.gradient[b.unknown] > 0) for b, way in room.items()}
    for attempt in range(MOST_ACTIVE_SETS):
        newton = Newton(at, {bound: mask * 1.0 for bound, mask in active.items() if mask.any()}, room, size)
        changed = np.zeros_like(size[:, 0], bool)
        for bound, way in room.items():
            u = bound.unknown
            changes = bound.outwards * (newton.controls[:, u] - way) > tolerance**2 * size[:, u]
            if bound in newton.held:
                noise = tolerance**2 * (np.abs(at.hessian[u][u]) * size[:, u] + at.magnitudes[u])
                changes = np.where(active[bound], uphill[bound] * newton.gradient_after(u) < -noise, changes)
            if changes.any():
                changes = changes.any(axis=1, keepdims=True) if u in newton.tied else changes
                if attempt >= BOLD_ACTIVE_SETS:
                    changes = changes & ~(changed.any(axis=1, keepdims=True) if u in newton.tied else changed)
                active[bound] = active[bound] ^ changes
                changed |= changes
        if not changed.any():
            break
        for bound in active:  # two ends that meet hold their unknown once
            if bound.side:
                for lower in (other for other in active if not other.side and other.unknown == bound.unknown):
                    active[bound] = active[bound] & ~active[lower]
    return newton, ~np.asarray(changed.any(axis=1))
