"""What is submitted to Slurm and what becomes of it, on mock commands. `test_runs` has the real cluster."""

import math
import os
import re
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asvfi import storage
from asvfi.config.cluster import ClusterSettings
from asvfi.config.reading import load
from asvfi.errors import InputError
from asvfi.jobs import packing, slurm, study_plan
from asvfi.jobs.plan import WHOLE_RUN, Step
from asvfi.jobs.resources import Request
from asvfi.jobs.task import Task

QUICK = {"sectors": 1, "solver": {"rounds": 1}}
# Submission n meets the fate in line n of `fates`, as `squeue` shows it. One that is RUNNING does run.
# The partition is a hidden one.
COMMANDS = {
    "sbatch": """echo "$@" >> sbatch.calls; n=$(wc -l < sbatch.calls); cat > job$n.sh; echo $n
[ "$(sed -n ${n}p fates)" != RUNNING ] || sh job$n.sh > job$n.log 2>&1 &""",
    "squeue": """case "$SQUEUE_PARTITION $*" in ' '*--all*) grep -n '' fates | grep -v forgotten | tr : '|';; esac""",
    "sinfo": """case "$*" in *%P*) echo 'all*';; *day*) echo '1-00:00:00|64000+|9';;
*short*) echo '30:00|1|2';; *) echo 'infinite|3000|1';; esac""",
    "scancel": 'echo "$@" >> scancel.calls',
    "scontrol": "echo MinJobAge = 2 sec",
    "sacct": "exit 1",
}


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        for name, script in COMMANDS.items():
            (folder / name).write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
            (folder / name).chmod(0o755)

    def deal(self, *fates):
        (self.folder / "fates").write_text("".join(f"{fate}\n" for fate in fates))

    def calls(self, name):
        return file.read_text().splitlines() if (file := self.folder / f"{name}.calls").exists() else []


@pytest.fixture
def cluster(tmp_path, monkeypatch, project):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    project.environment["PATH"] = f"{tmp_path}:{project.environment['PATH']}"
    project.command += ["--slurm", "--seconds-between-status-checks=0"]
    return Cluster(tmp_path)


def test_small_cases_share_a_submission_that_is_made_again_whatever_ends_it(project, cluster):
    held = "PENDING|QOSMaxWallDurationPerJobLimit", "PENDING|launch failed requeued held"
    cluster.deal("PREEMPTED", "forgotten", *held, "RUNNING")
    project.environment["SQUEUE_PARTITION"] = "another"
    (old_log := project.folder / "mine.log").touch()
    os.utime(old_log, (0, 0))
    odd = 'it\'s "$(touch hacked)" `touch hacked`'
    shown = project.run("--retries=4", "--slurm-logdir=.", results=odd, seed=[0, 1], **QUICK)
    for cause in "1 ended as PREEMPTED", "2 is gone", "3 asks for more than the site allows", "4 could not be started":
        assert f"Slurm job {cause}" in shown
    assert (len(cluster.calls("sbatch")), cluster.calls("scancel")) == (5, ["3", "4"])
    assert old_log.exists()
    # The memory doubles only as far as a node has it.
    first, *retries = (int(re.search(r"--mem-per-cpu (\d+)", call)[1]) for call in cluster.calls("sbatch"))
    assert first < retries[0] <= retries[-1] == 3000
    assert (storage.read(project.folder / odd / "demo/errors.nc")["status"] == "solved").all()
    assert not [*project.folder.rglob("hacked"), *cluster.folder.rglob("hacked")]

    # A job that Slurm requeues repeats nothing that it has finished.
    before = project.files()
    subprocess.run(["sh", cluster.folder / "job5.sh"], check=True)
    assert project.files() == before


@pytest.mark.slow
def test_a_failure_is_retried_alone_and_the_other_case_finishes(project, cluster):
    cluster.deal("RUNNING", "RUNNING")
    project.patch_workers("""
from asvfi.solver import stages
def subspace(case, *rest, original=stages.subspace):
    return original(case, *rest) if case.seed != 1 or case.solver.rounds > 1 else 1 / 0
stages.subspace = subspace
""")
    shown = project.run("--retries=1", status=1, seed=[1, 0], **QUICK)
    assert "subspace failed: ZeroDivisionError" in shown.rpartition("policy error")[2]
    assert shown.count("1/round0 gradients: done") == 1
    assert [path.parent.name for path in project.results.rglob("solution.nc")] == ["0"]
    assert len(cluster.calls("sbatch")) == 2


