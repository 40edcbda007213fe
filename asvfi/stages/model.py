"""The stages of a model solve: datasets in, dataset out.

No stage raises for a numerical failure. A round that does not converge marks its dataset with that `outcome`, the
stages of later rounds pass it on untouched, and the verdict reports it.
"""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from asvfi.dynamic import datasets, dynamics, effects
from asvfi.dynamic.approximation import Sample, approximate
from asvfi.dynamic.assessment import assess
from asvfi.dynamic.bellman import Bellman, Choice
from asvfi.dynamic.budget import Budget, Estimate, Shape
from asvfi.dynamic.candidate import diagnostics, progress_variables, read_progress
from asvfi.dynamic.checks import check_start
from asvfi.dynamic.design import draw_states, flows_out, training_box
from asvfi.dynamic.iteration import FIRST_HORIZON, Iteration, Progress
from asvfi.dynamic.sampling import cold_start, next_states, reached_box, settled_states, warm_start
from asvfi.dynamic.settings import Case
from asvfi.dynamic.sweep import MOST_FAILURES, Sweeper
from asvfi.dynamic.verdict import judge
from asvfi.files import digest
from asvfi.models.calibration import calibrate, find_model
from asvfi.models.equations import Equations
from asvfi.parallel import World
from asvfi.storage import Restart
from asvfi.surrogates.spectral.surrogate import Surrogate

FULL_MISFIT = 0.01
_SETTLED = ("settled_own", "settled_shared")
_SPECTRUM = ("eigenvalue", "eigenvalue_low", "eigenvalue_high")
_TOTALS = ("sweeps", "failed_states", "retried_states")


def declare(case: Case, model: Any = None) -> dict[str, Any]:
    """The case's calibrated declaration. A `model` object stands in for the case's name of one."""
    ranges = {name: (distribution.low, distribution.high) for name, distribution in case.uncertain.items()}
    return calibrate(
        find_model(case.model if model is None else model, case.sectors), case.sectors, case.parameters, ranges
    )


def fingerprint(case: Case) -> str:
    return digest(json.dumps(declare(case)))


def estimate(case: Case, model: Any = None) -> Estimate:
    """Judged from a small copy of the case if it is huge, so that a refusal is quick."""
    small = case.model_copy(update={"sectors": 2, "parameters": {}}) if case.sectors > 50_000 else case
    equations = Equations(declare(small, model))
    shape = replace(Shape.of(equations), sectors=case.sectors)
    bellman = Bellman(equations)
    budget = Budget.of(shape, case.method, case.solver, case.solver.rounds - 1, bellman.may_bind)
    return budget.estimate(shape, len(bellman.rule.inner) * len(bellman.rule.outer), case.accuracy)


def check(case: Case, model: Any = None, start: xr.Dataset | None = None) -> None:
    """Raise an `InputError` for a case that cannot be solved as it is given, or from the stored solution `start`."""
    equations = Equations(declare(case, model))
    check_start(equations)
    if case.simulation:
        dynamics.check_size(equations, case.simulation.paths * case.simulation.periods)
    if case.quantity:
        effects.prepare(equations, case.quantity)
    if start is not None:
        warm_start(equations, start)


def _stopped(dataset: xr.Dataset) -> bool:
    return bool(dataset.attrs.get("outcome", "converged") != "converged")


def _failed(source: xr.Dataset, cause: str) -> xr.Dataset:
    return datasets.build(source, datasets.carried(source, *_TOTALS), outcome="failed", failure=cause)


def _budget(case: Case, dataset: xr.Dataset) -> Budget:
    shape = Shape.of(datasets.operator(dataset).model)
    return Budget.of(shape, case.method, case.solver, dataset.attrs["round"], bool(dataset.attrs["kinked"]))


