"""What a run will do, and how it ended: the plain data that the driver and the workers exchange.

A kind of run (a model solve, a study) supplies three things, all called inside a worker:

- a planner, `(Config) -> Outline`, that checks the input and lists one `Step` for each job of its rules;
- a task for each rule, `(Context) -> Dataset`, whose result the worker stamps and writes (see `context`);
- a summariser, `(Plan) -> Summary`, for the closing table.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from asvfi.config.schema import Config

PAGE_FILES = ["report.html", "summary.csv", "summary.tex"]
RUN_RESULTS = ["errors.nc", *PAGE_FILES, "figures"]
"""What the run's folder says about all its cases, and so is out of date once any of them is redone."""

_SECONDS_A_RANK = 2.0
_MOST_RANKS = 64


class Step(BaseModel):
    """One job. Paths are relative to the run's folder."""

    rule: str
    wildcards: dict[str, str] = {}
    task: str
    """`module:function`."""
    output: str
    key: str
    """A hash of all that determines the output, input files aside. The job reruns when it changes."""
    restart_key: str = ""
    """The same for the restart file, without limits that may be raised, such as an iteration cap."""
    withdraws: list[str] = []
    """Published files and folders that are removed when the job starts, because it makes them out of date."""
    parallel: bool = False
    """Whether the task can use more than one rank."""
    seconds: float = 0.0
    """Estimated time on one core."""
    memory_bytes: float = 0.0
    """Estimated memory of one rank alone, beyond the interpreter and its libraries."""

    @property
    def worthwhile_ranks(self) -> int:
        """The most ranks that each get more work than it takes to start them."""
        return max(1, min(int(self.seconds / _SECONDS_A_RANK), _MOST_RANKS))


class Outline(BaseModel):
    steps: list[Step]
    summariser: str
    """`module:function`."""


class Plan(Outline):
    config: Config
    working_folder: Path
    """Where the user started the run, and where tasks run."""


class Job(BaseModel):
    """A step that is about to run."""

    plan_file: Path
    step: Step
    inputs: dict[str, Any]
    """The rule's named inputs, each a path or a list of paths."""


class Summary(BaseModel):
    """The closing table."""

    columns: list[str]
    rows: list[list[str]]
    notes: list[str] = []
    accepted: bool
    """False makes the run exit non-zero."""
