"""The processes that do the work. The other end of the protocol is `asvfi.jobs.__main__`."""

import json
import os
import shlex
import subprocess
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from pydantic_core import to_jsonable_python

from asvfi.errors import InputError
from asvfi.jobs import MARK
from asvfi.study import USERS_THREADS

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
    users = {USERS_THREADS: json.dumps({name: os.environ[name] for name in _ONE_THREAD if name in os.environ})}
    return {**users, **({"MPIR_CVAR_CH4_NETMOD": "ofi"} if bundled_under_slurm else {}), **os.environ, **_ONE_THREAD}


class Worker:
    """One process, or `ranks` of them under the launcher `launch`. It starts importing `modules` at once.

    Several ranks end after one call, unless they are asked to `stay`.
    """

    def __init__(
        self, folder: Path, modules: Sequence[str] = (), ranks: int = 1, launch: Sequence[str] = (), stay: bool = False
    ) -> None:
        self.stays = stay or ranks == 1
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
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with suppress(BrokenPipeError):  # The reason is in what it printed.
            print(json.dumps([function, to_jsonable_python(arguments), self.stays]), file=requests, flush=True)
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
    """Workers and MPI worlds, kept between jobs because importing the libraries takes longer than most jobs do.

    That is all it does: a job gives the same result in a fresh worker.
    """

    def __init__(self, folder: Path, modules: Sequence[str] = ()) -> None:
        self._folder = folder
        self._idle: dict[int, list[Worker]] = defaultdict(list, {1: [Worker(folder, modules)]} if modules else {})
        # In an allocation of several nodes `--cores` counts them all, but workers of one rank share the first.
        self._slots = threading.Semaphore(os.cpu_count() or 1)
        self._lock = threading.Lock()

    @contextmanager
    def worker(self, ranks: int = 1, launch: str | None = None, modules: Sequence[str] = ()) -> Iterator[Worker]:
        with self._slots if ranks == 1 else nullcontext():
            with self._lock:
                idle = self._idle[ranks]
                idle[:] = [worker for worker in idle if worker.alive]
                stay = "SLURM_JOB_ID" not in os.environ  # There, idle ranks would hold their share of the allocation.
                worker = idle.pop() if idle else Worker(self._folder, modules, ranks, launcher(launch), stay)
            yield worker
            with self._lock:
                if ranks == 1 or (worker.stays and not idle):
                    idle.append(worker)
                    return
            worker.close(patience=0 if worker.stays else 30)

    def call(self, function: str, **arguments: Any) -> Any:
        with self.worker() as worker:
            return worker.call(function, arguments)
