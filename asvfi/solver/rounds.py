"""The outer algorithm. A round samples states, takes one Bellman step there, finds the subspace, and iterates."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from asvfi.bellman.bounds import Limits
from asvfi.bellman.box import draw_states, flows_out, training_box
from asvfi.bellman.operator import Bellman, Choice
from asvfi.models.calibration import calibrate, find_model
from asvfi.models.equations import Equations
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver.approximation import Approximation, Sample, approximate
from asvfi.solver.design import cold_start, next_states, reached_box, settled_states
from asvfi.solver.iteration import FIRST_HORIZON, Iteration, Progress
from asvfi.solver.records import Candidate, Diagnostics, SolverError, Tally, Training
from asvfi.solver.sizes import Estimate, Shape, Sizes
from asvfi.solver.sweep import MOST_FAILURES, Sweeper
from asvfi.value.function import ValueFunction

FULL_MISFIT = 0.01
DRAWS = 16
LEFT_OUT = 16


def declare(case: Case, model: Any = None) -> Equations:
    """The case's calibrated model. A `model` object stands in for the case's name of one."""
    ranges = {name: (distribution.low, distribution.high) for name, distribution in case.uncertain.items()}
    found = find_model(case.model if model is None else model, case.sectors)
    return Equations(calibrate(found, case.sectors, case.parameters, ranges))


def estimate(case: Case, model: Any = None) -> Estimate:
    """Judged from a small copy of the case if it is huge, so that a refusal is quick."""
    small = case.model_copy(update={"sectors": 2, "parameters": {}}) if case.sectors > 50_000 else case
    bellman = Bellman(declare(small, model))
    shape = replace(Shape.of(bellman.model), sectors=case.sectors)
    sizes = Sizes.of(shape, case.method, case.solver, case.solver.rounds - 1, bellman.may_bind)
    return sizes.estimate(shape, len(bellman.rule.inner) * len(bellman.rule.outer), case.accuracy)


def _sizes(case: Case, bellman: Bellman, round: int, kinked: bool) -> Sizes:
    return Sizes.of(Shape.of(bellman.model), case.method, case.solver, round, kinked)


def first_sample(case: Case, model: Equations, start: ValueFunction | None = None) -> Training:
    """The first round's states, and its value function: `start`, or else one from the model alone."""
    rng, bellman, box = np.random.default_rng([case.seed, 0]), Bellman(model), training_box(model)
    start = start or cold_start(bellman, box, rng)
    states = draw_states(model, box, _sizes(case, bellman, 0, bellman.may_bind).states, rng)
    return Training(bellman, box, 0, bellman.may_bind, Tally(), states, None, start)


def next_sample(case: Case, previous: Candidate) -> Training:
    """The states of the round after `previous`, which follow its policy."""
    bellman, fitted, round = previous.bellman, previous.fitted, previous.round + 1
    rng, kinked = np.random.default_rng([case.seed, round]), previous.diagnostics.binding_share > 0
    box = reached_box(bellman, fitted, rng) if round == 1 else previous.box
    settled = settled_states(bellman, fitted, rng) if case.solver.design == "ergodic" else None
    count = _sizes(case, bellman, round, kinked).states
    states = next_states(bellman, fitted, previous.draws, box, settled, count, case.solver, rng)
    return Training(bellman, box, round, kinked, previous.tally, states, settled and settled[:32], fitted)


def gradients(training: Training, world: World) -> Choice:
    """One Bellman step at every state: values, envelope gradients and controls."""
    states = training.states
    choice = training.bellman.choose(training.start, states[world.share(len(states))]).gathered(world)
    if (failed := int((~choice.solved).sum())) > 3 * MOST_FAILURES * len(states):
        tally = training.tally.plus(0, failed, 0)
        raise SolverError(f"The maximisation failed at {failed} of {len(states)} states.", tally)
    return choice


def _sample(training: Training, choice: Choice) -> Sample:
    """The states at which the maximisation succeeded. The others are never trained on."""
    solved = choice.solved
    return Sample.of(training.box, training.states[solved], choice.value[solved], choice.gradient[solved])


def subspace(case: Case, training: Training, choice: Choice) -> Approximation:
    """The active subspace of the gradients and its spectrum, with the GP's terms, prior and first fit on it."""
    model, sizes = training.bellman.model, _sizes(case, training.bellman, training.round, training.kinked)
    sample = _sample(training, choice)
    try:
        found = approximate(model, case.method, training.box, sample, sizes, case.solver.dimension, case.seed)
    except np.linalg.LinAlgError as error:
        raise SolverError(f"The GP could not be fitted to the gradients ({error}).", training.tally) from None
    misfit, inputs = found.prior.noise, len(model.states) * model.sectors
    if case.method == "full" and inputs > 10 and misfit > FULL_MISFIT:  # its sweeps are slow, and would be in vain
        raise SolverError(f"A GP on all {inputs} states misses even one Bellman step by {misfit:.0%}.", training.tally)
    return found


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
    began, bellman, start = time.perf_counter(), training.bellman, approximation.fitted
    model, data, solved = bellman.model, _sample(training, choice), choice[choice.solved]
    curved = not flows_out(model, training.box, data.states, solved.controls)
    first = Progress(start.coefficients, np.inf if training.round else FIRST_HORIZON, curved)
    if resumed:  # its last sweep is made again
        first = replace(resumed, history=resumed.history[:-1])
    sweeper = Sweeper(bellman, start, data, world)
    iteration = Iteration(sweeper, approximation.prior, start.coefficients, float(model.discount(data.states).max()))
    sizes = _sizes(case, bellman, training.round, training.kinked)
    progress, final = iteration.run(first, solved, sizes, case.solver.max_sweeps, report)
    if progress.outcome == "failed":
        raise SolverError("The maximisation failed at too many states under the first fit of the GP.", training.tally)
    last = iteration.last
    touching = Limits(model, bellman.bounds, sweeper.states).touching(last.choice.controls).values()
    binding = world.sum(sum(int(on.sum()) for on in touching)) / (sweeper.count * model.sectors)
    slack = world.concatenate(last.choice.prices[:, model.inequality] == 0).mean(axis=0)
    draws, left_out = iteration.uncertainty(
        progress.firmness, DRAWS, LEFT_OUT, np.random.default_rng([case.seed, 3000])
    )
    diagnostics = Diagnostics(
        binding_share=float(binding + np.minimum(slack, 1 - slack).sum()),
        state_count=sweeper.count,
        resumed_at=len(first.history),
        parallel_seconds=sweeper.parallel_seconds,
        serial_seconds=time.perf_counter() - began - sweeper.parallel_seconds,
    )
    failed, retried = len(training.states) - sweeper.count + last.failed, progress.history[:, -1].sum()
    tally = training.tally.plus(len(progress.history), failed, int(choice.retried.sum() + retried))
    fitted = ValueFunction(start.basis.continued(progress.curved), final)
    parts = progress, draws, left_out, approximation.spectrum, diagnostics
    return Candidate(bellman, training.box, training.round, tally, training.settled, fitted, *parts)


def solve_rounds(case: Case, model: Equations, start: ValueFunction | None = None) -> Candidate:
    """All rounds in one process. It stops at one that does not converge."""
    training = first_sample(case, model, start)
    while True:
        choice = gradients(training, World())
        candidate = iterate(case, training, choice, subspace(case, training, choice), World())
        if candidate.progress.outcome != "converged" or candidate.round + 1 == case.solver.rounds:
            return candidate
        training = next_sample(case, candidate)
