"""How many terms, lifted coordinates, features and states a round uses."""

from dataclasses import dataclass, replace
from math import comb

import numpy as np

from asvfi.errors import InputError
from asvfi.models.equations import Equations
from asvfi.settings import AccuracySettings, Method, SolverSettings

FULL = 2
"""The level of the last planned round. The two below it are pilots, and refinement climbs above it."""
FULL_TERMS, MOST_FULL_TERMS, MOST_TERMS = 400, 2000, 6000
MOST_PERIOD_TERMS = 1000
"""In place of `MOST_FULL_TERMS` with a horizon, where every period has a fit of its own."""
TERMS_AN_AXIS = 0.5
"""With features or shared states, each state or trait beyond the first adds this share of `FULL_TERMS`."""
MOST_TRAITS = 3
SHARES = (0.15, 0.4, 1.0)
DEGREES = (5, 9, 20)
"""By level: the share of the full terms, and the total degree that caps them where there are few axes."""
FEATURES = {False: (2, 3, 4, 7, 9), True: (2, 5, 7, 9, 11)}
"""The features beyond one for each of a sector's states: by whether sectors differ in several traits, and by level."""
MEMBERS_A_STATE, MEMBERS_A_TRAIT, MEMBERS_A_SECTOR = 16, 12, 8
MEMBER_SHARES = (0.6, 0.8, 1.0)
STATES_A_TERM = (1.5, 1.0, 0.7)
"""A state brings a gradient, so with many inputs it pins down several terms. With few, `FEW_INPUTS` / inputs more."""
FEW_INPUTS, STATES_A_SHARED_TERM = 3.0, 0.3
BACKWARD_STATES = 12.0
"""With a horizon, this over the square of the inputs more again: a fit of high degree hands its errors on."""
PERIOD_SHARE = 0.1
"""What a period of a backward pass costs, as a share of a round without a horizon."""
JET_NUMBERS = 100
"""About what a function keeps for its derivatives, for each member and pair of states."""
LEAST_STATES = 192
SECONDS = (0.25, 5e-8, 2e-7, 7e-11, 2e-10)
"""What a round costs in itself, and for each unit of work on the members, the features, the rows and the factors."""
GROWTH, MEMBER_GROWTH = 2.0, 1.7
"""The factors on the terms and the members at each level above `FULL`."""
UNLIKE_GROWTH = 2.5
"""That on the terms under several traits. The new ones tell sectors apart, so the states grow `GROWTH` times less."""
RATE_DECAY = 0.8
"""Rates fall as the highest degree to this power, so that the last term keeps its prior."""
COLUMNS_AN_INPUT, COLUMNS, MOST_COLUMNS = (1.0, 2.0, 4.0), (40, 80, 160), 2000
SECTOR_FEATURES, SECTOR_MEMBERS = (5, 10, 18), (7, 9, 11)
"""By level, for linked sectors, which are fitted one by one."""
STATES_A_COLUMN, SECTOR_GROWTH = 2.0, 1.6
SECTOR_SECONDS = (1.5e-3, 3e-7, 5e-10, 2e-7)
"""What a state costs there in itself, and for each unit of work on the border, the regressions and the nodes."""


