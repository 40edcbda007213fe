"""Many sectors' paths, default moments and a calibration: `python benchmarks/simulations.py`, with one BLAS thread."""

from pathlib import Path

import numpy as np
from measuring import cpu_seconds
from scipy.stats import norm

import asvfi

TRUE = {"gamma": 2.6, "delta": 0.05, "sigma": 0.013}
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


def many_sectors():
    solution = asvfi.solve("growth", sectors=500, progress=False)
    fast, seconds = cpu_seconds(lambda: solution.simulate(200, 32))
    exact, (_, slow) = cpu_seconds(lambda: solution.simulate(200, 32, tolerance=0), 2)
    gap = max(float(abs(fast[name] / exact[name] - 1).max()) for name in fast)
    print(
        f"500 sectors, 32 x 200: first {seconds[0]:.2f} s, later {seconds[1]:.2f} s, exact {slow:.2f} s, gap {gap:.1e}"
    )


def true_buffer_stock(points=2500, incomes=105, sweeps=1500):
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


def buffer_stock():
    model = f"{Path(__file__).parents[1]}/examples/buffer_stock.py:model"
    solution, truth = asvfi.solve(model, sectors=1, progress=False), dict(true_buffer_stock())
    print("buffer_stock, true mean, std and autocorrelation:", truth)
    for seed in range(3):
        found, (seconds, _) = cpu_seconds(lambda seed=seed: solution.moments(seed=seed), 1)
        gap = max(np.abs(found[name].values[:3, 0] / true - 1).max() for name, true in truth.items())
        print(f"seed {seed}: mean assets {found['assets'].values[0, 0]:.4f}, largest gap {gap:.2%}, {seconds:.1f} s")


def calibration():
    """The targets come from other shocks than the calibration's own."""
    solution, targets = asvfi.solve("growth", sectors=10, parameters=TRUE, progress=False), {}
    for name, target in TARGETS.items():
        options = {key: target[key] for key in ("log", "reference") if key in target}
        found = solution.moments(expressions={name: target["expression"]}, seed=99, precision=1e-3, **options)
        targets[name] = target | {"value": float(found[name].sel(statistic=target["statistic"]).mean())}
    given = {"sectors": 10, "uncertain": {name: {"low": low, "high": high} for name, (low, high) in RANGES.items()}}
    for seed in range(3):
        found, (seconds, _) = cpu_seconds(
            lambda s=seed: asvfi.calibrate(**given, targets=targets, seed=s, progress=False), 1
        )
        gaps = ", ".join(f"{name} {value / TRUE[name] - 1:+.2%}" for name, value in found.parameters.items())
        print(f"calibration, seed {seed}: {gaps}; {seconds:.1f} s")


if __name__ == "__main__":
    many_sectors()
    buffer_stock()
    calibration()
