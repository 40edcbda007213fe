"""Errors of the growth model's solutions against true ones, as Markdown tables.

A reference file holds the value and the policy at some states, from Newton's method on the whole perfect-foresight
path. An oracle is a Python file whose `solve(capital, **parameters)` gives the same for any state.
"""

import json
import runpy
import time
from pathlib import Path

import click
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import asvfi
from asvfi.bellman.paths import random_shocks
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import Case
from asvfi.solution.assessment import assess
from asvfi.solution.euler import euler_errors
from asvfi.solution.verdict import verdict
from asvfi.solver import checkpoints, rounds
from asvfi.solver.records import SolverError
from asvfi.solver.refinement import refine
from asvfi.value.marginals import read_value

REFERENCE = click.option("--reference", type=Path, default=Path(__file__).parents[1] / "tests/solver/reference")
CALIBRATIONS = [{"gamma": 1.0}, {"gamma": 5.0}, {"beta": 0.8}, {"beta": 0.99}, {"zeta": 0.1}]


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.1e}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def cases(folder, pattern):
    """Name, sectors, parameters and true answers, by rising size."""
    stored = {file.stem.removeprefix("growth_"): json.loads(file.read_text()) for file in folder.glob(pattern)}
    for name, case in sorted(stored.items(), key=lambda item: (item[1]["sectors"], item[0])):
        true = {key: np.array([point[key] for point in case["points"]]) for key in case["points"][0]}
        yield name, case["sectors"], case["parameters"], true


@click.group(help=__doc__)
def main():
    threadpool_limits(1)


@main.command(help="Default solves of every reference case, and the coverage of their 95% bands.")
@REFERENCE
def references(reference):
    header("Case", "Next capital, mean", "max", "Consumption, max", "Value a sector, max", "Claimed", "CPU seconds")
    pooled = {"value": [], "next capital": []}
    for name, sectors, parameters, true in cases(reference, "growth_*.json"):
        began = time.process_time()
        solution = asvfi.solve(sectors=sectors, parameters=parameters, accuracy={"limit": 1})  # to show any miss
        seconds, state = time.process_time() - began, {"capital": true["capital"]}
        policy = solution.policy(**state)
        capital, consumption = (np.abs(policy[key].values / true[key] - 1) for key in ("next_capital", "consumption"))
        value = np.abs(solution.value(**state) - true["value"]) / sectors
        row(
            name,
            capital.mean(),
            capital.max(),
            consumption.max(),
            value.max(),
            float(solution.errors["policy_error"]),
            f"{seconds:.1f}",
        )
        pooled["value"].append((value, 1.96 * solution.value_std(**state) / sectors))
        spread = solution.policy_std(**state)["next_capital"].values
        pooled["next capital"].append((capital * true["next_capital"], 1.96 * spread + 1e-9))  # files hold 9 decimals
    for name, pairs in pooled.items():
        covered = np.mean([np.mean(error <= band) for error, band in pairs])
        widths = [np.median(band) / np.sqrt(np.mean(error**2)) for error, band in pairs]
        error, band = (np.concatenate([part.ravel() for part in side]) for side in zip(*pairs, strict=True))
        print(
            f"\nBands of {name}: {covered:.1%} covered. Median half-width over RMS error: pooled "
            f"{np.median(band) / np.sqrt(np.mean(error**2)):.2g}, median case {np.median(widths):.1f}, "
            f"worst {max(widths):.1f}."
        )


