"""The outer algorithm. A round samples states, takes one Bellman step there, finds the subspace, and iterates."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.horizon import FiniteBellman, Tube, operator
from asvfi.bellman.operator import Bellman, Choice
from asvfi.models import stand_in
from asvfi.models.calibration import calibrate, find_model
from asvfi.models.equations import Equations, States
from asvfi.parallel import World
from asvfi.settings import Case, SolverSettings
from asvfi.solver import induction, passes, starts
from asvfi.solver.approximation import Approximation, approximate
from asvfi.solver.design import doubts, extrapolates, fillers, hull, next_states, training_states
from asvfi.solver.diagnosis import explain_failures
from asvfi.solver.fitting import Sample
from asvfi.solver.iteration import WORSE, Iteration, Loop, Progress, Stopping
from asvfi.solver.nodes import with_enough_nodes
from asvfi.solver.records import DRAWS, MOST_FAILURES, Candidate, Diagnostics, SolverError, Tally, Training
from asvfi.solver.sector_iteration import SectorIteration, SectorSweeper
from asvfi.solver.sizes import FULL, Estimate, Shape, Sizes
from asvfi.solver.start import local_solution
from asvfi.solver.sweep import Sweeper
from asvfi.value.axis import Axis
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import SectorValue

PILOT_TOLERANCE, RESIDUAL_SHARE, PLANNED_RESIDUAL_SHARE = 1e-3, 0.4, 0.05
"""The last planned round settles furthest. Pilots need not, and in refinement a sweep is costly."""
FIRST_NODE_TOLERANCE, NODE_TOLERANCE, NODE_SHARE = 1e-1, 2e-6, 0.02
"""The quadrature's error in the first round, and later the larger of a floor and a share of the last residual."""
FULL_MISFIT, FULL_INPUTS = 0.01, 10
"""Method `full` gives up on more inputs than this if it misses one Bellman step by more than that."""
MOST_PILOTS, PILOT_SWEEPS, MOST_PILOT_FEATURES = 12, 12, 3
USABLE_RESIDUAL = 3e-3
"""A pilot that does not settle still serves if its residual falls below this."""
MOST_CUT_SHORT, KNOWN_GROUND = 0.25, 1.6
"""The start serves once no larger a share of its paths is cut short, and none goes far beyond its data."""
NEAR_BOX, WIDE = 1.5, 3.5
"""Features extrapolate poorly, so pilots cannot creep out of a narrow box. If coupled sectors go further than the
first in its coordinates, one pilot starts afresh on ranges that reach the second factor to each side of their middle.
"""
FILLER_SHARE = 0.2
"""Without features, this share of the states fills the hull of the others."""
COSTLY_PERIOD = 0.1
"""The estimated seconds of one period at the full size."""
MOST_MOVES = 8
"""The ranges of the states that have a start are sought so many times."""
LEFT_OUT = 16


def declare(case: Case, model: Any = None) -> Equations:
    """The case's calibrated model. A `model` object stands in for the case's name of one."""
    ranges = {name: (distribution.low, distribution.high) for name, distribution in case.uncertain.items()}
    found = find_model(case.model if model is None else model, case.sectors)
    return Equations(calibrate(found, case.sectors, case.parameters, ranges))


def solved_as(case: Case, model: Equations) -> Equations:
    """The model that the rounds run on. Only the means of `lifted` carry over to another number of sectors."""
    return stand_in.stand_in(model) if case.method == "lifted" else model


def estimate(case: Case, model: Any = None) -> Estimate:
    """Judged from a small copy of the case if it is huge, so that a refusal is quick."""
    single = {name: value for name, value in case.parameters.items() if isinstance(value, int | float | None)}
    small = case.model_copy(update={"sectors": 2, "parameters": single}) if case.sectors > 50_000 else case
    bellman = Bellman(declare(small, model))
    stood_in = case.method == "lifted" and stand_in.are_alike(bellman.model) and small.parameters == case.parameters
    shape = replace(Shape.of(bellman.model), sectors=min(case.sectors, stand_in.SECTORS) if stood_in else case.sectors)
    sizes = Sizes.of(shape, case.method, case.solver, FULL)
    return sizes.estimate(shape, len(bellman.rule), case.accuracy, case.sectors)


def _sizes(case: Case, model: Equations, level: int) -> Sizes:
    return Sizes.of(Shape.of(model), case.method, case.solver, level)


def planned_level(case: Case, model: Equations, round: int) -> int:
    """Where a horizon's periods are costly, the rounds are a level lower. Refinement goes on if that is not enough."""
    level, shape = FULL if round == case.solver.rounds - 1 else min(round, FULL), Shape.of(model)
    if shape.horizon and case.method == "lifted" and not (case.solver.terms or case.solver.states):
        return max(level - (_sizes(case, model, FULL).seconds(shape, 1) > COSTLY_PERIOD * shape.horizon), 0)
    return level


