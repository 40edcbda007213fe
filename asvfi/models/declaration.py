"""How a user declares a model: one block, in SymPy expressions, repeated over the sectors.

    V(x, s) = max_{u, v}  sum_j reward(x_j, u_j, s, v, a)  +  discount * E V(x', s')
    x'_j = transition(x_j, u_j, s, v, a, own shocks_j, common shocks),     s' = transition(s, v, a, common shocks)
    lower(x_j, s) <= u_j <= upper(x_j, s),     constraints(x_j, u_j, s, v, a),     sum_j coupling(x_j, u_j, s, v, a) = 0

v are the shared controls, and a the aggregates `total`, `mean` and `linked`. Shocks are independent, and standard
normal unless they are `Discrete`. Symbols are told apart by name alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from numbers import Integral
from typing import Any

import sympy

from asvfi.errors import InputError
from asvfi.models.calibrated import PERIOD
from asvfi.models.expressions import NOT_A_NUMBER, Tree, absolute, larger, smaller

Expression = Any  # a SymPy expression or a number
Name = Any  # a SymPy symbol or its name

_SILENT_ASSUMPTIONS = ("positive", "negative", "nonnegative", "nonpositive", "nonzero", "integer", "rational")
_box_cox, _total, _mean, _linked = map(sympy.Function, ("box_cox", "total", "mean", "linked"))

period = sympy.Symbol(PERIOD)
"""The period of a model with a horizon, from 0."""


def box_cox(x: Expression, power: Expression) -> Expression:
    """(x**power - 1) / power, which is log(x) at power 0 and smooth through it: CRRA utility at 1 - gamma."""
    return _box_cox(x, power)


def total(x: Expression) -> Expression:
    """The sum of x over the sectors."""
    return _total(x)


def mean(x: Expression) -> Expression:
    """The mean of x over the sectors."""
    return _mean(x)


def linked(matrix: Name, x: Expression) -> Expression:
    """In sector j, the sum over i of matrix[j, i] * x_i. `matrix` is a parameter."""
    if not isinstance(matrix, sympy.Symbol | str):
        raise InputError("the first argument of linked must be a parameter's symbol; give its matrix in `parameters`")
    return _linked(sympy.Symbol(matrix) if isinstance(matrix, str) else matrix, x)


def multiplier(number: int) -> Expression:
    """For quantities: the value of one more unit on the left, or larger, side of a constraint. They count from 1."""
    if not isinstance(number, Integral) or number < 1:
        raise InputError(f"multiplier takes the number of a constraint, from 1, and not {number!r}")
    return sympy.Symbol(f"multiplier {number - 1}")


@dataclass(frozen=True)
class State:
    """The range in which accuracy is promised or, in its place, the `start` of the paths around which it is.

    A positive range is treated in logs unless `log` is false.
    """

    low: Expression = None
    high: Expression = None
    log: bool = True
    start: Expression = None

    def __post_init__(self) -> None:
        if (self.low is None) != (self.high is None) or (self.low is None) == (self.start is None):
            raise InputError("a State takes either a range, State(low, high), or a start, State(start=x)")

    def as_json(self) -> dict[str, Any]:
        given = {"low": self.low, "high": self.high} if self.start is None else {"start": self.start}
        return {part: to_tree(value) for part, value in given.items()} | {"log": self.log}


@dataclass(frozen=True)
class Chain:
    """A state that is a Markov chain: `matrix[i][j]` is the chance of going from `values[i]` to `values[j]`."""

    values: Sequence[Expression]
    matrix: Sequence[Sequence[Expression]]

    def as_json(self) -> dict[str, Any]:
        rows = [_trees(row, "each row of a Chain's matrix") for row in _listed(self.matrix, "a Chain's matrix")]
        return {"chain": {"values": _trees(self.values, "a Chain's values"), "rows": rows}, "log": False}


@dataclass(frozen=True)
class Discrete:
    """The distribution of a shock that takes each of `values` with its probability."""

    values: Sequence[Expression]
    probabilities: Sequence[Expression]

    def as_json(self) -> dict[str, Any]:
        chances = _trees(self.probabilities, "a Discrete shock's probabilities")
        return {"values": _trees(self.values, "a Discrete shock's values"), "rows": [chances]}


@dataclass(frozen=True)
class ByPeriod:
    """A parameter's value in each period of the horizon."""

    values: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class EpsteinZin:
    """Recursive preferences. With r = 1 - 1 / elasticity, the reward must have the form u**r / r."""

    risk_aversion: Expression
    elasticity: Expression


