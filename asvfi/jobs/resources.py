"""What each job asks of Snakemake and of Slurm."""

import math
from dataclasses import dataclass
from typing import Any

from asvfi.config.cluster import ClusterSettings
from asvfi.jobs.plan import Step

NAMES = ("memory_percent", "mem_mb_per_cpu", "runtime", "tasks", "mpi", "nodes", "slurm_partition", "slurm_account")
_INTERPRETER_MB = 500
_SECONDS_A_RANK = 2.0
_MOST_RANKS = 64


@dataclass(frozen=True)
class Request:
    """One attempt at a job. Time and memory double with each retry."""

    step: Step
    cluster: ClusterSettings
    cores: int | None
    """None when the job goes to Slurm."""
    round: int = -1
    attempt: int = 1

    @property
    def seconds(self) -> float:
        return self.step.seconds[self.round]

    @property
    def ranks(self) -> int:
        """The config's number, or else the most that each get more work than it takes to start them."""
        if not self.step.parallel:
            return 1
        worthwhile = max(1, min(int(self.seconds / _SECONDS_A_RANK), _MOST_RANKS))
        return self.cluster.ranks or min(worthwhile, self.cores or 0) or max(worthwhile, self.cluster.nodes or 1)

    @property
    def megabytes_a_rank(self) -> int:
        """Half of the estimate is taken to divide over the ranks, and half to be held by each."""
        arrays = self.step.memory_bytes / 1e6 * (1 + 1 / self.ranks) / 2
        return math.ceil((_INTERPRETER_MB + 1.5 * arrays) * 2 ** (self.attempt - 1))

    @property
    def minutes(self) -> int:
        seconds = 4 * self.seconds / math.sqrt(self.ranks) + 2 * self.step.extra_seconds
        return math.ceil((10 + seconds / 60) * 2 ** (self.attempt - 1))

    def here(self) -> dict[str, Any]:
        """The default profile runs jobs side by side only while their `memory_percent` sums to at most 100."""
        percent = 100 * self.ranks * self.megabytes_a_rank * 1e6 / self.cluster.memory_bytes
        return {"memory_percent": min(int(percent), 100), "runtime": self.minutes}

    def for_slurm(self) -> dict[str, Any]:
        """The resources of the Slurm plugin, which refuses `mpi` for a single task."""
        request = {
            "memory_percent": 0,
            "mem_mb_per_cpu": self.megabytes_a_rank,
            "runtime": self.minutes,
            "slurm_partition": self.cluster.partition,
            "slurm_account": self.cluster.account,
        }
        if self.ranks > 1:
            request |= {"mpi": "srun", "tasks": self.ranks, "nodes": self.cluster.nodes}
        return request
