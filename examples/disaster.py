"""Growth with rare disasters that destroy capital, as a discrete shock. Compare disaster_jump.py.

    max E sum_t beta^t c^(1 - gamma) / (1 - gamma)
    k' = ((1 - delta) k + A k^alpha - c) (1 - loss disaster)

`disaster` is 1 with the given probability, and else 0. A makes steady-state capital 1 when there are none.
"""

from sympy import symbols

from asvfi import Control, Discrete, Model, State

k, c, disaster = symbols("capital consumption disaster")
alpha, beta, delta, gamma, loss, probability = symbols("alpha beta delta gamma loss probability")

output = (1 / beta - 1 + delta) / alpha * k**alpha

model = Model(
    parameters={alpha: 0.36, beta: 0.96, delta: 0.08, gamma: 4, loss: 0.4, probability: 0.017},
    states={k: State(0.4, 1.6)},
    controls={c: Control(lower=0, guess=output - delta * k)},
    shocks=[disaster],
    distributions={disaster: Discrete([0, 1], [1 - probability, probability])},
    reward=c ** (1 - gamma) / (1 - gamma),
    transition={k: ((1 - delta) * k + output - c) * (1 - loss * disaster)},
    discount=beta,
)
