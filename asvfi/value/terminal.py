"""The value after the last period of a horizon, from the declaration itself."""

import numpy as np

from asvfi.models.block import Aggregates
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.expressions import Field
from asvfi.value.axis import Axis
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Lifting


class Terminal(ValueFunction):
    """The sum over the sectors of the model's `terminal`. Its basis is empty but for the `axes` of the own states.

    The Bellman step can take it as it is if it is `exact`, which means that it holds no aggregate. Else it takes a fit.
    """

    def __init__(self, model: Equations, axes: list[Axis]) -> None:
        constant = np.zeros((1, 1 + len(axes)), int)
        lifting = Lifting(axes, np.ones((1, model.sectors)), constant)
        super().__init__(Basis(Features(lifting, np.zeros((0, 1)), []), constant), np.zeros(1))
        graph, aggregates = model.graph, Aggregates(model.block)
        value = graph.parse(aggregates.named(model.block.terminal))
        self.model, self._aggregates, self.exact = model, aggregates.found, not aggregates.found

        def slopes(node: int, names: list[str]) -> list[int]:
            return [graph.zero if name in model.chains else graph.derivative(node, name) for name in names]

        first = slopes(value, model.states)
        self._jet = graph.program([value, first, [slopes(slope, model.states) for slope in first]])
        self._means = [graph.program(graph.parse(one.tree)) for one in self._aggregates]
        self._names = model.states + [one.name for one in self._aggregates]
        parts = [*(graph.parse(one.term) for one in self._aggregates), value]
        self._slopes = graph.program([slopes(part, self._names) for part in parts])

    def _named(self, own: Array, shared: Array) -> dict[str, Field]:
        values = self.model.named(States(own, shared))
        for one, mean in zip(self._aggregates, self._means, strict=True):
            values[one.name] = mean(values)
        return values

    def predict(self, own: Array, shared: Array) -> Array:
        return stack([self._jet(self._named(own, shared))[0]], len(own), own.shape[2]).sum(axis=(1, 2))

    def gradient(self, own: Array, shared: Array) -> Array:
        """By the chain rule, backwards through the aggregates."""
        model, count = self.model, own.shape[1]
        *terms, found = (stack(row, len(own), model.sectors) for row in self._slopes(self._named(own, shared)))
        for place, one in reversed(list(enumerate(self._aggregates))):
            slope = found[:, count + place]
            slope = slope @ model.block.matrices[one.matrix] if one.matrix else slope.mean(axis=1, keepdims=True)
            found += slope[:, None] * terms[place]
        found[:, model.tied_states] = found[:, model.tied_states].mean(axis=2, keepdims=True)
        return found[:, :count]

    def on_nodes(self, own: list[Array], shared: Array, inner: int) -> tuple[Array, list[Array], list[list[Array]]]:
        """Each sector's value, slopes and curvatures, (points, outer, inner, sectors), at `expect`'s next states."""
        model, points = self.model, len(own[0])
        shape = points, len(shared) // points, inner, model.sectors
        named = model.named(States(np.empty((len(shared), len(own), 0)), shared))
        values = {
            name: np.reshape(x, (*shape[:2], 1, -1)) if np.size(x) and np.ndim(x) else x for name, x in named.items()
        }
        value, slopes, curvatures = self._jet(values | dict(zip(model.states, own, strict=True)))
        value, *slopes = (np.broadcast_to(field, shape) for field in (value, *slopes))
        return value, slopes, [[np.broadcast_to(field, shape) for field in row] for row in curvatures]
