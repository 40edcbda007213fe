"""What a notebook does with a solution of the growth model, on one core."""

from functools import partial

from measuring import Row, allocated, timed
from solutions import solved
from steps import fresh_states

import asvfi
from asvfi.parallel import World
from asvfi.settings import AccuracySettings, Case
from asvfi.solution.assessment import assess
from asvfi.solver import rounds


def _calls(path, many):
    """Each job, what it adds to the size, and its call."""
    solution, accuracy = asvfi.load(path), AccuracySettings()
    case = Case(sectors=solution.model.sectors)
    capital = fresh_states(solution.bellman, many).own[:, 0]
    yield "`asvfi.load`", "", partial(asvfi.load, path)
    for method in solution.value, solution.policy:
        yield f"`{method.__name__}`", ", 1 state", partial(method, capital=capital[:1])
        yield f"`{method.__name__}`", f", {many:,} states", partial(method, capital=capital)
    for paths in 1, 32:
        yield "`simulate`", f", {paths} x 200 periods", partial(solution.simulate, periods=200, paths=paths)
    size = f", {accuracy.states} states and {accuracy.paths} paths"
    yield "error measurement", size, partial(assess, case, rounds.solve_rounds(case, solution.model), World())


def measure(small):
    for sectors, many in ({10: 1000} if small else {10: 100_000, 500: 2000}).items():
        path, row = solved(sectors)
        yield row
        for job, size, call in _calls(path, many):
            yield Row(job, row.size + size, "python", timed(call)[1], allocated(call))
