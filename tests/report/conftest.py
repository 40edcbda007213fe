"""Three small runs, which every test of the report reads."""

import pytest

FUNCTION = """
import numpy as np

def f(x):
    return [1e6 + np.exp(x[0] + 2 * x[1]), 3.0 if x[0] < 0.95 else np.nan]
"""


@pytest.fixture(scope="package")
def model(new_project):
    """Two solved cases beside two comparisons that are not solved."""
    project = new_project()
    project.config = {"sectors": [2, 3], "method": ["lifted", "linear"], "solver": {"rounds": 2}}
    project.config["cluster"] = {"account": "grant-4711"}
    project.run(**project.config)
    return project


@pytest.fixture(scope="package")
def failed(new_project):
    project = new_project()
    project.run(status=3, solver={"max_sweeps": 1})
    return project


@pytest.fixture(scope="package")
def study(new_project):
    """Two inputs, names that are markup, an output with a large offset, a constant one, and runs that fail."""
    project = new_project()
    project.inputs = ["$\\frac{$ & a rather long name of an input", "_<i>x</i>"]
    project.outputs = ["=1+1 <script>alert(1)</script>", "50%_$a$"]
    (project.folder / "f.py").write_text(FUNCTION)
    settings = {
        "function": "f.py:f",
        "inputs": {name: {"low": 0, "high": 1} for name in project.inputs},
        "outputs": project.outputs,
        "samples": 32,
        "test_samples": 40,
        "seconds_per_run": 1e-5,
        "comparison": {"sizes": [8, 16], "seeds": 2},
    }
    project.run(status=3, study=settings, report={"dpi": 60, "truetype": True})
    return project
