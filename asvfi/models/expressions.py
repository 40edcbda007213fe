"""Expression trees, their derivatives, and their evaluation over arrays.

A tree is JSON: a number, a symbol's name, or `[operation, operand, ...]` with an operation from `OPERATIONS`.
Trees are interpreted, never handed to `eval`, so a stored model is data. A `Graph` shares equal subexpressions
between trees and their derivatives, and folds whatever depends on parameters alone.

A "kink" is a "where" with one more operand, a weight in [0, 1]. Its value is that of the "where", and its derivatives
are those of weight * then + (1 - weight) * otherwise: at the kink itself, any subgradient.

The `AGGREGATES` act along the last axis, which runs over the sectors. They can be evaluated but not differentiated.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np

Tree = Any
Field = Any  # an array, or a float where the value is the same everywhere
NOT_A_NUMBER = ["log", -1]
AGGREGATES = ("total", "mean", "linked")


def _box_cox(x: Field, power: Field) -> Field:
    power = np.where(power == 0, 1e-100, power)
    return np.expm1(power * np.log(x)) / power


OPERATIONS: dict[str, Callable[..., Field]] = {
    "add": np.add,
    "mul": np.multiply,
    "pow": np.power,
    "reciprocal": np.reciprocal,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "atan": np.arctan,
    "box_cox": _box_cox,
    "where": lambda condition, then, otherwise: np.where(condition != 0, then, otherwise),
    "kink": lambda condition, then, otherwise, weight: np.where(condition != 0, then, otherwise),
    "less": lambda a, b: np.less(a, b) * 1.0,
    "equal": lambda a, b: np.equal(a, b) * 1.0,
    "infinity": lambda: np.inf,
    "mean": lambda x: np.mean(x, axis=-1, keepdims=True) if np.ndim(x) else x,
    "linked": lambda matrix, x: (x * np.ones(len(matrix))) @ matrix.T,
}


def symbols_in(tree: Tree) -> set[str]:
    """The names that a tree mentions."""
    if isinstance(tree, list):
        return set().union(*map(symbols_in, tree[1:]))
    return {tree} if isinstance(tree, str) else set()


def branches(tree: Tree) -> Iterator[Tree]:
    """Each operation in a tree, with its operands."""
    if isinstance(tree, list):
        yield tree
        for operand in tree[1:]:
            yield from branches(operand)


def rewritten(tree: Tree, rule: Callable[[Tree], Tree]) -> Tree:
    """The tree with `rule` applied to each of its parts, from the leaves up."""
    return rule([tree[0], *(rewritten(part, rule) for part in tree[1:])] if isinstance(tree, list) else tree)


def differs_by_sector(tree: Tree, own: set[str]) -> set[str]:
    """The `own` names that stand outside every total and mean, and the matrices that do."""
    if not isinstance(tree, list):
        return {tree} & own
    if tree[0] in AGGREGATES:
        return {tree[1]} if tree[0] == "linked" else set()
    return set().union(*(differs_by_sector(part, own) for part in tree[1:]))


def smaller(a: Tree, b: Tree) -> Tree:
    return ["where", ["less", a, b], a, b]


def larger(a: Tree, b: Tree) -> Tree:
    return ["where", ["less", a, b], b, a]


def absolute(a: Tree) -> Tree:
    return larger(a, ["mul", -1, a])


def is_zero(field: Field) -> bool:
    """Whether a field is zero by the structure of the model, so that work on it can be skipped."""
    return isinstance(field, float) and field == 0


class Graph:
    """Expressions as numbered nodes, each stored once. Names not in `constants` are inputs."""

    def __init__(self, constants: Mapping[str, Field]) -> None:
        self._nodes: list[tuple[Any, ...]] = []
        self._numbers: dict[tuple[Any, ...], int] = {}
        self._values: dict[int, Field] = {}
        self._derivatives: dict[tuple[int, str], int] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)
        self._named = {name: self.constant(value) for name, value in constants.items()}

    def _intern(self, *node: Any) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]

    def constant(self, value: Field) -> int:
        array = np.asarray(value, float) + 0.0  # the sum turns -0.0 into 0.0
        uniform = array.ndim < 2 and bool((array == array.flat[0]).all())
        number = self._intern("constant", (array.flat[0] if uniform else array).tobytes(), array.ndim > 1)
        self._values[number] = float(array.flat[0]) if uniform else array
        return number

    def parse(self, tree: Tree, substitute: Mapping[str, int] | None = None) -> int:
        if isinstance(tree, str):
            known = {**self._named, **(substitute or {})}
            return known[tree] if tree in known else self._intern("input", tree)
        if isinstance(tree, list):
            return self.apply(tree[0], *(self.parse(operand, substitute) for operand in tree[1:]))
        return self.constant(tree)

    def apply(self, operation: str, *operands: int) -> int:
        if all(operand in self._values for operand in operands) and operation not in ("add", "mul"):
            with np.errstate(all="ignore"):
                return self.constant(OPERATIONS[operation](*(self._values[operand] for operand in operands)))
        if operation in ("add", "mul"):
            return self._combine(operation, operands)
        if operation == "where" and (operands[0] in (self.zero, self.one) or operands[1] == operands[2]):
            return operands[1] if operands[0] == self.one else operands[2]
        if operation == "pow" and (power := self._values.get(operands[1])) is not None and isinstance(power, float):
            base = operands[0] if power > 0 else self.apply("reciprocal", operands[0])
            if abs(power) in (0, 1, 2, 3, 4):
                return self.apply("mul", *[base] * int(abs(power)))
        return self._intern(operation, *operands)

    def _combine(self, operation: str, operands: tuple[int, ...]) -> int:
        """A sum or product, with its constants gathered into one that is applied last."""
        neutral = self.zero if operation == "add" else self.one
        if operation == "mul" and self.zero in operands:
            return self.zero
        constant, varying = self._values[neutral], []
        for operand in operands:
            node = self._nodes[operand]
            for part in node[1:] if node[0] == operation and node[1] in self._values else (operand,):
                if part in self._values:
                    with np.errstate(all="ignore"):
                        constant = OPERATIONS[operation](constant, self._values[part])
                else:
                    varying.append(part)
        gathered = self.constant(constant)
        if not varying:
            return gathered
        total = reduce(lambda a, b: self._intern(operation, a, b), sorted(varying))
        return total if gathered == neutral else self._intern(operation, gathered, total)

    def depends(self, number: int, name: str) -> bool:
        """Whether an input is left in a node once its constants are folded, be it only in a condition."""
        reached = {number}
        for place in reversed(range(number + 1)):
            operation, *operands = self._nodes[place]
            if place in reached and operation not in ("constant", "input"):
                reached.update(operands)
        return self._numbers.get(("input", name)) in reached

    def derivative(self, number: int, name: str) -> int:
        if (number, name) not in self._derivatives:
            self._derivatives[number, name] = self._differentiate(number, name)
        return self._derivatives[number, name]

    def _differentiate(self, number: int, name: str) -> int:
        operation, *operands = self._nodes[number]
        if operation == "input":
            return self.one if operands[0] == name else self.zero
        if operation in ("constant", "less", "equal"):
            return self.zero
        inner = [self.derivative(operand, name) for operand in operands]
        if operation == "where":
            return self.apply("where", operands[0], *inner[1:])
        if operation == "kink":
            named = dict(zip(("a", "b", "w", "da", "db", "dw"), [*operands[1:], *inner[1:]], strict=True))
            gap, slope_gap = ["add", "a", ["mul", -1, "b"]], ["add", "da", ["mul", -1, "db"]]
            return self.parse(["add", "db", ["mul", "w", slope_gap], ["mul", "dw", gap]], named)
        terms = [
            self.apply("mul", self._partial(number, place), slope)
            for place, slope in enumerate(inner)
            if slope != self.zero
        ]
        return self.apply("add", *terms)

    def _partial(self, number: int, place: int) -> int:
        """The derivative of a node with respect to one of its operands."""
        operation, *operands = self._nodes[number]
        if operation == "mul":
            return operands[1 - place]
        lowered: Tree = ["pow", "a", ["add", "b", -1]]
        if (
            operation == "pow"
            and place == 0
            and np.any((power := self._values.get(operands[1], 0.5)) % 1 * (power < 1))
        ):
            lowered = [
                "mul",
                "self",
                ["reciprocal", "a"],
            ]  # spares a second power, where the slope at 0 is infinite anyway
        rules: dict[str, list[Tree]] = {
            "add": [1, 1],
            "pow": [["mul", "b", lowered], ["mul", "self", ["log", "a"]]],
            "reciprocal": [["mul", -1, "self", "self"]],
            "exp": ["self"],
            "log": [["reciprocal", "a"]],
            "sin": [["cos", "a"]],
            "cos": [["mul", -1, ["sin", "a"]]],
            "tanh": [["add", 1, ["mul", -1, "self", "self"]]],
            "atan": [["reciprocal", ["add", 1, ["mul", "a", "a"]]]],
            "box_cox": [
                lowered,
                ["mul", ["add", ["mul", ["pow", "a", "b"], ["log", "a"]], ["mul", -1, "self"]], ["reciprocal", "b"]],
            ],
        }
        return self.parse(rules[operation][place], {"self": number, **dict(zip("ab", operands, strict=False))})

    def program(self, outputs: Any) -> Callable[[Mapping[str, Field]], Any]:
        """A function from named inputs to the values of `outputs`, which are nodes in nested lists."""

        def flatten(nest: Any) -> list[int]:
            return [nest] if isinstance(nest, int) else [number for part in nest for number in flatten(part)]

        needed, inputs, steps = set(flatten(outputs)), [], []
        for number in reversed(range(len(self._nodes))):
            operation, *operands = self._nodes[number]
            if number not in needed or operation == "constant":
                continue
            if operation == "input":
                inputs.append((number, operands[0]))
            else:
                last_used_here = set(operands) - needed
                needed.update(operands)
                steps.append((number, OPERATIONS[operation], operands, last_used_here))
        constants = {number: value for number, value in self._values.items() if number in needed}

        def pick(nest: Any, values: dict[int, Field]) -> Any:
            return values[nest] if isinstance(nest, int) else [pick(part, values) for part in nest]

        def run(given: Mapping[str, Field]) -> Any:
            values = constants | {number: given[name] for number, name in inputs}
            for number, function, operands, spent in reversed(steps):
                values[number] = function(*[values[operand] for operand in operands])
                for operand in spent:
                    del values[operand]
            return pick(outputs, values)

        return run


def evaluate(tree: Tree, values: Mapping[str, Field]) -> Field:
    """One tree at given values of all its symbols."""
    graph = Graph({})
    with np.errstate(all="ignore"):
        return graph.program(graph.parse(tree))(values)
