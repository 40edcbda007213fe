"""The surrogates among which `AutoSurrogate` chooses. Each is a family, fitted after a transform of inputs and output.

    sparse chaos    few terms of any degree, with steps and hinges where the function has them
    dense chaos     many small terms, under a learnt prior
    product         of functions of one input each
    GP              on the inputs that the sparse chaos finds to matter
    ridge chaos     one polynomial in a few directions
    ridge GP        a GP in those directions

The logarithm of the output turns a product into a sum, and with logarithms of the inputs a power law into a plane.
The ridges train on gradients where there are any.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from asvfi.surrogates import knots, projection, shrinkage, subspace
from asvfi.surrogates.checks import Samples, rms, spread
from asvfi.surrogates.expansion import Expansion, fit_expansion
from asvfi.surrogates.gradients import local_linear
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.posterior import Posterior, condition
from asvfi.surrogates.product import Product, fit_product
from asvfi.surrogates.pursuit import Pursuit, single
from asvfi.surrogates.sensitivity import Integrand, ridge_changes
from asvfi.surrogates.series import HIGHEST_DEGREE, Basis, Series
from asvfi.surrogates.warps import Warp

SEARCHED_SAMPLES = 1000
"""Terms are chosen on at most this many samples and two for each input, and then fitted to all."""
DENSE_SAMPLES = 800
"""The dense chaos costs the cube of the samples, and with more than this the sparse one has terms enough."""
PROCESS_INPUTS = (20, 100)
"""The GP gets the inputs that the sparse chaos uses, or all if it uses most, within these limits."""
PRODUCT_INPUTS = 40
POPULATION = 2048
ACCURATE = 1e-6
"""Once a fit expects this share of the output's spread as its error, no further family is tried."""
RIDGES = ("ridge chaos", "ridge GP")
RIDGE = 6.0
"""A ridge is tried if the slope across it is at most this many times the error of the sparse chaos."""
LOW_RANK = 1 - 1e-4
"""Gradients are tried untransformed too if a few directions hold this share of their squares."""
HEADROOM = (0.25, 1.0)
TRUSTED = 1e-3
"""A logarithm may pass the samples' by the first share of their range, or by the second if it is fitted this well."""
CONTENDER = 1.5
"""A transform is tried with other families too if its sparse chaos is within this factor of the best."""


class Transform(NamedTuple):
    warp: str
    """The name of a constructor of `Warp`."""
    sign: int
    """Zero for the output itself, else the sign that makes it positive before its logarithm is taken."""


class Recipe(NamedTuple):
    family: str
    transform: Transform
    dimension: int | None = None
    """Of a ridge on gradients, which is too costly to validate again in each fold."""

    def __str__(self) -> str:
        inputs = {"logarithms": "log inputs", "physical": "inputs in their units", "bounded": "inputs made bounded"}
        parts = [inputs.get(self.transform.warp), "log output" if self.transform.sign else None]
        return ", ".join([self.family, *filter(None, parts)])


