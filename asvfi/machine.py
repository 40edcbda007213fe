"""The cores and memory that this process may use: the machine's, within its affinity mask and its cgroups' limits."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _limits(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each cgroup of this process, or above it, that sets the limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            with suppress(OSError, ValueError):  # No limit is no file, `max` or -1.
                words = " ".join((CGROUPS / controllers / folder / name).read_text() for name in names).split()
                if min(numbers := list(map(int, words))) > 0:
                    yield numbers


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [*_limits("cpu.max"), *_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


def installed_bytes() -> int:
    return int(psutil.virtual_memory().total)


@cache
def memory_bytes() -> int:
    limits = [*_limits("memory.max"), *_limits("memory.limit_in_bytes")]
    return min([installed_bytes(), *(limit for (limit,) in limits)])
