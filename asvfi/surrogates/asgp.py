"""Gaussian process regression on an active subspace (ASGP), and on all inputs.

Both are f(x) = g(A (x - centre)) with g a Gaussian process, trained on values and, where given, on gradients.
A first scales each input to [-1, 1] over the samples, so results do not depend on the inputs' units. The ASGP
then projects on the active directions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import subspace, validation
from asvfi.surrogates.checks import Samples
from asvfi.surrogates.estimator import Surrogate, columns_checked
from asvfi.surrogates.posterior import Posterior, condition
from asvfi.surrogates.projection import Ridge, fit_link, fit_ridge
from asvfi.surrogates.stored import read_part

MOST_WIDENING = 2.5


@dataclass(frozen=True)
class InputMap:
    """z = (x - centre) matrix'."""

    centre: np.ndarray
    matrix: np.ndarray

    DIMS: ClassVar = {"centre": ("input",), "matrix": ("direction", "input")}


def _process(samples: Samples, directions: np.ndarray, optimism: float) -> Posterior:
    return condition(samples.project(directions), optimism)


class GaussianProcess(TransformerMixin, Surrogate):
    """A Gaussian process on all inputs, with one length scale for each. It chooses its own hyperparameters.

    `log_inputs` lists the columns of X whose logarithm the process sees, for inputs that span decades.
    After `fit`: `leave_one_out_` (distinct samples,), each value less its prediction from the other samples,
    and `validation_error_`, their root mean square.
    """

    def __init__(self, log_inputs: Sequence[int] = ()) -> None:
        self.log_inputs = log_inputs

    def _ridge(self, scaled: Samples) -> Ridge[Posterior]:
        return fit_link(scaled, np.eye(scaled.points.shape[1]), 1.0, _process)

    def _fit(self, samples: Samples) -> None:
        points, values, slopes = samples
        points, stretch = self._logarithms(points)
        low, high = points.min(axis=0), points.max(axis=0)
        centre, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        scaled = Samples((points - centre) / radius, values, None if slopes is None else slopes * stretch * radius)
        directions, posterior = self._ridge(scaled)
        if slopes is None:  # with few values an input, the scales of the inputs are themselves uncertain
            widening = min(1 + (2 * points.shape[1] / len(points)) ** 2, MOST_WIDENING)
            posterior = replace(posterior, signal=posterior.signal * widening**2)
        self._adopt(InputMap(centre, directions / radius), posterior)

    def _continuous(self, points: np.ndarray) -> np.ndarray:
        # Among columns that vary freely, one with a few levels is a switch. If all have few, they are a grid.
        return np.isfinite(validation.levels(points)).all() & (np.ptp(points, axis=0) > 0)

    def _coordinates(self, points: np.ndarray) -> np.ndarray:
        return (self._logarithms(points)[0] - self.input_map_.centre) @ self.input_map_.matrix.T

    def _predict(self, points: np.ndarray) -> np.ndarray:
        return self.posterior_.predict(self._coordinates(points), with_deviation=False)[0]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The coordinates (samples, dimension) in which the process lives."""
        return self._coordinates(columns_checked(self, X, reset=False))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """The mean (samples,) at `X` (samples, inputs), and its standard deviation if asked for.

        The mean plus or minus 1.96 standard deviations is a 95% band for the function's value.
        """
        coordinates = self.transform(X)
        mean, deviation = self.posterior_.predict(coordinates, return_std)
        between_levels = np.sqrt(max(self.validation_error_**2 - self.posterior_.error**2, 0))
        return (mean, np.hypot(deviation, between_levels)) if return_std else mean

    def _logarithms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """`points` with the logarithms of `log_inputs`, and the derivatives of the old columns in the new."""
        if len(self.log_inputs) == 0:
            return points, 1.0
        logged = np.isin(np.arange(points.shape[1]), self.log_inputs)
        if logged.sum() != len(self.log_inputs) or (points[:, logged] <= 0).any():
            raise InputError(f"log_inputs must list columns of X that are positive; got {self.log_inputs!r}")
        return np.log(points, out=points.copy(), where=logged), np.where(logged, points, 1.0)

    def _adopt(self, input_map: InputMap, posterior: Posterior) -> None:
        self.input_map_, self.posterior_ = input_map, posterior
        self.n_components_, self.n_features_in_ = input_map.matrix.shape
        self.leave_one_out_, self.validation_error_ = posterior.leave_one_out, posterior.error

    def _parts(self) -> dict[str, Any]:
        return {"map": self.input_map_, "process": self.posterior_}

    def _restore(self, dataset: xr.Dataset) -> None:
        self._adopt(read_part(InputMap, dataset, "map"), read_part(Posterior, dataset, "process"))


class ASGP(GaussianProcess):
    """A Gaussian process on the active subspace. Without gradients, the directions are fitted to the values.

    `n_components` is "validation", "gap", "singular_values", a share of the eigenvalues or a number of directions.
    After `fit`, also `n_components_` and `components_`.
    """

    def __init__(self, n_components: int | float | str = "validation", log_inputs: Sequence[int] = ()) -> None:
        super().__init__(log_inputs)
        self.n_components = n_components

    def _ridge(self, scaled: Samples) -> Ridge[Posterior]:
        return fit_ridge(scaled, self.n_components, _process)

    @property
    def components_(self) -> np.ndarray:
        """Orthonormal rows (n_components_, inputs) that span the active directions, in the units of X."""
        return subspace.oriented(np.linalg.qr(self.input_map_.matrix.T)[0].T)
