"""Studies through `asvfi run`."""

import re
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import asvfi
from asvfi.config.reading import load
from asvfi.study import sources

ROOT = Path(__file__).parents[2]
FUNCTION = """
import os, pathlib, time
import numpy as np

HERE = pathlib.Path(__file__).parent

def f(x):
    calls = HERE / "calls"
    while (HERE / "hold").exists() and calls.exists() and len(calls.read_text().splitlines()) >= 6:
        (HERE / "held").touch()
        time.sleep(0.05)
    if (HERE / "hold").exists():
        time.sleep(0.3)
    with calls.open("a") as file:
        print(os.getpid(), *x, file=file)
    return {"sum": np.exp(x[0] - x[1]), "product": x[0] * x[1]}
"""
STUDY = {
    "function": "mine.py:f",
    "inputs": {"a": {"low": 0, "high": 1}, "b": {"low": 0, "high": 1}},
    "outputs": ["sum", "product"],
    "gradients": "forward",
    "samples": 20,
    "test_samples": 20,
    "grid": 3,
    "seconds_per_run": 1e-3,
    "comparison": {"sizes": [8]},
}


def calls(project):
    return [line.split(maxsplit=1) for line in (project.folder / "calls").read_text().splitlines()]


def test_a_kill_loses_no_run_and_later_changes_redo_only_what_they_touch(project):
    (project.folder / "mine.py").write_text(FUNCTION)
    (project.folder / "hold").touch()
    driver = project.start(study=STUDY)
    project.wait_for((project.folder / "held").exists)
    for process in [*psutil.Process(driver.pid).children(recursive=True), driver]:
        process.kill()
    driver.communicate()
    (project.folder / "hold").unlink()

    assert "varies along 1 of 2 directions" in project.run(study=STUDY, cluster={"ranks": 2})
    assert len({process for process, _ in calls(project)}) == 3
    assert len(calls(project)) == len({point for _, point in calls(project)}) == 9 + 20 * 3 + 20 + 9
    result = xr.load_dataset(project.results / "study.nc")
    np.testing.assert_allclose(result["mean"], [(np.e - 1) ** 2 / np.e, 1 / 4], rtol=1e-6)
    np.testing.assert_allclose(result["sobol_first"].sel(output="product"), 3 / 7, rtol=1e-5)
    for kind in ("asgp", "gp", "chaos", "auto"):
        surrogate = asvfi.load_surrogate(project.results / "study/surrogates.nc", output="product", kind=kind)
        assert surrogate.predict([[0.3, 0.5]]) == pytest.approx(0.15, abs=1e-4)
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/studies.md").read_text()))
    assert {name.removesuffix("_error") for name in set(result.data_vars) - documented} <= documented

    assert project.redone(study=STUDY) == set()
    project.report = False
    redone = project.redone(study=STUDY | {"chaos": {"order": 2}})
    assert redone == {"study/surrogates.nc", "study/errors.nc", "study.nc"}
    (project.folder / "mine.py").write_text(FUNCTION.replace("x[0] * x[1]", "x[0] / int(x[1] < 0.8)"))
    shown = project.run(study=STUDY | {"surrogates": "gp", "comparison": {"sizes": []}}, status=3)
    assert "failed_runs" in shown
    assert "At a=" in shown


@pytest.mark.slow
def test_adaptive_sampling_across_ranks(project):
    project.report = False
    chaos = {"adaptive": True, "multi_element": True}
    study = {"function": "discontinuous", "gradients": "forward", "chaos": chaos, "comparison": {"sizes": []}}
    project.run(study=study, cluster={"ranks": 2})
    result = xr.load_dataset(project.results / "study.nc").sel(output="y", surrogate="chaos")
    assert result["chaos_regions"] == 2
    assert result["nrmsd"] < 0.05
    assert result["adaptive_runs"][-1] == result.attrs["training_runs"] == 9 + 3 * result.sizes["sample"]


def test_a_bad_table_is_refused_before_any_job(project):
    (project.folder / "runs.csv").write_text("a,y\n" + "0.5,1\n2,1\n" * 5)
    shown = project.run(study={"table": "runs.csv", "inputs": {"a": {"low": 0, "high": 1}}, "outputs": "y"}, status=2)
    assert "line 3: input 'a' is 2" in shown
    assert not project.results.exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/study*.yaml")), ids=lambda path: path.name)
def test_the_example_configs_are_accepted(path):
    samples, inputs = sources.check(load([path]).study)
    assert samples > inputs
