"""What a task is given, and what is done with its result."""

import json
import pkgutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from asvfi import storage
from asvfi.config.schema import Config
from asvfi.errors import InputError
from asvfi.files import array_digest, digest
from asvfi.parallel import World
from asvfi.stages.plan import Job, Plan, Step


@dataclass
class Context:
    """One job as its task sees it. Under MPI every rank runs the task, and rank 0's result is written."""

    job: Job
    config: Config
    world: World
    progress: Callable[[str], None]
    """Show one line of live progress."""
    settings: dict[str, Any]
    """The resolved config that is stamped on the output. A task may narrow it to its own case."""
    _started: float = field(default_factory=time.perf_counter)
    _stages: dict[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> Path:
        return self.config.folder / self.job.step.output

    def read(self, name: str) -> xr.Dataset:
        """The rule's input of that name. Its key is checked, since Snakemake trusts a file whose record is lost."""
        path = self.job.inputs[name]
        dataset = storage.read(self.config.folder / path)
        if any(
            step.output == path and step.key != dataset.attrs["key"] for step in read_plan(self.job.plan_file).steps
        ):
            (self.config.folder / path).unlink(missing_ok=True)
            raise InputError(f"{path} was made with other settings, and has been removed. Run the command again.")
        self._stages |= stages_behind(dataset)
        return dataset

    def restart(self, *inputs: xr.Dataset) -> storage.Restart:
        """The job's restart file, valid only for the step's `restart_key` and the values in `inputs`."""
        values = [{str(name): array_digest(np.asarray(item)) for name, item in one.variables.items()} for one in inputs]
        return storage.Restart(
            self.output.with_suffix(".restart.nc"),
            digest(self.job.step.restart_key, values),
            read_only=self.world.rank > 0,
        )

    def write(self, dataset: xr.Dataset, path: Path) -> None:
        """Stamp the dataset and write it from rank 0. Every rank must call this."""
        record = {
            "stage": self.job.step.rule,
            "seconds": time.perf_counter() - self._started,
            "ranks": self.world.size,
            "nodes": len(set(self.world.hosts())),
            "bytes_exchanged": self.world.bytes_exchanged,
        }
        if self.world.rank > 0:
            return
        if not self.job.plan_file.exists():
            raise InputError("a newer run has taken over this folder")
        stamped = dataset.assign_attrs(
            record,
            config=json.dumps(self.settings),
            seed=self.settings["seed"],
            key=self.job.step.key,
            stages=json.dumps(self._stages | {self.job.step.output: record}),
        )
        storage.write(stamped, path)


def stages_behind(dataset: xr.Dataset) -> dict[str, dict[str, Any]]:
    """The stage, seconds, ranks, nodes and bytes exchanged of each job that led to a dataset, by the job's output."""
    return dict(json.loads(dataset.attrs["stages"]))


def finished(plan: Plan, step: Step) -> xr.Dataset | None:
    """The step's output, or None if it is absent, damaged or from other settings."""
    path = plan.config.folder / step.output
    dataset = storage.read(path) if storage.is_whole(path) else None
    return dataset if dataset is not None and dataset.attrs["key"] == step.key else None


@cache
def read_plan(path: Path) -> Plan:
    return Plan.model_validate_json(path.read_bytes())


def perform(request: dict[str, Any], world: World, progress: Callable[[str], None]) -> None:
    """Run one job. A task that returns None has written its own output, as for a page."""
    job = Job.model_validate(request)
    task = pkgutil.resolve_name(job.step.task)
    config = read_plan(job.plan_file).config
    context = Context(job, config, world, progress, settings=config.model_dump(mode="json"))
    if (dataset := task(context)) is not None:
        context.write(dataset, context.output)
