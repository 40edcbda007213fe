"""Next period's shocks as nodes and weights for the whole economy, for the expectation of any expression."""

import numpy as np
from scipy.special import ndtri

from asvfi.bellman.operator import Bellman
from asvfi.bellman.quadrature import Quadrature, Rungs, may_join
from asvfi.models.equations import Array, Equations, States
from asvfi.solver.nodes import MOST_JOINT_SHOCKS, checking_rungs

PAIRS, DISCRETE_PAIRS = 32, 100
"""Antithetic pairs of own shocks, where so many sectors interact that no rule over all their shocks is affordable."""
LEAST_RUNG = 2


def _balanced(model: Equations) -> dict[str, Array]:
    """Draws (nodes, sectors) of each own shock.

    Normal ones have no odd moments and unit variances, and are as uncorrelated as their number allows. Those behind a
    discrete shock are a Latin hypercube.
    """
    pairs = DISCRETE_PAIRS if model.processes.keys() & model.shocks else PAIRS
    rng, count = np.random.default_rng(6000), len(model.shocks) * model.sectors
    left, _, right = np.linalg.svd(rng.standard_normal((pairs, count)), full_matrices=False)
    half = left @ right
    normal = np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))
    strata = ndtri((normal.argsort(axis=0).argsort(axis=0) + rng.random(count)) / len(normal))
    return {
        name: (strata if name in model.processes else normal)[:, place :: len(model.shocks)]
        for place, name in enumerate(model.shocks)
    }


class Tomorrow:
    """Unless the sectors' own shocks matter `together`, all sectors can be at the same node."""

    def __init__(self, bellman: Bellman, together: bool) -> None:
        self.model, finer = (model := bellman.model), checking_rungs(bellman)
        joint = may_join(model, MOST_JOINT_SHOCKS)
        self._rule = Quadrature.of(model, Rungs(max(finer.outer, LEAST_RUNG), max(finer.inner, LEAST_RUNG), joint))
        self._draws = _balanced(model) if together and model.sectors > 1 and model.shocks and not joint else {}
        self._shape = len(self._rule.outer), len(next(iter(self._draws.values()), self._rule.inner))

    def __len__(self) -> int:
        return self._shape[0] * self._shape[1]

    def at(self, states: States) -> tuple[dict[str, Array], Array]:
        """Each shock's values (points * nodes, sectors or 1), and the weights (points, nodes, sectors or 1)."""
        model, rule = self.model, self._rule.at(self.model, states)
        named = {name: values[:, None, None] for name, values in model.named(states).items() if name in model.chains}
        values = rule.shocks | {
            name: model.processes[name].drawn(named, draws) if name in model.processes else draws
            for name, draws in self._draws.items()
        }

        def on_nodes(field: Array) -> Array:
            return np.broadcast_to(field, (len(states), *self._shape, field.shape[-1])).reshape(
                len(states), len(self), -1
            )

        inner = 1 / self._shape[1] if self._draws else rule.inner_weights
        flat = {name: on_nodes(field).reshape(-1, field.shape[-1]) for name, field in values.items()}
        return flat, on_nodes(rule.outer_weights[:, :, None, None] * inner)
