"""The expressions in the controls at whose zero a reward, or its slope, is infinite: the edges of its domain.

A log or a fractional power of a negative number is not a number, so a maximisation cannot cross such an edge. A whole
power, as in -1 / c, has a second branch beyond its pole, which is no part of the problem.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import Tree, evaluate, symbols_in


class Edge(NamedTuple):
    base: Tree
    has_second_branch: bool


def edges(block: CalibratedModel) -> list[Edge]:
    """Those of the reward, but for a control that has a lower bound, and for what a condition may switch off."""
    parameters = {name: np.asarray(value) for name, value in block.parameters.items()}
    controls = set(block.controls)
    bounded = [name for name, control in block.controls.items() if control.lower is not None]

    def inside(tree: Tree) -> Iterator[Edge]:
        if not isinstance(tree, list) or (tree[0] == "where" and not symbols_in(tree[1]) <= parameters.keys()):
            return
        if tree[0] in ("log", "box_cox", "pow") and symbols_in(tree[1]) & controls and tree[1] not in bounded:
            if tree[0] != "pow":
                yield Edge(tree[1], False)
            elif symbols_in(tree[2]) <= parameters.keys():
                power = evaluate(tree[2], parameters)
                if np.any((power < 1) & (power != 0)):
                    yield Edge(tree[1], bool(np.any(power % 1 == 0)))
        for part in tree[1:]:
            yield from inside(part)

    return list(inside(block.reward))
