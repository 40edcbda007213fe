"""The object behind the Snakefile. Snakemake decides which jobs run and when; a `Driver` hands each to a worker.

Until `start`, which Snakemake calls only when it is about to run jobs, nothing in the run's folder is written.
Under Slurm, `executor` submits the jobs instead. A job that Snakemake runs in a process of its own reads the Snakefile
again, and there finds the plan of the driver that started it.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

lazy from snakemake.exceptions import WorkflowError

from asvfi import machine
from asvfi.config.reading import load
from asvfi.errors import InputError
from asvfi.jobs import display, folder
from asvfi.jobs.packing import Stage
from asvfi.jobs.plan import WHOLE_RUN, Plan, Summary
from asvfi.jobs.resources import SUBMITTED, Request, of_cluster
from asvfi.jobs.task import Task
from asvfi.jobs.termination import interrupt_on_sigterm
from asvfi.jobs.workers import JobError, Pool
lazy from asvfi.jobs.executor import Executor

_PLAN_VARIABLE = "ASVFI_PLAN"
_MOST_LISTED = 10
_instead: ContextVar[Callable[[Task], None] | None] = ContextVar("instead", default=None)
"""What `execute` does with its task, where Slurm performs it."""


class _Described(Exception):
    """Leaves a rule's `run` with its task, before the lines that need the task done."""


def _describe(task: Task) -> None:
    raise _Described(task)


