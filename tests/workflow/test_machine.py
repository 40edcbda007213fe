"""The limits of a cgroup and of the affinity mask, a file system that refuses locks, and signals."""

import os
import subprocess
import sys

import pytest

from asvfi import machine
from asvfi.config.cluster import ClusterSettings
from asvfi.jobs.plan import Step
from asvfi.jobs.resources import Request
from asvfi.jobs.workers import Worker

VERSION_2 = {
    "membership": "0::/job/step",
    "job/memory.max": "2000000",
    "job/cpu.max": "50000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}
# As in a container, which sees its own cgroup at the root and the host's name for it.
VERSION_1 = {
    "membership": "4:memory:/docker/a\n2:cpu,cpuacct:/job\n0::/",
    "memory/memory.limit_in_bytes": "2000000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_a_cgroup_limits_cores_and_memory(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "memory_bytes", machine.memory_bytes.__wrapped__)
    assert (machine.cores(), ClusterSettings().memory_bytes) == (1, 2e6)


@pytest.mark.skipif(sys.platform != "linux", reason="needs an affinity mask")
def test_the_affinity_mask_limits_the_cores():
    script = (
        f"import os, asvfi.machine as m; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); exit(m.cores())"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 1


def test_memory_that_the_user_sets_counts_on_this_machine():
    request = Request(Step(key=""), ClusterSettings(memory_gb=10), cores=2, given={"mem_mb": 6000})
    assert request.here()["memory_percent"] == 60


WRITER = """
import fcntl, netCDF4

def write():
    with open("locked.nc", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        netCDF4.Dataset("locked.nc", "w").close()
"""


def test_a_job_writes_where_hdf5_would_be_refused_its_lock(tmp_path, monkeypatch):
    (tmp_path / "writer.py").write_text(WRITER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    (worker := Worker(tmp_path)).call("writer:write", {})
    worker.close(patience=5)
    assert (tmp_path / "locked.nc").read_bytes().startswith(b"\x89HDF")


ASLEEP = """
import signal, threading
from asvfi.jobs.termination import interrupt_on_sigterm
interrupt_on_sigterm(lambda: print("stopped"))
threading.Timer(0.2, lambda: signal.pthread_kill(threading.get_ident(), signal.SIGTERM)).start()
try:
    threading.Semaphore(0).acquire()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_sigterm_wakes_the_main_thread_whichever_thread_gets_it():
    assert subprocess.check_output([sys.executable, "-c", ASLEEP], text=True, timeout=30) == "stopped\ninterrupted\n"
