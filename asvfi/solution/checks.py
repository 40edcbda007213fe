"""All that can be known to be wrong with a case before it is solved."""

from asvfi.bellman.operator import Bellman
from asvfi.models.equations import Equations
from asvfi.models.stand_in import stand_in
from asvfi.settings import Case
from asvfi.solution import effects, simulation, targets
from asvfi.solver.checks import check_start


def check(case: Case, model: Equations) -> None:
    """Raise an `InputError` if the model cannot be solved, or for a simulation, quantity or calibration amiss."""
    check_start(stand_in(model))
    if case.simulation:
        simulation.check(Bellman(model), case.simulation)
    if case.quantity:
        effects.prepare(model, case.quantity)
    if case.calibration:
        targets.check(Bellman(model), case.calibration)