def test_a_sites_and_a_users_resources_reach_sbatch_and_sigterm_cancels(project, cluster):
    cluster.deal("PENDING|Priority", "PENDING|Priority")
    site = ["--default-resources", "slurm_partition=day", "slurm_account=lab", "mem_mb=10", "--slurm-qos=long"]
    own = ["--set-resources", "iterate:mem_mb=12345", "refine:runtime=1439", "--set-threads", "refine=3"]
    driver = project.start(*site, *own, "--jobs=2", seed=[0, 1, 2], **QUICK)
    project.wait_for(lambda: len(cluster.calls("sbatch")) == 2 or driver.poll() is not None)
    driver.terminate()
    project.finish(driver, 128 + signal.SIGTERM)
    first, _ = cluster.calls("sbatch")
    for option in "-p day", "-A lab", "--qos=long", "--mem 12345", "--ntasks=3", "-t 1440":
        assert f" {option} " in first
    assert cluster.calls("scancel") == ["1 2"]


def test_a_log_folder_that_slurm_would_misread_is_refused(project, cluster):
    assert "would misread" in project.run("--slurm-logdir=100%j", status=2, **QUICK)
    assert not project.results.exists()


@pytest.mark.parametrize(
    ("partition", "limits"), [("short", (30, math.inf, 2)), ("day", (1440, 64000, 9)), ("all", (math.inf, 3000, 1))]
)
def test_a_partitions_limits_are_read(cluster, partition, limits):
    assert slurm.limits("-p", partition) == limits


def test_a_controller_that_does_not_answer_ends_no_job(cluster):
    (cluster.folder / "squeue").write_text("#!/bin/sh\nexit 1")
    assert slurm.statuses("name", []) is None


def study_request(tmp_path, cluster, cores=None, **keys):
    (file := tmp_path / "f.py").write_text("def f(x): return x[0]")
    study = {"function": f"{file}:f", "inputs": {"x": {"low": 0, "high": 1}}, "samples": 6400, "test_samples": 0}
    config = load([], {"study": study | {"seconds_per_run": 252} | keys, "cluster": cluster})
    return Request(study_plan.steps(config)[WHOLE_RUN]["gradients"], config.cluster, cores)


def test_a_study_of_seven_hours_on_64_ranks_asks_for_about_twice_that(tmp_path):
    request = study_request(tmp_path, {})
    assert request.ranks == 64
    assert 14 < request.minutes / 60 < 14.5


def test_the_memory_of_a_studys_function_sizes_the_job(tmp_path):
    plain, large = (study_request(tmp_path, {"memory_gb": 20}, **keys) for keys in ({}, {"memory_gb": 6}))
    assert large.for_slurm()["mem_mb_per_cpu"] == plain.for_slurm()["mem_mb_per_cpu"] + 6000
    assert large.step.key == plain.step.key
    assert study_request(tmp_path, {"memory_gb": 20}, cores=8, memory_gb=6).ranks == 3
    with pytest.raises(InputError, match=r"study\.memory_gb is 30"):
        study_request(tmp_path, {"memory_gb": 20}, memory_gb=30)


def stage(seconds, ranks=1, megabytes=0, **options):
    step = Step(key="", parallel=True, independent=True, seconds=[seconds * ranks], memory_bytes=1e6 * megabytes)
    request = Request(step, ClusterSettings(ranks=ranks), None)
    return packing.Stage(Task.model_construct(ranks=ranks), request, request.for_slurm() | options)


STAGES = st.builds(stage, st.floats(0, 500), st.sampled_from([1, 4]), st.integers(0, 9999), constraint=st.booleans())


@given(st.lists(STAGES, min_size=1, max_size=12))
def test_every_chain_is_submitted_once_with_enough_of_everything(stages):
    chains, submitted = [[one] for one in stages], []
    while chains:
        packed, chains = packing.pack(chains)
        submitted += packed
        asked, seconds = packing.resources(packed, slurm.Limits()), sum(one.seconds for one in packed)
        assert len(packed) == 1 or seconds <= packing.PACKED_SECONDS + 1e-9
        assert seconds < 60 * asked["runtime"] <= seconds + 660
        for one in packed:
            assert (asked["tasks"], asked["constraint"]) == (one.task.ranks, one.resources["constraint"])
            assert asked["mem_mb_per_cpu"] >= one.request.megabytes_a_rank
    assert sorted(map(id, submitted)) == sorted(map(id, stages))


def test_a_chain_ends_at_another_partition_or_where_its_ranks_would_long_be_idle():
    runs = [stage(3600, ranks=64)]
    assert packing.may_follow(runs, stage(600))
    assert not packing.may_follow(runs, stage(3 * 3600))
    assert not packing.may_follow(runs, stage(1, slurm_partition="other"))
