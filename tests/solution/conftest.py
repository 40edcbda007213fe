"""Brock and Mirman's economy as a user's file. Its policy is k' = alpha beta k^alpha exp(0.01 shock)."""

import pytest

MODEL = """
import sympy, asvfi
k, c, e, alpha, beta = sympy.symbols("k c e alpha beta")
economy = asvfi.Model(
    parameters={alpha: 0.36, beta: 0.9},
    states={k: asvfi.State(0.08, 0.4)},
    controls={c: asvfi.Control(lower=0, upper=k**alpha, guess=(1 - alpha) * k**alpha)},
    shocks=[e],
    reward=sympy.log(c),
    transition={k: (k**alpha - c) * sympy.exp(0.01 * e)},
    discount=beta,
    quantities={"output": k**alpha},
)
"""


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    (file := tmp_path_factory.mktemp("model") / "mine.py").write_text(MODEL)
    return file
