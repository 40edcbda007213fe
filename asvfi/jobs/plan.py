"""What each job of a run depends on and costs, and how the run ended: plain data, for the driver and the workers."""

from pathlib import Path

from pydantic import BaseModel

from asvfi.config.schema import Config
from asvfi.errors import InputError
from asvfi.files import digest, source_digest

WHOLE_RUN = ""
"""In place of a case, for a rule that has none."""


class Step(BaseModel):
    """One rule's job for one case."""

    key: str
    """A hash of all that determines the outputs, earlier jobs' settings included. Each output carries it."""
    restart_key: str = ""
    """The same for the restart file, without limits that may be raised, such as an iteration cap."""
    parallel: bool = False
    """Whether the job can use more than one rank."""
    independent: bool = False
    """Whether its ranks never wait for each other, so that the time falls in proportion to their number."""
    seconds: list[float] = [0.0]
    """Estimated time on one core, in each round."""
    extra_seconds: float = 0.0
    """Time that the job may go on for beyond that. It counts in the time asked for, and not in the ranks."""
    memory_bytes: float = 0.0
    """Estimated memory of one rank alone, beyond the interpreter and its libraries."""
    function_bytes: float = 0.0
    """Memory that a user's function needs besides, on each rank."""


type Steps = dict[str, dict[str, Step]]
"""By case, and then by rule."""


class Plan(BaseModel):
    config: Config
    steps: Steps
    working_folder: Path
    """Where the user started the run, and where jobs run."""

    def step(self, rule: str, wildcards: dict[str, str]) -> Step:
        return self.steps[wildcards.get("case", WHOLE_RUN)][rule]


class Summary(BaseModel):
    """The closing table."""

    columns: list[str]
    rows: list[list[str]] = []
    notes: list[str] = []
    accepted: bool = True
    """False makes the run exit non-zero."""


def make(config: Config) -> Plan:
    """Check the input, and write nothing."""
    here = Path.cwd()  # Before the user's code runs, which may change it.
    if config.study:
        from asvfi.jobs.study_plan import steps
    else:
        from asvfi.jobs.model_plan import sized, steps

        config = sized(config)

    known = config.study.output_names if config.study else list(config.cases)
    if unknown := [name for name in config.report.show or [] if name not in known]:
        raise InputError(f"report.show: this run has no {unknown[0]}. Its names are like {', '.join(known[:3])}.")
    found = steps(config)
    drawn = ("collect", "effects", "simulate")
    shown = [step.key for case in found.values() for rule, step in case.items() if rule in drawn]
    page = Step(key=digest(shown, config.report.model_dump(), source_digest("report", "jobs/report.py")))
    found[WHOLE_RUN] |= {"figures": page, "report": page}
    return Plan(config=config, steps=found, working_folder=here)