def first_sample(case: Case, model: Equations, start: ValueFunction | None = None) -> Training:
    """The first round's states, and its value function: `start`, or else one from the model alone."""
    rng, bellman, level = np.random.default_rng([case.seed, 0]), operator(model), planned_level(case, model, 0)
    if isinstance(bellman, FiniteBellman):
        start, known, paths = passes.piloted(case, bellman, rng)
        drawn = passes.forward(case, bellman, start, known, level, FIRST_NODE_TOLERANCE, rng, paths)
        return Training(drawn.bellman, drawn.tube, 0, level, Tally(), drawn.states, start, 1.0, drawn.filling)
    if starts.starts_of(model):
        model = (bellman := _located(case, bellman, rng)).model
    start, residual, states = (start, 1.0, None) if start else _continued(case, bellman.neutral(), rng)
    if states is None or len(states) != _sizes(case, model, level).states:
        states = training_states(bellman, start, _sizes(case, model, level).states, "box", rng)[0]
    bellman = with_enough_nodes(bellman, start, FIRST_NODE_TOLERANCE, rng)
    return Training(bellman, hull(bellman.box, states), 0, level, Tally(), states, start, residual)


def _pilot(case: Case, training: Training, curved: bool) -> tuple[ValueFunction, float] | None:
    """A small round's value function and residual, if it serves."""
    try:
        choice = gradients(training, World())
        first = subspace(case, training, choice)
        first = replace(
            first,
            fitted=replace(first.fitted, basis=first.fitted.basis.continued(curved)),
        )
        found = iterate(case, training, choice, first, World())
    except SolverError:
        return None
    residual = float(found.progress.history[:, 1].min())
    return (found.fitted, residual) if found.progress.outcome == "converged" or residual < USABLE_RESIDUAL else None


def _widened(bellman: Bellman) -> Box:
    """The box, with each controlled state in logs over at least the `WIDE` range."""

    def wide(place: int, axis: Axis) -> Axis:
        if place not in bellman.model.controlled or not axis.warp > 0:
            return axis
        middle = axis.at(0.0) - axis.pole
        return axis.between(min(axis.low, axis.pole + middle / WIDE), max(axis.high, axis.pole + middle * WIDE))

    return bellman.box.mapped(wide)


def _continued(case: Case, bellman: Bellman, rng: np.random.Generator) -> tuple[ValueFunction, float, States | None]:
    """The local solution, carried by pilots to the whole box and on to where its paths lead.

    Beside it are its residual and states that follow it. A pilot is curved beyond its data, so that it can find new
    ground. One that fails is discarded, and the next goes beyond its data in the other way.
    Pilots take plain expectations, since Epstein-Zin preferences need a value that has the right sign everywhere.
    """
    model, local, known = bellman.model, local_solution(bellman, rng).fitted, None
    fitted, residual, curved, count = local, 1.0, True, _sizes(case, model, 0).states
    # Weak features are noise at this size, and are wild beyond the data.
    solver = SolverSettings(max_sweeps=PILOT_SWEEPS, dimension=min(len(model.states), MOST_PILOT_FEATURES))
    pilot = Case(sectors=case.sectors, seed=case.seed, solver=solver)
    near, wide = bellman.box.widened(NEAR_BOX), _widened(bellman) if model.coupled else None
    for _ in range(MOST_PILOTS):
        used, start = bellman, fitted
        states, cut_short = training_states(bellman, fitted, count, "box", rng)
        settled = known and cut_short <= MOST_CUT_SHORT and not known.outside(states).any()
        if settled or (known and extrapolates(bellman, fitted)):
            return fitted, residual, states
        if known and wide and near.outside(states).any() and not wide.outside(states).any():
            used, start, wide = bellman.within(wide), local, None
            states = training_states(used, start, count, "box", rng)[0]
        box = hull(used.box, states)
        if found := _pilot(pilot, Training(used, box, 0, 0, Tally(), states, start, 1.0), curved):
            (fitted, residual), known = found, box.widened(KNOWN_GROUND)
        elif known and not curved:
            break
        else:
            curved = not curved
    return fitted, residual, None


def _located(case: Case, bellman: Bellman, rng: np.random.Generator) -> Bellman:
    """The operator of the model in which each state with a start has the range of the paths from there."""
    for _ in range(MOST_MOVES):
        box, whole = starts.reached(
            bellman.neutral(), _continued(case, bellman.neutral(), rng)[0], np.random.default_rng([case.seed, 5000])
        )
        near = bellman.box.widened(KNOWN_GROUND)
        bellman = Bellman(starts.with_ranges(bellman.model, box))
        if whole and all(
            old.low <= new.low and new.high <= old.high for old, new in zip(near.axes, box.axes, strict=True)
        ):
            break
    return bellman


