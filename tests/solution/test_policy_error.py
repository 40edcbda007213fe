"""The estimate of the policy's error, against the true error of value functions that are wrong on purpose."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

import asvfi
from asvfi.bellman.quadrature import Rungs
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solution.assessment import assess
from asvfi.solution.solution import Solution
from asvfi.solution.verdict import verdict
from asvfi.solver import checkpoints, rounds
from asvfi.solver.nodes import with_enough_nodes
from tests.solver.economies import e, firm, i, k, ramsey, ramsey_error, z

CASE = Case(model="", sectors=1)


@pytest.fixture(scope="module")
def candidate():
    return rounds.solve_rounds(CASE, rounds.declare(CASE, ramsey()))


def judged(candidate, limit=1.0, **changes):
    case, wrong = Case(sectors=1, accuracy={"limit": limit}), replace(candidate, **changes)
    return verdict(case, checkpoints.of_candidate(wrong), assess(case, wrong, World()))


def scaled(fitted, factors):
    return replace(fitted, coefficients=factors * fitted.coefficients)


SPOILERS = {
    "a little too steep": lambda degree: 1 + 1e-4,
    "far too steep": lambda degree: 1.05,
    "too curved": lambda degree: 1 + 0.01 * (degree == 2),
    "cut to a cubic": lambda degree: degree <= 3,
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_spoilt_value_function_claims_about_its_true_error(candidate, name):
    fitted = candidate.fitted
    errors, stored = judged(candidate, fitted=scaled(fitted, SPOILERS[name](fitted.basis.terms[:, 1])))
    true = ramsey_error(Solution(stored))
    assert true.mean() > 1e-5
    assert 1 / 5 <= errors["policy_error"].item() / true.mean() <= 5
    assert 1 / 5 <= errors["policy_error_max"].item() / true.max() <= 5


def test_a_coarse_solve_claims_about_its_true_error():
    wide = {"low": 0.02, "high": 20, "sigma": 0.1}
    solution = asvfi.solve(ramsey(**wide), sectors=1, solver={"terms": 8}, accuracy={"limit": 0.1})
    true = ramsey_error(solution, **wide).mean()
    assert true > 2e-6
    assert 1 / 5 <= solution.errors["policy_error"].item() / true <= 5


def test_the_limit_refuses_a_wrong_policy_whose_euler_errors_are_within_it(candidate):
    fitted = scaled(candidate.fitted, 1.01)
    true = ramsey_error(Solution(judged(candidate, fitted=fitted)[1])).mean()
    errors, stored = judged(candidate, true / 2, fitted=fitted)
    assert max(errors["euler_mean"].item(), errors["path_euler_mean"].item()) < true / 2
    assert (errors["status"].item(), stored) == ("inaccurate", None)
    assert errors["advice"].item().startswith("The policy error of 'c'")


def test_the_error_of_too_few_quadrature_nodes_is_seen(monkeypatch):
    monkeypatch.setattr(rounds, "with_enough_nodes", lambda bellman, *_: bellman)
    model = firm(shocks=[e], transition={k: 0.5 * k + i, z: 0.01 * sympy.exp(e)})
    solution = asvfi.solve(model, sectors=1, accuracy={"target": 0.1, "limit": 0.1})
    true = abs(solution.policy(k=0, z=0)["i"].item() / (0.9 * 0.01 * np.exp(0.5) / (1 - 0.9 * 0.5)) - 1)
    assert true > 1e-3
    assert 1 / 5 <= solution.errors["policy_error"].item() / true <= 5


def test_a_round_does_not_chase_nodes_without_end():
    """No rule meets a tolerance of zero. Two shocks take 9, 25, 49 and then 100 nodes."""
    other = sympy.Symbol("other")
    model = firm(shocks=[e, other], transition={k: 0.5 * k + i, z: 0.01 * sympy.exp(e + other)})
    solution = asvfi.solve(model, sectors=1)
    first = solution.bellman.under(Rungs.first(solution.model))
    assert len(with_enough_nodes(first, solution.fitted, 0.0, np.random.default_rng(0)).rule) == 49
