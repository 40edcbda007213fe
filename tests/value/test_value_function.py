"""The finite-basis GP against NumPy's polynomials, finite differences and refits."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from asvfi.value.axis import Axis
from asvfi.value.chebyshev import Chebyshev
from asvfi.value.features import Pursuit
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Lifting, close_downwards, trait_loadings
from asvfi.value.prior import Prior
from asvfi.value.regression import Rows

AXES = [Axis.over(0.5, 4.0, True), Axis(-1.0, 2.0)]


def make_basis(blocks, curved=True, terms=40):
    rng = np.random.default_rng(0)
    loadings, degrees = trait_loadings(rng.random((1, blocks)))
    lifting = Lifting.spanning(AXES, loadings, np.array([[0, 2, 0], [0, 1, 1], [1, 1, 0]]), curved)[0]
    features = Features(
        lifting, rng.standard_normal((2, len(lifting))) / 3, [Axis(-1.5, 1.5), Axis(-2, 2, 1.0), Axis(0, 1)]
    )
    prior = Prior(degrees, 2, np.ones(6), noise=1e-2)
    return Basis(features, prior.choose(terms, terms)), prior


def points(rng, count, blocks, reach=1.0):
    own = np.stack([axis.at(rng.uniform(-reach, reach, (count, blocks))) for axis in AXES], axis=1)
    return own, rng.random((count, 1))


@pytest.mark.parametrize("count", [5, 2000])
def test_the_table_and_its_derivatives_are_numpys(count):
    degrees = close_downwards(np.array([[7, 5]]))[0]
    polynomials, t = Chebyshev([Axis(-1, 1)] * 2, degrees), np.random.default_rng(0).uniform(-1, 1, (2, count))
    table = polynomials.table([Axis(-1, 1).locate(row) for row in t], (count,))
    one = np.polynomial.Chebyshev.basis
    np.testing.assert_allclose(table, [one(a)(t[0]) * one(b)(t[1]) for a, b in degrees], atol=1e-12)
    slopes = [one(a).deriv()(t[0]) * one(b)(t[1]) for a, b in degrees]
    np.testing.assert_allclose(polynomials.derivatives[0] @ table, slopes, atol=1e-10)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 9), st.booleans())
def test_the_gradient_matches_finite_differences_inside_the_box_and_along_an_axis_beyond_it(seed, blocks, curved):
    rng, basis = np.random.default_rng(seed), make_basis(blocks, curved)[0]
    fitted, (own, shared) = ValueFunction(basis, rng.standard_normal(len(basis))), points(rng, 4, blocks, 0.95)
    direction = rng.standard_normal(own.shape)
    own[:, 0, 0], direction[:, 1, 0] = [0.1, 0.4, 4.5, 6.0], 0.0
    slope = (fitted.predict(own + 1e-6 * direction, shared) - fitted.predict(own - 1e-6 * direction, shared)) / 2e-6
    np.testing.assert_allclose((fitted.gradient(own, shared) * direction).sum(axis=(1, 2)), slope, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("blocks", [3, 12])
def test_normal_equations_and_leave_one_out_match_the_explicit_regression(blocks):
    rng, (basis, prior) = np.random.default_rng(1), make_basis(blocks)
    (own, shared), weights = points(rng, 30, blocks), rng.uniform(0.5, 2, 30)
    values, gradients = rng.standard_normal(30), rng.standard_normal(own.shape)
    scale = np.array([[3.5], [3.0]]) / np.sqrt(2 * blocks)

    def explicit(values, gradients):
        return weights[:, None] * np.column_stack([values / blocks, (gradients * scale).reshape(30, -1)])

    terms = [ValueFunction(basis, unit) for unit in np.eye(len(basis))]
    matrix = np.stack([explicit(term.predict(own, shared), term.gradient(own, shared)) for term in terms], axis=2)
    targets, rows = explicit(values, gradients), Rows(basis, own, shared, weights)
    gram, moments = rows.gram(), rows.moments(values, gradients)
    np.testing.assert_allclose(gram, np.einsum("nra,nrb->ab", matrix, matrix), rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(moments, np.einsum("nra,nr->a", matrix, targets), rtol=1e-8, atol=1e-8)

    normal = gram + np.diag(prior.factors(basis.terms, gram).ridge)
    fitted = rows.fitted(np.linalg.solve(normal, moments))
    found = rows.leave_one_out(scipy.linalg.cholesky(normal), values - fitted[0], gradients - fitted[1])
    for left in range(5):
        refit = np.linalg.solve(normal - matrix[left].T @ matrix[left], moments - targets[left] @ matrix[left])
        assert found[left] == pytest.approx(
            values[left] - ValueFunction(basis, refit).predict(own, shared)[left], rel=1e-5
        )


def test_the_evidence_recovers_the_prior_that_made_the_data():
    rng = np.random.default_rng(2)
    true = Prior(np.zeros((1, 0), int), 1, np.array([0.8, 2.0]), noise=1e-4)
    terms = true.choose(150, 150)
    matrix = rng.standard_normal((2000, len(terms)))
    data = matrix @ (true.deviations(terms) * rng.standard_normal(len(terms))) + 1e-4 * rng.standard_normal(2000)
    start = replace(true, rates=np.array([1.3, 1.3]), noise=1e-2)
    tuned = start.tuned(terms, [(matrix.T @ matrix, data @ matrix, data @ data)], 2000, np.full(2, 0.1), updates=20)
    np.testing.assert_allclose(tuned.rates, true.rates, rtol=0.2)
    assert tuned.noise == pytest.approx(1e-4, rel=0.1)


def test_one_learned_feature_explains_a_function_of_one_mean():
    rng = np.random.default_rng(3)
    own = AXES[0].at(rng.uniform(-1, 1, (60, 1, 1)) / 2 + rng.uniform(-0.5, 0.5, (60, 1, 20)))
    gradients = np.cos(np.sqrt(own).mean(axis=2, keepdims=True)) / np.sqrt(own)
    lifting = Lifting.spanning(AXES[:1], np.ones((1, 20)), np.array([[0, 9]]))[0]
    directions, explained = Pursuit(lifting, own).extended(np.zeros((0, 10)), gradients, 1, np.ones(10))
    assert explained[:, 0].sum() == pytest.approx(1, abs=1e-8)
    feature = lifting.coordinates(own) @ directions[0]
    assert abs(np.corrcoef(feature, np.sqrt(own).mean(axis=(1, 2)))[0, 1]) == pytest.approx(1, abs=1e-8)
