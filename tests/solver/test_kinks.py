"""Kinks and jumps, in a firm whose investment follows from q in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from sympy import Abs, Max, Min, Piecewise, exp, symbols

import asvfi
from tests.solver.economies import e, firm, firm_q, i, k, z

LEVEL = np.linspace(-1, 1, 41)[:, None]
BUYING, SELLING = 0.3, 0.1
COSTS = {
    "Max": Max(BUYING * i, -SELLING * i),
    "Min": -Min(-BUYING * i, SELLING * i),
    "Abs": (BUYING + SELLING) / 2 * Abs(i) + (BUYING - SELLING) / 2 * i,
    "Piecewise": Piecewise((BUYING * i, i > 0), (-SELLING * i, True)),
}


@pytest.mark.parametrize("form", COSTS)
def test_a_cost_of_trading_gives_a_band_of_inaction(form):
    solution = asvfi.solve(firm(reward=z * k - i**2 / 2 - COSTS[form]), sectors=1, accuracy={"target": 1e-3})
    found, q = solution.policy(k=1.0, z=LEVEL)["i"].values, firm_q(LEVEL)
    true = q - np.clip(q, -SELLING, BUYING)
    assert_allclose(found, true, rtol=0, atol=1e-3)
    assert np.abs(found[true == 0]).max() <= 1e-12


@pytest.mark.slow
def test_a_full_reservoir_spills_water_that_is_worth_nothing():
    spill = symbols("spill")
    model = asvfi.Model(
        states={k: asvfi.State(20, 140)},
        controls={i: asvfi.Control(lower=0, upper=k, guess=k / 2), spill: asvfi.Control(lower=0, guess=0)},
        constraints=[k - i - spill <= 80, k - i - spill >= 0],
        shocks=[e],
        reward=2 * i**0.5 - 0.002 * i**2,
        transition={k: k - i - spill + 30 * exp(0.3 * e)},
        discount=0.95,
    )
    policy, sated = asvfi.solve(model, sectors=1, accuracy={"target": 1e-3}).policy(k=135.0), 250 ** (2 / 3)
    assert_allclose([policy["i"].item(), policy["spill"].item()], [sated, 135 - 80 - sated], rtol=1e-9)


def with_next_z(following, common):
    states = firm().states
    shared = {"states": {k: states[k]}, "shared_states": {z: states[z]}, "common_shocks": [e]}
    return firm(transition={k: 0.5 * k + i, z: following}, **(shared if common else {"shocks": [e]}))


@pytest.mark.parametrize(
    ("following", "mean", "common"),
    [
        (Piecewise((1, e < 0), (0, True)), 0.5, False),
        (Piecewise((1, e < 0), (0, True)), 0.5, True),
        (Piecewise((1, e < -2), (0.5, e < 0.7), (0, True)), (norm.cdf(-2) + norm.cdf(0.7)) / 2, False),
        (0.2 * Max(e, 0.5), 0.2 * (0.5 * norm.cdf(0.5) + norm.pdf(0.5)), False),
    ],
    ids=["a coin", "a common coin", "three outcomes", "a floor"],
)
def test_a_shock_that_jumps_or_kinks_is_in_the_solve_and_the_simulation(following, mean, common):
    solution = asvfi.solve(with_next_z(following, common), sectors=1)
    assert_allclose(solution.policy(k=1.0, z=0.3)["i"], 0.9 * mean / (1 - 0.9 * 0.5), rtol=1e-12)
    simulated = solution.simulate(periods=11, paths=1000)["z"].values[:, 1:]
    assert abs(simulated.mean() - mean) <= 3 * simulated.std() / np.sqrt(simulated.size)


@pytest.mark.parametrize("symbol", [k, z, i], ids=str)
def test_a_jump_whose_threshold_moves_is_refused_by_name(symbol):
    with pytest.raises(asvfi.InputError, match=f"transition of 'z' jumps .* shock 'e' that depends on '{symbol}'"):
        asvfi.solve(with_next_z(Piecewise((1, e < symbol / 10), (0, True)), common=False), sectors=1)
