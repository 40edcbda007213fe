"""A rerun does what a change makes necessary, and nothing else. Each test starts from a copy of one solved run."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import asvfi
from asvfi import storage
from asvfi.settings import SolverSettings
from tests.marks import slow_but

ROOT = Path(__file__).parents[2]
ROUNDS = SolverSettings().rounds
ROUND = ["states", "gradients", "subspace", "candidate"]
VERDICT = {"lifted/1/verdict.nc", "lifted/1/solution.nc", "errors.nc"}
EVERYTHING = {f"lifted/1/round{r}/{name}.nc" for r in range(ROUNDS) for name in ROUND}
EVERYTHING |= {"lifted/1/candidate.nc", "lifted/1/errors.nc"} | VERDICT
CAPITAL = np.array([[0.5, 2.0], [1.0, 1.1]])

# Each iteration says whether it found a restart file.
SHOW_RESUMING = """
from asvfi.storage import Restart
def load(self, original=Restart.load):
    state = original(self)
    print("started afresh" if state is None else "resumed")
    return state
Restart.load = load
"""


def next_capital(project, sectors=1):
    solution = asvfi.load(project.results / f"lifted/{sectors}/solution.nc")
    return solution.policy(capital=CAPITAL.reshape(-1, sectors))["next_capital"].values


def resumed(project):
    return ["resumed" in log.read_text() for log in sorted(project.results.glob("logs/lifted/*/round*/iterate.log"))]


def small(project):
    """One sector solves in a quarter of the time of two."""
    project.start = partial(project.start, sectors=1, report={"dpi": 50})
    return project


@pytest.fixture
def project(project):
    return small(project)


@pytest.fixture(scope="module")
def first(new_project):
    project = small(new_project())
    project.output = project.run()
    return project


@pytest.fixture(scope="module")
def extended(first, new_project):
    """With a case of two sectors too, which needs more than one sweep."""
    project = small(new_project(report=False))
    shutil.copytree(first.folder, project.folder, dirs_exist_ok=True)
    project.added = project.redone(sectors=[1, 2])
    return project


@pytest.fixture
def solved(first, project):
    shutil.copytree(first.folder, project.folder, dirs_exist_ok=True)
    project.patch_workers(SHOW_RESUMING)
    return project


def test_a_run_leaves_stamped_datasets_and_a_table(first):
    assert set(first.written()) == EVERYTHING
    for path in EVERYTHING:
        stamps = storage.read(first.results / path).attrs
        assert json.loads(stamps["config"])["solver"]["rounds"] == ROUNDS
        assert (stamps["seed"], stamps["ranks"]) == (0, 1)
    errors = storage.read(first.results / "errors.nc")
    assert errors["status"].loc["lifted", 1] == "solved"
    assert errors["seconds"].loc["lifted", 1, "iterate"] > 0
    names = "policy_error", "policy_error_max", "euler_mean"
    assert " ".join(["solved", *(f"{errors[name].item():.1e}" for name in names)]) in " ".join(first.output.split())
    assert "sweep" in first.output


@pytest.mark.parametrize("config", [{}, {"cluster": {"ranks": 2}}], ids=["unchanged", "other ranks"])
def test_nothing_reruns(solved, config):
    solved.report = True
    before = solved.written()
    assert "Nothing to be done" in solved.run(**config)
    assert solved.written() == before


def test_another_sector_count_runs_that_case_and_the_collection(extended):
    assert extended.added == {path.replace("lifted/1", "lifted/2") for path in EVERYTHING}


def test_another_error_sample_solves_nothing(solved):
    assert solved.redone(accuracy={"states": 16}) == {"lifted/1/errors.nc"} | VERDICT


@pytest.mark.slow
def test_a_report_setting_only_draws_and_a_simulation_only_simulates(solved):
    solved.report = True
    page, simulation = (solved.results / "report.html").read_bytes(), {"paths": 2, "periods": 5, "burn_in": 0}
    assert solved.redone(report={"dpi": 51}, simulation=simulation) == {"lifted/1/simulation.nc"}
    assert (solved.results / "report.html").read_bytes() != page


def test_a_missed_limit_withdraws_the_solution_and_fails_every_rerun(solved):
    for _ in range(2):
        output = solved.run(status=3, accuracy={"limit": 1e-14})
        verdict = storage.read(solved.results / "lifted/1/verdict.nc")
        assert verdict["advice"].item() in output
        assert not (solved.results / "lifted/1/solution.nc").exists()


@pytest.mark.slow
def test_a_higher_cap_continues(extended, project):
    project.patch_workers(SHOW_RESUMING)
    project.run(status=3, sectors=2, solver={"max_sweeps": 1})
    project.run(sectors=2)
    assert resumed(project)[0]
    np.testing.assert_allclose(next_capital(project, 2), next_capital(extended, 2), rtol=1e-5)


@pytest.mark.slow
def test_a_higher_cap_keeps_the_work_of_every_round(first, solved):
    solved.run(solver={"max_sweeps": 1000})
    np.testing.assert_array_equal(next_capital(solved), next_capital(first))
    assert resumed(solved) == [True] * ROUNDS


@pytest.mark.parametrize("records", slow_but(["kept", "lost"], "lost"))
def test_another_parameter_starts_afresh(first, solved, records):
    if records == "lost":
        shutil.rmtree(solved.folder / ".snakemake")
    assert solved.redone(parameters={"beta": 0.9}) == EVERYTHING
    assert resumed(solved) == [False] * ROUNDS
    assert abs(next_capital(solved) / next_capital(first) - 1).max() > 1e-3


@pytest.mark.slow
def test_a_change_to_the_solver_starts_afresh_and_one_elsewhere_does_not(solved):
    copy = solved.folder / "patch"
    for name in "asvfi", "workflow":
        shutil.copytree(ROOT / name, copy / name)
    shutil.copy(ROOT / "Snakefile", copy)

    def edit(name, line):
        (path := copy / "asvfi" / name).write_text(f"{path.read_text()}\n{line}\n")

    edit("surrogates/chaos.py", "EDITED = True")
    edit("models/growth.py", "# A comment.")
    assert solved.redone() == set()
    edit("models/growth.py", "EDITED = True")
    assert solved.redone() == EVERYTHING
    assert resumed(solved) == [False] * ROUNDS


@pytest.mark.slow
def test_deleting_the_rounds_solves_nothing_again(solved):
    for round in solved.results.glob("lifted/1/round*"):
        shutil.rmtree(round)
    solved.report = True
    assert "Nothing to be done" in solved.run()
    assert solved.redone(report={"dpi": 51}, simulation={"paths": 2, "periods": 5}) == {"lifted/1/simulation.nc"}


def test_an_input_made_with_other_settings_is_never_used(solved):
    only_iterate = ["lifted/1/round0/candidate.nc", "--allowed-rules", "iterate"]
    assert "made with other settings" in solved.run(*only_iterate, status=1, seed=1)


@pytest.mark.parametrize(
    "name", slow_but(["solution.nc", "candidate.nc", f"round{ROUNDS - 1}/candidate.nc"], "solution.nc")
)
def test_a_truncated_file_is_made_again_while_a_reader_holds_the_results(first, solved, name):
    path = solved.results / "lifted/1" / name
    path.write_bytes(path.read_bytes()[:2000])
    with xr.open_dataset(solved.results / "errors.nc") as held:
        assert f"lifted/1/{name}" in solved.redone()
        assert held["status"].item() == "solved"
    np.testing.assert_allclose(next_capital(solved), next_capital(first), rtol=1e-9)


@pytest.mark.slow
def test_a_warm_start_gives_the_same_answer_from_nearer(extended, project):
    project.run(sectors=2, warm_start=str(extended.results / "lifted/2/solution.nc"))
    warm, cold = (storage.read(one.results / "lifted/2/round0/candidate.nc") for one in (project, extended))
    assert warm["sweep_change"][0] < cold["sweep_change"][0]
    np.testing.assert_allclose(next_capital(project, 2), next_capital(extended, 2), rtol=1e-4)


@pytest.mark.slow
def test_plain_snakemake_gives_the_same_files_and_status(first, project):
    snakemake = Path(sys.executable).with_name("snakemake")
    project.command = [snakemake, "--snakefile", ROOT / "Snakefile", "--cores", "2", "--configfile", "config.yaml"]
    project.report = True
    assert project.redone(seed=0) == EVERYTHING
    assert (project.results / "report.html").exists()
    np.testing.assert_array_equal(next_capital(project), next_capital(first))
    page = (project.results / "report.html").read_bytes()
    project.run("--report", seed=0)
    assert (project.folder / "report.html").exists()
    assert (project.results / "report.html").read_bytes() == page
    assert "no acceptable result" in project.run(status=1, accuracy={"limit": 1e-14})


def test_a_dry_run_lists_jobs_and_changes_no_result(solved):
    before = solved.written()
    assert "rule iterate" in solved.run("--dry-run", "--config", "seed=1")
    assert solved.written() == before
    assert subprocess.run(solved.command, cwd=solved.folder, capture_output=True).returncode == 0
    assert solved.written() == before
