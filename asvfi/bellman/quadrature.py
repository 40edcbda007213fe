"""Quadrature over independent standard normal shocks: a ladder of rules, each finer than the last."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, pairwise, product
from math import comb, prod

import numpy as np
import scipy.linalg

from asvfi.models.breaks import WIDEST_SHOCK
from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import Field

NODES = (1, 3, 5, 7, 10, 14, 21, 31, 45, 65, 95)
"""Nodes of one shock, or of each of its pieces, on each rung."""
MOST_HERMITE = 14
"""More nodes are needed only for kinks, and are evenly spaced: Gauss-Hermite would spend them far out in the tails."""
TENSOR_SHOCKS = 2
"""Up to this many shocks take a product rule, and more take Smolyak's sparse grid."""
JOINT_SHOCKS = 3
"""Coupled sectors with at most this many own shocks in all are far from the law of large numbers."""
_LEAST_WEIGHT = 1e-14
_FINE_GRID = 400


@dataclass(frozen=True)
class Rule:
    """Nodes (nodes, shocks) and weights (nodes,)."""

    nodes: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)


def _gauss(count: int, low: float, high: float) -> tuple[Array, Array]:
    """The Gauss rule of the normal density on an interval, by Lanczos's method and Golub and Welsch's."""
    x, weights = np.polynomial.legendre.leggauss(_FINE_GRID)
    x = low + (high - low) * (x + 1) / 2
    weights = weights * (high - low) / 2 * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi)
    vectors = np.sqrt(weights / weights.sum())[None]
    for _ in range(count - 1):
        new = x * vectors[-1]
        for _ in range(2):
            new = new - vectors @ new @ vectors
        vectors = np.vstack([vectors, new / np.linalg.norm(new)])
    nodes, rotation = scipy.linalg.eigh(vectors * x @ vectors.T)
    return nodes, weights.sum() * rotation[0] ** 2


@cache
def _one_shock(rung: int, breaks: tuple[float, ...]) -> list[tuple[float, float]]:
    if breaks:
        pieces = [_gauss(NODES[rung], *ends) for ends in pairwise((-WIDEST_SHOCK, *breaks, WIDEST_SHOCK))]
        nodes, weights = np.concatenate(pieces, axis=1)
    elif NODES[rung] > MOST_HERMITE:
        nodes = np.linspace(-1, 1, NODES[rung]) * (WIDEST_SHOCK / 2 + np.sqrt(NODES[rung]) / 4)
        weights = np.exp(-(nodes**2) / 2)
    else:
        nodes, weights = np.polynomial.hermite_e.hermegauss(NODES[rung])
    return list(zip(nodes.tolist(), (weights / weights.sum()).tolist(), strict=True))


@cache
def normal_rule(breaks: tuple[tuple[float, ...], ...], rung: int) -> Rule:
    """For shocks with these `breaks`. Rung 0 is the mean of each piece."""
    count = len(breaks)
    grids = [(1, (rung,) * count)]
    if count > TENSOR_SHOCKS:
        grids = [
            ((-1) ** below * comb(count - 1, below), tuple(raised.count(shock) for shock in range(count)))
            for below in range(min(rung, count - 1) + 1)
            for raised in combinations_with_replacement(range(count), rung - below)
        ]
    found: dict[tuple[float, ...], float] = defaultdict(float)
    for factor, rungs in grids:
        for point in product(*map(_one_shock, rungs, breaks)):
            found[tuple(node for node, _ in point)] += factor * prod(weight for _, weight in point)
    kept = {nodes: weight for nodes, weight in found.items() if abs(weight) > _LEAST_WEIGHT}
    weights = np.array(list(kept.values()))
    return Rule(np.reshape(list(kept), (len(kept), count)), weights / weights.sum())


@dataclass(frozen=True)
class Rungs:
    """The rungs of the outer and the inner rule. If `joint`, the outer one takes every sector's own shocks too."""

    outer: int
    inner: int
    joint: bool

    @staticmethod
    def first(model: Equations) -> "Rungs":
        coupled = model.sectors > 1 and len(model.inequality) > 0
        return Rungs(1, 1, coupled and 0 < len(model.shocks) * model.sectors <= JOINT_SHOCKS)


@dataclass(frozen=True)
class Quadrature:
    """An outer rule for the common shocks, and an inner one that each sector applies to its own.

    `shocks` holds each shock's values, broadcasting to (outer, inner, sectors). Without `spread`, own shocks
    leave the features at their means.
    """

    rungs: Rungs
    outer: Rule
    inner: Rule
    shocks: dict[str, Array]
    spread: bool = True

    def __len__(self) -> int:
        return len(self.outer) * len(self.inner)

    @staticmethod
    def of(model: Equations, rungs: Rungs) -> "Quadrature":
        own, common = (tuple(model.breaks[name] for name in names) for names in (model.shocks, model.common_shocks))
        if rungs.joint:
            each = tuple(breaks for breaks in own for _ in range(model.sectors))
            outer, inner = normal_rule(common + each, rungs.outer), normal_rule((), 0)
            values = outer.nodes[:, len(common) :].reshape(len(outer), len(own), 1, model.sectors).swapaxes(0, 1)
        else:
            outer, inner = normal_rule(common, rungs.outer), normal_rule(own, rungs.inner)
            values = inner.nodes.T[:, :, None]
        shocks = {name: outer.nodes[:, place, None, None] for place, name in enumerate(model.common_shocks)}
        return Quadrature(rungs, outer, inner, shocks | dict(zip(model.shocks, values, strict=True)))

    def named(self, model: Equations, states: States, controls: Array) -> dict[str, Field]:
        """Values by symbol that broadcast to (points, outer, inner, sectors)."""
        values = {
            name: value if isinstance(value, float) else value[:, None, None]
            for name, value in model.named(states, controls).items()
        }
        return values | self.shocks

    def mean(self, field: Field) -> Field:
        """The expectation of a field on the nodes, which broadcasts to (points, sectors)."""
        if np.ndim(field) < 2:
            return field
        field = field[(None,) * (4 - field.ndim)]
        field = self.inner.weights @ field if field.shape[2] > 1 else field[:, :, 0]
        return self.outer.weights @ field if field.shape[1] > 1 else field[:, 0]


def on_nodes(field: Field) -> bool:
    """Whether a field differs between the nodes."""
    return max(np.shape(field)[-3:-1], default=1) > 1
