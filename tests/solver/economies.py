"""Small models whose true policies are known from closed forms or from methods that share no code with the solver."""

from dataclasses import replace
from functools import cache

import numpy as np
import sympy
from scipy.interpolate import CubicSpline

from asvfi import Control, Model, State

k, z, c, i, e = sympy.symbols("k z c i e")
ALPHA, BETA, DELTA = 0.36, 0.96, 0.08
SCALE = (1 / BETA - 1 + DELTA) / ALPHA


def ramsey(low=0.5, high=2.0, guess=None, gamma=3, sigma=0.03, unit=1.0, utils=1.0, log=True):
    """Growth with shocks to the quality of capital. A `unit` is the steady state's capital."""
    output = unit * SCALE * (k / unit) ** ALPHA
    return Model(
        states={k: State(unit * low, unit * high, log=log)},
        controls={c: Control(lower=0, guess=output / 2 if guess is None else guess)},
        shocks=[e],
        reward=utils * (c / unit) ** (1 - gamma) / (1 - gamma),
        transition={k: ((1 - DELTA) * k + output - c) * sympy.exp(sigma * e)},
        discount=BETA,
    )


@cache
def _ramsey_policy(gamma, sigma):
    """Log consumption as a spline in log resources, by the endogenous grid method."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    saved, quality = np.geomspace(1e-4, 1e3, 600), np.exp(sigma * nodes)
    ahead = saved[:, None] * quality
    resources = np.log((1 - DELTA) * ahead + SCALE * ahead**ALPHA)
    returns = BETA * (1 - DELTA + ALPHA * SCALE * ahead ** (ALPHA - 1)) * quality * weights / weights.sum()
    policy = CubicSpline([0, 1], [0, 1])
    for _ in range(600):
        eaten = (returns * np.exp(-gamma * policy(resources))).sum(axis=1) ** (-1 / gamma)
        policy = CubicSpline(np.log(saved + eaten), np.log(eaten), bc_type="natural")
    return policy


def ramsey_policy(capital, gamma=3, sigma=0.03):
    return np.exp(_ramsey_policy(gamma, sigma)(np.log((1 - DELTA) * capital + SCALE * capital**ALPHA)))


def ramsey_error(solution, low=0.5, high=2.0, gamma=3, sigma=0.03, unit=1.0, **_):
    """The relative error of consumption over a range of capital."""
    capital = np.geomspace(low, high, 41)[1:-1]
    true = ramsey_policy(capital, gamma, sigma)
    return np.abs(solution.policy(k=unit * capital[:, None])["c"].values[:, 0] / unit / true - 1)


def firm(**changes):
    """Profit is linear in capital, so investment equals q: the discounted sum of expected z, here `firm_q`."""
    model = Model(
        states={k: State(-10, 10), z: State(-1, 1)},
        controls={i: Control(guess=0.5)},
        reward=z * k - i**2 / 2,
        transition={k: 0.5 * k + i, z: 0.8 * z},
        discount=0.9,
    )
    return replace(model, **changes)


def firm_q(level):
    return 0.9 * 0.8 * level / (1 - 0.9 * 0.8 * 0.5)
