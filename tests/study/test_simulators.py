"""Functions that use files, crash, hang and start other programs."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from asvfi import InputError, storage
from asvfi.study import USERS_THREADS, workspace

STUDY = {"inputs": {"x": {"low": 0, "high": 1}}, "samples": 8, "test_samples": 0}
IMPORTS = "import ctypes, multiprocessing, os, pathlib, subprocess, sys, time\nHERE = pathlib.Path(__file__).parent"
THROUGH_FILES = """({folder} / "input.dat").write_text(str(x[0]))
    subprocess.run("sleep 0.01; cat input.dat > output.dat", shell=True, cwd={folder})
    return float(({folder} / "output.dat").read_text())"""


def run(steps, body, preamble="", **keys):
    return steps.runs(function=steps.function(body, f"{IMPORTS}\n{preamble}"), **STUDY | keys)[1]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    "folder", ["pathlib.Path()", pytest.param("HERE", marks=pytest.mark.slow)], ids=["relative", "absolute"]
)
def test_runs_on_two_ranks_do_not_share_their_files(project, folder):
    for stale in "input.dat", "output.dat":
        (project.folder / stale).write_text("7")
    (project.folder / "mine.py").write_text(f"{IMPORTS}\ndef f(x):\n    {THROUGH_FILES.format(folder=folder)}")
    project.run("study/runs.nc", study=STUDY | {"function": "mine.py:f", "samples": 60}, cluster={"ranks": 2})
    runs = storage.read(project.results / "study/runs.nc")
    np.testing.assert_array_equal(runs["y"], runs["x"])
    assert runs.sizes["sample"] == 60


def test_a_run_sees_the_project_but_no_other_run_and_its_files_are_kept(steps):
    Path("deck").mkdir()
    Path("deck/factor").write_text("3")
    Path("../offset").write_text("1")
    body = """assert not os.path.exists("out")
    factor, offset = np.loadtxt("deck/factor"), np.loadtxt("../offset")
    os.mkdir("out"), np.savetxt("out/field", x), np.savetxt("deck/factor", [0]), os.remove("mine.py")
    with open("log", "a") as log: print(os.getcwd(), file=log)
    return factor * x[0] + offset"""
    runs = run(steps, body)
    np.testing.assert_allclose(runs["y"], 3 * runs["x"] + 1)
    assert Path("deck/factor").read_text() == "3"
    assert Path("mine.py").exists()
    folders = set(Path("log").read_text().splitlines())
    assert len(folders) == 8
    kept = list(Path("results/runs.files").iterdir())
    assert len(kept) == 8
    assert all(np.loadtxt(folder / "out/field") == np.loadtxt(folder / "asvfi_point.txt") for folder in kept)


def test_rewriting_a_file_too_large_to_copy_is_refused(steps):
    with Path("output.dat").open("wb") as large:
        large.truncate(workspace.MOST_BYTES + 1)
    with pytest.raises(InputError, match=r"output\.dat was rewritten during a run"):
        run(steps, "os.system('echo 1 > output.dat'); return 1")


def test_a_crash_an_exit_and_a_hang_each_cost_one_run_and_leave_no_process(steps, tmp_path):
    body = f"""if x[0] < 1 / 8: ctypes.string_at(0)
    if x[0] < 2 / 8: os._exit(4)
    if x[0] < 3 / 8 or x[0] > 7 / 8:
        child = subprocess.Popen(["sleep", "60"], start_new_session=True)
        with open({str(tmp_path / "pids")!r}, "a") as pids: print(child.pid, file=pids)
    if x[0] < 3 / 8: child.wait()
    return x[0]"""
    runs = run(steps, body, time_limit=1)
    messages = runs["failure_message"].values[np.argsort(runs["failure_x"].values[:, 0])]
    assert list(messages) == [
        "crashed (Segmentation fault)",
        "ended its process with status 4",
        "passed the time limit of 1 s",
    ]
    assert runs.sizes["sample"] == 5
    assert not any(is_alive(int(pid)) for pid in (tmp_path / "pids").read_text().split())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_function_may_use_multiprocessing(steps, method):
    body = f"""global pool
    pool = pool or multiprocessing.get_context("{method}").Pool(2)
    return sum(pool.map(square, [x[0], 2 * x[0]]))"""
    runs = run(steps, body, "pool = None\ndef square(a): return a * a")
    np.testing.assert_allclose(runs["y"], 5 * runs["x"] ** 2)


def test_the_users_threads_reach_the_function(steps, monkeypatch):
    monkeypatch.setenv(USERS_THREADS, json.dumps({"OMP_NUM_THREADS": "3"}))
    assert (run(steps, "return int(os.environ['OMP_NUM_THREADS'])")["y"] == 3).all()


def test_a_child_may_start_mpi_and_ends_when_the_command_is_killed(project):
    launcher = str(Path(sys.executable).with_name("mpiexec"))
    script = "from mpi4py import MPI; MPI.COMM_WORLD.rank or print(MPI.COMM_WORLD.size)"
    (project.folder / "mine.py").write_text(f"""{IMPORTS}
def f(x):
    alone = subprocess.check_output([sys.executable, "-c", {script!r}])
    pair = subprocess.check_output([{launcher!r}, "-n", "2", sys.executable, "-c", {script!r}])
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    (HERE / f"seen {{child.pid}} {{int(alone)}} {{int(pair)}} {{os.environ['OMP_NUM_THREADS']}}").touch()
    child.wait()
""")
    project.environment["OMP_NUM_THREADS"] = "3"
    driver = project.start(study=STUDY | {"function": "mine.py:f"}, cluster={"ranks": 2})
    project.wait_for(lambda: len(list(project.folder.glob("seen *"))) == 2)
    seen = [list(map(int, path.name.split()[1:])) for path in project.folder.glob("seen *")]
    os.kill(driver.pid, 9)
    driver.communicate()
    project.wait_for(lambda: not any(is_alive(pid) for pid, *_ in seen))
    assert [facts for _, *facts in seen] == [[1, 2, 3]] * 2
