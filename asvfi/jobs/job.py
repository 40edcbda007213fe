"""What a rule's function is given, and what is done with its result."""

import json
import pkgutil
import time
from collections.abc import Callable, Mapping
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
from asvfi.jobs.plan import Plan
from asvfi.jobs.task import Task
from asvfi.parallel import World

_MOST_HELD, _MOST_HELD_BYTES = 4, 1e7
_held: dict[tuple[Path, Path], xr.Dataset] = {}
"""This worker's last small outputs for a case, by plan and path. Reading one takes as long as a small job."""
_left: dict[tuple[Path, Path], Any] = {}


@dataclass
class Job:
    """Under MPI every rank runs the function, and rank 0's result is written."""

    rule: str
    wildcards: dict[str, str]
    output: Path
    """The rule's first."""
    key: str
    plan_file: Path
    world: World
    progress: Callable[[str], None]
    """Show one line of live progress."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What is stamped on the output, if not the whole config."""
    _started: float = field(default_factory=time.perf_counter)
    _stages: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> Config:
        return _plan(self.plan_file).config

    @property
    def restart_key(self) -> str:
        return _plan(self.plan_file).step(self.rule, self.wildcards).restart_key

    def read(self, path: Path) -> xr.Dataset:
        """An input of the rule. Snakemake can be told to skip a job that is out of date, so its key is checked."""
        held = _held.get((self.plan_file, path))
        dataset = storage.read(path) if held is None else _copy(held)
        if dataset.attrs.get("key") not in _keys(self.plan_file):
            raise InputError(f"{path} was made with other settings. Run the command again, with all its rules.")
        self._stages |= stages_behind(dataset.attrs)
        return dataset

    def leave(self, value: Any) -> None:
        """Keep what the next job would otherwise compute again from this one's output, in case it comes here too."""
        _left.clear()
        _left[self.plan_file, self.output] = value

    def left_with(self, path: Path) -> Any:
        """What the job that wrote an input has left on all these ranks, or None. Every rank must call this."""
        value = _left.pop((self.plan_file, path), None)
        return None if self.world.sum(value is None) else value

    def restart(self, *inputs: xr.Dataset) -> storage.Restart:
        """The job's restart file, valid only for the step's `restart_key` and the values in `inputs`."""
        values = [{str(name): array_digest(np.asarray(item)) for name, item in one.variables.items()} for one in inputs]
        path = self.output.with_suffix(".restart.nc")
        return storage.Restart(path, digest(self.restart_key, values), read_only=self.world.rank > 0)

    def write(self, dataset: xr.Dataset, path: Path) -> None:
        """Stamp the dataset and write it from rank 0. Every rank must call this."""
        record = {
            "stage": self.rule,
            "seconds": time.perf_counter() - self._started,
            "ranks": self.world.size,
            "nodes": len(set(self.world.hosts())),
            "bytes_exchanged": self.world.bytes_exchanged,
        }
        if self.world.rank > 0:
            return
        if not self.plan_file.exists():
            raise InputError("a newer run has taken over this folder")
        settings = self.settings or self.config.model_dump(mode="json")
        stages = json.dumps(self._stages | {str(self.output.relative_to(self.config.folder)): record})
        stamps = {"config": json.dumps(settings), "seed": settings["seed"], "key": self.key, "stages": stages}
        storage.write(stamped := dataset.assign_attrs(record | stamps), path)
        if "case" in self.wildcards and stamped.nbytes <= _MOST_HELD_BYTES:
            _held[self.plan_file, path] = stamped
            for old in list(_held)[:-_MOST_HELD]:
                del _held[old]


def _copy(dataset: xr.Dataset) -> xr.Dataset:
    """In C order, as a file gives it: the last digits of a matrix product depend on the order."""
    return dataset.copy(
        data={name: np.array(item.data, order="C") for name, item in dataset.data_vars.variables.items()}
    )


def stages_behind(attributes: Mapping[Any, Any]) -> dict[str, dict[str, Any]]:
    """The stage, seconds, ranks, nodes and bytes exchanged of each job that led to a dataset, by the job's output."""
    return dict(json.loads(attributes["stages"]))


def finished(path: Path, key: str) -> xr.Dataset | None:
    """A job's output, or None if it is absent or from other settings."""
    return dataset if path.exists() and (dataset := storage.read(path)).attrs.get("key") == key else None


@cache
def _plan(path: Path) -> Plan:
    return Plan.model_validate_json(path.read_bytes())


@cache
def _keys(path: Path) -> set[str]:
    return {step.key for case in _plan(path).steps.values() for step in case.values()}


def perform(task: Task, world: World, progress: Callable[[str], None]) -> None:
    """On the task's ranks, call `function(job, **inputs)`, and write the dataset that it returns, if any."""
    with world.first(task.ranks) as own:
        if own is not None:
            job = Job(task.rule, task.wildcards, task.output, task.key, task.plan_file, own, progress)
            if (dataset := pkgutil.resolve_name(task.function)(job, **task.inputs)) is not None:
                job.write(dataset, task.output)
