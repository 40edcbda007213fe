"""Cholesky factors of normal matrices, which rounding can leave slightly indefinite."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from asvfi.value.axis import Array

JITTERS = (1e-12, 1e-11, 1e-10, 1e-8, 1e-6)
"""Shares of its own diagonal, of which a matrix gains the first that makes it positive.

How much it needs depends on how far its terms cancel, as those of a weak feature do.
"""


@dataclass(frozen=True)
class Cholesky:
    """U'U is the normal matrix plus a diagonal `ridge`, which is the prior's precision and the jitter."""

    upper: Array
    ridge: Array

    @staticmethod
    def of(gram: Array, precision: Array) -> Cholesky:
        for jitter in JITTERS:
            matrix, ridge = gram.T.copy(order="F"), precision + jitter * np.diag(gram)
            matrix[np.diag_indices_from(matrix)] += ridge
            with suppress(np.linalg.LinAlgError):
                return Cholesky(scipy.linalg.cholesky(matrix, overwrite_a=True, check_finite=False), ridge)
        raise np.linalg.LinAlgError("its normal matrix is not positive definite")

    def solve(self, right: Array) -> Array:
        return scipy.linalg.cho_solve((self.upper, False), right, check_finite=False)

    def inverse_root(self) -> Array:
        """An upper triangular R with R R' the inverse of the matrix."""
        return scipy.linalg.lapack.dtrtri(self.upper)[0]
