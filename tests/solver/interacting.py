"""Planners' problems that mix aggregates, links, shared choices and constraints. None has shocks.

reference/interacting.json holds their true policies, from IPOPT on the whole path.
"""

import numpy as np
from sympy import Eq, log, symbols

import asvfi
from asvfi import Control, Model, State

k, c, i, labor, a, matrix = symbols("capital consumption investment labor productivity matrix")


def ring(sectors):
    """Each sector leans on its two neighbours, and unevenly."""
    return (0.7 * np.roll(np.eye(sectors), 1, axis=1) + 0.3 * np.roll(np.eye(sectors), -1, axis=1)).tolist()


def infrastructure(sectors):
    """One public capital serves all regions, and all work the same hours."""
    roads, built = symbols("roads built")
    output = a * 0.4 * k**0.3 * roads**0.1 * labor**0.6
    return Model(
        parameters={a: np.linspace(0.8, 1.2, sectors).tolist()},
        states={k: State(0.5, 1.8)},
        shared_states={roads: State(0.2, 0.7)},
        controls={c: Control(lower=0, guess=0.25), i: Control(guess=0.08 * k)},
        shared_controls={built: Control(guess=0.02), labor: Control(lower=0, guess=1)},
        reward=log(c) - 0.4 * labor**2,
        transition={k: 0.92 * k + i, roads: 0.95 * roads + built},
        coupling=[output - c - i - built - (i - 0.08 * k) ** 2 / k - (built - 0.05 * roads) ** 2 / roads],
        discount=0.96,
    )


def spillovers(sectors):
    """A region's output rises with its neighbours' capital."""
    output = a * 0.3 * k**0.3 * asvfi.linked(matrix, k) ** 0.15
    return Model(
        parameters={a: np.linspace(0.9, 1.1, sectors).tolist(), matrix: ring(sectors)},
        states={k: State(0.5, 2)},
        controls={c: Control(lower=0, guess=0.2), i: Control(guess=0.08 * k)},
        reward=-1 / c,
        transition={k: 0.92 * k + i},
        coupling=[output - c - i - (i - 0.08 * k) ** 2 / k],
        discount=0.95,
    )


def maintenance(sectors):
    """Goods are not traded, consumers want them all, and investment must make up a third of the wear."""
    return Model(
        parameters={a: np.linspace(0.8, 1.2, sectors).tolist()},
        states={k: State(0.5, 3)},
        controls={c: Control(lower=0, guess=0.2), i: Control(guess=0.05)},
        reward=2 * log(asvfi.mean(c**0.5)),
        transition={k: 0.9 * k + i},
        constraints=[c + i <= 0.4 * a * k**0.36, i >= 0.1 / 3 * k],
        discount=0.95,
    )


def aquifer(sectors):
    """Farms pump from one aquifer, up to a quota that falls with it."""
    water, pumped = symbols("water pumped")
    output = a * 0.6 * k**0.3 * pumped**0.2
    return Model(
        parameters={a: np.linspace(0.7, 1.3, sectors).tolist()},
        states={k: State(0.4, 1.5)},
        shared_states={water: State(0.4, 1.6)},
        controls={c: Control(lower=0, guess=0.25), i: Control(guess=0.1 * k), pumped: Control(lower=0, guess=0.05)},
        reward=log(c),
        transition={k: 0.9 * k + i, water: 0.95 * water + 0.1 - asvfi.mean(pumped)},
        coupling=[output - c - i - (i - 0.1 * k) ** 2 / k],
        constraints=[asvfi.total(pumped) <= 0.075 * sectors * water],
        discount=0.95,
    )


def supply_chain(sectors):
    """Sectors use their neighbours' goods, dislike unequal hours, and foul one river that all can clean."""
    sold, dirt, cleaned = symbols("sold dirt cleaned")
    output = 0.75 * k**0.25 * labor**0.5 * asvfi.linked(matrix, sold) ** 0.2 * (1 - 0.02 * dirt**2)
    return Model(
        parameters={matrix: ring(sectors), a: np.linspace(0.8, 1.2, sectors).tolist()},
        states={k: State(0.5, 1.3)},
        shared_states={dirt: State(0.4, 1.2)},
        controls={
            c: Control(lower=0, guess=0.3),
            i: Control(guess=0.1 * k),
            labor: Control(lower=0, guess=1),
            sold: Control(lower=0, guess=0.1),
        },
        shared_controls={cleaned: Control(lower=0, guess=0.01)},
        reward=a * log(c) - 0.7 * labor - asvfi.mean((labor - asvfi.mean(labor)) ** 2),
        transition={k: 0.9 * k + i, dirt: 0.9 * dirt + 0.2 * asvfi.mean(output) - cleaned},
        constraints=[Eq(output, c + i + sold + (i - 0.1 * k) ** 2 / k + 3 * cleaned**2)],
        discount=0.95,
    )


SECTORS = {infrastructure: 8, spillovers: 6, maintenance: 5, aquifer: 4, supply_chain: 4}
