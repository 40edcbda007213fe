"""Whole runs: sweeps, several ranks, refusals, failures and kills."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import asvfi
from asvfi import storage
from asvfi.files import shipped
from asvfi.jobs.workers import launcher

QUICK = {"rounds": 1, "terms": 60}
CAPITAL = np.array([[0.5, 2.0], [1.0, 1.1]])

# While the file `hold` exists, the iteration gets no further than its first saved state. It says if it resumes.
HOLD = """
import os, time
from asvfi.storage import Restart
def save(self, make_dataset, force=False, original=Restart.save):
    if not (os.path.exists("hold") and self.path.exists()):
        original(self, make_dataset, force=True)
    while os.path.exists("hold"):
        if self.path.exists():
            open("held", "w").close()
        time.sleep(0.05)
def load(self, original=Restart.load):
    if (state := original(self)) is not None:
        print("resumed")
    return state
Restart.save, Restart.load = save, load
"""


def next_capital(project):
    return asvfi.load(project.results / "lifted/2/solution.nc").policy(capital=CAPITAL)["next_capital"].values


@pytest.fixture(scope="module")
def undisturbed(new_project):
    project = new_project(report=False)
    project.run(solver=QUICK)
    return next_capital(project)


def start_and_hold(project, *options, **config):
    project.patch_workers(HOLD)
    (project.folder / "hold").touch()
    (project.folder / "held").unlink(missing_ok=True)
    process = project.start(*options, solver=QUICK, **config)
    project.wait_for(lambda: (project.folder / "held").exists() or process.poll() is not None)
    assert process.poll() is None, process.stdout.read()
    return process


def assert_resumed(project, undisturbed):
    assert "resumed" in (project.results / "logs/lifted/2/round0/iterate.log").read_text()
    np.testing.assert_allclose(next_capital(project), undisturbed, rtol=1e-5)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
def test_a_sweep_is_collected_along_its_dimensions(project):
    project.run(sectors=1, seed=[1, 0], scenarios={"low beta": {"beta": 0.8}, "base": {}}, solver=QUICK)
    status = storage.read(project.results / "errors.nc")["status"]
    assert dict(status.sizes) == {"approximation": 1, "sectors": 1, "scenario": 2, "seed": 2}
    assert (status == "solved").all()
    assert storage.read(project.results / "lifted/1/low beta/1/solution.nc").attrs["seed"] == 1


@pytest.mark.slow
def test_a_failed_comparison_is_recorded_and_does_not_fail_the_run(project):
    accuracy = {"target": 0.05, "limit": 0.05}  # one direction leaves about 1e-3 with features, and over 1 without
    output = project.run(sectors=4, method=["lifted", "linear"], solver={"dimension": 1}, accuracy=accuracy)
    status = storage.read(project.results / "errors.nc")["status"].sel(sectors=4)
    assert status.sel(approximation="lifted").item() == "solved" != status.sel(approximation="linear").item()
    assert "linear/4 (a comparison" in output
    assert not (project.results / "linear/4/solution.nc").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"sectors": 1_000_000}, "GB of memory"),
        ({"sectors": [2, 5000], "method": "full"}, "case full/5000: it needs about"),
        ({"parameters": {"gama": 2}}, "gamma"),
        ({"name": "$(touch x)"}, "a name starts with"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(project, config, message):
    output = project.run(status=2, **config)
    assert message in output
    assert "Traceback" not in output
    assert not (project.folder / "results").exists()


def test_an_odd_results_path_stays_text(project):
    odd = 'it\'s "$(touch hacked)" {case} <b>[red]'
    assert odd in project.run(results=odd, sectors=1, solver=QUICK)
    assert (project.folder / odd / "demo/lifted/1/solution.nc").exists()
    assert not list(project.folder.rglob("hacked"))


@pytest.mark.slow
def test_a_run_can_stop_early_and_a_solution_can_be_asked_for(project):
    config, project.report = {"sectors": [1, 2], "solver": QUICK}, True  # The targets leave the report out.
    first = {f"lifted/{sectors}/round0/{name}.nc" for sectors in (1, 2) for name in ("states", "gradients")}
    assert project.redone("--until", "gradients", **config) == first
    redone = project.redone("--until", "refine", **config)
    assert {path for path in redone if "round" not in path} == {"lifted/1/candidate.nc", "lifted/2/candidate.nc"}
    redone = project.redone("results/demo/lifted/2/solution.nc", **config)
    assert "lifted/2/solution.nc" in redone
    assert all(path.startswith("lifted/2/") for path in redone)
    assert "Nothing to be done" in project.run("lifted/2/solution.nc", **config)
    assert "is not solved" in project.run("lifted/2/solution.nc", status=3, accuracy={"limit": 1e-16}, **config)
    assert not (project.results / "lifted/2/solution.nc").exists()


@pytest.mark.slow
def test_a_fresh_process_for_each_job_gives_the_same_solution(project, undisturbed):
    project.command = [Path(sys.executable).with_name("snakemake"), "--snakefile", shipped("Snakefile"), "--cores=1"]
    project.report = True  # The target leaves it out.
    target = "results/demo/lifted/2/solution.nc"
    project.run(target, "--workflow-profile=none", "--configfile=config.yaml", solver=QUICK)
    np.testing.assert_array_equal(next_capital(project), undisturbed)


def test_an_exception_on_one_rank_ends_the_job_with_its_message(project):
    project.patch_workers("""
