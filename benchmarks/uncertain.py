"""Uncertain parameters as states of one solve, against separate solves of the growth model.

The Sobol indices are those of production at capital 0.3. The separate solves' come from a least-squares Legendre chaos,
which shares no code with asvfi's.
"""

from itertools import product

import numpy as np
from measuring import CPU, Figure, Row, cpu_seconds
from scipy.stats import qmc

import asvfi

RANGES = {"gamma": (0.5, 5.0), "delta": (0.02, 0.06), "psi": (0.2, 0.5), "zeta": (0.0, 1.0), "eta": (0.1, 2.0)}
LIMIT = 1e-2
"""Under all five parameters, the error of investment is above the default limit."""
QUICK = {"solver": {"rounds": 2, "terms": 120}, "accuracy": {"target": 1e-3, "states": 16}}


def _solve(sectors, **settings):
    return asvfi.solve("growth", sectors=sectors, progress=False, **settings)


def _solve_once(sectors, names, accuracy):
    uncertain = {name: dict(zip(("low", "high"), RANGES[name], strict=True)) for name in names}
    solution, (seconds, _) = cpu_seconds(lambda: _solve(sectors, uncertain=uncertain, accuracy=accuracy), 1)
    job, error = f"one solve over {', '.join(names)}, policy error", float(solution.errors["policy_error"])
    return solution, Row(job, f"{sectors} sectors", CPU, seconds, error=error)


def _gamma(sectors, values, accuracy):
    (once, row), rng = _solve_once(sectors, ["gamma"], accuracy), np.random.default_rng(0)
    yield row
    capital = rng.uniform(*np.sort(rng.uniform(0.2, 3.0, (2, 500, 1)), axis=0), (500, sectors))
    for value in values:
        separate = _solve(sectors, parameters={"gamma": value}).policy(capital=capital)
        gaps = abs(once.policy(capital=capital, gamma=value)["next_capital"] / separate["next_capital"] - 1)
        for name, gap in ("mean", gaps.mean()), ("largest", gaps.max()):
            yield Figure(f"gamma = {value:g}: {name} gap of next capital to a separate solve", float(gap))
    below, above = np.diff(once.policy(capital=0.3, gamma=1 + 1e-5 * np.arange(-1, 2))["consumption"].values[:, 0])
    yield Figure("Consumption's slope in gamma: relative gap between the sides of log utility", abs(above / below - 1))


def _production(sectors, given):
    """NaN if the case is not solved."""
    for settings in QUICK, {}:
        try:
            labor = _solve(sectors, parameters=given, **settings).policy(capital=0.3)["labor"].values
        except asvfi.NotSolvedError:
            continue
        return 0.04 / (0.96 * given["psi"]) * 0.3 ** given["psi"] * (labor ** (1 - given["psi"])).sum()
    return np.nan


def _separate(sectors, names, count, degree):
    """First and total indices (2, parameters), and the number of solves that failed."""
    unit = qmc.Sobol(len(names), rng=0).random(count)
    points = qmc.scale(unit, *np.transpose([RANGES[name] for name in names]))
    production = np.array([_production(sectors, dict(zip(names, point, strict=True))) for point in points])
    solved = np.isfinite(production)
    powers = np.array([p for p in product(range(degree + 1), repeat=len(names)) if sum(p) <= degree])
    legendre = np.polynomial.legendre.legvander(2 * unit[solved] - 1, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)
    basis = legendre[:, np.arange(len(names)), powers].prod(axis=2)
    squares, involved = np.linalg.lstsq(basis, production[solved])[0][1:] ** 2, powers[1:] > 0
    alone = involved & (involved.sum(axis=1, keepdims=True) == 1)
    return np.array([squares @ alone, squares @ involved]) / squares.sum(), np.sum(~solved)


def _sobol(sectors, names, count, degree, accuracy):
    once, row = _solve_once(sectors, names, accuracy)
    yield row
    found, (seconds, _) = cpu_seconds(lambda: once.effects("production", at={"capital": 0.3}), 1)
    (theirs, failed), (peer_seconds, _) = cpu_seconds(lambda: _separate(sectors, names, count, degree), 1)
    peer = {"peer": f"{count} separate solves", "peer_seconds": peer_seconds}
    yield Row("Sobol indices, with that solve", row.size, CPU, row.seconds + seconds, **peer)
    yield Figure("Largest gap between the two's indices", np.abs([found.sobol_first, found.sobol_total] - theirs).max())
    yield Figure("Separate solves that failed", failed, at_most=0)


def measure(small):
    if small:
        yield from _gamma(1, [2.0], {"limit": LIMIT, "target": LIMIT})
        yield from _sobol(1, ["gamma", "psi"], 8, 2, {"limit": LIMIT, "target": LIMIT})
    else:
        yield from _gamma(10, [0.7, 1.0, 2.0, 4.5], {"limit": LIMIT})
        yield from _sobol(10, list(RANGES), 256, 4, {"limit": LIMIT})
