"""A word in a place where it has no meaning is refused with the reason."""

import numpy as np
import pytest
from sympy import Eq, log, symbols

import asvfi
from asvfi import ByPeriod, Chain, Control, Discrete, EpsteinZin, Model, State, linked, mean, total
from asvfi.models.calibration import default_sectors

k, s, z, c, v, e, p, m = symbols("k s z c v e p m")
KEPT, EVEN = k**0.3 - c, [[0.5, 0.5], [0.5, 0.5]]
SHARED = {"shared_states": {s: State(1, 2)}}


def chain(values, matrix):
    return {"states": {k: State(0.1, 1), z: Chain(values, matrix)}}


REFUSED = {
    "lower of control 'c' cannot use mean of 'k'.*is a constraint": {"controls": {c: Control(guess=1, lower=mean(k))}},
    "the discount cannot depend on 'k'": {"discount": 0.9 / (1 + mean(k))},
    "the shock 'e' inside total": {"transition": {k: KEPT + total(e)}},
    "transition of 's' cannot depend on 'c', which differs.*inside asvfi.total": SHARED
    | {"transition": {k: KEPT, s: c}},
    "transition of 's' cannot depend on 'm', which differs": SHARED
    | {"transition": {k: KEPT, s: linked(m, c)}, "parameters": {m: EVEN}},
    "'p' must be the same in all sectors: the transition of 's'": SHARED
    | {"transition": {k: KEPT, s: p * s}, "parameters": {p: [0.1, 0.2]}},
    "upper of control 'v' cannot depend on 'k', which differs": {"shared_controls": {v: Control(guess=0, upper=k)}},
    "constraint 1 holds no control": {"constraints": [k <= 1]},
    "a constraint is just True": {"constraints": [Eq(c, c)]},
    "first argument of linked must be a parameter, not 'k'": {"reward": log(linked(k, c))},
    "'m' to be a 2 by 2 matrix, and it is 3 by 3": {"reward": log(linked(m, c)), "parameters": {m: np.eye(3)}},
    "uses the matrix 'm', which can only be": {"reward": m * log(linked(m, c)), "parameters": {m: EVEN}},
    "'m' is a matrix, but no asvfi.linked": {"parameters": {m: EVEN}},
    "row 2 of the chain 'z', from the value 2, has probabilities that sum to 0.9": chain([1, 2], [[1, 0], [0.5, 0.4]]),
    "row 1 of the chain 'z'.* the probability -0.1": chain([1, 2], [[1.1, -0.1], [0, 1]]),
    "2 values and 1 rows": chain([1, 2], [[1, 0]]),
    "must all differ": chain([1, 1], EVEN),
    "the chain 'z' moves by its matrix": chain([1, 2], EVEN) | {"transition": {k: KEPT, z: z}},
    "'p' has a distribution, but is not among the shocks": {"distributions": {p: Discrete([0], [1])}},
    "the discrete shock 'e' has 3 probabilities for 2": {"distributions": {e: Discrete([0, 1], [0.2, 0.3, 0.5])}},
    "the reward cannot depend on the period, since the model has no horizon": {"reward": log(c) * asvfi.period},
    "'p' is ByPeriod, which needs a horizon": {"parameters": {p: ByPeriod([1, 2])}},
    "'p' needs one number for each of 3 periods": {"parameters": {p: ByPeriod([1, 2])}, "horizon": 3},
    "a terminal value needs a horizon": {"terminal": k},
    "so of the sign of r = -1. This one has the other sign": {
        "reward": c**0.5,
        "risk": EpsteinZin(risk_aversion=5, elasticity=0.5),
    },
    "This one has another power": {"reward": asvfi.box_cox(c, -2), "risk": EpsteinZin(risk_aversion=5, elasticity=0.5)},
    "the elasticity of Epstein-Zin preferences must be positive": {"risk": EpsteinZin(risk_aversion=5, elasticity=0)},
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_misplaced_word(reason):
    parts = {
        "states": {k: State(0.1, 1)},
        "controls": {c: Control(lower=0, guess=0.3)},
        "shocks": [e],
        "reward": log(c),
        "transition": {k: KEPT},
        "discount": 0.9,
    }
    with pytest.raises(asvfi.InputError, match=reason):
        asvfi.solve(Model(**parts | REFUSED[reason]), sectors=2)


@pytest.mark.parametrize(
    ("model", "parameters", "sectors"),
    [("brock_mirman", {}, 1), ("brock_mirman", {"alpha": [0.3, 0.35, 0.4]}, 3), ("growth", {}, 2), ("network", {}, 37)],
)
def test_the_default_number_of_sectors(model, parameters, sectors):
    assert default_sectors(model, parameters) == sectors
