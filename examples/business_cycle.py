"""The quarterly one-sector real business cycle with labour, as in Cooley and Prescott (1995), without growth.

    max E sum_t beta^t (log(c) + psi log(1 - l))
    k' = (1 - delta) k + exp(z) k^alpha l^(1 - alpha) - c,      z' = rho z + sigma shock

In the steady state a third of the time is spent at work, and capital is about 12.7.
"""

from sympy import exp, log, symbols

from asvfi import Control, Model, State

k, z, c, labor, shock = symbols("capital log_productivity consumption labor shock")
alpha, beta, delta, psi, rho, sigma = symbols("alpha beta delta psi rho sigma")

output = exp(z) * k**alpha * labor ** (1 - alpha)

model = Model(
    parameters={alpha: 0.36, beta: 0.99, delta: 0.025, psi: 1.72, rho: 0.95, sigma: 0.007},
    states={k: State(9, 17), z: State(-0.08, 0.08)},
    controls={c: Control(lower=0, guess=0.9), labor: Control(lower=0, upper=1, guess=1 / 3)},
    shocks=[shock],
    reward=log(c) + psi * log(1 - labor),
    transition={k: (1 - delta) * k + output - c, z: rho * z + sigma * shock},
    discount=beta,
    quantities={"output": output, "investment": output - c},
)
