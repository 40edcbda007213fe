"""What the terminal shows: live progress, errors and the closing table. Users' text is never read as markup."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from asvfi.errors import InputError
from asvfi.jobs.plan import Summary
from asvfi.jobs.workers import JobError

_SECONDS_BETWEEN_LINES = 2.0


def _console(stderr: bool = True) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    _console().print(message, style=style)


@contextmanager
def exiting() -> Iterator[None]:
    """Snakemake would show an error with a traceback, and end with status 1."""
    try:
        yield
    except (InputError, JobError) as error:
        say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)


class Board:
    """A live line for each running job on a terminal; in a log file, a new line every few seconds."""

    def __init__(self) -> None:
        self._console = _console()
        columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self._live = Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4, disable=not self._console.is_terminal
        )
        self._lock = threading.Lock()

    @contextmanager
    def job(self, label: str) -> Iterator[Callable[[str], None]]:
        """Gives the function that updates the job's line."""
        started = printed = time.monotonic()
        latest = ""

        def update(text: str) -> None:
            nonlocal printed, latest
            latest = f", {text}"
            self._live.update(task, description=f"{label}: {text}")
            if self._live.disable and time.monotonic() - printed >= _SECONDS_BETWEEN_LINES:
                self._console.print(f"{label}: {text}")
                printed = time.monotonic()

        with self._lock:
            task = self._live.add_task(label)
            self._live.start()
        try:
            yield update
            if latest or self._live.disable:
                self._console.print(f"{label}: done in {time.monotonic() - started:.1f} s{latest}")
        finally:
            with self._lock:
                self._live.remove_task(task)
                if not self._live.tasks and not self._live.disable:
                    self._live.stop()


def show(summary: Summary) -> None:
    if not summary.rows:
        return
    table = Table(*summary.columns, box=None, pad_edge=False)
    for row in summary.rows:
        table.add_row(*row)
    console = _console(stderr=False)
    console.width = max(console.width, 1000)  # Never cut a cell short.
    console.print("", table, *summary.notes, sep="\n")
