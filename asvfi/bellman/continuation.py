"""The expected value of next period's state, with its derivatives, in O(sectors).

Given the common shocks, the lifted coordinates y' are means of independent terms. Their expectation is exact by
quadrature within each sector. What is left of their spread is of order 1/sectors, and enters to second order:

    E G(y') = G(E y') + tr(Hessian(G) Cov(y')) / 2 + O(sigma^4 / sectors^2).

G is linear across the features, so two sigma points a feature give the trace and its derivative by E y'. Its
derivative by the covariance shifts each sector's marginal value across the nodes.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from asvfi.bellman.quadrature import Quadrature
from asvfi.models.equations import Array
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Lifted


@dataclass(frozen=True)
class Continuation:
    """E V (points,), and its derivatives by each sector's next states.

    `marginal[s]` and `curvature[s][t]` are (points, outer, inner, sectors), to be averaged over the nodes. Sectors
    also interact through `border[s]` (points, 2 * features, sectors): with halves h and e, the Hessian holds
    (h'e + e'h) / sectors.
    """

    value: Array
    marginal: list[Array]
    curvature: list[list[Array]]
    border: list[Array]


def expect(fitted: ValueFunction, own: list[Array], shared: Array, rule: Quadrature) -> Continuation:
    """For next states on the nodes: `own[s]` is (points, outer, inner, sectors), `shared` (points * outer, shared)."""
    basis = fitted.basis
    lifting, dimension, count = basis.lifting, basis.leading, len(own)
    cloud = Lifted(lifting, own, rule.inner.weights, len(rule.outer))
    points, outer, inner, sectors = cloud.shape
    if not basis.link.axes:  # V is a sum over the sectors
        values, marginal, curvature = cloud.one_series(fitted.additive)
        return Continuation(
            rule.mean(values).sum(axis=1), marginal, curvature, [np.zeros((points, 0, sectors))] * count
        )
    lifted = cloud.coordinates().reshape(points * outer, -1)
    link = fitted.link(lifted, shared)
    value, series = link.value, link.gradient

    risk: list[Array] = []
    border = [np.zeros((points, 0, sectors))] * count
    if dimension:
        both = np.concatenate(
            [np.broadcast_to(basis.directions[:dimension], link.partners.shape), link.partners], axis=1
        )
        rows = cloud.sum_series(lifting.differentiate(both, count).reshape(points, outer, -1, len(lifting)))
        slopes = [rows[:, :, axis::count] for axis in range(count)]
        weights = [np.broadcast_to(at.slope * rule.inner.weights[:, None], cloud.shape) for at in cloud.where]
        mean = [np.einsum("ncrqd,ncqd->ncrd", slope, weight) for slope, weight in zip(slopes, weights, strict=True)]
        border = [np.einsum("ncrd,c->nrd", part, rule.outer.weights) if outer > 1 else part[:, 0] for part in mean]
        if inner > 1 and rule.spread:
            covariance, risk = _own_shocks(cloud, own, rule, slopes, mean)
            more_value, more_series = _sigma_points(fitted, lifted, shared, covariance[:, : count + 1], value, series)
            value, series = value + more_value, series + more_series

    marginal, curvature = cloud.jets(series.reshape(points, outer, -1))
    for axis, part in enumerate(risk):
        marginal[axis] += part
    return Continuation(sectors * value.reshape(points, outer) @ rule.outer.weights, marginal, curvature, border)


def _own_shocks(
    cloud: Lifted, own: list[Array], rule: Quadrature, slopes: list[Array], mean: list[Array]
) -> tuple[Array, list[Array]]:
    """Cov(z', y') as (points * outer, features, members), and its derivative's part in each state's marginal value."""
    points, outer, _, sectors = cloud.shape
    dimension = mean[0].shape[2] // 2
    shocked = [axis for axis, state in enumerate(own) if state.shape[2] > 1]
    covariance = np.zeros((dimension, points, outer, len(cloud.lifting)))
    risk = [np.zeros(cloud.shape) for _ in own]
    for nodes in rule.inner.nodes.T:
        exposure = {axis: ((nodes * rule.inner.weights / sectors) @ own[axis])[:, :, None] for axis in shocked}
        if not exposure:
            continue
        response = reduce(np.add, [mean[axis] * exposure[axis] for axis in shocked])
        for axis in shocked:
            scaled = cloud.where[axis].slope * exposure[axis]
            fields = [scaled * response[:, :, feature, None] for feature in range(dimension)]
            covariance += cloud.average_slope(cloud.average(fields), axis)
        partner = np.roll(response, dimension, axis=2)
        for axis, slope in enumerate(slopes):
            risk[axis] += np.einsum("ncrqd,ncrd->ncqd", slope, partner) * (cloud.where[axis].slope * nodes[:, None])
    return sectors * covariance.reshape(dimension, points * outer, -1).swapaxes(0, 1), risk


def _sigma_points(
    fitted: ValueFunction, lifted: Array, shared: Array, covariance: Array, value: Array, series: Array
) -> tuple[Array, Array]:
    """What the spread of y' adds to G and to its gradient."""
    points, dimension, members = covariance.shape
    among = covariance @ fitted.basis.directions[:dimension].T
    finite = np.isfinite(among).all(axis=(1, 2), keepdims=True)
    spread, rotation = np.linalg.eigh(np.where(finite, among, 0.0))
    spread = np.abs(spread) + 1e-10 * np.abs(spread[:, -1:]) + 1e-300
    shift = np.sqrt(3 / spread)[:, :, None] * (rotation.swapaxes(1, 2) @ covariance)
    moved = lifted[:, None] + np.concatenate([shift, -shift], axis=1)
    link = fitted.link(moved.reshape(-1, members), np.repeat(shared, 2 * dimension, axis=0), second=False)
    return (
        (link.value.reshape(points, -1) - value[:, None]).sum(axis=1) / 6,
        (link.gradient.reshape(points, -1, members) - series[:, None]).sum(axis=1) / 6,
    )
