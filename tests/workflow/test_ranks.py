"""The MPI layer, the launcher, and what each job asks for."""

import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from asvfi.cli import main
from asvfi.config.cluster import ClusterSettings
from asvfi.config.schema import Config
from asvfi.errors import InputError
from asvfi.jobs.model_plan import steps
from asvfi.jobs.plan import Step
from asvfi.jobs.resources import Request, of_cluster
from asvfi.jobs.workers import JobError, Worker, launcher
from asvfi.parallel import World

CALLS = """
import os
import numpy as np

def collectives(world):
    mine = np.arange(4.0).reshape(2, 2)[world.share(2)]
    return {
        "concatenate": world.concatenate(mine).tolist(),
        "sum": world.sum(np.arange(4.0).reshape(2, 2).T * world.rank).tolist(),
        "count": int(world.sum(True)),
        "max": str(world.max([world.rank, np.nan if world.rank == 1 else 0.0])),
        "broadcast": world.concatenate([world.broadcast(7 + world.rank)]).tolist(),
        "exchanged": world.bytes_exchanged > 0,
    }

def first_two(world):
    with world.first(2) as part:
        counted = 0 if part is None else int(part.sum(1))
    return world.concatenate([counted]).tolist()

def die(world):
    if world.rank == 1:
        os.kill(os.getpid(), 9)
    world.sum(1.0)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "calls.py").write_text(CALLS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda ranks, command=None: Worker(tmp_path, ranks=ranks, launch=launcher(command))


@given(st.integers(0, 1000), st.integers(1, 40))
def test_shares_are_even_and_cover_everything_in_order(count, size):
    world, shares = World(), []
    world.size = size
    for world.rank in range(size):
        shares.append(range(count)[world.share(count)])
    assert [item for share in shares for item in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_collectives_on_more_ranks_than_items(start):
    worker = start(3)
    assert worker.call("calls:first_two", {}) == [2, 2, 0]
    assert worker.call("calls:collectives", {}) == {
        "concatenate": [[0, 1], [2, 3]],
        "sum": [[0, 6], [3, 9]],
        "count": 3,
        "max": "[ 2. nan]",
        "broadcast": [7, 7, 7],
        "exchanged": True,
    }


def test_a_killed_rank_ends_the_job(start):
    with pytest.raises(JobError, match="ended with status"):
        start(2).call("calls:die", {})


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('shift 2; "$@" & "$@"; wait', "separate worlds of one rank"),
        (f'shift 2; exec {launcher(None)[0]} -n 2 "$@"', "asked for 3 MPI ranks but got a world of 2"),
    ],
    ids=["worlds of one", "too few"],
)
def test_a_launcher_that_gives_another_world_is_refused(start, tmp_path, script, message):
    (tmp_path / "launch.sh").write_text(script)
    with pytest.raises(InputError, match=message):
        start(3, "sh launch.sh").call("calls:collectives", {})


def test_doctor_reports_the_library_and_the_world():
    result = CliRunner().invoke(main, ["doctor"])
    assert result.exit_code == 0
    assert "MPICH" in result.output
    assert "one world of 2" in result.output


def test_doctor_names_a_missing_launcher(tmp_path):
    (tmp_path / "config.yaml").write_text("cluster: {launcher: no-such-launcher}")
    result = CliRunner().invoke(main, ["doctor", str(tmp_path / "config.yaml")])
    assert result.exit_code == 1
    assert "cannot start no-such-launcher" in result.output


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("cli", "pydantic"), ("cli", "snakemake"), ("jobs.driver", "numpy"), ("jobs.model", "mpi4py")],
)
def test_start_up_imports_only_what_it_needs(module, unwanted):
    script = f"import sys, asvfi.{module}; sys.exit({unwanted!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def step(seconds, memory_bytes=0):
    return Step(key="", parallel=True, seconds=[seconds], memory_bytes=memory_bytes)


@pytest.mark.parametrize(
    ("seconds", "cluster", "cores", "expected"),
    [(1, {}, 8, 1), (1000, {}, 8, 8), (1, {"ranks": 3}, 2, 3), (1, {"nodes": 2}, None, 2), (1e6, {}, None, 64)],
)
def test_ranks_follow_the_config_or_else_the_size(seconds, cluster, cores, expected):
    assert Request(step(seconds), ClusterSettings(**cluster), cores).ranks == expected


def test_refinement_asks_slurm_for_its_time_limit_and_its_larger_rounds_but_no_more_ranks():
    def request(rule, **accuracy):
        return Request(steps(Config(sectors=10, accuracy=accuracy))["lifted/10"][rule], ClusterSettings(), None)

    planned, default, long = request("iterate"), request("refine"), request("refine", time_limit=36_000)
    assert planned.minutes <= default.minutes < request("refine", target=1e-12).minutes < 600 < long.minutes
    assert planned.megabytes_a_rank < default.megabytes_a_rank <= long.megabytes_a_rank
    assert default.ranks == planned.ranks


def test_slurm_requests_grow_with_size_and_on_retry():
    cluster = ClusterSettings(ranks=4, nodes=2, partition="long", account=12345)
    small = Request(step(1, 1e8), ClusterSettings(), None).for_slurm()
    large, retried = (Request(step(5000, 1e10), cluster, None, attempt=attempt).for_slurm() for attempt in (1, 2))
    for name in "mem_mb_per_cpu", "runtime":
        assert small[name] < large[name] < retried[name]
    assert (small["tasks"], large["tasks"]) == (1, 4)
    assert of_cluster(cluster) == {"nodes": 2, "slurm_partition": "long", "slurm_account": "12345"}
