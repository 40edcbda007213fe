"""Saving over a life of 60 periods, with hump-shaped risky earnings, retirement and no borrowing.

max E sum_t beta^t u(c) + beta^60 bequest u(a + 1),      a' = (1 + rate) a + wage_t luck - c >= 0
"""

import numpy as np
from sympy import symbols

from asvfi import ByPeriod, Chain, Control, Model, State, box_cox

a, luck, c = symbols("assets luck consumption")
wage, beta, gamma, rate, bequest = symbols("wage beta gamma rate bequest")

age = np.arange(60) / 60
earnings = np.where(age < 2 / 3, 0.7 + 2.4 * age - 2.4 * age**2, 0.5)
cash = (1 + rate) * a + wage * luck

model = Model(
    parameters={wage: ByPeriod(earnings.tolist()), beta: 0.96, gamma: 2, rate: 0.03, bequest: 0},
    states={a: State(0, 20), luck: Chain([0.6, 1, 1.5], [[0.8, 0.18, 0.02], [0.1, 0.8, 0.1], [0.02, 0.18, 0.8]])},
    controls={c: Control(lower=0, upper=cash, guess=cash - a)},
    reward=box_cox(c, 1 - gamma),
    transition={a: cash - c},
    discount=beta,
    horizon=len(age),
    terminal=bequest * box_cox(a + 1, 1 - gamma),
)
