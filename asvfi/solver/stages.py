"""A round from its states on: one Bellman step there, the subspace of its gradients, and the iteration."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from asvfi.bellman.choice import Choice, assign
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Equations
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import induction
from asvfi.solver.approximation import Approximation, approximate
from asvfi.solver.design import doubts, spurious
from asvfi.solver.diagnosis import explain_failures
from asvfi.solver.fitting import Sample
from asvfi.solver.iteration import PLANNED_RESIDUAL_SHARE, RESIDUAL_SHARE, WORSE, Iteration, Loop, Progress, Stopping
from asvfi.solver.records import DRAWS, MOST_FAILURES, Candidate, Diagnostics, SolverError, Training
from asvfi.solver.sector_iteration import SectorIteration, SectorSweeper
from asvfi.solver.sizes import Shape, Sizes
from asvfi.solver.sweep import Sweeper
from asvfi.value.marginals import SectorValue

PILOT_TOLERANCE = 1e-3
FULL_MISFIT, FULL_INPUTS = 0.01, 10
"""Method `full` gives up on more inputs than this if it misses one Bellman step by more than that."""
LEFT_OUT = 16


def sizes_at(case: Case, model: Equations, level: int) -> Sizes:
    return Sizes.of(Shape.of(model), case.method, case.solver, level)


def gradients(training: Training, world: World) -> Choice:
    """One Bellman step at every state: values, envelope gradients and controls."""
    states, bellman = training.states, training.bellman
    mine = states[world.share(len(states))]
    near = bellman.rough_start(training.start, mine)
    if bellman.model.declaration.horizon:  # they serve only as a start for the backward pass
        return (near or bellman.rough().choose(training.start, mine)).gathered(world)
    choice = bellman.choose(training.start, mine, near).gathered(world)
    wrong = spurious(bellman, training.start, states, choice)
    assign(choice, wrong, Choice.blank(bellman.model, wrong.sum()), slice(None))
    if (failed := int((~choice.solved).sum())) > MOST_FAILURES * len(states):
        cause = explain_failures(bellman, training.start, states, choice, "training states")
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
    sizes, kinked = sizes_at(case, model, training.level), bool(touching.any() and not touching.all())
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