def sample(case: Case, round: int, previous: xr.Dataset | None, model: Any = None) -> xr.Dataset:
    """The round's training states, and the value function to start from: the last round's, a stored one or a guess."""
    rng = np.random.default_rng([case.seed, round])
    if round == 0 or previous is None:
        equations = Equations(declare(case, model))
        box = training_box(equations)
        base = datasets.seed_dataset(json.dumps(equations.declaration), box)
        base.attrs.update(round=round, kinked=int(datasets.operator(base).may_bind))
        surrogate = (
            cold_start(datasets.operator(base), box, rng) if previous is None else warm_start(equations, previous)
        )
        found = datasets.state_variables(draw_states(equations, box, _budget(case, base).states, rng))
        found |= datasets.scalars(**dict.fromkeys(_TOTALS, 0))
    elif _stopped(previous):
        return previous
    else:
        bellman, surrogate = datasets.operator(previous), Surrogate.from_variables(previous)
        box = reached_box(bellman, surrogate, rng) if round == 1 else datasets.read_box(previous)
        base = datasets.seed_dataset(previous.attrs["declaration"], box)
        base.attrs.update(round=round, kinked=int(previous["binding_share"] > 0))
        settled = settled_states(bellman, surrogate, rng) if case.solver.design == "ergodic" else None
        count, draws = _budget(case, base).states, previous["draws"].values
        states = next_states(bellman, surrogate, draws, box, settled, count, case.solver, rng)
        found = datasets.state_variables(states) | datasets.carried(previous, *_TOTALS)
        found |= {} if settled is None else datasets.state_variables(settled[:32], "settled", "settled_")
    return datasets.build(base, found, surrogate.variables(), round=round, kinked=base.attrs["kinked"])


def gradients(states: xr.Dataset, world: World) -> xr.Dataset:
    """One Bellman step at every state: values, envelope gradients and controls."""
    if _stopped(states):
        return states
    points = datasets.read_states(states)
    mine = datasets.operator(states).choose(Surrogate.from_variables(states), points[world.share(len(points))])
    choice = mine.gathered(world)
    if (failed := int((~choice.solved).sum())) > 3 * MOST_FAILURES * len(points):
        counted = states.assign(failed_states=states["failed_states"] + failed)
        return _failed(counted, f"The maximisation failed at {failed} of {len(points)} states.")
    kept = datasets.carried(states, "own", "shared", *_SETTLED, *_TOTALS)
    return datasets.build(
        states, kept, datasets.choice_variables(choice), **{k: states.attrs[k] for k in ("round", "kinked")}
    )


def _sample(gradients: xr.Dataset) -> tuple[Sample, Choice]:
    """The states at which the maximisation succeeded. The others are never trained on."""
    choice = datasets.read_choice(gradients)
    states, choice = datasets.read_states(gradients)[choice.solved], choice[choice.solved]
    return Sample.of(datasets.read_box(gradients), states, choice.value, choice.gradient), choice


def subspace(case: Case, gradients: xr.Dataset) -> xr.Dataset:
    """The active subspace of the gradients and its spectrum, with the GP's terms, prior and first fit on it."""
    if _stopped(gradients):
        return gradients
    model, box, budget = datasets.operator(gradients).model, datasets.read_box(gradients), _budget(case, gradients)
    try:
        found = approximate(model, case.method, box, _sample(gradients)[0], budget, case.solver.dimension, case.seed)
    except np.linalg.LinAlgError as error:
        return _failed(gradients, f"The GP could not be fitted to the gradients ({error}).")
    misfit, inputs = found.prior.noise, len(model.states) * model.sectors
    if case.method == "full" and inputs > 10 and misfit > FULL_MISFIT:  # its sweeps are slow, and would be in vain
        return _failed(gradients, f"A GP on all {inputs} states misses even one Bellman step by {misfit:.0%}.")
    spectrum: datasets.Variables = {
        name: (("feature",), row) for name, row in zip(_SPECTRUM, found.spectrum, strict=True)
    }
    return datasets.build(gradients, found.surrogate.variables(), datasets.prior_variables(found.prior), spectrum)


