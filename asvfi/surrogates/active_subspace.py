"""The active subspace as a scikit-learn transformer. `asvfi.surrogates.subspace` has the mathematics."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from asvfi.errors import InputError
from asvfi.surrogates import checks, subspace
from asvfi.surrogates.estimator import columns_checked
lazy from asvfi.surrogates.auto import AutoSurrogate


class ActiveSubspace(TransformerMixin, BaseEstimator):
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

    def fit(self, X: ArrayLike | None = None, y: ArrayLike | None = None, gradients: ArrayLike | None = None) -> Self:
        """Decompose `gradients` (samples, inputs), which may also be the only argument.

        Given points `X` and values `y` instead, as in a Pipeline, the gradients are those of an `AutoSurrogate`.
        """
        slopes = columns_checked(self, gradients if X is None else X, reset=True)
        if X is not None and gradients is not None:
            if (given := checks.matrix("gradients", gradients)).shape != slopes.shape:
                raise InputError(f"gradients must have the shape of X, {slopes.shape}, but have {given.shape}")
            slopes = given
        elif X is not None and y is not None:
            slopes = AutoSurrogate().fit(slopes, y).gradient(slopes).reshape(-1, slopes.shape[1])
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
        self.eigenvalues_ = np.pad(eigenvalues, (0, inputs - len(eigenvalues)))
        self.components_ = self.eigenvectors_[: self.n_components_]
        self.activity_scores_ = subspace.activity_scores(eigenvalues, self.components_)
        if self.n_bootstrap:
            intervals = subspace.bootstrap(slopes, self.n_bootstrap, self.random_state)
            self.eigenvalue_intervals_, self.subspace_distance_ = intervals
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, gradients: ArrayLike | None = None) -> np.ndarray:
        """The active variables of the points `X`, whose values `y` or `gradients` must be given."""
        if y is None and gradients is None:
            raise InputError("fit_transform takes points X, so it needs their values y or their gradients")
        return self.fit(X, y, gradients).transform(X)

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The active variables (samples, n_components_) of `X` (samples, inputs)."""
        return columns_checked(self, X, reset=False) @ self.components_.T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")
