"""The rounds of a model with a horizon. Each goes forward to find its states, and backward to fit their value.

The first round starts from pilots, which begin on the paths of the guess and are repeated until the paths stay where
the last one was fitted. That is differential dynamic programming, with small fits in place of Taylor series.
"""

import numpy as np

from asvfi.bellman.horizon import FiniteBellman, Tube
from asvfi.bellman.paths import random_shocks
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solver import tube
from asvfi.solver.design import TRUSTED
from asvfi.solver.induction import Periods, induce, last_period
from asvfi.solver.nodes import with_enough_nodes
from asvfi.solver.records import SolverError, Tally, Training
from asvfi.solver.sizes import Shape, Sizes
from asvfi.solver.starts import first_states
from asvfi.value.function import ValueFunction
from asvfi.value.marginals import coordinate
from asvfi.value.schedule import Schedule

MOST_PILOTS = 16
FIRST_RADIUS, SHRINKING, SETBACK = 200.0, 1.4, 6.0
"""How far the paths may move, in half widths of the boxes, and by what that falls after a pilot and after a failure."""
KNOWN_GROUND, MOST_STRAYS = 2.0, 0.1
"""The pilots end once, in every period, no larger a share of the paths lies beyond this multiple of the fit's box."""
NODE_PERIODS = 3
"""The quadrature is tried in so many periods, from the first to the last."""


def _paths(bellman: FiniteBellman, fitted: Schedule, known: Tube, seed: int, radius: float = TRUSTED) -> list[States]:
    """Every round's paths meet the same shocks, so that the tube settles."""
    return list(tube.followed_paths(bellman.rough(), fitted, known, radius, np.random.default_rng([seed, 5000])))


def _settled(paths: list[States], known: Tube) -> bool:
    ground = (known.at(t).mapped(lambda _, axis: axis.widened(KNOWN_GROUND)) for t in range(len(paths)))
    return all(box.outside(states).mean() <= MOST_STRAYS for box, states in zip(ground, paths, strict=True))


def _furthest(paths: list[States], known: Tube) -> float:
    """How far the paths go from the middle of the fit's boxes, in half widths. No later move may be longer."""
    pairs = (pair for t, states in enumerate(paths) for pair in zip(known.at(t).own, states.columns(), strict=False))
    return max(float(np.abs(coordinate(axis.locate(column))).max()) for axis, column in pairs)


def _pilot(
    case: Case,
    bellman: FiniteBellman,
    last: tuple[Schedule, Tube] | None,
    paths: list[States],
    rng: np.random.Generator,
) -> tuple[Schedule, Tube]:
    """A small pass around the paths, under plain expectations, and the tube in which it was fitted."""
    pilot, (fitted, known) = Case(sectors=case.sectors, seed=case.seed), last or (None, bellman.box)
    sizes = Sizes.of(Shape.of(bellman.model), pilot.method, pilot.solver, 0)
    bellman, known, states, filling = tube.training_states(
        tube.around(bellman.neutral(), paths), fitted, known, paths, sizes, rng
    )
    training = Training(bellman, known, 0, 0, Tally(), states, fitted or bellman.terminal(), 1.0, filling)
    periods = Periods(pilot, training, None, curved=True)
    found = induce(periods, last_period(periods), World()).fitted
    assert isinstance(found, Schedule)
    return found, known


def piloted(case: Case, bellman: FiniteBellman, rng: np.random.Generator) -> tuple[Schedule, Tube, list[States]]:
    """A rough value function, the tube in which it was fitted, and its paths."""
    first, last, radius = first_states(bellman.model, bellman.box.at(0), rng), None, FIRST_RADIUS
    paths = tube.guessed_paths(bellman, first, random_shocks(bellman.model, len(first), rng))
    for _ in range(MOST_PILOTS):
        try:
            last, around = _pilot(case, bellman, last, paths, rng), tube.around(bellman.neutral(), paths)
        except SolverError:
            if last is None or radius <= TRUSTED:
                raise
            radius /= SETBACK
        paths = _paths(around, *last, case.seed, max(radius, TRUSTED))
        if _settled(paths, last[1]):
            break
        radius = min(radius, _furthest(paths, last[1])) / SHRINKING
    assert last is not None
    return *last, paths


def forward(
    case: Case,
    bellman: FiniteBellman,
    fitted: ValueFunction,
    known: Tube,
    level: int,
    tolerance: float,
    rng: np.random.Generator,
    paths: list[States] | None = None,
) -> tube.Drawn:
    """The operator around the paths of a policy, with enough nodes for `tolerance`, and each period's states."""
    assert isinstance(fitted, Schedule)
    paths = paths or _paths(bellman, fitted, known, case.seed)
    bellman = tube.around(bellman, paths)
    for period in np.unique(np.linspace(0, bellman.horizon - 1, NODE_PERIODS).astype(int)).tolist():
        enough = with_enough_nodes(bellman.at(period), fitted.functions[period + 1], tolerance, rng)
        bellman = bellman.under(enough.rule.rungs)
    sizes = Sizes.of(Shape.of(bellman.model), case.method, case.solver, level)
    return tube.training_states(bellman, fitted, known, paths, sizes, rng)
