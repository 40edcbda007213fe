"""Growth with rare disasters that destroy capital, in the spirit of Barro (2006) and Gourio (2012).

    max E sum_t beta^t c^(1 - gamma) / (1 - gamma)
    k' = ((1 - delta) k + A k^alpha - c) (1 - loss disaster)

A disaster is a standard normal shock below `threshold`, which by default happens in 1.7% of the years. A makes
steady-state capital 1 when there are none.
"""

from statistics import NormalDist

from sympy import Piecewise, symbols

from asvfi import Control, Model, State

k, c, shock = symbols("capital consumption shock")
alpha, beta, delta, gamma, loss, threshold = symbols("alpha beta delta gamma loss threshold")

A = (1 / beta - 1 + delta) / alpha
output = A * k**alpha
disaster = Piecewise((1, shock < threshold), (0, True))

model = Model(
    parameters={alpha: 0.36, beta: 0.96, delta: 0.08, gamma: 4, loss: 0.4, threshold: NormalDist().inv_cdf(0.017)},
    states={k: State(0.4, 1.6)},
    controls={c: Control(lower=0, guess=output - delta * k)},
    shocks=[shock],
    reward=c ** (1 - gamma) / (1 - gamma),
    transition={k: ((1 - delta) * k + output - c) * (1 - loss * disaster)},
    discount=beta,
)
