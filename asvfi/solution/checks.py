"""All that can be known to be wrong with a case before it is solved."""

from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Equations
from asvfi.settings import Case
from asvfi.solution import effects, simulation
from asvfi.solver.checks import check_start


def check(case: Case, model: Equations) -> None:
    """Raise an `InputError` for a model that cannot be solved, or a simulation or quantity that cannot be had."""
    check_start(model)
    if case.simulation:
        simulation.check(Bellman(model), case.simulation)
    if case.quantity:
        effects.prepare(model, case.quantity)
