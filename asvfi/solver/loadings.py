"""How the value function differs between sectors: the principal components of their marginal values.

Polynomials in the sectors' traits span those differences, but most of them matter little, and a trait may not matter
at all. So they are rotated to the few patterns that the last value function shows, and that its residual calls for.
"""

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Equations, States
from asvfi.solver.fitting import Sample
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Loadings, trait_loadings
from asvfi.value.marginals import SectorValue
from asvfi.value.prior import POWER, SMALLEST_NOISE
from asvfi.value.regression import widths

PROBED_STATES = 256
RESIDUAL_GAIN = 3.0
"""A residual adds up over the periods to an error about this many times as large."""
COST_SHARE = 0.33
"""A pattern's cost in the prior is this share of minus the log of its size. The other first rates are low too."""


def learned_loadings(model: Equations, last: ValueFunction | None, sample: Sample) -> Loadings:
    """The constant, and then the patterns by their size. Without a `last` value function, the polynomials.

    The sectors are compared at one state of the declared box, since beyond it each has data only where it goes itself.
    """
    plain = trait_loadings(model.sector_traits())
    if last is None or isinstance(last, SectorValue) or len(plain.values) == 1:
        return plain
    few, varying = sample[:PROBED_STATES], plain.values[1:]
    own, shared, points = few.states.own, few.states.shared, np.arange(len(few.values))
    inside = Box(Box.declared(model).own, []).clip(States(own, shared[:, :0])).own
    alike = np.broadcast_to(inside[points, :, points % model.sectors, None], own.shape)
    parts = [last.slopes_at(alike, own, shared), RESIDUAL_GAIN * (few.gradients - last.gradient(own, shared))]
    weights = few.weights[:, None, None] * widths(last.basis.lifting.axes)
    scores = np.concatenate([part @ varying.T * weights for part in parts]).reshape(-1, len(varying)) / model.sectors
    squares, patterns = np.linalg.eigh(scores.T @ scores / len(points))
    sizes = np.sqrt(np.clip(squares[::-1], SMALLEST_NOISE**2, 1))
    degrees = (-COST_SHARE * np.log([1, *sizes])) ** (1 / POWER)
    return Loadings(np.vstack([plain.values[0], patterns.T[::-1] @ varying]), degrees[:, None])
