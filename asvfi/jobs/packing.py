"""Which jobs share a Slurm job, and what they ask for together.

Each submission waits in the queue. So a job that is ready takes along those that follow from it, as a chain, and short
chains are packed together. They run in turn, so the Slurm job has the most ranks and memory of any, and all their time.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from asvfi.jobs.resources import Request
from asvfi.jobs.slurm import Limits
from asvfi.jobs.task import Task

PACKED_SECONDS = 1200.0
"""Chains are packed until they are allowed this long together."""
IDLE_SECONDS, IDLE_SHARE = 3600.0, 0.5
"""A chain ends before stages of fewer ranks leave its cores idle for longer than this, and this share of their work."""
_OWN = {"tasks", "nodes", "mpi", "runtime", "memory_percent", "tmpdir", "_cores", "_nodes"}
_OWN |= {"mem", "mem_mb", "mem_mib", "mem_mb_per_cpu", "disk", "disk_mb", "disk_mib"}


@dataclass(frozen=True)
class Stage:
    task: Task
    request: Request
    resources: dict[str, Any]
    """As Snakemake has them, from `--default-resources`, then the rule, then `--set-resources`."""

    @property
    def options(self) -> dict[str, Any]:
        """The partition, account, constraint and so on, in which the stages of one Slurm job must agree."""
        return {name: value for name, value in self.resources.items() if name not in _OWN}

    @property
    def seconds(self) -> float:
        return 60 * self.resources["runtime"] if "runtime" in self.request.given else self.request.allowed_seconds


def _ranks(stages: Sequence[Stage]) -> int:
    return max(stage.task.ranks for stage in stages)


def may_follow(chain: Sequence[Stage], stage: Stage) -> bool:
    ranks = _ranks(stages := [*chain, stage])
    busy = sum(one.seconds * one.task.ranks / ranks for one in stages)
    idle = sum(one.seconds for one in stages) - busy
    return stage.options == chain[0].options and idle <= max(IDLE_SECONDS, IDLE_SHARE * busy)


def pack(chains: Sequence[list[Stage]]) -> tuple[list[Stage], list[list[Stage]]]:
    """The stages of the next Slurm job, which begins with the first chain, and the chains that are left."""
    packed, left = list(chains[0]), []
    room, kind = PACKED_SECONDS - sum(stage.seconds for stage in packed), (packed[0].options, _ranks(packed))
    for chain in chains[1:]:
        if (seconds := sum(stage.seconds for stage in chain)) <= room and (chain[0].options, _ranks(chain)) == kind:
            packed += chain
            room -= seconds
        else:
            left.append(chain)
    return packed, left


def resources(stages: Sequence[Stage], limits: Limits) -> dict[str, Any]:
    """For the Slurm plugin. Only what the user has set can exceed the `limits`: Slurm would never start such a job."""

    def most(name: str, among: Iterable[Stage] = stages) -> int:
        return max((stage.resources.get(name, 0) for stage in among), default=0)

    def most_set(name: str) -> int:
        return most(name, (stage for stage in stages if name in stage.request.given))

    ranks, found = _ranks(stages), stages[0].options
    nodes, cores_a_rank = min(most("nodes"), ranks), max(found.get("cpus_per_task", 1), 1)
    minutes = max(stage.request.start_minutes for stage in stages) + sum(stage.seconds for stage in stages) / 60
    found["runtime"] = max(math.ceil(min(minutes, limits.minutes)), most_set("runtime"))
    found |= {"tasks": ranks} | ({"mpi": "srun"} if ranks > 1 else {}) | ({"nodes": nodes} if nodes else {})
    fewest_cores_a_node = math.ceil(ranks / (nodes or min(limits.nodes, ranks))) * cores_a_rank
    a_core = int(min(most("mem_mb_per_cpu"), limits.megabytes_a_node / fewest_cores_a_node))
    a_core = max(a_core, most_set("mem_mb_per_cpu"))
    if not most_set("mem_mb"):
        return found | {"mem_mb_per_cpu": a_core}
    a_node = int(min(a_core * math.ceil(ranks / (nodes or 1)) * cores_a_rank, limits.megabytes_a_node))
    return found | {"mem_mb": max(a_node, most_set("mem_mb"))}
