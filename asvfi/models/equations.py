"""A calibrated declaration as array functions, with the derivatives that the Bellman step needs.

Throughout, `unknowns` are a block's controls, its aggregates, the weights of its kinks and the multipliers of its
constraints, in that order. `variables` are the unknowns followed by its states. A derivative that vanishes by the
structure of the model is the float 0.0.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from asvfi.models.block import Aggregates, as_block, preferences
from asvfi.models.breaks import shock_breaks
from asvfi.models.calibrated import PERIOD, CalibratedModel
from asvfi.models.domain import edges
from asvfi.models.expressions import Field, Graph, Tree, differs_by_sector
from asvfi.models.kinks import Kinks
from asvfi.models.outcomes import Process
from asvfi.models.traits import dynamic_names

type Array = NDArray[Any]
LABELS = 3
"""So many random traits let polynomials of low degree give each linked sector a function of its own."""


@dataclass(frozen=True)
class States:
    """A batch of states: `own` is (points, states of a block, sectors) and `shared` is (points, shared states)."""

    own: Array
    shared: Array

    def __len__(self) -> int:
        return len(self.own)

    def __getitem__(self, which: Any) -> States:
        return States(self.own[which], self.shared[which])

    def columns(self) -> list[Array]:
        """Views of each own state as (points, sectors), then of each shared state as (points, 1)."""
        return [*self.own.swapaxes(0, 1), *self.shared.T[:, :, None]]

    @staticmethod
    def join(parts: list[States]) -> States:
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


class Priced(NamedTuple):
    """Where a term enters the priced constraints: summed into one of the `rows`, or into several by a `matrix`."""

    rows: slice
    matrix: Array | None = None


class Equations:
    """The functions of one calibrated model. Each takes the names that `named` gives.

    `states` include the shared states that choices move, and `shared` are the others. The first `primal` unknowns are
    the controls and aggregates. `tied` are the places of the variables that are equal in all sectors.
    """

    def __init__(self, declaration: CalibratedModel) -> None:
        self.declaration, self.block = declaration, (block := as_block(declaration))
        self.sectors, self.controls = block.sectors, list(block.controls)
        self.states, self.shared = list(block.states), list(block.shared_states)
        self.parameters = {name: np.asarray(value, float) for name, value in block.parameters.items()}
        self.by_period = {name: np.array(path) for name, path in block.by_period.items()}
        matrices = {name: np.array(matrix) for name, matrix in block.matrices.items()}
        self._dynamic = dynamic_names(declaration)
        self.graph = graph = Graph(self.parameters | matrices)
        kinks, aggregates = Kinks(block), Aggregates(block)

        def parse(tree: Tree) -> int:
            return graph.parse(aggregates.named(kinks.marked(tree)))

        ranges = block.states | block.shared_states
        self.chains = {name: Process(state.chain, name) for name, state in ranges.items() if state.chain}
        reward = parse(block.reward)
        terms, gaps = ([parse(one.term) for one in kind] for kind in (block.coupling, block.constraints))
        moves = [parse(block.transition.get(name, f"next {name}")) for name in ranges]
        self._find_shocks(moves)
        bases = [(parse(edge.base), edge.has_second_branch) for edge in edges(block)]
        self.edges = graph.program([base for base, _ in bases])
        self.divisors = graph.program([base for base, crossable in bases if crossable])

        multipliers = [f"multiplier {place}" for place in range(len(gaps))]
        self.unknowns = [*self.controls, *(one.name for one in aggregates.found), *kinks.switches, *multipliers]
        self.primal = len(self.controls) + len(aggregates.found)
        self.kinks = range(self.primal, self.primal + len(kinks.switches))
        self.multipliers = dict(enumerate((one.inequality for one in block.constraints), self.kinks.stop))
        self.switches = graph.program([graph.parse(tree) for tree in kinks.switches.values()])
        variables = self.unknowns + self.states
        definitions = [*self.controls, *(one.tree for one in aggregates.found), *kinks.switches.values()]
        self.tied = self._tied([*definitions, *(one.term for one in block.constraints), *self.states])
        self.controlled = [
            s
            for s, move in enumerate(moves[: len(self.states)])
            if any(graph.depends(move, name) for name in self.unknowns[: self.primal])
        ]

        self.priced = [Priced(slice(row, row + 1)) for row in range(len(terms))]
        rows = len(terms)
        defined: dict[str, int] = {}
        for one in aggregates.found:
            defined[one.name] = graph.parse(one.tree, defined)
            if one.matrix:
                span = slice(rows, rows := rows + self.sectors)
                self.priced += [Priced(span, matrices[one.matrix]), Priced(span, -np.eye(self.sectors))]
                terms += [graph.parse(one.term), graph.parse(one.name)]
            else:
                self.priced.append(Priced(slice(rows, rows := rows + 1)))
                terms.append(graph.parse(["add", one.term, ["mul", -1, one.name]]))
        self.inequality = np.zeros(rows, bool)
        self.inequality[: len(block.coupling)] = [one.inequality for one in block.coupling]
        self._aggregates = graph.program(list(defined.values()))

        def jet(node: int) -> list[Any]:
            first = [graph.zero if name in self.chains else graph.derivative(node, name) for name in variables]
            return [node, first, [[graph.derivative(slope, name) for name in self.unknowns] for slope in first]]

        factors = [f"price {place}" for place in range(len(terms))] + multipliers
        products = [graph.apply("mul", graph.parse(a), b) for a, b in zip(factors, terms + gaps, strict=True)]
        lagrangian = jet(graph.apply("add", reward, *products))
        self.period = graph.program([reward, lagrangian[1], lagrangian[2], [jet(term)[:2] for term in terms]])
        self._transition_jets = graph.program([jet(move) for move in moves[: len(self.states)]])
        self.transition = graph.program(moves)
        self.shared_transition = graph.program(moves[len(self.states) :])
        self._discount = graph.program(graph.parse(block.discount))
        self.preferences = graph.program([graph.parse(tree) for tree in preferences(block)])

        def parts(part: str, absent: float, of_weight: float, of_inequality: float) -> list[int]:
            trees = [getattr(control, part) for control in block.controls.values()]
            trees += [None] * len(defined) + [of_weight] * len(self.kinks)
            trees += [of_inequality if inequality else None for inequality in self.multipliers.values()]
            return [graph.parse(absent if tree is None else tree) for tree in trees]

        bounds = [parts("lower", -np.inf, 0, 0), parts("upper", np.inf, 1, np.inf)]
        self.bounds = graph.program(bounds)
        self.bound_slopes = graph.program([[jet(bound)[1][len(self.unknowns) :] for bound in side] for side in bounds])
        self._guess = graph.program(parts("guess", 0, 0.5, 0))

    def _find_shocks(self, moves: list[int]) -> None:
        """Those that move a state. A chain's next value is one."""
        block = self.block
        self.processes = {name: Process(outcomes) for name, outcomes in block.distributions.items()}
        self.processes |= {f"next {name}": chain for name, chain in self.chains.items()}
        self.shocks, self.common_shocks = (
            [
                name
                for name in shocks + [f"next {state}" for state in states if state in self.chains]
                if any(self.graph.depends(move, name) for move in moves)
            ]
            for shocks, states in ((block.shocks, self.states), (block.common_shocks, self.shared))
        )
        self.breaks = shock_breaks(block)

    def _tied(self, definitions: list[Tree]) -> list[int]:
        own = {*self.declaration.states, *self.declaration.controls}
        own |= {name for name, value in self.parameters.items() if value.ndim}
        return [
            place for place, tree in enumerate(definitions) if self.sectors > 1 and not differs_by_sector(tree, own)
        ]

    @property
    def tied_unknowns(self) -> list[int]:
        return [place for place in self.tied if place < len(self.unknowns)]

    @property
    def tied_states(self) -> list[int]:
        return [place - len(self.unknowns) for place in self.tied if place >= len(self.unknowns)]

    @property
    def is_random(self) -> bool:
        return bool(self.shocks or self.common_shocks)

    @property
    def coupled(self) -> bool:
        """Whether there are sectors that interact, so that the value is no sum over them."""
        return self.sectors > 1 and bool(len(self.inequality) or self.tied or self.declaration.risk)

    @property
    def linked(self) -> bool:
        """Whether sectors interact through a matrix, so that a maximisation is a dense problem."""
        return any(priced.matrix is not None for priced in self.priced)

    @property
    def by_sector(self) -> bool:
        """Whether each sector gets marginal values of its own. Own chains and risk aversion need the value itself."""
        return self.linked and not (self.declaration.risk or set(self.chains) & set(self.states))

    def is_shared(self, name: str) -> bool:
        """Whether the user declared a state or a control as one for the whole economy."""
        return name in self.declaration.shared_states or name in self.declaration.shared_controls

    def as_declared(self, name: str, values: Array) -> Array:
        """A state's or a control's `named` values as users get them: (points,) if it is shared."""
        return values[:, 0] if self.is_shared(name) else values

    def named(
        self,
        states: States,
        controls: Array | None = None,
        prices: Array | None = None,
        shocks: dict[str, Array] | None = None,
    ) -> dict[str, Field]:
        """Values by symbol, each broadcasting to (points, sectors).

        `shocks` are standard normal draws, which pick the outcomes of discrete ones. One that is left out is calm.
        """
        values: dict[str, Field] = dict.fromkeys(self.declaration.shocks + self.declaration.common_shocks, 0.0)
        values |= {name: states.own[:, place] for place, name in enumerate(self.states)}
        values |= {name: states.shared[:, place, None] for place, name in enumerate(self.shared)}
        values |= {name: path.take(values[PERIOD].astype(int), mode="clip") for name, path in self.by_period.items()}
        if controls is not None:
            values |= {name: controls[:, place] for place, name in enumerate(self.unknowns)}
        for place, (rows, matrix) in enumerate(self.priced) if prices is not None else ():
            assert prices is not None
            values[f"price {place}"] = prices[:, rows] if matrix is None else prices[:, rows] @ matrix
        values |= (shocks := shocks or {})
        for name, process in self.processes.items():
            values[name] = process.drawn(values, shocks[name]) if name in shocks else process.calm(values)
        return values

    def with_aggregates(self, states: States, controls: Array) -> Array:
        """The unknowns, with the aggregates set in place to what the states and controls make them."""
        if self.primal > len(self.controls):
            for place, value in enumerate(self._aggregates(self.named(states, controls)), len(self.controls)):
                controls[:, place] = value
        return controls

    def transition_jets(self, values: dict[str, Field]) -> list[Jet]:
        """Each own state's next value, with its derivatives."""
        return [Jet(*parts) for parts in self._transition_jets(values)]

    def guess(self, states: States) -> Array:
        """The declared first guess, (points, unknowns, sectors)."""
        return self.with_aggregates(states, stack(self._guess(self.named(states)), len(states), self.sectors))

    def discount(self, states: States) -> Array:
        """The discount factor at each state, (points,)."""
        return np.broadcast_to(self._discount(self.named(states)), (len(states), 1))[:, 0]

    def advance(self, states: States, controls: Array, shocks: dict[str, Array] | None = None) -> States:
        """Next period's states. An own shock is (points, sectors), and a common one (points, 1)."""
        moved = self.transition(self.named(states, controls, shocks=shocks))
        own, shared = moved[: len(self.states)], moved[len(self.states) :]
        return States(stack(own, len(states), self.sectors), stack(shared, len(states), 1)[:, :, 0])

    def quantity(self, tree: Tree, states: States, controls: Array) -> Array:
        """An expression in states, controls and parameters, (points, sectors)."""
        value = self.graph.program(self.graph.parse(tree))(self.named(states, controls))
        return np.broadcast_to(value, (len(states), self.sectors))

    def fields(self, states: States, controls: Array) -> dict[str, Array]:
        """Each state, control and declared quantity by name: (points, sectors), or (points,) if it is shared."""
        values = self.named(states, controls)
        names = [name for name in self.states + self.shared + self.controls if name != PERIOD]
        found = {name: self.as_declared(name, values[name]) for name in names}
        return found | {
            name: self.quantity(tree, states, controls) for name, tree in self.declaration.quantities.items()
        }

    def sector_traits(self) -> Array:
        """The parameters by which the sectors' marginal values differ, (parameters, sectors)."""
        traits = [value for name, value in self.parameters.items() if value.ndim and name in self._dynamic]
        if self.linked and not self.by_sector:  # a place in the network tells sectors apart, as any labels do
            traits += list(np.random.default_rng(0).standard_normal((LABELS, self.sectors)))
        return np.reshape(traits, (len(traits), self.sectors))
