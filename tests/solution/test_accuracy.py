"""The errors that a solve reports, against Euler equations written out by hand."""

import numpy as np
import pytest
import sympy

import asvfi
from asvfi.bellman.box import draw_states
from asvfi.bellman.paths import random_shocks
from asvfi.parallel import World
from asvfi.solution.euler import euler_errors
from asvfi.solution.solution import Solution
from benchmarks.irbc_errors import published_measure


def growth_euler(solution, capital, sigma):
    """At the default calibration, with 5 Gauss-Hermite nodes for each of two sectors."""
    scale = 0.04 / (0.36 * 0.96)

    def at(capital):
        policy = solution.policy(capital=capital)
        price, growth = (policy["consumption"].values / scale) ** -2, policy["investment"].values / capital - 0.06
        product = 0.36 * scale * capital**-0.64 * policy["labor"].values ** 0.64
        return (
            policy["next_capital"].values,
            price * (1 + 0.5 * growth),
            price * (1 + product + 0.5 * growth + 0.25 * growth**2),
        )

    ahead, cost, _ = at(capital)
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    pairs = [
        (v * w / weights.sum() ** 2, [a, b])
        for a, v in zip(nodes, weights, strict=True)
        for b, w in zip(nodes, weights, strict=True)
    ]
    return np.abs(0.96 * sum(weight * at(ahead + sigma * np.array(shock))[2] for weight, shock in pairs) / cost - 1)


@pytest.mark.filterwarnings("ignore:capital leaves")
@pytest.mark.parametrize(
    ("sigma", "two", "ten"), [(0.01, 5e-8, 1e-7), pytest.param(0.03, 2e-7, 2e-7, marks=pytest.mark.slow)]
)
def test_euler_errors_with_shocks_are_small(sigma, two, ten):
    solution = asvfi.solve(sectors=2, parameters={"sigma": sigma})
    assert growth_euler(solution, np.random.default_rng(0).uniform(0.2, 3, (200, 2)), sigma).mean() <= two
    assert solution.errors["euler_mean"] <= two
    assert asvfi.solve(sectors=10, parameters={"sigma": sigma}).errors["euler_mean"] <= ten


def test_the_measure_sees_a_wrong_value_function_as_the_euler_equation_does():
    right = asvfi.solve(sectors=2).dataset
    solution = Solution(right.assign(coefficients=1.01 * right["coefficients"]))
    states = draw_states(solution.model, solution.bellman.box, 40, np.random.default_rng(0))
    shocks = random_shocks(solution.model, 40, np.random.default_rng(1))
    found = euler_errors(solution.bellman, solution.fitted, states, solution.choose(states), shocks, 2, World())
    by_hand = growth_euler(solution, states.own[:, 0], 0.01)
    assert by_hand.mean() > 1e-4
    np.testing.assert_allclose(found, by_hand, rtol=0.01, atol=1e-6)


def test_a_control_with_no_cost_today_is_measured_too():
    """Output peaks at a utilisation of 1, where the model is Brock and Mirman's."""
    k, c, used = sympy.symbols("k c used")
    model = asvfi.Model(
        states={k: asvfi.State(0.1, 0.4)},
        controls={c: asvfi.Control(lower=0, guess=0.3), used: asvfi.Control(lower=0, guess=0.7)},
        reward=sympy.log(c),
        transition={k: k**0.36 * (2 * used**0.5 - used) - c},
        discount=0.96,
    )
    solution = asvfi.solve(model)
    assert solution.policy(k=0.3)["c"].item() == pytest.approx((1 - 0.36 * 0.96) * 0.3**0.36, rel=1e-9)
    assert solution.errors["euler_mean"] < 1e-7


@pytest.mark.slow
def test_irbc_by_the_published_measure():
    mean, worst = published_measure(asvfi.solve("irbc", sectors=2), irreversible=False, states=500)
    assert mean <= -7.9
    assert worst <= -7.2


@pytest.mark.slow
def test_irreversible_irbc_by_the_published_measure():
    """Investment is a percent or more off beside its typical size, so this model needs a limit above the default."""
    settings = {"solver": {"terms": 400}, "accuracy": {"target": 0.1, "limit": 0.1}}
    solution = asvfi.solve("irbc", sectors=10, parameters={"irreversible": True}, **settings)
    mean, worst = published_measure(solution, irreversible=True, states=100)
    assert mean <= -3.2
    assert worst <= -2.3
    assert solution.errors["binding_share"] > 0.05


@pytest.mark.slow
def test_the_ergodic_design_halves_the_error_on_paths():
    found = {}
    for design in ("box", "ergodic"):
        solution = asvfi.solve(sectors=10, solver={"design": design, "states": 150, "terms": 100})
        states = solution.states(
            capital=solution.simulate(periods=120, paths=4)["capital"].values[:, 60::5].reshape(-1, 10)
        )
        shocks = random_shocks(solution.model, len(states), np.random.default_rng(1))
        found[design] = euler_errors(
            solution.bellman, solution.fitted, states, solution.choose(states), shocks, 2, World()
        ).mean()
    assert found["ergodic"] <= found["box"] / 2


@pytest.mark.parametrize("rule", ["variance", "residual"])
@pytest.mark.slow
def test_active_learning_keeps_the_number_of_states_and_the_accuracy(rule):
    errors = asvfi.solve(sectors=8, solver={"active_learning": rule, "states": 200, "terms": 150}).errors
    assert errors["state_count"] == 200
    assert errors["euler_mean"] <= 1e-5


DRIFTING = pytest.mark.xfail(
    raises=asvfi.NotSolvedError, reason="Sectors drift towards zero capital, where the sweeps do not settle."
)


@pytest.mark.parametrize(
    ("parameters", "limit"),
    [
        ({"gamma": 5}, 3e-7),
        ({"beta": 0.99}, 5e-8),
        ({"zeta": 0}, 3e-8),
        ({"eta": 0.02}, 1e-6),
        pytest.param({"eta": 0}, 1e-6, marks=[DRIFTING, pytest.mark.slow]),
    ],
    ids=str,
)
def test_hard_calibrations(parameters, limit):
    assert asvfi.solve(sectors=10, parameters=parameters, accuracy={"time_limit": 1e-3}).errors["euler_mean"] <= limit


def test_a_capped_iteration_is_no_solution_and_keeps_its_errors():
    with pytest.raises(asvfi.NotSolvedError, match="max_sweeps") as refusal:
        asvfi.solve(sectors=2, parameters={"gamma": 5}, solver={"max_sweeps": 1})
    assert refusal.value.errors["status"] == "not converged"
    assert refusal.value.errors["euler_mean"] > 1e-5


def test_the_dimension_can_be_set():
    assert asvfi.solve(sectors=10, solver={"dimension": 2}).errors["dimension"] == 2
