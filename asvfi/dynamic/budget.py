"""How many terms, lifted coordinates, features and states a round uses."""

from dataclasses import dataclass

from asvfi.dynamic.settings import AccuracySettings, Method, SolverSettings
from asvfi.errors import InputError
from asvfi.models.equations import Equations

PILOT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Shape:
    """What the size of a solve depends on: counts of sectors, of a block's states, and so on."""

    sectors: int
    own: int
    shared: int
    controls: int
    traits: int
    coupled: bool

    @staticmethod
    def of(model: Equations) -> "Shape":
        counts = len(model.states), len(model.shared), len(model.controls), min(len(model.sector_traits()), 3)
        return Shape(model.sectors, *counts, coupled=bool(len(model.inequality)))


@dataclass(frozen=True)
class Estimate:
    """About what a solve takes on one rank."""

    memory_bytes: float
    seconds: float

    def require(self, memory_bytes: float, method: Method) -> None:
        """Refuse a solve that does not fit."""
        if self.memory_bytes > memory_bytes:
            raise InputError(
                f"it needs about {self.memory_bytes / 1e9:,.1f} GB of memory and {self.seconds / 3600:,.1f} core-hours, "
                f"and there are {memory_bytes / 1e9:,.1f} GB. Use fewer sectors or states"
                f"{', or method lifted' if method == 'full' else ''}; for larger nodes set cluster.memory_gb."
            )


@dataclass(frozen=True)
class Budget:
    """`kinked` says that bounds bind, which makes the value function rough."""

    terms: int
    members: int
    states: int
    features: int
    tolerance: float
    kinked: bool

    @staticmethod
    def of(shape: Shape, method: Method, settings: SolverSettings, round: int, kinked: bool) -> "Budget":
        level = 2 if round == settings.rounds - 1 else min(round, 2)
        own, shared, traits = shape.own, shape.shared, shape.traits
        inputs, roughness = own * shape.sectors, 1 + kinked * (0, 0.5, 1)[level] * (3 if own == 1 else 0.5)
        features = (
            min(settings.dimension or (3, 2 + own, 4 if kinked else 5)[level], inputs - own) if shape.coupled else 0
        )
        terms = min(400 * (1 + 0.3 * (own - 1) + 0.8 * shared + 0.4 * traits) * roughness, 2000)
        members = (16 * own + 20 * traits) * min(roughness, 2.4) * (0.6, 0.8, 1)[level]
        if method == "full":
            terms = max(min(40 * 4 ** min(inputs + shared - 1, 3), 800), 4 * inputs)
            members, features = 2 * inputs, inputs
        elif method == "linear":
            terms = min(terms, 32 * (settings.dimension or 1) ** 2 * 4**shared)
        elif not features:  # one function of a block's states, or a sum of such
            members = terms = min(terms, 32 * (1 + 1.5 * kinked * level) * 4 ** (own + shared + traits - 1))
        elif shape.sectors == 2:
            terms /= 2
        terms *= ((0.5, 0.7, 1) if method == "full" else (0.3, 0.5, 1) if own == 1 else (0.15, 0.4, 1))[level]
        if settings.terms:
            terms = settings.terms if level == 2 else min(terms, settings.terms)
        terms = max(terms, 8 if settings.terms else 14, 1 + features + own + shared)
        states = max(96, terms * ((1.5, 1, 0.7)[level] + 0.2 * min(shared, 3) + 3 / inputs))
        if settings.states:
            states = settings.states if level == 2 else min(states, settings.states)
        tolerance = settings.tolerance if round == settings.rounds - 1 else max(settings.tolerance, PILOT_TOLERANCE)
        return Budget(int(terms), int(members), int(states), features, tolerance, kinked and level > 0)

    def estimate(self, shape: Shape, nodes: int, accuracy: AccuracySettings) -> Estimate:
        """`nodes` counts those of the quadrature. The constants are rounded up from runs of the built-in models."""
        numbers = self.states * shape.sectors
        link = self.features**2 / 2 * self.terms
        held = max(12 * self.states, 6 * (accuracy.states + accuracy.paths * accuracy.periods))
        memory = 3e8 + 8 * (held * shape.sectors * (shape.own + shape.controls) + 12 * self.terms**2 + 3 * link)
        memory += 8 * 30 * nodes * shape.sectors * (self.members + 2 * self.features)
        sweep = numbers * (nodes * (self.members + 8 * self.features * shape.own) + self.members**2 / 8) * 8e-9
        fit = self.states * (self.terms**2 * (self.features + 2) + 30 * link * self.features) * 6e-11
        return Estimate(memory, 0.3 + 5 * (sweep + fit))
