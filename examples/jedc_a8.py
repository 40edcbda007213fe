"""Model A8 of Juillard and Villemot (2011): countries that differ in their CES utility and technology.

    max E sum_t beta^t sum_j weight_j bundle_j^((1 - 1/gamma_j) / (1 - 1/chi_j)) / (1 - 1/gamma_j)
    bundle = c^(1 - 1/chi) + B (hours - l)^(1 - 1/chi),      y = exp(z) A (alpha k^mu + (1 - alpha) l^mu)^(1/mu)
    sum_j (y_j - c_j - i_j - (phi / 2) i_j^2 / k_j) = 0,      k' = k + i,      z' = rho z + sigma (shock + world_shock)

Output is net of depreciation. A, B and the weights put every country's steady state at k = l = 1 and c = A. The number
of countries must be even, or one of them has mu = 0.
"""

import numpy as np
from sympy import exp, symbols

from asvfi import Control, Model, State

k, z, c, labor, i = symbols("capital log_productivity consumption labor investment")
shock, world_shock = symbols("shock world_shock")
alpha, beta, hours, phi, rho, sigma, gamma, chi, mu = symbols("alpha beta hours phi rho sigma gamma chi mu")

A = (1 - beta) / (alpha * beta)
B = (1 - alpha) * A * ((hours - 1) / A) ** (1 / chi)
output = exp(z) * A * (alpha * k**mu + (1 - alpha) * labor**mu) ** (1 / mu)
bundle = c ** (1 - 1 / chi) + B * (hours - labor) ** (1 - 1 / chi)
power = (1 - 1 / gamma) / (1 - 1 / chi)
weight = A ** (1 / chi) * bundle.subs({c: A, labor: 1}) ** (1 - power)


def model(sectors):
    return Model(
        parameters={
            **{alpha: 0.36, beta: 0.99, hours: 2.5, phi: 0.5, rho: 0.95, sigma: 0},
            gamma: np.linspace(0.2, 0.4, sectors).tolist(),
            chi: np.linspace(0.75, 0.9, sectors).tolist(),
            mu: np.linspace(-0.3, 0.3, sectors).tolist(),
        },
        states={k: State(0.8, 1.2), z: State(-0.1, 0.1)},
        controls={c: Control(lower=0, guess=A), labor: Control(lower=0, upper=hours, guess=1), i: Control(guess=0)},
        shocks=[shock],
        common_shocks=[world_shock],
        reward=weight * bundle**power / (1 - 1 / gamma),
        transition={k: k + i, z: rho * z + sigma * (shock + world_shock)},
        coupling=[output - c - i - phi / 2 * i**2 / k],
        discount=beta,
    )
