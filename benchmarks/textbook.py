"""Textbook planner's problems for trial.py, typed as a user would: plain guesses, any units, no tuning for the solver.

Each function takes the number of sectors, which is 1 for all but `shared_labor`.
"""

from dataclasses import replace

import numpy as np
from sympy import exp, log, symbols

from asvfi import Control, Model, State, box_cox
from asvfi.models.brock_mirman import brock_mirman as built_in_brock_mirman

k, z, c, i, labor, shock = symbols("capital log_productivity consumption investment labor shock")
alpha, beta, gamma, delta, phi, rho, sigma = symbols("alpha beta gamma delta phi rho sigma")


def jermann(sectors):
    """Jermann (1998), without growth: habit, and a cost of adjustment under which i / k has the elasticity xi in q."""
    h, strength, xi = symbols("habit strength xi")
    output = exp(z) * k**alpha
    installed = delta + delta * ((i / (delta * k)) ** (1 - 1 / xi) - 1) / (1 - 1 / xi)
    return Model(
        parameters={alpha: 0.36, beta: 0.99, gamma: 5, delta: 0.025, strength: 0.82, xi: 0.23, rho: 0.99, sigma: 0.01},
        states={k: State(34, 42), h: State(2.6, 2.9), z: State(-0.04, 0.04)},
        controls={i: Control(lower=0, upper=output, guess=0.2 * output)},
        shocks=[shock],
        reward=(output - i - strength * h) ** (1 - gamma) / (1 - gamma),
        transition={k: (1 - delta + installed) * k, h: output - i, z: rho * z + sigma * shock},
        discount=beta,
    )


def brock_mirman(sectors):
    """The built-in model with large shocks. Productivity ranges over a factor of 250."""
    model = built_in_brock_mirman(sectors)
    return replace(model, parameters={**model.parameters, sigma: 0.3})


def cake(sectors):
    """A cake in grams, of which a random part spoils or grows back."""
    size, kept = symbols("cake kept")
    return Model(
        parameters={beta: 0.95, gamma: 2, kept: 0.99, sigma: 0.05},
        states={size: State(100, 1000)},
        controls={c: Control(lower=0, upper=size, guess=size / 2)},
        shocks=[shock],
        reward=box_cox(c, 1 - gamma),
        transition={size: kept * exp(sigma * shock) * (size - c)},
        discount=beta,
    )


def fishery(sectors):
    """A fish stock in tonnes, whose escapement recruits by Beverton and Holt's curve."""
    stock, catch, growth, capacity = symbols("stock catch growth capacity")
    left = stock - catch
    return Model(
        parameters={beta: 0.95, gamma: 0.5, growth: 1.6, capacity: 80_000, sigma: 0.1},
        states={stock: State(10_000, 100_000)},
        controls={catch: Control(lower=0, upper=stock, guess=1000)},
        shocks=[shock],
        reward=catch ** (1 - gamma) / (1 - gamma),
        transition={stock: exp(sigma * shock) * growth * left / (1 + (growth - 1) * left / capacity)},
        discount=beta,
    )


def irreversible(sectors):
    """One-sector growth in which capital cannot be eaten."""
    output = exp(z) * k**alpha
    return Model(
        parameters={alpha: 0.3, beta: 0.96, gamma: 1, delta: 0.03, rho: 0.8, sigma: 0.05},
        states={k: State(3, 30), z: State(-0.3, 0.3)},
        controls={i: Control(lower=0, upper=output, guess=0.1)},
        shocks=[shock],
        reward=box_cox(output - i, 1 - gamma),
        transition={k: (1 - delta) * k + i, z: rho * z + sigma * shock},
        discount=beta,
    )


def time_to_build(sectors):
    """Kydland and Prescott's (1982) technology with two stages. The share `first` of a project is paid at its start."""
    building, started, first = symbols("building started first")
    return Model(
        parameters={alpha: 0.36, beta: 0.96, gamma: 2, delta: 0.1, first: 0.5, rho: 0.9, sigma: 0.02},
        states={k: State(2.5, 6), building: State(0.2, 0.7), z: State(-0.1, 0.1)},
        controls={c: Control(lower=0, guess=1), started: Control(lower=0, guess=0.4)},
        shocks=[shock],
        reward=c ** (1 - gamma) / (1 - gamma),
        transition={k: (1 - delta) * k + building, building: started, z: rho * z + sigma * shock},
        coupling=[exp(z) * k**alpha - c - first * started - (1 - first) * building],
        discount=beta,
    )


