"""Backward induction: from the last period to the first, one Bellman step under tomorrow's value, and a fit to it.

Choosing coordinates, features and terms costs several fits, and neighbouring periods are much alike. So a period takes
over tomorrow's basis, moved to its own box. It chooses afresh when that fits much worse than it did, and whenever the
distance from the horizon has doubled.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.choice import Choice
from asvfi.bellman.horizon import FiniteBellman, Tube
from asvfi.bellman.paths import random_shocks
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import subspace
from asvfi.solver.approximation import Approximation, approximate
from asvfi.solver.coordinates import with_margin, with_powers
from asvfi.solver.design import doubts, hull
from asvfi.solver.diagnosis import explain_failures
from asvfi.solver.fitting import NormalEquations, Sample
from asvfi.solver.iteration import HISTORY, Progress
from asvfi.solver.records import DRAWS, MOST_FAILURES, Candidate, Diagnostics, SolverError, Tally, Training
from asvfi.solver.scale import with_scale
from asvfi.solver.sector_fitting import SectorEquations, sector_basis
from asvfi.solver.sizes import Shape, Sizes
from asvfi.solver.starts import with_ranges
from asvfi.value.function import Basis, ValueFunction
from asvfi.value.marginals import SectorBasis
from asvfi.value.schedule import Schedule

MUCH_WORSE, GOOD_ENOUGH = 2.5, 1e-6
"""A basis is chosen afresh once its misfit is this many times what it was, and above that."""
LEAST_WEIGHT, FAR = 1e-3, 2.0
"""A state that leads beyond tomorrow's data keeps this share of its weight, up to so many half widths of their box."""
RECORD = ("change", "residual", "failed", "retried", "binding", "slack", "chosen")
"""What is kept of each period: the relative change from the last round, the fit's residual, counts of states, the
share that touch a bound, how mixed the inequalities are, and the misfit if the basis was chosen there."""


@dataclass(frozen=True, kw_only=True)
class Induction(Progress):
    """Where a backward pass stands. `functions` run from the last `period` that is done to the horizon.

    `draws` follow them, `records` (periods, RECORD) run the other way, and `last` is the first function's fit.
    """

    period: int
    last: Approximation
    functions: list[ValueFunction]
    draws: list[Array]
    records: Array = field(default_factory=lambda: np.zeros((0, len(RECORD))))

    def __str__(self) -> str:
        return f"period {self.period}, residual {self.records[-1, 1]:.1e}"


def _undated(states: States) -> States:
    return States(states.own, states.shared[:, 1:])


