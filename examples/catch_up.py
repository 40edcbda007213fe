"""A poor economy that grows towards its steady state. Its states have a start, and no range.

max E sum_t beta^t log(c),      k' = (1 - delta) k + exp(z) k^alpha - c,      z' = rho z + sigma shock
"""

from sympy import exp, log, symbols

from asvfi import Control, Model, State

k, z, c, shock = symbols("capital log_productivity consumption shock")
alpha, beta, delta, rho, sigma, first_capital = symbols("alpha beta delta rho sigma first_capital")

output = exp(z) * k**alpha

model = Model(
    parameters={alpha: 0.36, beta: 0.96, delta: 0.08, rho: 0.9, sigma: 0.02, first_capital: 0.1},
    states={k: State(start=first_capital), z: State(start=0)},
    controls={c: Control(lower=0, guess=0.7 * output)},
    shocks=[shock],
    reward=log(c),
    transition={k: (1 - delta) * k + output - c, z: rho * z + sigma * shock},
    discount=beta,
)
