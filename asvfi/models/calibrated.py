"""A model at given parameter values, as data: it needs no model file, and is stored with every result as JSON."""

from pydantic import BaseModel, ConfigDict

from asvfi.models.expressions import Tree

PERIOD = "period"


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Outcomes(_Frozen):
    """Rising values and their probabilities: one row for a discrete shock, and one from each value for a chain."""

    values: list[float]
    rows: list[list[float]]


class Range(_Frozen):
    """A state that has a `start` was declared without a range, and this one is a guess."""

    low: float
    high: float
    log: bool
    start: float | None = None
    chain: Outcomes | None = None


class ControlTrees(_Frozen):
    """A bound that is absent is None."""

    guess: Tree
    lower: Tree
    upper: Tree


class Constraint(_Frozen):
    """`term`, or in a coupling constraint its sum over the sectors, is zero or, for an inequality, at least zero."""

    term: Tree
    inequality: bool


class Risk(_Frozen):
    risk_aversion: Tree
    elasticity: Tree


class CalibratedModel(_Frozen):
    """The `uncertain` parameters are the last of the shared states. With a `horizon`, the period is the first.

    A chain has no transition, and `total` is written as a multiple of `mean`. A stand-in's `sectors` are fewer than
    those that it `stands_for`.
    """

    sectors: int
    states: dict[str, Range]
    shared_states: dict[str, Range]
    controls: dict[str, ControlTrees]
    shocks: list[str]
    common_shocks: list[str]
    parameters: dict[str, float | list[float]]
    reward: Tree
    discount: Tree
    transition: dict[str, Tree]
    coupling: list[Constraint]
    quantities: dict[str, Tree]
    uncertain: list[str]
    shared_controls: dict[str, ControlTrees] = {}
    constraints: list[Constraint] = []
    matrices: dict[str, list[list[float]]] = {}
    distributions: dict[str, Outcomes] = {}
    horizon: int | None = None
    terminal: Tree = 0.0
    by_period: dict[str, list[float]] = {}
    risk: Risk | None = None
    sector_names: list[str] = []
    stands_for: int | None = None

    @property
    def labels(self) -> dict[str, list[str]]:
        """The coordinate `sector` of a dataset, if the user's tables name the sectors."""
        return {"sector": self.sector_names} if self.sector_names else {}
