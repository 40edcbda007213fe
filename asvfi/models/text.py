"""An expression typed as text, such as `log(consumption / production)`, as a tree. It is parsed and never run."""

import ast
import math
from collections.abc import Callable, Mapping
from functools import reduce

from asvfi.errors import InputError, nearest
from asvfi.models.expressions import Tree, absolute, larger, smaller

_OPERATORS: dict[type, Callable[..., Tree]] = {
    ast.Add: lambda a, b: ["add", a, b],
    ast.Sub: lambda a, b: ["add", a, ["mul", -1, b]],
    ast.Mult: lambda a, b: ["mul", a, b],
    ast.Div: lambda a, b: ["mul", a, ["reciprocal", b]],
    ast.Pow: lambda a, b: ["pow", a, b],
    ast.USub: lambda a: ["mul", -1, a],
    ast.UAdd: lambda a: a,
}


def parse(text: str, names: Mapping[str, Tree]) -> Tree:
    """The tree of `text`, in which each name stands for its tree in `names`."""

    def convert(node: ast.expr) -> Tree:
        match node:
            case ast.Constant(int() | float() as number) if math.isfinite(number):
                return float(number)
            case ast.Name(name) if name in names:
                return names[name]
            case ast.Name(name):
                raise InputError(f"{text!r} uses the unknown name {name!r}; {nearest(name, names)}")
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](convert(left), convert(right))
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                return _OPERATORS[type(operator)](convert(operand))
            case ast.Call(ast.Name("exp" | "log" | "sin" | "cos" | "tanh" | "atan" as function), [operand], []):
                return [function, convert(operand)]
            case ast.Call(ast.Name("sqrt"), [operand], []):
                return ["pow", convert(operand), 0.5]
            case ast.Call(ast.Name("abs"), [operand], []):
                return absolute(convert(operand))
            case ast.Call(ast.Name("min" | "max" as function), [_, _] as operands, []):
                return reduce(smaller if function == "min" else larger, map(convert, operands))
        raise InputError(
            f"{ast.unparse(node)!r} cannot be used: write numbers and names with + - * / **, exp, log, sqrt, sin, cos, "
            "tanh, atan, abs, min(a, b) and max(a, b)"
        )

    try:
        return convert(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, OverflowError) as error:
        raise InputError(f"{text!r} is not an expression: {error.args[0]}") from None
