"""One job of a rule as plain data, which can wait in a Slurm queue without Snakemake."""

from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from asvfi.errors import InputError
from asvfi.jobs.workers import JobError, Worker


class Task(BaseModel):
    function: str
    """`module:name`, where the name is the rule's."""
    wildcards: dict[str, str]
    inputs: dict[str, Path | list[Path]]
    output: Path
    """The rule's first."""
    key: str
    ranks: int
    plan_file: Path
    log: Path
    place: str
    """The case and round, or the like."""

    @property
    def module(self) -> str:
        return self.function.partition(":")[0]

    @property
    def rule(self) -> str:
        return self.function.partition(":")[2]

    @property
    def label(self) -> str:
        return f"{self.place} {self.rule}{f' on {self.ranks} ranks' * (self.ranks > 1)}".strip()

    def perform(self, worker: Callable[[], Worker], progress: Callable[[str], None]) -> None:
        """`worker` gives one with at least the task's ranks. Any failure is a `JobError` that names the log."""
        try:
            self.log.parent.mkdir(parents=True, exist_ok=True)
            with self.log.open("w", buffering=1, encoding="utf-8") as lines:
                worker().call("asvfi.jobs.job:perform", {"task": self}, lines, progress)
        except (InputError, JobError, OSError) as error:
            raise JobError(f"{self.label} failed: {error}\nIts log is {self.log}") from None
