"""What all tests share: repeatable property tests, and a folder in which to use the command line."""

import atexit
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import settings
from ruamel.yaml import YAML

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


class Project:
    """A user's folder. `run(sectors=3)` writes those keys to config.yaml and calls `asvfi run` on it."""

    def __init__(self, folder, report):
        self.folder = folder
        self.report = report
        self.folder.mkdir(exist_ok=True)
        self.results = folder / "results/demo"
        self.environment = dict(os.environ)
        self.command = [Path(sys.executable).with_name("asvfi"), "run", "config.yaml", "--cores", "2"]

    def start(self, *options, **config):
        YAML(typ="safe").dump(config, self.folder / "config.yaml")
        process = subprocess.Popen(
            [*self.command, *([] if self.report else ["--omit-from=figures"]), *options],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        atexit.register(process.kill)  # A failed test must not leave a run behind.
        return process

    def run(self, *options, status=0, **config):
        """Returns what the terminal showed."""
        return self.finish(self.start(*options, **config), status)

    @staticmethod
    def finish(process, status=0):
        output, _ = process.communicate(timeout=200)
        assert process.returncode == status, output
        return output

    def written(self):
        """When each dataset of the run was written, restart files and earlier results aside."""
        paths = (path for path in self.results.rglob("*.nc") if not re.search(r"\.restart|/previous/", str(path)))
        return {str(path.relative_to(self.results)): path.stat().st_mtime_ns for path in paths}

    def files(self):
        """Every file of the project and when it was written, but for the config and Snakemake's own records."""
        paths = (path for path in self.folder.rglob("*") if path.is_file() and ".snakemake" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in paths if path.name != "config.yaml"}

    def redone(self, *options, **config):
        """Run, and return the datasets that were written."""
        before = self.written()
        self.run(*options, **config)
        return {path for path, _ in self.written().items() - before.items()}

    def patch_workers(self, code):
        """Run `code` at the start of each worker, to inject a fault or a delay."""
        (self.folder / "patch").mkdir(exist_ok=True)
        script = f"import sys\nif 'asvfi.jobs' in sys.orig_argv:\n    exec({code!r})"
        (self.folder / "patch/sitecustomize.py").write_text(script)
        path = os.pathsep.join(filter(None, [str(self.folder / "patch"), os.environ.get("PYTHONPATH")]))
        self.environment.update(PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="1")

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not (found := condition()):
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.05)
        return found


@pytest.fixture(scope="session")
def new_project(tmp_path_factory):
    """For fixtures that outlive one test."""
    return lambda report=True: Project(tmp_path_factory.mktemp("project") / "my folder", report)


@pytest.fixture
def project(new_project):
    return new_project()