from asvfi.parallel import World
def share(self, count, original=World.share):
    if self.rank == 1:
        raise ZeroDivisionError("only on rank one")
    return original(self, count)
World.share = share
""")
    output = project.run(status=1, cluster={"ranks": 2})
    assert "ZeroDivisionError: only on rank one" in output
    assert "not finished" in output


def test_a_second_run_in_the_folder_is_refused(project, undisturbed):
    running = start_and_hold(project)
    assert "another run is using" in project.run(status=2, solver=QUICK)
    (project.folder / "hold").unlink()
    project.finish(running)
    np.testing.assert_array_equal(next_capital(project), undisturbed)


KILLS = {"driver": -9, "one rank": 1, "all": -9, "terminated": 143}


@pytest.mark.parametrize("kills", [["all"], pytest.param(KILLS, marks=pytest.mark.slow)], ids=["once", "in every way"])
def test_a_killed_run_resumes_with_the_same_command(project, undisturbed, kills):
    for victims in kills:
        driver = start_and_hold(project, cluster={"ranks": 2})
        children = psutil.Process(driver.pid).children(recursive=True)
        ranks = [child for child in children if child.cmdline()[4:6] == ["asvfi.jobs", "2"]]
        assert len(ranks) == 2
        for victim in {"driver": [driver], "one rank": ranks[-1:], "all": [driver, *children]}.get(victims, []):
            with suppress(ProcessLookupError):
                os.kill(victim.pid, signal.SIGKILL)
        if victims == "terminated":
            driver.terminate()
        project.finish(driver, KILLS[victims])
        project.wait_for(lambda children=children: all(map(is_gone, children)))
        assert not (project.results / "lifted/2/solution.nc").exists()

    (project.folder / "hold").unlink()
    project.run(solver=QUICK, cluster={"ranks": 2})
    assert_resumed(project, undisturbed)
    assert storage.read(project.results / "errors.nc")["ranks"].loc["lifted", 2, "iterate"] == 2


slurm = pytest.mark.skipif("ASVFI_TEST_SLURM" not in os.environ, reason="needs the Slurm of .ci/slurm-local.sh")
TWO_NODES = {"ranks": 2, "nodes": 2, "partition": "debug"}


@slurm
def test_slurm_runs_a_case_as_one_job_on_two_nodes_and_resumes_after_pre_emption(project, undisturbed):
    driver = start_and_hold(project, "--slurm", "--seconds-between-status-checks=1", cluster=TWO_NODES)
    subprocess.run(["srun", "--partition=urgent", "--nodes=2", "--exclusive", "rm", "-f", "hold"], cwd=project.folder)
    assert project.finish(driver).count("has been submitted") == 2
    assert_resumed(project, undisturbed)
    iterate = storage.read(project.results / "errors.nc").sel(stage="iterate")
    assert (iterate["ranks"].item(), iterate["nodes"].item()) == (2, 2)


@slurm
@pytest.mark.slow
def test_a_run_inside_an_allocation_spans_its_nodes(project, undisturbed):
    project.command = ["salloc", "--nodes=2", "--ntasks=2", *project.command]
    project.run(solver=QUICK, cluster={"ranks": 2})
    assert storage.read(project.results / "errors.nc")["nodes"].loc["lifted", 2, "iterate"] == 2
    np.testing.assert_allclose(next_capital(project), undisturbed, rtol=1e-5)


@slurm
def test_jobs_inside_an_allocation_run_at_once_on_cores_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "0")
    rank = "grep Cpus_allowed_list /proc/self/status > $$.cores; until [ $(ls | wc -l) = 2 ]; do sleep 0.05; done"
    step = shlex.join([*launcher(None), "-n", "1", "sh", "-c", rank])
    monkeypatch.undo()
    allocation = ["salloc", "--nodes=1", "--ntasks=4", "--mem=1000", "sh", "-c", f"{step} & {step}; wait"]
    subprocess.run(allocation, cwd=tmp_path, check=True, timeout=30)
    assert len({file.read_text() for file in tmp_path.iterdir()}) == 2
