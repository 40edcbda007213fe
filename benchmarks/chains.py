"""examples/chain.py beside QuantEcon.py's DiscreteDP, against the closed form.

DiscreteDP chooses next capital on a grid, in its sparse form and by its quickest method here, modified policy
iteration. Its time includes building its arrays, and leaves out compiling. Its errors are those at its own grid points.
"""

import runpy
from pathlib import Path

import numpy as np
import peers
from measuring import Figure, Row, timed

import asvfi

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples/chain.py"))
LEVELS, MOVES = np.array(EXAMPLE["LEVELS"]), np.array(EXAMPLE["MOVES"])
ALPHA, BETA = 1 / 3, 0.95
GRIDS = (250, 500, 1000, 2000)


def _states(points):
    capital = (ALPHA * BETA) ** (1 / (1 - ALPHA)) * np.linspace(0.5, 1.5, points)
    return capital, (capital[:, None] ** ALPHA * LEVELS).ravel()


def _error(consumption, output):
    return np.abs(consumption / ((1 - ALPHA * BETA) * output) - 1).mean()


def measure(small):
    solution, seconds = timed(lambda: asvfi.solve(EXAMPLE["model"]), 3)
    for points in GRIDS[:1] if small else GRIDS:
        capital, output = _states(points)
        ours = solution.policy(capital=capital.repeat(len(LEVELS)), productivity=np.tile(LEVELS, points))
        theirs, peer_seconds = peers.call("discrete_dp", capital, output, MOVES / MOVES.sum(1, keepdims=True), BETA)
        error, peer_error = _error(ours["consumption"].values[:, 0], output), _error(theirs, output)
        job = "solve with a Markov chain, mean error of consumption"
        yield Row(
            job, f"peer on {points} points", "python", seconds, np.nan, error, "DiscreteDP", peer_seconds, peer_error
        )
    yield Figure("Times faster than DiscreteDP on its finest grid", peer_seconds / seconds, at_least=2)
