"""Consumption and the choice among three risky assets, as in Merton (1969) and Samuelson (1969).

    max E sum_t beta^t c^(1 - gamma) / (1 - gamma)
    w' = (w - c) (safe + sum_j share_j (R_j - safe)),      0 <= share_j <= 1

R_j is lognormal with the mean exp(mu_j). Its log has the standard deviation sigma_j, and each pair of logs has the
same correlation. The shares and c / w are constant, and wealth has no stationary distribution.
"""

from sympy import Matrix, exp, eye, ones, symbols

from asvfi import Control, Model, State

wealth, c = symbols("wealth consumption")
shares, shocks = symbols("share1:4"), symbols("shock1:4")
beta, gamma, safe, correlation = symbols("beta gamma safe correlation")
mu, sigma = symbols("mu1:4"), symbols("sigma1:4")

correlated = (correlation * ones(3) + (1 - correlation) * eye(3)).cholesky(hermitian=False) * Matrix(shocks)
returns = [exp(mu[j] - sigma[j] ** 2 / 2 + sigma[j] * correlated[j]) for j in range(3)]
gross_return = safe + sum(shares[j] * (returns[j] - safe) for j in range(3))

model = Model(
    parameters={
        **{beta: 0.96, gamma: 5, safe: 1.02, correlation: 0.3},
        **{mu[0]: 0.06, mu[1]: 0.05, mu[2]: 0.07},
        **{sigma[0]: 0.16, sigma[1]: 0.12, sigma[2]: 0.22},
    },
    states={wealth: State(0.5, 10)},
    controls={
        c: Control(lower=0, upper=wealth, guess=0.03 * wealth),
        **{share: Control(lower=0, upper=1, guess=0.2) for share in shares},
    },
    shocks=list(shocks),
    reward=c ** (1 - gamma) / (1 - gamma),
    transition={wealth: (wealth - c) * gross_return},
    discount=beta,
)
