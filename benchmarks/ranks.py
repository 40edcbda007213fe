"""The iterate stage and the policy on one rank and on two, and a projection to many.

The projection is Amdahl's law on the one-rank times of each round. It leaves out the time of communication.
"""

from math import ceil

import numpy as np
from commands import unlike, workflow
from measuring import Figure, Row
from steps import fresh_states

import asvfi
from asvfi import storage


def _rounds(run):
    return [storage.read(path) for path in sorted(run.results.glob("*/*/round*/candidate.nc"))]


def _next_capital(run):
    solution = asvfi.load(next(run.results.glob("*/*/solution.nc")))
    return solution.policy(capital=fresh_states(solution.bellman, 16).own[:, 0])["next_capital"].values


def _projected(rounds, ranks):
    """A round lasts as long as its largest share of the states, so ranks beyond their number gain nothing."""
    states = [int(one["state_count"]) for one in rounds]
    return sum(
        one.serial_seconds + one.parallel_seconds * ceil(count / ranks) / count
        for one, count in zip(rounds, states, strict=True)
    )


def projections(name, runs):
    """From the runs on one rank and on two."""
    rounds = _rounds(runs[1])
    alone, serial = _projected(rounds, 1), sum(one.serial_seconds for one in rounds)
    yield Figure(f"{name}: speed-up of the whole run on two ranks", runs[1].seconds / runs[2].seconds, at_least=1.6)
    yield Figure(f"{name}: serial share of the iterate stage on one rank, in percent", 100 * serial / alone)
    for ranks in 2, 16, 128, 1024:
        title = f"{name}: projection, not measured: speed-up of the iterate stage on {ranks:,} ranks"
        yield Figure(title, alone / _projected(rounds, ranks), at_least=64 if ranks == 128 else np.nan)
    seconds = runs[1].read("errors.nc")["seconds"]
    unshared = seconds.sel(stage=["sample", "subspace"]).sum() / seconds.sum()
    yield Figure(f"{name}: share of the stages that run on one rank, in percent", 100 * float(unshared))


def measure(small):
    sectors = 10 if small else 5000
    runs = {ranks: workflow(**unlike(sectors), cluster={"ranks": ranks}) for ranks in (1, 2)}
    rounds, size = {ranks: _rounds(run) for ranks, run in runs.items()}, f"{sectors:,} unlike sectors"
    seconds = {ranks: sum(one.seconds for one in rounds[ranks]) for ranks in (1, 2)}
    for ranks, spent in seconds.items():
        error = runs[ranks].read("errors.nc")["euler_mean"].item()
        job = f"iterate stage on {ranks} of 2 cores, mean Euler error"
        yield Row(job, size, "workflow", spent, runs[ranks].peak_bytes, error)
    yield Figure("Speed-up of the iterate stage on two ranks", seconds[1] / seconds[2], at_least=1.6)
    inside = {ranks: sum(one.parallel_seconds + one.serial_seconds for one in rounds[ranks]) for ranks in (1, 2)}
    yield Figure("The same without reading its inputs and writing its output", inside[1] / inside[2], at_least=1.6)
    policies = {ranks: _next_capital(run) for ranks, run in runs.items()}
    gap = np.abs(policies[2] / policies[1] - 1).max()
    yield Figure("Most relative gap in next capital between one rank and two", gap, at_most=1e-4)

    last = rounds[2][-1]
    yield Figure("States of the last round", int(last["state_count"]))
    yield Figure("Sweeps of the last round", last.sizes["sweep"])
    yield Figure("MB exchanged a sweep of it, set-up included", last.bytes_exchanged / last.sizes["sweep"] / 1e6)
    yield from projections(size, runs)
