"""Samuelson's (1969) investor with log utility, and eight independent stocks with small premia.

    max E sum_t beta^t log(c)
    w' = (w - c) safe (1 + sum_j share_j (exp(premium_j - sigma^2 / 2 + sigma shock_j) - 1)),      0 <= share_j <= 1

The premia are evenly spaced. The shares depend on the higher moments of the shocks.
"""

from sympy import exp, log, symbols

from asvfi import Control, Model, State

COUNT = 8

wealth, c = symbols("wealth consumption")
shares, shocks = symbols(f"share1:{COUNT + 1}"), symbols(f"shock1:{COUNT + 1}")
beta, safe, sigma, lowest, highest = symbols("beta safe sigma lowest_premium highest_premium")

premia = [lowest + (highest - lowest) * j / (COUNT - 1) for j in range(COUNT)]
excess = [exp(premia[j] - sigma**2 / 2 + sigma * shocks[j]) - 1 for j in range(COUNT)]
gross_return = safe * (1 + sum(shares[j] * excess[j] for j in range(COUNT)))

model = Model(
    parameters={beta: 0.96, safe: 1.02, sigma: 0.35, lowest: 0.004, highest: 0.012},
    states={wealth: State(0.1, 100)},
    controls={
        c: Control(lower=0, upper=wealth, guess=0.04 * wealth),
        **{share: Control(lower=0, upper=1, guess=0.05) for share in shares},
    },
    shocks=list(shocks),
    reward=log(c),
    transition={wealth: (wealth - c) * gross_return},
    discount=beta,
)
