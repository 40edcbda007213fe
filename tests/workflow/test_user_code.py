"""A user's file sees its own modules, as they are now, and what it reads is recorded."""

import importlib
import py_compile
import sys
import time

import pytest

import asvfi
from asvfi import reads
from asvfi.files import content_digest, shipped
from asvfi.user_code import defined_in

IMPORTS = {
    "at the top": ("calibration.py", "import calibration\ndef f(): return calibration.beta"),
    "in the function": ("calibration.py", "def f():\n    import calibration\n    return calibration.beta"),
    "from a folder": ("lib/calibration.py", "from lib import calibration\ndef f(): return calibration.beta"),
    "by sys.path": (
        "lib/calibration.py",
        "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parent / 'lib'))\n"
        "def f():\n    import calibration\n    return calibration.beta",
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "main.py"


@pytest.mark.parametrize(("module", "code"), IMPORTS.values(), ids=IMPORTS)
def test_each_project_gets_its_own_module_as_it_is_now(tmp_path, module, code):
    path = sys.path[:]
    one, two = (defined_in(write(tmp_path / f"{n}", {"main.py": code, module: f"beta = {n}"}))["f"] for n in (1, 2))
    assert [one(), two(), one()] == [1, 2, 1]
    assert defined_in(write(tmp_path / "1", {module: "beta = 3"}))["f"]() == 3
    assert sys.path == path
    assert not {"calibration", "lib"} & sys.modules.keys()
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_sessions_own_module_serves_only_its_project(tmp_path, monkeypatch):
    one, two = (
        write(tmp_path / f"{n}", {"main.py": IMPORTS["at the top"][1], "calibration.py": f"beta = {n}"}) for n in (1, 2)
    )
    monkeypatch.syspath_prepend(one.parent)
    calibration = importlib.import_module("calibration")
    calibration.beta = 5
    assert [defined_in(file)["f"]() for file in (two, one)] == [2, 5]
    assert sys.modules.pop("calibration") is calibration


def test_two_projects_solved_in_one_process_each_get_their_own_calibration(tmp_path):
    code = "import calibration\n" + shipped("config/template/my_model.py").read_text()
    assert "beta: 0.95" in code
    values = []
    for beta in 0.95, 0.9:
        files = {"main.py": code.replace("beta: 0.95", "beta: calibration.beta"), "calibration.py": f"beta = {beta}"}
        solution = asvfi.solve(f"{write(tmp_path / str(beta), files)}:economy", sectors=1, parameters={"sigma": 0})
        # Capital 1 is the steady state, where output less depreciation is consumed.
        consumption = solution.policy(capital=1.0)["consumption"].item()
        values.append(consumption / ((1 / beta - 1 + 0.08) / 0.36 - 0.08))
    assert values == pytest.approx([1, 1], rel=1e-3)


READER = """
import pathlib, subprocess, tempfile
import numpy as np
import compiled
HERE = pathlib.Path(__file__).parent
TABLE = np.loadtxt(HERE / "table.txt")

def f():
    import late, pandas, wave
    pandas.read_csv(HERE / "data/prices.csv")
    with tempfile.TemporaryDirectory() as scratch:
        (link := pathlib.Path(scratch, "link")).symlink_to(HERE / "deck.txt")
        link.read_text()
    count = int((HERE / "count").read_text())
    (HERE / "count").write_text(str(count + 1))
    subprocess.run("echo 1 > out.txt", shell=True, cwd=HERE)
    return (HERE / "out.txt").read_text()
"""


def test_imports_and_data_are_recorded_and_scratch_files_and_libraries_are_not(tmp_path):
    used = {"main.py": READER, "compiled.py": "", "late.py": "", "table.txt": "1", "data/prices.csv": "p\n1"}
    used["deck.txt"] = ""
    file = write(tmp_path / "project", used | {"count": "0", "out.txt": "0", "unused.py": ""})
    py_compile.compile(file.with_name("compiled.py"))
    function = defined_in(file)["f"]
    time.sleep(0.02)  # The clock of file times is coarse.
    with reads.recording(tmp_path / "records"):
        assert function() == function() == "1\n"
    assert reads.recorded(tmp_path / "records") == {name: reads.present(file.parent / name) for name in used}


@pytest.mark.parametrize(
    ("code", "same"),
    [
        ('"""Costly."""\n\n\ndef f( x ):  # of x\n    """Twice."""\n    return (2*x, "a")\n', True),
        ("def f(x):\r\n\treturn 2 * x, 'a'\r\n", True),
        ("def f(x): return 2.0 * x, 'a'", False),
        ("def f(x): return 2 * x, 'b'", False),
        ("def f(x): return 2 * x, 'a' (", False),
    ],
)
def test_only_an_edit_of_the_code_itself_changes_its_hash(tmp_path, code, same):
    original = content_digest(write(tmp_path, {"main.py": "def f(x): return 2 * x, 'a'"}))
    assert (content_digest(write(tmp_path, {"main.py": code})) == original) == same
