"""The object behind the Snakefile. Snakemake decides which jobs run and when; a `Driver` hands each to a worker.

Until `start`, which Snakemake calls only when it is about to run jobs, nothing in the run's folder is written.
A Slurm job reads the Snakefile again on its node, and there finds the plan of the driver that submitted it.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from asvfi.config.reading import load
from asvfi.errors import InputError
from asvfi.jobs import display, folder
from asvfi.jobs.plan import WHOLE_RUN, Plan, Summary
from asvfi.jobs.resources import NAMES, Request
from asvfi.jobs.workers import JobError, Pool

_PLAN_VARIABLE = "ASVFI_PLAN"
_MOST_LISTED = 10


@contextmanager
def _exiting() -> Iterator[None]:
    """Snakemake would show an error with a traceback, and end with status 1."""
    try:
        yield
    except (InputError, JobError) as error:
        display.say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)


class Driver:
    launched: ClassVar["Driver | None"] = None
    """The one that `asvfi run` has made, before it has Snakemake read the Snakefile."""

    def __init__(self, plan: Plan, pool: Pool, plan_file: Path | None = None) -> None:
        self.plan, self.config, self._pool, self._plan_file = plan, plan.config, pool, plan_file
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
    def planned(cls, files: Sequence[Path], overrides: Mapping[str, Any], pool: Pool) -> "Driver":
        """Check the config and every case."""
        with _exiting():
            return cls(Plan.model_validate(pool.call("asvfi.jobs.plan:make", config=load(files, overrides))), pool)

    @classmethod
    def of(cls, workflow: Any) -> "Driver":
        settings = workflow.config_settings
        with _exiting():
            if not workflow.is_main_process:
                driver = cls._joined(Path(os.environ[_PLAN_VARIABLE]))
            elif workflow.overwrite_workdir:
                raise InputError("--directory is not supported: choose the folder with `results` and `name`")
            else:
                driver = cls.launched or cls.planned(settings.configfiles, settings.config, Pool(Path.cwd()))
        driver.workflow = workflow
        return driver

    @classmethod
    def _joined(cls, plan_file: Path) -> "Driver":
        if not plan_file.exists():
            raise InputError("a newer run has taken over this folder")

        def leave_when_superseded() -> None:
            while plan_file.exists():
                time.sleep(0.5)
            os._exit(1)  # Snakemake's own exit would delete outputs that now belong to the newer run.

        threading.Thread(target=leave_when_superseded, daemon=True).start()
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
            why = self._pool.call("asvfi.jobs.folder:why_outdated", folder=self.config.folder, outputs=found, key=key)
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

    def resources(self, rule: str) -> dict[str, Callable[..., Any]]:
        """For a rule's `resources`."""

        def resource(name: str, wildcards: Any, attempt: int) -> Any:
            request = self._request(rule, wildcards, attempt)
            return (request.here() if self._is_local else request.for_slurm()).get(name)

        return {name: partial(resource, name) for name in NAMES}

    def start(self) -> None:
        """For `onstart`: take the folder, and withdraw at once all that is out of date or about to become so."""
        if self.workflow.touch:
            return
        jobs, run = list(self.workflow.dag.needrun_jobs()), self.config.folder
        made = (path for job in jobs if job.rule.name not in ("solution", "accept") for path in job.output)
        outputs, logs = [*self._outdated, *self._paths(made)], self._paths(path for job in jobs for path in job.log)
        with _exiting():
            self._check_submission()
            found = self._pool.call("asvfi.jobs.folder:survey", folder=run, outputs=outputs, logs=logs)
            places = {Path(path): place and Path(place) for path, place in found.items()}
            self._plan_file = folder.take(self.plan, places)
        os.environ[_PLAN_VARIABLE] = str(self._plan_file)
        kept = [f"The earlier {path.relative_to(run)} is kept as {place}" for path, place in places.items() if place]
        if len(kept) > _MOST_LISTED:
            kept[_MOST_LISTED:] = [f"So are {len(kept) - _MOST_LISTED} more files, in the same folder."]
        for line in kept:
            display.say(line)

    def execute(
        self, function: str, wildcards: Any, input: Any, output: Any, params: Any, threads: int, log: Any
    ) -> None:
        """For a rule's `run`. `function` is `module:name`, and takes a `Job` and the rule's named inputs."""
        from snakemake.exceptions import WorkflowError

        if self._plan_file is None:
            raise WorkflowError("--no-hooks is not supported: the `onstart` hook takes the run's folder")
        rule, (first, *_), (log_file,) = function.partition(":")[2], self._paths(output), self._paths(log)
        request = self._request(rule, wildcards)
        ranks = threads if request.step.parallel and self._is_local and not request.cluster.ranks else request.ranks
        place = wildcards.get("group") or str(first.relative_to(self.config.folder)).rpartition("/")[0]
        label = f"{place} {rule}{f' on {ranks} ranks' * (ranks > 1)}".strip()
        inputs = {k: self._paths([v])[0] if isinstance(v, str) else self._paths(v) for k, v in input.items()}
        job = {"function": function, "wildcards": dict(wildcards), "inputs": inputs, "output": first, "key": params.key}
        self.failures.pop(first, None)
        try:
            with (
                log_file.open("w", buffering=1, encoding="utf-8") as lines,
                self._pool.worker(ranks, request.cluster.launcher, [function.partition(":")[0]]) as worker,
                self._board.job(label) as progress,
            ):
                worker.call("asvfi.jobs.job:perform", job | {"plan_file": self._plan_file}, lines, progress)
        except (InputError, JobError, OSError) as error:
            self.failures[first] = f"{label} failed: {error}\nIts log is {log_file}"
            raise WorkflowError(self.failures[first]) from None

    def summarise(self) -> Summary:
        """Show the closing table, of those results that were asked for."""
        module, rule = ("study_plan", "collect") if self.config.study else ("collect", "verdict")
        jobs = {job.wildcards.get("case", WHOLE_RUN): job for job in self.workflow.dag.jobs if job.rule.name == rule}
        results = {case: self._paths(jobs[case].output)[0] for case in self.plan.steps if case in jobs}
        summary = Summary(**self._pool.call(f"asvfi.jobs.{module}:summarise", plan=self.plan, results=results))
        display.show(summary)
        return summary

    def _check_submission(self) -> None:
        """The Slurm plugin puts paths and `--config` values in a shell command without escaping them."""
        settings = self.workflow.config_settings
        paths = [self.config.folder, self.plan.working_folder, self.workflow.main_snakefile, *settings.configfiles]
        unsafe = [text for text in map(str, paths) if set(text) & set("$`'\"\\")]
        unsafe += [text for text in settings.config_args if set(text) & set("$`\\")]
        if unsafe and not self._is_local:
            raise InputError(f"a Slurm job cannot be given {unsafe[0]}: remove its quotes, $, ` and \\.")

    @cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        """Gone when this process ends. It is in Snakemake's own folder, since Slurm's nodes must see it."""
        return TemporaryDirectory(prefix="outdated-", dir=self.workflow.persistence.path)

    @property
    def _is_local(self) -> bool:
        return bool(self.workflow.local_exec and not self.workflow.remote_exec)

    def _paths(self, files: Any) -> list[Path]:
        return [(self.workdir or self.plan.working_folder) / str(file) for file in files]

    def _request(self, rule: str, wildcards: Any, attempt: int = 1) -> Request:
        step, round = self.plan.step(rule, dict(wildcards)), int(wildcards.get("round", -1))
        cores = self.workflow.cores if self._is_local else None
        return Request(step, self.config.cluster, cores, round, attempt)
