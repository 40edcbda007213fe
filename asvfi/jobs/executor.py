"""Snakemake's Slurm executor, with batches of jobs in place of single ones.

The plugin still words the `sbatch` command, so its options and resources apply. Snakemake still asks for each job in
its turn, and is told the outcome of a task that was submitted along with an earlier one. A failure withdraws the tasks
that follow from it, so that Snakemake's retry submits them again.
"""

import asyncio
import os
import shlex
import sys
import threading
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm as plugin  # type: ignore[import-untyped]
from snakemake.iocontainers import ResourceList
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo  # type: ignore[import-untyped]
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry  # type: ignore[import-untyped]

from asvfi.errors import InputError
from asvfi.jobs import display, packing, slurm
from asvfi.jobs.batch import Batch, Outcome, outcomes
from asvfi.jobs.packing import Stage
lazy from asvfi.jobs.driver import Driver

_SECONDS_BETWEEN_LOOKS = 0.25
_MOST_NAMED = 3
_LOGS = "asvfi_batches"
"""The plugin deletes every old *.log below its folder, and --slurm-logdir may name one that holds the user's own."""
_CLUSTER_KEYS = ("cluster", "clusters", "slurm_cluster")


@dataclass
class _Submission:
    """A batch, with the attributes that the plugin reads from a job."""

    file: Path
    outputs: list[Path]
    resources: Any
    info: Any = None
    refusal: str = ""
    jobid: str = ""
    name: str = "batch"
    threads: int = 1
    wildcards: list[str] = field(default_factory=list)

    @property
    def rule(self) -> _Submission:
        return self

    def is_group(self) -> bool:
        return False


