"""What each job asks of Snakemake and of Slurm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from asvfi.config.cluster import ClusterSettings
from asvfi.jobs.plan import Step

SUBMITTED = ("mem_mb_per_cpu", "runtime", "tasks")
_INTERPRETER_MB = 500
_SECONDS_A_RANK = 2.0
_MOST_RANKS = 64
_START_MINUTES = 10
_TIME_MARGIN, _MEMORY_MARGIN = 2.0, 1.5


def of_cluster(cluster: ClusterSettings) -> dict[str, Any]:
    """Only what the config sets, since a rule's resource hides `--default-resources` even if it is None."""
    named = {"slurm_partition": cluster.partition, "slurm_account": cluster.account, "nodes": cluster.nodes}
    return {name: value for name, value in named.items() if value}


@dataclass(frozen=True)
class Request:
    """One attempt at a job. Time and memory double with each retry."""

    step: Step
    cluster: ClusterSettings
    cores: int | None
    """None when the job goes to Slurm."""
    round: int = -1
    attempt: int = 1
    given: Mapping[str, Any] = field(default_factory=dict)
    """What the user has set for the rule. Its threads count as `tasks`, and an expression has the value None."""

    @property
    def seconds(self) -> float:
        return self.step.seconds[self.round]

    @property
    def ranks(self) -> int:
        """The user's number, or else the most that each get more work than it takes to start them, and that fit."""
        if not self.step.parallel:
            return 1
        if chosen := self.given.get("tasks") or self.cluster.ranks:
            return chosen
        worthwhile = max(1, min(int(self.seconds / _SECONDS_A_RANK), _MOST_RANKS))
        if self.cores is None:
            return max(worthwhile, self.cluster.nodes or 1)
        fitting = self.cluster.memory_bytes // self.step.function_bytes if self.step.function_bytes else worthwhile
        return min(worthwhile, self.cores, int(fitting))

    @property
    def megabytes_a_rank(self) -> int:
        """Half of the estimate is taken to divide over the ranks, and half to be held by each."""
        arrays = self.step.memory_bytes / 1e6 * (1 + 1 / self.ranks) / 2
        return math.ceil((_INTERPRETER_MB + _MEMORY_MARGIN * arrays) * self._growth + self.step.function_bytes / 1e6)

    @property
    def allowed_seconds(self) -> float:
        """Ranks that wait for each other are taken to gain only half the square root of their number."""
        speed_up = self.ranks if self.step.independent else math.sqrt(self.ranks) / 2
        return _TIME_MARGIN * (self.seconds / speed_up + self.step.extra_seconds) * self._growth

    @property
    def start_minutes(self) -> int:
        return _START_MINUTES * self._growth

    @property
    def minutes(self) -> int:
        return math.ceil(self.start_minutes + self.allowed_seconds / 60)

    @property
    def _growth(self) -> int:
        return int(2 ** (self.attempt - 1))

    def here(self) -> dict[str, Any]:
        """The default profile runs jobs side by side only while their `memory_percent` sums to at most 100."""
        megabytes = self.given.get("mem_mb") or self.ranks * (self.given.get("mem_mb_per_cpu") or self.megabytes_a_rank)
        percent = 100 * megabytes * 1e6 / self.cluster.memory_bytes
        return {"memory_percent": min(int(percent), 100)}

    def for_slurm(self) -> dict[str, Any]:
        """The plugin prefers `mem_mb_per_cpu` to `mem_mb`, so it is left out where the user has set that."""
        cores_a_rank = max(self.given.get("cpus_per_task") or 1, 1)
        a_core = None if "mem_mb" in self.given else math.ceil(self.megabytes_a_rank / cores_a_rank)
        return {"memory_percent": 0, "mem_mb_per_cpu": a_core, "runtime": self.minutes, "tasks": self.ranks}
