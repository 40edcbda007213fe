"""`asvfi doctor`: start ranks exactly as a job would, and see whether they make one world."""

import shlex
import threading
from collections import Counter
from pathlib import Path
from typing import Any

import click

from asvfi.errors import InputError
from asvfi.jobs.workers import JobError, Worker, launcher
from asvfi.parallel import World, library

_PATIENCE = 30.0


def probe(world: World) -> dict[str, Any]:
    """Runs on every rank."""
    return {"library": library(), "hosts": world.hosts(), "counted": int(world.sum(1))}


def _give_up(worker: Worker) -> None:
    click.echo(f"The ranks gave no answer in {_PATIENCE:.0f} s.")
    worker.close(patience=0)


def examine(configured_launcher: str | None, ranks: int) -> bool:
    launch = launcher(configured_launcher)
    click.echo(f"Launcher: {shlex.join([*launch, '-n', str(ranks)])}")
    try:
        worker = Worker(Path.cwd(), ranks=ranks, launch=launch)
        deadline = threading.Timer(_PATIENCE, _give_up, [worker])
        deadline.daemon = True
        deadline.start()
        found = worker.call(f"{__name__}:probe", {})
    except (InputError, JobError) as error:
        click.echo(f"Failed: {error}")
        return False
    worker.close(patience=_PATIENCE)
    placement = ", ".join(f"{count} on {host}" for host, count in Counter(found["hosts"]).items())
    click.echo(f"Library:  {found['library']}\nRanks:    one world of {found['counted']} ({placement})")
    return True
