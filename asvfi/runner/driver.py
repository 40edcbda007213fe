"""The object behind the Snakefile. Snakemake decides which jobs run and when; a `Driver` runs each one.

The rules use `run:` in threads (see the default profile), so that a job can go to a worker that is already warm.
A Slurm job reads the Snakefile again on its node, and there finds the plan of the driver that submitted it.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from asvfi.config.reading import load
from asvfi.errors import InputError
from asvfi.runner import display, folder, resources
from asvfi.runner.workers import JobError, Pool, Worker, launcher
from asvfi.stages.plan import Job, Plan, Step, Summary

_PLAN_VARIABLE = "ASVFI_PLAN"
_BOOKENDS = "asvfi.stages.bookends"


def _report_where_started(workflow: Any) -> None:
    """Snakemake would write `--report` inside the run's folder, and by default on top of the run's own report.html."""
    create, started_in = workflow.create_report, Path.cwd()

    def create_report(report_settings: Any, **others: Any) -> None:
        if getattr(report_settings, "path", None):  # Not every report plugin writes a file.
            report_settings.path = started_in / report_settings.path
        create(report_settings=report_settings, **others)

    workflow.create_report = create_report


class Driver:
    requested: ClassVar[tuple[Path, Pool] | None] = None
    """Set by `asvfi run`: its config file, and a pool that has been warming up while Snakemake was imported."""
    current: ClassVar["Driver | None"] = None

    origin = str(folder.ORIGIN)

    def __init__(self, workflow: Any, plan_file: Path, pool: Pool | None = None) -> None:
        self._workflow = workflow
        self._plan_file = plan_file
        self.plan = Plan.model_validate_json(plan_file.read_bytes())
        self.config = self.plan.config
        self._pool = pool
        self._steps = {(step.rule, frozenset(step.wildcards.items())): step for step in self.plan.steps}
        self._board = display.Board()
        self.failures: dict[str, str] = {}
        """The message of each job whose last attempt failed, by its output."""

    @classmethod
    def attach(cls, workflow: Any) -> "Driver":
        """Check the config and take the run's folder, before Snakemake builds its graph."""
        try:
            cls.current = cls._begin(workflow) if workflow.is_main_process else cls._join(workflow)
        except (InputError, JobError) as error:
            display.say(f"Error: {error}", "red")
            sys.exit(2 if isinstance(error, InputError) else 1)
        return cls.current

    @classmethod
    def _begin(cls, workflow: Any) -> "Driver":
        if workflow.overwrite_workdir:
            raise InputError("--directory is not supported: choose the folder with `results` and `name` in the config")
        _report_where_started(workflow)
        files, pool = ([cls.requested[0]], cls.requested[1]) if cls.requested else ([], Pool(Path.cwd()))
        config = load([*files, *workflow.config_settings.configfiles], workflow.config_settings.config)
        plan = Plan.model_validate(pool.call(f"{_BOOKENDS}:prepare", config.model_dump(mode="json")))
        plan_file = folder.take(plan)
        os.environ[_PLAN_VARIABLE] = str(plan_file)
        for output in pool.call(f"{_BOOKENDS}:discard_damaged", str(plan_file)):
            display.say(f"{output}, or a file published with it, is damaged or missing, and will be made again.")
        return cls(workflow, plan_file, pool)

    @classmethod
    def _join(cls, workflow: Any) -> "Driver":
        plan_file = Path(os.environ[_PLAN_VARIABLE])
        if not plan_file.exists():
            raise InputError("a newer run has taken over this folder")

        def leave_when_superseded() -> None:
            while plan_file.exists():
                time.sleep(0.5)
            os._exit(1)  # Snakemake's own exit would delete outputs that now belong to the newer run.

        threading.Thread(target=leave_when_superseded, daemon=True).start()
        return cls(workflow, plan_file)

    @property
    def outputs(self) -> list[str]:
        return [step.output for step in self.plan.steps]

    @property
    def is_executing(self) -> bool:
        """False when Snakemake was asked only to list, draw or report."""
        return self._workflow.executor_plugin is not None and not self._workflow.dryrun

    def check_submission(self) -> None:
        """For `onstart`. The Slurm plugin puts paths and `--config` values in a shell command without escaping them."""
        if self._is_local:
            return
        settings = self._workflow.config_settings
        paths = [self.config.folder, self._workflow.main_snakefile, *settings.configfiles]
        unsafe = [text for text in map(str, paths) if set(text) & set("$`'\"\\")]
        unsafe += [text for text in settings.config_args if set(text) & set("$`\\")]
        if unsafe:
            display.say(f"Error: a Slurm job cannot be given {unsafe[0]}: remove its quotes, $, ` and \\.", "red")
            sys.exit(2)

    def key(self, rule: str) -> Callable[[Any], str]:
        """For a rule's `params`."""
        return lambda wildcards: self._step(rule, wildcards).key

    def threads(self, rule: str) -> Callable[[Any], int]:
        """For a rule's `threads`. On Slurm a rank is a task with one core."""
        return lambda wildcards: self._ranks(self._step(rule, wildcards)) if self._is_local else 1

    def resources(self, rule: str) -> dict[str, Callable[..., Any]]:
        """For a rule's `resources`."""

        def resource(name: str, wildcards: Any, attempt: int) -> Any:
            step = self._step(rule, wildcards)
            request = resources.Request(step, self.config.cluster, self._ranks(step), attempt)
            return (request.here() if self._is_local else request.for_slurm()).get(name)

        return {name: partial(resource, name) for name in resources.NAMES}

    def execute(self, rule: str, wildcards: Any, inputs: Any, log: Any) -> None:
        """For a rule's `run`."""
        from snakemake.exceptions import WorkflowError

        step = self._step(rule, wildcards)
        for path in step.withdraws:
            folder.withdraw(self.config.folder / path)
        job = Job(plan_file=self._plan_file, step=step, inputs=dict(inputs.items()))
        ranks = self._ranks(step)
        label = f"{step.wildcards.get('group') or step.output.rpartition('/')[0]} {rule}".strip()
        label += f" on {ranks} ranks" if ranks > 1 else ""
        log_file = self.config.folder / log[0]
        self.failures.pop(step.output, None)
        try:
            with (
                log_file.open("w", buffering=1, encoding="utf-8") as lines,
                self._worker(step, ranks) as worker,
                self._board.job(label) as progress,
            ):
                worker.call("asvfi.stages.context:perform", job.model_dump(mode="json"), lines, progress)
        except (InputError, JobError, OSError) as error:
            self.failures[step.output] = f"{label} failed: {error}\nIts log is {log_file}"
            raise WorkflowError(self.failures[step.output]) from None

    def summarise(self) -> Summary:
        """Show the closing table."""
        summary = Summary.model_validate(self._workers.call(f"{_BOOKENDS}:summarise", str(self._plan_file)))
        display.show(summary)
        return summary

    @cached_property
    def _workers(self) -> Pool:
        return self._pool or Pool(self.plan.working_folder)

    @contextmanager
    def _worker(self, step: Step, ranks: int) -> Iterator[Worker]:
        if ranks == 1:
            with self._workers.worker() as worker:
                yield worker
            return
        kept = self._worlds.pop(ranks, None)
        if kept is None or not kept.alive:
            launch, modules = launcher(self.config.cluster.launcher), [step.task.partition(":")[0]]
            # Under Slurm, idle ranks would hold on to their share of the allocation.
            kept = Worker(self.plan.working_folder, modules, ranks, launch, stay="SLURM_JOB_ID" not in os.environ)
        yield kept
        if not kept.stays:
            kept.close(patience=30)
        elif self._worlds.setdefault(ranks, kept) is not kept:
            kept.close(patience=0)

    @cached_property
    def _worlds(self) -> dict[int, Worker]:
        """An idle MPI world of each size, kept for the next job."""
        return {}

    @property
    def _is_local(self) -> bool:
        return bool(self._workflow.local_exec and not self._workflow.remote_exec)

    def _ranks(self, step: Step) -> int:
        return resources.ranks(step, self.config.cluster, self._workflow.cores if self._is_local else None)

    def _step(self, rule: str, wildcards: Mapping[str, str]) -> Step:
        return self._steps[rule, frozenset(wildcards.items())]
