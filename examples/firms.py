"""The industry of Kahou, Fernandez-Villaverde, Perla and Sood (2022), as a planner's problem. A sector is a firm.

    max E sum_t beta^t sum_j (K - K^2 / 2 + shifter_j k_j - cost / 2 i_j^2),      K = mean(k)
    k'_j = (1 - delta) k_j + i_j + sigma shock_j + eta industry_shock

K - K^2 / 2 is the area under the demand curve 1 - K. `model` has no shifter. In `with_chain`, each firm's is low or
high, and stays as it is with the probability `stay`.
"""

from dataclasses import replace

from sympy import symbols

from asvfi import Chain, Control, Model, State, mean

k, i, shifter, shock, industry_shock = symbols("capital investment shifter shock industry_shock")
beta, delta, cost, sigma, eta, stay = symbols("beta delta cost sigma eta stay")

output = mean(k)

model = Model(
    parameters={beta: 0.95, delta: 0.05, cost: 90, sigma: 0.005, eta: 0.001},
    states={k: State(0.4, 1.1)},
    controls={i: Control(guess=delta * k)},
    shocks=[shock],
    common_shocks=[industry_shock],
    reward=output - output**2 / 2 - cost / 2 * i**2,
    transition={k: (1 - delta) * k + i + sigma * shock + eta * industry_shock},
    discount=beta,
    quantities={"price": 1 - output},
)

with_chain = replace(
    model,
    parameters=model.parameters | {stay: 0.9},
    states=model.states | {shifter: Chain([-0.1, 0.1], [[stay, 1 - stay], [1 - stay, stay]])},
    reward=model.reward + shifter * k,
)
