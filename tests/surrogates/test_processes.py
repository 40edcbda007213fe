import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import cross_val_score

import asvfi
from asvfi.study.functions import BUILT_IN
from asvfi.surrogates import likelihood, posterior
from asvfi.surrogates.kernel import Observations, covariance


def draw(name, count, seed=0):
    function = BUILT_IN[name]
    X = np.random.default_rng(seed).uniform(function.low, function.high, (count + 500, function.inputs))
    y, G = function.evaluate(X)
    return (X[:count], y[:count], G[:count]), X[count:], y[count:]


def observations(count):
    points = np.random.default_rng(0).uniform(-1, 1, (count, 2))
    return Observations(np.repeat(points, 3, axis=0), np.tile([-1, 0, 1], count))


def test_the_kernel_is_scikit_learns_and_its_derivatives():
    seen, lengths, h = observations(4), np.array([0.7, 1.3]), 1e-4
    step, kernel = h * (seen.axes[:, None] == [0, 1]), RBF(lengths)
    sides = [(seen.points + sign * step, np.where(seen.axes < 0, 0.5, sign / (2 * h))) for sign in (1, -1)]
    expected = sum(np.outer(a, b) * kernel(x, z) for x, a in sides for z, b in sides)
    np.testing.assert_allclose(covariance(seen, seen, lengths), expected, atol=1e-6)


def test_the_likelihoods_gradient_matches_finite_differences():
    seen, logs = observations(6), np.log([0.7, 1.3, 1e-2, 1e-3])
    data = np.random.default_rng(1).normal(size=18)
    expected = approx_fprime(logs, lambda at: likelihood.negative_log_likelihood(at, seen, data)[0], 1e-6)
    np.testing.assert_allclose(likelihood.negative_log_likelihood(logs, seen, data)[1], expected, atol=1e-5)


@pytest.mark.parametrize("count", [10, 150], ids=["exact", "inducing"])
def test_leave_one_out_errors_are_those_of_refitting(count):
    seen, parameters = observations(count), likelihood.Hyperparameters(np.array([1.0, 1.5]), 1e-3, 1e-2)
    data = np.random.default_rng(1).normal(size=3 * count)
    solution = posterior._solve(seen, data, parameters, 3)
    assert (len(solution.weights) == len(data)) == (count == 10)
    K = covariance(seen, seen, parameters.lengths) + np.diag(parameters.noise(seen))
    centred = data - solution.level * (seen.axes < 0)
    for sample in range(3):
        others = np.arange(len(data)) // 3 != sample
        predicted = K[3 * sample, others] @ np.linalg.solve(K[np.ix_(others, others)], centred[others])
        assert solution.errors[sample] == pytest.approx(centred[3 * sample] - predicted, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "count", "seeds", "scikit_learn"),
    [
        ("exponential_2", 4, 20, 7.0e-2),
        ("exponential_2", 8, 20, 3.1e-3),
        ("exponential_2", 16, 20, 4.3e-4),
        ("exponential_2", 32, 20, 7.6e-5),
        ("exponential_10", 300, 3, 4.9e-6),
        ("exponential_50", 100, 3, 1.0e-3),
    ],
)
def test_relative_error_is_at_most_half_of_scikit_learns(name, count, seeds, scikit_learn):
    errors = []
    for seed in range(seeds):
        train, test, truth = draw(name, count, seed)
        errors.append(np.sqrt(np.mean((asvfi.ASGP().fit(*train).predict(test) / truth - 1) ** 2)))
    assert np.median(errors) < scikit_learn / 2


@pytest.mark.parametrize(("count", "scikit_learn"), [(100, 0.185), (250, 0.041), (1000, 0.0018)])
def test_validation_keeps_three_directions(count, scikit_learn):
    train, test, truth = draw("three_directions", count)
    fitted = asvfi.ASGP().fit(*train)
    assert fitted.n_components_ == 3
    assert np.abs(fitted.predict(test) - truth).max() < scikit_learn / 2


