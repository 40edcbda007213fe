"""A sample model: sectors that share one good, and pay a cost to change their capital.

Declare one sector, in SymPy expressions. asvfi repeats it over the sectors and derives all that it needs.
"""

import sympy

import asvfi

capital, consumption, investment, shock = sympy.symbols("capital consumption investment shock")
alpha, beta, delta, phi, sigma = sympy.symbols("alpha beta delta phi sigma")

output = (1 / beta - 1 + delta) / alpha * capital**alpha  # Scaled so that steady-state capital is 1.
adjustment_cost = phi / 2 * (investment - delta * capital) ** 2 / capital

economy = asvfi.Model(
    parameters={alpha: 0.36, beta: 0.95, delta: 0.08, phi: 1.0, sigma: 0.01},  # The config can change these.
    states={capital: asvfi.State(0.5, 2.0)},  # The range in which the solution is to be accurate.
    controls={
        consumption: asvfi.Control(lower=0, guess=output - delta * capital),
        investment: asvfi.Control(guess=delta * capital),
    },
    shocks=[shock],  # Standard normal, and independent over the sectors.
    reward=sympy.log(consumption),
    transition={capital: (1 - delta) * capital + investment + sigma * shock},
    coupling=[output - consumption - investment - adjustment_cost],  # Sums to zero over the sectors.
    discount=beta,
)
