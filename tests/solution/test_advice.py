"""A model that cannot be solved is told the cause, and a good solution survives a few states that fail."""

import re
from dataclasses import replace

import pytest
import sympy

import asvfi
from tests.solver.economies import c, e, firm, firm_q, i, k, ramsey, z

REFUSALS = asvfi.InputError, asvfi.NotSolvedError


@pytest.mark.parametrize(
    "reward",
    [pytest.param(z * k + 2 * k**2 - i**2 / 2, marks=pytest.mark.slow), z * k + i**2 / 2],
    ids=["in the state", "in the control"],
)
def test_a_problem_that_is_not_concave(reward):
    with pytest.raises(REFUSALS, match=r"concave|the reward has no maximum") as refusal:
        asvfi.solve(firm(reward=reward), sectors=1)
    assert "solver.dimension" not in str(refusal.value)


@pytest.mark.slow
def test_a_subspace_that_the_user_keeps_too_small_is_named():
    with pytest.raises(asvfi.NotSolvedError, match=r"solver\.dimension fixes"):
        asvfi.solve(sectors=4, solver={"dimension": 1}, accuracy={"limit": 1e-4, "time_limit": 1e-3})


@pytest.mark.slow
def test_a_shock_too_large_for_the_domain():
    """Added to capital, it makes that negative."""
    model = ramsey(sigma=0)
    with pytest.raises(REFUSALS, match=r"[Uu]se a smaller shock") as refusal:
        asvfi.solve(replace(model, transition={k: model.transition[k] + e}), sectors=1)
    assert re.search(r"failed at \d+ of \d+ .*, such as .*k = -", str(refusal.value))
    assert "solver.dimension" not in str(refusal.value)


@pytest.mark.slow
def test_controls_that_have_bounds_are_not_told_to_get_some():
    model = replace(ramsey(), controls={c: asvfi.Control(lower=0.4, upper=1, guess=0.5)})
    with pytest.raises(REFUSALS) as refusal:
        asvfi.solve(model, sectors=1)
    assert "Bound it" not in str(refusal.value)
    assert re.search(r"k = -?\d", str(refusal.value))


def undefined_above(level):
    return firm(reward=z * k - i**2 / 2 + sympy.Piecewise((0, (z < level) | (k < 0))))


def test_a_few_failed_test_states_are_named_and_do_not_discard_the_solution():
    solution = asvfi.solve(undefined_above(0.98), sectors=1, accuracy={"paths": 32})
    assert solution.errors["failed_test_states"].item() > 0
    assert re.search(r"failed at \d of \d+ .*, such as k = \S+, z = (1|0\.9[89])", solution.errors["advice"].item())
    assert solution.policy(k=1.0, z=0.5)["i"].item() == pytest.approx(firm_q(0.5), rel=1e-7)


def test_many_failed_states_are_no_solution():
    with pytest.raises(asvfi.NotSolvedError, match=r"failed at \d+ of \d+ .* the reward is not finite"):
        asvfi.solve(undefined_above(0.2), sectors=1)
