"""The value function of a horizon: one function for each period, and the terminal one.

The period is the first shared state. The function of one period has no axis for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
import xarray as xr

from asvfi.models.equations import Array
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import read_value
from asvfi.value.terminal import Terminal

type Variables = dict[str, tuple[tuple[str, ...], Array]]

_PREFIX, _SHAPES = "periods_", "_shapes"
_MOST_AXES = 4


def periods_of(shared: Array) -> Iterator[tuple[int, Array]]:
    """Each period among shared states (points, shared), with its rows."""
    order = np.argsort(shared[:, 0], kind="stable")
    periods, starts = np.unique(shared[order, 0].astype(int), return_index=True)
    return zip(periods.tolist(), np.split(order, starts[1:]), strict=False)


@dataclass(frozen=True)
class Schedule(ValueFunction):
    """The `basis` is the first period's, and the `coefficients` are those of all the `parts` in turn."""

    parts: list[ValueFunction]

    @staticmethod
    def of(functions: list[ValueFunction]) -> Schedule:
        return Schedule(functions[0].basis, np.concatenate([one.coefficients for one in functions]), functions)

    @cached_property
    def _terms(self) -> list[slice]:
        """Each period's places among the coefficients."""
        return list(starmap(slice, pairwise(np.cumsum([0, *(len(one.coefficients) for one in self.parts)]))))

    @cached_property
    def functions(self) -> list[ValueFunction]:
        """The value at the start of each period, and then at the horizon."""
        return [
            one if isinstance(one, Terminal) else replace(one, coefficients=self.coefficients[terms])
            for one, terms in zip(self.parts, self._terms, strict=True)
        ]

    def by_period(self, shared: Array, shape: tuple[int, ...], part: Callable[[int, Array], Array]) -> Array:
        """An array put together from `part(period, rows)`. It is NaN beyond the horizon."""
        found = np.full(shape, np.nan)
        for period, rows in periods_of(shared):
            if period < len(self.functions):
                found[rows] = part(period, rows)
        return found

    def predict(self, own: Array, shared: Array) -> Array:
        return self.by_period(shared, own.shape[:1], lambda t, rows: self.functions[t].predict(own[rows], shared[rows]))

    def gradient(self, own: Array, shared: Array) -> Array:
        return self.by_period(shared, own.shape, lambda t, rows: self.functions[t].gradient(own[rows], shared[rows]))

    def spread(self, draws: Array, own: Array, shared: Array) -> Array:
        return self.by_period(
            shared,
            own.shape[:1],
            lambda t, rows: self.functions[t].spread(draws[self._terms[t]], own[rows], shared[rows]),
        )

    def variables(self) -> Variables:
        """The first period's under their usual names, and then all."""
        return self.functions[0].variables() | stored_functions(self.functions)


def stored_functions(functions: list[ValueFunction]) -> Variables:
    """Each of the fitted functions' variables as one flat array, with a table of its shape in each period.

    A shape is padded with -1, and that of a variable that a function lacks starts with 0 where the others have 1.
    """
    each = [one.variables() for one in functions if not isinstance(one, Terminal)]
    found: Variables = {}
    for name in dict.fromkeys(name for one in each for name in one):
        arrays, stored = (
            [np.asarray(one[name][1])[None] if name in one else np.zeros(0, bool) for one in each],
            _PREFIX + name,
        )
        found[stored] = (f"{stored}_entry",), np.concatenate([array.ravel() for array in arrays])
        shapes = np.array([(*array.shape, *[-1] * _MOST_AXES)[:_MOST_AXES] for array in arrays])
        found[stored + _SHAPES] = ("fitted_period", "array_axis"), shapes
    return found


def read_functions(stored: xr.Dataset) -> list[ValueFunction]:
    each: list[dict[str, xr.DataArray]] = [{} for _ in range(stored.sizes["fitted_period"])]
    for name in (str(name).removesuffix(_SHAPES) for name, item in stored.items() if "fitted_period" in item.dims):
        shapes = stored[name + _SHAPES].values
        parts = np.split(stored[name].values, np.cumsum(np.abs(shapes).prod(axis=1))[:-1])
        for variables, part, shape in zip(each, parts, shapes, strict=True):
            if shape[0]:
                variables[name.removeprefix(_PREFIX)] = xr.DataArray(part.reshape(shape[shape >= 0])[0])
    return list(map(read_value, each))
