"""Solve 100 random calibrations and ranges with default settings, and hold each claimed error against the true one.

    python benchmarks/trial.py [--only INDEX_OR_MODEL ...] [--seed N] [--stop-after SECONDS]

trial.json holds the draws, over the models of textbook.py and examples/ and the built-in `growth`. Parameters were
drawn over ordinary values, from a fixed seed. Ranges are narrow, usual or wide around the steady state, or
off-centre, which leaves the steady state out. About a third of the draws are in other units. Draws 0 and 1 keep the
declared ranges and calibration of `jermann`, without its shocks, and of `brock_mirman`. A draw was repeated if its
value was unbounded, its portfolio was near a limit, or the declared guess was infeasible at a test state or a corner.

The test states are a Latin hypercube over the ranges, half of them in logs where a range is positive. The truths
share no code with asvfi. With shocks, they are closed forms or come from endogenous grids, and `accuracy` is their
mean relative change from a coarser grid or quadrature rule. Otherwise the shocks are switched off and IPOPT finds the
whole optimal path from each state, and `accuracy` is the change, at two states, from a horizon a quarter shorter.

The true error is the mean relative error of the least accurate control. A control that reaches zero at a test state or
a corner is measured against at least its root mean square, and one that is always zero against the largest control's.
"""

import argparse
import json
import runpy
import time
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import sympy

import asvfi
from asvfi.models.growth import growth

HERE = Path(__file__).resolve().parent
DRAWS = json.loads((HERE / "trial.json").read_text())
UNDERSTATEMENT = 5


@cache
def _defined_in(path):
    return runpy.run_path(str(path))


def declared(name, sectors):
    if name == "growth":
        return growth(sectors)
    if name in (textbook := _defined_in(HERE / "textbook.py")):
        return textbook[name](sectors)
    file, key = ("resale", "split") if name == "resale_split" else (name, "model")
    model = _defined_in(HERE.parent / "examples" / f"{file}.py")[key]
    return model(sectors) if callable(model) else model


def in_units(model, units):
    """The same problem with each named state and control, the `reward` and the `coupling` times its factor."""
    old = {symbol: symbol / units[symbol.name] for symbol in [*model.states, *model.controls] if symbol.name in units}

    def times(name, expression):
        if expression is None:
            return None
        expression = sympy.sympify(expression).xreplace(old)
        return units[str(name)] * expression if str(name) in units else expression

    return replace(
        model,
        states={x: asvfi.State(times(x, state.low), times(x, state.high)) for x, state in model.states.items()},
        controls={
            u: asvfi.Control(guess=times(u, given.guess), lower=times(u, given.lower), upper=times(u, given.upper))
            for u, given in model.controls.items()
        },
        reward=times("reward", model.reward),
        transition={x: times(x, rule) for x, rule in model.transition.items()},
        coupling=[times("coupling", rule) for rule in model.coupling],
        quantities={name: times(None, rule) for name, rule in model.quantities.items()},
    )


def load(index):
    """The keywords of `asvfi.solve`, the states, and the true controls there. Each array is (points, sectors)."""
    draw = DRAWS[index]
    sectors, units = draw["sectors"], draw["units"]
    model = declared(draw["model"], sectors)
    ranges = {sympy.Symbol(name): asvfi.State(*ends) for name, ends in draw["ranges"].items()}
    model = in_units(replace(model, states={**model.states, **ranges}), units)
    states, truth = (
        {name: units.get(name, 1) * np.reshape(values, (-1, sectors)) for name, values in draw[part].items()}
        for part in ("states", "truth")
    )
    return {"model": model, "sectors": sectors, "parameters": draw["parameters"]}, states, truth


def true_errors(index, solution):
    """The least accurate control's name, and its mean and largest relative error."""
    _, states, truth = load(index)
    with warnings.catch_warnings(action="ignore"):
        policy = solution.policy(**states)
    typical = {name: np.sqrt(np.mean(true**2)) for name, true in truth.items()}
    errors = {}
    for name, true in truth.items():
        least = (typical[name] or max(typical.values())) if name in DRAWS[index]["reach_zero"] else 0
        errors[name] = abs(policy[name].values - true) / np.maximum(abs(true), least)
    worst = max(errors, key=lambda name: np.nan_to_num(errors[name].mean(), nan=np.inf))
    return worst, float(errors[worst].mean()), float(errors[worst].max())


def attempt(index, seed=0):
    """Whether the draw is solved, whether it then understates its error, and its line."""
    keywords, began = load(index)[0], time.process_time()
    try:
        solution = asvfi.solve(**keywords, seed=seed)
        seconds = time.process_time() - began
        control, mean, largest = true_errors(index, solution)
    except Exception as error:
        message = " ".join(str(error).split())[:160]
        return False, False, f"{type(error).__name__} after {time.process_time() - began:.1f} CPU s: {message}"
    claimed = float(solution.errors["policy_error"])
    understates = not mean <= UNDERSTATEMENT * claimed + DRAWS[index]["accuracy"]
    line = (
        f"solved  {mean:.1e} / {largest:.1e}  claims {claimed:.1e}  ratio {mean / claimed if claimed else np.inf:7.2f}"
        f"  {seconds:5.1f} CPU s  {control}{'  UNDERSTATED' if understates else ''}"
    )
    return True, understates, line


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[], metavar="INDEX_OR_MODEL")
    parser.add_argument("--stop-after", type=float, default=np.inf, metavar="SECONDS", help="start no draw after this")
    parser.add_argument("--seed", type=int, default=0, help="the solver's")
    arguments = parser.parse_args()
    labels = [{str(index), draw["model"]} for index, draw in enumerate(DRAWS)]
    if unknown := set(arguments.only).difference(*labels):
        parser.error(f"no such draw or model: {', '.join(sorted(unknown))}")
    chosen = [index for index, label in enumerate(labels) if not arguments.only or label & set(arguments.only)]

    began, tried, solved, understated = time.monotonic(), 0, 0, 0
    for index in chosen:
        if time.monotonic() - began > arguments.stop_after:
            break
        draw, (is_solved, understates, line) = DRAWS[index], attempt(index, arguments.seed)
        tried, solved, understated = tried + 1, solved + is_solved, understated + understates
        kind = draw["kind"] + (", units" if draw["units"] else "")
        print(f"{index:2} {draw['model']:14} {draw['sectors']:2} {kind:17} {line}", flush=True)
    print(
        f"{solved} of {tried} solved. {understated} of them have a true mean error over {UNDERSTATEMENT} times the "
        f"claim plus the truth's accuracy. {len(chosen) - tried} were not tried."
    )


if __name__ == "__main__":
    main()
