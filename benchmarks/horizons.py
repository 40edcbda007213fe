"""Backward induction: the growth of its time with the horizon, a life cycle, and DICE."""

from pathlib import Path

import numpy as np
from commands import workflow_from
from measuring import CPU, Figure, Row, cpu_seconds
from risks import example_row
from sympy import exp, log, symbols

import asvfi.api

DICE = Path(__file__).parents[1] / "config/dice.yaml"
ALPHA, BETA = 0.3, 0.94


def _brock_mirman(horizon):
    """With nothing left at the end, the share consumed is (1 - alpha beta) / (1 - (alpha beta)^(periods left))."""
    k, c, shock = symbols("k c shock")
    model = asvfi.Model(
        states={k: asvfi.State(0.05, 0.4)},
        controls={c: asvfi.Control(lower=0, upper=k**ALPHA, guess=0.7 * k**ALPHA)},
        shocks=[shock],
        reward=log(c),
        transition={k: (k**ALPHA - c) * exp(0.02 * shock)},
        discount=BETA,
        horizon=horizon,
    )
    solution, (seconds, _) = cpu_seconds(lambda: asvfi.solve(model, progress=False), 1)
    periods, capital = np.arange(1000) % horizon, np.random.default_rng(0).uniform(0.05, 0.4, 1000)
    true = (1 - ALPHA * BETA) / (1 - (ALPHA * BETA) ** (horizon - periods)) * capital**ALPHA
    error = np.abs(solution.policy(period=periods, k=capital)["c"].values[:, 0] / true - 1).mean()
    return Row("Brock and Mirman, true mean error", f"{horizon} periods", CPU, seconds, error=error)


def measure(small):
    short, long = map(_brock_mirman, (3, 30) if small else (30, 300))
    yield from (short, long)
    yield Figure("Growth in time with ten times the horizon", long.seconds / short.seconds, at_most=12)
    if not small:
        yield from map(example_row, ("life_cycle", "dice"))
        run = workflow_from(DICE.read_text())
        error = run.read("errors.nc")["policy_error"].item()
        yield Row("config/dice.yaml, policy error", "100 periods", "workflow", run.seconds, run.peak_bytes, error)
