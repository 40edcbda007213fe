"""Quadrature over independent standard normal shocks, and next period's states on its nodes."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import Field
from asvfi.value.chebyshev import Axis

FEW_SHOCKS = 3


@dataclass(frozen=True)
class Rule:
    """Nodes (nodes, shocks) and weights (nodes,)."""

    nodes: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.weights)


def normal_rule(shocks: int, order: int) -> Rule:
    """Gauss-Hermite with `order` nodes a shock for one or two shocks, and then monomial rules of degree 5 and 3."""
    if shocks <= 2 or order == 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        index = np.array(list(product(range(order), repeat=shocks)), int)
        return Rule(nodes[index], (weights / weights.sum())[index].prod(axis=1))
    unit = np.eye(shocks)
    axes = np.vstack([unit, -unit])
    if shocks > 6:
        return Rule(np.sqrt(shocks) * axes, np.full(2 * shocks, 1 / (2 * shocks)))
    both = [a * unit[i] + b * unit[j] for i, j in combinations(range(shocks), 2) for a in (1, -1) for b in (1, -1)]
    centre, single = 1 + (shocks**2 - 7 * shocks) / 18, (4 - shocks) / 18
    weights = np.repeat([centre, single, 1 / 36], [1, len(axes), len(both)])
    return Rule(np.sqrt(3) * np.vstack([np.zeros(shocks), axes, both]), weights)


@dataclass(frozen=True)
class Quadrature:
    """An outer rule for the common shocks, and an inner one that each sector applies to its own.

    `shocks` holds each shock's values, broadcasting to (outer, inner, sectors).
    """

    outer: Rule
    inner: Rule
    shocks: dict[str, Array]

    @staticmethod
    def of(model: Equations, order: int) -> "Quadrature":
        """A few coupled sectors are far from the law of large numbers, so there the outer rule takes all shocks."""
        own, common, sectors = len(model.shocks), len(model.common_shocks), model.sectors
        if sectors > 1 and len(model.inequality) and 0 < own * sectors <= FEW_SHOCKS:
            outer, inner = normal_rule(common + own * sectors, order), normal_rule(0, order)
            values = outer.nodes[:, common:].reshape(len(outer), own, 1, sectors).swapaxes(0, 1)
        else:
            outer, inner = normal_rule(common, order), normal_rule(own, order)
            values = inner.nodes.T[:, :, None]
        shocks = {name: outer.nodes[:, place, None, None] for place, name in enumerate(model.common_shocks)}
        return Quadrature(outer, inner, shocks | dict(zip(model.shocks, values, strict=True)))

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


def nodes_needed(model: Equations, axes: list[Axis], probe: States, kinked: bool) -> int:
    """Gauss-Hermite nodes a shock, from how far one standard deviation moves a state along its axis."""
    controls, reach = model.guess(probe), 0.0
    still = model.advance(probe, controls).columns()
    for name in model.shocks + model.common_shocks:
        moved = model.advance(probe, controls, {name: np.ones((1, 1))}).columns()
        for axis, before, after in zip(axes, still, moved, strict=True):
            reach = max(reach, np.max(np.abs(after - before) * axis.locate(before).slope))
    nodes = 3 if reach < 0.08 else 5 if reach < 0.25 else 7
    lone = model.sectors * len(model.shocks + model.common_shocks) == 1
    return 3 * nodes if kinked and lone and nodes > 3 else nodes  # a kink needs more, and here they cost little


def on_nodes(field: Field) -> bool:
    """Whether a field differs between the nodes."""
    return max(np.shape(field)[-3:-1], default=1) > 1


def draw_shocks(model: Equations, points: int, rng: np.random.Generator) -> dict[str, Array]:
    """One draw of every shock for each point."""
    own = {name: rng.standard_normal((points, model.sectors)) for name in model.shocks}
    return own | {name: rng.standard_normal((points, 1)) for name in model.common_shocks}