class Executor(plugin.Executor):
    _driver: Driver

    @classmethod
    def serve(cls, driver: Driver) -> None:
        """Take the plugin's place, so that `--executor slurm` means this class, from whichever profile it comes."""
        cls._driver, ExecutorPluginRegistry().get_plugin("slurm").executor = driver, cls

    def __init__(self, workflow: Any, logger: Any) -> None:
        self._guard, self._checked_at = threading.RLock(), time.monotonic()
        self._site = {name: value for name, value in os.environ.items() if name.startswith("SLURM_CONF")}
        self._chains: list[list[Stage]] = []
        self._submissions: list[_Submission] = []
        self._planned: dict[Path, tuple[Any, Stage]] = {}
        """Snakemake's job and the stage, by output, until Snakemake has been told how it ended."""
        self._ended: dict[Path, Outcome] = {}
        self._asked: set[Path] = set()
        workflow.executor_settings.pass_command_as_script = True  # The plugin's `--wrap` would expand $ and ` in it.
        super().__init__(workflow, logger)

    def __post_init__(self) -> None:
        os.environ.update(self._site)  # Started inside a job, the plugin has just dropped every SLURM_ variable.
        super().__post_init__()
        self.slurm_logdir: Path = self.slurm_logdir / _LOGS
        with display.exiting():
            if set(str(self.slurm_logdir)) & set("%\\"):
                raise InputError(f"Slurm would misread the % or \\ in {self.slurm_logdir}: set --slurm-logdir.")

    def run_jobs(self, jobs: list[Any]) -> None:
        with self._guard:
            for job in [*jobs, *self.dag.ready_jobs]:
                if not job.is_local and self._driver.output_of(job) not in self._planned:
                    self._plan_chain(job)
            for job in jobs:
                self.run_job_pre(job)
                self._asked.add(self._driver.output_of(job))
            self._report()

    def _plan_chain(self, first: Any) -> None:
        """The job, and those that need nothing more than the chain's earlier ones."""
        jobs, chain = [first], [self._driver.stage(first, first.attempt)]
        for job in jobs:
            for follower in self.dag.depending[job]:
                needs = (one for one in self.dag.dependencies[follower] if not self.dag.noneedrun_finished(one))
                if follower.is_local or follower in jobs or not self.dag.needrun(follower) or set(needs) - set(jobs):
                    continue
                if packing.may_follow(chain, stage := self._driver.stage(follower, first.attempt)):
                    jobs.append(follower)
                    chain.append(stage)
        self._planned |= {stage.task.output: (job, stage) for job, stage in zip(jobs, chain, strict=True)}
        self._chains.append(chain)

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        """The plugin's thread calls this again and again. It knows of no job, so there is none to hand back."""
        with self._guard:
            self._look()
            while self._chains and len(self._submissions) < self.workflow.nodes:
                stages, self._chains = packing.pack(self._chains)
                self._submit(stages)
            self._report()
        for job in active_jobs:
            yield job

    async def sleep(self) -> None:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    def _submit(self, stages: list[Stage]) -> None:
        tasks, plan = [stage.task for stage in stages], self._driver.plan
        file = tasks[0].plan_file.with_name(f"plan-{uuid.uuid4().hex}.batch")
        new = _Submission(
            file, [task.output for task in tasks], ResourceList(fromdict=packing.resources(stages, slurm.Limits()))
        )
        clusters = [f"--clusters={name}" for key in _CLUSTER_KEYS if (name := new.resources.get(key))]
        limits = slurm.limits(*shlex.split(self.get_partition_arg(new)), *clusters)
        new.resources = ResourceList(fromdict=packing.resources(stages, limits))
        names = list(dict.fromkeys(task.wildcards.get("case", task.place) for task in tasks))
        new.jobid = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (
            len(names) > _MOST_NAMED
        )
        Batch(tasks=tasks, working_folder=plan.working_folder, launcher=plan.config.cluster.launcher).save(file)
        self.run_job(new)
        if new.info is None:
            self._fail(new, new.refusal)
        else:
            self._submissions.append(new)

    def format_job_exec(self, job: _Submission) -> str:
        return shlex.join(["exec", sys.executable, "-P", "-m", "asvfi.jobs.batch", str(job.file)])

    def get_account_arg(self, job: _Submission) -> Any:
        """`sbatch` checks the account. The plugin's own check fails on a cluster without accounting."""
        account = job.resources.get("slurm_account")
        yield f" -A {shlex.quote(str(account))}" if account else ""

    def report_job_submission(self, job_info: Any, register_job: bool = True) -> None:
        job_info.job.info = job_info

    def report_job_error(self, job_info: Any, msg: str = "", **_: Any) -> None:
        job_info.job.refusal = msg.partition("\n    sbatch call")[0]

    def _look(self) -> None:
        """Slurm is asked first, so that all outcomes of a job that has ended are there to read."""
        statuses, interval = None, self.workflow.remote_execution_settings.seconds_between_status_checks
        if self._submissions and time.monotonic() - self._checked_at >= interval:
            statuses = slurm.statuses(self.run_uuid, ["--clusters=all"] * bool(self._submitted_job_clusters))
            self._checked_at = time.monotonic()
        for submission in self._submissions:
            for outcome in outcomes(submission.file):
                self._end(submission, outcome)
            if statuses is None or not submission.outputs:
                continue
            job, log = f"Slurm job {submission.info.external_jobid}", submission.info.aux["slurm_logfile"]
            if (status := statuses.get(submission.info.external_jobid)) is None or status.has_ended:
                self._fail(submission, f"{job} {f'ended as {status.state}' if status else 'is gone'}. Its log is {log}")
            elif status.cannot_start:
                self.cancel_jobs([submission.info])
                remedy = "Change cluster.partition or cluster.ranks, or use --set-resources."
                self._fail(submission, f"{job} asks for more than the site allows ({status.reason}). {remedy}")
            elif status.is_held:
                self.cancel_jobs([submission.info])
                self._fail(submission, f"{job} could not be started ({status.reason}).")
        self._submissions = [submission for submission in self._submissions if submission.outputs]

    def _fail(self, submission: _Submission, reason: str) -> None:
        while submission.outputs:
            task = self._planned[submission.outputs[0]][1].task
            self._end(submission, Outcome(output=task.output, failure=f"{task.label} failed: {reason}"))

    def _end(self, submission: _Submission, outcome: Outcome) -> None:
        if outcome.output not in submission.outputs:
            return
        submission.outputs.remove(outcome.output)
        self._ended[outcome.output] = outcome
        lost = [self._planned[outcome.output][0]] * (outcome.failure is not None)
        for job in lost:
            for follower in self.dag.depending[job]:
                if not follower.is_local and (output := self._driver.output_of(follower)) in submission.outputs:
                    submission.outputs.remove(output)
                    lost.append(self._planned.pop(output)[0])

    def _report(self) -> None:
        for output in self._asked & self._ended.keys():
            self._asked.remove(output)
            (job, stage), outcome = self._planned.pop(output), self._ended.pop(output)
            if outcome.failure is None:
                self._driver.failures.pop(output, None)
                display.say(f"{stage.task.label}: done in {outcome.seconds:.1f} s")
                self.report_job_success(SubmittedJobInfo(job))
            else:
                self._driver.failures[output] = outcome.failure
                display.say(outcome.failure, "red")
                self.workflow.scheduler.error_callback(job)

    def handle_job_success(self, job: Any) -> None:
        """The outputs are visible here by now, so the rule's `run` can go on to whatever follows its task."""
        self._driver.run_rule(job, lambda task: None)

    def shutdown(self) -> None:
        """However the run ends, by an interrupt or by a failure without `--keep-going`, it leaves no job behind."""
        with self._guard:
            submitted, self._submissions, self._chains = self._submissions, [], []
        self.cancel_jobs([submission.info for submission in submitted])
        super().shutdown()
