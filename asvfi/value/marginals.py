"""The value function of unlike sectors, held as each sector's own marginal values.

With t the states' coordinates, sector j's slopes by its own t_j are

    dV / dt_j = sum_i  coefficient_ij  T_{a(i)}(t_j)  factor_i,

where a factor is a polynomial T_k(z, s) in the features and shared inputs, or a member T_b(t_l) of one other sector l.
As in `ValueFunction`, that is flexible along the features and linear across them. But no two sectors share a
coefficient, so the regression splits into one small problem for each. The slopes are those of one function only up to
the fit's error. The value is their integral along the straight way from t = 0, plus a polynomial in s.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from asvfi.value.axis import Array, Axis, Location
from asvfi.value.chebyshev import Chebyshev
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import batches, close_downwards

_UNIT = Axis(-1.0, 1.0)
WAY_NODES = (2, 6)
"""The least and the most nodes of the integral, which has enough for the highest degree in between."""


def coordinate(at: Location) -> Array:
    return at.t if at.beyond is None else at.t + at.beyond


class SectorBasis(Basis):
    """A row of `terms` is the other sector's member or 0, then a degree for each own state, feature and shared input.

    Such a term has a column for each other sector. The features' directions run over the members and, within each, over
    the sectors. Only the slopes by the `controlled` states bear on the policy.
    """

    def __init__(self, features: Features, terms: Array, controlled: list[int]) -> None:
        self.features, self.lifting, self.directions = features, features.lifting, features.directions
        self.controlled, self.sectors, own = controlled, self.lifting.loadings.shape[1], len(self.lifting.axes)
        place = {tuple(row): number for number, row in enumerate(self.lifting.members[:, 1:].tolist())}
        member = np.array([place[tuple(row)] for row in terms[:, 1 : 1 + own].tolist()])
        order = np.lexsort((terms[:, 0], member))
        self.terms, member = terms[order], member[order]
        degrees, factor = close_downwards(self.terms[:, 1 + own :])
        self.link, self.partners = Chebyshev(features.axes, degrees), int(terms[:, 0].max())
        self.levels = np.flatnonzero(~degrees[:, : self.dimension].any(axis=1))

        self.term = np.repeat(np.arange(len(terms)), np.where(self.terms[:, 0], self.sectors, 1))
        self.member, partner = member[self.term], self.terms[self.term, 0]
        self.other = np.where(partner, np.arange(len(partner)) - np.searchsorted(self.term, self.term), -1)
        self.factor = np.where(partner, len(self.link) + (partner - 1) * self.sectors + self.other, factor[self.term])
        ends = np.searchsorted(2 * self.member + (partner > 0), np.arange(2 * member.max() + 3)).tolist()
        self.spans = [(slice(a, c), slice(a, b)) for a, b, c in zip(ends[::2], ends[1::2], ends[2::2], strict=False)]

    def __len__(self) -> int:
        """The columns of one sector's regression."""
        return len(self.term)

    def continued(self, curved: bool, axes: list[Axis] | None = None) -> SectorBasis:
        return self

    @cached_property
    def leading(self) -> int:
        """The Hessian is dense, with a row for each controlled state of each sector."""
        return len(self.controlled) * self.sectors

    def members_at(self, t: list[Array], slopes: bool = False) -> tuple[Array, list[Array]]:
        """The members and their slopes, at the own states' coordinates."""
        shape = np.broadcast_shapes(*(part.shape for part in t))
        return self.lifting.polynomials.continued([_UNIT.locate(part) for part in t], shape, len(t) * slopes)

    def coordinates(self, own: Array) -> tuple[Array, Array]:
        """t and its slopes by the states, both in the shape (points, states, sectors) of `own`."""
        t, slopes = np.empty((2, *own.shape))
        for place, axis in enumerate(self.lifting.axes):
            at = axis.locate(own[:, place])
            t[:, place], slopes[:, place] = coordinate(at), at.slope
        return t, slopes

    def contributions(self, own: Array, count: int) -> Array:
        members = self.members_at(list(self.coordinates(own)[0].swapaxes(0, 1)))[0]
        return np.einsum("rfd,fnd->nrd", self.by_member[:count], members) * self.sectors

    @property
    def by_member(self) -> Array:
        """The directions as (features, members, sectors)."""
        return self.directions.reshape(self.dimension, len(self.lifting), self.sectors)

    def features_at(self, members: Array) -> Array:
        """(points, features), from members (members, points, sectors)."""
        return members.swapaxes(0, 1).reshape(members.shape[1], -1) @ self.directions.T

    def with_partners(self, link: Array, members: Array) -> Array:
        """All factors (points, factors), from those of `link_at` and members (members, points, sectors)."""
        return np.hstack([link.T, *members[1 : 1 + self.partners]])

    def tables(self, t: Array, shared: Array) -> tuple[Array, Array]:
        """The members (members, points, sectors) and the factors (points, factors) at plain points."""
        members = self.members_at(list(t.swapaxes(0, 1)))[0]
        return members, self.with_partners(self.link_at(self.features_at(members), shared, slopes=False)[0], members)

    def level_table(self, shared: Array) -> Array:
        """The polynomials (points, levels) in the shared inputs alone."""
        return self.link_at(np.zeros((len(shared), self.dimension)), shared, slopes=False)[0][self.levels].T


