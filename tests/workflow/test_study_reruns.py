"""A study's function runs again exactly when something that it uses has changed."""

import pytest

from asvfi import storage

FUNCTION = """
import pathlib, subprocess, sys
HERE = pathlib.Path(__file__).parent
sys.path.append(str(HERE / "lib"))
import early

def f(x):
    import late
    with (HERE / "calls").open("a") as file:
        print(x, file=file)
    unseen = subprocess.check_output(["cat", HERE / "deck.txt"])
    return x[0] * early.factor * late.factor * float((HERE / "data.txt").read_text()) * float(unseen)
"""
FILES = {"f.py": FUNCTION, "lib/early.py": "factor = 1", "late.py": "factor = 1", "data.txt": "1", "deck.txt": "1"}
STUDY = {
    "function": "f.py:f",
    "inputs": {"a": {"low": 1, "high": 2}},
    "samples": 8,
    "test_samples": 10,
    "surrogates": "gp",
    "seconds_per_run": 1e-4,
    "comparison": {"sizes": []},
}


@pytest.fixture
def project(project):
    (project.folder / "lib").mkdir()
    for name, text in FILES.items():
        (project.folder / name).write_text(text)
    return project


def factor_and_calls(project, *options):
    (calls := project.folder / "calls").write_text("")
    project.run("study/runs.nc", *options, study=STUDY, depends_on="deck.txt")
    runs = storage.read(project.results / "study/runs.nc")
    return round(float(runs["y"].sum() / runs["x"].sum()), 9), bool(calls.read_text())


@pytest.mark.slow
def test_each_file_that_the_function_uses_counts_but_not_its_comments_or_its_place(project):
    assert factor_and_calls(project) == (1, True)
    for name in "f.py", "lib/early.py", "late.py":
        (project.folder / name).write_text(f'"""Costly."""\n# A comment.\n{FILES[name]}')
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    project.results = project.folder / "results/demo"
    assert factor_and_calls(project) == (1, False)
    for times, name in enumerate(["deck.txt", "lib/early.py", "late.py", "data.txt"], 1):
        (project.folder / name).write_text(FILES[name].replace("1", "2"))
        assert factor_and_calls(project) == (2**times, True)
    (project.folder / "data.txt").write_text("1")
    assert factor_and_calls(project) == (8, False)


def test_a_failed_rerun_keeps_the_last_accepted_study(project):
    project.run(study=STUDY)
    results = {name: (project.results / name).read_bytes() for name in ("study.nc", "study/surrogates.nc")}
    (project.folder / "data.txt").write_text("a typo")
    shown = project.run(status=1, study=STUDY)
    (kept,) = project.results.glob("previous/*")
    assert f"The last accepted result, from an earlier run, is {kept / 'study.nc'}" in shown
    assert {name: (kept / name).read_bytes() for name in results} == results
    assert not any((project.results / name).exists() for name in results)
