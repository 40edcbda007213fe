"""The value function: a function of the lifted coordinates y, of a few features z = W y, and of shared inputs s,

    f(x, s) / blocks = G(y, s) = sum_i  coefficient_i  y_{f(i)}  T_{k(i)}(z, s).

It is flexible along the features, the active subspace of the lifted coordinates, and linear across them, so the
error of an imperfect subspace is of second order. With y_0 = 1 alone in the sum it is a plain function g(z, s).

The marginal value can vary a thousandfold with z and s, as it does with wealth and risk aversion. So every term but
those of y_0 may be multiplied by a scale exp(h(z, s)), where h is a polynomial of low degree.

Far from its data a polynomial in a weak feature has any shape, and a maximiser would run off along it. So the
factors T_k have axes longer than the data need, and go on linearly beyond them.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from asvfi.value.axis import Array, Axis, Location, read_axes, stored_axes
from asvfi.value.chebyshev import Chebyshev, pairs, to_inputs
from asvfi.value.lifting import Lifting, batches, close_downwards

MANY_BLOCKS = 50
_SPARSE_SHARE = 0.05


@dataclass(frozen=True)
class Features:
    """The features z = `directions` @ y of a lifting, and the axes of the features and then the shared inputs.

    A row of `scale` is a degree along each of those axes, and then the coefficient of that polynomial in h.
    """

    lifting: Lifting
    directions: Array
    axes: list[Axis]
    scale: Array | None = None

    @staticmethod
    def read(stored: Any) -> Features:
        powers = zip(read_axes(stored, "state_axes"), stored["state_powers"].values.tolist(), strict=True)
        axes = [replace(axis, power=power, tails=tuple(tails)) for axis, (power, *tails) in powers]
        lifting = Lifting(axes, stored["loadings"].values, stored["members"].values, bool(stored["curved"]))
        scale = stored["scale"].values if "scale" in stored else None
        return Features(lifting, stored["directions"].values, read_axes(stored, "link_axes"), scale)


class Basis:
    """A set of terms. A row of `terms` is a lifted member, then a degree for each feature and shared input."""

    def __init__(self, features: Features, terms: Array) -> None:
        own = features.lifting
        split = own.members.shape[1]
        self.lifting, places = Lifting.spanning(
            own.axes, own.loadings, np.vstack([own.members, terms[:, :split]]), own.curved
        )
        self.directions = np.zeros((len(features.directions), len(self.lifting)))
        self.directions[:, places[: len(own)]] = features.directions
        order = np.argsort(places[len(own) :], kind="stable")
        self.features, self.terms, self.member = features, terms[order], places[len(own) :][order]
        scale = np.zeros((0, len(features.axes) + 1)) if features.scale is None else features.scale
        degrees, places = close_downwards(np.vstack([self.terms[:, split:], scale[:, :-1].astype(int)]))
        self.link, self.factor = Chebyshev(features.axes, degrees), places[: len(terms)]
        self.log_scale = np.bincount(places[len(terms) :], scale[:, -1], len(degrees)) if len(scale) else None

    def __len__(self) -> int:
        return len(self.terms)

    def continued(self, curved: bool, axes: list[Axis] | None = None) -> Basis:
        """The same terms, with another rule beyond the axes, or with `axes` that differ in their tails."""
        lifting = replace(self.features.lifting, curved=curved, axes=axes or self.lifting.axes)
        return Basis(replace(self.features, lifting=lifting), self.terms)

    @property
    def dimension(self) -> int:
        return len(self.directions)

    @cached_property
    def leading(self) -> int:
        """How many features carry the curvature of G. Among many like blocks, the weak ones have next to none."""
        loadings = self.lifting.loadings
        many = loadings.shape[1] >= MANY_BLOCKS and self.member.any() and not np.ptp(loadings, axis=1).any()
        return min(self.dimension, len(self.lifting.axes) + 2) if many else self.dimension

    def contributions(self, own: Array, count: int) -> Array:
        """What each block brings to the first features, which are the means: (points, features, blocks)."""
        return self.lifting.at(own).sum_series(self.directions[:count])[:, 0, :, 0]

    def _located(self, features: Array, shared: Array) -> list[Location]:
        """At features (features, points). The function of one period has no axis for that first shared input."""
        inputs = [*features, *shared.T[shared.shape[1] + len(features) - len(self.link.axes) :]]
        return [axis.locate(x) for axis, x in zip(self.link.axes, inputs, strict=True)]

    def link_table(self, lifted: Array, shared: Array) -> tuple[list[Location], Array]:
        """The factors T_k(z, s), (factors, points), at lifted (points, members) and shared (points, shared)."""
        where = self._located(self.directions @ lifted.T, shared)
        return where, self.link.table(where, (len(lifted),))

    def link_at(self, features: Array, shared: Array, slopes: bool = True) -> tuple[Array, list[Array]]:
        """The factors (factors, points), which go on linearly beyond the axes, and their slopes by the features."""
        where = self._located(features.T, shared)
        table, by_t = self.link.continued(where, (len(features),), self.dimension * slopes)
        return table, [slope * at.slope for slope, at in zip(by_t, where, strict=False)]

    def factors(self, lifted: Array, shared: Array, slopes: bool = True) -> tuple[Array, list[Array]]:
        """What multiplies the member of each term, (points, terms), and its slopes by the features."""
        table, by_feature = self.link_at(lifted @ self.directions.T, shared, slopes)
        found, *through = (np.ascontiguousarray(part[self.factor].T) for part in (table, *by_feature))
        if self.log_scale is not None:
            scaled, scale = slice(np.searchsorted(self.member, 1), None), np.exp(self.log_scale @ table)[:, None]
            found[:, scaled] *= scale
            for slope, part in zip(through, by_feature, strict=True):
                slope[:, scaled] = scale * slope[:, scaled] + (self.log_scale @ part)[:, None] * found[:, scaled]
        return found, through


def _thinned(matrix: Array) -> Any:
    """The matrix in the form that multiplies sooner."""
    return scipy.sparse.csr_array(matrix) if np.count_nonzero(matrix) < _SPARSE_SHARE * matrix.size else matrix


def _scaled(rows: Array, count: int) -> Array:
    """Rows (derivatives, members, points) times exp(h) by Leibniz's rule, where h is the last. The first stays."""
    h, plain = rows[:, -1:], rows[:, 1:-1]
    first, value = plain[1 : 1 + count], plain[0]
    if len(rows) > 1 + count:
        a, b = 1 + np.array(pairs(count)).T
        plain[1 + count :] += h[a] * plain[b] + h[b] * plain[a] + (h[1 + count :] + h[a] * h[b]) * value
    first += h[1 : 1 + count] * value
    plain *= np.exp(h[0])
    return rows[:, :-1]


