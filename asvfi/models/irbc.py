"""The international real business cycle model of Brumm and Scheidegger (2017). A sector is a country."""

import numpy as np
import sympy

from asvfi.models.declaration import Control, Model, State


def irbc(sectors: int) -> Model:
    capital, log_productivity, consumption, investment = sympy.symbols(
        "capital log_productivity consumption investment"
    )
    own, common = sympy.symbols("country_shock world_shock")
    beta, zeta, delta, rho, sigma, phi, gamma, irreversible = sympy.symbols(
        "beta zeta delta rho sigma phi gamma irreversible"
    )

    scale = (1 - beta * (1 - delta)) / (zeta * beta)
    output = sympy.exp(log_productivity) * scale * capital**zeta
    adjustment_cost = phi / 2 * (investment - delta * capital) ** 2 / capital
    power = 1 - 1 / gamma
    utility = sympy.Piecewise((sympy.log(consumption), sympy.Eq(gamma, 1)), (consumption**power / power, True))
    return Model(
        parameters={
            beta: 0.99,
            zeta: 0.36,
            delta: 0.01,
            rho: 0.95,
            sigma: 0.01,
            phi: 0.5,
            gamma: np.linspace(0.25, 1.0, sectors),
            irreversible: False,
        },
        states={capital: State(0.8, 1.2), log_productivity: State(-0.16, 0.16)},
        controls={
            consumption: Control(lower=0, guess=output - delta * capital),
            investment: Control(lower=sympy.Piecewise((0, irreversible > 0), (-sympy.oo, True)), guess=delta * capital),
        },
        shocks=[own],
        common_shocks=[common],
        reward=scale ** (1 / gamma) * utility,
        transition={
            capital: (1 - delta) * capital + investment,
            log_productivity: rho * log_productivity + sigma * (own + common),
        },
        coupling=[output - consumption - investment - adjustment_cost],
        discount=beta,
        quantities={"production": output},
        requirements={
            "zeta must lie strictly between 0 and 1": (zeta > 0) & (zeta < 1),
            "delta must lie between 0 and 1": (delta >= 0) & (delta <= 1),
            "rho must lie strictly between -1 and 1": (rho > -1) & (rho < 1),
            "sigma must not be negative": sigma >= 0,
            "phi must not be negative": phi >= 0,
            "gamma must be positive": gamma > 0,
        },
    )
