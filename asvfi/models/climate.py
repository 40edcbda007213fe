"""Regions that emit into one atmosphere, abate, suffer from warming, and pay together for removing carbon.

`carbon` is the excess over the pre-industrial stock, as a multiple of that stock. The calibration is illustrative.
"""

from sympy import log, symbols

from asvfi.models.declaration import Control, Model, State, box_cox, mean


def climate(sectors: int) -> Model:
    k, carbon, temperature = symbols("capital carbon temperature")
    c, i, abated, removal = symbols("consumption investment abated removal")
    productivity, damage, intensity = symbols("productivity damage intensity")
    beta, gamma, alpha, delta, phi = symbols("beta gamma alpha delta phi")
    abatement_cost, abatement_power, removal_cost = symbols("abatement_cost abatement_power removal_cost")
    emission_rate, decay, sensitivity, warming_speed = symbols("emission_rate decay sensitivity warming_speed")

    gross = productivity * 0.34 * k**alpha  # Steady capital is then near 1.
    spared = 1 / (1 + damage * temperature**2)
    output = gross * spared * (1 - abatement_cost * intensity * abated**abatement_power)
    emissions = emission_rate * intensity * gross * (1 - abated)
    marginal_abatement_cost = spared * abatement_cost * abatement_power * abated ** (abatement_power - 1)
    return Model(
        parameters={
            productivity: 1.0,
            damage: 0.004,
            intensity: 1.0,
            beta: 0.96,
            gamma: 1.5,
            alpha: 0.36,
            delta: 0.08,
            phi: 2.0,
            abatement_cost: 0.08,
            abatement_power: 2.6,
            removal_cost: 30.0,
            emission_rate: 0.1,
            decay: 0.02,
            sensitivity: 3.0,
            warming_speed: 0.05,
        },
        states={k: State(0.5, 1.6)},
        shared_states={carbon: State(0.3, 1.5), temperature: State(1, 4)},
        controls={
            c: Control(lower=0, guess=0.25),
            i: Control(guess=delta * k),
            abated: Control(lower=0, upper=1, guess=0.3),
        },
        shared_controls={removal: Control(lower=0, guess=0.001)},
        reward=box_cox(c, 1 - gamma),
        transition={
            k: (1 - delta) * k + i,
            carbon: (1 - decay) * carbon + mean(emissions) - removal,
            temperature: temperature + warming_speed * (sensitivity * log(1 + carbon, 2) - temperature),
        },
        coupling=[output - c - i - phi / 2 * (i - delta * k) ** 2 / k - removal_cost * removal**2],
        discount=beta,
        quantities={
            "production": output,
            "emissions": emissions,
            "damage_share": 1 - spared,
            "carbon_price": marginal_abatement_cost / emission_rate,
        },
        requirements={
            **{
                f"{name} must be positive": name > 0
                for name in (productivity, intensity, gamma, abatement_cost, removal_cost, emission_rate)
            },
            **{f"{name} must not be negative": name >= 0 for name in (damage, phi, sensitivity)},
            **{f"{name} must lie between 0 and 1": (name >= 0) & (name <= 1) for name in (delta, decay, warming_speed)},
            "alpha must lie strictly between 0 and 1": (alpha > 0) & (alpha < 1),
            "abatement_power must be above 1": abatement_power > 1,
        },
    )
