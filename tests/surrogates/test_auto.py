"""AutoSurrogate against closed forms, and what every estimator owes scikit-learn and a DataFrame."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import asvfi
from asvfi.study.functions import ishigami
from asvfi.surrogates.checks import rms
from asvfi.surrogates.dependence import is_dependent
from asvfi.surrogates.inputs import Inputs, design
from tests.marks import slow_but

UNIT = stats.uniform(0, 1)
seeds = pytest.mark.parametrize("seed", slow_but(range(5), 0))


def product_totals(excess):
    """Total indices of a product whose factors have these variances over their squared means."""
    return excess / (1 + excess) / (1 - 1 / np.prod(1 + excess))


G, POWERS, SIZES = np.array([0, 1, 4.5, 9, 99]), np.array([2, -1, 0.5, 1.5, -0.3]), np.linspace(1, 2, 60)
RIDGE = np.resize([1, -0.5, 0.8], 9)
DAMPING = np.exp(-RIDGE @ RIDGE / 2)
RIDGE_TOTALS = (DAMPING * np.expm1(RIDGE**2 / 4) - np.expm1(-(RIDGE**2) / 4)) / (1 - DAMPING)
CASES = {  # function, inputs, total indices, the most error as a share of the spread, and what should win
    "ishigami": (
        lambda X: ishigami(X)[0],
        [stats.uniform(-np.pi, 2 * np.pi)] * 3,
        [0.557589, 0.442411, 0.243684],
        3e-8,
        "chaos",
    ),
    "kinks": (
        lambda X: np.prod((abs(4 * X - 2) + G) / (1 + G), axis=1),
        [UNIT] * 5,
        product_totals(1 / 3 / (1 + G) ** 2),
        1e-3,
        "product",
    ),
    "power law": (
        lambda X: np.prod(X**POWERS, axis=1),
        [stats.lognorm(0.2)] * 5,
        product_totals(np.expm1((0.2 * POWERS) ** 2)),
        1e-12,
        "log output",
    ),
    "many inputs": (lambda X: X**2 @ SIZES, [UNIT] * 60, SIZES**2 / np.sum(SIZES**2), 0.1, "chaos"),
    "ridge": (lambda X: np.sin(X @ RIDGE / 2), [stats.norm()] * 9, RIDGE_TOTALS, 1e-2, "ridge"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_structure_is_found_with_its_indices_and_survives_saving(case, tmp_path):
    function, inputs, totals, most, choice = CASES[case]
    X, test = Inputs(inputs).sample("sobol", 200, 0), Inputs(inputs).sample("random", 2000, 1)
    fitted = asvfi.AutoSurrogate(inputs).fit(X, function(X))
    assert choice in fitted.choice_
    assert rms(fitted.predict(test) - function(test)) < most * function(test).std()
    found = fitted.sensitivity()
    assert (abs(found["sobol_total"] - totals) < 4 * found["sobol_total_error"] + 1e-6).all()
    assert found["sobol_total_error"].max() < 5e-3
    step = 1e-6 * np.random.default_rng(0).normal(size=len(inputs))
    change = (fitted.predict(test[:20] + step) - fitted.predict(test[:20] - step)) / 2
    np.testing.assert_allclose(fitted.gradient(test[:20]) @ step, change, rtol=1e-3, atol=1e-8)
    fitted.save(tmp_path / "auto.nc")
    loaded = asvfi.load_surrogate(tmp_path / "auto.nc")
    np.testing.assert_allclose(loaded.predict(test), fitted.predict(test), rtol=1e-9, atol=1e-9)
    assert (loaded.choice_, loaded.validation_error_) == (fitted.choice_, fitted.validation_error_)


@pytest.mark.slow
def test_intervals_cover_and_the_claimed_error_is_the_true_one_where_the_fit_is_poor():
    inputs, weights = [stats.uniform(-1, 2)] * 6, np.linspace(1.5, 0.2, 6)
    covered, ratios, test = [], [], Inputs(inputs).sample("random", 2000, 99)
    parts = weights**2 / 3
    for seed in range(10):
        X, noise = Inputs(inputs).sample("random", 60, seed), np.random.default_rng(seed + 50).normal(size=2060)
        fitted = asvfi.AutoSurrogate(inputs).fit(X, X @ weights + 0.3 * noise[:60])
        found = fitted.sensitivity()
        covered.append(abs(found["sobol_total"] - parts / parts.sum()) < 1.96 * found["sobol_total_error"])
        ratios.append(fitted.validation_error_ / rms(fitted.predict(test) - test @ weights - 0.3 * noise[60:]))
    assert np.mean(covered) >= 0.9
    assert 0.5 < min(ratios) <= max(ratios) < 2


@seeds
@pytest.mark.parametrize("twins", [1, 4])
def test_no_choice_or_near_twin_makes_noise_look_predictable(seed, twins):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.uniform(0.01, 0.99, (40, 25)), twins, axis=0) + 1e-4 * rng.random((40 * twins, 25))
    y = np.repeat(rng.normal(size=40), twins)
    assert asvfi.AutoSurrogate([UNIT] * 25).fit(X, y).validation_error_ > 0.7 * y.std()


@settings(max_examples=10)
@given(st.integers(1, 6), st.integers(0, 1000), st.sampled_from([UNIT, stats.gamma(3), stats.binom(5, 0.4)]))
def test_a_sparse_polynomial_is_recovered_with_its_mean(inputs, seed, family):
    rng = np.random.default_rng(seed)
    powers, sizes = rng.multinomial(2, np.full(inputs, 1 / inputs), 3), rng.normal(size=3)
    X = Inputs([family] * inputs).sample("random", 80, seed)
    found = asvfi.AutoSurrogate([family] * inputs).fit(X, np.prod(X[:, None] ** powers, axis=2) @ sizes).sensitivity()
    moments = np.array([1, family.moment(1), family.moment(2)])
    assert float(found["mean"]) == pytest.approx(moments[powers].prod(axis=1) @ sizes, rel=1e-7, abs=1e-7)


def shapley_of_linear(weights, covariance):
    def explained(known):
        moved = (covariance @ weights)[known]
        return moved @ np.linalg.solve(covariance[np.ix_(known, known)], moved) if known else 0

    effects, orders = np.zeros(len(weights)), list(permutations(range(len(weights))))
    for order in orders:
        effects[list(order)] += np.diff([explained(list(order[:size])) for size in range(len(order) + 1)])
    return effects / effects.sum()


@pytest.mark.parametrize("inputs", [3, 6])
def test_shapley_effects_of_a_linear_function_of_correlated_normals(inputs, tmp_path):
    root, weights = np.random.default_rng(inputs).normal(size=(inputs, inputs)), np.arange(1.0, inputs + 1)
    normal = stats.multivariate_normal(weights, root @ root.T + np.eye(inputs))
    X, exact = normal.rvs(2000, 0), shapley_of_linear(weights, normal.cov)
    asvfi.AutoSurrogate(normal).fit(X[:50], X[:50] @ weights).save(tmp_path / "auto.nc")
    declared, found = asvfi.load_surrogate(tmp_path / "auto.nc"), asvfi.AutoSurrogate().fit(X, X @ weights)
    for fitted, most in (declared, 1e-3 if inputs == 3 else 1e-2), (found, 0.03):
        effects = fitted.sensitivity()
        np.testing.assert_allclose(effects["shapley"], exact, atol=most)
        assert (abs(effects["shapley"] - exact) < 4 * effects["shapley_error"]).all()


@seeds
def test_dependence_is_found_where_it_is_and_nowhere_else(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (200, 12))
    assert not is_dependent(X)
    for count, inputs in (50, 12), (200, 60), (400, 100), (1000, 40):
        assert not is_dependent(stats.norm.ppf(design("sobol", count, inputs, seed + 10)))
    assert is_dependent(Inputs([UNIT] * 3, 0.4 + 0.6 * np.eye(3)).sample("sobol", 200, seed))
    assert not is_dependent(np.repeat(X[:15], 13, axis=0) + 1e-5 * X[:195])
    assert is_dependent(np.column_stack([X, X[:, 0] ** 2 + 0.1 * rng.random(200)]))
    assert is_dependent(rng.dirichlet(np.ones(12), 200))


@pytest.mark.parametrize("count", [3, 6, 15])
def test_a_few_gradients_of_many_inputs_suffice(count):
    X, weights = np.random.default_rng(0).random((count + 50, 40)), np.resize([0.1, -0.1], 40)
    y = np.exp(X @ weights)
    fitted = asvfi.AutoSurrogate([UNIT] * 40).fit(X[:count], y[:count], np.outer(y[:count], weights))
    np.testing.assert_allclose(fitted.predict(X[count:]), y[count:], rtol=1e-2)


@pytest.mark.slow
@seeds
def test_a_gp_on_more_gradients_than_it_can_hold_knows_its_error(seed):
    X = np.random.default_rng(seed).random((1200, 12))
    y, slopes = np.sin(2 * np.pi * X + np.arange(12)).sum(axis=1), 2 * np.pi * np.cos(2 * np.pi * X + np.arange(12))
    fitted = asvfi.ASGP().fit(X[:200], y[:200], slopes[:200])
    mean, deviation = fitted.predict(X[200:], return_std=True)
    assert 0.7 < fitted.validation_error_ / rms(mean - y[200:]) < 1.5
    assert np.mean(abs(mean - y[200:]) < 1.96 * deviation) > 0.9


REGRESSORS = [asvfi.AutoSurrogate, asvfi.ASGP, asvfi.GaussianProcess, asvfi.ProjectedChaos, asvfi.MultiElementChaos]


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_three_levels_and_a_star_validate_nothing(estimator):
    grid = np.array(list(product([-1.0, 0, 1], repeat=4)))
    star = np.vstack([np.outer(np.linspace(-1, 1, 8), axis) for axis in np.eye(4)])
    for X in grid, star:
        y = np.sin(3 * X[:, 0]) * np.exp(X[:, 1]) + X[:, 3]
        assert estimator().fit(X, y).validation_error_ >= y.std()


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_columns_keep_their_names_and_order(estimator, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=["load", "width", "age"])
    estimator().fit(X, X["load"] + 2 * X["age"]).save(tmp_path / "saved.nc")
    fitted = asvfi.load_surrogate(tmp_path / "saved.nc")
    np.testing.assert_allclose(fitted.predict(X), X["load"] + 2 * X["age"], atol=1e-3)
    with pytest.raises(asvfi.InputError, match="same order"):
        fitted.predict(X[["age", "width", "load"]])
    if hasattr(fitted, "sensitivity"):
        assert fitted.sensitivity()["sobol_total"].idxmax() == "age"
        with pytest.raises(asvfi.InputError, match="in that order"):
            estimator(dict.fromkeys(["age", "width", "load"], UNIT)).fit(X, X["age"])


@seeds
def test_the_active_subspace_fits_from_values_in_a_pipeline(seed):
    X, weights = np.random.default_rng(seed).uniform(-1, 1, (60, 4)), np.array([0.6, 0, 0.8, 0])
    pipeline = make_pipeline(asvfi.ActiveSubspace(), LinearRegression()).fit(X, np.exp(X @ weights))
    np.testing.assert_allclose(pipeline[0].components_, [weights], atol=1e-9)
    with pytest.raises(asvfi.InputError, match="needs their values"):
        make_pipeline(asvfi.ActiveSubspace(), LinearRegression()).fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", slow_but([*REGRESSORS, asvfi.ActiveSubspace], asvfi.ASGP, asvfi.ProjectedChaos))
def test_scikit_learns_checks(estimator):
    excused = {"check_supervised_y_2d": "a column y is taken without a warning"}
    if estimator is asvfi.ActiveSubspace:
        reason = "its y is pure noise, which has no active subspace and is refused"
        excused = dict.fromkeys(["check_fit_idempotent", "check_n_features_in"], reason)
    options = {"n_regions": 1} if estimator is asvfi.MultiElementChaos else {}
    results = check_estimator(estimator(**options), expected_failed_checks=excused)
    assert sum(result["status"] == "passed" for result in results) >= 40
