"""A user's function in a process of its own, so that a crash or a hang costs one run and not the study."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asvfi.errors import InputError
from asvfi.study import USERS_THREADS
from asvfi.study.host import Setup

_LAUNCHER = ("PMI_", "PMIX_", "HYDRA_", "HYDI_", "MPI_LOCAL", "OMPI_COMM_WORLD", "OMPI_MCA_ess", "OMPI_MCA_orte")
"""A program that found these variables would try to join this job's MPI world."""
_POLL_SECONDS = 0.1


class _Host(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection
    lifeline: int


def _environment() -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHER)}
    if "OMP_NUM_THREADS" in (threads := json.loads(environment.pop(USERS_THREADS, "{}"))):
        for name in "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":  # they follow it, unless they are set themselves
            environment.pop(name, None)
    return environment | threads


class Simulator:
    """Starts its process at the first run, and again after one that ended it."""

    def __init__(self, setup: Setup, time_limit: float | None) -> None:
        self._setup, self._time_limit = setup, time_limit
        self._host: _Host | None = None

    def run(self, point: np.ndarray, keep: Path | None) -> np.ndarray | str:
        """The result at `point`, or why there is none. Files that the run writes are moved into `keep`."""
        if self._host is None:
            self._start()
            if (failure := self._answer(tuple(self._setup), None)) is not None:
                raise InputError(f"{self._setup.file} {failure} when it was imported")
        return self._answer((point, keep), self._time_limit)

    def _start(self) -> None:
        (ours, theirs), (watched, lifeline) = Pipe(), os.pipe()
        arguments = [str(theirs.fileno()), str(watched), tempfile.mkdtemp(prefix="asvfi-")]
        process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-u", "-m", "asvfi.study.host", *arguments],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno(), watched],
            start_new_session=True,
        )
        theirs.close()
        os.close(watched)
        self._host = _Host(process, ours, lifeline)

    def _answer(self, request: Any, seconds: float | None) -> Any:
        assert self._host is not None
        process, connection, _ = self._host
        deadline = time.monotonic() + (seconds or np.inf)
        try:
            connection.send(request)
            # Children that it forked keep the connection open after a crash.
            while not connection.poll(min(_POLL_SECONDS, max(deadline - time.monotonic(), 0))):
                if process.poll() is not None:
                    raise EOFError
                if time.monotonic() >= deadline:
                    self.close()
                    return f"passed the time limit of {seconds:g} s"
            answer = connection.recv()
        except EOFError, ConnectionError:
            status = process.wait()
            self.close()
            return f"crashed ({signal.strsignal(-status)})" if status < 0 else f"ended its process with status {status}"
        if isinstance(answer, InputError):
            raise answer
        return answer

    def close(self) -> None:
        """End the process, and all that it started."""
        if self._host is not None:
            (process, connection, lifeline), self._host = self._host, None
            os.close(lifeline)
            process.wait()
            connection.close()
