"""The growth model of Aruoba and Fernandez-Villaverde (2015), whose productivity is a five-state Markov chain.

    max E sum_t beta^t (c^(1 - gamma) - 1) / (1 - gamma)
    k' = (1 - delta) k + productivity k^alpha - c

With their log utility and full depreciation, the policy is c = (1 - alpha beta) productivity k^alpha.
"""

from sympy import symbols

from asvfi import Chain, Control, Model, State, box_cox

k, c, productivity = symbols("capital consumption productivity")
alpha, beta, delta, gamma = symbols("alpha beta delta gamma")

LEVELS = [0.9792, 0.9896, 1.0, 1.0106, 1.0212]
MOVES = [  # As published: the middle row adds up to 1.0001, and asvfi scales it.
    [0.9727, 0.0273, 0, 0, 0],
    [0.0041, 0.9806, 0.0153, 0, 0],
    [0, 0.0082, 0.9837, 0.0082, 0],
    [0, 0, 0.0153, 0.9806, 0.0041],
    [0, 0, 0, 0.0273, 0.9727],
]
steady_capital = (alpha / (1 / beta - 1 + delta)) ** (1 / (1 - alpha))
output = productivity * k**alpha

model = Model(
    parameters={alpha: 1 / 3, beta: 0.95, delta: 1, gamma: 1},
    states={k: State(0.5 * steady_capital, 1.5 * steady_capital)},
    shared_states={productivity: Chain(LEVELS, MOVES)},
    controls={c: Control(lower=0, guess=output - delta * k)},
    reward=box_cox(c, 1 - gamma),
    transition={k: (1 - delta) * k + output - c},
    discount=beta,
)
