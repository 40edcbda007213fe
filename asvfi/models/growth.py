"""The multi-sector stochastic growth model of Scheidegger and Bilionis (2019)."""

import sympy

from asvfi.models.declaration import Control, Model, State, box_cox


def growth(sectors: int) -> Model:
    capital, consumption, labor, investment, shock = sympy.symbols("capital consumption labor investment shock")
    beta, delta, zeta, psi, gamma, eta, sigma = sympy.symbols("beta delta zeta psi gamma eta sigma")
    productivity, investment_floor = sympy.symbols("productivity investment_floor")

    scale = (1 - beta) / (psi * beta)
    output = productivity * scale * capital**psi * labor ** (1 - psi)
    net_investment = investment - delta * capital
    adjustment_cost = zeta / 2 * net_investment**2 / capital
    replacement = sympy.Piecewise((investment_floor, investment_floor > delta * capital), (delta * capital, True))
    return Model(
        parameters={
            beta: 0.96,
            delta: 0.06,
            zeta: 0.5,
            psi: 0.36,
            gamma: 2.0,
            eta: 1.0,
            sigma: 0.01,
            productivity: 1.0,
            investment_floor: None,
        },
        states={capital: State(0.2, 3.0)},
        controls={
            consumption: Control(lower=0, guess=output.subs(labor, 1)),
            labor: Control(lower=0, guess=1),
            investment: Control(lower=investment_floor, guess=replacement),
        },
        shocks=[shock],
        reward=box_cox(consumption / scale, 1 - gamma) - (1 - psi) * (labor ** (1 + eta) - 1) / (1 + eta),
        transition={capital: (1 - delta) * capital + investment + sigma * shock},
        coupling=[output - consumption - net_investment - adjustment_cost],
        discount=beta,
        quantities={"production": output},
        requirements={
            "delta must lie between 0 and 1": (delta >= 0) & (delta <= 1),
            "psi must lie strictly between 0 and 1": (psi > 0) & (psi < 1),
            "gamma must be positive": gamma > 0,
            "zeta must not be negative": zeta >= 0,
            "eta must not be negative": eta >= 0,
            "eta and zeta cannot both be 0, which leaves the allocation indeterminate": eta + zeta > 0,
            "sigma must not be negative": sigma >= 0,
            "productivity must be positive": productivity > 0,
        },
    )
