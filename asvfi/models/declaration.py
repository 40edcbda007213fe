"""How a user declares a model: one block, in SymPy expressions, repeated over the sectors.

    V(x, s) = max_u  sum_j reward(x_j, u_j, s)  +  discount * E V(x', s')
    x'_j = transition(x_j, u_j, s, own shocks_j, common shocks),     s' = transition(s, common shocks)
    lower(x_j, s) <= u_j <= upper(x_j, s),     sum_j coupling(x_j, u_j, s) = 0

All shocks are independent standard normal. Symbols are told apart by name alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import sympy

from asvfi.errors import InputError
from asvfi.models.expressions import NOT_A_NUMBER, Tree, absolute, larger, smaller

Expression = Any  # a SymPy expression or a number
Name = Any  # a SymPy symbol or its name

_SILENT_ASSUMPTIONS = ("positive", "negative", "nonnegative", "nonpositive", "nonzero", "integer", "rational")
_box_cox = sympy.Function("box_cox")


def box_cox(x: Expression, power: Expression) -> Expression:
    """(x**power - 1) / power, which is log(x) at power 0 and smooth through it: CRRA utility at 1 - gamma."""
    return _box_cox(x, power)


@dataclass(frozen=True)
class State:
    """The range in which accuracy is promised. A positive range is treated in logs unless `log` is false."""

    low: Expression
    high: Expression
    log: bool = True


@dataclass(frozen=True, kw_only=True)
class Control:
    """A first guess and optional bounds, each an expression in states and parameters."""

    guess: Expression
    lower: Expression = None
    upper: Expression = None


@dataclass(frozen=True, kw_only=True)
class Model:
    """One block of a model. See docs/models.md."""

    states: Mapping[Name, State]
    controls: Mapping[Name, Control]
    reward: Expression
    transition: Mapping[Name, Expression]
    discount: Expression
    parameters: Mapping[Name, Any] = field(default_factory=dict)
    shocks: Sequence[Name] = ()
    common_shocks: Sequence[Name] = ()
    shared_states: Mapping[Name, State] = field(default_factory=dict)
    coupling: Sequence[Expression] = ()
    requirements: Mapping[str, Expression] = field(default_factory=dict)
    quantities: Mapping[Name, Expression] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for part in ("states", "shared_states", "controls", "transition", "parameters", "requirements", "quantities"):
            if not isinstance(getattr(self, part), Mapping):
                raise InputError(f"{part} must be a dict, by symbol or name")
        for part in ("shocks", "common_shocks", "coupling"):
            if not isinstance(getattr(self, part), list | tuple):
                raise InputError(f"{part} must be a list")
        for part, kind in {"states": State, "shared_states": State, "controls": Control}.items():
            for name, given in getattr(self, part).items():
                if not isinstance(given, kind):
                    raise InputError(f"{part}: {str(name)!r} must be an asvfi.{kind.__name__}, not {given!r}")

    def as_json(self) -> dict[str, Any]:
        """The declaration with every expression as a tree."""

        for name in [
            *self.states,
            *self.shared_states,
            *self.controls,
            *self.parameters,
            *self.shocks,
            *self.common_shocks,
        ]:
            if isinstance(name, sympy.Symbol):
                to_tree(name)  # its assumptions may have removed it from every expression

        def ranges(states: Mapping[Name, State]) -> dict[str, Any]:
            return {
                str(name): {"low": to_tree(state.low), "high": to_tree(state.high), "log": state.log}
                for name, state in states.items()
            }

        def trees(expressions: Mapping[Name, Expression]) -> dict[str, Tree]:
            return {str(name): to_tree(value) for name, value in expressions.items()}

        def parts(control: Control) -> dict[str, Tree]:
            bounds = {"lower": control.lower, "upper": control.upper}
            optional = {side: None if bound is None else to_tree(bound) for side, bound in bounds.items()}
            return {"guess": to_tree(control.guess), **optional}

        return {
            "states": ranges(self.states),
            "shared_states": ranges(self.shared_states),
            "controls": {str(name): parts(control) for name, control in self.controls.items()},
            "shocks": [str(name) for name in self.shocks],
            "common_shocks": [str(name) for name in self.common_shocks],
            "parameters": {str(name): value for name, value in self.parameters.items()},
            "reward": to_tree(self.reward),
            "discount": to_tree(self.discount),
            "transition": trees(self.transition),
            "coupling": [_constraint(term) for term in self.coupling],
            "requirements": trees(self.requirements),
            "quantities": trees(self.quantities),
        }


def _constraint(term: Expression) -> dict[str, Any]:
    if isinstance(term, bool):
        raise InputError(f"a coupling constraint is just {term}: write an equation as sympy.Eq(a, b) or a - b, not ==")
    if isinstance(term, sympy.Equality):
        return {"term": to_tree(term.lhs - term.rhs), "inequality": False}
    if isinstance(term, sympy.GreaterThan | sympy.LessThan | sympy.StrictGreaterThan | sympy.StrictLessThan):
        return {"term": to_tree(term.gts - term.lts), "inequality": True}
    if isinstance(term, sympy.And | sympy.Or | sympy.Not | sympy.Unequality):
        raise InputError(f"the coupling constraint {term} must be one equation or inequality; list each separately")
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
        "sin, cos, tanh, atan, Abs, Min, Max, Piecewise and asvfi.box_cox"
    )
