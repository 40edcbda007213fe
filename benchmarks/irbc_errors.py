"""The published error measure of the IRBC model, written from its Euler equation and the solution's choices alone.

    python -m benchmarks.irbc_errors [smooth|irreversible] [COUNTRIES ...]

Smooth: simulated states. Irreversible: states uniform on the authors' box, with the 99.9% quantile as "max".
Expectations use the monomial rule with 2 (N + 1) nodes.
"""

import sys
import time
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

import asvfi

BETA, ZETA, DELTA, RHO, SIGMA, PHI = 0.99, 0.36, 0.01, 0.95, 0.01, 0.5
MOST_STATES, MOST_ERRORS = 10_000, {False: 50_000, True: 10_000}
"""The papers take 10,000 states. A state gives an error for each country, at a cost of their number squared.

The errors are by whether investment is irreversible, which makes each one costlier.
"""
SCALE = (1 - BETA * (1 - DELTA)) / (ZETA * BETA)


def _choices(solution, capital, log_productivity, start=None):
    """The choice, next capital, growth of capital and the price of goods. `start` only saves time."""
    states = solution.states(capital=capital, log_productivity=log_productivity)
    choice = solution.bellman.choose(solution.fitted, states, start)
    consumption, investment = choice.controls.swapaxes(0, 1)
    price = (consumption[:, :1] / SCALE) ** (-1 / 0.25)
    return choice, (1 - DELTA) * capital + investment, investment / capital - DELTA, price


def euler_errors(solution, capital, log_productivity, irreversible):
    """Errors (states, countries)."""
    countries = capital.shape[1]
    _, next_capital, growth, price = _choices(solution, capital, log_productivity)
    start = _choices(solution, next_capital, RHO * log_productivity)[0]
    nodes = np.sqrt(countries + 1) * np.vstack([np.eye(countries + 1), -np.eye(countries + 1)])
    right = np.zeros_like(capital)
    for node in nodes:
        ahead = RHO * log_productivity + SIGMA * (node[:-1] + node[-1])
        choice, _, later, next_price = _choices(solution, next_capital, ahead, start)
        product = np.exp(ahead) * SCALE * ZETA * next_capital ** (ZETA - 1)
        bracket = next_price * (product + 1 - DELTA + PHI / 2 * later * (later + 2))
        # The envelope gradient is the same bracket less (1 - delta) times next period's multiplier.
        right += choice.gradient[:, 0] if irreversible else bracket
    euler = BETA * right / len(nodes) / (price * (1 + PHI * growth)) - 1
    if not irreversible:
        return np.abs(euler)
    shortfall = 1 - next_capital / ((1 - DELTA) * capital)
    return np.maximum(np.maximum(euler, shortfall), np.minimum(-euler, -shortfall))


def published_measure(solution, irreversible, states, seed=1):
    """log10 of the mean and of the max."""
    countries, rng = solution.model.sectors, np.random.default_rng(seed)
    if irreversible:
        capital, log_productivity = (
            rng.uniform(0.8, 1.2, (states, countries)),
            rng.uniform(-0.16, 0.16, (states, countries)),
        )
    else:
        paths = solution.simulate(periods=200 + states // 10, paths=10, seed=seed).isel(period=slice(200, None))
        capital, log_productivity = (
            paths[name].values.reshape(-1, countries) for name in ("capital", "log_productivity")
        )
    with warnings.catch_warnings():  # The rule's nodes lie sqrt(N + 1) standard deviations out, beyond the box.
        warnings.simplefilter("ignore")
        errors = euler_errors(solution, capital, log_productivity, irreversible)
    return np.log10(errors.mean()), np.log10(np.quantile(errors, 0.999) if irreversible else errors.max())


if __name__ == "__main__":
    threadpool_limits(1)
    irreversible = sys.argv[1:2] == ["irreversible"]
    for countries in map(int, sys.argv[2:] or ([10, 30] if irreversible else [2, 25, 50, 150])):
        began = time.process_time()
        solution = asvfi.solve(
            "irbc", sectors=countries, parameters={"irreversible": irreversible}, accuracy={"limit": 1}
        )
        seconds, states = time.process_time() - began, min(MOST_STATES, MOST_ERRORS[irreversible] // countries)
        mean, worst = published_measure(solution, irreversible, states)
        found = f"log10 mean {mean:.2f}, max {worst:.2f}, policy error {float(solution.errors['policy_error']):.1e}"
        print(f"{2 * countries} dimensions, {states} states: {found}; solved in {seconds:.1f} s", flush=True)
