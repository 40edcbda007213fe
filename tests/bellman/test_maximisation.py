"""The Bellman step against SciPy's SLSQP, on random concave problems with bounds and coupling constraints."""

import numpy as np
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from asvfi import Control, Model, State
from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.settings import Case
from asvfi.solver.rounds import declare
from benchmarks.first_guess import first_guess

x, u, v, taste = sympy.symbols("x u v taste")


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 4), st.sampled_from(["none", "equality", "inequality"]))
def test_the_maximum_is_scipys(seed, sectors, coupling):
    rng = np.random.default_rng(seed)
    tastes, (cross, cap, budget) = rng.uniform(0.5, 2, sectors), rng.uniform([-0.4, 0.05, 0.6], [0.4, 0.5, 2])

    def reward(x, u, v, taste, log):
        return taste * log(u) - u**2 / 2 - v**2 + cross * u * v - (x - 0.3) ** 2

    spent = budget + x / 4 - u - v / 2
    declared = Model(
        parameters={taste: tastes},
        states={x: State(-1, 1)},
        controls={u: Control(lower=0, guess=1), v: Control(lower=-0.2, upper=cap + x / 20, guess=-0.1)},
        reward=reward(x, u, v, taste, sympy.log),
        transition={x: x / 2 + v - u / 10},
        coupling={"none": [], "equality": [spent], "inequality": [spent >= 0]}[coupling],
        discount=0.7,
    )
    bellman = Bellman(model := declare(Case(sectors=sectors), declared))
    fitted = first_guess(model, bellman.box.own[0].widened(2))
    states = draw_states(model, bellman.box, 3, rng)
    choice = bellman.choose(fitted, states)
    assert choice.solved.all()

    for (at,), controls, value in zip(states.own, choice.controls, choice.value, strict=True):

        def loss(both, at=at):
            first, second = both.reshape(2, -1)
            later = reward(at / 2 + second - first / 10, 1, -0.1, tastes, np.log) / (1 - 0.7)
            return -np.sum(reward(at, first, second, tastes, np.log) + 0.7 * later)

        def left(both, at=at):
            return np.sum(budget + at / 4 - [1, 0.5] @ both.reshape(2, -1))

        kinds = {"none": [], "equality": ["eq"], "inequality": ["ineq"]}[coupling]
        best = minimize(
            loss,
            np.repeat([0.5, -0.1], sectors),
            method="SLSQP",
            jac="3-point",
            bounds=[(1e-6, None)] * sectors + [(-0.2, cap + one / 20) for one in at],
            constraints=[{"type": kind, "fun": left} for kind in kinds],
            tol=1e-15,
        )
        np.testing.assert_allclose(controls.ravel(), best.x, rtol=0, atol=2e-7)
        np.testing.assert_allclose(value, -best.fun, rtol=0, atol=4e-9)
