"""How many terms, lifted coordinates, features and states a round uses."""

from dataclasses import dataclass

from asvfi.errors import InputError
from asvfi.models.equations import Equations
from asvfi.settings import AccuracySettings, Method, SolverSettings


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
                f"it needs about {self.memory_bytes / 1e9:,.1f} GB of memory and {self.seconds / 3600:,.1f} "
                f"core-hours, and there are {memory_bytes / 1e9:,.1f} GB. Use fewer sectors or states"
                f"{', or method lifted' if method == 'full' else ''}; for larger nodes set cluster.memory_gb."
            )


@dataclass(frozen=True)
class Sizes:
    """`kinked` says that bounds bind, which makes the value function rough."""

    terms: int
    members: int
    states: int
    features: int
    tolerance: float
    pilot: bool
    kinked: bool

    @staticmethod
    def of(shape: Shape, method: Method, settings: SolverSettings, round: int, kinked: bool) -> "Sizes":
        """Triples below run over the levels: the first pilot, the second, and full size."""
        last, inputs = round == settings.rounds - 1, shape.own * shape.sectors
        level = 2 if last else min(round, 2)
        terms, members, features = _basis_size(shape, method, settings.dimension, level, kinked)
        terms *= ((0.5, 0.7, 1) if method == "full" else (0.3, 0.5, 1) if shape.own == 1 else (0.15, 0.4, 1))[level]
        if settings.terms:
            terms = settings.terms if level == 2 else min(terms, settings.terms)
        terms = max(terms, 8 if settings.terms else 14, 1 + features + shape.own + shape.shared)
        # A state brings a gradient, so with many inputs it pins down several terms.
        states = max(96, terms * ((1.5, 1, 0.7)[level] + min(0.2 * shape.shared, 0.3) + 3 / inputs))
        if settings.states:
            states = settings.states if level == 2 else min(states, settings.states)
        return Sizes(
            int(terms), int(members), int(states), features, settings.tolerance, not last, kinked and level > 0
        )

    def settled(self, change: float, residual: float) -> bool:
        """Whether a full step is within the tolerance, or small beside the residual, which no sweep can remove."""
        if self.pilot:
            return change <= max(self.tolerance, 1e-3, 0.4 * min(residual, 1e-2))
        return change <= max(self.tolerance, 0.05 * min(residual, 1e-3))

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


def _basis_size(
    shape: Shape, method: Method, dimension: int | None, level: int, kinked: bool
) -> tuple[float, float, int]:
    """Terms before a pilot's cut, lifted members and features."""
    own, shared, traits, inputs = shape.own, shape.shared, shape.traits, shape.own * shape.sectors
    if method == "full":
        return max(min(40 * 4 ** min(inputs + shared - 1, 3), 800), 4 * inputs), 2 * inputs, inputs
    roughness = 1 + kinked * (0, 0.5, 1)[level] * (3 if own == 1 else 0.5)
    terms = min(400 * (1 + 0.3 * (own - 1) + 0.8 * shared + 0.4 * traits) * roughness, 2000) * (
        1.25 if shared > 3 else 1
    )
    members = (16 * own + 10 * traits * (traits + 1)) * min(roughness, 2.4) * (0.6, 0.8, 1)[level]
    # The features and one block's states must not say more than all the states do.
    features = min(dimension or (3, 2 + own, 4 if kinked else 5)[level], inputs - own) if shape.coupled else 0
    if method == "linear":
        return min(terms, 32 * (dimension or 1) ** 2 * 4**shared), members, features
    if not features:  # one function of a block's states, or a sum of such
        terms = min(terms, 32 * (1 + 1.5 * kinked * level) * 4 ** (own + shared + traits - 1))
        return terms, terms, 0
    return terms / 2 if shape.sectors == 2 else terms, members, features
