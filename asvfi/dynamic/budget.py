"""How many terms, lifted coordinates and states a round uses."""

from dataclasses import dataclass

import numpy as np

from asvfi.dynamic.settings import Method, SolverSettings
from asvfi.models.equations import Equations


@dataclass(frozen=True)
class Budget:
    terms: int
    members: int
    states: int
    features: int
    tolerance: float

    @staticmethod
    def of(model: Equations, method: Method, settings: SolverSettings, pilot: bool, kinked: bool) -> "Budget":
        """`kinked` says that bounds bind, which makes the value function rough."""
        own, shared, traits = len(model.states), len(model.shared), min(len(model.sector_traits()), 3)
        inputs = own * model.sectors
        terms = 300 * (1 + 0.5 * (own - 1) + 0.8 * shared + 0.5 * traits) * (2 if kinked else 1)
        members = (18 * own + 24 * traits) * (2 if kinked else 1)
        features = min(3 + (own > 1), inputs - own) if len(model.inequality) else 0
        if method == "full":
            terms = max(min(200 * inputs, 800), 4 * inputs)
        if model.sectors == 1 or not features:
            members = terms = min(terms, 40 * 4 ** (own + shared + traits - 1))
        if pilot:
            terms, members = max(terms / 3, min(terms, 40)), members / 1.5
        terms = min(terms, 2400)
        if settings.terms:
            terms = min(terms, settings.terms) if pilot else settings.terms
        states = max(64, terms * (0.6 + 0.2 * min(shared, 3) + 3 / inputs) * (1 if inputs < 200 else 0.8))
        if settings.states:
            states = min(states, settings.states) if pilot else settings.states
        tolerance = max(settings.tolerance, 1e-3) if pilot else settings.tolerance
        return Budget(int(terms), int(np.ceil(members)), int(states), settings.dimension or features, tolerance)