@dataclass(frozen=True)
class Process:
    """A Gaussian process in the coordinates u directions'."""

    directions: np.ndarray
    posterior: Posterior

    DIMS: ClassVar = {"directions": ("direction", "input")}

    @property
    def error(self) -> float:
        return self.posterior.error

    @property
    def cost(self) -> int:
        return len(self.posterior.axes) * (3 + len(self.directions) // 3)

    def link(self, projected: np.ndarray) -> np.ndarray:
        return self.posterior.predict(projected, with_deviation=False)[0]

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        return self.posterior.slopes(standard @ self.directions.T) @ self.directions


@dataclass(frozen=True)
class WarpedRidge:
    """A function of a few directions in the warped coordinates, with the methods of a `Series`."""

    warp: Warp
    ridge: Expansion | Process

    DIMS: ClassVar[dict[str, tuple[str, ...]]] = {}

    @property
    def error(self) -> float:
        return self.ridge.error

    @property
    def cost(self) -> int:
        return self.ridge.cost

    def values(self, standard: np.ndarray) -> np.ndarray:
        return self.ridge.link(self.warp(standard) @ self.ridge.directions.T)

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        return self.ridge.gradients(self.warp(standard)) * self.warp.slopes(standard)

    def changes(self, standard: np.ndarray, other: np.ndarray) -> np.ndarray:
        return ridge_changes(self.ridge.directions, self.ridge.link, self.warp(standard), self.warp(other))


@dataclass(frozen=True)
class Candidate:
    """`latent` itself or, with a `sign`, sign * exp(min(latent, ceiling))."""

    latent: Series | Product | WarpedRidge
    sign: int
    ceiling: float
    error: float
    """What the fit itself expects, in the output's units."""

    DIMS: ClassVar[dict[str, tuple[str, ...]]] = {}

    def _output(self, latent: np.ndarray) -> np.ndarray:
        return self.sign * np.exp(np.minimum(latent, self.ceiling)) if self.sign else latent

    def values(self, standard: np.ndarray) -> np.ndarray:
        return self._output(self.latent.values(standard))

    def gradients(self, standard: np.ndarray) -> np.ndarray:
        return self.latent.gradients(standard) * (self.values(standard)[:, None] if self.sign else 1.0)

    def changes(self, standard: np.ndarray, other: np.ndarray) -> np.ndarray:
        changes = self.latent.changes(standard, other)
        if not self.sign:
            return changes
        latent = self.latent.values(standard)
        return self._output(latent + changes) - self._output(latent)

    def jumps(self, standard: np.ndarray) -> np.ndarray:
        """The sum (inputs,) of the squared steps along each input, on average over `standard` (n, inputs)."""
        squares = np.zeros(standard.shape[1])
        for index, place, power in () if isinstance(self.latent, WarpedRidge) else self.latent.basis.knots:
            if power == 0:
                sides = np.tile(standard, (2, 1, 1))
                sides[:, :, int(index)] = [[place], [np.nextafter(place, np.inf)]]
                squares[int(index)] += rms(self.values(sides[1]) - self.values(sides[0])) ** 2
        return squares

    @property
    def dimension(self) -> int:
        """The number of directions, or of inputs, that it depends on."""
        if isinstance(self.latent, Series):
            return max(1, int(np.count_nonzero(self.latent.variances()[3])))
        if isinstance(self.latent, Product):
            return max(1, int(self.latent.weights[1:].any(axis=0).sum()))
        return len(self.latent.ridge.directions)

    def integrand(self) -> Integrand:
        latent, plain = self.latent, not self.sign
        if isinstance(latent, Series):
            # All inputs' changes together cost about as much as a few values.
            cost = 1 + 4 * latent.cost // latent.inputs
            return Integrand(self.values, self.changes, self.gradients, cost, series=latent if plain else None)
        if isinstance(latent, Product):
            return Integrand(self.values, self.changes, self.gradients, latent.cost)
        is_polynomial = plain and isinstance(latent.ridge, Expansion) and not latent.warp.kinds.any()
        degrees = latent.ridge.degrees if is_polynomial else None  # type: ignore[union-attr]
        return Integrand(self.values, self.changes, self.gradients, latent.cost, degrees)


class Space:
    """What fits to any samples of the same `inputs` share. Dependent inputs known only by their samples give `rows`."""

    def __init__(self, inputs: Inputs, rows: np.ndarray | None = None) -> None:
        self.inputs, self.independent = inputs, rows is None and inputs.correlation is None
        self.population = inputs.population(POPULATION) if rows is None else rows[:POPULATION]
        self.tails = inputs.tails(self.population) if rows is None else rows[:0]
        warps = {name: getattr(Warp, name)(inputs) for name in ("identity", "logarithms", "physical", "bounded")}
        self.warps = {name: warp for name, warp in warps.items() if name == "identity" or warp.kinds.any()}
        self.bases = {name: Basis.of(inputs, warp) for name, warp in self.warps.items()}

    def transforms(self, values: np.ndarray) -> list[Transform]:
        sign = int(np.sign(values[0])) if (values * values[0] > 0).all() else 0
        logarithms = [Transform(warp, sign) for warp in ("identity", "logarithms") if sign and warp in self.warps]
        return [*(Transform(warp, 0) for warp in self.warps), *logarithms]


class Fitter:
    """Fits recipes to one set of standardised `samples`, and shares the work that they have in common."""

    def __init__(self, space: Space, samples: Samples) -> None:
        self._space, self._samples = space, samples
        self._transformed: dict[Transform, _Transformed] = {}

    def _under(self, transform: Transform) -> _Transformed:
        if transform not in self._transformed:
            self._transformed[transform] = _Transformed(self._space, transform, self._samples)
        return self._transformed[transform]

    def fit(self, recipe: Recipe) -> Candidate:
        under = self._under(recipe.transform)
        if spread(under.samples.values) == 0:
            return under.candidate(Series(under.basis, single(np.zeros(1, int)), under.samples.values[:1], 0.0))
        if recipe.dimension is not None:
            return under.candidate(under.on_gradients(recipe.family, recipe.dimension))
        return under.candidate(getattr(under, recipe.family.lower().replace(" ", "_")))

    def shortlist(self, transforms: list[Transform]) -> list[Recipe]:
        """The recipes that are worth validating, as the sparse chaos sees the samples."""
        scale = spread(self._samples.values)
        if scale == 0:
            return [Recipe("sparse chaos", transforms[0])]
        plain = self._under(transforms[0])
        has_gradients = self._samples.gradients is not None and self._samples.gradients.any()
        if (
            has_gradients
            and plain.has_low_rank
            and plain.on_gradients("ridge GP", "validation").error < ACCURATE * scale
        ):
            return plain.ridges_on_gradients()
        errors: dict[Transform, float] = {}
        for transform in transforms:
            errors[transform] = self._under(transform).candidate(self._under(transform).smooth[1]).error
            if errors[transform] < ACCURATE * scale:
                return [Recipe("sparse chaos", transform)]
        ranked = sorted(errors, key=errors.__getitem__)
        leaders = [transform for transform in ranked[:2] if errors[transform] <= CONTENDER * errors[ranked[0]]]
        count, inputs = self._samples.points.shape
        # Steps and hinges are sought in the plain output too, where a logarithm only seemed to help.
        recipes = [Recipe("sparse chaos", transform) for transform in dict.fromkeys([*ranked[:2], transforms[0]])]
        if inputs < count <= DENSE_SAMPLES:
            recipes += [Recipe("dense chaos", transform) for transform in dict.fromkeys([*leaders, transforms[0]])]
        recipes += [Recipe("GP", transform) for transform in ranked[:2]]
        if 1 < inputs <= min(count / 6, PRODUCT_INPUTS):
            recipes.append(Recipe("product", transforms[0]))
        for transform in dict.fromkeys([ranked[0], transforms[0]]):
            under = self._under(transform)
            if not has_gradients:
                recipes += [Recipe(family, transform) for family in RIDGES if under.may_be_ridge]
            elif transform == ranked[0] or under.has_low_rank:
                recipes += under.ridges_on_gradients()
        return recipes


class _Transformed:
    """The families under one transform, each fitted when it is first asked for."""

    def __init__(self, space: Space, transform: Transform, samples: Samples) -> None:
        self.space, self.sign, self.size = space, transform.sign, rms(samples.values)
        self.warp, self.basis, self.standard = space.warps[transform.warp], space.bases[transform.warp], samples.points
        self.transform = transform
        self._on_gradients: dict[tuple[str, int | str], WarpedRidge] = {}
        values, gradients = samples[1:]
        if gradients is not None:
            gradients = gradients / np.maximum(self.warp.slopes(samples.points), 1e-300)
            gradients = gradients / values[:, None] if self.sign else gradients
        self.samples = Samples(self.warp(samples.points), np.log(np.abs(values)) if self.sign else values, gradients)

    def candidate(self, latent: Series | Product | WarpedRidge) -> Candidate:
        values = self.samples.values
        ceiling = values.max() + np.ptp(values) * HEADROOM[bool(latent.error < TRUSTED * values.std())]
        found = Candidate(latent, self.sign, ceiling, latent.error * (self.size if self.sign else 1))
        # The true step is anywhere in the gap between two samples.
        misplaced = found.jumps(self.space.population[:64]).sum() / (3 * len(values))
        return replace(found, error=float(np.sqrt(found.error**2 + misplaced)))

    @cached_property
    def smooth(self) -> tuple[Pursuit, Series]:
        count, inputs = self.standard.shape
        rows = np.sort(np.random.default_rng(0).permutation(count)[: SEARCHED_SAMPLES + 2 * inputs])
        regression = Pursuit(self.basis, self.standard[rows], self.samples.values[rows], self.space.independent)
        return regression, regression.series()

    @cached_property
    def knotted(self) -> tuple[Pursuit, Series]:
        return knots.with_knots(self.space.inputs, *self.smooth)

    @cached_property
    def sparse_chaos(self) -> Series:
        regression, series = self.knotted
        if regression.count == len(self.standard):
            return series
        whole = Pursuit(series.basis, self.standard, self.samples.values, self.space.independent, series.degree)
        return whole.as_series(whole.solve(series.terms))

    @cached_property
    def dense_chaos(self) -> Series:
        sparse, dense = self.knotted[1], shrinkage.shrunk(*self.knotted)
        return sparse if CONTENDER**2 * sparse.error < dense.error else dense

    @cached_property
    def product(self) -> Product:
        return fit_product(self.smooth[0], self.smooth[1].error)

    @cached_property
    def gp(self) -> WarpedRidge:
        shares, (fewest, most) = self.smooth[1].variances()[3], PROCESS_INPUTS
        size = len(shares) if np.count_nonzero(shares) > len(shares) / 2 else max(np.count_nonzero(shares), fewest)
        kept = np.sort(np.argsort(-shares, kind="stable")[: min(size, most)])
        directions = np.eye(self.standard.shape[1])[kept]
        return WarpedRidge(self.warp, _process(self.samples._replace(gradients=None), directions, 1.0))

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        points = self.standard[:256]
        return subspace.decompose(self.smooth[1].gradients(points) / np.maximum(self.warp.slopes(points), 1e-300))

    @cached_property
    def _dimensions(self) -> list[int]:
        """The numbers of directions that the samples could pin down, and that the sparse chaos does not rule out."""
        (count, inputs), eigenvalues = self.standard.shape, self._spectrum[0]
        beyond = np.append(np.cumsum(eigenvalues[::-1])[::-1], 0)
        most = min(projection.TURNED, inputs - 1, len(eigenvalues), max(count // (3 * inputs), count > inputs + 4))
        return [size for size in range(1, most + 1) if beyond[size] <= (RIDGE * self.smooth[1].error) ** 2]

    @property
    def may_be_ridge(self) -> bool:
        return bool(self._dimensions)

    @property
    def has_low_rank(self) -> bool:
        assert self.samples.gradients is not None
        eigenvalues = subspace.decompose(self.samples.gradients)[0]
        kept = subspace.share_dimension(eigenvalues, LOW_RANK)
        return kept <= min(projection.TURNED, len(self.basis.degrees) - 1)

    def ridges_on_gradients(self) -> list[Recipe]:
        """In the number of directions that suits the GP. With many, a polynomial has too many terms."""
        size = len(self.on_gradients("ridge GP", "validation").ridge.directions)
        return [Recipe(family, self.transform, size) for family in RIDGES[size > projection.TURNED :]]

    def on_gradients(self, family: str, rule: int | str) -> WarpedRidge:
        if (family, rule) not in self._on_gradients:
            size = rule if isinstance(rule, str) or rule == len(self.basis.degrees) else min(rule, len(self.standard))
            fit: Any = _process if family == "ridge GP" else self._expansion
            directions, link = projection.fit_ridge(self.samples, size, fit)
            self._on_gradients[family, rule] = self._on_gradients[family, len(directions)] = WarpedRidge(
                self.warp, link
            )
        return self._on_gradients[family, rule]

    def _ridge(self, fit: Callable[[Samples, np.ndarray, float], Expansion | Process]) -> WarpedRidge:
        count, inputs = self.standard.shape
        plain, best = self.samples._replace(gradients=None), None
        for size in self._dimensions or [1]:
            optimism = count / max(count - size * (inputs - size), 1)
            found = fit(plain, self._turned(size), optimism)
            if best is not None and found.error > projection.CLEARLY * best.error:
                break
            best = found
        assert best is not None
        return WarpedRidge(self.warp, best)

    @cached_property
    def _turned(self) -> Callable[[int], np.ndarray]:
        """Directions by their number, from those of the sparse chaos and of linear fits together."""
        eigenvalues, directions = self._spectrum
        slopes = np.sqrt(eigenvalues)[:, None] * directions
        if len(self.standard) > len(self.basis.degrees) + 1:
            local = local_linear(*self.samples[:2])
            slopes = np.vstack([slopes / 2, local / np.sqrt(len(local))])
        start = subspace.decompose(slopes)[1]
        return cache(lambda size: projection.turned(self.samples, start[:size]))

    @cached_property
    def _expansion(self) -> Callable[[Samples, np.ndarray, float], Expansion]:
        where = {"population": self.warp(self.space.population), "tails": self.warp(self.space.tails)}
        return partial(fit_expansion, order=None, max_order=HIGHEST_DEGREE, solver="least_squares", **where)

    @cached_property
    def ridge_chaos(self) -> WarpedRidge:
        return self._ridge(self._expansion)

    @cached_property
    def ridge_gp(self) -> WarpedRidge:
        return self._ridge(_process)


def _process(samples: Samples, directions: np.ndarray, optimism: float) -> Process:
    return Process(directions, condition(samples.project(directions), optimism))
