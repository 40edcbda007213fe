"""Under a kink and large shocks the residual swings so much that a few paths mostly measure their own noise."""

import numpy as np
import pytest
from sympy import Max, exp, symbols

import asvfi
from asvfi.solver import measurement

ALPHA, WAGE, FIRING, CONVEX, STAY, RHO, SIGMA, BETA = 0.65, 0.65, 0.1, 0.3, 0.92, 0.85, 0.1, 0.96
n, z, hires, shock = symbols("n z hires shock")
LABOUR_DEMAND = asvfi.Model(
    states={n: asvfi.State(0.3, 3), z: asvfi.State(-0.4, 0.4)},
    controls={hires: asvfi.Control(guess=0.1)},
    shocks=[shock],
    reward=exp(z) * (n + hires) ** ALPHA - WAGE * (n + hires) - FIRING * Max(0, -hires) - CONVEX * hires**2,
    transition={n: STAY * (n + hires), z: RHO * z + SIGMA * shock},
    discount=BETA,
)


@pytest.fixture(scope="module")
def truth():
    """States over the box and their hires, by endogenous grid points."""
    staff, levels = np.geomspace(0.05, 12, 3000), np.linspace(-1.2, 1.2, 241)[:, None]
    moves = np.exp(-(((levels.T - RHO * levels) / SIGMA) ** 2) / 2)
    moves, marginal = moves / moves.sum(axis=1, keepdims=True), np.zeros((len(levels), len(staff)))
    for _ in range(80):
        worth = ALPHA * np.exp(levels) * staff ** (ALPHA - 1) - WAGE + BETA * STAY * moves @ marginal
        hired = (np.maximum(worth, 0) + np.minimum(worth + FIRING, 0)) / (2 * CONVEX)
        marginal = np.array([np.interp(STAY * staff, staff - h, w) for h, w in zip(hired, worth, strict=True)])
    rng = np.random.default_rng(0)
    rows, before = rng.integers(80, 161, 2000), rng.uniform(0.3, 3, 2000)
    true = [np.interp(one, staff - hired[row], hired[row]) for row, one in zip(rows, before, strict=True)]
    return {"n": before[:, None], "z": levels[rows]}, np.array(true)


def true_error(solution, truth):
    states, true = truth
    sizes = np.maximum(np.abs(true), np.sqrt(np.mean(true**2)))
    return np.mean(np.abs(solution.policy(**states)["hires"].values[:, 0] - true) / sizes)


@pytest.mark.slow
def test_a_closer_look_comes_nearer_to_the_true_error(truth, monkeypatch):
    settings = {"solver": {"terms": 435, "states": 957}, "accuracy": {"limit": 1, "time_limit": 1e-9}}
    solution = asvfi.solve(LABOUR_DEMAND, **settings)
    true = true_error(solution, truth)
    assert true / 1.5 <= solution.errors["policy_error"] <= 2 * true
    monkeypatch.setattr(measurement, "DOUBTFUL", (0, 0))
    assert asvfi.solve(LABOUR_DEMAND, **settings).errors["policy_error"] > 2 * true
