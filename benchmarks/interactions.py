"""Models with aggregates and links: the US network through the workflow, and the growth of time with the sectors."""

from pathlib import Path

import numpy as np
from commands import workflow
from measuring import Figure, Row, timed
from ranks import projections

import asvfi

EXAMPLES = Path(__file__).parents[1] / "examples"
TRAITS = {
    str(EXAMPLES / "ces.py:model"): {"alpha": (0.25, 0.45), "delta": (0.05, 0.12), "taste": (0.6, 1.4)},
    "climate": {"productivity": (0.85, 1.15), "damage": (0.0012, 0.0068), "intensity": (0.5, 1.5)},
}


def _scaling(model, ranges, sizes):
    seconds = []
    for sectors in sizes:
        rng = np.random.default_rng(0)
        given = {name: rng.uniform(*ends, sectors).tolist() for name, ends in ranges.items()}
        solution, spent = timed(lambda given=given: asvfi.solve(model, parameters=given, progress=False))
        seconds.append(spent)
        name, error = Path(model).name.partition(".")[0], float(solution.errors["policy_error"])
        yield Row(f"{name}, policy error", f"{sectors} sectors", "python", spent, error=error)
    yield Figure(f"{name}: growth in time with ten times the sectors", seconds[1] / seconds[0], at_most=12)


def _network():
    runs = {ranks: workflow(model="network", cluster={"ranks": ranks}) for ranks in (1, 2)}
    for ranks, run in runs.items():
        job, error = f"network on {ranks} of 2 cores, mean Euler error", run.read("errors.nc")["euler_mean"].item()
        yield Row(job, "37 sectors", "workflow", run.seconds, run.peak_bytes, error)
    yield from projections("network", runs)


def measure(small):
    if not small:
        yield from _network()
    for model, ranges in TRAITS.items():
        yield from _scaling(model, ranges, (3, 30) if small else (50, 500))
