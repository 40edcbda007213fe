"""A solved model, as users hold it."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from pydantic import ValidationError

from asvfi import storage
from asvfi.bellman.choice import Choice
from asvfi.errors import InputError
from asvfi.models.calibrated import PERIOD
from asvfi.models.equations import Array, States
from asvfi.settings import Case, Distribution, MomentSettings, QuantitySettings, Settings, SimulationSettings
from asvfi.solution import moments, simulation
from asvfi.solution.bands import Bands
from asvfi.solution.effects import effects
from asvfi.solution.fast import Policies, Policy
from asvfi.solution.formulas import evaluated, formulas, labelled, series_names
from asvfi.solution.migration import migrated
from asvfi.solution.prices import shadow_prices
from asvfi.solution.queries import named_states, start_states
from asvfi.solution.shocks import given_shocks
from asvfi.solution.steady import steady_state
from asvfi.solution.trajectories import periods_left
from asvfi.solver import checkpoints
from asvfi.solver.design import own_coordinates

WORST_TO_MEAN = 10
"""The fast policy may be off by the solution's largest error, up to this multiple of its mean one."""
type Expressions = str | Sequence[str] | Mapping[str, str]


class Solution:
    """The value function and policy of a model. `dataset` holds all of it, and `errors` its measured accuracy.

    Methods take one keyword a state. An own state is (points, sectors), (sectors,) for one point, or a number for all
    sectors. A shared state is (points,) or a number.
    """

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset = migrated(dataset)
        self.bellman, self.fitted = checkpoints.read_operator(dataset), checkpoints.read_fitted(dataset)
        self.model, self._box, self._draws = self.bellman.model, checkpoints.read_box(dataset), dataset["draws"].values
        self._bands = Bands(*(float(dataset[f"band_{name}"]) for name in ("floor", "value_scale", "policy_scale")))
        own_error = min(float(dataset["policy_error_max"]), WORST_TO_MEAN * float(dataset["policy_error"]))
        exact = Policy(self.bellman, self.fitted, int(dataset["extended_periods"]))
        self.policies = Policies(exact, own_coordinates(self._box, self.fitted), own_error)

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
        slopes = zip(self.model.states, self.choose(self.states(**states)).gradient.swapaxes(0, 1), strict=True)
        shared, chains = self.model.is_shared, self.model.chains
        return self._by_point({name: g.sum(axis=1) if shared(name) else g for name, g in slopes if name not in chains})

    def policy(self, /, **states: ArrayLike) -> xr.Dataset:
        """Each control, `next_<state>` before shocks and each shadow price, from solving the maximisation."""
        at = self.states(**states)
        return self._with_prices(at, self.choose(at))

    def policy_std(self, /, **states: ArrayLike) -> xr.Dataset:
        """The standard deviation of each control and next state: the value's, carried through the maximisation."""
        at = self.states(**states)
        choice = _all_solved(Policy(self.bellman, self.fitted).exact(at))
        policy = self._policy(at, choice)
        choices = self._bands.other_choices(self.bellman, self.fitted, self._draws, at, choice)
        others = [self._policy(at, other) for other in choices]
        return self._by_point({n: np.sqrt(np.mean([(o[n] - policy[n]) ** 2 for o in others], axis=0)) for n in policy})

    def fast_policy(self, /, *, tolerance: float | None = None, **states: ArrayLike) -> xr.Dataset:
        """As `policy`, for large batches, to within a relative `tolerance`; see docs/simulation.md."""
        at, tolerance = self.states(**states), _checked(SimulationSettings, tolerance=tolerance).tolerance
        choice = self.policies.over_box(len(at), tolerance).choose(at)
        return self._with_prices(at, _all_solved(choice))

    def evaluate(self, expression: str, /, **states: ArrayLike) -> xr.DataArray:
        """An expression under the exact policy, over (point, sector). It may use prices, total, mean and E."""
        at, wanted = self.states(**states), formulas(self.bellman, {expression: expression}, "expression")
        return self._by_point(evaluated(wanted, self.policies.exact, at, self.choose(at)))[expression]

    def expectation(self, expression: str, /, **states: ArrayLike) -> xr.DataArray:
        """The expectation, given each state, of an expression in which `next_x` is x in the next period."""
        return self.evaluate(f"E({expression})", **states)

    def steady_state(self, /, **start: ArrayLike) -> xr.Dataset:
        """States, controls, quantities and prices over (sector,), where the policy rests while no shock arrives."""
        if len(first := self._start(start)) != 1:
            raise InputError(f"the steady state is sought from one state, and got {len(first)}")
        wanted = formulas(self.bellman, series_names(self.bellman), "")
        return self._by_point(evaluated(wanted, self.policies.exact, *steady_state(self.policies.exact, first))).isel(
            point=0
        )

    def simulate(
        self,
        periods: int | None = None,
        paths: int = 1,
        seed: int = 0,
        *,
        shocks: Mapping[str, ArrayLike] | None = None,
        expressions: Expressions = (),
        tolerance: float | None = None,
        **start: ArrayLike,
    ) -> xr.Dataset:
        """States, controls, quantities and prices over (path, period, sector); see docs/simulation.md."""
        given, first = None if shocks is None else given_shocks(self.model, shocks), self._start(start)
        if periods is None:
            periods = 1 + len(next(iter(given.values()))) if given else periods_left(self.model, first)
        periods = SimulationSettings().periods if periods is None else periods
        options = {"expressions": _by_name(expressions), "tolerance": tolerance}
        settings = _checked(SimulationSettings, periods=periods, paths=paths, burn_in=0, **options)
        return simulation.paths(self.policies, settings, _seed(seed), first, given)

    def impulse_responses(
        self,
        periods: int = 40,
        burn_in: int = 200,
        *,
        shock_size: float = 1.0,
        sector: int | str | Sequence[int | str] = 0,
        expressions: Expressions = (),
        **start: ArrayLike,
    ) -> xr.Dataset:
        """The effect over (shock, period, sector) of each shock, of `shock_size` standard deviations in `sector`."""
        options = {"shock_size": shock_size, "shocked_sectors": sector, "expressions": _by_name(expressions)}
        settings = _checked(
            SimulationSettings,
            response_periods=periods,
            burn_in=0 if set(start) - set(self.model.declaration.uncertain) else burn_in,
            **options,
        )
        return simulation.impulse_responses(self.policies.exact, settings, self._start(start))

    def moments(
        self,
        periods: int | None = None,
        paths: int | None = None,
        burn_in: int | None = None,
        seed: int = 0,
        *,
        expressions: Expressions = (),
        log: bool = False,
        hp_filter: float | None = None,
        reference: str | None = None,
        lags: int = 0,
        precision: float = MomentSettings().precision,
        **start: ArrayLike,
    ) -> xr.Dataset:
        """Ergodic moments and their standard errors over (statistic, sector); see docs/simulation.md."""
        sample = {"periods": periods, "paths": paths, "burn_in": burn_in, "precision": precision}
        series = {"expressions": _by_name(expressions), "log": log, "hp_filter": hp_filter}
        settings = _checked(MomentSettings, **sample, **series, reference=reference, lags=lags)
        return moments.table(self.policies, self._start(start), settings, _seed(seed))

    def effects(self, expression: str, seed: int = 0, **settings: Any) -> xr.Dataset:
        """How a quantity depends on the uncertain parameters. The keywords are those of the config's `quantity`."""
        quantity = _checked(QuantitySettings, expression=expression, **settings)
        uncertain = {name: Distribution(**given) for name, given in json.loads(self.dataset.attrs["uncertain"]).items()}
        return effects(self.policies, uncertain, quantity, _seed(seed))

    def _by_point(self, fields: dict[str, Array]) -> xr.Dataset:
        variables = {name: (("point", "sector")[: values.ndim], values) for name, values in fields.items()}
        return labelled(xr.Dataset(variables), self.model)

    def _start(self, given: dict[str, Any]) -> States:
        if not len(start := start_states(self.model, self._box, given)):
            raise InputError("the start of the simulation holds no point")
        return start

    def _policy(self, states: States, choice: Choice) -> dict[str, Array]:
        model, declared = self.model, self.model.declaration
        ahead, now = model.named(model.advance(states, choice.controls)), model.named(states, choice.controls)
        moving = [
            name for name in model.states + model.shared if name not in (*declared.uncertain, *model.chains, PERIOD)
        ]
        found = {f"next_{name}": model.as_declared(name, ahead[name]) for name in moving}
        return found | {name: model.as_declared(name, now[name]) for name in model.controls}

    def _with_prices(self, states: States, choice: Choice) -> xr.Dataset:
        found, prices = self._policy(states, choice), shadow_prices(self.bellman, self.fitted, states, choice)
        return self._by_point(found | {name: values for name, values in prices.items() if name not in found})

    def choose(self, states: States) -> Choice:
        """The maximum at each state. It raises rather than return a failed one."""
        return _all_solved(self.policies.exact.exact(states))

    def states(self, /, **given: ArrayLike) -> States:
        """Keywords as a checked batch of states."""
        return named_states(self.model, self._box, given)


def _all_solved(choice: Choice) -> Choice:
    if len(failed := np.flatnonzero(~choice.solved)):
        raise ArithmeticError(f"the maximisation failed at {len(failed)} points, first at point {failed[0]}")
    return choice


def _by_name(given: Expressions) -> Mapping[str, str]:
    """An expression without a name is its own."""
    return (
        given if isinstance(given, Mapping) else {text: text for text in ([given] if isinstance(given, str) else given)}
    )


def _seed(seed: int) -> int:
    return _checked(Case, seed=seed).seed


def _checked[Section: Settings](section: type[Section], **given: Any) -> Section:
    try:
        return section(**given)
    except ValidationError as error:
        raise InputError("; ".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())) from None