def test_validation_drops_directions_that_are_only_noise():
    (X, y, G), test, truth = draw("exponential_10", 200)
    rng = np.random.default_rng(0)
    fitted = asvfi.ASGP().fit(X, y + 0.02 * rng.normal(size=y.shape), G + 0.02 * rng.normal(size=G.shape))
    assert fitted.n_components_ == 1
    assert np.std(fitted.predict(test) - truth) < 0.01


@pytest.mark.parametrize("with_gradients", [True, False])
@pytest.mark.parametrize("estimator", [asvfi.ASGP, asvfi.GaussianProcess])
def test_bands_cover_and_are_narrow(estimator, with_gradients):
    covered, widths = [], []
    for name in BUILT_IN:
        train, test, truth = draw(name, 60 if name == "exponential_50" else 100)
        mean, std = estimator().fit(*train[: 2 + with_gradients]).predict(test, return_std=True)
        covered.append(np.mean(np.abs(mean - truth) <= 1.96 * std))
        widths.append(1.96 * np.median(std) / np.sqrt(np.mean((mean - truth) ** 2)))
    assert np.mean(covered) >= 0.9
    assert np.median(widths) <= 10


@pytest.mark.parametrize("estimator", [asvfi.ASGP, asvfi.GaussianProcess])
@pytest.mark.parametrize("seed", range(5))
def test_bands_cover_with_few_values(estimator, seed):
    (X, y, _), test, truth = draw("three_directions", 18, seed)
    mean, std = estimator().fit(X, y).predict(test, return_std=True)
    assert np.mean(np.abs(mean - truth) <= 1.96 * std) >= 0.9


def test_values_alone_find_the_direction():
    (X, y, _), test, truth = draw("exponential_10", 80)
    fitted = asvfi.ASGP().fit(X, y)
    weights = BUILT_IN["exponential_10"].evaluate(np.zeros((1, 10)))[1]
    np.testing.assert_allclose(fitted.components_, weights / np.linalg.norm(weights), atol=1e-5)
    np.testing.assert_allclose(fitted.predict(test), truth, atol=1e-3)


def test_fast_variation_is_not_taken_for_noise():
    (X, y, _), test, truth = draw("ishigami", 600)
    assert np.std(asvfi.GaussianProcess().fit(X, y).predict(test) - truth) < 0.05 * np.std(truth)


def test_wrong_gradients_do_not_spoil_the_values():
    (X, y, G), test, truth = draw("genz_oscillatory", 60)
    np.testing.assert_allclose(asvfi.ASGP().fit(X, y, 3 * G).predict(test), truth, atol=0.1)


def test_units_of_inputs_and_outputs_do_not_matter():
    (X, y, G), test, _ = draw("ishigami", 40)
    units = np.array([1e-6, 1, 1e5])
    mean, std = asvfi.ASGP().fit(X, y, G).predict(test, return_std=True)
    rescaled = asvfi.ASGP().fit(X * units + 7, 1000 * y + 500, 1000 * G / units).predict(test * units + 7, True)
    np.testing.assert_allclose(rescaled[0], 1000 * mean + 500, atol=1)
    np.testing.assert_allclose(rescaled[1], 1000 * std, rtol=1e-3)


def test_a_power_law_is_a_ridge_in_logarithms():
    X, powers = 10 ** np.random.default_rng(0).uniform(-1, 1, (80, 3)), np.array([0.5, -0.3, 0.2])
    y = np.prod(X**powers, axis=1)
    fitted = asvfi.ASGP(log_inputs=[0, 1, 2]).fit(X[:40], y[:40], (y[:, None] * powers / X)[:40])
    assert fitted.n_components_ == 1
    np.testing.assert_allclose(fitted.predict(X[40:]), y[40:], rtol=1e-3)


def test_scikit_learn_can_cross_validate_it():
    (X, y, G), _, _ = draw("exponential_10", 60)
    assert cross_val_score(asvfi.ASGP(), X, y, params={"gradients": G}, cv=3).min() > 0.9999
