"""Each mistake in a declaration is refused before solving, with its cause."""

from dataclasses import replace

import pytest
import sympy

import asvfi
from asvfi import Control, Model, State

k, c, e, z, alpha, beta, other = sympy.symbols("k c e z alpha beta other")
SOUND = Model(
    parameters={alpha: 0.36, beta: 0.9},
    states={k: State(0.1, 0.5)},
    controls={c: Control(lower=0, upper=k**alpha, guess=k**alpha / 2)},
    shocks=[e],
    reward=sympy.log(c),
    transition={k: k**alpha - c + 0.001 * e},
    discount=beta,
    requirements={"alpha must be below 1": alpha < 1},
)

DECLARATIONS = {
    "the reward uses the undeclared symbol 'alpah'; did you mean 'alpha'": {"reward": sympy.Symbol("alpah") * c},
    "the reward cannot depend on 'e', one of the shocks": {"reward": c + e},
    "the guess of control 'c' cannot depend on 'c'": {"controls": {c: Control(guess=c)}},
    "the transition of 'z' cannot depend on 'k'": {"shared_states": {z: State(0, 1)}, "transition": {k: c, z: k}},
    "'k' is declared twice": {"shocks": [e, k]},
    "'a b' cannot name a symbol": {"shocks": [e, "a b"]},
    "at least one state and one control": {"controls": {}},
    "the name 'value' is taken": {"quantities": {"value": c}},
    "the name 'next_k' is taken": {"controls": {c: Control(guess=0.1), "next_k": Control(guess=0)}},
    "'K/L' cannot name a quantity": {"quantities": {"K/L": k}},
    "state 'k' has no transition": {"transition": {}},
    "'other' is not a declared state": {"transition": {k: c, other: c}},
    "state 'k' has the empty or unbounded range": {"states": {k: State(1, alpha)}},
    "states: 'k' must be an asvfi.State": {"states": {k: (0.1, 0.5)}},
    "controls: 'c' must be an asvfi.Control": {"controls": {c: 0.1}},
    "coupling must be a list": {"coupling": c - k},
    "shocks must be a list": {"shocks": "e"},
    "transition must be a dict": {"transition": k - c},
    "coupling constraint 1 holds no control": {"coupling": [k - 1]},
    "must be one equation or inequality": {"coupling": [(c > 0) & (c < k)]},
    "None is not a SymPy expression": {"controls": {c: Control(guess=None)}},
    "write an equation as sympy.Eq": {"coupling": [c == k]},
    "'log\\(c\\)' is not a SymPy expression": {"reward": "log(c)"},
    "erf\\(c\\) cannot be used in a model": {"reward": sympy.erf(c)},
    "parameter 'alpha' needs a value": {"parameters": {alpha: None, beta: 0.9}},
    "the discount factor is not between 0 and 1 at": {
        "shared_states": {z: State(0.5, 1.5)},
        "transition": {k: k**alpha - c, z: z},
        "discount": z,
    },
    "control 'c' has empty bounds .* at k = ": {"controls": {c: Control(lower=0.3, upper=k, guess=0.3)}},
    "a bound of control 'c' is not a number": {"controls": {c: Control(upper=sympy.log(k - 0.3), guess=0.1)}},
    "the guess of control 'c' is not finite": {"controls": {c: Control(guess=sympy.log(k - 0.3))}},
    "not finite: the reward is infinite or NaN": {"controls": {c: Control(guess=0)}},
    "not finite: coupling constraint 1": {"coupling": [sympy.log(c - 1)]},
    "not finite: the transition of 'k'": {"transition": {k: sympy.log(c - 1)}},
    "no controls meet the bounds and the coupling constraints": {"coupling": [c + 1]},
    "the reward has no maximum": {"reward": c**2, "controls": {c: Control(guess=1)}, "transition": {k: k}},
}


@pytest.mark.parametrize("message", DECLARATIONS)
def test_a_faulty_declaration(message):
    with pytest.raises(asvfi.InputError, match=message):
        asvfi.solve(replace(SOUND, **DECLARATIONS[message]), sectors=2)


RANGE = {"low": 0.3, "high": 0.4}
SETTINGS = {
    "no parameter 'alfa'; did you mean 'alpha'": {"parameters": {"alfa": 0.3}},
    "'alpha' has 3 values for 2 sectors": {"parameters": {"alpha": [0.1, 0.2, 0.3]}},
    "'beta' must be the same in all sectors": {"parameters": {"beta": [0.8, 0.9]}},
    "discount factor \\(beta\\) must lie strictly between 0 and 1": {"parameters": {"beta": 1}},
    "parameters: alpha must be below 1": {"uncertain": {"alpha": {"low": 0.3, "high": 1.1}}},
    "both parameters and uncertain": {"parameters": {"alpha": 0.3}, "uncertain": {"alpha": RANGE}},
    "needs a parameter under `uncertain`": {"quantity": {"expression": "c"}},
}
QUANTITIES = {
    "quantity.expression: .* unknown name 'e'": {"expression": "c + e"},
    "quantity.at must give the states k, and gives alpha, k": {"expression": "c", "at": {"alpha": 0.3, "k": 0.2}},
    "quantity.at: k lies outside its range": {"expression": "c", "at": {"k": 2}},
    "quantity.at: k takes one number, or one a sector": {"expression": "c", "at": {"k": [0.2] * 3}},
    "the simulation would hold": {"expression": "c", "samples": 20_000, "paths": 10_000},
}
SETTINGS |= {message: {"uncertain": {"alpha": RANGE}, "quantity": given} for message, given in QUANTITIES.items()}


@pytest.mark.parametrize("message", SETTINGS)
def test_faulty_settings(message):
    with pytest.raises(asvfi.InputError, match=message):
        asvfi.solve(SOUND, sectors=2, **SETTINGS[message])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "mine.py does not exist"),
        ("economi = 1", "defines no 'economy'; did you mean 'economi'"),
        ("economy = 1", "must be an asvfi.Model"),
        ("a = 1\nb = a / 0", "failed when it was imported at line 2: ZeroDivisionError"),
        ("def economy(sectors):\n    return missing", "failed at line 2: NameError"),
    ],
)
def test_a_faulty_file(tmp_path, source, message):
    if source:
        (tmp_path / "mine.py").write_text(source)
    with pytest.raises(asvfi.InputError, match=message):
        asvfi.solve(f"{tmp_path}/mine.py:economy")


@pytest.mark.parametrize("assumption", ["positive", "nonnegative", "negative", "nonzero", "integer"])
@pytest.mark.parametrize("role", ["parameter", "control"])
def test_an_assumption_with_which_sympy_would_change_the_model(assumption, role):
    """With positive=True, SymPy makes `other > 0` true and Max(0, other) other, before asvfi sees either."""
    assumed = sympy.Symbol("other", **{assumption: True})
    changes = {
        "parameter": {"parameters": {**SOUND.parameters, assumed: -1}, "requirements": {"positive": assumed > 0}},
        "control": {"controls": {**SOUND.controls, assumed: Control(guess=1)}, "reward": c - sympy.Max(0, assumed)},
    }
    with pytest.raises(asvfi.InputError, match=f"'other' was made with {assumption}=True"):
        asvfi.solve(replace(SOUND, **changes[role]), sectors=1)
