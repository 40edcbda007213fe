"""The rules against the moments of the normal distribution, whole and in pieces."""

from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm

from asvfi.bellman.quadrature import MOST_HERMITE, NODES, normal_rule


@given(st.integers(1, 8), st.integers(1, 3), st.data())
def test_a_rung_is_exact_up_to_twice_its_number_plus_one(shocks, rung, data):
    factors = data.draw(st.lists(st.integers(0, shocks - 1), max_size=2 * rung + 1))
    rule, powers = normal_rule(((),) * shocks, rung), np.bincount(factors, minlength=shocks)
    true = prod(0 if power % 2 else prod(range(power - 1, 0, -2)) for power in powers)
    assert rule.weights @ (rule.nodes**powers).prod(axis=1) == pytest.approx(true, abs=1e-12)


@pytest.mark.parametrize("rung", [rung for rung, count in enumerate(NODES) if count > MOST_HERMITE])
def test_evenly_spaced_nodes_have_the_normal_moments(rung):
    rule = normal_rule(((),), rung)
    np.testing.assert_allclose(rule.weights @ rule.nodes ** np.arange(5), [1, 0, 1, 0, 3], rtol=0, atol=1e-5)


@given(st.lists(st.integers(-35, 35), min_size=1, max_size=3, unique=True), st.integers(0, 3), st.integers(0, 2))
def test_each_piece_of_a_broken_normal_has_its_own_moments(tenths, rung, others):
    breaks = tuple(sorted(tenth / 10 for tenth in tenths))
    rule = normal_rule((breaks, *[()] * others), rung)
    x = rule.nodes[:, 0]
    for low, high in zip((-12, *breaks), (*breaks, 12), strict=True):
        for power in range(min(2 * NODES[rung], 5)):
            true = quad(lambda at, n: at**n * np.exp(-(at**2) / 2) / np.sqrt(2 * np.pi), low, high, (power,))[0]
            assert rule.weights @ (x**power * (x > low) * (x < high)) == pytest.approx(true, abs=1e-10)


def test_two_broken_shocks_among_four_are_independent():
    rule = normal_rule(((-1.0,), (), (0.5,), ()), 1)
    both = (rule.nodes[:, 0] < -1) & (rule.nodes[:, 2] > 0.5)
    assert rule.weights @ both == pytest.approx(norm.cdf(-1) * norm.sf(0.5), abs=1e-13)