@dataclass(frozen=True, kw_only=True)
class Control:
    """A first guess and optional bounds, each an expression in states and parameters."""

    guess: Expression
    lower: Expression = None
    upper: Expression = None

    def as_json(self) -> dict[str, Tree]:
        bounds = {"lower": self.lower, "upper": self.upper}
        optional = {side: None if bound is None else to_tree(bound) for side, bound in bounds.items()}
        return {"guess": to_tree(self.guess), **optional}


@dataclass(frozen=True, kw_only=True)
class Model:
    """One block of a model. See docs/models.md."""

    states: Mapping[Name, State | Chain]
    controls: Mapping[Name, Control]
    reward: Expression
    transition: Mapping[Name, Expression]
    discount: Expression
    parameters: Mapping[Name, Any] = field(default_factory=dict)
    shocks: Sequence[Name] = ()
    common_shocks: Sequence[Name] = ()
    shared_states: Mapping[Name, State | Chain] = field(default_factory=dict)
    coupling: Sequence[Expression] = ()
    requirements: Mapping[str, Expression] = field(default_factory=dict)
    quantities: Mapping[Name, Expression] = field(default_factory=dict)
    shared_controls: Mapping[Name, Control] = field(default_factory=dict)
    constraints: Sequence[Expression] = ()
    distributions: Mapping[Name, Discrete] = field(default_factory=dict)
    horizon: int | None = None
    terminal: Expression = 0
    risk: EpsteinZin | None = None

    def __post_init__(self) -> None:
        for part in (*_DECLARED, "transition", "parameters", "requirements", "quantities"):
            if not isinstance(getattr(self, part), Mapping):
                raise InputError(f"{part} must be a dict, by symbol or name")
        for part in ("shocks", "common_shocks", "coupling", "constraints"):
            if not isinstance(getattr(self, part), list | tuple):
                raise InputError(f"{part} must be a list")
        for part, kinds in _DECLARED.items():
            for name, given in getattr(self, part).items():
                if not isinstance(given, kinds):
                    wanted = " or ".join(f"an asvfi.{kind.__name__}" for kind in kinds)
                    raise InputError(f"{part}: {str(name)!r} must be {wanted}, not {given!r}")
        if not (self.horizon is None or (isinstance(self.horizon, Integral) and int(self.horizon) > 0)):
            raise InputError(f"the horizon must be a whole number of periods, at least 1, and not {self.horizon!r}")
        if not isinstance(self.risk, EpsteinZin | None):
            raise InputError(f"risk must be an asvfi.EpsteinZin, not {self.risk!r}")

    def as_json(self) -> dict[str, Any]:
        """The declaration with every expression as a tree."""
        for part in (*_DECLARED, "parameters", "shocks", "common_shocks"):
            for name in getattr(self, part):
                if isinstance(name, sympy.Symbol):
                    to_tree(name)  # its assumptions may have removed it from every expression

        def trees(expressions: Mapping[Name, Expression]) -> dict[str, Tree]:
            return {str(name): to_tree(value) for name, value in expressions.items()}

        return {
            **{part: {str(name): item.as_json() for name, item in getattr(self, part).items()} for part in _DECLARED},
            **{part: [str(name) for name in getattr(self, part)] for part in ("shocks", "common_shocks")},
            **{part: to_tree(getattr(self, part)) for part in ("reward", "discount", "terminal")},
            **{part: trees(getattr(self, part)) for part in ("transition", "requirements", "quantities")},
            **{part: [_constraint(term) for term in getattr(self, part)] for part in ("coupling", "constraints")},
            "parameters": {str(name): value for name, value in self.parameters.items()},
            "horizon": self.horizon and int(self.horizon),
            "risk": self.risk and trees(vars(self.risk)),
        }


