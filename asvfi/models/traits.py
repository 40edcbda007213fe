"""Which parameters make the sectors' marginal values differ.

One that meets no own state, directly or through the sector's controls, acts on the states through prices alone, and
those are common. Risk aversion under complete markets is such a parameter.
"""

from collections.abc import Iterator

from asvfi.models.calibrated import CalibratedModel
from asvfi.models.expressions import Tree, rewritten, symbols_in


def _summands(tree: Tree) -> Iterator[set[str]]:
    """The names in each term of a sum. What lies inside a mean counts as terms of its own."""
    if isinstance(tree, list) and tree[0] == "add":
        for part in tree[1:]:
            yield from _summands(part)
        return
    inside: list[Tree] = []

    def without_means(part: Tree) -> Tree:
        if isinstance(part, list) and part[0] == "mean":
            inside.append(part[1])
            return 0.0
        return part

    yield symbols_in(rewritten(tree, without_means))
    for part in inside:
        yield from _summands(part)


def dynamic_names(model: CalibratedModel) -> set[str]:
    """Those that meet an own state. Among linked sectors prices are not common, so there every name does."""
    sums = [model.reward, model.terminal, *(one.term for one in model.coupling)]
    sums += [tree for name, tree in model.transition.items() if name not in model.states]
    groups = [names for tree in sums for names in _summands(tree)]
    groups += [symbols_in(one.term) for one in model.constraints]
    groups += [{name} | symbols_in(tree) for name, tree in model.transition.items() if name in model.states]
    groups += [{name} | symbols_in(["add", one.lower, one.upper]) for name, one in model.controls.items()]
    if model.matrices:
        return set().union(*groups)
    found, own, count = set(model.states), {*model.states, *model.controls}, 0
    while count < (count := len(found)):
        found = found.union(*(names for names in groups if names & found & own))
    return found
