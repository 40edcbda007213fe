"""All use of MPI. The serial `World()` never imports mpi4py, so a plain Python call needs no MPI at all."""

import os
import pickle
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from mpi4py import MPI

from asvfi.errors import InputError


class World:
    """The ranks of one job. Every rank must call `sum`, `max`, `concatenate` and `broadcast` in the same order.

    `bytes_exchanged` is the running size of the results of those calls; it stays 0 in a serial world.
    """

    def __init__(self, communicator: MPI.Intracomm | None = None) -> None:
        self._communicator = communicator
        self.rank = 0 if communicator is None else communicator.rank
        self.size = 1 if communicator is None else communicator.size
        self.bytes_exchanged = 0

    @classmethod
    def launched(cls, expected_ranks: int) -> Self:
        """Join the ranks that the launcher started, and refuse any number but the one asked for."""
        size = MPI.COMM_WORLD.size
        if size != expected_ranks:
            cause = (
                "The launcher started separate worlds of one rank, so it does not match the MPI library "
                "(under Slurm, try `srun --mpi=pmi2` or `srun --mpi=pmix`)"
                if size == 1
                else "The launcher or the allocation gave another number"
            )
            raise InputError(
                f"asked for {expected_ranks} MPI ranks but got a world of {size}. {cause}. "
                "Set cluster.launcher, and check it with `asvfi doctor`."
            )
        return cls(MPI.COMM_WORLD)

    @contextmanager
    def first(self, ranks: int) -> Iterator[World | None]:
        """The world of the first `ranks` ranks, and None on the others. Every rank must call this."""
        if self._communicator is None or ranks == 1:
            yield World() if self.rank == 0 else None
            return
        part = cast("MPI.Intracomm", self._communicator.Split(int(self.rank >= ranks)))
        yield World(part) if self.rank < ranks else None
        part.Free()

    def share(self, count: int) -> slice:
        """This rank's contiguous, possibly empty, share of `count` items."""
        each, extra = divmod(count, self.size)
        start = self.rank * each + min(self.rank, extra)
        return slice(start, start + each + (self.rank < extra))

    def sum(self, array: ArrayLike) -> NDArray[Any]:
        """The elementwise sum over ranks of arrays of one shape and type. Booleans are counted."""
        local = np.asarray(array)
        if local.dtype == bool:
            local = local.astype(np.int64)
        if self._communicator is None:
            return local
        total = np.empty(local.shape, local.dtype)
        self._communicator.Allreduce(np.ascontiguousarray(local), total)
        self.bytes_exchanged += total.nbytes
        return total

    def max(self, array: ArrayLike) -> NDArray[Any]:
        """The elementwise maximum over ranks of small arrays. A NaN on any rank gives NaN, which MPI_MAX does not."""
        return np.asarray(self.concatenate(np.asarray(array)[None]).max(axis=0))

    def concatenate(self, array: ArrayLike) -> NDArray[Any]:
        """All ranks' arrays joined along axis 0, in rank order. Their lengths may differ."""
        local = np.asarray(array)
        if self._communicator is None:
            return local
        whole = np.concatenate(self._communicator.allgather(local))
        self.bytes_exchanged += whole.nbytes
        return whole

    def broadcast[T](self, value: T) -> T:
        """Rank 0's value, on every rank."""
        if self._communicator is None:
            return value
        message = self._communicator.bcast(pickle.dumps(value) if self.rank == 0 else None)
        self.bytes_exchanged += len(message)
        return value if self.rank == 0 else pickle.loads(message)

    def rest(self) -> None:
        """Wait for all ranks without using a core, which MPI's own waits do."""
        if self._communicator is not None:
            barrier = self._communicator.Ibarrier()
            while not barrier.Test():
                time.sleep(0.002)

    def hosts(self) -> list[str]:
        """The node of each rank."""
        node = os.environ.get("SLURMD_NODENAME", socket.gethostname())
        return [node] if self._communicator is None else self._communicator.allgather(node)


def library() -> str:
    """The name and version of the MPI library that mpi4py loads."""
    return " ".join(MPI.Get_library_version().splitlines()[0].split())
