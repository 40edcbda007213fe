"""Uncertain parameters as states of one solve, against separate solves of the 10-sector growth model.

    python -m benchmarks.uncertain [gamma|separate|sobol]

`gamma` compares next capital. `sobol` compares the Sobol indices of production at capital 0.3 under five parameters
with those that `separate` prints: a quartic chaos through separate solves, which shares no code with asvfi's.
"""

import sys
import time
from itertools import product

import numpy as np
from scipy.stats import qmc

import asvfi

SECTORS = 10
RANGES = {"gamma": (0.5, 5.0), "delta": (0.02, 0.06), "psi": (0.2, 0.5), "zeta": (0.0, 1.0), "eta": (0.1, 2.0)}
LIMIT = 1e-2
"""Under all five parameters, the error of investment is above the default limit."""
QUICK = {"solver": {"rounds": 2, "terms": 120}, "accuracy": {"target": 1e-3, "states": 16}}


def solve_once(*names):
    began = time.process_time()
    uncertain = {name: dict(zip(("low", "high"), RANGES[name], strict=True)) for name in names}
    solution = asvfi.solve("growth", sectors=SECTORS, uncertain=uncertain, accuracy={"limit": LIMIT})
    print(f"{solution}, {time.process_time() - began:.1f} CPU s")
    return solution


def gamma():
    once, rng = solve_once("gamma"), np.random.default_rng(0)
    ends = np.sort(rng.uniform(0.2, 3.0, (2, 500, 1)), axis=0)
    capital = rng.uniform(*ends, (500, SECTORS))
    print("| gamma | Mean | Max |\n|---|---|---|")
    for value in (0.7, 1.0, 2.0, 4.5):
        separate = asvfi.solve("growth", sectors=SECTORS, parameters={"gamma": value}).policy(capital=capital)
        error = abs(once.policy(capital=capital, gamma=value)["next_capital"] / separate["next_capital"] - 1)
        print(f"| {value:g} | {float(error.mean()):.1e} | {float(error.max()):.1e} |")
    for step in (1e-2, 1e-5, 1e-8):
        below, at, above = once.policy(capital=0.3, gamma=1 + step * np.arange(-1, 2))["consumption"].values[:, 0]
        left, right = (at - below) / step, (above - at) / step
        print(f"Slope of consumption at gamma = 1, step {step:g}: {left:.6f} from below, {right:.6f} from above")


def separate(count=256, degree=4):
    """First and total indices, from the coefficients of a least-squares fit of orthonormal Legendre polynomials."""
    began, unit = time.process_time(), qmc.Sobol(len(RANGES), rng=0).random(count)
    production = np.full(count, np.nan)
    for row, point in enumerate(qmc.scale(unit, *np.transpose(list(RANGES.values())))):
        given = dict(zip(RANGES, point, strict=True))
        for settings in (QUICK, {}):
            try:
                labor = asvfi.solve("growth", sectors=SECTORS, parameters=given, **settings).policy(capital=0.3)[
                    "labor"
                ]
            except asvfi.NotSolvedError as error:
                print(f"{'Quick' if settings else 'Default'} settings at {point.round(3)}: {str(error)[:60]}")
                continue
            psi = given["psi"]
            production[row] = 0.04 / (0.96 * psi) * 0.3**psi * (labor ** (1 - psi)).sum()
            break
    solved = np.isfinite(production)
    powers = np.array([p for p in product(range(degree + 1), repeat=len(RANGES)) if sum(p) <= degree])
    legendre = np.polynomial.legendre.legvander(2 * unit[solved] - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)
    basis = legendre[:, np.arange(len(RANGES)), powers].prod(axis=2)
    coefficients, (squares,), *_ = np.linalg.lstsq(basis, production[solved])
    residual = np.sqrt(squares / (len(basis) - len(powers))) / production[solved].std()
    print(
        f"{solved.sum()} of {count} solved, {time.process_time() - began:.0f} CPU s; residual {residual:.1e} of the sd"
    )
    shares, involved = coefficients[1:] ** 2 / np.sum(coefficients[1:] ** 2), powers[1:] > 0
    first, total = shares @ (involved & (involved.sum(axis=1, keepdims=True) == 1)), shares @ involved
    print(f"{', '.join(RANGES)}: first {first.round(4)}, total {total.round(4)}")
    return first, total


def sobol():
    found = solve_once(*RANGES).effects("production", at={"capital": 0.3})
    print(f"Held-out error {float(found['held_out_error'] / found['variance'] ** 0.5):.1e} of the sd")
    first, total = separate()
    print(
        "| Parameter | First, one solve | First, separate | Total, one solve | Total, separate |\n|---|---|---|---|---|"
    )
    for name, *row in zip(RANGES, found["sobol_first"].values, first, found["sobol_total"].values, total, strict=True):
        print(f"| {name} | " + " | ".join(f"{index:.4f}" for index in row) + " |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["gamma", "sobol"]:
        {"gamma": gamma, "separate": separate, "sobol": sobol}[part]()
