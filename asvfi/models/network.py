"""A production network: sectors buy materials (CES) and investment goods (Cobb-Douglas) from each other.

Capital, labour, materials and consumption are relative to the steady state, in which prices, the wage and households'
spending are 1, and `investment` is a rate. The control `log_price` sets the mix of each bundle, so that a sector has
five controls, and not one for each supplier. The default tables are the US ones; see us_network/README.md.
"""

from pathlib import Path

import numpy as np
from sympy import Abs, Eq, Piecewise, exp, log, symbols

from asvfi.models.declaration import Control, Model, State, linked, total
from asvfi.models.expressions import Field
from asvfi.parameter_files import ParameterFile

US_TABLES = Path(__file__).with_name("us_network")
ROUNDING = 1e-3
"""How far from 1 a sum of shares may lie. They are then scaled to add up exactly."""
NEGLIGIBLE = 1e-12
"""Sales, or a difference, below this are zero but for floating-point error."""


def _capital_to_sales(beta: Field, capital_share: Field, value_added_share: Field, delta: Field) -> Field:
    return beta * value_added_share * capital_share / (1 - beta * (1 - delta))


def _steady_output(
    taste: Field, sells: Field, builds: Field, value_added_share: Field, delta: Field, capital_to_sales: Field
) -> Field:
    """Each sector's sales to households, and as the materials and investment of all, by Leontief's inverse."""
    uses = sells * (1 - value_added_share) + builds * delta * capital_to_sales
    return np.linalg.solve(np.eye(len(uses)) - uses, taste * np.ones(len(uses)))


def network(sectors: int) -> Model:
    k, z, shock = symbols("capital log_productivity shock")
    c, labor, x, i, q = symbols("consumption labor materials investment log_price")
    columns = symbols("consumption_share capital_share value_added_share delta rho sigma")
    share, alpha, theta, delta, rho, sigma = columns
    materials_table, investment_table = symbols("materials_table investment_table")
    beta, phi, s, shock_scale = symbols("beta phi elasticity shock_scale")
    xi, sells, buys, builds, orders = symbols("taste sells buys builds orders")
    steady_output, steady_capital = symbols("steady_output steady_capital")
    materials_sum, investment_sum = symbols("materials_sum investment_sum")
    materials_least, investment_least = symbols("materials_least investment_least")

    is_cobb_douglas = Eq(s, 1)
    index = linked(buys, Piecewise((q, is_cobb_douglas), (exp((1 - s) * q), True)))
    price_to_the_s = Piecewise((exp(index), is_cobb_douglas), (index ** (s / (1 - s)), True))
    as_materials = exp(-s * q) * linked(sells, (1 - theta) * steady_output * x * price_to_the_s)
    as_investment = exp(-q) * linked(builds, steady_capital * k * i * exp(linked(orders, q)))
    output = exp(z) * (k**alpha * labor ** (1 - alpha)) ** theta * x ** (1 - theta)
    hours = (1 - alpha) * theta * steady_output * labor
    unconsumed = Piecewise((1, Eq(xi, 0)), (0, True))  # Nothing else would settle such a good's `consumption`.
    return Model(
        parameters={
            **dict.fromkeys(columns, ParameterFile(file=US_TABLES / "sectors.csv")),
            materials_table: ParameterFile(file=US_TABLES / "materials.csv"),
            investment_table: ParameterFile(file=US_TABLES / "investment.csv"),
            beta: 0.96,
            phi: 4.0,
            s: 0.5,
            shock_scale: 1.0,
            materials_sum: lambda materials_table: materials_table.sum(axis=0),
            investment_sum: lambda investment_table: investment_table.sum(axis=0),
            materials_least: lambda materials_table: materials_table.min(axis=0),
            investment_least: lambda investment_table: investment_table.min(axis=0),
            xi: lambda consumption_share: consumption_share / (sectors * np.mean(consumption_share)),
            sells: lambda materials_table, materials_sum: materials_table / materials_sum,
            buys: lambda sells: sells.T,
            builds: lambda investment_table, investment_sum: investment_table / investment_sum,
            orders: lambda builds: builds.T,
            "capital_to_sales": _capital_to_sales,
            steady_output: _steady_output,
            steady_capital: lambda capital_to_sales, steady_output: capital_to_sales * steady_output,
        },
        states={k: State(0.85, 1.15), z: State(-0.1, 0.1)},
        controls={
            c: Control(lower=0, guess=1),
            labor: Control(lower=0, guess=1),
            x: Control(lower=0, guess=1),
            i: Control(lower=0, guess=delta),
            q: Control(guess=0),
        },
        shocks=[shock],
        reward=xi * log(c) - hours - unconsumed * steady_output * (c - 1) ** 2,
        transition={k: k * (1 - delta + i - phi / 2 * (i - delta) ** 2), z: rho * z + shock_scale * sigma * shock},
        constraints=[Eq(steady_output * output, xi * c + as_materials + as_investment)],
        coupling=[q],
        discount=beta,
        quantities={
            "production": output,
            "sales": steady_output * output * exp(q - total(xi * q)),
            "gdp": total(steady_output * (output - (1 - theta) * x)) / total(theta * steady_output),
            "total_consumption": exp(total(xi * log(c))),
            "total_investment": total(steady_capital * k * i) / total(steady_capital * delta),
            "total_labor": total(hours),
        },
        requirements={
            "beta must lie strictly between 0 and 1": (beta > 0) & (beta < 1),
            "consumption_share must not be negative": share >= 0,
            "consumption_share must add up to 1 over the sectors": Abs(total(share) - 1) <= ROUNDING,
            "capital_share must lie strictly between 0 and 1": (alpha > 0) & (alpha < 1),
            "value_added_share must lie strictly between 0 and 1": (theta > 0) & (theta < 1),
            "delta must be above 0 and at most 1": (delta > 0) & (delta <= 1),
            "rho must lie strictly between -1 and 1": Abs(rho) < 1,
            "sigma must not be negative": sigma >= 0,
            "shock_scale must not be negative": shock_scale >= 0,
            "phi must not be negative": phi >= 0,
            "elasticity must be positive": s > 0,
            "elasticity must be the same in all sectors": Abs(s - total(s) / sectors) <= NEGLIGIBLE,
            "no column of materials_table may hold a negative share": materials_least >= 0,
            "no column of investment_table may hold a negative share": investment_least >= 0,
            "each buyer's column of materials_table must add up to 1": Abs(materials_sum - 1) <= ROUNDING,
            "each buyer's column of investment_table must add up to 1": Abs(investment_sum - 1) <= ROUNDING,
            "a sector needs a consumption_share, or a share in its row of materials_table or investment_table": (
                Abs(share) + Abs(linked(materials_table, 1)) + Abs(linked(investment_table, 1)) > 0
            ),
            "a sector's goods must reach households, be it through other sectors": steady_output > NEGLIGIBLE,
        },
    )
