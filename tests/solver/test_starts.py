"""The guess, the range and the units say nothing about the economy, so none of them changes the answer."""

import pytest

import asvfi
from tests.solver.economies import k, ramsey, ramsey_error

VARIANTS = {
    "plain": ({}, 3e-9),
    "a constant guess": ({"guess": 0.1}, 3e-9),
    "a guess on its bound": ({"guess": 0}, 3e-9),
    "a guess outside its bounds": ({"guess": -1}, 3e-9),
    "a guess that is infeasible at low capital": ({"guess": 1.0}, 3e-9),
    "a guess that eats all capital": ({"guess": 0.9 * k}, 3e-9),
    "a narrow range": ({"low": 0.99, "high": 1.01}, 1e-5),
    "a wide range": ({"low": 0.02, "high": 20}, 2e-7),
    "a range away from the steady state": ({"low": 0.1, "high": 0.3}, 5e-8),
    "a range in levels": ({"log": False}, 8e-7),
    "large units": ({"unit": 1e6, "utils": 1e-8}, 3e-9),
    "small units": ({"unit": 1e-5, "utils": 1e9}, 3e-9),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_the_policy_is_the_true_one(name):
    variant, limit = VARIANTS[name]
    solution = asvfi.solve(ramsey(**variant), sectors=1)
    error = ramsey_error(solution, **variant)
    assert error.max() <= limit
    assert error.mean() <= 5 * solution.errors["policy_error"].item()
