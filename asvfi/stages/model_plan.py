"""The jobs of a model solve: what each depends on, and about what it costs."""

from functools import cache

from asvfi import storage
from asvfi.config.schema import Config
from asvfi.errors import InputError
from asvfi.files import digest, file_digest, source_digest
from asvfi.settings import Case
from asvfi.solution.checks import check
from asvfi.solver import checkpoints, rounds
from asvfi.solver.sizes import Estimate
from asvfi.stages.plan import RUN_RESULTS, Outline, Step

# Each parallel stage's share of a case's estimated time. A pilot round costs a fraction of a later one.
_SHARE = {"gradients": 0.3, "iterate": 1.0, "errors": 1.0, "simulate": 1.0, "effects": 1.0}
_PILOT = 0.2


def outline(config: Config) -> Outline:
    """Check every case, and list the jobs."""
    memory = config.cluster.memory_bytes
    start = storage.read(config.warm_start) if config.warm_start else None
    steps = []
    for folder, case in config.cases.items():
        try:
            estimate = rounds.estimate(case)
            estimate.require(memory, case.method)
            check(case, model := rounds.declare(case))
            if start is not None:
                checkpoints.warm_start(model, start)
        except InputError as error:
            raise InputError(f"case {folder}: {error}") from None
        steps += _steps(config, folder, case, estimate)
    collect = Step(
        rule="collect",
        task="asvfi.stages.collect:collect",
        output="errors.nc",
        key=digest(config.dimensions, source_digest("stages/collect.py")),
        withdraws=RUN_RESULTS,
    )
    return Outline(steps=[*steps, collect], summariser="asvfi.stages.collect:summarise")


@cache
def _solver_source() -> str:
    return source_digest("models", "value", "bellman", "solver", "solution", "stages/model_tasks.py", "parallel.py")


def solve_key(config: Config, case: Case) -> str:
    """A hash of all that determines where the iteration goes: not the cap, the ranks, or how errors are measured."""
    settings = case.model_dump(
        mode="json",
        exclude={"model": True, "accuracy": True, "simulation": True, "quantity": True, "solver": {"max_sweeps"}},
    )
    warm_start = config.warm_start and file_digest(config.warm_start)
    return digest(settings, rounds.declare(case).declaration.model_dump_json(), _solver_source(), warm_start)


def _steps(config: Config, folder: str, case: Case, estimate: Estimate) -> list[Step]:
    solve = solve_key(config, case)
    published = [f"{folder}/{name}.nc" for name in ("solution", "verdict", "simulation", "effects")]

    def step(rule: str, name: str, *settings: object, round: int | None = None) -> Step:
        pilot = round is not None and round < min(2, case.solver.rounds - 1)
        return Step(
            rule=rule,
            wildcards={"case": folder} | ({} if round is None else {"round": str(round)}),
            task=f"asvfi.stages.model_tasks:{rule}",
            output=f"{folder}/{name}.nc" if round is None else f"{folder}/round{round}/{name}.nc",
            key=digest(solve, *settings),
            restart_key=solve,
            withdraws=[] if rule in ("simulate", "effects") else [*published, *RUN_RESULTS],
            parallel=rule in ("gradients", "iterate", "errors"),
            seconds=estimate.seconds * _SHARE.get(rule, 0.05) * (_PILOT if pilot else 1),
            memory_bytes=estimate.memory_bytes,
        )

    steps = []
    for round in range(case.solver.rounds):
        steps += [
            step("sample", "states", round=round),
            step("gradients", "gradients", round=round),
            step("subspace", "subspace", round=round),
            step("iterate", "candidate", case.solver.max_sweeps, round=round),
        ]
    steps += [
        step("errors", "errors", case.accuracy.model_dump(exclude={"limit"})),
        step("verdict", "verdict", case.solver.max_sweeps, case.accuracy.model_dump()),
    ]
    if case.simulation:
        steps.append(step("simulate", "simulation", case.simulation.model_dump()))
    if case.quantity:
        steps.append(step("effects", "effects", case.quantity.model_dump()))
    return steps
