"""The outer algorithm. Each round draws states that follow the last one's policy, and then takes the `stages`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from asvfi.bellman.horizon import FiniteBellman, Tube, operator
from asvfi.bellman.operator import Bellman
from asvfi.models import stand_in
from asvfi.models.calibration import calibrate, find_model
from asvfi.models.equations import Equations, States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import passes, starts
from asvfi.solver.design import fillers, hull, next_states, training_states
from asvfi.solver.nodes import with_enough_nodes
from asvfi.solver.pilots import continued, located
from asvfi.solver.records import Candidate, Tally, Training
from asvfi.solver.sizes import FULL, Estimate, Shape, Sizes
from asvfi.solver.stages import complete, sizes_at
from asvfi.value.function import ValueFunction

FIRST_NODE_TOLERANCE, NODE_TOLERANCE, NODE_SHARE = 1e-1, 2e-6, {False: 0.02, True: 0.2}
"""The quadrature's error in the first round, and later the larger of a floor and a share of the last residual.

The share is larger under kinks among coupled sectors, where the next residual is hardly smaller.
"""
FILLER_SHARE = 0.2
"""Without features, this share of the states fills the hull of the others."""
COSTLY_PERIOD = 0.1
"""The estimated seconds of one period at the full size."""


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


def planned_level(case: Case, model: Equations, round: int) -> int:
    """Where a horizon's periods are costly, the rounds are a level lower. Refinement goes on if that is not enough."""
    level, shape = FULL if round == case.solver.rounds - 1 else min(round, FULL), Shape.of(model)
    if shape.horizon and case.method == "lifted" and not (case.solver.terms or case.solver.states):
        return max(level - (sizes_at(case, model, FULL).seconds(shape, 1) > COSTLY_PERIOD * shape.horizon), 0)
    return level


def first_sample(case: Case, model: Equations, start: ValueFunction | None = None) -> Training:
    """The first round's states, and its value function: `start`, or else one from the model alone."""
    rng, bellman, level = np.random.default_rng([case.seed, 0]), operator(model), planned_level(case, model, 0)
    if isinstance(bellman, FiniteBellman):
        start, known, paths = passes.piloted(case, bellman, rng)
        drawn = passes.forward(case, bellman, start, known, level, FIRST_NODE_TOLERANCE, rng, paths)
        return Training(drawn.bellman, drawn.tube, 0, level, Tally(), drawn.states, start, 1.0, drawn.filling)
    if starts.starts_of(model):
        model = (bellman := located(case, bellman, rng)).model
    start, residual, states = (start, 1.0, None) if start else continued(case, bellman.neutral(), rng)
    if states is None or len(states) != sizes_at(case, model, level).states:
        states = training_states(bellman, start, sizes_at(case, model, level).states, "box", rng)[0]
    bellman = with_enough_nodes(bellman, start, FIRST_NODE_TOLERANCE, rng)
    return Training(bellman, hull(bellman.box, states), 0, level, Tally(), states, start, residual)


def next_sample(case: Case, previous: Candidate, level: int | None = None, world: World | None = None) -> Training:
    """The states of the round after `previous`, which follow its policy. Every rank of a `world` gets the same."""
    bellman, fitted, round, world = previous.bellman, previous.fitted, previous.round + 1, world or World()
    rng, level = (
        np.random.default_rng([case.seed, round]),
        planned_level(case, bellman.model, round) if level is None else level,
    )
    sizes, residual = sizes_at(case, bellman.model, level), previous.progress.residual
    tolerance = max(NODE_SHARE[previous.has_coupled_kinks] * residual, NODE_TOLERANCE)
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
