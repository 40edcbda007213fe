"""What release 0.1.0 stored still opens or is reused, and the Python of its docs still runs.

format_1.tar.xz is a project as that release left it, less the round folders. It must never be made again. It holds two
runs, some saved estimators of 3 (a + 2 b)², and the policy and value that the release gave at one state.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import asvfi

HERE = Path(__file__).parent
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (HERE / "python_blocks.md").read_text(), re.DOTALL | re.M))
SOLUTION = "lifted/100/solution.nc"


@pytest.fixture
def old(project, monkeypatch):
    shutil.unpack_archive(HERE / "format_1.tar.xz", project.folder)
    monkeypatch.chdir(project.folder)
    return project


def rerun(project, name, *options):
    project.command[2] = f"{name}.yaml"
    project.results = project.folder / "results" / name
    return project.run(*options)


def test_a_solution_gives_what_it_gave(old):
    expected, solution = json.loads(Path("expected.json").read_text()), asvfi.load(f"results/growth/{SOLUTION}")
    policy = solution.policy(capital=expected["capital"])
    np.testing.assert_allclose(policy["next_capital"][0], expected["next_capital"], rtol=1e-7)
    np.testing.assert_allclose(solution.value(capital=expected["capital"]), expected["value"], rtol=1e-10)


def test_surrogates_predict_their_function(old):
    saved = [asvfi.load_surrogate(path) for path in Path("saved").iterdir()]
    stored = "results/cantilever/study/surrogates.nc"
    saved += [asvfi.load_surrogate(stored, output="stress", kind=kind) for kind in ("asgp", "gp", "chaos")]
    assert [surrogate.predict([[0.3, 0.6]]).item() for surrogate in saved] == pytest.approx([6.75] * 7, rel=1e-6)


def test_an_upgrade_keeps_the_solution_and_a_dry_run_touches_nothing(old):
    run, before = old.folder / "results/growth", old.files()
    rerun(old, "growth", "--dry-run")
    assert old.files().items() >= before.items()
    solution, table = (run / SOLUTION).read_bytes(), (run / "summary.tex").read_bytes()
    shown = rerun(old, "growth")
    (kept,) = run.glob("previous/*")
    assert str(kept / SOLUTION) in shown
    assert ((kept / SOLUTION).read_bytes(), (kept / "summary.tex").read_bytes()) == (solution, table)
    assert (run / SOLUTION).read_bytes() != solution


def test_an_upgrade_reuses_the_finished_runs_until_the_function_changes(old):
    rerun(old, "cantilever")
    assert xarray.load_dataset(old.results / "study.nc")["mean"].item() == pytest.approx(8, rel=1e-6)
    assert len(list(old.results.glob("previous/*/study.nc"))) == 1
    Path("f.py").write_text(f"# A comment.\n{Path('f.py').read_text()}")
    assert "Nothing to be done" in rerun(old, "cantilever")
    assert not Path("calls").exists()
    Path("helper.py").write_text("scale = 6.0")
    rerun(old, "cantilever", "--omit-from", "figures")
    assert xarray.load_dataset(old.results / "study.nc")["mean"].item() == pytest.approx(16, rel=1e-6)


@pytest.mark.parametrize("page", PAGES)
def test_the_python_of_the_docs_runs(old, page):
    blocks = re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL)
    assert blocks
    if page == "docs/tutorial.md":
        Path("regions.py").write_text(blocks.pop(0))
    exec("\n".join(blocks), {"asvfi": asvfi, "xarray": xarray})
