"""The jobs of a model solve: what each depends on, and about what it costs."""

import math

from asvfi import storage
from asvfi.bellman.quadrature import Quadrature, Rungs
from asvfi.config.schema import Config
from asvfi.errors import InputError
from asvfi.files import content_digest, digest, file_digest, source_digest
from asvfi.jobs.plan import WHOLE_RUN, Step, Steps
from asvfi.models.calibration import default_sectors
from asvfi.models.equations import Equations
from asvfi.settings import Case
from asvfi.solution import migration
from asvfi.solution.checks import check
from asvfi.solver import rounds
from asvfi.solver.effort import allowed_effort
from asvfi.solver.sizes import FULL, Estimate, Shape, Sizes

# Each parallel stage's share of a case's estimated time. A pilot round costs a fraction of a later one.
_SHARE = {"gradients": 0.3, "iterate": 1.0, "refine": 1.0, "errors": 1.0, "simulate": 1.0, "effects": 1.0}
_SHARE |= {"calibrate": 10.0}
_PILOT = 0.2
_MOST_LEVELS = 12
_SOLVER = ("models", "value", "bellman", "solver", "surrogates/subspace.py", "jobs/model.py")


def sized(config: Config) -> Config:
    """A config that gives no `sectors` takes them from its tables."""
    sectors = config.sectors or [default_sectors(config.model, *(case.parameters for case in config.cases.values()))]
    return Config(**{key: getattr(config, key) for key in Config.model_fields} | {"sectors": sectors})


def steps(config: Config) -> Steps:
    """Check every case, and describe its jobs."""
    memory = config.cluster.memory_bytes
    start = storage.read(config.warm_start) if config.warm_start else None
    found, checked = {}, None
    for folder, case in config.cases.items():
        if checked != (checked := case.model_dump_json(exclude={"seed"})):  # a case's seeds come in a row
            try:
                estimate = rounds.estimate(case)
                estimate.require(memory, case.method)
                check(case, model := rounds.declare(case))
                solved = rounds.solved_as(case, model)
                if start is not None:
                    migration.warm_start(solved, start)
            except InputError as error:
                raise InputError(f"case {folder}: {error}") from None
        found[folder] = _steps(case, solve_key(config, case, model), estimate)
        found[folder]["refine"] = _with_room_to_refine(found[folder]["refine"], case, solved, memory)
    # The page takes its key from this one, and it shows the calibrations.
    verdicts = [case.get("calibrate", case["verdict"]).key for case in found.values()]
    collect = Step(key=digest(verdicts, config.dimensions, source_digest("jobs/collect.py")))
    return found | {WHOLE_RUN: {"collect": collect}}


def solve_key(config: Config, case: Case, model: Equations) -> str:
    """A hash of all that determines where the iteration goes: not the cap, the ranks, or how errors are measured."""
    settings = case.model_dump(
        mode="json",
        exclude=dict.fromkeys(["model", "accuracy", "simulation", "quantity", "calibration"], True)
        | {"solver": {"max_sweeps"}},
    )
    del settings["parameters"]  # The declaration holds their values, wherever their files lie.
    files = [config.warm_start and file_digest(config.warm_start), *map(content_digest, config.depends_on)]
    return digest(settings, model.declaration.model_dump_json(), source_digest(*_SOLVER), files)


def _with_room_to_refine(step: Step, case: Case, model: Equations, memory_bytes: float) -> Step:
    """The time that refinement may take, and the memory of the largest round that fits into it and the machine."""
    if case.method != "lifted":
        return step
    shape, nodes = Shape.of(model), len(Quadrature.of(model, Rungs.first(model)))
    levels = [
        Sizes.of(shape, case.method, case.solver, level).estimate(shape, nodes, case.accuracy, case.sectors)
        for level in range(FULL, FULL + _MOST_LEVELS)
    ]
    effort = allowed_effort(case, shape, levels[0].seconds, math.inf)
    seconds = case.accuracy.time_limit or effort
    fitting = [one.memory_bytes for one in levels if one.seconds <= seconds and one.memory_bytes <= memory_bytes]
    return step.model_copy(update={"extra_seconds": seconds, "memory_bytes": max([step.memory_bytes, *fitting])})


def _steps(case: Case, solve: str, estimate: Estimate) -> dict[str, Step]:
    iterate = digest(solve, case.solver.max_sweeps)
    refine = digest(iterate, case.accuracy.target, case.accuracy.time_limit)
    errors = digest(refine, case.accuracy.model_dump(exclude={"limit"}), source_digest("solution"))
    verdict = digest(errors, case.accuracy.limit)
    keys = dict.fromkeys(["sample", "gradients", "subspace"], solve)
    keys |= {"iterate": iterate, "refine": refine, "errors": errors, "verdict": verdict}
    if case.simulation:
        keys["simulate"] = digest(verdict, case.simulation.model_dump())
    if case.quantity:
        keys["effects"] = digest(verdict, case.quantity.model_dump(), source_digest("surrogates"))
    if case.calibration:
        targets = case.calibration.model_dump_json()  # As text, since their order is that of the table.
        keys["calibrate"] = digest(verdict, targets, source_digest("estimation.py", "api.py"))
    by_round = [_PILOT if round < min(2, case.solver.rounds - 1) else 1 for round in range(case.solver.rounds)]
    return {
        rule: Step(
            key=key,
            restart_key=solve,
            parallel=rule in ("gradients", "iterate", "refine", "errors"),
            seconds=[estimate.seconds * _SHARE.get(rule, 0.05) * share for share in by_round],
            memory_bytes=estimate.memory_bytes,
        )
        for rule, key in keys.items()
    }