def iterate(
    case: Case,
    gradients: xr.Dataset,
    subspace: xr.Dataset,
    world: World,
    restart: Restart | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> xr.Dataset:
    """Sweep and refit until the value function settles. The result is a candidate, not yet a solution."""
    if _stopped(subspace):
        return subspace
    began = time.perf_counter()
    bellman, start = datasets.operator(gradients), Surrogate.from_variables(subspace)
    data, choice = _sample(gradients)
    curved = not flows_out(bellman.model, datasets.read_box(gradients), data.states, choice.controls)
    first = Progress(start.coefficients, FIRST_HORIZON if gradients.attrs["round"] == 0 else np.inf, curved)
    saved = restart.load() if restart and world.rank == 0 else None
    if saved is not None and saved.sizes["sweep"] <= case.solver.max_sweeps:
        first = read_progress(saved)
    first = world.broadcast(first)

    def report(now: Progress, force: bool = False) -> None:
        if restart:
            restart.save(lambda: xr.Dataset(progress_variables(now)), force)
        if progress and world.rank == 0:
            progress(len(now.history), now.history[-1, 0])

    sweeper, beta = Sweeper(bellman, start, data, world), float(bellman.model.discount(data.states).max())
    iteration = Iteration(sweeper, datasets.read_prior(subspace), start.coefficients, beta)
    state, final = iteration.run(first, choice, _budget(case, gradients), case.solver.max_sweeps, report)
    if state.outcome == "failed":
        return _failed(gradients, "The maximisation failed at too many states under the first fit of the GP.")
    report(state, force=True)
    found = start.variables() | progress_variables(replace(state, coefficients=final))
    found |= diagnostics(iteration, state, gradients, case.seed) | datasets.scalars(resumed_at=len(first.history))
    found |= datasets.carried(subspace, *_SPECTRUM) | datasets.carried(gradients, *_SETTLED)
    parallel = sweeper.parallel_seconds
    timing = {"parallel_seconds": parallel, "serial_seconds": time.perf_counter() - began - parallel}
    return datasets.build(gradients, found, outcome=state.outcome, **timing)


def rounds(case: Case, start: xr.Dataset | None = None, model: Any = None) -> xr.Dataset:
    """The last round's candidate, from all the stages above in one process."""
    for round in range(case.solver.rounds):
        found = gradients(sample(case, round, start, model), World())
        start = candidate = iterate(case, found, subspace(case, found), World())
    return candidate


def errors(case: Case, candidate: xr.Dataset, world: World) -> xr.Dataset:
    """Errors at fresh states. A candidate that did not converge is measured too, if it holds a value function."""
    if candidate.attrs["outcome"] == "failed":
        return datasets.build(candidate)
    return assess(candidate, case.accuracy, case.seed, world)


def verdict(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
    """The case's status and diagnostics, and the solution if it is one."""
    status, advice = judge(case, candidate, errors)
    found = datasets.scalars(status=status, advice=advice, limit=case.accuracy.limit)
    found |= datasets.scalars(
        **{f"{r}{k}_{s}": np.nan for r in ("", "path_") for k in ("euler", "bellman") for s in ("mean", "p999", "max")}
    )
    for source in (candidate, errors):
        found |= datasets.carried(
            source, *(str(name) for name, item in source.items() if item.dims in ((), ("feature",)))
        )
    judged = xr.Dataset(
        {name: item for name, item in found.items() if not name.startswith(("band_", "horizon", "curved"))}
    )
    if status != "solved":
        return judged, None
    parts = Surrogate.from_variables(candidate).variables(), datasets.carried(candidate, "draws"), found
    distributions = json.dumps({name: given.model_dump() for name, given in case.uncertain.items()})
    names = " ".join(map(str, judged))
    return judged, datasets.build(candidate, *parts, verdict=names, method=case.method, uncertain=distributions)


def simulate(case: Case, solution: xr.Dataset) -> xr.Dataset:
    """Paths, with each variable's `_response` to the shocks and its ergodic `_moments`."""
    bellman, surrogate = datasets.operator(solution), Surrogate.from_variables(solution)
    settings, start = case.simulation or dynamics.SimulationSettings(), bellman.box.centre(1, case.sectors)
    try:
        paths = dynamics.paths(bellman, surrogate, settings, case.seed, start)
        responses = dynamics.impulse_responses(bellman, surrogate, settings, start).rename(period="horizon")
    except ArithmeticError as error:
        raise ArithmeticError(f"{error}: the economy leaves the ranges on which the model was solved") from None
    parts = {"response": responses, "moments": dynamics.moments(paths)}
    return xr.merge([paths, *(part.rename({n: f"{n}_{suffix}" for n in part}) for suffix, part in parts.items())])


def quantity_effects(case: Case, solution: xr.Dataset) -> xr.Dataset:
    """Sobol indices, univariate effects and mean derivatives of the case's quantity of interest."""
    assert case.quantity is not None
    bellman, surrogate = datasets.operator(solution), Surrogate.from_variables(solution)
    return effects.effects(bellman, surrogate, case.uncertain, case.quantity, case.seed)