def durables(sectors):
    """Growth with a stock of consumer durables, which is costly to adjust."""
    d, bought, theta, wear = symbols("durables purchases theta wear")
    spending = c + bought + phi / 2 * (bought - wear * d) ** 2 / d
    return Model(
        parameters={
            **{alpha: 0.33, beta: 0.96, gamma: 2, delta: 0.08},
            **{theta: 0.8, wear: 0.2, phi: 1, rho: 0.9, sigma: 0.02},
        },
        states={k: State(3, 7), d: State(0.5, 2), z: State(-0.1, 0.1)},
        controls={c: Control(lower=0, guess=0.5), bought: Control(guess=wear * d)},
        shocks=[shock],
        reward=(c**theta * d ** (1 - theta)) ** (1 - gamma) / (1 - gamma),
        transition={
            k: (1 - delta) * k + exp(z) * k**alpha - spending,
            d: (1 - wear) * d + bought,
            z: rho * z + sigma * shock,
        },
        discount=beta,
    )


def open_economy(sectors):
    """A small open economy with a cost of holding debt, after Schmitt-Grohe and Uribe (2003)."""
    debt, borrowed, rate, omega, psi, usual = symbols("debt borrowed rate omega psi usual_debt")
    output = exp(z) * k**alpha * labor ** (1 - alpha)
    costs = phi / 2 * (i - delta * k) ** 2 + psi / 2 * (borrowed - usual) ** 2
    return Model(
        parameters={
            **{alpha: 0.32, gamma: 2, delta: 0.1, rate: 0.04, omega: 1.455},
            **{phi: 0.028, psi: 0.01, usual: 0.74, rho: 0.42, sigma: 0.0129},
        },
        states={k: State(2.8, 4), debt: State(-0.5, 2), z: State(-0.05, 0.05)},
        controls={
            c: Control(lower=0, guess=1.2),
            labor: Control(lower=0, guess=1),
            i: Control(guess=0.3),
            borrowed: Control(guess=debt),
        },
        shocks=[shock],
        reward=box_cox(c - labor**omega / omega, 1 - gamma),
        transition={k: (1 - delta) * k + i, debt: borrowed, z: rho * z + sigma * shock},
        coupling=[output + borrowed - (1 + rate) * debt - c - i - costs],
        discount=1 / (1 + rate),
    )


def ak(sectors):
    """Endogenous growth with a cost of adjustment and shocks to the quality of capital. Capital grows without end."""
    A = symbols("A")
    return Model(
        parameters={A: 0.2, beta: 0.96, gamma: 2, delta: 0.06, phi: 2, sigma: 0.03},
        states={k: State(1, 10)},
        controls={i: Control(upper=A * k, guess=delta * k)},
        shocks=[shock],
        reward=(A * k - i) ** (1 - gamma) / (1 - gamma),
        transition={k: ((1 - delta) * k + i - phi / 2 * i**2 / k) * exp(sigma * shock)},
        discount=beta,
    )


def inventory(sectors):
    """Linear-quadratic production smoothing, after Holt, Modigliani, Muth and Simon (1960). Backlogs are allowed."""
    stock, sales, made, holding, cover, usual = symbols("inventory sales production holding cover usual_sales")
    return Model(
        parameters={beta: 0.98, holding: 0.2, cover: 2, usual: 500, rho: 0.7, sigma: 40},
        states={stock: State(0, 2000), sales: State(300, 700)},
        controls={made: Control(guess=500)},
        shocks=[shock],
        reward=-(made**2) - holding * (stock - cover * sales) ** 2,
        transition={stock: stock + made - sales, sales: usual + rho * (sales - usual) + sigma * shock},
        discount=beta,
    )


def shared_labor(sectors):
    """Unlike sectors make their own goods from capital that lasts a period, and share one labour force."""
    taste = symbols("taste")
    output = exp(z) * k**alpha * labor ** (1 - alpha)
    return Model(
        parameters={
            alpha: np.linspace(0.25, 0.45, sectors).tolist(),
            taste: np.linspace(1.3, 0.7, sectors).tolist(),
            **{beta: 0.95, rho: 0.8, sigma: 0.03},
        },
        states={k: State(0.08, 0.4), z: State(-0.15, 0.15)},
        controls={c: Control(lower=0, guess=0.1), labor: Control(lower=0, guess=1)},
        shocks=[shock],
        reward=taste * log(c),
        transition={k: output - c, z: rho * z + sigma * shock},
        coupling=[labor <= 1],
        discount=beta,
    )
