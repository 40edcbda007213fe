"""Nordhaus's DICE-2016R: the world's economy and climate over 100 periods of five years from 2015.

Output is in trillions of 2010 dollars a year, people in billions, emissions in gigatonnes of CO2 a year, the three
reservoirs in gigatonnes of carbon, and temperatures in degrees above 1900. Each sector is a world of its own.
"""

import numpy as np
import sympy

from asvfi.models.declaration import ByPeriod, Control, Model, State, multiplier, period

PERIODS, YEARS = 100, 5
CO2_A_CARBON, FORCING_A_DOUBLING = 3.666, 3.6813
AIR, UPPER, DEEP = 588, 360, 1720
"""The reservoirs' carbon in equilibrium."""
FIXED_SAVING_FROM, NEGATIVE_EMISSIONS_FROM = 90, 29


def _exogenous() -> dict[str, np.ndarray]:
    t = np.arange(PERIODS)
    return {
        "people": 11.5 * (7.403 / 11.5) ** (0.866**t),
        "technology": 5.115 / np.cumprod(np.r_[1, 1 - 0.076 * np.exp(-0.025 * t[:-1])]),
        "intensity": 35.85 / (105.5 * 0.97) * np.exp(np.cumsum(np.r_[0, -0.076 * 0.999 ** (YEARS * t[:-1])])),
        "other_forcing": np.minimum(0.5 + 0.5 * (t + 1) / 17, 1),  # of the next period
    }


def dice(sectors: int) -> Model:
    capital, air, upper, deep, temperature, ocean = sympy.symbols("capital air upper deep temperature ocean")
    saving, abated, emissions = sympy.symbols("saving abated emissions")
    sensitivity, damage, rho, eta, backstop = sympy.symbols("sensitivity damage rho eta backstop")
    people, technology, intensity, other_forcing = sympy.symbols(list(paths := _exogenous()))

    gross = technology * people**0.7 * capital**0.3
    top_price = backstop * 0.975**period
    output = gross * (1 - damage * temperature**2 - top_price / 1000 * intensity / 2.6 * abated**2.6)
    consumption = (1 - saving) * output
    land_use = 2.6 * 0.885**period
    rising, welling = 0.12 * AIR / UPPER, 0.007 * UPPER / DEEP
    next_air = 0.88 * air + rising * upper + emissions * YEARS / CO2_A_CARBON
    forcing = FORCING_A_DOUBLING * sympy.log(next_air / AIR) / np.log(2) + other_forcing
    warming = forcing - FORCING_A_DOUBLING / sensitivity * temperature - 0.088 * (temperature - ocean)
    steady_saving = 0.3 * 0.104 / (0.1 + 0.004 * eta + rho)

    def until(end: int, then: float, later: sympy.Expr) -> sympy.Expr:
        return sympy.Piecewise((then, period < end), (later, True))

    start = {capital: 223, air: 851, upper: 460, deep: 1740, temperature: 0.85, ocean: 0.0068}
    guess = until(1, 0.03, 0.9)
    return Model(
        parameters={sensitivity: 3.1, damage: 0.00236, rho: 0.015, eta: 1.45, backstop: 550.0}
        | {name: ByPeriod(path.tolist()) for name, path in paths.items()},
        states={name: State(start=value) for name, value in start.items()},
        controls={
            saving: Control(
                lower=until(FIXED_SAVING_FROM, 0, steady_saving),
                upper=until(FIXED_SAVING_FROM, 1, steady_saving),
                guess=steady_saving,
            ),
            abated: Control(
                lower=until(1, 0.03, 0), upper=until(1, 0.03, until(NEGATIVE_EMISSIONS_FROM, 1, 1.2)), guess=guess
            ),
            emissions: Control(guess=intensity * gross * (1 - guess) + land_use),
        },
        reward=people * (consumption / people) ** (1 - eta) / (1 - eta),
        constraints=[sympy.Eq(emissions, intensity * gross * (1 - abated) + land_use)],
        transition={
            capital: 0.9**YEARS * capital + YEARS * saving * output,
            air: next_air,
            upper: 0.12 * air + (1 - rising - 0.007) * upper + welling * deep,
            deep: (1 - welling) * deep + 0.007 * upper,
            temperature: temperature + 0.1005 * warming,
            ocean: ocean + 0.025 * (temperature - ocean),
        },
        horizon=PERIODS,
        discount=(1 + rho) ** -YEARS,
        quantities={
            "social_cost_of_carbon": 1000 * multiplier(1) * (consumption / people) ** eta,
            "carbon_price": top_price * abated**1.6,
            "output": output,
            "consumption": consumption,
        },
        requirements={
            "sensitivity must be positive": sensitivity > 0,
            "damage must not be negative": damage >= 0,
            "backstop must be positive": backstop > 0,
            "eta must be positive, and not 1": (eta > 0) & sympy.Ne(eta, 1),
        },
    )
