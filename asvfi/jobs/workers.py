"""The processes that do the work. The other end of the protocol is `asvfi.jobs.__main__`."""

import json
import os
import shlex
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_jsonable_python

from asvfi import machine
from asvfi.errors import InputError
from asvfi.jobs import MARK
from asvfi.study import USERS_THREADS

# Ranks with a thread pool each fight over the cores: two ran 40 times slower.
_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS"], "1"
)
_SRUN = ["srun", "--mpi=pmi2", "--kill-on-bad-exit=1"]
SECONDS_TO_LEAVE = 30.0


class JobError(RuntimeError):
    """A worker raised an exception or died."""


def launcher(configured: str | None, alone: bool = False) -> list[str]:
    """The command that starts ranks. Inside Slurm, `mpiexec` would silently put them all on the first node.

    There, steps that run side by side get cores of their own, and none holds the job's memory against the others.
    Ranks that are `alone` in their job just use all its cores. So must those inside a step, such as `srun --pty bash`.
    """
    if configured:
        return shlex.split(configured)
    if "SLURM_JOB_ID" in os.environ:
        shares = alone or "SLURM_STEP_NUM_TASKS" in os.environ
        return [*_SRUN, *(["--overlap", "--cpu-bind=none"] if shares else ["--exact", "--mem=0", "--cpus-per-task=1"])]
    bundled = Path(sys.executable).with_name("mpiexec")
    return [str(bundled) if bundled.exists() and "MPI4PY_LIBMPI" not in os.environ else "mpiexec"]


def _environment() -> dict[str, str]:
    """Over UCX, its default, the bundled MPICH sometimes sends Slurm a longer line than it reads, and then hangs."""
    bundled_under_slurm = "SLURM_JOB_ID" in os.environ and "MPI4PY_LIBMPI" not in os.environ
    users = {USERS_THREADS: json.dumps({name: os.environ[name] for name in _ONE_THREAD if name in os.environ})}
    return {**users, **({"MPIR_CVAR_CH4_NETMOD": "ofi"} if bundled_under_slurm else {}), **os.environ, **_ONE_THREAD}


class Worker:
    """One process, or `ranks` of them under the launcher `launch`. It starts importing `modules` at once."""

    def __init__(self, folder: Path, modules: Sequence[str] = (), ranks: int = 1, launch: Sequence[str] = ()) -> None:
        self.ranks = ranks
        prefix = [*launch, "-n", str(ranks)] if ranks > 1 else []
        command = [*prefix, sys.executable, "-P", "-u", "-m", "asvfi.jobs", str(ranks), *modules]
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
        self, function: str, arguments: Any, log: IO[str] | None = None, progress: Callable[[str], None] = print
    ) -> Any:
        """Have the worker call a function, and copy all that it prints to `log`. Any error ends the worker."""
        answers = self._process.stdout
        assert answers
        self._send(json.dumps([function, to_jsonable_python(arguments)]))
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

    def _send(self, request: str) -> None:
        with suppress(BrokenPipeError):  # The reason is in what it printed.
            print(request, file=self._process.stdin, flush=True)

    def close(self, patience: float) -> None:
        """Give the worker `patience` seconds to end by itself. A launcher passes the signal on to its ranks."""
        if patience:
            self._send("")
        for end, seconds in (self._process.terminate, patience), (self._process.kill, 5):
            try:
                self._process.wait(seconds)
            except subprocess.TimeoutExpired:
                end()
        self._process.wait()


class Pool:
    """Workers and MPI worlds, kept between jobs because importing the libraries takes longer than most jobs do.

    A job goes to the worker that last served its case, if that is free, since it may still hold the job's inputs.
    Else it goes to the one that was busy last. A fresh worker gives the same result.
    """

    def __init__(self, folder: Path, modules: Sequence[str] = ()) -> None:
        self._folder = folder
        self._idle: dict[Worker, str | None] = {Worker(folder, modules): None} if modules else {}
        """Each with the case that it last served."""
        self._busy: set[Worker] = set()
        # In an allocation of several nodes `--cores` counts them all, but workers of one rank share the first.
        self._slots = threading.Semaphore(machine.cores())
        self._lock = threading.RLock()
        self.stopped = False

    @contextmanager
    def worker(
        self, ranks: int = 1, launch: str | None = None, modules: Sequence[str] = (), case: str | None = None
    ) -> Iterator[Worker]:
        with self._slots if ranks == 1 else nullcontext():
            with self._lock:
                if self.stopped:
                    raise JobError("the run was stopped")
                found = max(reversed(self._free(ranks)), key=lambda one: self._idle[one] == case, default=None)
                worker = found or Worker(self._folder, modules, ranks, launcher(launch))
                self._idle.pop(worker, None)
                self._busy.add(worker)
            try:
                yield worker
            finally:
                with self._lock:
                    self._busy.remove(worker)
                    # Inside Slurm, idle ranks would hold their share of the allocation.
                    if stays := ranks == 1 or ("SLURM_JOB_ID" not in os.environ and not self._free(ranks)):
                        self._idle[worker] = case
                if not stays:
                    worker.close(SECONDS_TO_LEAVE)

    def prepare(self, modules: Sequence[str]) -> None:
        """Start one more worker, whose imports can use a core that is idle now. It is the last to get a job."""
        with self._lock:
            self._idle = {Worker(self._folder, modules): None, **self._idle}

    def _free(self, ranks: int) -> list[Worker]:
        return [worker for worker in self._idle if worker.ranks == ranks and worker.alive]

    def call(self, function: str, **arguments: Any) -> Any:
        with self.worker() as worker:
            return worker.call(function, arguments)

    def stop(self) -> None:
        """End the running jobs, and start no more."""
        with self._lock:
            self.stopped, busy = True, list(self._busy)
        for worker in busy:
            worker.close(patience=0)
