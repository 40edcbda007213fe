"""A firm that buys capital at 1 and sells it at a lower price, as in Abel and Eberly (1994).

    max sum_t beta^t (exp(z) k^alpha - max(i, price i) - (phi / 2) i^2 / k)
    k' = (1 - delta) k + i,      z' = rho z

Over a band of states the firm neither buys nor sells. `model` has that kink in its reward. `split` is the same problem
with purchases and sales as two controls, neither of them negative.
"""

from sympy import Max, exp, symbols

from asvfi import Control, Model, State

k, z, i, sold = symbols("capital log_productivity investment sold")
alpha, beta, delta, phi, price, rho = symbols("alpha beta delta phi price rho")


def firm(controls, net_investment, spending):
    return Model(
        parameters={alpha: 0.6, beta: 0.95, delta: 0.1, phi: 0.5, price: 0.9, rho: 0.8},
        states={k: State(10, 90), z: State(-0.5, 0.5)},
        controls=controls,
        reward=exp(z) * k**alpha - spending - phi / 2 * net_investment**2 / k,
        transition={k: (1 - delta) * k + net_investment, z: rho * z},
        discount=beta,
    )


model = firm({i: Control(guess=delta * k)}, net_investment=i, spending=Max(i, price * i))
split = firm(
    {i: Control(lower=0, guess=delta * k), sold: Control(lower=0, guess=0)},
    net_investment=i - sold,
    spending=i - price * sold,
)
