"""Polynomial chaos on the active variables, with results in the original inputs and their units."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from asvfi.errors import InputError
from asvfi.surrogates import checks, polynomials, sensitivity
from asvfi.surrogates.checks import Samples
from asvfi.surrogates.expansion import SOLVERS, Expansion, fit_expansion
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.projection import fit_ridge
from asvfi.surrogates.sensitivity import Integrand
from asvfi.surrogates.stored import Surrogate, read_part

if TYPE_CHECKING:
    import xarray as xr

HIGHEST_ORDER = 40
SEARCHED_ORDER = 24


class Chaos(Surrogate):
    """What all four forms share: their options, predictions and statistics."""

    validation_error_: float

    def __init__(
        self,
        inputs: Sequence[Any],
        order: int | None = None,
        n_components: int | float | str = "validation",
        solver: str = "auto",
    ) -> None:
        self.inputs = inputs
        self.order = order
        self.n_components = n_components
        self.solver = solver

    def _fit_standard(self, samples: Samples, population: np.ndarray) -> None:
        raise NotImplementedError

    def _integrand(self) -> Integrand:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike, gradients: ArrayLike | None = None) -> Self:
        """Train on `X` (samples, inputs), `y` (samples,) and, if given, `gradients` (samples, inputs)."""
        inputs = self._checked_inputs()
        samples = inputs.standardise(checks.samples(X, y, gradients, len(inputs)))
        size = min(2**14, 2**11 * len(inputs), 2**22 // len(inputs))
        self._fit_standard(samples, inputs.standard(inputs.sample("random", size, 1)))
        self.inputs_, self.n_features_in_ = inputs, len(inputs)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The values (samples,) at `X` (samples, inputs)."""
        check_is_fitted(self)
        return self._values(self.inputs_.standard(checks.matrix("X", X, self.n_features_in_)))

    def gradient(self, X: ArrayLike) -> np.ndarray:
        """The gradients (samples, inputs) at `X` (samples, inputs), for each unit of x."""
        check_is_fitted(self)
        points = checks.matrix("X", X, self.n_features_in_)
        return self._integrand().gradients(self.inputs_.standard(points)) / self.inputs_.stretch(points)

    def sensitivity(self, samples: int | None = None, seed: int = 0) -> "xr.Dataset":
        """`mean`, `variance`, `sobol_first`, `sobol_second`, `sobol_total` and `mean_derivative` of the surrogate.

        `sobol_second` (input, other_input) is symmetric with a zero diagonal, and derivatives are for each unit
        of x. Each variable has its standard error as `<name>_error`, zero where the attribute `method` is
        "quadrature". Setting `samples` forces sampling, at about that many points. A constant has indices of zero.
        """
        check_is_fitted(self)
        return sensitivity.sensitivity(self._integrand(), self.inputs_, samples, seed)

    def density(self, bins: int = 60, seed: int = 0) -> "xr.Dataset":
        """The output's `density` and its standard error `density_error`, at the bin centres `value`."""
        check_is_fitted(self)
        return sensitivity.density(self._values, self.inputs_, bins, seed)

    def _values(self, standard: np.ndarray) -> np.ndarray:
        integrand = self._integrand()
        return integrand.link(standard @ integrand.directions.T)

    def _checked_inputs(self) -> Inputs:
        if self.order is not None and not (checks.is_count(self.order, 1) and self.order <= HIGHEST_ORDER):
            raise InputError(f"order must be None or a whole number from 1 to {HIGHEST_ORDER}; got {self.order!r}")
        if self.solver not in SOLVERS:
            raise InputError(f"solver must be one of {', '.join(SOLVERS)}; got {self.solver!r}")
        inputs = Inputs(self.inputs)
        checks.dimension_rule(self.n_components, len(inputs))
        return inputs

    def _expand(self, samples: Samples, population: np.ndarray) -> Expansion:
        """One expansion of standardised `samples` for use at `population`, under this estimator's options."""
        fit = partial(
            fit_expansion, order=self.order, max_order=SEARCHED_ORDER, solver=self.solver, population=population
        )
        directions, expansion = fit_ridge(samples, self.n_components, fit)
        if not np.isfinite(expansion.error):
            raise checks.TooFewSamplesError(
                f"{len(samples.values)} samples cannot determine the "
                f"{polynomials.term_count(len(directions), self.order or 1)} terms of order {self.order} in "
                f"{len(directions)} directions. Add samples, lower the order or leave it to validation."
            )
        return expansion

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"inputs": self.inputs_.describe()}

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        surrogate = super()._from_arguments(arguments | {"inputs": Inputs.described(arguments["inputs"])})
        surrogate.inputs_, surrogate.n_features_in_ = Inputs(surrogate.inputs), len(surrogate.inputs)
        return surrogate


class ProjectedChaos(Chaos):
    """One polynomial in the active variables, fitted to values and, where given, gradients.

    `inputs` holds a frozen scipy.stats distribution for each input. `order` is the total degree, or None to
    validate it. `n_components` is as for `ASGP`. `solver` is "least_squares", "sparse", or "auto", which also
    tries the sparse one when there are fewer than three equations a term.

    After `fit`: `coefficients_` (terms,), `order_`, `n_components_`, `components_` (n_components_, inputs) in
    the inputs' standard coordinates, and `validation_error_`, the root mean square leave-one-out error.
    """

    def _fit_standard(self, samples: Samples, population: np.ndarray) -> None:
        self._adopt(self._expand(samples, population))

    def _adopt(self, expansion: Expansion) -> None:
        self.expansion_, self.validation_error_ = expansion, expansion.error
        self.coefficients_, self.order_ = expansion.coefficients, expansion.order
        self.components_, self.n_components_ = expansion.directions, len(expansion.directions)

    def _integrand(self) -> Integrand:
        expansion = self.expansion_
        degrees = None if expansion.is_limited else (expansion.exponents @ (expansion.directions != 0)).max(axis=0)
        return Integrand(expansion.directions, expansion.link, expansion.gradients, expansion.cost, degrees)

    def _parts(self) -> dict[str, Any]:
        return {"chaos": self.expansion_}

    def _restore(self, dataset: "xr.Dataset") -> None:
        self._adopt(read_part(Expansion, dataset, "chaos"))
