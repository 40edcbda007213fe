"""The many countries of Judd, Maliar and Maliar (2011), with no adjustment cost. A sector is a country.

    max E sum_t beta^t sum_j log(c_j)
    sum_j (exp(z_j) A k_j^alpha + (1 - delta) k_j - c_j - k'_j) = 0,      z'_j = rho z_j + sigma (shock_j + world_shock)

A makes steady-state capital 1.
"""

from sympy import exp, log, symbols

from asvfi import Control, Model, State

k, z, c, saved, shock, world_shock = symbols("capital log_productivity consumption saved shock world_shock")
alpha, beta, delta, rho, sigma = symbols("alpha beta delta rho sigma")

A = (1 / beta - 1 + delta) / alpha
output = exp(z) * A * k**alpha

model = Model(
    parameters={alpha: 0.36, beta: 0.99, delta: 0.025, rho: 0.95, sigma: 0.01},
    states={k: State(0.7, 1.4), z: State(-0.16, 0.16)},
    controls={c: Control(lower=0, guess=output - delta * k), saved: Control(lower=0, guess=k)},
    shocks=[shock],
    common_shocks=[world_shock],
    reward=log(c),
    transition={k: saved, z: rho * z + sigma * (shock + world_shock)},
    coupling=[output + (1 - delta) * k - c - saved],
    discount=beta,
)
