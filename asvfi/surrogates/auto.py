"""The surrogate that validates best. `candidates` lists what is tried, and `race` says how one is chosen."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import checks, dependence, sensitivity, shapley
from asvfi.surrogates.candidates import Candidate, Process, Space, WarpedRidge
from asvfi.surrogates.components import Outputs, fit_outputs
from asvfi.surrogates.estimator import columns_checked
from asvfi.surrogates.expansion import Expansion
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.posterior import Posterior
from asvfi.surrogates.product import Product
from asvfi.surrogates.random_inputs import RandomInputSurrogate
from asvfi.surrogates.series import Basis, Series
from asvfi.surrogates.stored import read_part
from asvfi.surrogates.warps import Warp

_PARTS = (Series, Product, WarpedRidge, Basis, Warp, Expansion, Process, Posterior)


class AutoSurrogate(RandomInputSurrogate):
    """Whichever of several chaoses, Gaussian processes and transforms predicts held-out samples best.

    `inputs` holds a frozen scipy.stats distribution for each input, in a list or by name; or is one frozen
    `multivariate_normal`; or is None, to take the samples' own. `correlation` is the matrix of a Gaussian copula, or
    "independent", or None to see whether the samples are dependent. Dependent inputs get Shapley effects, `shapley`,
    in place of Sobol indices. A `y` of shape (samples, outputs) is fitted through its principal components, and
    gradients and results then have an axis of outputs too.

    After `fit`: `choice_`, what won; `validation_error_`, its estimated root mean square error; `held_out_`, each
    distinct sample's value less its prediction from the other folds; `dependent_`; and `n_components_`.
    """

    def __init__(self, inputs: Any = None, correlation: ArrayLike | str | None = None) -> None:
        self.inputs = inputs
        self.correlation = correlation

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, gradients: ArrayLike | None = None) -> Self:
        """Train on `X` (samples, inputs), `y` (samples,) and, if given, `gradients` (samples, inputs)."""
        points, values = columns_checked(self, X, reset=True), checks.target(y)
        samples = checks.samples(points, values, gradients, several=values.ndim == 2 and values.shape[1] > 1)
        self._prepare(points)
        is_found = self.correlation is None and self.inputs_.correlation is None and dependence.is_dependent(points)
        self.rows_ = self.inputs_.standard(points) if is_found else np.empty((0, points.shape[1]))
        space = Space(self.inputs_, self.rows_ if is_found else None)
        winners, self.outputs_ = fit_outputs(space, self.inputs_.standardise(samples))
        self.candidates_ = [winner.candidate for winner in winners]
        self.choice_ = "; ".join(dict.fromkeys(str(winner.recipe) for winner in winners))
        self.validation_error_, self.n_samples_ = self._squeezed(self.outputs_.errors, 0), len(samples.values)
        return self

    def _prepare(self, points: np.ndarray) -> None:
        correlation, distributions = self.correlation, self._distributions(points)
        if isinstance(correlation, str):
            if correlation != "independent":
                raise InputError(f'correlation must be a matrix, "independent" or None; got {correlation!r}')
            correlation = None
        if isinstance(distributions, type(stats.multivariate_normal())):
            deviations = np.sqrt(distributions.cov.diagonal())
            correlation = distributions.cov / np.outer(deviations, deviations)
            distributions = list(map(stats.norm, distributions.mean, deviations, strict=True))
        self._adopt_inputs(Inputs(distributions, correlation), points)

    def _squeezed(self, array: np.ndarray, axis: int = 1) -> Any:
        """`array` without its `axis` of outputs, if there is only one."""
        return array.take(0, axis) if array.shape[axis] == 1 else array

    @property
    def dependent_(self) -> bool:
        return self.inputs_.correlation is not None or len(self.rows_) > 0

    @property
    def held_out_(self) -> np.ndarray:
        return self._squeezed(self.outputs_.held_out)

    @property
    def n_components_(self) -> int:
        """The most directions, or inputs, that a fitted function depends on."""
        return max(candidate.dimension for candidate in self.candidates_)

    def for_output(self, index: int) -> Self:
        """The surrogate of one of several outputs."""
        one = copy(self)
        one.outputs_, one.validation_error_ = self.outputs_.take([index]), self.outputs_.errors[index]
        return one

    def _values(self, standard: np.ndarray) -> np.ndarray:
        components = np.column_stack([candidate.values(standard) for candidate in self.candidates_])
        return self._squeezed(self.outputs_.centre + components @ self.outputs_.loadings)

    def gradient(self, X: ArrayLike) -> np.ndarray:
        """The gradients (samples, inputs) at `X` (samples, inputs), for each unit of x."""
        points = self._named(X)
        standard, stretch = self.inputs_.standard(points), self.inputs_.stretch(points)
        components = np.stack([candidate.gradients(standard) / stretch for candidate in self.candidates_], axis=1)
        return self._squeezed(self.outputs_.loadings.T @ components)

    def _statistics(self, samples: int | None, seed: int) -> xr.Dataset:
        problem = [candidate.integrand() for candidate in self.candidates_], self.outputs_.loadings, self.inputs_
        if len(self.rows_):
            found = shapley.of_table(*problem, self.rows_, seed)
        elif self.dependent_:
            found = sensitivity.summary(shapley.under_copula(*problem, samples, seed), "sampling")
        else:
            found = sensitivity.sensitivity(*problem, samples, seed)
        return found.assign(mean=found["mean"] + self.outputs_.centre)

    def _draws(self, seed: int) -> Iterable[np.ndarray]:
        if not len(self.rows_):
            return super()._draws(seed)
        return np.random.default_rng(seed).choice(self.rows_, (sensitivity.REPLICATES, len(self.rows_)))

    def _arguments(self) -> dict[str, Any]:
        declared = self.inputs_.correlation
        return super()._arguments() | ({} if declared is None else {"correlation": declared})

    def _parts(self) -> dict[str, Any]:
        return {"outputs": self.outputs_} | {f"component{k}": part for k, part in enumerate(self.candidates_)}

    def to_dataset(self) -> xr.Dataset:
        return super().to_dataset().assign(rows=(("row", "input"), self.rows_)).assign_attrs(choice=self.choice_)

    def _restore(self, dataset: xr.Dataset) -> None:
        self._prepare(self.inputs_.quantiles(np.full((1, len(self.inputs_)), 0.5)))
        self.outputs_, self.choice_ = read_part(Outputs, dataset, "outputs"), dataset.attrs["choice"]
        count, self.rows_ = len(self.outputs_.loadings), dataset["rows"].to_numpy()
        self.candidates_ = [read_part(Candidate, dataset, f"component{k}", _PARTS) for k in range(count)]