class Periods:
    """The states of a round by period, with the `choice` under the last round's value as a start."""

    def __init__(self, case: Case, training: Training, choice: Choice | None, curved: bool = False) -> None:
        assert isinstance(training.bellman, FiniteBellman) and isinstance(training.box, Tube)
        self.case, self.training, self.choice, self.curved = case, training, choice, curved
        self.bellman, self.model, self.tube = training.bellman, training.bellman.model, training.box
        self.count = len(training.states) // self.bellman.horizon
        self.sizes = Sizes.of(Shape.of(self.model), case.method, case.solver, training.level)

    def rows(self, period: int) -> slice:
        return slice(period * self.count, (period + 1) * self.count)

    def stepped(self, period: int, ahead: ValueFunction, world: World) -> tuple[States, Choice]:
        """The Bellman step at a period's states."""
        bellman, rows, mine = self.bellman.at(period), self.rows(period), world.share(self.count)
        states = self.training.states[rows]
        start = self.choice[rows][mine] if self.choice else bellman.rough_start(ahead, states[mine])
        choice = bellman.choose(ahead, states[mine], start).gathered(world)
        if (failed := int((~choice.solved).sum())) > MOST_FAILURES * self.count:
            cause = explain_failures(bellman, ahead, states, choice, f"training states of period {period}")
            raise SolverError(cause, self.training.tally.plus(0, failed, 0))
        return states, choice

    def _box(self, period: int, states: States) -> Box:
        """That of a period's function, which has no axis for the period."""
        box = hull(self.tube.at(period), states)
        return Box(box.own, box.shared[1:])

    def sample(self, period: int, states: States, choice: Choice, noise: float = 1.0) -> tuple[Box, Sample]:
        """A state that leads beyond tomorrow's data counts the less, the further that is against the fit's `noise`."""
        box, filling = self._box(period, states[choice.solved]), self.training.filling
        filling = None if filling is None else filling[self.rows(period)]
        sample = replace(self.training, box=box, states=states, filling=filling).sample(choice)
        ahead, beyond = self.model.advance(sample.states, choice.controls[choice.solved]), np.zeros(len(sample.values))
        sample = replace(sample, states=_undated(sample.states))
        if period + 1 == self.bellman.horizon:
            return box, sample
        for axis, column in zip(self.tube.at(period + 1).own, ahead.columns(), strict=False):
            if (way := axis.locate(column).beyond) is not None:
                beyond = np.maximum(beyond, np.abs(way).max(axis=1))
        beyond = np.maximum(beyond - np.median(beyond), 0)
        shares = np.maximum(1 / np.hypot(1, beyond / noise), LEAST_WEIGHT)
        return box, replace(sample, weights=sample.weights * shares)[beyond < FAR]

    def chosen(self, period: int, box: Box, sample: Sample, last: Approximation | None, kinked: bool) -> Approximation:
        """A fit on a basis that is chosen for this sample."""
        model, residual = with_ranges(self.model, self.bellman.box.at(period)), last.prior.noise if last else 1.0
        return approximate(
            self.case, model, box, last.fitted if last else None, self.curved, sample, self.sizes, kinked, residual
        )

    def taken_over(self, period: int, box: Box, sample: Sample, last: Approximation, kinked: bool) -> Approximation:
        """A fit on tomorrow's terms and features, with axes that hold this sample."""
        basis, prior, method = last.fitted.basis, last.prior, self.case.method
        axes = [old.between(new.low, new.high) for old, new in zip(basis.lifting.axes, box.own, strict=True)]
        if isinstance(basis, SectorBasis):
            parts = replace(basis.lifting, axes=axes), basis.features.directions, box.shared, basis.terms
            by_sector = SectorEquations(sector_basis(self.model, *parts, sample), sample)
            prior = by_sector.tuned(prior)
            return Approximation(by_sector.fit(prior), prior, last.spectrum)
        if method == "lifted":
            box = Box(with_powers(axes, sample), box.shared)
            axes = (box if kinked or self.curved else with_margin(box, self.bellman.box.at(period), prior.noise)).own
        lifting = replace(basis.features.lifting, axes=axes)
        features = subspace.features_of(lifting, basis.features.directions, box, sample, method)
        if (scale := basis.features.scale) is not None:
            fresh = with_scale(self.model, features, sample)
            features = replace(features, scale=fresh.scale if fresh else scale)
        normal = NormalEquations(Basis(features, basis.terms), sample)
        prior = normal.tuned(prior, prior.rates, 1)
        return Approximation(normal.fit(prior), replace(prior, rates=last.prior.rates), last.spectrum, normal.gram)

    def terminal(self) -> ValueFunction:
        """The terminal value, fitted if it has to be: where the last round's choices lead, and in the last box."""
        terminal, model, period = self.bellman.terminal(), self.model, self.bellman.horizon
        if terminal.exact:
            return terminal
        last, rng = self.training.states[self.rows(period - 1)], np.random.default_rng([self.case.seed, 3001])
        states = States(last.own, last.shared + np.eye(1, last.shared.shape[1]))
        with np.errstate(all="ignore"):
            if self.choice:
                choice = self.choice[self.rows(period - 1)]
                ahead = model.advance(last, choice.controls, random_shocks(model, len(last), rng)(0))
                states = States.join([ahead[choice.solved], states[:: self.count // 8]])
            values, gradients = (
                terminal.predict(states.own, states.shared),
                terminal.gradient(states.own, states.shared),
            )
        finite = np.isfinite(values + gradients.sum(axis=(1, 2)))
        finite &= np.all(
            [column.min(axis=1) > axis.pole for axis, column in zip(self.tube.axes, states.columns(), strict=True)],
            axis=0,
        )
        box = self._box(period, states[finite])
        sample = Sample.of(box.own, _undated(states[finite]), values[finite], gradients[finite])
        return self.chosen(period, box, sample, None, False).fitted

    def binding(self, states: States, choice: Choice, period: int) -> tuple[float, float]:
        """The share of states at which a bound binds, and how mixed the coupling inequalities are."""
        touching = self.bellman.at(period).limits(states).touching(choice.controls)
        slack = (choice.prices[:, self.model.inequality] == 0).mean(axis=0)
        return float(touching.mean()), float(np.minimum(slack, 1 - slack).sum())


def _draws(fit: Approximation, rng: np.random.Generator) -> Array:
    """Of the coefficients' error. Without a normal matrix they are in proportion to the coefficients."""
    normal = fit.prior.noise * rng.standard_normal((len(fit.fitted.coefficients), DRAWS))
    if fit.gram is None:
        return fit.fitted.coefficients[:, None] * normal
    return fit.prior.factors(fit.fitted.basis.terms, fit.gram).inverse_root() @ normal


@contextmanager
def _fitting(period: int, tally: Tally) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise SolverError(f"The GP could not be fitted in period {period} ({error}).", tally) from None


def last_period(periods: Periods) -> Approximation:
    """The basis and fit of the last period, whose data are exact."""
    period = periods.bellman.horizon - 1
    states, choice = periods.stepped(period, periods.terminal(), World())
    box, sample = periods.sample(period, states, choice)
    kinked = 0 < periods.binding(states[choice.solved], choice[choice.solved], period)[0] < 1
    with _fitting(period, periods.training.tally):
        return periods.chosen(period, box, sample, None, kinked)


def _back(periods: Periods, now: Induction, world: World) -> Induction:
    """One period further back."""
    done, period = len(now.records), now.period - 1
    record = dict(zip(RECORD, now.records.T, strict=True))
    states, found = periods.stepped(period, now.functions[0], world)
    box, sample = periods.sample(period, states, found, now.last.prior.noise)
    states, choice = states[found.solved], found[found.solved]
    binding = periods.binding(states, choice, period)
    shares = np.append(record["binding"], binding[0])
    kinked = bool(((shares > 0) & (shares < 1)).any())

    def fit() -> tuple[Approximation, float]:
        taken = periods.taken_over(period, box, sample, now.last, kinked)
        if not done:
            return taken, taken.prior.noise
        latest = int(np.flatnonzero(np.isfinite(record["chosen"]))[-1])
        if done < 2 * latest + 1 and taken.prior.noise < max(MUCH_WORSE * record["chosen"][latest], GOOD_ENOUGH):
            return taken, np.nan
        best = min(taken, periods.chosen(period, box, sample, taken, kinked), key=lambda one: one.prior.noise)
        return best, best.prior.noise

    with _fitting(period, periods.training.tally):
        last, chosen = world.broadcast(fit())
    fitted, draws = last.fitted, _draws(last, np.random.default_rng([periods.case.seed, 3000, period]))
    change, residual = (
        np.sqrt(np.nanmean(doubts(one, states, choice) ** 2)) for one in (periods.training.start, fitted)
    )
    row = change, residual, (~found.solved).sum(), found.retried.sum(), *binding, chosen
    records = np.vstack([now.records, row])
    functions = [fitted, *now.functions]
    return replace(
        now,
        period=period,
        coefficients=fitted.coefficients,
        last=replace(last, gram=None),
        functions=functions,
        draws=[draws, *now.draws],
        records=records,
    )


def induce(
    periods: Periods,
    approximation: Approximation,
    world: World,
    resumed: Progress | None = None,
    report: Callable[[Progress], None] = lambda _: None,
) -> Candidate:
    """A backward pass, from the horizon or from where it was `resumed`. It counts as one sweep."""
    began, training = time.perf_counter(), periods.training
    if isinstance(resumed, Induction):
        now = resumed
    else:
        terminal = periods.terminal()
        draws = [np.zeros((len(terminal.coefficients), DRAWS))]
        now = Induction(
            np.zeros(0), 1.0, period=periods.bellman.horizon, last=approximation, functions=[terminal], draws=draws
        )
    resumed_at = len(now.records)
    while now.period:
        report(now := _back(periods, now, world))
    record, fitted = dict(zip(RECORD, now.records.T, strict=True)), Schedule.of(now.functions)
    failed, retried = int(record["failed"].sum()), int(record["retried"].sum())
    sweep = {name: np.sqrt(np.nanmean(record[name] ** 2)) for name in ("change", "residual")}
    sweep |= {"horizon": 1.0, "failed": failed, "retried": retried}
    progress = Progress(fitted.coefficients, 1.0, np.array([[sweep[name] for name in HISTORY]]), "converged")
    binding = float(np.mean(record["binding"] + record["slack"]))
    diagnostics = Diagnostics(binding, len(training.states) - failed, resumed_at, 0.0, time.perf_counter() - began)
    parts = fitted, progress, np.concatenate(now.draws), np.full(1, np.nan), now.last.spectrum, diagnostics
    tally = training.tally.plus(1, failed, retried)
    return Candidate(training.bellman, training.box, training.round, training.level, tally, *parts)
