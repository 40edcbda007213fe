"""Trees, their derivatives and typed text, against SymPy."""

import json

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import asvfi
from asvfi.models.declaration import to_tree
from asvfi.models.expressions import Graph, evaluate
from asvfi.models.text import parse

x, y, p = sympy.symbols("x y p", real=True)
FORMS = [
    lambda a, b: a + b,
    lambda a, b: a - 2 * b,
    lambda a, b: a * b,
    lambda a, b: a / (1 + b**2),
    lambda a, b: a**3 + (1 + b**2) ** -2,
    lambda a, b: (1 + a**2) ** sympy.sin(b),
    lambda a, b: (1 + a**2) ** p * sympy.sqrt(2 + sympy.cos(b)),
    lambda a, b: sympy.exp(sympy.tanh(a)) * sympy.log(1 + b**2),
    lambda a, b: sympy.atan(a * b),
    lambda a, b: sympy.Piecewise((a, (x > 1.0123) & ~(y >= 1.3123)), (b, (x < 0.7123) | (y > 1.7123)), (a * b, True)),
    lambda a, b: asvfi.box_cox(1 + a**2, 2 + sympy.sin(b)),
]
expressions = st.recursive(
    st.sampled_from([x, y, p, x * y, sympy.Rational(1, 3)]),
    lambda inner: st.builds(lambda form, a, b: form(a, b), st.sampled_from(FORMS), inner, inner),
    max_leaves=4,
)
numbers = st.integers(30, 200).map(lambda n: n / 100)


@settings(max_examples=60)
@given(expressions, numbers, numbers, numbers)
def test_values_and_two_derivatives_match_sympy(expression, at_x, at_y, at_p):
    graph = Graph({"p": at_p})
    node = graph.parse(json.loads(json.dumps(to_tree(expression))))
    slope = graph.derivative(node, "x")
    nodes = [node, slope, graph.derivative(node, "y"), graph.derivative(slope, "x"), graph.derivative(slope, "y")]
    found = graph.program(nodes)({"x": np.float64(at_x), "y": np.float64(at_y)})

    plain = expression.replace(sympy.Function("box_cox"), lambda base, power: (base**power - 1) / power)
    by_x = plain.diff(x)
    truth = sympy.lambdify((x, y, p), [plain, by_x, plain.diff(y), by_x.diff(x), by_x.diff(y)], "math")
    assert found == pytest.approx(truth(at_x, at_y, at_p), rel=1e-9, abs=1e-9)


@given(numbers, st.sampled_from([0, 1e-15, -1e-12, 1e-9, -1e-6]))
def test_utility_is_smooth_through_the_logarithm(consumption, power):
    graph, log = Graph({}), np.log(consumption)
    utility = graph.parse(to_tree(asvfi.box_cox(x, y)))
    found = graph.program([utility, graph.derivative(utility, "x")])({"x": consumption, "y": np.float64(power)})
    assert found == pytest.approx([log + power * log**2 / 2, consumption ** (power - 1)], rel=1e-11)


@given(numbers, numbers)
def test_kinks_take_the_slope_of_their_branch(at_x, at_y):
    at_y += 0.005
    graph = Graph({})
    node = graph.parse(to_tree(abs(x - y) + sympy.Max(x**2, y**2) + 5 * sympy.Min(x, y)))
    truth = [abs(at_x - at_y) + max(at_x, at_y) ** 2 + 5 * min(at_x, at_y), 1 + 2 * at_x if at_x > at_y else 4]
    assert graph.program([node, graph.derivative(node, "x")])({"x": at_x, "y": at_y}) == pytest.approx(truth)


def test_text_means_what_it_does_in_python():
    text = " -x**2 / 3 + max(x, y) - min(x, +2) * abs(1 - y) + sqrt(exp(x)) * log(twice) - 2**-1"
    tree = parse(text, {"x": "x", "y": "y", "twice": ["mul", 2, "y"]})
    assert evaluate(tree, {"x": 0.6, "y": 3.0}) == pytest.approx(-0.12 + 3 - 1.2 + np.exp(0.3) * np.log(6) - 0.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("capitl", "unknown name 'capitl'; did you mean 'capital'"),
        ("capital +", "is not an expression"),
        ("", "is not an expression"),
        ("capital ^ 2", r"'capital \^ 2' cannot be used"),
        ("capital.mean()", "cannot be used"),
        ("print(capital)", "cannot be used"),
        ("log(capital, 2)", "cannot be used"),
        ("'capital'", "cannot be used"),
        ("1e999", "cannot be used"),
    ],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(asvfi.InputError, match=message):
        parse(text, {"capital": "capital"})