def next_sample(case: Case, previous: Candidate, level: int | None = None, world: World | None = None) -> Training:
    """The states of the round after `previous`, which follow its policy. Every rank of a `world` gets the same."""
    bellman, fitted, round, world = previous.bellman, previous.fitted, previous.round + 1, world or World()
    rng, level = (
        np.random.default_rng([case.seed, round]),
        planned_level(case, bellman.model, round) if level is None else level,
    )
    sizes, residual = _sizes(case, bellman.model, level), float(previous.progress.history[:, 1].min())
    tolerance = max(NODE_SHARE * residual, NODE_TOLERANCE)
    if isinstance(bellman, FiniteBellman) and isinstance(previous.box, Tube):
        drawn = passes.forward(case, bellman, fitted, previous.box, level, tolerance, rng)
        promised, rungs, tube, states, filling = world.broadcast(
            (drawn.bellman.box, drawn.bellman.rule.rungs, *drawn[1:])
        )
        bellman = bellman.within(promised).under(rungs)
        return Training(bellman, tube, round, level, previous.tally, states, fitted, residual, filling)
    if previous.progress.outcome == "diverged":  # try the other rule beyond the axes
        fitted = replace(fitted, basis=fitted.basis.continued(not fitted.basis.lifting.curved))
    spare = int(FILLER_SHARE * sizes.states) * (not sizes.features)
    states = next_states(bellman, fitted, previous.draws, sizes.states - spare, case.solver, rng)
    order = rng.permutation(sizes.states)
    states = States.join([fillers(bellman, fitted, states, spare, rng), states])[order] if spare else states
    states, rungs = world.broadcast(
        (states, with_enough_nodes(bellman, fitted, tolerance, rng, level > FULL).rule.rungs)
    )
    box = hull(bellman.box, states)
    return Training(bellman.under(rungs), box, round, level, previous.tally, states, fitted, residual, order < spare)


def gradients(training: Training, world: World) -> Choice:
    """One Bellman step at every state: values, envelope gradients and controls."""
    states, bellman = training.states, training.bellman
    mine = states[world.share(len(states))]
    near = bellman.rough_start(training.start, mine)
    if bellman.model.declaration.horizon:  # they serve only as a start for the backward pass
        return (near or bellman.rough().choose(training.start, mine)).gathered(world)
    choice = bellman.choose(training.start, mine, near).gathered(world)
    if (failed := int((~choice.solved).sum())) > MOST_FAILURES * len(states):
        cause = explain_failures(training.bellman, training.start, states, choice, "training states")
        raise SolverError(cause, training.tally.plus(0, failed, 0))
    return choice


def subspace(case: Case, training: Training, choice: Choice) -> Approximation:
    """The active subspace of the gradients and its spectrum, with the GP's terms, prior and first fit on it.

    With a horizon they are those of the last period.
    """
    if training.bellman.model.declaration.horizon:
        return induction.last_period(induction.Periods(case, training, choice))
    model, sample = training.bellman.model, training.sample(choice)
    touching = training.bellman.limits(sample.states).touching(choice.controls[choice.solved])
    sizes, kinked = _sizes(case, model, training.level), bool(touching.any() and not touching.all())
    curved = (
        training.start.basis.lifting.curved and training.round > 0
    )  # as after a round that diverged, but not as the pilots are
    try:
        found = approximate(case, model, training.box, training.start, curved, sample, sizes, kinked, training.residual)
    except np.linalg.LinAlgError as error:
        raise SolverError(f"The GP could not be fitted to the gradients ({error}).", training.tally) from None
    misfit, inputs = found.prior.noise, len(model.states) * model.sectors
    if case.method == "full" and inputs > FULL_INPUTS and misfit > FULL_MISFIT:  # its slow sweeps would be in vain
        raise SolverError(f"A GP on all {inputs} states misses even one Bellman step by {misfit:.0%}.", training.tally)
    return found


def _gained(progress: Progress, before: float) -> bool:
    """Whether the sweeps clearly cut the residual that was there `before`, and ended on a sound one."""
    residuals = progress.history[:, 1]
    return bool(len(residuals) and residuals.min() < before / WORSE and np.isfinite(residuals[-1]))


