"""What all surrogates share as scikit-learn regressors: checked arguments, validation on grids, and storage."""

import json
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import checks, stored, validation
from asvfi.surrogates.checks import Samples, TooFewSamplesError
lazy from asvfi import storage


def columns_checked(estimator: BaseEstimator, X: ArrayLike, reset: bool) -> np.ndarray:
    """`X` as a matrix. A fit records the number and names of its columns, and later calls must have the same."""
    if not reset and not estimator.__sklearn_is_fitted__():
        check_is_fitted(estimator)
    if hasattr(X, "columns") or hasattr(estimator, "feature_names_in_"):
        try:
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        except ValueError as error:
            raise InputError(str(error)) from None
    points = checks.matrix("X", X)
    if reset:
        estimator.n_features_in_ = points.shape[1]
    elif points.shape[1] != estimator.n_features_in_:
        name, wanted = type(estimator).__name__, estimator.n_features_in_
        raise InputError(f"X has {points.shape[1]} features, but {name} is expecting {wanted} features as input.")
    return points


class Surrogate(RegressorMixin, BaseEstimator):
    """A regressor that can be stored."""

    validation_error_: Any
    n_samples_: int

    def _prepare(self, points: np.ndarray) -> None:
        """Learn what all fits to some of `points` share."""

    def _fit(self, samples: Samples) -> None:
        """Fit to checked `samples`, and set `validation_error_`."""
        raise NotImplementedError

    def _predict(self, points: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _continuous(self, points: np.ndarray) -> np.ndarray:
        """Which inputs (inputs,) also take values between those of the samples."""
        raise NotImplementedError

    def _parts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, dataset: xr.Dataset) -> None:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, gradients: ArrayLike | None = None) -> Self:
        """Train on `X` (samples, inputs), `y` (samples,) and, if given, `gradients` (samples, inputs)."""
        points = columns_checked(self, X, reset=True)
        samples = checks.samples(points, y, gradients)
        self._prepare(points)
        self._fit(samples)
        self.n_samples_ = len(samples.values)
        try:
            between = validation.between_levels(samples, self._continuous(samples.points), self._refitted)
        except TooFewSamplesError:  # a fit that needs every level has none left to check it
            between = checks.spread(samples.values)
        self.validation_error_ = float(np.hypot(self.validation_error_, between))
        return self

    def _refitted(self, samples: Samples, points: np.ndarray) -> np.ndarray:
        other = copy(self)
        other._fit(samples)
        return other._predict(points)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "validation_error_")

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments, in a form that JSON can hold."""
        return self.get_params(deep=False)

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)

    def to_dataset(self) -> xr.Dataset:
        """The fitted surrogate as a dataset that `stored.from_dataset` reads."""
        check_is_fitted(self)
        error = np.asarray(self.validation_error_)
        variables = {"validation_error": (("validated",) * error.ndim, error), "samples": self.n_samples_}
        for name, part in self._parts().items():
            variables |= stored.part_variables(name, part)
        kind = next(base.__name__ for base in type(self).__mro__ if base.__name__ in stored.MODULES)
        arguments = json.dumps(self._arguments(), default=lambda array: np.asarray(array).tolist())
        columns = json.dumps(list(getattr(self, "feature_names_in_", [])))
        return xr.Dataset(variables, attrs={"surrogate": kind, "arguments": arguments, "columns": columns})

    def _restore_validation(self, dataset: xr.Dataset) -> None:
        """Files of the first release may lack any of these. Without a count of samples, the least is assumed."""
        if "validation_error" in dataset:
            self.validation_error_ = dataset["validation_error"].to_numpy()[()]
        self.n_samples_ = int(dataset.get("samples", checks.FEWEST_SAMPLES))
        if columns := json.loads(dataset.attrs.get("columns", "[]")):
            self.feature_names_in_ = np.array(columns, dtype=object)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted surrogate to a NetCDF file, which `asvfi.load_surrogate` reads."""
        storage.write(self.to_dataset(), Path(path))
