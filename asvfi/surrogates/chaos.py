"""Polynomial chaos on the active variables, with results in the original inputs and their units."""

from functools import partial
from typing import Any

import numpy as np
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import checks, polynomials
from asvfi.surrogates.checks import Samples
from asvfi.surrogates.expansion import SOLVERS, Expansion, fit_expansion
from asvfi.surrogates.projection import fit_ridge
from asvfi.surrogates.random_inputs import Distributions, RandomInputSurrogate
from asvfi.surrogates.sensitivity import Integrand, ridge_changes
from asvfi.surrogates.stored import read_part

HIGHEST_ORDER = 40
SEARCHED_ORDER = 24


class Chaos(RandomInputSurrogate):
    """What all four forms share: their options, and the fit of one expansion."""

    def __init__(
        self,
        inputs: Distributions = None,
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

    def _fit(self, samples: Samples) -> None:
        inputs = self.inputs_
        self._check_options(len(inputs))
        size = min(2**14, 2**11 * len(inputs), 2**22 // len(inputs))
        self._fit_standard(inputs.standardise(samples), inputs.population(size))

    def _check_options(self, inputs: int) -> None:
        if self.order is not None and not (checks.is_count(self.order, 1) and self.order <= HIGHEST_ORDER):
            raise InputError(f"order must be None or a whole number from 1 to {HIGHEST_ORDER}; got {self.order!r}")
        if self.solver not in SOLVERS:
            raise InputError(f"solver must be one of {', '.join(SOLVERS)}; got {self.solver!r}")
        checks.dimension_rule(self.n_components, inputs)

    def _expand(self, samples: Samples, population: np.ndarray) -> Expansion:
        """One expansion of standardised `samples` for use at `population`, under this estimator's options."""
        fit = partial(
            fit_expansion,
            order=self.order,
            max_order=SEARCHED_ORDER,
            solver=self.solver,
            population=population,
            tails=self.inputs_.tails(population),
        )
        directions, expansion = fit_ridge(samples, self.n_components, fit)
        if not np.isfinite(expansion.error):
            raise checks.TooFewSamplesError(
                f"{len(samples.values)} samples cannot determine the "
                f"{polynomials.term_count(len(directions), self.order or 1)} terms of order {self.order} in "
                f"{len(directions)} directions. Add samples, lower the order or leave it to validation."
            )
        return expansion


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
        changes = partial(ridge_changes, expansion.directions, expansion.link)
        return Integrand(expansion.values, changes, expansion.gradients, expansion.cost, expansion.degrees)

    def _parts(self) -> dict[str, Any]:
        return {"chaos": self.expansion_}

    def _restore(self, dataset: xr.Dataset) -> None:
        self._adopt(read_part(Expansion, dataset, "chaos"))