@main.command(help="The three methods on the paper's calibration, whether or not they pass.")
@REFERENCE
def methods(reference):
    header(
        "Sectors", "Method", "Status", "Next capital, mean", "max", "Value a sector, max", "Euler mean", "CPU seconds"
    )
    for _, sectors, parameters, true in cases(reference, "growth_paper_*.json"):
        for method in ("lifted", "linear", "full")[: 3 if sectors <= 10 else 2]:
            case, began = Case(sectors=sectors, method=method, parameters=parameters), time.process_time()
            try:
                best, ahead = refine(case, rounds.solve_rounds(case, rounds.declare(case)), World())
                candidate, errors = checkpoints.of_candidate(best), assess(case, best, World(), ahead)
            except SolverError as failure:
                candidate, errors = checkpoints.of_failure(failure), xr.Dataset()
            judged = verdict(case, candidate, errors)[0]
            seconds, found = time.process_time() - began, ["", "", ""]
            if "coefficients" in candidate:
                bellman, fitted = checkpoints.read_operator(candidate), read_value(candidate)
                states = States(true["capital"][:, None], np.zeros((len(true["value"]), 0)))
                ahead = bellman.model.advance(states, bellman.choose(fitted, states).controls).own[:, 0]
                error, value = np.abs(ahead / true["next_capital"] - 1), fitted.predict(states.own, states.shared)
                found = [error.mean(), error.max(), np.abs(value - true["value"]).max() / sectors]
            row(sectors, f"`{method}`", judged["status"].item(), *found, float(judged["euler_mean"]), f"{seconds:.1f}")


@main.command(help="The worst errors of next capital over seeds, at states over the box, poor, rich and near steady.")
@click.argument("oracle", type=Path)
def stability(oracle):
    truth = runpy.run_path(str(oracle))["solve"]
    header("Sectors", "Parameters", "Seeds solved", "Next capital, worst mean", "worst max", "Most sweeps")
    plans = [(sectors, {}, 10) for sectors in (1, 2, 3, 10, 100)] + [(500, {}, 3)] + [(10, c, 3) for c in CALIBRATIONS]
    for sectors, parameters, seeds in plans:
        rng, ranges = np.random.default_rng(sectors), [(0.2, 3.0), (0.2, 0.5), (2.0, 3.0), (0.9, 1.1)]
        capital = np.array([rng.uniform(*ends, sectors) for ends in ranges * (1 if sectors > 10 or parameters else 4)])
        true, found = np.array([truth(state, **parameters)["next_capital"] for state in capital]), []
        for seed in range(seeds):
            try:
                solution = asvfi.solve(sectors=sectors, parameters=parameters | {"sigma": 0.0}, seed=seed)
            except asvfi.NotSolvedError:
                continue
            error = np.abs(solution.policy(capital=capital)["next_capital"].values / true - 1)
            found.append((error.mean(), error.max(), int(solution.errors["sweeps"])))
        mean, worst, sweeps = np.max(found, axis=0)
        changed = ", ".join(f"{name} {value:g}" for name, value in parameters.items()) or "default"
        row(sectors, changed, f"{len(found)} of {seeds}", mean, worst, int(sweeps))


@main.command(help="Euler errors under each design of the states, at an equal number of them.")
def designs():
    header("Model", "Design", "Active learning", "Euler on paths, mean", "Euler over the box, mean", "max")
    for label, model, parameters in (
        ("growth", "growth", {}),
        ("growth, floor 0", "growth", {"investment_floor": 0.0}),
    ):
        for design, learning in (("box", "off"), ("ergodic", "off"), ("box", "variance"), ("box", "residual")):
            solver, found = {"design": design, "active_learning": learning, "states": 200, "terms": 300}, []
            for seed in range(3):
                solution = asvfi.solve(
                    model, sectors=10, parameters=parameters, solver=solver, accuracy={"states": 1000}, seed=seed
                )
                found.append(
                    [ergodic_error(solution), *(float(solution.errors[f"euler_{s}"]) for s in ("mean", "max"))]
                )
            row(label, design, learning, *np.exp(np.log(found).mean(axis=0)))


def ergodic_error(solution):
    """The mean Euler error at states from long simulations, which are the same whatever the design."""
    capital = solution.simulate(periods=200, paths=8, seed=7)["capital"].values[:, 100::4]
    states = solution.states(capital=capital.reshape(-1, solution.model.sectors))
    shocks = random_shocks(solution.model, len(states), np.random.default_rng(8))
    return euler_errors(solution.bellman, solution.fitted, states, solution.choose(states), shocks, 2, World()).mean()


if __name__ == "__main__":
    main()
