"""The storable commodity of Deaton and Laroque (1992), as a planner's problem.

    max E sum_t (1 + rate)^-t harvest (c / harvest)^(1 - gamma) / (1 - gamma)
    x' = (1 - loss) (x - c) + harvest + sigma shock,      c <= x

x is what is available, and the price is (c / harvest)^-gamma. Stocks cannot be negative, so the policy has a kink.
"""

from sympy import symbols

from asvfi import Control, Model, State

x, c, shock = symbols("available consumption shock")
rate, gamma, loss, harvest, sigma = symbols("rate gamma loss harvest sigma")

model = Model(
    parameters={rate: 0.05, gamma: 5, loss: 0, harvest: 100, sigma: 10},
    states={x: State(60, 300)},
    controls={c: Control(lower=0, upper=x, guess=x)},
    shocks=[shock],
    reward=harvest * (c / harvest) ** (1 - gamma) / (1 - gamma),
    transition={x: (1 - loss) * (x - c) + harvest + sigma * shock},
    discount=1 / (1 + rate),
)
