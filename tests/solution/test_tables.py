"""Prices, interest rates, steady states, welfare and moments, against closed forms."""

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_lyapunov

import asvfi
from asvfi.solution.moments import NotErgodicError
from asvfi.solution.statistics import Estimate, hp_cycle, pair_sums

ALPHA, BETA, RHO, SIGMA = 0.36, 0.96, 0.9, 0.02
FIRMS, COST, KEPT, DISCOUNT, OWN, COMMON = 8, 90, 0.95, 0.95, 0.005, 0.001
# A firm invests LEVEL + SLOPE * mean capital.
_B = COST * (1 - DISCOUNT * KEPT**2) + DISCOUNT
SLOPE = (_B - np.sqrt(_B**2 + 4 * COST * (DISCOUNT * KEPT) ** 2)) / (2 * COST * DISCOUNT * KEPT)
LEVEL = DISCOUNT / (COST * (1 - DISCOUNT * KEPT) - DISCOUNT * (COST * KEPT * SLOPE - 1))


@pytest.fixture(scope="module")
def one():
    return asvfi.solve("brock_mirman", sectors=1)


@pytest.fixture(scope="module")
def firms():
    """The industry of Kahou et al. (2022), with its output as a market whose price is 1 - mean capital."""
    k, i, sold, e, w = sympy.symbols("k i sold e w")
    model = asvfi.Model(
        states={k: asvfi.State(0.4, 1.1)},
        controls={i: asvfi.Control(guess=0.05 * k), sold: asvfi.Control(guess=k)},
        shocks=[e],
        common_shocks=[w],
        reward=sold - sold**2 / 2 - COST / 2 * i**2,
        transition={k: KEPT * k + i + OWN * e + COMMON * w},
        coupling=[k - sold],
        discount=DISCOUNT,
    )
    return asvfi.solve(model, sectors=FIRMS)


def within_errors(found, **true):
    for label, value in true.items():
        error = found.sel(statistic=f"{label}_error")
        assert (abs(found.sel(statistic=label) - value) < 4 * error).all(), label
        assert (error < 0.01 * max(abs(value), 0.01)).all(), label


def test_the_risk_free_rate(one):
    capital, level = np.array([0.1, 0.2, 0.4]), np.array([-0.1, 0, 0.15])
    later = ALPHA * BETA * np.exp(level) * capital**ALPHA
    true = ALPHA * later ** (ALPHA - 1) * np.exp(RHO * level - SIGMA**2 / 2)
    found = one.evaluate("1 / E(beta * consumption / next_consumption)", capital=capital, log_productivity=level)
    assert_allclose(found[:, 0], true, rtol=1e-9)
    path = one.simulate(5, expressions={"rate": "1 / E(beta * consumption / next_consumption)"}, capital=0.1)
    assert_allclose(path["rate"][0, 0], ALPHA * (ALPHA * BETA * 0.1**ALPHA) ** (ALPHA - 1) / np.exp(SIGMA**2 / 2))


def test_steady_states(one, firms):
    assert_allclose(one.steady_state()["capital"], (ALPHA * BETA) ** (1 / (1 - ALPHA)), rtol=1e-9)
    rest, mean = firms.steady_state(k=np.linspace(0.5, 1, FIRMS)), LEVEL / (1 - KEPT - SLOPE)
    assert_allclose([*rest["k"].values, 1 - rest["coupling_price_1"]], mean, rtol=1e-7)


def test_welfare_in_consumption_equivalents(one):
    """Productivity raises consumption in period t by the share of it that has reached output by then."""
    gain = one.value(capital=0.2, log_productivity=0.1) - one.value(capital=0.2, log_productivity=0)
    t = np.arange(2000)
    reached = 0.1 * (RHO ** (t + 1) - ALPHA ** (t + 1)) / (RHO - ALPHA)
    assert_allclose(np.expm1((1 - BETA) * gain), np.expm1(np.average(reached, weights=BETA**t)), rtol=1e-9)


def test_prices_and_expectations_of_interacting_firms(firms):
    k = np.random.default_rng(0).uniform(0.5, 1, (3, FIRMS))
    mean = k.mean(axis=1)
    later, risk = LEVEL + (KEPT + SLOPE) * mean, COMMON**2 + OWN**2 / FIRMS
    assert_allclose(firms.policy(k=k)["coupling_price_1"], 1 - mean, rtol=1e-9)
    assert_allclose(firms.expectation("next_coupling_price_1**2", k=k), (1 - later) ** 2 + risk, rtol=1e-8)
    own = KEPT * k + (LEVEL + SLOPE * mean)[:, None]
    assert_allclose(firms.expectation("next_k * mean(next_k)", k=k), own * later[:, None] + risk, rtol=1e-8)


