"""Saving under income risk with no borrowing, as in Deaton (1991).

    max E sum_t beta^t c^(1 - gamma) / (1 - gamma)
    a' = (1 + rate) a + exp(y) - c >= 0,      y' = rho y + sigma shock

The policy has a kink where the borrowing limit starts to bind. Households live in the lowest tenth of the range.
"""

from sympy import exp, sqrt, symbols

from asvfi import Control, Model, State

a, y, c, shock = symbols("assets log_income consumption shock")
beta, gamma, rate, rho, sigma = symbols("beta gamma rate rho sigma")

cash = (1 + rate) * a + exp(y)
income_sd = sigma / sqrt(1 - rho**2)

model = Model(
    parameters={beta: 0.96, gamma: 2, rate: 0.03, rho: 0.9, sigma: 0.1},
    states={a: State(0, 50), y: State(-3 * income_sd, 3 * income_sd)},
    controls={c: Control(lower=0, upper=cash, guess=cash - a)},
    shocks=[shock],
    reward=c ** (1 - gamma) / (1 - gamma),
    transition={a: cash - c, y: rho * y + sigma * shock},
    discount=beta,
)
