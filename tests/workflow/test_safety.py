"""A run never destroys a user's work: neither their own files, nor a finished result."""

import fcntl
import shutil
import sys
from pathlib import Path

import netCDF4
import pytest
import xarray as xr

from asvfi import storage
from asvfi.errors import InputError
from asvfi.files import shipped
from asvfi.jobs import folder
from tests.marks import slow_but

QUICK = {"sectors": 1, "solver": {"rounds": 1}, "report": {"dpi": 50}}
SOLUTION = "lifted/1/solution.nc"


@pytest.fixture(scope="module")
def first(new_project):
    project = new_project()
    project.run(**QUICK)
    return project


@pytest.fixture
def solved(first, new_project):
    project = new_project()
    shutil.copytree(first.folder, project.folder, dirs_exist_ok=True)
    return project


def save(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.slow
def test_a_users_folder_is_shared_and_a_file_in_the_way_is_refused(new_project):
    project, config = new_project(), QUICK | {"results": ".", "name": "paper"}
    paper = project.folder / "paper"
    own = [save(paper / name) for name in ("figures/plot.pdf", "figures/results/plot.png", "main.tex", "logs/a.log")]
    table = save(paper / "summary.tex")
    assert "paper/summary.tex was not written by asvfi" in project.run(status=2, **config)
    assert {path for path in paper.rglob("*") if path.is_file()} == {table, *own}
    own.append(table.rename(paper / "table.tex"))
    project.run(**config)
    project.run(**config | {"report": {"dpi": 51}})
    assert [path.read_text() for path in own] == ["mine"] * len(own)


@pytest.mark.parametrize("name", ["errors.nc", SOLUTION, "report.html", "logs/collect.log", "figures/a/captions.json"])
def test_no_file_of_a_users_is_taken_for_asvfis(tmp_path, name):
    save(tmp_path / name)
    outputs = [tmp_path / one for one in ("errors.nc", "lifted/1/verdict.nc", "report.html", "figures/a/captions.json")]
    with pytest.raises(InputError, match=f"{name}.*move it"):
        folder.survey(tmp_path, outputs, [tmp_path / "logs/collect.log"])


def test_a_users_dataset_or_figure_is_refused_also_in_a_runs_own_folder(solved):
    xr.Dataset({"mine": 1}).to_netcdf(path := solved.results / "lifted/1/simulation.nc")
    with pytest.raises(InputError, match="not written by asvfi"):
        folder.survey(solved.results, [path], [])
    figure = save(solved.results / "figures/results/effects_1.png")
    with pytest.raises(InputError, match="not written by asvfi"):
        folder.publish(solved.results, {figure.with_suffix(".pdf"): b"new", figure: b"new"}, "key")
    assert (figure.read_text(), figure.with_suffix(".pdf").exists()) == ("mine", False)


@pytest.mark.parametrize("name", slow_but(["summary.tex", "figures/results/paths.pdf"], "summary.tex"))
def test_a_file_that_the_user_has_edited_is_theirs(solved, name):
    edited = save(solved.results / name)
    assert "Nothing to be done" in solved.run(**QUICK)
    before = solved.files()
    assert "has been edited" in solved.run("--config", "seed=1", status=2, **QUICK)
    assert (solved.files(), edited.read_text()) == (before, "mine")


def test_a_failed_rerun_keeps_the_last_solution_apart_and_says_where(solved):
    solution, solved.report = (solved.results / SOLUTION).read_bytes(), False
    for limit in 1e-16, 1e-17:
        shown = solved.run(status=3, accuracy={"limit": limit}, **QUICK)
        (kept,) = solved.results.glob(f"previous/*/{SOLUTION}")
        assert f"the last accepted solution, from an earlier run, is {kept}" in shown
        assert (kept.read_bytes(), (solved.results / SOLUTION).exists()) == (solution, False)


@pytest.mark.slow
def test_a_second_config_of_the_same_name_loses_no_solution(solved):
    solutions, solved.report = [], False
    for beta in 0.9, 0.85:
        solutions.append((solved.results / SOLUTION).read_bytes())
        assert "The earlier lifted/1/solution.nc is kept as" in solved.run(parameters={"beta": beta}, **QUICK)
    assert [path.read_bytes() for path in sorted(solved.results.glob(f"previous/*/{SOLUTION}"))] == solutions


@pytest.mark.slow
def test_a_dry_run_and_the_lint_leave_every_file_as_it_was(solved):
    (solved.results / "lifted/1/errors.nc").write_bytes(b"damaged")
    save(solved.results / ".left.asvfi-partial")
    with netCDF4.Dataset(solved.results / SOLUTION, "a") as file:
        file.format_version = 99
    solved.run("--dry-run", **QUICK)
    before = solved.files()
    assert "errors.nc is damaged" in solved.run("--dry-run", **QUICK)
    solved.run("--dry-run", "--config", "name=other", **QUICK)
    solved.command = [Path(sys.executable).with_name("snakemake"), "-s", shipped("Snakefile"), "--configfile"]
    assert "good condition" in solved.run("config.yaml", "--lint", **QUICK)
    assert "good condition" in solved.run("config.yaml", "--lint", name="study", study={"function": "ishigami"})
    assert solved.files() == before
    assert [path.name for path in solved.results.parent.iterdir()] == ["demo"]


@pytest.mark.parametrize("name", [SOLUTION, "lifted/1/round0/states.nc"])
def test_a_file_of_a_newer_format_is_refused_and_left(solved, name):
    with netCDF4.Dataset(solved.results / name, "a") as file:
        file.format_version = storage.FORMAT_VERSION + 1
    before = solved.files()
    assert "upgrade asvfi" in solved.run(status=2, **QUICK)
    assert solved.files() == before


def test_a_file_that_another_program_has_locked_is_not_damaged(solved):
    with (solved.results / SOLUTION).open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # As HDF5 does for a writer.
        assert "Nothing to be done" in solved.run(**QUICK)


def test_a_file_that_may_not_be_read_is_refused_and_left(solved):
    solved.patch_workers("""
def deny(event, arguments):
    if event == "open" and str(arguments[0]).endswith("solution.nc"):
        raise PermissionError(13, "Permission denied")
sys.addaudithook(deny)
""")
    before = solved.files()
    assert "solution.nc: Permission denied" in solved.run(status=2, **QUICK)
    assert solved.files() == before
