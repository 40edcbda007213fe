"""A solved model, as users hold it."""

import warnings
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from asvfi import storage
from asvfi.dynamic import datasets, dynamics
from asvfi.dynamic.bellman import Choice
from asvfi.dynamic.settings import SimulationSettings
from asvfi.dynamic.uncertainty import Bands
from asvfi.errors import InputError
from asvfi.models.equations import Array, States
from asvfi.surrogates.spectral.surrogate import Surrogate


class Solution:
    """The value function and policy of a model. `dataset` holds all of it, and `errors` its measured accuracy.

    Methods take one keyword a state. An own state is (points, sectors), (sectors,) for one point, or a number for all
    sectors. A shared state is (points,) or a number.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.bellman, self.surrogate = datasets.operator(dataset), Surrogate.from_variables(dataset)
        self.model, self._box, self._draws = self.bellman.model, datasets.read_box(dataset), dataset["draws"].values
        self._bands = Bands(*(float(dataset[f"band_{name}"]) for name in ("floor", "value_scale", "policy_scale")))

    def __repr__(self) -> str:
        states = ", ".join(self.model.states + self.model.shared)
        error = float(self.dataset["euler_mean"])
        return f"<Solution in {states} over {self.model.sectors} sectors, mean Euler error {error:.1e}>"

    @property
    def errors(self) -> xr.Dataset:
        """The verdict: status, Euler errors, Bellman residuals and the other diagnostics."""
        return self.dataset[self.dataset.attrs["verdict"].split()].drop_attrs()

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `asvfi.load` opens."""
        storage.write(self.dataset, path)

    def value(self, /, **states: ArrayLike) -> Array:
        """The value at each point, (points,)."""
        at = self.states(**states)
        return self.surrogate.predict(at.own, at.shared)

    def value_std(self, /, **states: ArrayLike) -> Array:
        """The standard deviation of the value's error, (points,). A 95% band is 1.96 of these on either side."""
        return self._bands.of_value(self.surrogate, self._draws, self.states(**states))

    def marginal_value(self, /, **states: ArrayLike) -> xr.Dataset:
        """The value's derivative by each own state, over (point, sector)."""
        gradient = self.choose(self.states(**states)).gradient
        return _by_point(dict(zip(self.model.states, gradient.swapaxes(0, 1), strict=True)))

    def policy(self, /, **states: ArrayLike) -> xr.Dataset:
        """Each control, and `next_<state>` before shocks, over (point, sector), from solving the maximisation."""
        at = self.states(**states)
        return _by_point(self._policy(at, self.choose(at)))

    def policy_std(self, /, **states: ArrayLike) -> xr.Dataset:
        """The standard deviation of each variable of `policy`: the value's, carried through the maximisation."""
        at = self.states(**states)
        choice = self.choose(at)
        policy = self._policy(at, choice)
        choices = self._bands.other_choices(self.bellman, self.surrogate, self._draws, at, choice)
        others = [self._policy(at, other) for other in choices]
        return _by_point({n: np.sqrt(np.mean([(o[n] - policy[n]) ** 2 for o in others], axis=0)) for n in policy})

    def simulate(self, periods: int = 200, paths: int = 1, seed: int = 0, **start: ArrayLike) -> xr.Dataset:
        """States, controls and quantities over (path, period, sector), from `start` or the middle of the ranges."""
        settings = SimulationSettings(periods=periods, paths=paths, burn_in=0)
        return dynamics.paths(self.bellman, self.surrogate, settings, seed, self._start(start))

    def impulse_responses(self, periods: int = 40, burn_in: int = 200, **start: ArrayLike) -> xr.Dataset:
        """The effect over (shock, period, sector) of one standard deviation of each shock; see docs/python.md."""
        settings = SimulationSettings(response_periods=periods, burn_in=0 if start else burn_in)
        return dynamics.impulse_responses(self.bellman, self.surrogate, settings, self._start(start))

    def moments(
        self, periods: int = 200, paths: int = 32, burn_in: int = 200, seed: int = 0, **start: ArrayLike
    ) -> xr.Dataset:
        """Ergodic mean, standard deviation, autocorrelation and the mean's standard error, over (statistic, sector)."""
        settings = SimulationSettings(periods=periods, paths=paths, burn_in=burn_in)
        return dynamics.moments(dynamics.paths(self.bellman, self.surrogate, settings, seed, self._start(start)))

    def _start(self, given: dict[str, Any]) -> States:
        centre = self.bellman.box.centre(1, self.model.sectors)
        defaults = dict(zip(self.model.states + self.model.shared, [*centre.own[0], *centre.shared[0]], strict=True))
        return self.states(**defaults | given)

    def _policy(self, states: States, choice: Choice) -> dict[str, Array]:
        model, moved = self.model, self.model.advance(states, choice.controls)
        found = dict(zip(model.controls, choice.controls.swapaxes(0, 1), strict=True))
        ahead = zip(model.states + model.shared, [*moved.own.swapaxes(0, 1), *moved.shared.T], strict=True)
        return {f"next_{name}": values for name, values in ahead if name not in model.declaration["uncertain"]} | found

    def choose(self, states: States) -> Choice:
        """The maximum at each state. It raises rather than return a failed one."""
        choice = self.bellman.choose(self.surrogate, states)
        if not choice.solved.all():
            failed = np.flatnonzero(~choice.solved)
            raise ArithmeticError(f"the maximisation failed at {len(failed)} points, first at point {failed[0]}")
        return choice

    def states(self, /, **given: ArrayLike) -> States:
        """Keywords as a checked batch of states."""
        model, sectors = self.model, self.model.sectors
        if set(given) != set(names := model.states + model.shared):
            raise InputError(f"expected the states {', '.join(names)}, and got {', '.join(given) or 'none'}")
        columns = []
        for name in names:
            values, width = np.asarray(given[name], float), sectors if name in model.states else 1
            shaped = values[:, None] if values.ndim == 1 and width == 1 else np.atleast_2d(values)
            if name in model.shared and shaped.shape[1:] == (sectors,) and not np.ptp(shaped, axis=1).any():
                shaped = shaped[:, :1]
            if values.ndim and shaped.shape[1:] != (width,):
                expected = f"(points, {sectors})" if name in model.states else "(points,)"
                raise InputError(f"{name} must have shape {expected}, and has {values.shape}")
            if not np.isfinite(shaped).all():
                raise InputError(f"{name} holds a NaN or an infinity")
            columns.append(shaped)
        if len(lengths := {len(column) for column in columns} - {1}) > 1:
            raise InputError(f"the states have different numbers of points: {sorted(lengths)}")
        points = max(lengths, default=1)
        states = States(np.empty((points, len(model.states), sectors)), np.empty((points, len(model.shared))))
        for name, axis, target, column in zip(
            names, self._box.own + self._box.shared, states.columns(), columns, strict=True
        ):
            target[:] = column
            room = 1e-9 * (axis.high - axis.low)
            if points and (column.min() < axis.low - room or column.max() > axis.high + room):
                trained = f"[{axis.low:.4g}, {axis.high:.4g}], where the model was solved"
                if column.min() < axis.at(-2.0) or column.max() > axis.at(2.0):
                    raise InputError(
                        f"{name} runs from {column.min():.4g} to {column.max():.4g}, far outside {trained}"
                    )
                warnings.warn(f"{name} leaves {trained}: the result is extrapolated", stacklevel=3)
        return states


def _by_point(fields: dict[str, Array]) -> xr.Dataset:
    return xr.Dataset({name: (("point", "sector")[: values.ndim], values) for name, values in fields.items()})
