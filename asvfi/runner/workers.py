"""The processes that do the work. The other end of the protocol is `asvfi.stages.__main__`."""

import json
import os
import shlex
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from asvfi.errors import InputError
from asvfi.stages import MARK

# Ranks with a thread pool each fight over the cores: two ran 40 times slower.
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
_SRUN = "srun --mpi=pmi2 --kill-on-bad-exit=1 --overlap --cpus-per-task=1"


class JobError(RuntimeError):
    """A worker raised an exception or died."""


def launcher(configured: str | None) -> list[str]:
    """The command that starts ranks. Inside Slurm, `mpiexec` would silently put them all on the first node."""
    if configured:
        return shlex.split(configured)
    if "SLURM_JOB_ID" in os.environ:
        return shlex.split(_SRUN)
    bundled = Path(sys.executable).with_name("mpiexec")
    return [str(bundled) if bundled.exists() and "MPI4PY_LIBMPI" not in os.environ else "mpiexec"]


def _environment() -> dict[str, str]:
    """Over UCX, its default, the bundled MPICH sometimes sends Slurm a longer line than it reads, and then hangs."""
    bundled_under_slurm = "SLURM_JOB_ID" in os.environ and "MPI4PY_LIBMPI" not in os.environ
    return {**({"MPIR_CVAR_CH4_NETMOD": "ofi"} if bundled_under_slurm else {}), **os.environ, **_ONE_THREAD}


class Worker:
    """One process, or `ranks` of them under the launcher `launch`. It starts importing `modules` at once.

    Several ranks end after one call, unless they are asked to `stay`.
    """

    def __init__(
        self, folder: Path, modules: Sequence[str] = (), ranks: int = 1, launch: Sequence[str] = (), stay: bool = False
    ) -> None:
        self.ranks, self.stays = ranks, stay or ranks == 1
        prefix = [*launch, "-n", str(ranks)] if ranks > 1 else []
        command = [*prefix, sys.executable, "-P", "-u", "-m", "asvfi.stages", str(ranks), *modules]
        try:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise InputError(f"cannot start {command[0]} ({error.strerror}). Check cluster.launcher.") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self, function: str, argument: Any, log: IO[str] | None = None, progress: Callable[[str], None] = print
    ) -> Any:
        """Have the worker call a function, and copy all that it prints to `log`. Any error ends the worker."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with suppress(BrokenPipeError):  # The reason is in what it printed.
            print(json.dumps([function, argument, self.stays]), file=requests, flush=True)
        printed: deque[str] = deque(maxlen=15)
        try:
            for line in answers:
                text, marked, answer = line.partition(MARK)
                kind, value = json.JSONDecoder().raw_decode(answer)[0] if marked else ("", "")
                printed.append(text)
                if log:
                    log.write(f"{text}{value}\n" if kind in ("progress", "refusal") else text)
                if kind == "result":
                    return value
                if kind == "progress":
                    progress(value)
                elif kind == "refusal":
                    raise InputError(value)
                elif kind == "failure":
                    raise JobError(value if log else "".join(printed))
            raise JobError(f"its process ended with status {self._process.wait()}.\n{''.join(printed)}".strip())
        except BaseException:
            self.close(patience=0)
            raise

    def close(self, patience: float) -> None:
        """Give the worker `patience` seconds to end by itself. A launcher passes the signal on to its ranks."""
        for end, seconds in (self._process.terminate, patience), (self._process.kill, 5):
            try:
                self._process.wait(seconds)
            except subprocess.TimeoutExpired:
                end()
        self._process.wait()


class Pool:
    """Workers of one rank, kept between jobs: importing the libraries takes longer than most jobs do."""

    def __init__(self, folder: Path, modules: Sequence[str] = ()) -> None:
        self._folder = folder
        self._idle = [Worker(folder, modules)]
        # In an allocation of several nodes `--cores` counts them all, but these workers share the first.
        self._slots = threading.Semaphore(os.cpu_count() or 1)
        self._lock = threading.Lock()

    @contextmanager
    def worker(self) -> Iterator[Worker]:
        with self._slots:
            with self._lock:
                self._idle = [worker for worker in self._idle if worker.alive]
                worker = self._idle.pop() if self._idle else Worker(self._folder)
            yield worker
            with self._lock:
                self._idle.append(worker)

    def call(self, function: str, argument: Any) -> Any:
        with self.worker() as worker:
            return worker.call(function, argument)