_DECLARED: dict[str, tuple[type, ...]] = {
    "states": (State, Chain),
    "shared_states": (State, Chain),
    "controls": (Control,),
    "shared_controls": (Control,),
    "distributions": (Discrete,),
}


def _listed(given: Any, what: str) -> list[Any]:
    try:
        return list(given)
    except TypeError:
        raise InputError(f"{what} must be a list, not {given!r}") from None


def _trees(given: Any, what: str) -> list[Tree]:
    return [to_tree(entry) for entry in _listed(given, what)]


def _constraint(term: Expression) -> dict[str, Any]:
    if isinstance(term, bool | sympy.logic.boolalg.BooleanAtom):
        raise InputError(f"a constraint is just {term}: write an equation as sympy.Eq(a, b) or a - b, not ==")
    if isinstance(term, sympy.Equality):
        return {"term": to_tree(term.lhs - term.rhs), "inequality": False}
    if isinstance(term, sympy.GreaterThan | sympy.LessThan | sympy.StrictGreaterThan | sympy.StrictLessThan):
        return {"term": to_tree(term.gts - term.lts), "inequality": True}
    if isinstance(term, sympy.And | sympy.Or | sympy.Not | sympy.Unequality):
        raise InputError(f"the constraint {term} must be one equation or inequality; list each separately")
    return {"term": to_tree(term), "inequality": False}


def _negate(condition: Tree) -> Tree:
    return ["equal", condition, 0]


def to_tree(expression: Expression) -> Tree:
    """A SymPy expression or a number as a JSON tree."""
    try:
        expression = sympy.sympify(expression, strict=True)
    except sympy.SympifyError:
        raise InputError(f"{expression!r} is not a SymPy expression or a number") from None
    if expression.is_Symbol:
        if assumed := [fact for fact in _SILENT_ASSUMPTIONS if getattr(expression, f"is_{fact}")]:
            raise InputError(
                f"the symbol {expression.name!r} was made with {assumed[0]}=True, under which SymPy drops conditions "
                f"such as {expression.name} > 0 and simplifies Max, Min and Abs before asvfi sees them. Make it with "
                "no assumption, and state the limit as a bound or a requirement"
            )
        return expression.name
    if expression in (sympy.oo, -sympy.oo):
        return ["mul", int(sympy.sign(expression)), ["infinity"]]
    if expression in (sympy.true, sympy.false):
        return float(bool(expression))
    if expression.is_Atom and expression.is_real:
        return float(expression)
    if isinstance(expression, sympy.Piecewise):
        tree: Tree = NOT_A_NUMBER  # where no branch applies
        for value, condition in reversed(expression.args):
            tree = ["where", to_tree(condition), to_tree(value), tree]
        return tree
    kind, parts = type(expression).__name__, [to_tree(part) for part in expression.args]
    match kind:
        case "Add" | "Mul" | "Pow" | "exp" | "log" | "sin" | "cos" | "tanh" | "atan" | "box_cox":
            return [kind.lower(), *parts]
        case "total" | "mean" | "linked":
            return [kind, *parts]
        case "Abs":
            return absolute(parts[0])
        case "Max":
            return reduce(larger, parts)
        case "Min":
            return reduce(smaller, parts)
        case "StrictLessThan" | "StrictGreaterThan":
            return ["less", to_tree(expression.lts), to_tree(expression.gts)]
        case "LessThan" | "GreaterThan":
            return _negate(["less", to_tree(expression.gts), to_tree(expression.lts)])
        case "Equality":
            return ["equal", *parts]
        case "Unequality":
            return _negate(["equal", *parts])
        case "And":
            return ["mul", *parts]
        case "Or":
            return ["less", 0, ["add", *parts]]
        case "Not":
            return _negate(parts[0])
    raise InputError(
        f"{expression} cannot be used in a model: expressions are real and built from + - * / **, exp, log, sqrt, "
        "sin, cos, tanh, atan, Abs, Min, Max, Piecewise, and asvfi's box_cox, total, mean and linked"
    )
