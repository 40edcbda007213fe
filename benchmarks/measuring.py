"""What a benchmark yields, rows and figures, and how a Python call is measured."""

import time
import tracemalloc
from dataclasses import dataclass
from math import nan

CPU = "python, CPU time"
"""The interface of a row that is timed by `cpu_seconds`."""


@dataclass(frozen=True)
class Row:
    """One timed job. `peak_bytes` is what a call allocates, or the resident size of a command's largest process."""

    job: str
    size: str
    interface: str
    seconds: float
    peak_bytes: float = nan
    error: float = nan
    peer: str = ""
    peer_seconds: float = nan
    peer_error: float = nan


@dataclass(frozen=True)
class Figure:
    """A number derived from measurements, and the bound that the project aims to keep it within."""

    name: str
    value: float
    at_least: float = nan
    at_most: float = nan


def tenfold(name, before, after):
    """The growth in time and memory between two rows, the second on a problem ten times the size."""
    yield Figure(f"{name}: growth in time", after.seconds / before.seconds, at_most=12)
    yield Figure(f"{name}: growth in peak memory", after.peak_bytes / before.peak_bytes, at_most=12)


def timed(call, repeats=1):
    """The result, and the least time of `repeats` calls, or of up to five if they fit into a fifth of a second."""
    times = []
    while len(times) < repeats or (len(times) < 5 and sum(times) < 0.2):
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return result, min(times)


def allocated(call):
    """The most bytes that a call holds at once. Tracing slows it down, so this is never the timed call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def cpu_seconds(call, repeats=3):
    """The result, and the CPU seconds of the first call and of the fastest later one."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = call()
        times.append(time.process_time() - started)
    return result, (times[0], min(times[1:], default=nan))
