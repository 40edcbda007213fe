"""What a reward divides by.

A fractional power of a negative number is not a number, so a maximisation cannot cross zero there. A whole power, as in
-1 / c, has a second branch beyond its pole, which is no part of the problem.
"""

from collections.abc import Iterator

import numpy as np

from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import Tree, evaluate, symbols_in


def divisors(block: CalibratedModel) -> list[Tree]:
    """The expressions in the controls that the reward raises to a whole negative power. A bound guards a control."""
    parameters = {name: np.asarray(value) for name, value in block.parameters.items()}
    bounded = [name for name, control in block.controls.items() if control.lower is not None]

    def inside(tree: Tree) -> Iterator[Tree]:
        if not isinstance(tree, list) or (tree[0] == "where" and not symbols_in(tree[1]) <= parameters.keys()):
            return
        if tree[0] == "pow" and symbols_in(tree[2]) <= parameters.keys() and symbols_in(tree[1]) & set(block.controls):
            power = evaluate(tree[2], parameters)
            if np.any((power < 0) & (power % 1 == 0)) and tree[1] not in bounded:
                yield tree[1]
        for part in tree[1:]:
            yield from inside(part)

    return list(inside(block.reward))
