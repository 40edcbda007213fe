"""Kinks in the controls: each `Max`, `Min`, `Abs` or `Piecewise` that equals one of these gets a weight in [0, 1].

The weight is a multiplier. It is 0 or 1 on either side of the kink, and between them where the optimum sits on it.
"""

import numpy as np

from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import Field, Tree, evaluate, symbols_in

_PROBES = 512
_CONTROL_DECADES = 3
"""Controls are probed with both signs, over this many decades on either side of their guess."""


class Kinks:
    """`switches` holds, by the name of its weight, an expression that is positive where that weight is 1."""

    def __init__(self, model: CalibratedModel) -> None:
        self._model = model
        self._found: dict[str, Tree] = {}
        self.switches: dict[str, Tree] = {}

    def marked(self, tree: Tree) -> Tree:
        """The tree with a "kink" for each "where" that is one. Those that involve shocks are left to the quadrature."""
        if not isinstance(tree, list):
            return tree
        if (key := repr(tree)) in self._found:
            return self._found[key]
        parts, model = [self.marked(part) for part in tree[1:]], self._model
        if tree[0] != "where" or not symbols_in(tree[1]) & set(model.controls):
            return [tree[0], *parts]
        if symbols_in(tree) & {*model.shocks, *model.common_shocks} or not (sign := self._orientation(*tree[1:])):
            return [tree[0], *parts]
        weight = f"kink {len(self.switches)}"
        self.switches[weight] = ["mul", sign, ["add", tree[2], ["mul", -1, tree[3]]]]
        return self._found.setdefault(key, ["kink", *parts, weight])

    def _orientation(self, condition: Tree, then: Tree, otherwise: Tree) -> int:
        """1 if the condition picks the larger branch, -1 if the smaller, and 0 if neither."""
        if condition in (["less", otherwise, then], ["less", then, otherwise]):
            return 1 if condition[1] == otherwise else -1
        values = probe(self._model)
        taken, gap = evaluate(condition, values) != 0, evaluate(["add", then, ["mul", -1, otherwise]], values)
        signs = np.sign(np.where(taken, gap, -gap))
        found = set(np.unique(signs[np.isfinite(signs)]).tolist()) - {0.0}
        both_sides = all(np.any(np.isfinite(gap) & (taken == side)) for side in (True, False))
        return int(found.pop()) if len(found) == 1 and both_sides else 0


def probe(model: CalibratedModel) -> dict[str, Field]:
    """Random values of the states over their ranges and of the controls, with the parameters."""
    rng = np.random.default_rng(0)
    values: dict[str, Field] = {name: np.asarray(value) for name, value in (model.parameters | model.matrices).items()}
    values |= {name: rng.choice(path, (_PROBES, 1)) for name, path in model.by_period.items()}
    for name, state in (model.states | model.shared_states).items():
        values[name] = rng.uniform(state.low, state.high, (_PROBES, 1))
    for name, control in model.controls.items():
        size = np.nan_to_num(np.abs(evaluate(control.guess, values))).mean() or 1.0
        decades = rng.uniform(-_CONTROL_DECADES, _CONTROL_DECADES, (_PROBES, 1))
        values[name] = size * 10**decades * rng.choice([-1, 1], (_PROBES, 1))
    return values
