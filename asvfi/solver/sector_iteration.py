"""Policy iteration on a `SectorValue`, with no matrix larger than one sector's normal matrix.

A change v of tomorrow's slopes changes today's by beta (dt'/dt)' v. Howard's step is the fixed point of that map and
the refit, which GMRES finds. The ranks share the states and, in the refit, the sectors.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from asvfi.bellman.choice import Choice
from asvfi.bellman.lagrangian import next_nodes
from asvfi.bellman.newton import Response
from asvfi.bellman.operator import Bellman
from asvfi.bellman.sectorwise import NextTables
from asvfi.models.equations import Array, stack
from asvfi.parallel import World
from asvfi.solver.fitting import Sample
from asvfi.solver.iteration import PRIOR_WIDENING, Loop
from asvfi.solver.sweep import Sweep, Sweeps
from asvfi.value.cholesky import Cholesky
from asvfi.value.marginals import SectorBasis, SectorValue
from asvfi.value.prior import Prior
from asvfi.value.sector_regression import SectorRows, sector_weights, with_level, without_level

GMRES_TOLERANCE, GMRES_STEPS = 2e-3, 60


@dataclass(frozen=True)
class Ahead:
    """Means over the shocks at the states that follow a rank's own, where each array starts with the points.

    `pull` (points, inputs, inputs) takes slopes by the next coordinates to discounted ones by today's.
    """

    discount: Array
    pull: Array
    members: Array
    factors: Array
    t: Array
    shared: Array
    levels: Array


class SectorSweeper(Sweeps):
    basis: SectorBasis

    def __init__(self, bellman: Bellman, start: SectorValue, sample: Sample, world: World) -> None:
        with self.shared():
            mine = sample.states[world.share(len(sample.states))]
            fitted = start.gradient(mine.own, mine.shared)
        fitted = world.concatenate(fitted)
        weights, self.usual = sector_weights(start.basis, sample.states.own, sample.gradients, fitted)
        self.all_rows = SectorRows(start.basis, sample.states.own, sample.states.shared, weights)
        super().__init__(bellman, start, sample.states, weights, world)
        with self.shared():
            self.rows = self._rows(slice(None))

    def _rows(self, part: slice | Array) -> SectorRows:
        return SectorRows(self.basis, self.states.own[part], self.states.shared[part], self.weights[part])

    def times_gram(self, steps: Array) -> Array:
        rows, found = self.rows, np.zeros_like(steps)
        with self.shared():
            for step, row in zip(steps, found, strict=True):
                slopes = SectorValue(self.basis, step).slopes(rows.members, rows.factors)
                slopes[:, [s for s in range(slopes.shape[1]) if s not in (self.basis.controlled or [s])]] = 0
                row[:] = without_level(self.basis, rows.slope_moments(slopes)).coefficients / self.basis.sectors
        return self.world.sum(found)

    def _with_cross(
        self,
        cross: list[Ahead] | None,
        fitted: SectorValue,
        part: slice,
        rows: SectorRows,
        choice: Choice,
        response: Response,
    ) -> list[Ahead]:
        model, states = self.bellman.model, self.states[part]
        rule, (points, count, sectors) = self.bellman.rough().rule.at(model, states), states.own.shape
        controls = np.where(choice.solved[:, None, None], choice.controls, self.bellman.guess(states))
        own, shared, jets = next_nodes(model, rule, states, controls)
        ahead, pull = NextTables(fitted, own, shared, rule), np.empty((points, count, sectors, count, sectors))

        def mean(field: Array) -> Array:
            split = field.reshape(points, len(rule.outer), -1 if field.size else 0)
            return (rule.outer_weights[:, None] @ split).reshape(points, *field.shape[1:])

        for s, jet in enumerate(jets):
            pace = ahead.pace[:, s].reshape(points, len(rule.outer), -1, sectors)
            slopes = stack([rule.mean(slope * pace) for slope in jet.slopes], points, sectors)
            by_unknown, by_state = np.split(slopes, [len(model.unknowns)], axis=1)
            through = np.einsum("nrud,nud->nrd", response.spread, by_unknown)
            block = pull[:, :, :, s]
            block[:] = (response.source.reshape(points, -1, count * sectors).swapaxes(1, 2) @ through).reshape(
                block.shape
            )
            block[:, :, range(sectors), range(sectors)] += (
                np.einsum("nusd,nud->nsd", response.own, by_unknown) + by_state
            )
        discount = model.discount(states) * choice.solved
        pull *= (discount[:, None, None] / rows.pace)[..., None, None]
        tables = (
            ahead.means.swapaxes(0, 1),
            ahead.factors,
            ahead.weights @ ahead.t,
            shared,
            self.basis.level_table(shared),
        )
        return [*(cross or []), Ahead(discount, pull.reshape(points, count * sectors, -1), *map(mean, tables))]

    def _whole_cross(self, cross: list[Ahead] | None) -> Ahead | None:
        with self.shared():
            parts = [np.concatenate([getattr(one, f.name) for one in cross]) for f in fields(Ahead)] if cross else []
            sound = sum(map(len, parts[:1])) == len(self.states) and all(np.isfinite(part).all() for part in parts)
        return None if self.world.sum(not sound) else Ahead(*parts)


class SectorIteration(Loop):
    sweeper: SectorSweeper

    def __init__(self, sweeper: SectorSweeper, prior: Prior) -> None:
        super().__init__(sweeper)
        basis, self.noise = sweeper.basis, prior.noise
        columns, self.sectors = basis.terms[basis.term], sweeper.world.share(basis.sectors)
        precision = prior.precision(columns) / PRIOR_WIDENING
        self.precision = precision[:, None, None] / sweeper.usual**2
        self.roots = np.empty((len(sweeper.usual[self.sectors]), len(basis), len(basis)))
        with sweeper.shared(basis.sectors):
            for root, sector in zip(self.roots, range(basis.sectors)[self.sectors], strict=True):
                design = sweeper.all_rows.design(sector) * sweeper.usual[sector]
                root[:] = sweeper.usual[sector] * Cholesky.of(design.T @ design, precision).inverse_root()

    def _refit(self, moments: Array) -> Array:
        """Coefficients (columns, states, sectors) from right-hand sides of that shape."""
        mine = moments[:, :, self.sectors].transpose(2, 1, 0)
        with self.sweeper.shared(moments.shape[2]):
            solved = [right @ root @ root.T for right, root in zip(mine, self.roots, strict=True)]
        return self.sweeper.world.concatenate(np.reshape(solved, mine.shape)).transpose(2, 1, 0)

    def step(self, sweep: Sweep, horizon: float, cross: Ahead | None) -> tuple[Array, float]:
        sweeper = self.sweeper
        if cross is not None:
            self._ahead, self._share = cross, (1 - 1 / max(horizon, 1.0)) / self.beta
        basis, rows, world, ahead = sweeper.basis, sweeper.rows, sweeper.world, self._ahead
        shape, members = (len(basis), *rows.t.shape[1:]), np.ascontiguousarray(ahead.members.swapaxes(0, 1))
        right, current = (part[: -len(basis.levels)].reshape(shape) for part in (sweep.right, sweep.coefficients))

        def pulled(columns: Array) -> Array:
            """The weighted change of today's slopes at all the states."""
            with sweeper.shared():
                later = without_level(basis, columns).slopes(members, ahead.factors)
                today = (ahead.pull @ later.reshape(len(later), -1, 1)).reshape(later.shape)
                weighted = self._share * today * rows.weights
            return world.concatenate(weighted).ravel()

        def refitted(weighted: Array) -> Array:
            with sweeper.shared():
                moments = rows.slope_moments(weighted.reshape(-1, *shape[1:])[sweeper.share] / rows.weights)
            return self._refit(world.sum(moments))

        plain = self._refit(right - self.precision * current)
        first = pulled(plain)
        operator = LinearOperator((len(first),) * 2, lambda v: v - pulled(refitted(v)), dtype=float)
        found = gmres(operator, first, rtol=GMRES_TOLERANCE, restart=GMRES_STEPS, maxiter=1)[0]
        change, discount = without_level(basis, plain + refitted(found)), self._share * ahead.discount
        with sweeper.shared():
            moved = change.integral(rows.t, rows.shared) - discount * change.integral(ahead.t, ahead.shared)
        matrix = world.sum(rows.levels.T @ (rows.levels - discount[:, None] * ahead.levels))
        level = np.linalg.lstsq(matrix, sweep.right[-len(basis.levels) :] - world.sum(moved @ rows.levels))[0]
        step = min(horizon, 1.0) * with_level(change, level).coefficients
        size = np.sqrt(abs(sweeper.times_gram(step[None])[0] @ step) / sweep.size)
        return world.broadcast((step, float(size)))

    def uncertainty(self, draws: int, left_out: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The draws are those of one refit. The value is fitted to no data of its own, so none can be left out."""
        basis, world = self.sweeper.basis, self.sweeper.world
        normal = rng.standard_normal((basis.sectors, len(basis), len(basis.lifting.axes) * draws))
        with self.sweeper.shared(basis.sectors):
            errors = self.roots @ (self.noise * normal[self.sectors])
        errors = world.concatenate(errors).reshape(basis.sectors, len(basis), -1, draws).transpose(1, 2, 0, 3).copy()
        own = np.flatnonzero(basis.other >= 0)
        errors[own, :, basis.other[own]] = 0
        return np.vstack([errors.reshape(-1, draws), np.zeros((len(basis.levels), draws))]), np.full(1, np.nan)