def test_moments_of_an_aggregate(firms):
    found = firms.moments(expressions={"output": "mean(k)"}, reference="coupling_price_1", precision=0.01)["output"]
    persistence = KEPT + SLOPE
    std = np.sqrt((COMMON**2 + OWN**2 / FIRMS) / (1 - persistence**2))
    assert found.dims == ("statistic",)
    within_errors(found, mean=LEVEL / (1 - persistence), std=std, autocorrelation=persistence)
    assert_allclose(found.sel(statistic=["correlation", "relative_std"]), [-1, 1], rtol=1e-7)


def test_filtered_moments_with_leads_and_lags(one):
    """From the spectrum of log output, an AR(2), times the filter's squared gain. Capital is output a period ago."""
    found = one.moments(expressions=["production", "capital"], log=True, hp_filter=1600, reference="production", lags=1)
    frequency = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    back, penalty = np.exp(1j * frequency), 6400 * (1 - np.cos(frequency)) ** 2
    spectrum = (SIGMA * penalty / (1 + penalty) / np.abs((1 - ALPHA * back) * (1 - RHO * back))) ** 2
    variance, first, second = (np.mean(spectrum * np.cos(lag * frequency)) for lag in range(3))
    within_errors(found["production"], std=variance**0.5, autocorrelation=first / variance)
    within_errors(found["capital"], correlation=first / variance, **{"correlation(-1)": second / variance})
    assert_allclose(found["capital"].sel(statistic="correlation(+1)"), 1)


def test_default_moments_are_precise(one):
    variance = solve_discrete_lyapunov(np.array([[ALPHA, 1], [0, RHO]]), np.diag([0, SIGMA**2]))[0, 0]
    mean = (ALPHA * BETA) ** (1 / (1 - ALPHA)) * np.exp(variance / 2)
    within_errors(one.moments()["capital"], mean=mean, std=mean * np.sqrt(np.expm1(variance)))
    with pytest.raises(ArithmeticError, match="log_productivity is not always positive"):
        one.moments(log=True)


def test_the_prices_of_constraints_and_shared_bounds_are_marginal_values():
    """Each is the gain a period from more room, in a problem whose state does not matter."""
    k, a, b, g = sympy.symbols("k a b g")
    model = asvfi.Model(
        states={k: asvfi.State(1, 2)},
        controls={a: asvfi.Control(guess=0.5), b: asvfi.Control(guess=0.5)},
        shared_controls={g: asvfi.Control(upper=1, guess=0.5)},
        reward=-((a - 2) ** 2) - (b - 2) ** 2 - (g - 3) ** 2 - (k - 1) ** 2,
        constraints=[a + b <= k],
        transition={k: 0.5 * k + 0.7},
        discount=0.5,
    )
    found = asvfi.solve(model, sectors=2).policy(k=[1.2, 1.8])
    assert_allclose(found["constraint_price_1"][0], [2.8, 2.2], rtol=1e-8)
    assert_allclose([found["g"], found["g_upper_price"]], [[1], [8]], rtol=1e-8)


def test_a_random_walk_has_no_ergodic_moments():
    x, u, e = sympy.symbols("x u e")
    model = asvfi.Model(
        states={x: asvfi.State(-1, 1)},
        controls={u: asvfi.Control(guess=0)},
        shocks=[e],
        reward=-((u - x) ** 2) - x**2,
        transition={x: x + 0.001 * e},
        discount=0.5,
    )
    with pytest.raises(NotErgodicError, match="does not forget its start"):
        asvfi.solve(model, sectors=1).moments()


@given(st.integers(3, 30), st.floats(0.1, 1e5), st.integers(0, 99))
def test_the_filter_solves_its_least_squares(periods, smoothing, seed):
    values, second = np.random.default_rng(seed).standard_normal((periods, 2)), np.diff(np.eye(periods), 2, axis=0)
    trend = np.linalg.solve(np.eye(periods) + smoothing * second.T @ second, values)
    assert_allclose(hp_cycle(values, smoothing), values - trend, atol=1e-8)


@given(st.integers(-3, 3), st.integers(0, 99))
def test_correlations_and_the_error_of_a_mean_are_the_textbook_ones(lag, seed):
    x, y = np.random.default_rng(seed).standard_normal((2, 12, 1, 5, 1)).cumsum(axis=1)
    now, levels = np.arange(max(lag, 0), 12 + min(lag, 0)), (np.zeros(1), np.zeros(1))
    true = np.corrcoef(x[now].ravel(), y[now - lag].ravel())[0, 1]
    assert_allclose(Estimate.of("correlation", pair_sums(x, y, lag), levels).value, true)
    assert_allclose(Estimate.of("mean", pair_sums(x, x, 0), levels).error, x.mean(axis=0).std(ddof=1) / 5**0.5)
