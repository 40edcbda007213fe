"""Independent Brock-Mirman economies, whose policy is k' = alpha beta a k^alpha."""

import sympy

from asvfi.models.declaration import Control, Model, State


def brock_mirman(sectors: int) -> Model:
    capital, log_productivity, consumption, shock = sympy.symbols("capital log_productivity consumption shock")
    alpha, beta, rho, sigma = sympy.symbols("alpha beta rho sigma")

    output = sympy.exp(log_productivity) * capital**alpha
    steady_capital = (alpha * beta) ** (1 / (1 - alpha))
    reach = sympy.Max(0.2, 4 * sigma / sympy.sqrt(1 - rho**2))
    return Model(
        parameters={alpha: 0.36, beta: 0.96, rho: 0.9, sigma: 0.02},
        states={capital: State(steady_capital / 4, steady_capital * 3), log_productivity: State(-reach, reach)},
        controls={consumption: Control(lower=0, upper=output, guess=(1 - alpha) * output)},
        shocks=[shock],
        reward=sympy.log(consumption),
        transition={capital: output - consumption, log_productivity: rho * log_productivity + sigma * shock},
        discount=beta,
        quantities={"production": output},
        requirements={
            "alpha must lie strictly between 0 and 1": (alpha > 0) & (alpha < 1),
            "rho must lie strictly between -1 and 1": (rho > -1) & (rho < 1),
            "sigma must not be negative": sigma >= 0,
        },
    )
