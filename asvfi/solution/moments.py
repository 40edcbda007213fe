"""Ergodic moments: paths are simulated block by block until the standard errors are small, and are not kept."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np
import xarray as xr

from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError
from asvfi.models.equations import Array, Equations, States
from asvfi.settings import MomentSettings, SampleSettings
from asvfi.solution.fast import CALL_WORK, Policies, Policy
from asvfi.solution.formulas import Formula, check_names, evaluated, formulas, labelled, series_names
from asvfi.solution.shocks import seeded_shocks
from asvfi.solution.statistics import Estimate, Moment, Series, pair_sums
from asvfi.solution.trajectories import Trajectories, check_horizon, check_size, follow, periods_left

WIDTH, LEAST_PATHS, GIVEN_PATHS = 4096, 16, 32
"""Paths times sectors side by side, and the fewest paths. With a given number of periods, there are `GIVEN_PATHS`."""
BLOCK, LEAST_BLOCK = 500, 100
MOST_FAST, MOST_EXACT = 3e7, 2e6
"""Periods times sectors after which no more blocks are simulated. A period of few paths counts as `CALL_WORK`."""
NODES_A_STEP, LINKED_STEP = 10, 20
"""So many quadrature nodes double the cost of an exact step, and linked sectors multiply it by so much."""
FORGOTTEN, MOST_BURN_IN, USUAL_BURN_IN = 1e-5, 5000, 200
"""The start is forgotten once paths from two states, with the same shocks, have closed their gap to this share."""
APART_PERIODS, APART_PATHS = 50, 8
PATIENCE = 500
"""After so many periods, a gap that closes too slowly to be forgotten in time is given up."""
POLICY_SHARE = 0.4
"""The fast policy's largest error may be this share of the precision asked for. Its mean error is far smaller."""
_ROUNDING = 1e-9

type Estimates = dict[Moment, Estimate]


class NotErgodicError(ArithmeticError):
    """The economy has no one long-run distribution."""


@dataclass(frozen=True)
class Sample:
    """So many `blocks` of `periods` on each path. Of a filtered block, the `ends` are dropped."""

    paths: int
    burn_in: int
    periods: int
    blocks: int
    ends: int

    @property
    def attributes(self) -> dict[str, int]:
        return {"paths": self.paths, "periods": self.blocks * (self.periods - 2 * self.ends), "burn_in": self.burn_in}


def burn_in(policy: Policy, start: States) -> int | None:
    """The periods in which the economy forgets its start, or None if it does not, or does so too slowly."""
    paths, share = max(APART_PATHS, len(start)), FORGOTTEN if policy.model.is_random else _ROUNDING
    start = start[np.arange(paths) % len(start)]
    later = deque(policy.walk(start, APART_PERIODS, seeded_shocks(policy.model, paths, [2001])), maxlen=1)[0][0]
    widest = _ROUNDING / share * np.array([axis.high - axis.low for axis in policy.bellman.box.axes])
    both = policy.walk(States.join([start, later]), MOST_BURN_IN, seeded_shocks(policy.model, paths, [2002], 2))
    for period, (states, choice) in enumerate(both):
        gaps = np.array([np.abs(column[:paths] - column[paths:]).mean() for column in states.columns()])
        left = np.max(gaps / (widest := np.maximum(widest, gaps)))
        if not choice.solved.all() or (period > PATIENCE and left > share ** (period / MOST_BURN_IN)):
            break
        if left <= share:
            return period + APART_PERIODS
    return None


