"""Solve the examples with default settings, and print their true errors as a Markdown table.

    python benchmarks/gallery.py [--seeds N] [CASE ...]

The mean error is that of the least accurate variable in examples/truth/CASE.json. A case holds if it is within both
limits and understates its mean error at most five times. The exit status is 1 if one does not.
"""

import json
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from ruamel.yaml import YAML

import asvfi
from asvfi.config import reading

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
CASES = sorted(path.stem for path in (EXAMPLES / "truth").glob("*.json"))
UNDERSTATEMENT = 5
TRUTH_ACCURACY = 1e-6
TRUTH_WITHOUT_RISK = {"countries_shocks", "network_shocks"}
"""Cases whose truth is too far from the model's own policy to judge a claim."""


@dataclass(frozen=True)
class Result:
    name: str
    mean: float
    largest: float
    limits: tuple[float, float]
    claimed: float
    seconds: float

    @property
    def holds(self):
        honest = self.name in TRUTH_WITHOUT_RISK or self.mean <= UNDERSTATEMENT * self.claimed + TRUTH_ACCURACY
        return self.mean <= self.limits[0] and self.largest <= self.limits[1] and honest


def load(name):
    """The keywords of `asvfi.solve`, the states, the true policy there, and limits on the mean and largest error."""
    keywords = YAML(typ="safe").load(EXAMPLES / f"{name}.yaml")
    del keywords["name"]
    config = reading.load([EXAMPLES / f"{name}.yaml"])  # It finds the files that the example names.
    keywords |= {key: getattr(config, key) for key in ("model", "parameters") if key in keywords}
    case = json.loads((EXAMPLES / "truth" / f"{name}.json").read_text())
    states, truth = ({key: np.array(values) for key, values in case[part].items()} for part in ("states", "truth"))
    return keywords, states, truth, tuple(case["limits"])


def run(name, **settings):
    """Solve one case and measure it. `settings` are further keywords of `asvfi.solve`, such as the seed."""
    keywords, states, truth, limits = load(name)
    solve = asvfi.solve  # The first use imports the solver, which is not timed.
    began = time.process_time()
    solution = solve(**keywords | settings)
    seconds = time.process_time() - began
    with warnings.catch_warnings(action="ignore"):
        policy = solution.policy(**states)
    errors = np.array([abs(policy[key].values / true - 1) for key, true in truth.items()])
    claimed = float(solution.errors["policy_error"])
    return Result(name, float(errors.mean(axis=(1, 2)).max()), float(errors.max()), limits, claimed, seconds)


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
@click.option("--seeds", default=1, type=click.IntRange(1), help="Solve with each seed from 0 to this, less one.")
def main(cases, seeds):
    print("| Case | Seed | True error: mean / largest | Limits | Claimed | CPU s | Holds |\n" + "|---" * 7 + "|")
    short = 0
    for name in cases or CASES:
        for seed in range(seeds):
            try:
                found = run(name, seed=seed)
            except (asvfi.NotSolvedError, asvfi.InputError, ArithmeticError) as error:
                holds, cells = False, f"{type(error).__name__}: {' '.join(str(error).split())[:100]} | | |"
            else:
                holds = found.holds
                cells = (
                    f"{found.mean:.1e} / {found.largest:.1e} | {found.limits[0]:.0e} / {found.limits[1]:.0e} | "
                    f"{found.claimed:.1e} | {found.seconds:.1f}"
                )
            short += not holds
            print(f"| `{name}` | {seed} | {cells} | {'yes' if holds else 'no'} |", flush=True)
    sys.exit(short > 0)


if __name__ == "__main__":
    main()
