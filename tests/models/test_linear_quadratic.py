"""Linear-quadratic models, written as a user would, against SciPy's Riccati solver on the whole stacked economy."""

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from scipy.linalg import block_diag, null_space, solve_discrete_are

import asvfi

BETA = 0.9


def riccati(A, B, Q, R, C, x):
    """Value and controls at the rows of x, for the reward -x'Qx - u'Ru and x' = Ax + Bu + C shocks."""
    P = solve_discrete_are(BETA**0.5 * A, BETA**0.5 * B, Q, R)
    F = BETA * np.linalg.solve(R + BETA * B.T @ P @ B, B.T @ P @ A)
    return -np.einsum("pi,ij,pj->p", x, P, x) - BETA / (1 - BETA) * np.trace(C.T @ P @ C), -x @ F.T


def test_six_coupled_states_as_one_block():
    rng = np.random.default_rng(0)
    A, B = 0.6 * np.eye(6) + 0.08 * rng.standard_normal((6, 6)), 0.5 * rng.standard_normal((6, 2))
    Q, R, C = np.eye(6) + 0.2, np.diag([1.0, 2.0]), 0.05 * rng.standard_normal((6, 3))
    x, u, e = (sympy.Matrix(sympy.symbols(names)) for names in ("x:6", "u:2", "e:3"))
    model = asvfi.Model(
        states=dict.fromkeys(x, asvfi.State(-1, 1)),
        controls=dict.fromkeys(u, asvfi.Control(guess=0)),
        shocks=list(e),
        reward=-(x.T * Q * x + u.T * R * u)[0],
        transition=dict(zip(x, A * x + B * u + C * e, strict=True)),
        discount=BETA,
    )
    solution = asvfi.solve(model, sectors=1)

    points = rng.uniform(-1, 1, (200, 6))
    at = {f"x{i}": points[:, [i]] for i in range(6)}
    value, controls = riccati(A, B, Q, R, C, points)
    assert_allclose(solution.value(**at), value, rtol=0, atol=1e-5)
    policy = solution.policy(**at)
    assert_allclose(np.hstack([policy["u0"], policy["u1"]]), controls, rtol=0, atol=6e-7)


@pytest.mark.slow
def test_unequal_sectors_with_every_kind_of_shock_and_two_constraints():
    """Two states and controls a sector, a cost by sector, a shared state, and own and common shocks."""
    sectors, costs = 3, np.array([0.5, 1.0, 2.0])
    x, y, z, u, v, own, common, cost = sympy.symbols("x y z u v own common cost")
    model = asvfi.Model(
        parameters={cost: 1.0},
        states={x: asvfi.State(-1, 1), y: asvfi.State(-1, 1)},
        shared_states={z: asvfi.State(-1, 1)},
        controls={u: asvfi.Control(guess=0), v: asvfi.Control(guess=0)},
        shocks=[own],
        common_shocks=[common],
        reward=-(x**2) - y**2 - cost * u**2 - v**2,
        transition={
            x: 0.6 * x + 0.1 * y + 0.2 * z + u + 0.05 * own,
            y: 0.5 * y + v + 0.04 * common,
            z: 0.7 * z + 0.1 * common,
        },
        coupling=[u, sympy.Eq(v, u / 2 * cost)],
        discount=BETA,
    )
    solution = asvfi.solve(model, sectors=sectors, parameters={"cost": list(costs)})

    one, ones = np.eye(sectors), np.ones(sectors)
    A = block_diag(np.kron([[0.6, 0.1], [0, 0.5]], one), 0.7)
    A[:sectors, -1] = 0.2
    C = block_diag(0.05 * one, np.r_[0.04 * ones, 0.1][:, None])
    allowed = null_space([np.r_[ones, 0 * ones], np.r_[-costs / 2, ones]])
    B, R = np.eye(7, 6) @ allowed, allowed.T @ np.diag(np.r_[costs, ones]) @ allowed
    points = np.random.default_rng(0).uniform(-1, 1, (100, 7))
    value, free = riccati(A, B, np.diag([1.0] * 6 + [0]), R, C, points)

    at = {"x": points[:, :3], "y": points[:, 3:6], "z": points[:, 6]}
    policy = solution.policy(**at)
    assert_allclose(np.hstack([policy["u"], policy["v"]]), free @ allowed.T, rtol=0, atol=2e-8)
    assert_allclose(solution.value(**at), value, rtol=0, atol=3e-6)
    assert_allclose(policy["next_z"], 0.7 * at["z"])