def planned(
    policies: Policies, start: States, wanted: Mapping[str, Formula], moments: Collection[Moment], given: SampleSettings
) -> tuple[Policy, Sample]:
    """The policy and the largest sample that the settings ask for."""
    model, steps = policies.exact.model, 1 + sum(one.steps for one in wanted.values())
    numbers, left = model.sectors * steps, periods_left(model, start)
    given = _with_length(moments, given, left)
    usual = GIVEN_PATHS if given.periods else max(WIDTH // numbers, LEAST_PATHS)
    paths = given.paths or (usual if model.is_random else 2)
    check_size(model, max(paths, len(start)) * (given.periods or LEAST_BLOCK))
    periods = min((given.burn_in or USUAL_BURN_IN) + (given.periods or 4 * BLOCK), left or MOST_BURN_IN)
    policy = policies.along_paths(
        start, paths * steps, periods, max(policies.tolerance, POLICY_SHARE * given.precision)
    )
    dropped = burn_in(policy, start) if given.burn_in is None else given.burn_in
    if given.periods:
        return policy, Sample(
            max(paths, len(start)), USUAL_BURN_IN if dropped is None else dropped, given.periods, 1, 0
        )
    if dropped is None:
        raise NotErgodicError(
            f"the economy does not forget its start in {MOST_BURN_IN} periods, or leaves the ranges on which it was "
            "solved, so it has no ergodic moments. Give `periods` and `burn_in` for those of a stretch of time"
        )
    cost = (1 + len(policy.bellman.rule) / NODES_A_STEP) * (LINKED_STEP if model.declaration.matrices else 1)
    most = (MOST_FAST if policy.fit else MOST_EXACT / cost) / numbers
    paths = max(given.paths or min(paths, max(int(most / (dropped + BLOCK)), LEAST_PATHS)), len(start))
    most *= model.is_random / max(paths, CALL_WORK / numbers)
    ends = max(one.ends for pair in moments for one in (pair.series, pair.other))
    block = int(np.clip(most, LEAST_BLOCK, BLOCK)) + 4 * ends
    return policy, Sample(paths, dropped, block, max(1, int(most / block)), ends)


def _with_length(moments: Collection[Moment], given: SampleSettings, left: int | None) -> SampleSettings:
    """The settings, checked. With a horizon, the sample is by default all the periods that are `left`."""
    if left is not None:
        early = given.burn_in or 0
        given = given.model_copy(
            update={"burn_in": early, "periods": (periods := given.periods or max(left - early, 2))}
        )
        check_horizon(left, early + periods)
    least = max(max(abs(moment.lag) + 1, 3 * bool(moment.series.hp_filter)) for moment in moments)
    if given.periods and given.periods < least:
        raise InputError(f"periods: the lags or the filter need at least {least}, and there are {given.periods}")
    return given


def check_sample(model: Equations, moments: Collection[Moment], given: SampleSettings) -> None:
    """Raise an `InputError` for a sample that is too short for the moments, or too large."""
    given = _with_length(moments, given, model.declaration.horizon)
    check_size(model, (given.paths or (GIVEN_PATHS if model.is_random else 2)) * (given.periods or LEAST_BLOCK))


def _blocks(policy: Policy, start: States, sample: Sample, seed: int, economies: int) -> Iterator[Trajectories]:
    shocks = seeded_shocks(policy.model, sample.paths, [seed, 2000], economies)
    if sample.blocks == 1:
        yield follow(policy, start, shocks, sample.periods, sample.burn_in)
    else:
        path = islice(policy.walk(start, sample.burn_in + sample.blocks * sample.periods, shocks), sample.burn_in, None)
        yield from (Trajectories.of(path, sample.periods).checked() for _ in range(sample.blocks))


def estimated(
    policy: Policy,
    start: States,
    wanted: Mapping[str, Formula],
    moments: Collection[Moment],
    sample: Sample,
    seed: int,
    enough: Callable[[Estimates], bool] = lambda _: False,
) -> tuple[Estimates, Sample]:
    """The moments, and the part of the sample that was `enough`. `wanted` holds the formulas by their text.

    `start` has the sample's paths of one or more economies, which all meet the same shocks.
    """
    economies, levels, found = len(start) // sample.paths, dict[Series, Array](), dict[Moment, Estimate]()
    sums: dict[tuple[Series, Series, int], Array | float] = {(one.series, one.other, one.lag): 0.0 for one in moments}
    for number, block in zip(count(1), _blocks(policy, start, sample, seed, economies)):
        if number == 1 and policy.fit and not policy.audit(*block.points()) <= policy.tolerance:
            shorter = replace(sample, blocks=max(1, int(sample.blocks * MOST_EXACT / MOST_FAST)))
            return estimated(policy.without_fit(), start, wanted, moments, shorter, seed, enough)
        values, centred = evaluated(wanted, policy, *block.points()), {}
        for series in {one for pair in sums for one in pair[:2]}:
            whole = series.of(values[series.text].reshape(sample.periods, economies, sample.paths, -1))
            whole = whole[sample.ends : sample.periods - sample.ends]
            centred[series] = whole - levels.setdefault(series, whole[-1].mean(axis=1, keepdims=True))
        sums = {(x, y, lag): total + pair_sums(centred[x], centred[y], lag) for (x, y, lag), total in sums.items()}
        for one in moments:
            pair = np.asarray(sums[one.series, one.other, one.lag])
            found[one] = Estimate.of(one.statistic, pair, (levels[one.series], levels[one.other]))
        if enough(found):
            return found, replace(sample, blocks=number)
    return found, sample


def prepare(bellman: Bellman, settings: MomentSettings) -> tuple[dict[str, Formula], dict[str, dict[str, Moment]]]:
    """The formulas by their text, and each variable's moments by their label. Bad settings raise."""
    texts = settings.expressions or series_names(bellman, prices=False)
    check_names(settings.expressions, ("statistic", "sector"))
    if settings.lags and not settings.reference:
        raise InputError("lags need a `reference`, the variable with which the others are correlated")
    rows: dict[str, dict[str, Moment]] = {}
    for name, text in texts.items():
        own = Series(text, settings.log, settings.hp_filter)
        rows[name] = {label: Moment(label, own, own) for label in ("mean", "std")}
        rows[name]["autocorrelation"] = Moment("correlation", own, own, 1)
        if settings.reference:
            other = replace(own, text=texts.get(settings.reference, settings.reference))
            rows[name]["relative_std"] = Moment("relative_std", own, other)
            for lag in range(-settings.lags, settings.lags + 1):
                rows[name][f"correlation({lag:+})" if lag else "correlation"] = Moment("correlation", own, other, lag)
    moments = [one for row in rows.values() for one in row.values()]
    check_sample(bellman.model, moments, settings)
    return formulas(bellman, {one.other.text: one.other.text for one in moments}, "expressions"), rows


def table(policies: Policies, start: States, settings: MomentSettings, seed: int) -> xr.Dataset:
    """The dataset that docs/simulation.md describes."""
    wanted, rows = prepare(policies.exact.bellman, settings)

    def precise(found: Estimates) -> bool:
        for row in rows.values():
            mean, std = found[row["mean"]], found[row["std"]]
            size = np.maximum(np.abs(mean.value), std.value).mean()
            allowed = settings.precision * np.array([size, std.value.mean()]) + FORGOTTEN * settings.precision * size
            if not (np.array([mean.error.mean(), std.error.mean()]) <= allowed).all():
                return False
        return True

    moments = {one for row in rows.values() for one in row.values()}
    policy, sample = planned(policies, start, wanted, moments, settings)
    found, sample = estimated(
        policy, start[np.arange(sample.paths) % len(start)], wanted, moments, sample, seed, precise
    )
    variables, labels = {}, list(next(iter(rows.values())))
    for name, row in rows.items():
        cells = [found[one].value[0] for one in row.values()] + [found[one].error[0] for one in row.values()]
        values = np.array(np.broadcast_arrays(*cells))
        by_sector = any(wanted[one.other.text].by_sector for one in row.values())
        variables[name] = (("statistic", "sector"), values) if by_sector else ("statistic", values[:, 0])
    statistics = {"statistic": [*labels, *(f"{one}_error" for one in labels)]}
    return labelled(xr.Dataset(variables, statistics, sample.attributes), policy.model)