@dataclass(frozen=True)
class SectorValue(ValueFunction):
    """The coefficients run over (columns, states, sectors), and then over the polynomials in the shared inputs."""

    basis: SectorBasis

    @cached_property
    def _columns(self) -> Array:
        return self.coefficients[: -len(self.basis.levels)].reshape(len(self.basis), -1)

    def series(self, factors: Array) -> Array:
        """What multiplies each member, (members, *rows, states, sectors), at factors (*rows, factors).

        Without the other sectors' factors, their terms are left out.
        """
        basis, flat = self.basis, factors.reshape(-1, factors.shape[-1])
        found = np.empty((len(basis.spans), len(flat), self._columns.shape[1]))
        for row, spans in zip(found, basis.spans, strict=True):
            span = spans[flat.shape[1] == len(basis.link)]
            np.matmul(flat[:, basis.factor[span]], self._columns[span], out=row)
        return found.reshape(len(found), *factors.shape[:-1], len(basis.lifting.axes), basis.sectors)

    @cached_property
    def across(self) -> Array:
        """The coefficients of the other sectors' members, (sectors, members, controlled, partners, other sectors)."""
        basis, columns = self.basis, np.flatnonzero(self.basis.other >= 0)
        shape = (basis.member[columns].max(initial=0) + 1, basis.partners * basis.sectors)
        found = np.zeros((*shape, len(basis.lifting.axes), basis.sectors))
        found.reshape(*shape, self._columns.shape[1])[
            basis.member[columns], basis.factor[columns] - len(basis.link)
        ] = self._columns[columns]
        found = np.ascontiguousarray(found[:, :, basis.controlled].transpose(3, 0, 2, 1))
        return found.reshape(*found.shape[:3], basis.partners, basis.sectors)

    def by_partner(self, members: Array) -> Array:
        """The controlled slopes' derivatives by the other sectors' members, (points, controlled, sectors, partners,
        other sectors), from members (members, points, sectors).
        """
        sectors, used, *rest = self.across.shape
        found = members[:used].transpose(2, 1, 0) @ self.across.reshape(sectors, used, -1)
        return found.reshape(sectors, members.shape[1], *rest).transpose(1, 2, 0, 3, 4)

    def slopes(self, members: Array, factors: Array) -> Array:
        """By the coordinates, (points, states, sectors), from what `SectorBasis.tables` gives."""
        series = self.series(factors)
        return np.einsum("fnsd,fnd->nsd", series, members[: len(series)])

    def integral(self, t: Array, shared: Array) -> Array:
        """The value (points,) at coordinates (points, states, sectors)."""
        basis = self.basis
        count = int(np.clip(basis.terms[:, 1:].sum(axis=1).max() // 2 + 1, *WAY_NODES))
        nodes, weights = np.polynomial.legendre.leggauss(count)
        way = ((nodes[:, None, None, None] + 1) / 2 * t).reshape(-1, *t.shape[1:])
        slopes = self.slopes(*basis.tables(way, np.tile(shared, (count, 1)))).reshape(count, *t.shape)
        level = basis.level_table(shared) @ self.coefficients[-len(basis.levels) :]
        return level + np.einsum("q,qnsd,nsd->n", weights / 2, slopes, t)

    def predict(self, own: Array, shared: Array) -> Array:
        values = np.empty(len(own))
        for part in batches(len(own), WAY_NODES[1] * self._numbers):
            values[part] = self.integral(self.basis.coordinates(own[part])[0], shared[part])
        return values

    def gradient(self, own: Array, shared: Array) -> Array:
        gradient = np.empty(own.shape)
        for part in batches(len(own), self._numbers):
            t, slopes = self.basis.coordinates(own[part])
            gradient[part] = self.slopes(*self.basis.tables(t, shared[part])) * slopes
        return gradient

    def spread(self, draws: Array, own: Array, shared: Array) -> Array:
        values = [replace(self, coefficients=draw).predict(own, shared) for draw in draws.T]
        return np.sqrt(np.mean(np.square(values), axis=0)) / self.basis.sectors

    @property
    def _numbers(self) -> int:
        """About how many a point takes."""
        return 2 * len(self.basis.lifting) * self._columns.shape[1] + 2 * self.basis.dimension * len(self.basis.link)

    def variables(self) -> dict[str, tuple[tuple[str, ...], Array]]:
        return super().variables() | {
            "directions": (("direction", "member", "sector"), self.basis.by_member),
            "terms": (("sector_term", "term_index"), self.basis.terms),
            "controlled": (("controlled_state",), np.array(self.basis.controlled, int)),
        }


def read_value(stored: Any) -> ValueFunction:
    """A value function of either kind, from the arrays that its `variables` gave."""
    features, terms, coefficients = Features.read(stored), stored["terms"].values, stored["coefficients"].values
    if "controlled" not in stored:
        return ValueFunction(Basis(features, terms), coefficients)
    size = len(features.lifting) * features.lifting.loadings.shape[1]
    features = replace(features, directions=features.directions.reshape(-1, size))
    return SectorValue(SectorBasis(features, terms, stored["controlled"].values.tolist()), coefficients)
