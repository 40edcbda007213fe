"""How an error in tomorrow's marginal value passes back to today's, through the maximisation.

With r the gradient of the Bellman residual TV - V, the error e of the marginal value obeys, to first order,

    e(x) = r(x) + beta E[(dx'/dx)' e(x')].
"""

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Array, States, stack
from asvfi.value.function import ValueFunction


class Linearised:
    """The exact `choice` at some states, the `residual` of its gradient, and how errors pass back through it."""

    def __init__(
        self,
        bellman: Bellman,
        ahead: ValueFunction,
        states: States,
        start: Choice,
        shocks: dict[str, Array],
        own: Array,
        push: Array | None = None,
    ) -> None:
        """`ahead` is tomorrow's value, and `own` the fit's gradient at the states. The `shocks` follow them.

        A `push` moves the choice about which all is linearised, and is taken out of the residual again.
        """
        model = bellman.model
        choice, self._response = bellman.responding(ahead, states, start, push, persist=False)
        self.choice, self._count = choice, len(model.unknowns)
        with np.errstate(all="ignore"):
            pushed = 0.0 if push is None else self._response.transposed(push)
            self.residual = np.nan_to_num(choice.gradient - own - pushed)
            jets = model.transition_jets(model.named(states, choice.controls, shocks=shocks))
        slopes = np.stack([stack(jet.slopes, len(states), model.sectors) for jet in jets], axis=1)
        slopes *= model.discount(states)[:, None, None, None]
        self._slopes = np.where(choice.solved[:, None, None, None], slopes, 0)

    def back(self, rows: slice, error: Array) -> tuple[Array, Array]:
        """An error in next period's marginal value, as one in the slopes by the unknowns and in this period's."""
        push, rest = np.split(np.einsum("nsvd,nsd->nvd", self._slopes[rows], error), [self._count], axis=1)
        return push, rest + self._response[rows].transposed(push)
