"""A warm Bellman step on the growth model, per state and on one core, beside IPOPT.

Each solver starts from its answer under a value function scaled by a little, as in the late sweeps of a solve. IPOPT
is always given the first guess, which is separable and so its cheapest case. Ours is given that same problem, and then
the solved value function without shocks and with them.
"""

from dataclasses import replace
from functools import cache

import casadi
import numpy as np
from first_guess import first_guess
from growth_peer import Growth, Ipopt
from measuring import Figure, Row, allocated, timed
from solutions import solved

import asvfi
from asvfi.bellman.box import draw_states
from asvfi.bellman.operator import Bellman
from asvfi.settings import Case
from asvfi.solver.rounds import declare

MOVES = (1e-3, 1e-6)
"""How far the controls are from the start, on average and relative to their mean size."""
STATES, PEER_STATES, REPEATS = 256, 32, 3
REACH = 1.3
"""The first guess is fitted on an axis this many times the range, so that it holds the next states."""


@cache
def without_shocks(sectors):
    return Bellman(declare(Case(sectors=sectors, parameters={"sigma": 0.0})))


def fresh_states(bellman, count=STATES):
    return draw_states(bellman.model, bellman.box, count, np.random.default_rng(1))


def next_capital(bellman, states, choice):
    return bellman.model.advance(states, choice.controls).own[:, 0]


def _scaled(fitted, factor):
    return replace(fitted, coefficients=factor * fitted.coefficients)


def _factor(bellman, fitted, states, move):
    """The factor on the value function that moves the controls by `move`."""
    controls, moved = (bellman.choose(_scaled(fitted, f), states[:PEER_STATES]).controls for f in (1, 1.001))
    return 1 + 0.001 * move * np.abs(controls).mean() / np.abs(moved - controls).mean()


@cache
def _first_guess(sectors):
    bellman = without_shocks(sectors)
    return first_guess(bellman.model, bellman.box.own[0].widened(REACH))


@cache
def _ipopt(sectors):
    growth = Growth(without_shocks(sectors).model)
    return Ipopt(growth, lambda capital, factor: factor * casadi.sum1(growth.first_guess(capital)), weights=1)


@cache
def ipopt_step(sectors, move, tuned):
    """IPOPT's seconds a state, its next capital, and how far that is from its own answer from a cold start."""
    bellman, peer = without_shocks(sectors), _ipopt(sectors)
    states = fresh_states(bellman)
    capital = states.own[:PEER_STATES, 0]
    start = peer.sweep(capital, _factor(bellman, _first_guess(sectors), states, move))
    answers, seconds = timed(lambda: peer.sweep(capital, 1.0, start, tuned), REPEATS)
    found = peer.next_capital(answers)
    return seconds / len(capital), found, np.abs(found / peer.next_capital(peer.sweep(capital, 1.0)) - 1).max()


def ipopt_solve_seconds(sectors):
    """The unit "an IPOPT solve", by IPOPT's settings. Both start from the neighbouring answer."""
    return {name: ipopt_step(sectors, MOVES[0], name == "tuned")[0] for name in ("stock", "tuned")}


def _our_step(bellman, fitted, move):
    """As `ipopt_step`, and the bytes that the whole sweep allocates."""
    states = fresh_states(bellman)
    start = bellman.choose(_scaled(fitted, _factor(bellman, fitted, states, move)), states)
    choice, seconds = timed(lambda: bellman.choose(fitted, states, start), REPEATS)
    found = next_capital(bellman, states, choice)
    error = np.abs(found / next_capital(bellman, states, bellman.choose(fitted, states)) - 1).max()
    return seconds / len(states), found, error, allocated(lambda: bellman.choose(fitted, states, start))


def measure(small):
    sizes = (10,) if small else (10, 100, 500)
    for sectors in sizes:
        solution, certain, size = asvfi.load(solved(sectors)[0]), without_shocks(sectors), f"{sectors} sectors"
        problems = {
            "first guess, sigma 0": (certain, _first_guess(sectors)),
            "solved value, sigma 0": (certain, solution.fitted),
            "solved value, sigma 0.01": (solution.bellman, solution.fitted),
        }
        for move in MOVES:
            peer_seconds, theirs, peer_error = ipopt_step(sectors, move, True)
            for problem, (bellman, fitted) in problems.items():
                seconds, ours, error, peak = _our_step(bellman, fitted, move)
                job = f"{problem}, start {move:.0e} away"
                title = f"step a state, {job}, most gap in next capital to a cold start"
                yield Row(title, size, "python", seconds, peak, error, "tuned IPOPT", peer_seconds, peer_error)
                if sectors == sizes[-1]:
                    for name, tuned in ("stock", False), ("tuned", True):
                        ratio = ipopt_step(sectors, move, tuned)[0] / seconds
                        yield Figure(f"{size}, {job}: times faster than {name} IPOPT", ratio, at_least=20)
                if fitted is _first_guess(sectors) and move == MOVES[0]:
                    gap = np.abs(ours[:PEER_STATES] / theirs - 1).max()
                    yield Figure(f"{size}: most relative gap to IPOPT's next capital", gap, at_most=1e-4)
    for name, seconds in ipopt_solve_seconds(sizes[-1]).items():
        yield Figure(f"{size}: milliseconds of a {name} IPOPT solve", 1e3 * seconds)
