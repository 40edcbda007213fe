"""The growth model's sectors under Epstein-Zin preferences, with a rare disaster that hits them all.

    V = sum_j u_j^r / r + beta (E (r V')^((1 - gamma) / r))^(r / (1 - gamma)) / r,      r = 1 - 1 / psi
    u_j = (c_j / A) exp(-(1 - alpha) (l_j^(1 + eta) - 1) / (1 + eta))
    k'_j = ((1 - delta) k_j + i_j + sigma shock_j) (1 - loss disaster)
    sum_j (A k_j^alpha l_j^(1 - alpha) - c_j - (i_j - delta k_j) - zeta / 2 (i_j - delta k_j)^2 / k_j) = 0

The technology is that of the built-in `growth`. Labour enters u as a factor, since the reward must be u^r / r. Without
risk, steady-state capital and labour are 1.
"""

from sympy import exp, symbols

from asvfi import Control, Discrete, EpsteinZin, Model, State

k, c, labor, i, shock, disaster = symbols("capital consumption labor investment shock disaster")
alpha, beta, delta, zeta, eta, sigma = symbols("alpha beta delta zeta eta sigma")
gamma, psi, loss, probability = symbols("gamma psi loss probability")

A = (1 - beta) / (alpha * beta)
r = 1 - 1 / psi
output = A * k**alpha * labor ** (1 - alpha)
net_investment = i - delta * k
u = c / A * exp(-(1 - alpha) * (labor ** (1 + eta) - 1) / (1 + eta))

model = Model(
    parameters={alpha: 0.36, beta: 0.96, delta: 0.06, zeta: 0.5, eta: 1, sigma: 0.01}
    | {gamma: 8, psi: 0.5, loss: 0.2, probability: 0.017},
    states={k: State(0.2, 3)},
    controls={
        c: Control(lower=0, guess=A * k**alpha),
        labor: Control(lower=0, guess=1),
        i: Control(guess=delta * k),
    },
    shocks=[shock],
    common_shocks=[disaster],
    distributions={disaster: Discrete([0, 1], [1 - probability, probability])},
    reward=u**r / r,
    risk=EpsteinZin(risk_aversion=gamma, elasticity=psi),
    transition={k: ((1 - delta) * k + i + sigma * shock) * (1 - loss * disaster)},
    coupling=[output - c - net_investment - zeta / 2 * net_investment**2 / k],
    discount=beta,
    quantities={"production": output},
)
