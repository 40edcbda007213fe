"""A solved model, as users hold it."""

import json
from os import PathLike
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import ValidationError

from asvfi import storage
from asvfi.bellman.operator import Choice
from asvfi.errors import InputError
from asvfi.models.equations import Array, States
from asvfi.settings import Distribution, QuantitySettings, Settings, SimulationSettings
from asvfi.solution import simulation
from asvfi.solution.bands import Bands
from asvfi.solution.effects import effects
from asvfi.solution.migration import migrated
from asvfi.solution.queries import named_states, start_states
from asvfi.solver import checkpoints
from asvfi.value.marginals import read_value

Section = TypeVar("Section", bound=Settings)


class Solution:
    """The value function and policy of a model. `dataset` holds all of it, and `errors` its measured accuracy.

    Methods take one keyword a state. An own state is (points, sectors), (sectors,) for one point, or a number for all
    sectors. A shared state is (points,) or a number.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset = migrated(dataset)
        self.bellman, self.fitted = checkpoints.read_operator(dataset), read_value(dataset)
        self.model, self._box, self._draws = self.bellman.model, checkpoints.read_box(dataset), dataset["draws"].values
        self._bands = Bands(*(float(dataset[f"band_{name}"]) for name in ("floor", "value_scale", "policy_scale")))

    def __repr__(self) -> str:
        states = ", ".join(self.model.states + self.model.shared)
        policy, euler = float(self.dataset["policy_error"]), float(self.dataset["euler_mean"])
        return f"<Solution in {states} over {self.model.sectors} sectors, policy error {policy:.1e}, Euler {euler:.1e}>"

    @property
    def errors(self) -> xr.Dataset:
        """The verdict: status, the policy error, Euler errors, Bellman residuals and the other diagnostics."""
        return self.dataset[self.dataset.attrs["verdict"].split()].drop_attrs()

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `asvfi.load` opens."""
        storage.write(self.dataset, path)

    def value(self, /, **states: ArrayLike) -> Array:
        """The value at each point, (points,)."""
        at = self.states(**states)
        return self.fitted.predict(at.own, at.shared)

    def value_std(self, /, **states: ArrayLike) -> Array:
        """The standard deviation of the value's error, (points,). A 95% band is 1.96 of these on either side."""
        return self._bands.of_value(self.fitted, self._draws, self.states(**states))

    def marginal_value(self, /, **states: ArrayLike) -> xr.Dataset:
        """The value's derivative by each own state, over (point, sector), and by each shared one that choices move."""
        model, gradient = self.model, self.choose(self.states(**states)).gradient
        slopes = {name: gradient[:, place] for place, name in enumerate(model.states) if name not in model.chains}
        return self._by_point(
            {name: part.sum(axis=1) if model.is_shared(name) else part for name, part in slopes.items()}
        )

    def policy(self, /, **states: ArrayLike) -> xr.Dataset:
        """Each control, and `next_<state>` before shocks, over (point, sector), from solving the maximisation."""
        at = self.states(**states)
        return self._by_point(self._policy(at, self.choose(at)))

    def policy_std(self, /, **states: ArrayLike) -> xr.Dataset:
        """The standard deviation of each variable of `policy`: the value's, carried through the maximisation."""
        at = self.states(**states)
        choice = self.choose(at)
        policy = self._policy(at, choice)
        choices = self._bands.other_choices(self.bellman, self.fitted, self._draws, at, choice)
        others = [self._policy(at, other) for other in choices]
        return self._by_point({n: np.sqrt(np.mean([(o[n] - policy[n]) ** 2 for o in others], axis=0)) for n in policy})

    def simulate(self, periods: int = 200, paths: int = 1, seed: int = 0, **start: ArrayLike) -> xr.Dataset:
        """States, controls and quantities over (path, period, sector), from `start` or the middle of the ranges."""
        settings = _checked(SimulationSettings, periods=periods, paths=paths, burn_in=0)
        return simulation.paths(self.bellman, self.fitted, settings, seed, self._start(start))

    def impulse_responses(self, periods: int = 40, burn_in: int = 200, **start: ArrayLike) -> xr.Dataset:
        """The effect over (shock, period, sector) of one standard deviation of each shock; see docs/python.md."""
        settings = _checked(SimulationSettings, response_periods=periods, burn_in=0 if start else burn_in)
        return simulation.impulse_responses(self.bellman, self.fitted, settings, self._start(start))

    def moments(
        self, periods: int = 200, paths: int = 32, burn_in: int = 200, seed: int = 0, **start: ArrayLike
    ) -> xr.Dataset:
        """Ergodic mean, standard deviation, autocorrelation and the mean's standard error, over (statistic, sector)."""
        settings = _checked(SimulationSettings, periods=periods, paths=paths, burn_in=burn_in)
        return simulation.moments(simulation.paths(self.bellman, self.fitted, settings, seed, self._start(start)))

    def effects(self, expression: str, seed: int = 0, **settings: Any) -> xr.Dataset:
        """How a quantity depends on the uncertain parameters. The keywords are those of the config's `quantity`."""
        quantity = _checked(QuantitySettings, expression=expression, **settings)
        uncertain = {name: Distribution(**given) for name, given in json.loads(self.dataset.attrs["uncertain"]).items()}
        return effects(self.bellman, self.fitted, uncertain, quantity, seed)

    def _by_point(self, fields: dict[str, Array]) -> xr.Dataset:
        variables = {name: (("point", "sector")[: values.ndim], values) for name, values in fields.items()}
        return xr.Dataset(variables, self.model.declaration.labels)

    def _start(self, given: dict[str, Any]) -> States:
        return start_states(self.model, self._box, given)

    def _policy(self, states: States, choice: Choice) -> dict[str, Array]:
        model = self.model
        now, ahead = model.named(states, choice.controls), model.named(model.advance(states, choice.controls))
        moving = [
            name for name in model.states + model.shared if name not in (*model.declaration.uncertain, *model.chains)
        ]
        found = {f"next_{name}": model.as_declared(name, ahead[name]) for name in moving}
        return found | {name: model.as_declared(name, now[name]) for name in model.controls}

    def choose(self, states: States) -> Choice:
        """The maximum at each state. It raises rather than return a failed one."""
        choice = self.bellman.choose(self.fitted, states, self.bellman.rough_start(self.fitted, states))
        if not choice.solved.all():
            failed = np.flatnonzero(~choice.solved)
            raise ArithmeticError(f"the maximisation failed at {len(failed)} points, first at point {failed[0]}")
        return choice

    def states(self, /, **given: ArrayLike) -> States:
        """Keywords as a checked batch of states."""
        return named_states(self.model, self._box, given)


def _checked(section: type[Section], **given: Any) -> Section:
    try:
        return section(**given)
    except ValidationError as error:
        raise InputError("; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())) from None
