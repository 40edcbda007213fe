"""The expected value of next period's state, with its derivatives, in O(sectors).

Given the common shocks, the lifted coordinates y' are means of independent terms. Their expectation is exact by
quadrature within each sector. What is left of their spread is of order 1/sectors, and enters to second order:

    E G(y') = G(E y') + tr(Hessian(G) Cov(y')) / 2 + O(sigma^4 / sectors^2).

G is linear across the features, so two sigma points a feature give the trace and its derivative by E y'. Its
derivative by the covariance shifts each sector's marginal value across the nodes. Under Epstein-Zin
preferences, the spread along G's own gradient costs a risk premium, to the same order.
"""

from dataclasses import dataclass

import numpy as np

from asvfi.bellman.quadrature import Quadrature
from asvfi.bellman.risk import Preferences
from asvfi.models.equations import Array
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Lifted
from asvfi.value.terminal import Terminal


@dataclass(frozen=True)
class Continuation:
    """E V at each outer node, (points, outer), and its derivatives by each sector's next states.

    `marginal[s]` and `curvature[s][t]` are (points, outer, inner, sectors), to be averaged over the nodes. Sectors
    also interact through `border[s]` (points, 2 * features, sectors): with halves h and e, the Hessian holds
    (h'e + e'h) / sectors.
    """

    value: Array
    marginal: list[Array]
    curvature: list[list[Array]]
    border: list[Array]


def expect(
    fitted: ValueFunction, own: list[Array], shared: Array, rule: Quadrature, preferences: Preferences | None = None
) -> Continuation:
    """For next states on the nodes: `own[s]` is (points, outer, inner, sectors), `shared` (points * outer, shared)."""
    if isinstance(fitted, Terminal):
        values, marginal, curvature = fitted.on_nodes(own, shared, len(rule.inner))
        nothing = np.zeros((len(values), 0, values.shape[3]))
        return Continuation(rule.inner_mean(values).sum(axis=2), marginal, curvature, [nothing] * len(own))
    basis = fitted.basis
    lifting, dimension, count = basis.lifting, basis.leading, len(own)
    cloud = Lifted(lifting, own, rule.inner_weights, len(rule.outer))
    points, outer, inner, sectors = cloud.shape
    if not basis.link.axes:  # V is a sum over the sectors
        values, marginal, curvature = cloud.one_series(fitted.additive)
        return Continuation(
            rule.inner_mean(values).sum(axis=2), marginal, curvature, [np.zeros((points, 0, sectors))] * count
        )
    lifted = cloud.coordinates().reshape(points * outer, -1)
    link = fitted.link(lifted, shared)
    value, series = link.value, link.gradient

    risk: list[Array] = []
    border = [np.zeros((points, 0, sectors))] * count
    if dimension:
        sides = [np.broadcast_to(basis.directions[:dimension], link.partners.shape), link.partners]
        spread = inner > 1 and rule.spread
        if spread and preferences:
            aversion, rise = (
                part.reshape(-1, 1) for part in preferences.curvature(sectors * value.reshape(points, -1))
            )
            more = series, sectors * aversion / 2 * series
            sides = [np.concatenate([side, row[:, None]], axis=1) for side, row in zip(sides, more, strict=True)]
        both = np.concatenate(sides, axis=1).reshape(points, outer, -1, len(lifting))
        rows = cloud.sum_series(lifting.differentiate(both, count).reshape(points, outer, -1, len(lifting)))
        slopes = [rows[:, :, axis::count] for axis in range(count)]
        weights = [
            np.broadcast_to(at.slope * rule.inner_weights * rule.outer_weights[:, :, None, None], cloud.shape)
            for at in cloud.where
        ]
        border = [np.einsum("ncrqd,ncqd->nrd", slope, weight) for slope, weight in zip(slopes, weights, strict=True)]
        if spread:
            covariance, risk = _own_shocks(cloud, both, slopes, rule.population)
            more_value, more_series = _sigma_points(
                fitted, lifted, shared, covariance[:, :dimension][:, : count + 1], value, series
            )
            if preferences:
                along, (features, partners) = covariance[:, -1, :, None], (side[:, :-1] for side in sides)
                variance = series[:, None] @ along
                bent = features.swapaxes(1, 2) @ (partners @ along) + partners.swapaxes(1, 2) @ (features @ along)
                more_value += sectors * aversion[:, 0] / 2 * variance[:, 0, 0]
                more_series += sectors * (aversion * bent[:, :, 0] + sectors * rise / 2 * variance[:, 0] * series)
                border = [np.delete(part, [dimension, 2 * dimension + 1], axis=1) for part in border]
            value, series = value + more_value, series + more_series

    marginal, curvature = cloud.jets(series.reshape(points, outer, -1))
    for axis, part in enumerate(risk):
        marginal[axis] += part
    return Continuation(sectors * value.reshape(points, outer), marginal, curvature, border)


def _own_shocks(cloud: Lifted, both: Array, slopes: list[Array], population: int) -> tuple[Array, list[Array]]:
    """Cov(z', y') as (points * outer, features, members), and its derivative's part in each state's marginal value.

    `both` (points, outer, rows, members) are the features and then their partners, with these `slopes` by each t.
    """
    points, outer = cloud.shape[:2]
    dimension, deviations = both.shape[2] // 2, cloud.sum_series(both / population)
    beyond = {axis: at.beyond for axis, at in enumerate(cloud.where) if at.beyond is not None}
    for axis, step in beyond.items():
        deviations += slopes[axis] * (step / population)[:, :, None]
    deviations -= np.einsum("ncrqd,ncqd->ncrd", deviations, np.broadcast_to(cloud.weights, cloud.shape))[:, :, :, None]
    features = list(deviations[:, :, :dimension].transpose(2, 0, 1, 3, 4))
    covariance = cloud.average(features)
    for axis, step in beyond.items():
        covariance += cloud.average_slope(cloud.average([feature * step for feature in features]), axis)
    halves = (points, outer, 2, dimension, *cloud.shape[2:])
    partner = deviations.reshape(halves)[:, :, ::-1]
    risk = [
        np.einsum("nchrqd,nchrqd->ncqd", slope.reshape(halves), partner) * at.slope
        for slope, at in zip(slopes, cloud.where, strict=True)
    ]
    return covariance.reshape(dimension, points * outer, -1).swapaxes(0, 1), risk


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
