"""The business cycle of Caldara et al. (2012), with Epstein-Zin preferences and stochastic volatility.

    U^r = u^r + beta (E U'^(1 - gamma))^(r / (1 - gamma)),      u = c^nu (1 - l)^(1 - nu),      r = 1 - 1 / psi
    k' = (1 - delta) k + exp(z) k^alpha l^(1 - alpha) - c
    z' = rho z + sigma exp(s') shock,      s' = rho_s s + eta volatility_shock

The value is U^r / r, and nu makes steady-state labour a third.
"""

from sympy import exp, symbols

from asvfi import Control, EpsteinZin, Model, State

k, z, s, c, labor = symbols("capital log_productivity log_volatility consumption labor")
shock, volatility_shock = symbols("shock volatility_shock")
alpha, beta, delta, gamma, psi, nu = symbols("alpha beta delta gamma psi nu")
rho, sigma, rho_s, eta = symbols("rho sigma rho_s eta")

r = 1 - 1 / psi
output = exp(z) * k**alpha * labor ** (1 - alpha)
next_s = rho_s * s + eta * volatility_shock

model = Model(
    parameters={alpha: 0.3, beta: 0.991, delta: 0.0196, gamma: 40, psi: 0.5, nu: 0.362184314170512}
    | {rho: 0.95, sigma: 0.021, rho_s: 0.9, eta: 0.1},
    states={k: State(7, 14), z: State(-0.2, 0.2), s: State(-0.6, 0.6)},
    controls={c: Control(lower=0, guess=0.72), labor: Control(lower=0, upper=1, guess=1 / 3)},
    shocks=[shock, volatility_shock],
    reward=(c**nu * (1 - labor) ** (1 - nu)) ** r / r,
    risk=EpsteinZin(risk_aversion=gamma, elasticity=psi),
    transition={k: (1 - delta) * k + output - c, z: rho * z + sigma * exp(next_s) * shock, s: next_s},
    discount=beta,
)
