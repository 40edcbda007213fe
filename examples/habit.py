"""A quarterly business cycle with internal habit in consumption, as in Constantinides (1990).

max E sum_t beta^t log(c - strength h)
k' = (1 - delta) k + exp(z) k^alpha - c,      h' = c,      z' = rho z + sigma shock
"""

from sympy import exp, log, symbols

from asvfi import Control, Model, State

k, z, h, c, shock = symbols("capital log_productivity habit consumption shock")
alpha, beta, delta, strength, rho, sigma, width = symbols("alpha beta delta strength rho sigma width")

output = exp(z) * k**alpha
steady_capital = (alpha / (1 / beta - 1 + delta)) ** (1 / (1 - alpha))
steady_consumption = steady_capital**alpha - delta * steady_capital

model = Model(
    parameters={alpha: 0.36, beta: 0.99, delta: 0.025, strength: 0.7, rho: 0.95, sigma: 0.007, width: 0.1},
    states={
        k: State((1 - width) * steady_capital, (1 + width) * steady_capital),
        z: State(-0.08, 0.08),
        h: State((1 - width) * steady_consumption, (1 + width) * steady_consumption),
    },
    controls={c: Control(lower=0, guess=output - delta * k)},
    shocks=[shock],
    reward=log(c - strength * h),
    transition={k: (1 - delta) * k + output - c, z: rho * z + sigma * shock, h: c},
    discount=beta,
)
