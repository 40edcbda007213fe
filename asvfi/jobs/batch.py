"""What one Slurm job does: `python -m asvfi.jobs.batch FILE` performs the file's tasks in turn, on one MPI world.

It notes how each task ended in a file beside that one. So the driver needs no word from Slurm about finished work, and
a job that Slurm requeues goes on where it was.
"""

import sys
import time
from pathlib import Path

from pydantic import BaseModel

from asvfi.jobs import display, folder
from asvfi.jobs.task import Task
from asvfi.jobs.workers import SECONDS_TO_LEAVE, JobError, Worker, launcher


class Outcome(BaseModel):
    output: Path
    seconds: float = 0.0
    failure: str | None = None


class Batch(BaseModel):
    tasks: list[Task]
    """Each comes after those that make its inputs."""
    working_folder: Path
    launcher: str | None

    def save(self, file: Path) -> None:
        file.write_text(self.model_dump_json(), encoding="utf-8")
        _outcome_file(file).touch()  # NFS would remember for a while that it was missing.


def _outcome_file(file: Path) -> Path:
    return file.with_suffix(".outcomes")


def outcomes(file: Path) -> list[Outcome]:
    """Of the batch's tasks that have ended. A line counts once it is whole."""
    return [Outcome.model_validate_json(line) for line in _outcome_file(file).read_bytes().split(b"\n")[:-1]]


def run(file: Path) -> bool:
    """Perform each task that has no outcome yet, and whose inputs were made. Returns whether all succeeded."""
    batch, board = Batch.model_validate_json(file.read_bytes()), display.Board()
    folder.leave_when_superseded(batch.tasks[0].plan_file)
    unmade = {task.output for task in batch.tasks}
    ended = {outcome.output: outcome for outcome in outcomes(file)}
    ranks, started = max(task.ranks for task in batch.tasks), list[Worker]()

    modules = sorted({task.module for task in batch.tasks})

    def worker() -> Worker:
        if not started or not started[-1].alive:
            started.append(Worker(batch.working_folder, modules, ranks, launcher(batch.launcher, alone=True)))
        return started[-1]

    for task in batch.tasks:
        needed = (path for paths in task.inputs.values() for path in (paths if isinstance(paths, list) else [paths]))
        if not unmade.isdisjoint(needed):
            continue
        if (outcome := ended.get(task.output)) is None:
            outcome, began = Outcome(output=task.output), time.monotonic()
            try:
                with board.job(task.label) as progress:
                    task.perform(worker, progress)
            except JobError as error:
                outcome.failure = str(error)
            outcome.seconds = time.monotonic() - began
            with _outcome_file(file).open("a", encoding="utf-8") as lines:
                lines.write(f"{outcome.model_dump_json()}\n")
        if outcome.failure is None:
            unmade.remove(task.output)
    for one in started:
        one.close(SECONDS_TO_LEAVE)
    return not unmade


if __name__ == "__main__":
    if not (given := Path(sys.argv[1])).exists():
        sys.exit("A newer run has taken over this folder.")
    sys.exit(not run(given))
