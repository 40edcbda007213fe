"""Unlike sectors make their own goods with mobile labour, and consumers want a CES bundle of them all.

    max sum_t beta^t C^(1 - gamma) / (1 - gamma),      C = mean(taste c^r)^(1 / r),      r = 1 - 1 / elasticity
    k'_j = (1 - delta_j) k_j + A_j k_j^alpha_j l_j^(1 - alpha_j) - c_j,      mean(l) = 1

A makes a sector's steady-state capital equal to its labour.
"""

from sympy import symbols

from asvfi import Control, Model, State, mean

k, c, labor = symbols("capital consumption labor")
alpha, beta, delta, gamma, taste, elasticity = symbols("alpha beta delta gamma taste elasticity")

A = (1 / beta - 1 + delta) / alpha
output = A * k**alpha * labor ** (1 - alpha)
r = 1 - 1 / elasticity
bundle = mean(taste * c**r) ** (1 / r)

model = Model(
    parameters={alpha: 0.36, beta: 0.96, delta: 0.08, gamma: 2, taste: 1, elasticity: 0.5},
    states={k: State(0.5, 2)},
    controls={c: Control(lower=0, guess=0.7 * A * k**alpha), labor: Control(lower=0, guess=1)},
    reward=bundle ** (1 - gamma) / (1 - gamma),
    transition={k: (1 - delta) * k + output - c},
    coupling=[1 - labor],
    discount=beta,
    quantities={"output": output, "bundle": bundle},
)
