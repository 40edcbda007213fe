"""The dense border of Newton's equations, through which the sectors interact, and its symmetric system.

Its rows are the priced constraints, the continuation's h and e, the nodes of a certainty equivalent, and the tied
unknowns. A variable's entries are not stored by row but by piece, (points, pieces, sectors). Each of the first pieces
is a row. Each of the others is spread over many rows by a matrix, so the work within sectors does not grow with those.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from asvfi.models.equations import Array

_LARGE = 24
"""From this many rows on, one factorisation a state is quicker than NumPy's solve and eigenvalues of all at once."""


@dataclass(frozen=True)
class Border:
    """`plain` are the rows of the first pieces. `matrices` hold the others' rows and ([points,] rows, sectors) entries.

    `corner` (points, rows, rows) is what the rows add to the Schur complement by themselves, with this many `positive`
    (points,) eigenvalues. `priced` (pieces,) marks the constraints' pieces.
    """

    plain: list[int]
    matrices: list[tuple[slice, Array]]
    corner: Array
    positive: Array
    priced: Array

    def __len__(self) -> int:
        return self.corner.shape[1]

    def by_row(self, pieces: Array) -> Array:
        """(points, pieces, sectors) as (points, rows, sectors)."""
        rows = np.zeros((len(pieces), len(self), pieces.shape[2]))
        rows[:, self.plain] = pieces[:, : len(self.plain)]
        for place, (span, matrix) in enumerate(self.matrices, len(self.plain)):
            rows[:, span] += matrix * pieces[:, place, None]
        return rows

    def gather(self, pieces: Array, absolute: bool = False) -> Array:
        """The sums over the sectors, (points, rows), of what `by_row` gives."""
        rows = np.zeros((len(pieces), len(self)))
        rows[:, self.plain] = pieces[:, : len(self.plain)].sum(axis=2)
        for place, (span, matrix) in enumerate(self.matrices, len(self.plain)):
            rows[:, span] += ((np.abs(matrix) if absolute else matrix) @ pieces[:, place, :, None])[:, :, 0]
        return rows

    def scatter(self, rows: Array, sectors: int) -> Array:
        """The transpose of `gather`: what multiplies each piece, given what multiplies each row."""
        pieces = np.empty((len(rows), len(self.priced), sectors))
        pieces[:, : len(self.plain)] = rows[:, self.plain, None]
        for place, (span, matrix) in enumerate(self.matrices, len(self.plain)):
            pieces[:, place] = (rows[:, None, span] @ matrix)[:, 0]
        return pieces

    def schur(self, pieces: Array, solved: Array) -> Array:
        """The corner plus B N^-1 B', from B and N^-1 B' as (unknowns, points, pieces, sectors)."""
        half, count = np.zeros_like(self.corner), len(self.plain)
        among = (pieces[:, :, :count] @ solved[:, :, :count].swapaxes(2, 3)).sum(axis=0)
        half[:, np.array(self.plain, int)[:, None], self.plain] = among / 2
        for place, (span, matrix) in enumerate(self.matrices, count):
            within = np.einsum("und,unpd->npd", pieces[:, :, place], solved[:, :, : place + 1])
            within[:, place] /= 2
            half[:, span, self.plain] += matrix @ within[:, :count].swapaxes(1, 2)
            for other, (columns, second) in enumerate(self.matrices[: place + 1 - count], count):
                if within[:, other].any():
                    half[:, span, columns] += (matrix * within[:, other, None]) @ second.swapaxes(-1, -2)
        found = half + half.swapaxes(1, 2)
        found += self.corner
        return found


class Symmetric:
    """Matrices (points, rows, rows), to solve with. A singular one gives NaN at its own state."""

    def __init__(self, matrices: Array) -> None:
        self.matrices, self._large = matrices, matrices.shape[1] >= _LARGE
        matrices[~np.isfinite(matrices.sum(axis=(1, 2)))] = np.eye(matrices.shape[1])
        if self._large:
            self._factors = [lapack.dsytrf(one.T, lower=True, lwork=32 * len(one))[:2] for one in matrices]

    def positive(self) -> Array:
        """How many positive eigenvalues each has. Each 2 by 2 pivot of Bunch and Kaufman's factors stands for one."""
        if self._large:
            return np.array(
                [np.sum(np.diag(ldl)[pivots > 0] > 0) + np.sum(pivots < 0) // 2 for ldl, pivots in self._factors]
            )
        scaled = self.matrices.copy()
        for _ in range(3):  # Ruiz's scaling, for rows whose units are far apart
            unit = 1 / np.sqrt(np.abs(scaled).max(axis=2, keepdims=True, initial=np.finfo(float).tiny))
            scaled = scaled * unit * unit.swapaxes(1, 2)
        return np.asarray((np.linalg.eigvalsh(scaled) > 0).sum(axis=1))

    def solve(self, right: Array) -> Array:
        """For right-hand sides (points, rows, columns)."""
        rows, columns = right.shape[1:]
        if self._large and columns == 1:
            return np.array(
                [lapack.dsytrs(*parts, one, lower=True)[0] for parts, one in zip(self._factors, right, strict=True)]
            )
        if 0 < rows < columns:
            return self.solve(np.broadcast_to(np.eye(rows), self.matrices.shape)) @ right
        try:
            return np.linalg.solve(self.matrices, right)
        except np.linalg.LinAlgError:
            regular = (np.linalg.slogdet(self.matrices).sign != 0)[:, None, None]
            return np.linalg.solve(np.where(regular, self.matrices, np.eye(rows)), np.where(regular, right, np.nan))