def _discarded(training: Training, approximation: Approximation, progress: Progress, residual: float) -> Candidate:
    """A round that made the residual worse hands on the value function that it began with.

    Its draws are then errors in proportion to the coefficients, which the bands scale to the measured ones.
    """
    start, history = training.start, np.vstack([progress.history, (np.nan, residual, 0, 0, 0)])
    draws = (
        residual
        * start.coefficients[:, None]
        * np.random.default_rng(0).standard_normal((len(start.coefficients), DRAWS))
    )
    kept = Progress(start.coefficients, progress.horizon, history, "diverged")
    diagnostics = Diagnostics(0.0, len(training.states), 0, 0.0, 0.0)
    parts = kept, draws, np.full(1, np.nan), approximation.spectrum, diagnostics
    tally = training.tally.plus(len(progress.history), 0, 0)
    return Candidate(training.bellman, training.box, training.round, training.level, tally, start, *parts)


def _loop(bellman: Bellman, approximation: Approximation, data: Sample, world: World) -> Loop:
    if isinstance(start := approximation.fitted, SectorValue):
        return SectorIteration(SectorSweeper(bellman, start, data, world), approximation.prior)
    return Iteration(Sweeper(bellman, start, data, world, approximation.gram), approximation.prior)


def iterate(
    case: Case,
    training: Training,
    choice: Choice,
    approximation: Approximation,
    world: World,
    resumed: Progress | None = None,
    report: Callable[[Progress], None] = lambda _: None,
) -> Candidate:
    """Sweep and refit until the value function settles, from the first fit or from where it was `resumed`."""
    if training.bellman.model.declaration.horizon:
        return induction.induce(induction.Periods(case, training, choice), approximation, world, resumed, report)
    began, bellman, start = time.perf_counter(), training.bellman, approximation.fitted
    model, data, solved = bellman.model, training.sample(choice), choice[choice.successes]
    first = Progress(start.coefficients, np.inf)
    if resumed:  # its last sweep is made again
        first = replace(resumed, history=resumed.history[:-1])
    share = PLANNED_RESIDUAL_SHARE if training.round == case.solver.rounds - 1 else RESIDUAL_SHARE
    stopping = Stopping(case.solver.tolerance, share, case.solver.max_sweeps)
    if training.round < case.solver.rounds - 1:
        stopping = replace(stopping, tolerance=max(stopping.tolerance, PILOT_TOLERANCE))
    iteration = _loop(bellman, approximation, data, world)
    sweeper = iteration.sweeper
    progress, final = iteration.run(first, solved, stopping, report)
    if progress.outcome == "failed" and not training.round:
        failed = bellman.choose(start, data.states, solved)
        raise SolverError(explain_failures(bellman, start, data.states, failed, "training states"), training.tally)
    if training.round and progress.outcome in ("failed", "diverged"):
        before = float(np.sqrt(np.nanmean(doubts(training.start, data.states, solved) ** 2)))
        if not _gained(progress, before):
            return _discarded(training, approximation, progress, before)
    fitted = replace(start, coefficients=final)
    last = iteration.last
    with sweeper.shared():
        touching = bellman.limits(sweeper.states).touching(last.choice.controls).sum()
    binding = world.sum(touching) / (sweeper.count * model.sectors)
    slack = world.concatenate(last.choice.prices[:, model.inequality] == 0).mean(axis=0)
    draws, left_out = iteration.uncertainty(DRAWS, LEFT_OUT, np.random.default_rng([case.seed, 3000]))
    diagnostics = Diagnostics(
        binding_share=float(binding + np.minimum(slack, 1 - slack).sum()),
        state_count=sweeper.count,
        resumed_at=len(first.history),
        parallel_seconds=sweeper.parallel_seconds,
        serial_seconds=time.perf_counter() - began - sweeper.parallel_seconds,
    )
    lost, retried = len(training.states) - sweeper.count + last.failed, progress.history[:, -1].sum()
    tally = training.tally.plus(len(progress.history), lost, int(choice.retried.sum() + retried))
    parts = fitted, progress, draws, left_out, approximation.spectrum, diagnostics
    return Candidate(bellman, training.box, training.round, training.level, tally, *parts)


def complete(case: Case, training: Training, world: World, say: Callable[[str], None]) -> Candidate:
    """The rest of a round, from its states. `say` is told of each sweep."""

    def report(now: Progress) -> None:
        say(f"round {training.round + 1}, {len(now.coefficients)} terms: {now}")

    choice = gradients(training, world)
    return iterate(case, training, choice, world.broadcast(subspace(case, training, choice)), world, report=report)


def solve_rounds(
    case: Case, model: Equations, start: ValueFunction | None = None, say: Callable[[str], None] = lambda _: None
) -> Candidate:
    """The planned rounds in one process. They end early at the cap on the sweeps."""
    training = first_sample(case, model, start)
    while True:
        candidate = complete(case, training, World(), say)
        if candidate.progress.outcome == "not converged" or candidate.round + 1 == case.solver.rounds:
            return candidate
        training = next_sample(case, candidate)
