"""A model at given parameter values, as data: it needs no model file, and is stored with every result as JSON."""

from pydantic import BaseModel, ConfigDict

from asvfi.models.expressions import Tree


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Range(_Frozen):
    low: float
    high: float
    log: bool


class ControlTrees(_Frozen):
    """A bound that is absent is None."""

    guess: Tree
    lower: Tree
    upper: Tree


class Constraint(_Frozen):
    """The sum of `term` over the sectors is zero or, for an inequality, at least zero."""

    term: Tree
    inequality: bool


class CalibratedModel(_Frozen):
    """The `uncertain` parameters are the last of the shared states."""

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
