"""A surrogate that knows its inputs' distributions, and so has moments, sensitivities and a density."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import dependence, sensitivity
from asvfi.surrogates.estimator import Surrogate, columns_checked
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.sensitivity import Integrand

Distributions = Sequence[Any] | Mapping[str, Any] | None


class RandomInputSurrogate(Surrogate):
    """`inputs` holds frozen scipy.stats distributions, in a list or by name. None takes the samples' own."""

    inputs: Distributions
    inputs_: Inputs

    def _integrand(self) -> Integrand:
        raise NotImplementedError

    def _values(self, standard: np.ndarray) -> np.ndarray:
        return self._integrand().values(standard)

    def _prepare(self, points: np.ndarray) -> None:
        self._adopt_inputs(Inputs(self._distributions(points)), points)

    def _distributions(self, points: np.ndarray) -> Any:
        return [dependence.marginal(column) for column in points.T] if self.inputs is None else self.inputs

    def _adopt_inputs(self, inputs: Inputs, points: np.ndarray) -> None:
        columns = list(getattr(self, "feature_names_in_", []))
        _require_order(columns, inputs.names)
        inputs.names = inputs.names or columns or None
        inputs.require_inside(points)
        self.inputs_ = inputs

    def _continuous(self, points: np.ndarray) -> np.ndarray:
        return ~self.inputs_.discrete

    def _named(self, X: ArrayLike) -> np.ndarray:
        """`X` checked; against the names of `inputs`, if the fit saw no columns."""
        check_is_fitted(self)
        if self.inputs_.names and hasattr(X, "columns") and not hasattr(self, "feature_names_in_"):
            _require_order([name for name in X.columns if isinstance(name, str)], self.inputs_.names)
            X = np.asarray(X)
        return columns_checked(self, X, reset=False)

    def _predict(self, points: np.ndarray) -> np.ndarray:
        return self._values(self.inputs_.standard(points))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The values (samples,) at `X` (samples, inputs)."""
        return self._predict(self._named(X))

    def gradient(self, X: ArrayLike) -> np.ndarray:
        """The gradients (samples, inputs) at `X` (samples, inputs), for each unit of x."""
        points = self._named(X)
        return self._integrand().gradients(self.inputs_.standard(points)) / self.inputs_.stretch(points)

    def _statistics(self, samples: int | None, seed: int) -> xr.Dataset:
        return sensitivity.sensitivity([self._integrand()], np.ones((1, 1)), self.inputs_, samples, seed)

    def sensitivity(self, samples: int | None = None, seed: int = 0) -> xr.Dataset:
        """`mean`, `variance`, `sobol_first`, `sobol_second`, `sobol_total` and `mean_derivative`.

        `sobol_second` (input, other_input) is symmetric with a zero diagonal, and derivatives are for each unit of x.
        Each variable has its standard error as `<name>_error`, which includes the surrogate's own error. Setting
        `samples` forces sampling, at about that many points. A constant has indices of zero.
        """
        check_is_fitted(self)
        errors = np.atleast_1d(self.validation_error_)
        found = sensitivity.with_own_error(self._statistics(samples, seed), errors, self.n_samples_, self.inputs_)
        names = self.inputs_.names or np.arange(len(self.inputs_))
        found = found.assign_coords({dim: names for dim in ("input", "other_input") if dim in found.dims})
        return found if np.ndim(self.validation_error_) else found.isel(output=0)

    def _draws(self, seed: int) -> Iterable[np.ndarray]:
        return sensitivity.draws(self.inputs_, seed)

    def density(self, bins: int = 60, seed: int = 0) -> xr.Dataset:
        """The output's `density` and its standard error `density_error`, at the bin centres `value`."""
        check_is_fitted(self)
        return sensitivity.density(np.array([self._values(part) for part in self._draws(seed)]), bins)

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"inputs": self.inputs_.describe(), "names": self.inputs_.names}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        listed, names = Inputs.described(arguments["inputs"]), arguments.pop("names", None)
        inputs = dict(zip(names, listed, strict=True)) if names else listed
        surrogate = super()._from_arguments(arguments | {"inputs": inputs})
        surrogate.inputs_, surrogate.n_features_in_ = Inputs(inputs), len(listed)
        return surrogate


def _require_order(columns: list[str], names: list[str] | None) -> None:
    if columns and names not in (None, columns):
        raise InputError(f"X has the columns {columns}, but the inputs are {names}, in that order")
