"""A declaration as one block that every sector repeats, which is the form that the Bellman step takes.

A shared control, and a shared state that choices move, is held as equal copies in all sectors. Each aggregate becomes
one more unknown, which a constraint ties to its definition.
"""

from dataclasses import dataclass

from asvfi.models.calibrated import PERIOD, CalibratedModel
from asvfi.models.expressions import AGGREGATES, Tree, rewritten, symbols_in


def moved_states(model: CalibratedModel) -> list[str]:
    """The shared states whose next value depends on a control or an own state, be it through other shared states."""
    sources, count = {*model.states, *model.controls, *model.shared_controls}, 0
    while count < (count := len(sources)):
        sources |= {name for name, tree in model.transition.items() if symbols_in(tree) & sources}
    return [name for name in model.shared_states if name in sources]


def as_block(model: CalibratedModel) -> CalibratedModel:
    """The model with the shared controls among the controls, and the moved shared states among the states."""
    moved = {name: model.shared_states[name] for name in moved_states(model)}
    parts = {
        "states": model.states | moved,
        "shared_states": {name: state for name, state in model.shared_states.items() if name not in moved},
        "controls": model.controls | model.shared_controls,
    }
    return model.model_copy(update=parts)


def preferences(model: CalibratedModel) -> list[Tree]:
    """Under Epstein-Zin: the risk aversion, r = 1 - 1 / elasticity, and what r V' lacks of being a sum of u**r.

    It lacks nothing under a reward u**r / r. Under box_cox(u, r), and log(u) at r = 0, it lacks 1 a sector and period.
    """
    if not model.risk:
        return []
    power = ["add", 1, ["mul", -1, ["reciprocal", model.risk.elasticity]]]
    periods: Tree = ["reciprocal", ["add", 1, ["mul", -1, model.discount]]]
    if model.horizon and model.terminal == 0:
        left = ["add", model.horizon - 1, ["mul", -1, PERIOD]]
        geometric = ["mul", periods, ["add", 1, ["mul", -1, ["pow", model.discount, left]]]]
        periods = ["where", ["less", model.discount, 1], geometric, left]
    shifted = 1 if isinstance(model.reward, list) and model.reward[0] == "box_cox" else ["equal", power, 0]
    return [model.risk.risk_aversion, power, ["where", shifted, ["mul", model.sectors, periods], 0]]


@dataclass(frozen=True)
class Aggregate:
    """The mean of `term` or, given the name of a `matrix`, that matrix times it. `term` may use earlier aggregates."""

    name: str
    term: Tree
    matrix: str | None

    @property
    def tree(self) -> Tree:
        return ["linked", self.matrix, self.term] if self.matrix else ["mean", self.term]


class Aggregates:
    """`found` lists the aggregates of the trees that have been `named`."""

    def __init__(self, model: CalibratedModel) -> None:
        self._model, self._constants = model, {*model.parameters, *model.matrices}
        self._found: dict[str, Aggregate] = {}

    @property
    def found(self) -> list[Aggregate]:
        return list(self._found.values())

    def named(self, tree: Tree) -> Tree:
        """The tree with a name for each aggregate that is no constant."""
        return rewritten(tree, self._name)

    def _name(self, part: Tree) -> Tree:
        if not isinstance(part, list) or part[0] not in AGGREGATES or symbols_in(part) <= self._constants:
            return part
        matrix = part[1] if part[0] == "linked" else None
        if self._model.sectors == 1:
            return ["mul", self._model.matrices[matrix][0][0] if matrix else 1.0, part[-1]]
        return self._found.setdefault(repr(part), Aggregate(f"aggregate {len(self._found)}", part[-1], matrix)).name
