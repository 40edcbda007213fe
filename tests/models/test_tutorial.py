"""The code of docs/tutorial.md, as it stands on the page."""

import re
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from ruamel.yaml import YAML

import asvfi
from asvfi.config.schema import Config


def test_the_tutorial_runs_and_its_solution_outlives_the_model_file(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tutorial.md").read_text()
    model, script, config = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    Path("regions.py").write_text(model)
    assert len(Config(**YAML(typ="safe").load(config)).cases) == 2
    exec(script, names := {})
    investment = names["policy"]["investment"].values[0]
    assert investment[:10].min() > investment[10:].max()
    assert_allclose(names["paths"]["capital"][0, -1].mean(), 1, atol=0.03)

    Path("regions.py").unlink()
    loaded = asvfi.load("regions.nc")
    assert_allclose(loaded.policy(capital=np.repeat([0.6, 1.4], 10))["investment"][0], investment)
    assert_allclose(loaded.policy(capital=1)["next_capital"], 1, atol=1e-3)
