"""A calibrated declaration as array functions, with the derivatives that the Bellman step needs.

Throughout, `unknowns` are a block's controls followed by the weights of its kinks, and `variables` are the unknowns
followed by its own states. A derivative that vanishes by the structure of the model is the float 0.0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asvfi.models.breaks import shock_breaks
from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import Field, Graph, Tree, symbols_in
from asvfi.models.kinks import Kinks

Array = NDArray[Any]


@dataclass(frozen=True)
class States:
    """A batch of states: `own` is (points, states of a block, sectors) and `shared` is (points, shared states)."""

    own: Array
    shared: Array

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, which: Any) -> "States":
        return States(self.own[which], self.shared[which])

    def columns(self) -> list[Array]:
        """Views of each own state as (points, sectors), then of each shared state as (points, 1)."""
        return [*self.own.swapaxes(0, 1), *self.shared.T[:, :, None]]

    @staticmethod
    def join(parts: "list[States]") -> "States":
        return States(np.concatenate([part.own for part in parts]), np.concatenate([part.shared for part in parts]))


class Jet(NamedTuple):
    """A function's value, its `slopes[variable]` and its `curvatures[variable][control]`."""

    value: Field
    slopes: list[Field]
    curvatures: list[list[Field]]


def stack(fields: list[Field], points: int, sectors: int) -> Array:
    """Fields that broadcast to (points, sectors), as one array (points, fields, sectors)."""
    stacked = np.empty((points, len(fields), sectors))
    for place, field in enumerate(fields):
        stacked[:, place] = field
    return stacked


class Equations:
    """The functions of one calibrated model. Each takes the names that `named` gives."""

    def __init__(self, declaration: CalibratedModel) -> None:
        self.declaration = declaration
        self.sectors = declaration.sectors
        self.states, self.shared = list(declaration.states), list(declaration.shared_states)
        self.controls = list(declaration.controls)
        self.inequality = np.array([constraint.inequality for constraint in declaration.coupling], bool)
        self.parameters = {name: np.asarray(value, float) for name, value in declaration.parameters.items()}
        self.graph = graph = Graph(self.parameters)
        kinks = Kinks(declaration)
        reward = graph.parse(kinks.marked(declaration.reward))
        terms = [graph.parse(kinks.marked(constraint.term)) for constraint in declaration.coupling]
        moves = [graph.parse(kinks.marked(declaration.transition[name])) for name in self.states + self.shared]
        self.unknowns = self.controls + list(kinks.switches)
        self.switches = graph.program([graph.parse(tree) for tree in kinks.switches.values()])
        variables = self.unknowns + self.states

        def jet(node: int) -> list[Any]:
            first = [graph.derivative(node, name) for name in variables]
            return [node, first, [[graph.derivative(slope, name) for name in self.unknowns] for slope in first]]

        self.shocks, self.common_shocks = (
            [name for name in names if any(graph.depends(move, name) for move in moves)]
            for names in (declaration.shocks, declaration.common_shocks)
        )
        self.controlled = [
            s
            for s, move in enumerate(moves[: len(self.states)])
            if any(graph.depends(move, name) for name in self.controls)
        ]
        self.breaks = shock_breaks(declaration)
        priced = [graph.apply("mul", graph.parse(f"price {place}"), term) for place, term in enumerate(terms)]
        lagrangian = jet(graph.apply("add", reward, *priced))
        self.period = graph.program([reward, lagrangian[1], lagrangian[2], [jet(term)[:2] for term in terms]])
        self._transition_jets = graph.program([jet(move) for move in moves[: len(self.states)]])
        self.transition = graph.program(moves)
        self.shared_transition = graph.program(moves[len(self.states) :])
        self._discount = graph.program(graph.parse(declaration.discount))

        def parts(part: str, absent: float, of_weight: float) -> list[int]:
            trees = [getattr(control, part) for control in declaration.controls.values()]
            return [graph.parse(absent if tree is None else tree) for tree in trees + [of_weight] * len(kinks.switches)]

        bounds = [parts("lower", -np.inf, 0), parts("upper", np.inf, 1)]
        self.bounds = graph.program(bounds)
        self.bound_slopes = graph.program(
            [[[graph.derivative(bound, name) for name in self.states] for bound in side] for side in bounds]
        )
        self._guess = graph.program(parts("guess", 0, 0.5))

    def named(self, states: States, controls: Array | None = None, prices: Array | None = None) -> dict[str, Field]:
        """Values by symbol, each broadcasting to (points, sectors), with all shocks at zero."""
        values: dict[str, Field] = dict.fromkeys(self.declaration.shocks + self.declaration.common_shocks, 0.0)
        values |= {name: states.own[:, place] for place, name in enumerate(self.states)}
        values |= {name: states.shared[:, place, None] for place, name in enumerate(self.shared)}
        if controls is not None:
            values |= {name: controls[:, place] for place, name in enumerate(self.unknowns)}
        if prices is not None:
            values |= {f"price {place}": prices[:, place, None] for place in range(prices.shape[1])}
        return values

    def transition_jets(self, values: dict[str, Field]) -> list[Jet]:
        """Each own state's next value, with its derivatives."""
        return [Jet(*parts) for parts in self._transition_jets(values)]

    def guess(self, states: States) -> Array:
        """The declared first guess, (points, unknowns, sectors)."""
        return stack(self._guess(self.named(states)), len(states), self.sectors)

    def discount(self, states: States) -> Array:
        """The discount factor at each state, (points,)."""
        return np.broadcast_to(self._discount(self.named(states)), (len(states), 1))[:, 0]

    def advance(self, states: States, controls: Array, shocks: dict[str, Array] | None = None) -> States:
        """Next period's states. An own shock is (points, sectors), a common one (points, 1), and one left out is 0."""
        moved = self.transition(self.named(states, controls) | (shocks or {}))
        own, shared = moved[: len(self.states)], moved[len(self.states) :]
        return States(stack(own, len(states), self.sectors), stack(shared, len(states), 1)[:, :, 0])

    def quantity(self, tree: Tree, states: States, controls: Array) -> Array:
        """An expression in states, controls and parameters, (points, sectors)."""
        value = self.graph.program(self.graph.parse(tree))(self.named(states, controls))
        return np.broadcast_to(value, (len(states), self.sectors))

    def fields(self, states: States, controls: Array) -> dict[str, Array]:
        """Each state, control and declared quantity by name: (points, sectors), or (points,) for a shared state."""
        columns = [*states.own.swapaxes(0, 1), *states.shared.T, *controls.swapaxes(0, 1)[: len(self.controls)]]
        found = dict(zip(self.states + self.shared + self.controls, columns, strict=True))
        return found | {
            name: self.quantity(tree, states, controls) for name, tree in self.declaration.quantities.items()
        }

    def sector_traits(self) -> Array:
        """The parameters that differ between sectors, (parameters, sectors)."""
        declared = self.declaration
        trees = [declared.reward, *declared.transition.values(), *(c.term for c in declared.coupling)]
        trees += [bound for control in declared.controls.values() for bound in (control.lower, control.upper)]
        used = symbols_in(["add", *trees])
        traits = [value for name, value in self.parameters.items() if value.ndim and name in used]
        return np.reshape(traits, (len(traits), self.sectors))
