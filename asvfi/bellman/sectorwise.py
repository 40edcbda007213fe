"""The continuation under a `SectorValue`, whose Hessian across the sectors is dense.

Given the common shocks, a sector's marginal value is exact over its own nodes. The features' spread enters to second
order: through its covariance with the sector's own shocks, and through two sigma points for each feature.
"""

import numpy as np

from asvfi.bellman.continuation import Continuation
from asvfi.bellman.quadrature import Quadrature
from asvfi.models.equations import Array
from asvfi.value.marginals import SectorValue, coordinate

_TINY = 1e-150


class NextTables:
    """A basis at next states on the nodes, as `expect` takes them. Its rows run over the points and the outer nodes.

    `members` and their `slopes` are (members, rows, inner, sectors), and `t` (rows, states, inner, sectors).
    """

    def __init__(self, fitted: SectorValue, own: list[Array], shared: Array, rule: Quadrature) -> None:
        basis = fitted.basis
        shape = (len(own[0]), len(rule.outer), len(rule.inner), basis.sectors)
        self.weights = rule.inner.weights
        self.t, self.pace, self.bend = np.empty((3, shape[0] * shape[1], len(own), *shape[2:]))
        for place, (axis, values) in enumerate(zip(basis.lifting.axes, own, strict=True)):
            at = axis.locate(values)
            for target, part in ((self.t, coordinate(at)), (self.pace, at.slope), (self.bend, at.curvature)):
                target[:, place] = np.broadcast_to(part, shape).reshape(-1, *shape[2:])
        self.members, self.slopes = basis.members_at(list(self.t.swapaxes(0, 1)), slopes=True)
        self.means = self.weights @ self.members
        features = basis.features_at(self.means)
        link, self.link_slopes = basis.link_at(features, shared)
        self.deviations = None
        if len(rule.inner) > 1 and rule.spread and basis.dimension:
            self.deviations = self.along(basis.by_member, self.members - self.means[:, :, None])
            covariance = np.einsum("naqd,nbqd->nab", self.deviations * self.weights[:, None], self.deviations)
            spread, rotation = np.linalg.eigh(np.nan_to_num(covariance, posinf=0, neginf=0))
            shift = np.sqrt(3 * np.abs(spread))[:, :, None] * rotation.swapaxes(1, 2)
            moved = (features[:, None] + np.hstack([shift, -shift])).reshape(-1, basis.dimension)
            around = basis.link_at(moved, shared.repeat(2 * basis.dimension, axis=0), slopes=False)[0]
            link = link + (around.reshape(*link.shape, -1) - link[:, :, None]).sum(axis=2) / 6
        self.factors = basis.with_partners(link, self.means)

    @staticmethod
    def along(directions: Array, members: Array) -> Array:
        """Directions (features, members, sectors) times (members, rows, inner, sectors), by sector."""
        count, rows, inner, sectors = members.shape
        found = directions.transpose(2, 0, 1) @ members.reshape(count, -1, sectors).transpose(2, 0, 1)
        return found.reshape(sectors, -1, rows, inner).transpose(2, 1, 3, 0)


def expect_by_sector(fitted: SectorValue, own: list[Array], shared: Array, rule: Quadrature) -> Continuation:
    basis, ahead, points = fitted.basis, NextTables(fitted, own, shared, rule), len(own[0])
    rows, count, inner, sectors = ahead.t.shape
    series, controlled = fitted.series(ahead.factors), basis.controlled
    used = len(series)
    slopes, *bends = (np.einsum("fnsd,fnqd->nsqd", series, part[:used]) for part in (ahead.members, *ahead.slopes))
    by_feature = fitted.series(np.reshape(ahead.link_slopes, (basis.dimension, len(basis.link), rows)).swapaxes(1, 2))
    by_feature = np.einsum("frnsd,fnd->nsdr", by_feature, ahead.means[:used])
    if ahead.deviations is not None:
        slopes += np.einsum("nsdr,nrqd->nsqd", by_feature, ahead.deviations)
    middle = ahead.weights @ ahead.t
    value = (
        fitted.integral(middle, shared)
        + (ahead.weights @ (slopes * (ahead.t - middle[:, :, None]))).sum(axis=(1, 2)) / 2
    )

    def on_nodes(field: Array) -> Array:
        return field.reshape(points, -1, inner, sectors)

    marginal = [on_nodes(slopes[:, s] * ahead.pace[:, s]) for s in range(count)]
    curvature = [
        [on_nodes(bends[s][:, t] * ahead.pace[:, s] * ahead.pace[:, t]) for t in range(count)] for s in range(count)
    ]
    for s in range(count):
        curvature[s][s] += on_nodes(slopes[:, s] * ahead.bend[:, s])

    def mean(field: Array, axis: int = 0) -> Array:
        """Over the outer nodes, which the `axis` of the rows holds."""
        split = field.reshape(*field.shape[:axis], points, len(rule.outer), *field.shape[axis + 1 :])
        return np.einsum(
            split,
            [*range(split.ndim)],
            np.broadcast_to(rule.outer_weights, (points, len(rule.outer))),
            [axis, axis + 1],
            [n for n in range(split.ndim) if n != axis + 1],
        )

    pace = mean(ahead.weights @ ahead.pace)[:, controlled, :, None]
    by_partner = fitted.by_partner(mean(ahead.means, 1))
    by_feature = mean(by_feature[:, controlled]).reshape(points, basis.leading, basis.dimension)
    hessian = []
    for s in range(count):
        moves = mean(ahead.weights @ (ahead.slopes[s] * ahead.pace[:, s]), 1)
        through = by_feature @ np.einsum("rfd,fnd->nrd", basis.by_member, moves)
        direct = np.einsum("ncjbl,bnl->ncjl", by_partner, moves[1 : 1 + basis.partners])
        hessian.append(((direct + through.reshape(direct.shape)) * pace).reshape(points, -1, sectors))
    size = np.sqrt(mean(np.square(ahead.weights @ slopes).sum(axis=1)))[:, None] * pace[..., 0]
    return Continuation(
        value.reshape(points, -1), marginal, curvature, _border(hessian, controlled, size.reshape(points, -1))
    )


def _border(hessian: list[Array], controlled: list[int], size: Array) -> list[Array]:
    """From the controlled marginal values' derivatives by each state, (points, rows, sectors), and their `size`.

    An entry between two controlled states has two estimates, and that from the smaller marginal value is the finer.
    """
    rows, sectors = hessian[0].shape[1:]
    units = np.zeros((len(hessian), rows, sectors))
    if controlled:
        among, variances = np.concatenate([hessian[s] for s in controlled], axis=2), size**2 + _TINY
        among *= variances[:, None] / (variances[:, None] + variances[:, :, None])
        among = (among + among.swapaxes(1, 2)) / 2
        for s, part, unit in zip(
            controlled,
            np.split(among, len(controlled), axis=2),
            np.split(np.eye(rows), len(controlled), axis=1),
            strict=True,
        ):
            hessian[s], units[s] = part, unit
    return [
        np.hstack([np.broadcast_to(unit, part.shape), sectors * part])
        for unit, part in zip(units, hessian, strict=True)
    ]
