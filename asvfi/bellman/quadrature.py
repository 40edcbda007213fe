"""Quadrature over independent shocks: for normal ones a ladder of ever finer rules, and discrete ones exactly."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, pairwise, product
from math import comb, prod

import numpy as np
import scipy.linalg

from asvfi.errors import InputError
from asvfi.models.breaks import WIDEST_SHOCK
from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import Field
from asvfi.models.outcomes import Process

NODES = (1, 3, 5, 7, 10, 14, 21, 31, 45, 65, 95)
"""Nodes of one shock, or of each of its pieces, on each rung."""
MOST_HERMITE = 14
"""More nodes are needed only for kinks, and are evenly spaced: Gauss-Hermite would spend them far out in the tails."""
TENSOR_SHOCKS = 2
"""Up to this many shocks take a product rule, and more take Smolyak's sparse grid."""
JOINT_SHOCKS = 3
"""Coupled sectors with at most this many own shocks in all are far from the law of large numbers."""
JOINT_OUTCOMES = 64
"""Nor may their discrete shocks and chains have more outcomes together than this."""
MOST_OUTCOMES = 4096
"""Of the own discrete shocks and chains together, and of the common ones."""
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
        for point in product(*map(_one_shock, rungs, breaks, strict=True)):
            found[tuple(node for node, _ in point)] += factor * prod(weight for _, weight in point)
    kept = {nodes: weight for nodes, weight in found.items() if abs(weight) > _LEAST_WEIGHT}
    weights = np.array(list(kept.values()))
    return Rule(np.reshape(list(kept), (len(kept), count)), weights / weights.sum())


def _outcomes(model: Equations, names: list[str]) -> int:
    return prod(len(model.processes[name].values) for name in names if name in model.processes)


def _mixed_rule(model: Equations, names: list[str], rung: int) -> Rule:
    """The normal shocks' rule times every outcome of the others, whose nodes are the outcomes' numbers.

    The weights leave out the probabilities of chains, which depend on the state.
    """
    if (count := _outcomes(model, names)) > MOST_OUTCOMES:
        raise InputError(
            f"the discrete shocks and chains have {count:,} outcomes together; the limit is {MOST_OUTCOMES:,}"
        )
    normal = [place for place, name in enumerate(names) if name not in model.processes]
    rule = normal_rule(tuple(model.breaks[names[place]] for place in normal), rung)
    nodes, weights = np.zeros((len(rule), len(names))), rule.weights
    nodes[:, normal] = rule.nodes
    for place, process in enumerate(map(model.processes.get, names)):
        if process:
            nodes = nodes.repeat(len(process.values), axis=0)
            nodes[:, place] = np.arange(len(nodes)) % len(process.values)
            weights = np.outer(weights, np.ones(len(process.values)) if process.state else process.rows[0]).ravel()
    return Rule(nodes, weights)


def may_join(model: Equations, most: int) -> bool:
    """Whether the sectors interact, and have so few own shocks in all that one rule can take them all."""
    few = model.coupled and 0 < len(model.shocks) * model.sectors <= most
    return few and _outcomes(model, model.shocks * model.sectors) <= JOINT_OUTCOMES


@dataclass(frozen=True)
class Rungs:
    """The rungs of the outer and the inner rule. If `joint`, the outer one takes every sector's own shocks too."""

    outer: int
    inner: int
    joint: bool

    @staticmethod
    def first(model: Equations) -> Rungs:
        return Rungs(1, 1, may_join(model, JOINT_SHOCKS))


@dataclass(frozen=True)
class Quadrature:
    """An outer rule for the common shocks, and an inner one that each sector applies to its own.

    `shocks` holds each shock's values, broadcasting to (outer, inner, sectors). `chains` holds the numbers of each
    chain's, and whether the outer rule takes it. The weights broadcast to (points, outer) and (points, outer, inner,
    sectors), and under chains hold only `at` given states. Without `spread`, own shocks leave the features at their
    means. Unless it is `averse`, the rule takes the plain expectation whatever the preferences. Own shocks average out
    over a `population` of sectors.
    """

    rungs: Rungs
    outer: Rule
    inner: Rule
    shocks: dict[str, Array]
    chains: list[tuple[Process, Array, bool]]
    outer_weights: Array
    inner_weights: Array
    averse: bool
    population: int
    spread: bool = True

    def __len__(self) -> int:
        return len(self.outer) * len(self.inner)

    @staticmethod
    def of(model: Equations, rungs: Rungs) -> Quadrature:
        own, common, averse = model.shocks, model.common_shocks, model.declaration.risk is not None
        if joint := rungs.joint or (averse and model.sectors == 1):
            each = [name for name in own for _ in range(model.sectors)]
            outer, inner = _mixed_rule(model, common + each, rungs.outer), normal_rule((), 0)
            values = outer.nodes[:, len(common) :].reshape(len(outer), len(own), 1, model.sectors).swapaxes(0, 1)
        else:
            outer, inner = _mixed_rule(model, common, rungs.outer), _mixed_rule(model, own, rungs.inner)
            values = inner.nodes.T[:, :, None]
        shocks = {name: outer.nodes[:, place, None, None] for place, name in enumerate(common)}
        shocks |= zip(own, values, strict=True)
        chains = []
        for name in shocks.keys() & model.processes:
            process, numbers = model.processes[name], shocks[name].astype(int)
            shocks[name] = process.values[numbers]
            chains += [(process, numbers, joint or name in common)] * bool(process.state)
        chains.sort(key=lambda chain: str(chain[0].state))
        weights, population = (
            (outer.weights[None], inner.weights[:, None]),
            model.declaration.stands_for or model.sectors,
        )
        return Quadrature(rungs, outer, inner, shocks, chains, *weights, averse, population)

    @property
    def distorts(self) -> bool:
        """Whether the preferences weigh the outer nodes by other than their probabilities."""
        return self.averse and len(self.outer) > 1

    def at(self, model: Equations, states: States) -> Quadrature:
        """The rule with the probabilities of the chains' next values from these states."""
        if not self.chains:
            return self
        named, outer, inner = model.named(states), self.outer_weights, self.inner_weights
        for process, numbers, is_outer in self.chains:
            chances = process.rows[process.row(named)[:, None, None], numbers]
            outer, inner = (outer * chances.prod(axis=(2, 3)), inner) if is_outer else (outer, inner * chances)
        return replace(self, chains=[], outer_weights=outer, inner_weights=inner)

    def named(self, model: Equations, states: States, controls: Array) -> dict[str, Field]:
        """Values by symbol that broadcast to (points, outer, inner, sectors)."""
        values = {
            name: value if isinstance(value, float) else value[:, None, None]
            for name, value in model.named(states, controls).items()
        }
        return values | self.shocks

    def inner_mean(self, field: Array) -> Array:
        """A field on the nodes, (points, outer, inner, sectors) or part of that, as (points, outer, sectors)."""
        field = field[(None,) * (4 - field.ndim)]
        if field.shape[2] == 1:
            return field[:, :, 0]
        return self.inner.weights @ field if self.inner_weights.ndim == 2 else (self.inner_weights * field).sum(axis=2)

    def mean(self, field: Field) -> Field:
        """The expectation of a field on the nodes, which broadcasts to (points, sectors)."""
        if np.ndim(field) < 2:
            return field
        field = self.inner_mean(field)
        return (self.outer_weights[:, None] @ field if field.shape[1] > 1 else field)[:, 0]


def on_nodes(field: Field) -> bool:
    """Whether a field differs between the nodes."""
    return max(np.shape(field)[-3:-1], default=1) > 1
