"""The active subspace as a scikit-learn transformer. `asvfi.surrogates.subspace` has the mathematics."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from asvfi.errors import InputError
from asvfi.surrogates import checks, subspace


class ActiveSubspace(BaseEstimator):
    """The directions along which a function changes most, from its gradients.

    `n_components` is "gap", "singular_values", a share of the eigenvalues or a number of directions.
    Scale the inputs to comparable ranges first: the subspace depends on their units.

    After `fit`: `eigenvalues_` (inputs,) of G'G/N, `n_components_`, `components_` (n_components_, inputs),
    `eigenvectors_` (min(samples, inputs), inputs) and `activity_scores_` (inputs,). With `n_bootstrap` above
    zero, also `eigenvalue_intervals_` and `subspace_distance_`, each (3, at most 20): the 2.5%, 50% and 97.5%
    quantiles over resampled gradients.
    """

    def __init__(self, n_components: int | float | str = "gap", n_bootstrap: int = 0, random_state: int = 0) -> None:
        self.n_components = n_components
        self.n_bootstrap = n_bootstrap
        self.random_state = random_state

    def fit(self, gradients: ArrayLike, y: None = None) -> Self:
        """Decompose `gradients` (samples, inputs)."""
        slopes = checks.matrix("gradients", gradients)
        count, inputs = slopes.shape
        checks.dimension_rule(self.n_components, inputs, ("gap", "singular_values"))
        if not checks.is_count(self.n_bootstrap, 0):
            raise InputError(f"n_bootstrap must be a whole number, 0 or more; got {self.n_bootstrap!r}")
        if not slopes.any():
            raise InputError("all gradients are zero: a constant function has no active subspace")
        eigenvalues, self.eigenvectors_ = subspace.decompose(slopes)
        self.n_components_ = subspace.rule_dimension(self.n_components, eigenvalues)
        if self.n_components_ > count:
            raise InputError(f"{count} gradients give at most {count} directions, but {self.n_components_} were asked")
        self.n_features_in_ = inputs
        self.eigenvalues_ = np.pad(eigenvalues, (0, inputs - len(eigenvalues)))
        self.components_ = self.eigenvectors_[: self.n_components_]
        self.activity_scores_ = subspace.activity_scores(eigenvalues, self.components_)
        if self.n_bootstrap:
            intervals = subspace.bootstrap(slopes, self.n_bootstrap, self.random_state)
            self.eigenvalue_intervals_, self.subspace_distance_ = intervals
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The active variables (samples, n_components_) of `X` (samples, inputs)."""
        check_is_fitted(self)
        return checks.matrix("X", X, self.n_features_in_) @ self.components_.T
