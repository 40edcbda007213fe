"""The package installed outside the checkout, and a first run from `asvfi init`."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from click.testing import CliRunner

from asvfi.cli import main
from tests.marks import slow_but

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", slow_but(["wheel", "git"], "wheel"))
def test_an_installed_copy_solves_the_sample_model(tmp_path, source):
    tree, environment, folder = tmp_path / "tree", tmp_path / "my env", tmp_path / "my project"
    for name in "asvfi", "workflow", "config":
        shutil.copytree(ROOT / name, tree / name)
    for path in ROOT / "Snakefile", ROOT / "pyproject.toml", ROOT / ".gitignore", *ROOT.glob("*.md"):
        shutil.copy(path, tree)
    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "--target", "wheel", cwd=tree)
        (package,) = tree.glob("dist/*.whl")
    else:
        for command in ["init"], ["add", "."], ["commit", "--message", "test"]:
            call("git", "-c", "user.name=test", "-c", "user.email=test@example.org", *command, cwd=tree)
        package = f"git+{tree.as_uri()}"

    # The new environment borrows this one's libraries, but not its link to the checkout.
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [environment / "bin/python", "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    call(*pip, "--ignore-installed", package, cwd=tmp_path)
    shutil.rmtree(tree)

    folder.mkdir()
    assert str(packages) in call(environment / "bin/python", "-c", "import asvfi; print(asvfi.__file__)", cwd=folder)
    call(environment / "bin/asvfi", "init", cwd=folder)
    assert "solved" in call(environment / "bin/asvfi", "run", "config.yaml", "--config", "sectors=1", cwd=folder)
    assert (folder / "results/demo/lifted/1/solution.nc").exists()


@pytest.mark.slow
def test_editing_the_model_file_solves_again(project):
    assert CliRunner().invoke(main, ["init", str(project.folder)]).exit_code == 0
    config = {"model": "my_model.py:economy", "sectors": 1, "solver": {"rounds": 1}}
    everything = project.redone(**config)
    model = project.folder / "my_model.py"
    model.write_text(model.read_text().replace("phi / 2", "phi / 3"))
    assert project.redone(**config) == everything


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "my_model.py").write_text("mine")
    result = CliRunner().invoke(main, ["init", str(tmp_path)])
    assert (result.exit_code, "already holds my_model.py" in result.output) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"my_model.py": "mine"}


@pytest.mark.parametrize("options", [["--cores", "many"], ["--config", "solver.rounds=1"], ["--directory", "there"]])
def test_a_bad_option_is_refused_by_name(project, options):
    output = project.run(*options, status=2)
    assert options[0] in output
    assert "Traceback" not in output
