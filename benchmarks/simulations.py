"""Many sectors' paths beside the exact ones, moments against a histogram, and a calibration to known parameters."""

from pathlib import Path

import numpy as np
from measuring import CPU, Row, cpu_seconds
from scipy.stats import norm

import asvfi

TRUE = {"delta": 0.05, "sigma": 0.013, "gamma": 2.6}
RANGES = {"gamma": (1, 4), "delta": (0.04, 0.09), "sigma": (0.005, 0.02)}
TARGETS = {
    "investment": {"expression": "total(investment) / total(capital)", "statistic": "mean"},
    "capital": {"expression": "capital", "statistic": "std", "log": True},
    "consumption": {
        "expression": "total(consumption)",
        "statistic": "relative_std",
        "log": True,
        "reference": "total(capital)",
    },
}


def many_sectors(sectors, periods):
    solution = asvfi.solve("growth", sectors=sectors, progress=False)
    fast, times = cpu_seconds(lambda: solution.simulate(periods, 32))
    exact, (_, slow) = cpu_seconds(lambda: solution.simulate(periods, 32, tolerance=0), 2)
    gap = max(float(abs(fast[name] / exact[name] - 1).max()) for name in fast)
    size = f"{sectors} sectors, 32 x {periods} periods"
    for call, seconds in zip(("first call", "warm"), times, strict=True):
        yield Row(f"`simulate`, {call}, largest gap to the exact paths", size, CPU, seconds, error=gap)
    yield Row("`simulate`, exact", size, CPU, slow)


def true_buffer_stock(points, incomes, sweeps):
    """Each variable's mean, standard deviation and autocorrelation, by endogenous grid points and a histogram."""
    a, y = 60 * np.linspace(0, 1, points) ** 3, np.linspace(-1.3, 1.3, incomes)[:, None]
    moves = norm.pdf((y.T - 0.9 * y) / 0.1)
    moves /= moves.sum(axis=1, keepdims=True)
    cash = 1.03 * a + np.exp(y)
    c, mass = cash - a, np.zeros_like(cash)
    for _ in range(sweeps):
        chosen = (0.96 * 1.03 * moves @ c**-2) ** -0.5
        c = cash - np.array([np.interp(now, then + a, a) for now, then in zip(cash, chosen, strict=True)])
    cell = np.clip(np.searchsorted(a, cash - c) - 1, 0, points - 2)
    way, cell = (
        np.clip((cash - c - a[cell]) / np.diff(a)[cell], 0, 1),
        (cell + points * np.arange(incomes)[:, None]).ravel(),
    )

    def forward(mass):
        parts = (np.bincount(cell + up, (mass * share).ravel(), mass.size) for up, share in enumerate((1 - way, way)))
        return moves.T @ sum(parts).reshape(mass.shape)

    mass[incomes // 2, 0] = 1
    for _ in range(sweeps):
        mass = forward(mass)
    for name, x in {"assets": a + 0 * c, "consumption": c}.items():
        variance = np.sum(mass * (centred := x - np.sum(mass * x)) ** 2)
        yield name, np.array([np.sum(mass * x), variance**0.5, np.sum(forward(mass * centred) * centred) / variance])


def buffer_stock(small):
    model = f"{Path(__file__).parents[1]}/examples/buffer_stock.py:model"
    solution = asvfi.solve(model, sectors=1, progress=False, accuracy={"target": 1e-3} if small else {})
    truth = dict(true_buffer_stock(*(300, 35, 300) if small else (2500, 105, 1500)))
    options = {"precision": 0.02} if small else {}
    for seed in range(1 if small else 3):
        found, (seconds, _) = cpu_seconds(lambda seed=seed: solution.moments(seed=seed, **options), 1)
        gap = max(np.abs(found[name].values[:3, 0] / true - 1).max() for name, true in truth.items())
        job = f"`moments` of buffer_stock, {'warm' if seed else 'first call'}, largest relative error"
        yield Row(job, f"seed {seed}", CPU, seconds, error=gap)


def calibration(sectors, count, seeds, precision):
    """Of the first `count` parameters. The targets come from other shocks than the calibration's own."""
    true, targets = dict([*TRUE.items()][:count]), {}
    solution = asvfi.solve("growth", sectors=sectors, parameters=true, progress=False)
    for name, target in [*TARGETS.items()][:count]:
        options = {key: target[key] for key in ("log", "reference") if key in target}
        found = solution.moments(expressions={name: target["expression"]}, seed=99, precision=precision, **options)
        targets[name] = target | {"value": float(found[name].sel(statistic=target["statistic"]).mean())}
    ranges = {name: {"low": low, "high": high} for name, (low, high) in RANGES.items() if name in true}
    given = {"sectors": sectors, "uncertain": ranges, "targets": targets, "precision": precision, "progress": False}
    for seed in range(seeds):
        found, (seconds, _) = cpu_seconds(lambda seed=seed: asvfi.calibrate(**given, seed=seed), 1)
        gap = max(abs(value / true[name] - 1) for name, value in found.parameters.items())
        job = f"`calibrate` {', '.join(true)}, largest relative error"
        yield Row(job, f"{sectors} sectors, seed {seed}", CPU, seconds, error=gap)


def measure(small):
    yield from many_sectors(*(2, 50) if small else (500, 200))
    yield from buffer_stock(small)
    yield from calibration(*(1, 1, 1, 0.01) if small else (10, 3, 3, 0.001))
