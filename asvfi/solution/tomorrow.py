"""Next period's shocks as nodes and weights for the whole economy, for the expectation of any expression."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from asvfi.bellman.operator import Bellman
from asvfi.bellman.quadrature import Quadrature, Rungs
from asvfi.models.equations import Array
from asvfi.solver.nodes import MOST_JOINT_SHOCKS, checking_rungs

PAIRS = 32
"""Antithetic pairs of own shocks, where so many sectors interact that no rule over all their shocks is affordable."""
LEAST_RUNG = 2


@dataclass(frozen=True)
class Tomorrow:
    """Each shock is (nodes, sectors or 1)."""

    shocks: dict[str, Array]
    weights: Array

    @staticmethod
    def of(bellman: Bellman, together: bool) -> "Tomorrow":
        """Unless the sectors' own shocks matter `together`, all sectors can be at the same node."""
        model, finer = bellman.model, checking_rungs(bellman)
        own = len(model.shocks) * model.sectors * (together and model.sectors > 1)
        rungs = Rungs(max(finer.outer, LEAST_RUNG), max(finer.inner, LEAST_RUNG), 0 < own <= MOST_JOINT_SHOCKS)
        rule = Quadrature.of(model, rungs)
        shocks, inner = dict(rule.shocks), rule.inner.weights
        if own > MOST_JOINT_SHOCKS:
            nodes, inner = _balanced(own).reshape(2 * PAIRS, -1, model.sectors), np.full(2 * PAIRS, 0.5 / PAIRS)
            shocks |= dict(zip(model.shocks, nodes.swapaxes(0, 1), strict=True))
        weights = np.outer(rule.outer.weights, inner)
        widths = dict.fromkeys(model.shocks, model.sectors) | dict.fromkeys(model.common_shocks, 1)
        flat = {name: np.broadcast_to(shocks[name], (*weights.shape, n)).reshape(-1, n) for name, n in widths.items()}
        return Tomorrow(flat, weights.ravel())


def _balanced(count: int) -> Array:
    """Draws (2 * PAIRS, count) with no odd moments and unit variances, and as uncorrelated as their number allows."""
    strata = np.tile(ndtri((np.arange(PAIRS) + 0.5) / PAIRS), (count, 1))
    rng = np.random.default_rng(6000)
    left, _, right = np.linalg.svd(rng.permuted(strata, axis=1).T * rng.choice([-1, 1], (PAIRS, count)), False)
    half = left @ right
    return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
