import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import asvfi
from asvfi.study.functions import BUILT_IN
from asvfi.surrogates import gradients, subspace


def gradients_of(name, count):
    function = BUILT_IN[name]
    return function.evaluate(np.random.default_rng(0).uniform(function.low, function.high, (count, function.inputs)))[1]


@given(st.integers(1, 30), st.integers(1, 8), st.integers(0, 1000))
def test_eigenpairs_are_those_of_the_covariance_in_any_row_order_and_sign(samples, inputs, seed):
    G = np.random.default_rng(seed).normal(size=(samples, inputs))
    fitted = asvfi.ActiveSubspace(1).fit(G)
    values, vectors = np.linalg.eigh(G.T @ G / samples)
    np.testing.assert_allclose(fitted.eigenvalues_, values[::-1], atol=1e-12)
    assert abs(fitted.components_[0] @ vectors[:, -1]) == pytest.approx(1)
    np.testing.assert_allclose(asvfi.ActiveSubspace(1).fit(-G[::-1]).components_, fitted.components_, atol=1e-9)


@pytest.mark.parametrize(("name", "weights"), [("exponential_2", [0.3939, 0.9191]), ("genz_oscillatory", [0.7071] * 2)])
def test_known_directions(name, weights):
    fitted = asvfi.ActiveSubspace().fit(gradients_of(name, 100))
    np.testing.assert_allclose(fitted.components_, [weights], atol=1e-4)
    assert fitted.eigenvalues_[1] < 1e-25


@pytest.mark.parametrize(
    ("name", "dimension"), [("exponential_10", 1), ("exponential_50", 1), ("three_directions", 3), ("ishigami", 3)]
)
def test_the_gap_finds_the_known_dimension(name, dimension):
    assert asvfi.ActiveSubspace().fit(gradients_of(name, 300)).n_components_ == dimension


def test_shares_drop_the_weak_third_direction():
    G = gradients_of("three_directions", 20_000)
    np.testing.assert_allclose(asvfi.ActiveSubspace().fit(G).eigenvalues_[:3], [0.77, 0.56, 0.002], rtol=0.15)
    assert asvfi.ActiveSubspace(0.99).fit(G).n_components_ == 2


def test_pygpcs_rule_sums_singular_values_not_their_squares():
    G = np.diag([10.0, 1.0, 0.1])
    assert asvfi.ActiveSubspace("singular_values").fit(G).n_components_ == 2
    assert asvfi.ActiveSubspace(0.95).fit(G).n_components_ == 1


def test_activity_scores_of_all_directions_are_mean_squared_slopes():
    G = gradients_of("ishigami", 50)
    np.testing.assert_allclose(asvfi.ActiveSubspace(3).fit(G).activity_scores_, np.mean(G**2, axis=0))


def test_bootstrap_intervals_cover_the_truth():
    truth, covered, close = np.array([9.0, 1.0, 0.04]), [], []
    for seed in range(30):
        G = np.random.default_rng(seed).normal(size=(200, 3)) * np.sqrt(truth)
        fitted = asvfi.ActiveSubspace(1, n_bootstrap=100).fit(G)
        covered.append((fitted.eigenvalue_intervals_[0] < truth) & (truth < fitted.eigenvalue_intervals_[2]))
        close.append(np.sqrt(1 - fitted.components_[0, 0] ** 2) < fitted.subspace_distance_[2, 0])
    assert 0.85 < np.mean(covered) < 1
    assert np.mean(close) > 0.85


@pytest.mark.parametrize(
    ("rule", "G", "cause"),
    [
        ("gap", np.zeros((5, 2)), "constant function"),
        ("gap", [[1, np.nan]], "NaN"),
        ("gap", [1.0, 2.0], "Reshape"),
        (3, np.ones((5, 2)), "from 1 to 2"),
        (3, np.eye(2, 5), "at most 2 directions"),
    ],
)
def test_bad_input_names_its_cause(rule, G, cause):
    with pytest.raises(asvfi.InputError, match=cause):
        asvfi.ActiveSubspace(rule).fit(G)


@given(st.floats(0, 1), st.floats(0, 1), st.sampled_from(["forward", "central"]))
def test_differences_stay_inside_the_support_and_keep_their_order(a, b, scheme):
    point, step = np.array([a, b]), 1e-4

    def evaluate(points):
        assert 0 <= points.min() <= points.max() <= 1
        return np.exp(points @ [[1], [-1]])

    bounds = np.array([[0, 0], [1, 1]])
    slope = gradients.finite_differences(evaluate, point, np.exp([a - b]), np.full(2, step), bounds, scheme)
    np.testing.assert_allclose(slope[0], np.exp(a - b) * np.array([1, -1]), rtol=step if scheme == "forward" else 1e-8)


def test_local_fits_find_a_direction_that_a_global_fit_cannot():
    X, w = np.random.default_rng(0).uniform(-1, 1, (1000, 3)), np.array([0.6, -0.8, 0])
    assert abs(subspace.decompose(gradients.local_linear(X, (X @ w) ** 2))[1][0] @ w) > 0.999
    np.testing.assert_allclose(gradients.global_linear(X, 2 + X @ w), [w], atol=1e-12)