class Driver:
    launched: ClassVar[Driver | None] = None
    """The one that `asvfi run` has made, before it has Snakemake read the Snakefile."""

    def __init__(self, plan: Plan, pool: Pool, plan_file: Path | None = None) -> None:
        self.plan, self.config, self.pool, self._plan_file = plan, plan.config, pool, plan_file
        self.workflow: Any = None
        self.failures: dict[Path, str] = {}
        """The message of each job whose last attempt failed, by its output."""
        self._outdated: list[Path] = []
        self._board = display.Board()
        here, run = plan.working_folder, plan.config.folder
        self.prefix = run.relative_to(here) if here in run.parents else run
        """The run's folder as the rules spell it."""
        self.workdir = None
        """Set if Snakemake cannot work from here: it keeps records where it works, and expands {x} and <x> in paths."""
        if set(str(self.prefix)) & set("{}<>") or not os.access(here, os.W_OK):
            self.workdir, self.prefix = run.parent, Path(run.name)

    @classmethod
    def planned(cls, files: Sequence[Path], overrides: Mapping[str, Any], pool: Pool, submits: bool) -> Driver:
        """Check the config and every case. A login node's limit for one user does not bind a run that `submits`."""
        with display.exiting():
            config = load(files, overrides)
            if submits and not config.cluster.memory_gb:
                cluster = config.cluster.model_copy(update={"memory_gb": machine.installed_bytes() / 1e9})
                config = config.model_copy(update={"cluster": cluster})
            return cls(Plan.model_validate(pool.call("asvfi.jobs.plan:make", config=config)), pool)

    @classmethod
    def of(cls, workflow: Any) -> Driver:
        settings = workflow.config_settings
        with display.exiting():
            if not workflow.is_main_process:
                driver = cls._joined(Path(os.environ[_PLAN_VARIABLE]))
            elif workflow.overwrite_workdir:
                raise InputError("--directory is not supported: choose the folder with `results` and `name`")
            else:
                submits = workflow.resource_settings.nodes is not None and not workflow.resource_settings.cores
                driver = cls.launched or cls.planned(settings.configfiles, settings.config, Pool(Path.cwd()), submits)
        driver.workflow = workflow
        Executor.serve(driver)
        return driver

    @classmethod
    def _joined(cls, plan_file: Path) -> Driver:
        if not plan_file.exists():
            raise InputError("a newer run has taken over this folder")
        folder.leave_when_superseded(plan_file)  # Snakemake's own exit would delete the newer run's outputs.
        plan = Plan.model_validate_json(plan_file.read_bytes())
        return cls(plan, Pool(plan.working_folder), plan_file)

    def key(self, rule: str) -> Callable[[Any], str]:
        """For a rule's `params`."""
        return lambda wildcards: self.plan.step(rule, dict(wildcards)).key

    def outdated(self, rule: str) -> Callable[[Any], list[str]]:
        """For a rule's `input`: a newer, empty file if an output lacks the job's key, so that the job runs again.

        Snakemake's records of `params` cannot tell this. It trusts a file whose record is lost, or that is damaged.
        """

        def newer_file(wildcards: Any) -> list[str]:
            outputs = self._paths(self.workflow.get_rule(rule).expand_output(dict(wildcards))[0])
            if not (found := list(filter(Path.exists, outputs))) or not self.workflow.is_main_process:
                return []
            key = self.key(rule)(wildcards)
            why = self.pool.call("asvfi.jobs.folder:why_outdated", folder=self.config.folder, outputs=found, key=key)
            if why is None:
                return []
            self._outdated += outputs
            file = Path(self._scratch.name, f"{len(self._outdated)} {found[0].name} {why}")
            file.touch()
            os.utime(file, (found[0].stat().st_mtime + 1,) * 2)
            return [os.path.relpath(file)]

        return newer_file

    def threads(self, rule: str) -> Callable[[Any], int]:
        """For a rule's `threads`. On Slurm a rank is a task with one core."""
        return lambda wildcards: self._request(rule, wildcards).ranks if self._is_local else 1

    def resources(self, rule: str) -> dict[str, Any]:
        """For a rule's `resources`."""

        def resource(name: str, wildcards: Any, attempt: int, threads: int) -> Any:
            request = self._request(rule, wildcards, attempt, threads)
            return (request.here() if self._is_local else request.for_slurm()).get(name)

        # Each function costs a small job time, and only a run with `--jobs` can submit.
        names = ["memory_percent", *(SUBMITTED if self.workflow.resource_settings.nodes else [])]
        return {name: partial(resource, name) for name in names} | of_cluster(self.config.cluster)

    def start(self) -> None:
        """For `onstart`: take the folder, and withdraw at once all that is out of date or about to become so."""
        if self.workflow.touch:
            return
        jobs, run = list(self.workflow.dag.needrun_jobs()), self.config.folder
        made = (path for job in jobs if job.rule.name not in ("solution", "accept") for path in job.output)
        outputs, logs = [*self._outdated, *self._paths(made)], self._paths(path for job in jobs for path in job.log)
        with display.exiting():
            found = self.pool.call("asvfi.jobs.folder:survey", folder=run, outputs=outputs, logs=logs)
            places = {Path(path): place and Path(place) for path, place in found.items()}
            self._plan_file = folder.take(self.plan, places)
        os.environ[_PLAN_VARIABLE] = str(self._plan_file)
        interrupt_on_sigterm(self.pool.stop)
        self.workflow.scheduler.job_rate_limiter = None  # Its timers schedule five times over, and guard no queue here.
        threaded = self.workflow.resource_settings.overwrite_threads.keys() & {job.rule.name for job in jobs}
        for rule in threaded - {rule for case in self.plan.steps.values() for rule in case if case[rule].parallel}:
            display.say(f"--set-threads cannot speed up {rule}, which runs on one core.", "yellow")
        kept = [f"The earlier {path.relative_to(run)} is kept as {place}" for path, place in places.items() if place]
        if len(kept) > _MOST_LISTED:
            kept[_MOST_LISTED:] = [f"So are {len(kept) - _MOST_LISTED} more files, in the same folder."]
        for line in kept:
            display.say(line)

    def execute(
        self, function: str, wildcards: Any, input: Any, output: Any, params: Any, threads: int, log: Any
    ) -> None:
        """For a rule's `run`. `function` is `module:name`, and takes a `Job` and the rule's named inputs."""
        if self._plan_file is None:
            raise WorkflowError("--no-hooks is not supported: the `onstart` hook takes the run's folder")
        (first, *_), (log_file,) = self._paths(output), self._paths(log)
        task = Task(
            function=function,
            wildcards=dict(wildcards),
            inputs={k: self._paths([v])[0] if isinstance(v, str) else self._paths(v) for k, v in input.items()},
            output=first,
            key=params.key,
            ranks=self._request(function.partition(":")[2], wildcards, threads=threads).ranks,
            plan_file=self._plan_file,
            log=log_file,
            place=wildcards.get("group") or str(first.relative_to(self.config.folder)).rpartition("/")[0],
        )
        if instead := _instead.get():
            return instead(task)
        self.failures.pop(first, None)
        worker = self.pool.worker(task.ranks, self.config.cluster.launcher, [task.module], wildcards.get("case"))
        try:
            with self._board.job(task.label) as progress, ExitStack() as taken:
                task.perform(lambda: taken.enter_context(worker), progress)
        except JobError as error:
            self.failures[first] = str(error)
            raise WorkflowError(self.failures[first]) from None

    def stage(self, job: Any, attempt: int) -> Stage:
        """One of Snakemake's jobs, to be submitted. Only the rule's `run` knows its function, so that is called."""
        try:
            self.run_rule(job, _describe)
        except _Described as described:
            (task,) = described.args
        resources = job.rule.expand_resources(job.wildcards_dict, job.input, attempt)
        request = self._request(job.rule.name, job.wildcards, attempt, job.threads)
        return Stage(task, request, {name: value for name, value in resources.items() if value != "<TBD>"})

    def run_rule(self, job: Any, instead: Callable[[Task], None]) -> None:
        """Call the `run` of a job's rule, with `instead` in place of performing its task."""
        known = {name: getattr(job, name) for name in ("wildcards", "input", "output", "params", "threads", "log")}
        token = _instead.set(instead)
        try:
            job.rule.run_func(**dict.fromkeys(inspect.signature(job.rule.run_func).parameters) | known)
        finally:
            _instead.reset(token)

    def output_of(self, job: Any) -> Path:
        return self._paths(job.output)[0]

    def summarise(self) -> Summary:
        """Show the closing table, of those results that were asked for."""
        module, rule = ("study_plan", "collect") if self.config.study else ("collect", "verdict")
        jobs = {job.wildcards.get("case", WHOLE_RUN): job for job in self.workflow.dag.jobs if job.rule.name == rule}
        results = {case: self.output_of(jobs[case]) for case in self.plan.steps if case in jobs}
        summary = Summary(**self.pool.call(f"asvfi.jobs.{module}:summarise", plan=self.plan, results=results))
        display.show(summary)
        return summary

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        """Gone when this process ends. It is in Snakemake's own folder, where the rules can name it."""
        return TemporaryDirectory(prefix="outdated-", dir=self.workflow.persistence.path)

    @property
    def _is_local(self) -> bool:
        workflow = self.workflow  # A dry run counts as local, but should show what it would ask of Slurm.
        return bool(workflow.local_exec and not workflow.remote_exec and not (workflow.dryrun and workflow.nodes))

    def _paths(self, files: Any) -> list[Path]:
        return [(self.workdir or self.plan.working_folder) / str(file) for file in files]

    def _request(self, rule: str, wildcards: Any, attempt: int = 1, threads: int | None = None) -> Request:
        """`threads` are the job's, after `--set-threads`, `--max-threads` and `--cores`."""
        step, round = self.plan.step(rule, dict(wildcards)), int(wildcards.get("round", -1))
        settings, cores = self.workflow.resource_settings, self.workflow.cores if self._is_local else None
        overridden = settings.overwrite_resources.get(rule, {})
        given = {name: None if one.is_evaluable() else one.value for name, one in overridden.items()}
        if threads and (rule in settings.overwrite_threads or (cores and not self.config.cluster.ranks)):
            given.setdefault("tasks", threads)
        return Request(step, self.config.cluster, cores, round, attempt, given)