@dataclass(frozen=True)
class LinkJets:
    """G and its derivatives at some points.

    `gradient` (points, members) is by y. With e = `partners` (points, leading features, members), the Hessian
    by y is W'e + e'W over those features.
    """

    value: Array
    gradient: Array
    partners: Array


@dataclass(frozen=True)
class ValueFunction:
    basis: Basis
    coefficients: Array

    @cached_property
    def _series(self) -> tuple[Any, Any]:
        """The polynomial that multiplies each y_f and its derivatives by t, up to the first and up to the second order.

        Each is a matrix (derivatives * members, factors). The log of any scale counts as one more member.
        """
        basis = self.basis
        series = np.zeros((basis.member.max() + 1, len(basis.link)))
        series[basis.member, basis.factor] = self.coefficients
        series = series if basis.log_scale is None else np.vstack([series, basis.log_scale])
        first = [series @ derivative for derivative in basis.link.derivatives]
        second = [first[a] @ basis.link.derivatives[b] for a, b in pairs(len(first))]
        return _thinned(np.vstack([series, *first])), _thinned(np.vstack([series, *first, *second]))

    @cached_property
    def additive(self) -> Array:
        """Each member's coefficient, where there is no feature and no shared input."""
        return np.bincount(self.basis.member, self.coefficients, len(self.basis.lifting))

    def link(self, lifted: Array, shared: Array, second: bool = True) -> LinkJets:
        """G at lifted (points, members) and shared (points, shared). Without `second`, `partners` may be zero."""
        basis = self.basis
        where, table = basis.link_table(lifted, shared)
        count, used, dimension = len(where), basis.member[-1] + 1, basis.dimension
        outside = [axis for axis, location in enumerate(where) if location.beyond is not None]
        rows = self._series[second or bool(outside)] @ table
        rows = rows.reshape(-1, used + (basis.log_scale is not None), len(lifted))
        rows = rows if basis.log_scale is None else _scaled(rows, count)
        weights = lifted.T[:used]
        factor, partners = rows[0], np.zeros((len(lifted), basis.leading, lifted.shape[1]))
        if (second and dimension) or outside:
            slopes, hessian = to_inputs(where, list(rows[1:]), [False] * count)
            for axis in outside:  # the mean of the slopes at the edge and at the point, times the distance
                factor = factor + (slopes[axis] / where[axis].slope + rows[1 + axis]) / 2 * where[axis].beyond
            curvature = np.empty((len(lifted), dimension, dimension))
            for a, b in pairs(dimension):
                if b < basis.leading:
                    curvature[:, a, b] = curvature[:, b, a] = np.einsum("fn,fn->n", hessian[a][b], weights)
            curvature = curvature[:, : basis.leading]
            curvature[:, :, : basis.leading] /= 2
            partners = curvature @ basis.directions
            partners[:, :, :used] += np.array(slopes)[: basis.leading].transpose(2, 0, 1)
        else:
            slopes = [row * location.slope for row, location in zip(rows[1 : 1 + count], where, strict=True)]
        by_feature = np.einsum("afn,fn->na", np.reshape(slopes[:dimension], (dimension, *factor.shape)), weights)
        gradient = by_feature @ basis.directions
        gradient[:, :used] += factor.T
        return LinkJets(np.einsum("fn,fn->n", factor, weights), gradient, partners)

    def predict(self, own: Array, shared: Array) -> Array:
        """Values (points,) at own (points, inputs of a block, blocks) and shared (points, shared)."""
        values = np.empty(len(own))
        for part in batches(len(own), 8 * len(self.basis)):
            values[part] = self.link(self.basis.lifting.coordinates(own[part]), shared[part], second=False).value
        return own.shape[2] * values

    def gradient(self, own: Array, shared: Array) -> Array:
        """Derivatives by the blocks' own inputs, in the shape of `own`."""
        return self.slopes_at(own, own, shared)

    def slopes_at(self, moved: Array, own: Array, shared: Array) -> Array:
        """The derivatives that each block would have at its `moved` inputs, if the means stayed those of `own`."""
        lifting, gradient = self.basis.lifting, np.empty(own.shape)
        for part in batches(len(own), 2 * len(lifting) * own.shape[2] + 8 * len(self.basis)):
            cloud = lifting.at(own[part])
            series = (
                self.link(cloud.coordinates()[:, 0], shared[part], second=False).gradient[:, None]
                if self.basis.link.axes
                else self.additive
            )
            cloud = cloud if moved is own else lifting.at(moved[part])
            gradient[part] = np.stack(cloud.jets(series)[0], axis=1)[:, :, 0, 0]
        return gradient

    def spread(self, draws: Array, own: Array, shared: Array) -> Array:
        """The standard deviation (points,) of the value per block, given draws (terms, draws) of the coefficients."""
        basis, spread = self.basis, np.empty(len(own))
        for part in batches(len(own), 4 * len(basis)):
            lifted = basis.lifting.coordinates(own[part])
            values = basis.factors(lifted, shared[part], slopes=False)[0] * lifted[:, basis.member]
            spread[part] = np.sqrt(np.mean((values @ draws) ** 2, axis=1))
        return spread

    def variables(self) -> dict[str, tuple[tuple[str, ...], Array]]:
        """Everything that defines the fitted, as named arrays with named dimensions."""
        features = self.basis.features
        powers = [(axis.power, *(axis.tails or [axis.power] * 2)) for axis in features.lifting.axes]
        return {
            **stored_axes("state_axes", "own_state", features.lifting.axes),
            "state_powers": (("own_state", "within_below_above"), np.array(powers)),
            "curved": ((), np.array(features.lifting.curved)),
            "loadings": (("loading", "sector"), features.lifting.loadings),
            "members": (("member", "member_index"), features.lifting.members),
            "directions": (("direction", "member"), features.directions),
            **stored_axes("link_axes", "link_axis", features.axes),
            **({} if features.scale is None else {"scale": (("scale_term", "scale_index"), features.scale)}),
            "terms": (("term", "term_index"), self.basis.terms),
            "coefficients": (("term",), self.coefficients),
        }
