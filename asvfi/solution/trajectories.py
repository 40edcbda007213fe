"""Paths under a policy, held as arrays.

A step costs nearly as much for one path as for a thousand. So a long path is cut into segments that run side by side,
each from the end of the one before it in the last pass, until all of them join. An economy that forgets its start needs
few passes. One that does not needs a pass a segment, and gets the same path.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from asvfi.bellman.choice import Choice
from asvfi.bellman.paths import Shocks
from asvfi.errors import InputError
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, Equations, States
from asvfi.solution.fast import CALL_WORK, Policy

MOST_NUMBERS = 500_000_000
"""The largest simulation, as paths x periods x sectors x variables: 4 GB."""
MEMORY = 500
"""About the periods in which two paths with the same shocks come to agree to `JOINED`."""
JOINED = 1e-10
"""The largest gap between two segments, as a share of each state's range."""
LEAST_SEGMENTS = 4


def check_size(model: Equations, states: int) -> None:
    """Refuse a simulation that would hold the variables of too many states."""
    variables = len(model.states + model.controls) + len(model.declaration.quantities)
    if (numbers := states * model.sectors * variables) > MOST_NUMBERS:
        raise InputError(
            f"the simulation would hold {8e-9 * numbers:,.1f} GB, and the limit is {8e-9 * MOST_NUMBERS:.0f} GB: "
            "use fewer paths or periods"
        )


def periods_left(model: Equations, start: States) -> int | None:
    """Before the horizon, if there is one, from the latest of the starts."""
    horizon = model.declaration.horizon
    return horizon and horizon - int(model.named(start)[PERIOD].max())


def check_horizon(left: int | None, periods: int) -> None:
    if left is not None and periods > left:
        raise InputError(f"the horizon leaves {left} periods, and the simulation would take {periods}")


@dataclass(frozen=True)
class Trajectories:
    """Arrays over (period, path, ...). A path on which the maximisation has failed has NaN controls from then on."""

    own: Array
    shared: Array
    controls: Array
    prices: Array

    @staticmethod
    def of(path: Iterable[tuple[States, Choice]], periods: int) -> Trajectories:
        arrays: list[Array] = []
        for period, (states, choice) in enumerate(islice(path, periods)):
            now = states.own, states.shared, choice.controls, choice.prices
            # Each variable is one block of memory.
            arrays = arrays or [np.moveaxis(np.empty((n.shape[1], periods, len(n), *n.shape[2:])), 0, 2) for n in now]
            for array, values in zip(arrays, now, strict=True):
                array[period] = values
        return Trajectories(*arrays)

    def mapped(self, change: Callable[[Array], Array]) -> Trajectories:
        return Trajectories(*map(change, vars(self).values()))

    def points(self) -> tuple[States, Choice]:
        """All periods of all paths as one batch, with no value or gradient."""
        count = self.own.shape[0] * self.own.shape[1]
        own, shared, controls, prices = (one.reshape(count, *one.shape[2:]) for one in vars(self).values())
        unknown, solved = np.broadcast_to(np.nan, own.shape), np.ones(count, bool)
        return States(own, shared), Choice(controls, prices, unknown[:, 0, 0], unknown, solved, ~solved)

    def checked(self) -> Trajectories:
        if (failed := np.isnan(self.controls[:, :, 0, 0]).any(axis=1)).any():
            raise ArithmeticError(
                f"the maximisation failed in period {failed.argmax()} of the simulation: the economy "
                "leaves the ranges on which the model was solved"
            )
        return self


def follow(policy: Policy, start: States, shocks: Shocks, periods: int, burn_in: int = 0) -> Trajectories:
    """One path from each start, without its first `burn_in` periods."""
    whole = burn_in + periods
    check_horizon(periods_left(policy.model, start), whole)
    length = int(np.sqrt(whole * MEMORY * len(start) * policy.model.sectors / CALL_WORK))
    if policy.model.declaration.horizon or whole < LEAST_SEGMENTS * max(length, MEMORY / 2):
        return Trajectories.of(islice(policy.walk(start, whole, shocks), burn_in, None), periods).checked()
    return _in_segments(policy, start, shocks, whole, length).mapped(lambda array: array[burn_in:whole]).checked()


def _in_segments(policy: Policy, start: States, shocks: Shocks, periods: int, length: int) -> Trajectories:
    paths, count = len(start), -(-periods // length)

    def side_by_side(array: Array, first: int, second: int) -> Array:
        """(first * second, paths, ...) as (second, first * paths, ...)"""
        return array.reshape(first, second, paths, -1).swapaxes(0, 1).reshape(second, first * paths, -1)

    drawn = list(map(shocks, range(count * length)))
    arrays = {name: side_by_side(np.array([one[name] for one in drawn]), count, length) for name in drawn[0]}
    gaps = JOINED * np.array([axis.high - axis.low for axis in policy.bellman.box.axes])
    starts, todo, found = start[np.arange(count * paths) % paths], np.arange(count * paths), None
    while len(todo):
        steps = [{name: array[t, todo] for name, array in arrays.items()} for t in range(length)]
        new = Trajectories.of(policy.walk(starts[todo], length + 1, [*steps, {}].__getitem__), length + 1)
        found = found or new
        for array, values in zip(vars(found).values(), vars(new).values(), strict=True):
            array[:, todo] = values
        ends = States(found.own[-1, :-paths], found.shared[-1, :-paths])
        pairs = zip(ends.columns(), starts[paths:].columns(), gaps, strict=True)
        apart = np.flatnonzero(np.any([(np.abs(end - begun) > gap).any(axis=1) for end, begun, gap in pairs], axis=0))
        todo = paths + apart
        starts.own[todo], starts.shared[todo] = ends.own[apart], ends.shared[apart]
    assert found is not None
    return found.mapped(
        lambda array: (
            array[:-1]
            .reshape(length, count, paths, *array.shape[2:])
            .swapaxes(0, 1)
            .reshape(count * length, paths, *array.shape[2:])
        )
    )
