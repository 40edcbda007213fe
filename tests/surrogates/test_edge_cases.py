"""What every surrogate must get right, or refuse clearly."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import asvfi
from asvfi.study.functions import discontinuous, exponential

MAKERS = {
    "auto": lambda inputs: asvfi.AutoSurrogate([stats.uniform(-1, 2)] * inputs),
    "asgp": lambda inputs: asvfi.ASGP(),
    "gp": lambda inputs: asvfi.GaussianProcess(),
    "chaos": lambda inputs: asvfi.ProjectedChaos([stats.uniform(-1, 2)] * inputs),
    "multi_element": lambda inputs: asvfi.MultiElementChaos([stats.uniform(-1, 2)] * inputs),
}
every_surrogate = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
either_way = pytest.mark.parametrize("parts", [2, 3], ids=["values", "gradients"])


def ridge(weights, count, seed=0):
    X = np.random.default_rng(seed).uniform(-1, 1, (count, len(weights)))
    return X, *exponential(np.array(weights), X)


@every_surrogate
@either_way
@pytest.mark.parametrize("weights", [[1.0], [0.5, -0.5], [-0.6, 0.3, -0.2]], ids=["one input", "opposed", "mixed"])
def test_one_input_and_mixed_signs(make, parts, weights):
    test, truth, _ = ridge(weights, 50, seed=1)
    fitted = make(len(weights)).fit(*ridge(weights, 60)[:parts])
    np.testing.assert_allclose(fitted.predict(test), truth, atol=5e-3)


@pytest.mark.parametrize("kind", ["asgp", "chaos", "multi_element"])
def test_fewer_samples_than_inputs(kind):
    weights = np.resize([0.1, -0.1], 40)
    train, (test, truth, _) = ridge(weights, 15), ridge(weights, 50, seed=1)
    np.testing.assert_allclose(MAKERS[kind](40).fit(*train).predict(test), truth, rtol=1e-2)
    with pytest.raises(asvfi.InputError, match="at least 42 distinct samples for 40 inputs"):
        MAKERS[kind](40).fit(*train[:2])


@every_surrogate
@either_way
@pytest.mark.parametrize("level", [0.0, 0.1])
def test_a_constant(make, parts, level):
    X = ridge([1, 1], 20)[0]
    fitted = make(2).fit(*(X, np.full(20, level), np.zeros((20, 2)))[:parts])
    np.testing.assert_allclose(fitted.predict(X / 2), level)
    if isinstance(fitted, asvfi.GaussianProcess):
        assert not fitted.predict(X / 2, return_std=True)[1].any()
    else:
        found = fitted.sensitivity()
        assert float(found["mean"]) == pytest.approx(level)
        assert not found[["variance", "sobol_first", "sobol_total", "mean_derivative"]].to_dataarray().any()
        assert np.isfinite(fitted.density()["density"]).all()


@every_surrogate
@either_way
def test_duplicates_change_nothing(make, parts):
    train, test = ridge([0.3, 0.7], 20)[:parts], ridge([0, 0], 20, seed=1)[0]
    twice = make(2).fit(*(np.concatenate([array, array]) for array in train))
    np.testing.assert_allclose(twice.predict(test), make(2).fit(*train).predict(test))


@every_surrogate
def test_near_twins_do_not_flatter_the_validation(make):
    X, y, _ = ridge([0.3, 0.7], 30)
    y = y + 0.1 * np.random.default_rng(0).normal(size=30)
    assert make(2).fit(np.vstack([X, X * (1 + 1e-12)]), np.tile(y, 2)).validation_error_ > 0.03


@every_surrogate
@either_way
def test_rescaled_outputs(make, parts):
    (X, y, G), test = ridge([0.3, 0.7], 24), ridge([0, 0], 20, seed=1)[0]
    plain, scaled = make(2).fit(*(X, y, G)[:parts]), make(2).fit(*(X, 1000 * y + 500, 1000 * G)[:parts])
    np.testing.assert_allclose(scaled.predict(test), 1000 * plain.predict(test) + 500, rtol=1e-4)
    if isinstance(plain, asvfi.GaussianProcess):
        np.testing.assert_allclose(scaled.predict(test, True)[1], 1000 * plain.predict(test, True)[1], rtol=1e-3)
    else:
        assert float(scaled.sensitivity()["variance"]) == pytest.approx(
            1e6 * float(plain.sensitivity()["variance"]), rel=1e-4
        )


@every_surrogate
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y, G: (X, y[:-1], G), "one value for each row"),
        (lambda X, y, G: (X, y, G.T), "shape of X"),
        (lambda X, y, G: (X, np.where(np.arange(10) == 4, np.nan, y), G), "row 4"),
        (lambda X, y, G: (X[[0, 1] * 5], y, G), "3 distinct samples"),
        (lambda X, y, G: (X, ["high"] * 10, G), "must hold numbers"),
    ],
)
def test_bad_arrays_name_their_cause(make, change, cause):
    with pytest.raises(asvfi.InputError, match=cause):
        make(2).fit(*change(*ridge([1, 1], 10)))


def test_saved_surrogates_predict_the_same_in_a_new_process(tmp_path):
    X = np.random.default_rng(0).random((100, 2))
    inputs = [stats.uniform(0, 1), stats.beta(a=1, b=1)]
    fitted = [make(2).fit(X, *discontinuous(X)) for make in MAKERS.values()]
    fitted.append(asvfi.AdaptiveChaos(inputs).fit_function(lambda X: np.exp(X[:, 0])))
    fitted.append(asvfi.AdaptiveMultiElementChaos(inputs, tolerance=0.1).fit_function(lambda X: discontinuous(X)[0]))
    for index, surrogate in enumerate(fitted):
        surrogate.save(tmp_path / f"{index}.nc")
    np.save(tmp_path / "x.npy", X / 2)
    script = """
import asvfi, numpy as np
loaded, X = [asvfi.load_surrogate(f"{index}.nc") for index in range(7)], np.load("x.npy")
np.save("y.npy", [surrogate.predict(X) for surrogate in loaded] + [loaded[1].predict(X, return_std=True)[1]])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = [surrogate.predict(X / 2) for surrogate in fitted] + [fitted[1].predict(X / 2, return_std=True)[1]]
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, rtol=1e-8)


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/estimators.md").read_text(), re.S
    ):
        exec(block, names)
    assert names["adaptive"].error_ <= 1e-4
    np.testing.assert_allclose(names["mean"], names["y"], atol=1e-5)
