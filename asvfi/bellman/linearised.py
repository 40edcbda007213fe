"""How an error in tomorrow's marginal value passes back to today's, through the maximisation.

With r the gradient of the Bellman residual TV - V, the error e of the marginal value obeys, to first order,

    e(x) = r(x) + beta E[(dx'/dx)' e(x')].
"""

import numpy as np

from asvfi.bellman.lagrangian import border_rows
from asvfi.bellman.newton import Response
from asvfi.bellman.operator import Bellman, Choice
from asvfi.models.equations import Array, States, stack
from asvfi.value.function import ValueFunction

HELD_NUMBERS = 4_000_000


def states_held(bellman: Bellman, fitted: ValueFunction) -> int:
    """How many states may be linearised at once."""
    model, own = bellman.model, len(bellman.model.states)
    numbers = model.sectors * (len(model.unknowns) + own) * (1 + border_rows(model, fitted, bellman.rule) + own)
    return HELD_NUMBERS // numbers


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
        steps = [
            bellman.step(ahead, states[part], start[part], True, None if push is None else push[part], persist=False)
            for part in bellman.batches(ahead, len(states))
        ]
        self.choice = choice = Choice.join([step[0] for step in steps])
        self._response, self._count = Response.join([step[1] for step in steps]), len(model.unknowns)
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
