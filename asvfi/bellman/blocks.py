"""The block-diagonal part N of Newton's equations: the negated Hessian within each sector, for all sectors at once."""

import numpy as np

from asvfi.bellman.lagrangian import times, total, with_rows
from asvfi.models.equations import Array
from asvfi.models.expressions import Field, is_zero


class Blocks:
    """L D L' factors of each sector's N over its free unknowns, of which the first `primal` are controls.

    The others are multipliers, in which the step descends. `convex` (points,) counts the controls' pivots of the wrong
    sign, less the multipliers'. Those are flipped, so that steps climb, except at the `exact` (points, 1) states.
    """

    def __init__(
        self, hessian: list[list[Field]], free: list[Field], least: list[Field], primal: int, exact: Array
    ) -> None:
        size, self.convex = len(free), np.zeros(len(exact), int)
        self.indefinite = np.zeros(len(exact), bool)
        self.lower: list[list[Field]] = [[0.0] * size for _ in range(size)]
        self.inverse: list[Field] = []
        scaled: list[list[Field]] = [[0.0] * size for _ in range(size)]
        for column in range(size):
            for row in range(column, size):
                earlier = [times(self.lower[row][k], scaled[column][k]) for k in range(column)]
                scaled[row][column] = total([hessian[row][column], *earlier])
            sign, pivot = 1 if column < primal else -1, scaled[column][column]
            inverse = sign * free[column] / np.maximum(np.abs(pivot), least[column])
            if (wrong := sign * pivot > least[column]).any():
                wrong &= free[column] > 0
                self.convex += sign * wrong.sum(axis=1)
                self.indefinite |= wrong.any(axis=1)
                inverse = np.where(wrong & exact, -inverse, inverse)
            self.inverse.append(inverse)
            for row in range(column + 1, size):
                self.lower[row][column] = times(scaled[row][column], self.inverse[column])

    def solve(self, right: Array) -> None:
        """Multiply (unknowns, points, columns, sectors) by N^-1, in place. Those that are held get 0."""
        for row in range(len(right)):
            for k in range(row):
                if not is_zero(self.lower[row][k]):
                    right[row] += with_rows(self.lower[row][k]) * right[k]
        for row in reversed(range(len(right))):
            right[row] *= with_rows(self.inverse[row])
            for k in range(row + 1, len(right)):
                if not is_zero(self.lower[k][row]):
                    right[row] += with_rows(self.lower[k][row]) * right[k]
