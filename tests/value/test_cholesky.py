"""Normal matrices that rounding has left indefinite."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asvfi.value.cholesky import Cholesky


@given(st.integers(0, 1000), st.floats(-16, -9))
def test_a_matrix_short_of_positive_still_fits_its_data(seed, digits):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((40, 10)) @ rng.standard_normal((10, 30)) * 10.0 ** rng.uniform(-6, 6, 30)
    data, gram = design @ (rng.standard_normal(30) / np.abs(design).max(axis=0)), design.T @ design
    factors = Cholesky.of(gram - 10**digits * np.diag(np.diag(gram)), np.zeros(30))
    assert np.abs(design @ factors.solve(data @ design) - data).max() < 1e-6 * np.abs(data).max()
    assert (factors.ridge <= max(100 * 10**digits, 1e-12) * np.diag(gram) * 1.01).all()


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="not positive definite"):
        Cholesky.of(np.array([[1.0, 2.0], [2.0, 1.0]]), np.zeros(2))
