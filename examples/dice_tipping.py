"""DICE-2016R in which the climate may tip, with Epstein-Zin preferences.

The damage coefficient is a Markov chain. In each period it jumps for good, with chance `hazard`, from DICE's value to
`tipped`. At a hazard of 0 the economy that has not tipped is DICE's, whatever the risk aversion.
"""

from dataclasses import replace

from sympy import symbols

from asvfi import Chain, EpsteinZin
from asvfi.models.dice import dice

damage, tipped, hazard, risk_aversion, eta = symbols("damage tipped hazard risk_aversion eta")

certain = dice(sectors=1)
parameters = dict(certain.parameters)
untipped = parameters.pop(damage)

model = replace(
    certain,
    parameters=parameters | {tipped: 0.006, hazard: 0.02, risk_aversion: 10},
    shared_states={damage: Chain([untipped, tipped], [[1 - hazard, hazard], [0, 1]])},
    risk=EpsteinZin(risk_aversion=risk_aversion, elasticity=1 / eta),
    requirements={"tipped damages must not be negative": tipped >= 0},
)
