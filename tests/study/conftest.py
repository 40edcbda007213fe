from pathlib import Path

import numpy as np
import pytest

from asvfi.config.reading import load
from asvfi.files import content_digest
from asvfi.parallel import World
from asvfi.study import comparison, directions, fitting, measures, sampling, sources, verdict
from asvfi.study.runner import Journal


class Steps:
    """A study's steps, in this process and the working folder."""

    def runs(self, seed=0, **keys):
        study = load([], {"study": keys}).study
        sources.check(study)
        journal = Journal(Path("results/runs.restart"), content_digest(study.file) if study.file else "", 0)
        return study, sampling.run(study, seed, sampling.design(study, seed), World(), journal, print)

    def start(self, seed=0, **keys):
        study, runs = self.runs(seed, **keys)
        return study, runs, directions.estimate(study, seed, runs)

    def finish(self, seed=0, **keys):
        study, runs, found = self.start(seed, **{"comparison": {"sizes": []}} | keys)
        self.fits = fitting.fit(study, runs, found)
        measured = measures.measure(study, seed, runs, found, self.fits)
        return verdict.collect(study, runs, found, measured, comparison.compare(study, seed, runs, found, World()))

    @staticmethod
    def function(body, preamble=""):
        Path("mine.py").write_text(f"import numpy as np\n{preamble}\ndef f(x):\n    {body}\n")
        return "mine.py:f"

    def table(self, X, y, **keys):
        """The study of a table, with inputs named a, b, c and so on."""
        names = list("abcdefghijkl"[: X.shape[1]])
        np.savetxt("runs.csv", np.column_stack([X, y]), header=" ".join([*names, "y"]))
        return self.finish(**{"table": "runs.csv", "inputs": names, "outputs": "y"} | keys).isel(output=0)


@pytest.fixture
def steps(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Steps()
