"""Discrete shocks and Markov chains: their checked probabilities, and how a normal draw picks an outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr

from asvfi.errors import InputError
from asvfi.models.calibrated import Outcomes
from asvfi.models.expressions import Field, evaluate

MOST_OUTCOMES = 100
ROUNDED = 5e-3
"""Probabilities whose sum misses 1 by no more than this were rounded, and are normalised."""


def checked_outcomes(name: str, given: dict[str, Any], values: Mapping[str, Field], chain: bool) -> Outcomes:
    """The declared trees at the parameters' `values`."""
    what, count = f"the {'chain' if chain else 'discrete shock'} {name!r}", len(given["values"])
    if not 0 < count <= MOST_OUTCOMES:
        raise InputError(f"{what} has {count} values, and must have from 1 to {MOST_OUTCOMES}")
    if chain and len(given["rows"]) != count:
        raise InputError(f"{what} has {count} values and {len(given['rows'])} rows; give a row for each value")

    def numbers(trees: list[Any]) -> Field:
        return np.array([tree if isinstance(tree, float) else float(evaluate(tree, values)) for tree in trees])

    levels, rows = numbers(given["values"]), list(map(numbers, given["rows"]))
    if not np.isfinite(levels).all():
        raise InputError(f"the values of {what} must be finite")
    if chain and len(set(levels)) < count:
        raise InputError(f"the values of {what} must all differ, since each names a row")
    for number, row in enumerate(rows):
        where = f"row {number + 1} of {what}, from the value {levels[number]:g}," if chain else what
        if len(row) != count:
            raise InputError(f"{where} has {len(row)} probabilities for {count} values")
        if not (row >= 0).all():
            raise InputError(f"{where} has the probability {row.min():g}")
        if abs(row.sum() - 1) > ROUNDED:
            raise InputError(f"{where} has probabilities that sum to {row.sum():g}, and not to 1")
    order, table = np.argsort(levels), np.array(rows) / np.sum(rows, axis=1, keepdims=True)
    order = order if chain else order[table[0, order] > 0]
    return Outcomes(values=levels[order].tolist(), rows=(table[order] if chain else table)[:, order].tolist())


class Process:
    """A discrete shock, or the draw of the next value of the chain `state`."""

    def __init__(self, outcomes: Outcomes, state: str | None = None) -> None:
        self.values, self.rows, self.state = np.array(outcomes.values), np.array(outcomes.rows), state
        self._between = (self.values[1:] + self.values[:-1]) / 2

    def row(self, named: Mapping[str, Field]) -> Field:
        """The number of the row that applies."""
        return 0 if self.state is None else np.searchsorted(self._between, named[self.state])

    def calm(self, named: Mapping[str, Field]) -> Field:
        """The outcome that counts as no shock. A chain stays, and a shock takes its usual value or else its mean."""
        if self.state is not None:
            return named[self.state]
        return float(self.values[self.rows.argmax()] if self.rows.max() > 0.5 else self.rows[0] @ self.values)

    def drawn(self, named: Mapping[str, Field], normal: Field) -> Field:
        """The outcome at the same quantile as a standard normal draw."""
        below = np.cumsum(self.rows, axis=1)[self.row(named), :-1] < ndtr(normal)[..., None]
        return self.values[below.sum(axis=-1)]
