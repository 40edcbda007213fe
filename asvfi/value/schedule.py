"""The value function of a horizon: one function for each period, and the terminal one.

The period is the first shared state. The function of one period has no axis for it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from asvfi.models.equations import Array
from asvfi.value.function import ValueFunction
from asvfi.value.terminal import Terminal

Variables = dict[str, tuple[tuple[str, ...], Array]]

_PREFIX, _SHAPES = "periods_", "_shapes"


def periods_of(shared: Array) -> Iterator[tuple[int, Array]]:
    """Each period among shared states (points, shared), with its rows."""
    order = np.argsort(shared[:, 0], kind="stable")
    periods, starts = np.unique(shared[order, 0].astype(int), return_index=True)
    return zip(periods.tolist(), np.split(order, starts[1:]), strict=False)


class Schedule(ValueFunction):
    """`functions[t]` is the value at the start of period t, and the last is the terminal one.

    The `basis` is the first period's, and the `coefficients` are those of all periods in turn.
    """

    def __init__(self, functions: list[ValueFunction]) -> None:
        super().__init__(functions[0].basis, np.concatenate([one.coefficients for one in functions]))
        self.functions, self._ends = functions, np.cumsum([0, *(len(one.coefficients) for one in functions)])

    def terms_of(self, period: int) -> slice:
        """A period's places among the coefficients."""
        return slice(*self._ends[period : period + 2])

    def with_coefficients(self, coefficients: Array) -> "Schedule":
        return Schedule(
            [
                one if isinstance(one, Terminal) else one.with_coefficients(coefficients[self.terms_of(period)])
                for period, one in enumerate(self.functions)
            ]
        )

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

    def variables(self) -> Variables:
        """The first period's under their usual names, and then all."""
        return self.functions[0].variables() | stored_functions(self.functions)


def stored_functions(functions: list[ValueFunction]) -> Variables:
    """Each of the fitted functions' variables as one flat array, with a table of its shape in each period."""
    each, found = [one.variables() for one in functions if not isinstance(one, Terminal)], {}
    for name in each[0]:
        arrays, stored = [np.asarray(one[name][1]) for one in each], _PREFIX + name
        found[stored] = (f"{stored}_entry",), np.concatenate([array.ravel() for array in arrays])
        shapes = np.array([(1, *array.shape) for array in arrays])
        found[stored + _SHAPES] = ("fitted_period", f"{stored}_axis"), shapes
    return dict(found)


def read_functions(stored: Any) -> list[ValueFunction]:
    each: list[dict[str, xr.DataArray]] = [{} for _ in range(stored.sizes["fitted_period"])]
    for name in (name.removesuffix(_SHAPES) for name in stored if name.startswith(_PREFIX) and name.endswith(_SHAPES)):
        shapes = stored[name + _SHAPES].values
        parts = np.split(stored[name].values, np.cumsum(shapes.prod(axis=1))[:-1])
        for variables, part, shape in zip(each, parts, shapes, strict=True):
            variables[name.removeprefix(_PREFIX)] = xr.DataArray(part.reshape(shape[1:]))
    return list(map(ValueFunction.from_variables, each))
