"""Pilots: small rounds that carry the local solution to the whole box, and on to where its paths lead."""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.bellman.operator import Bellman
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import Case, SolverSettings
from asvfi.solver import starts
from asvfi.solver.design import extrapolates, hull, training_states
from asvfi.solver.records import SolverError, Tally, Training
from asvfi.solver.stages import gradients, iterate, sizes_at, subspace
from asvfi.solver.start import local_solution
from asvfi.value.axis import Axis
from asvfi.value.function import ValueFunction

MOST_PILOTS, PILOT_SWEEPS, MOST_PILOT_FEATURES = 12, 12, 3
USABLE_RESIDUAL = 3e-3
"""A pilot that does not settle still serves if its residual falls below this."""
MOST_CUT_SHORT, KNOWN_GROUND = 0.25, 1.6
"""The start serves once no larger a share of its paths is cut short, and none goes far beyond its data."""
NEAR_BOX, WIDE = 1.5, 3.5
"""Features extrapolate poorly, so pilots cannot creep out of a narrow box. If coupled sectors go further than the
first in its coordinates, one pilot starts afresh on ranges that reach the second factor to each side of their middle.
"""
MOST_MOVES = 8
"""The ranges of the states that have a start are sought so many times."""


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
    residual = found.progress.residual
    return (found.fitted, residual) if found.progress.outcome == "converged" or residual < USABLE_RESIDUAL else None


def _widened(bellman: Bellman) -> Box:
    """The box, with each controlled state in logs over at least the `WIDE` range."""

    def wide(place: int, axis: Axis) -> Axis:
        if place not in bellman.model.controlled or not axis.warp > 0:
            return axis
        middle = axis.at(0.0) - axis.pole
        return axis.between(min(axis.low, axis.pole + middle / WIDE), max(axis.high, axis.pole + middle * WIDE))

    return bellman.box.mapped(wide)


def continued(case: Case, bellman: Bellman, rng: np.random.Generator) -> tuple[ValueFunction, float, States | None]:
    """The local solution, carried by pilots to the whole box and on to where its paths lead.

    Beside it are its residual and states that follow it. A pilot is curved beyond its data, so that it can find new
    ground. One that fails is discarded, and the next goes beyond its data in the other way.
    Pilots take plain expectations, since Epstein-Zin preferences need a value that has the right sign everywhere.
    """
    model, local, known = bellman.model, local_solution(bellman, rng).fitted, None
    fitted, residual, curved, count = local, 1.0, True, sizes_at(case, model, 0).states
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


def located(case: Case, bellman: Bellman, rng: np.random.Generator) -> Bellman:
    """The operator of the model in which each state with a start has the range of the paths from there."""
    for _ in range(MOST_MOVES):
        box, whole = starts.reached(
            bellman.neutral(), continued(case, bellman.neutral(), rng)[0], np.random.default_rng([case.seed, 5000])
        )
        near = bellman.box.widened(KNOWN_GROUND)
        bellman = Bellman(starts.with_ranges(bellman.model, box))
        if whole and all(
            old.low <= new.low and new.high <= old.high for old, new in zip(near.axes, box.axes, strict=True)
        ):
            break
    return bellman