@dataclass(frozen=True)
class Shape:
    """What the size of a solve depends on: counts of sectors, of a block's states, and so on."""

    sectors: int
    own: int
    shared: int
    controls: int
    traits: int
    coupled: bool
    tied: int = 0
    priced: int = 0
    by_sector: bool = False
    horizon: int = 0

    @staticmethod
    def of(model: Equations) -> Shape:
        shared = len(model.shared) - bool(model.declaration.horizon)  # each period has a function of its own
        counts = len(model.states), shared, len(model.controls), len(model.sector_traits())
        kinds = model.coupled, len(model.tied_states), len(model.inequality), model.by_sector
        return Shape(model.sectors, *counts, *kinds, model.declaration.horizon or 0)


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
    """`rate_share` is the factor on the prior's first rates."""

    terms: int
    members: int
    states: int
    features: int
    rate_share: float
    pilot: bool
    by_sector: bool = False

    @staticmethod
    def of(shape: Shape, method: Method, settings: SolverSettings, level: int) -> Sizes:
        inputs, traits = shape.own * shape.sectors, min(shape.traits, MOST_TRAITS)
        planned, beyond, unlike = min(level, FULL), max(level - FULL, 0), traits > 1
        if shape.by_sector and method == "lifted":
            return Sizes._of_each_sector(shape, settings, level)
        # The features and one block's states must not say more than all the states do.
        wanted = settings.dimension or shape.own + FEATURES[unlike][min(level, len(FEATURES[unlike]) - 1)]
        features = min(max(wanted, shape.tied + 1), inputs - shape.own) * shape.coupled
        axes = min(shape.own - shape.tied + shape.traits + features, inputs) + shape.shared
        if method != "lifted":
            features = inputs if method == "full" else settings.dimension or 1
            axes = features + shape.shared

        terms = FULL_TERMS * (
            1 + TERMS_AN_AXIS * (shape.own + shape.shared + traits - 1) * bool(features or shape.shared or traits)
        )
        terms = min(terms, MOST_PERIOD_TERMS if shape.horizon else MOST_FULL_TERMS) * SHARES[planned]
        terms *= (UNLIKE_GROWTH if unlike else GROWTH) ** beyond
        degree = max(DEGREES[planned] / (1 if features else axes**0.5), 3) * GROWTH ** (beyond / min(axes, 2))
        quadratic = comb(shape.own + shape.shared + 2, 2)
        terms = max(min(terms, comb(round(degree) + axes, axes)), 2 * quadratic, 4 * inputs * (method == "full"))
        if settings.terms:
            terms = settings.terms if level >= FULL else min(terms, settings.terms)
        terms = min(max(terms, 1 + features + shape.own + shape.shared), MOST_TERMS)

        by_trait = min(MEMBERS_A_TRAIT * traits * (traits + 1), MEMBERS_A_SECTOR * (shape.sectors - 1) * shape.own)
        members = (MEMBERS_A_STATE * shape.own + by_trait) * MEMBER_SHARES[planned] * MEMBER_GROWTH**beyond
        states = terms * (STATES_A_TERM[planned] + STATES_A_SHARED_TERM * bool(shape.shared) + FEW_INPUTS / inputs)
        states += terms * BACKWARD_STATES / (inputs + shape.shared) ** 2 * bool(shape.horizon)
        states /= GROWTH ** (beyond * unlike)
        states = max(states, LEAST_STATES)
        if settings.states:
            states = settings.states if level >= FULL else min(states, settings.states)
        rate_share = GROWTH ** (-RATE_DECAY * beyond / min(axes, 4))
        return Sizes(
            int(terms),
            int(max(members, quadratic) if features else terms),
            int(states),
            features,
            rate_share,
            level < FULL,
        )

    @staticmethod
    def _of_each_sector(shape: Shape, settings: SolverSettings, level: int) -> Sizes:
        """The terms are the columns of one sector's regression."""
        planned, growth, own = min(level, FULL), SECTOR_GROWTH ** max(level - FULL, 0), shape.own - shape.tied
        terms = COLUMNS_AN_INPUT[planned] * own * shape.sectors + COLUMNS[planned] * (
            1 + (shape.shared + shape.tied) / 2
        )
        terms = (
            settings.terms if settings.terms and level >= FULL else min(terms * growth, settings.terms or MOST_COLUMNS)
        )
        states = (
            settings.states
            if settings.states and level >= FULL
            else min(STATES_A_COLUMN * terms, settings.states or np.inf)
        )
        features = min(settings.dimension or int(SECTOR_FEATURES[planned] * growth**0.5), own * shape.sectors)
        members = SECTOR_MEMBERS[planned] * max(own, 1) * growth**0.5
        return Sizes(int(terms), int(members), int(states), features, 1.0, level < FULL, by_sector=True)

    def states_for(self, terms: int) -> int:
        """The states that a smaller basis is tried on: twice its share."""
        return max(2 * self.states * terms // self.terms, LEAST_STATES)

    def seconds(self, shape: Shape, nodes: int, joint: bool = False) -> float:
        """About what a round of this size takes on one core, under a rule of so many nodes that may be `joint`."""
        if shape.horizon:
            return PERIOD_SHARE * shape.horizon * self.seconds(replace(shape, horizon=0), nodes, joint)
        if self.by_sector:
            border = (shape.priced + 2 * shape.sectors) ** 2
            on_nodes = (nodes - 1) * shape.sectors * (self.terms if joint else self.members)
            work = [1, border, shape.sectors * self.terms**2, on_nodes]
            return SECONDS[0] + self.states * float(np.dot(SECTOR_SECONDS, work))
        members, inputs = min(self.members, self.terms), shape.own * shape.sectors
        lifting = self.states * nodes * shape.sectors * (members + 8 * self.features * shape.own)
        link = self.states * nodes * self.terms * bool(self.features or shape.shared)
        normal = self.states * self.terms**2 * (1 + min(inputs, max(self.features + 3, members / 6)))
        return float(np.dot(SECONDS, [1, lifting, link, normal, self.terms**3]))

    def estimate(self, shape: Shape, nodes: int, accuracy: AccuracySettings, sectors: int) -> Estimate:
        """`sectors` are those that the shape may stand in for. The constants are rounded up from built-in models."""
        link = self.features**2 / 2 * self.terms
        held = max(12 * self.states, 6 * (accuracy.states + accuracy.paths * accuracy.periods))
        memory = 3e8 + 8 * (held * shape.sectors * (shape.own + shape.controls) + 12 * self.terms**2 + 3 * link)
        memory += 8 * 30 * nodes * sectors * (self.members + 2 * self.features)
        inputs = shape.own * shape.sectors
        memory += 8 * self.by_sector * (shape.sectors * self.terms**2 + 3 * self.states * inputs**2)
        tables = min(self.members, self.terms) * shape.own**2 * JET_NUMBERS
        memory += 8 * shape.horizon * (6 * self.states * shape.sectors * (shape.own + shape.controls) + 3 * tables)
        return Estimate(memory, self.seconds(shape, nodes))
