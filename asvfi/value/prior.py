"""The GP's kernel, as independent normal priors on the coefficients of the terms, and the choice of terms.

A term's prior standard deviation is exp(level - cost), where its cost adds a rate times its degree over all axes.
A rate plays the part of a length scale: a high one makes the GP nearly polynomial along that axis. The level, the
rates and the noise maximise the evidence, and the basis holds the terms of least cost.
"""

import heapq
from dataclasses import dataclass, field, replace

import numpy as np

from asvfi.value.axis import Array
from asvfi.value.cholesky import Cholesky

POWER = 0.8
"""Costs grow as degree**POWER: a little slower than for an analytic function, which leaves room for kinks."""
LARGEST_RATE = 9.0
LARGEST_COST = 60.0
HIGHEST_DEGREE = 256
SMALLEST_NOISE = 1e-7
MOST_SCORING_STEPS, SCORING_TOLERANCE = 25, 1e-3
"""For the level and the rates that best explain the coefficients' sizes, within one update."""


@dataclass(frozen=True)
class Prior:
    """`rates` run over the traits, a block's inputs, the features and the shared inputs, in that order.

    `highest` caps the degree along some of the axes that follow the traits, by their place.
    """

    trait_degrees: Array
    own: int
    rates: Array
    level: float = 0.0
    lifted_cost: float = 0.0
    noise: float = 1e-4
    highest: dict[int, int] = field(default_factory=dict)
    power: float = POWER

    def covariates(self, terms: Array) -> Array:
        """The slopes of each term's log standard deviation by (level, lifted_cost, *rates)."""
        degrees = np.hstack([self.trait_degrees[terms[:, 0]], terms[:, 1:]]) ** self.power
        return np.column_stack([np.ones(len(terms)), -1.0 * terms[:, 1 : 1 + self.own].any(axis=1), -degrees])

    def deviations(self, terms: Array) -> Array:
        return np.exp(
            self.level + np.maximum(self.covariates(terms)[:, 1:] @ [self.lifted_cost, *self.rates], -LARGEST_COST)
        )

    def precision(self, terms: Array) -> Array:
        """What the prior adds to the diagonal of the normal matrix. The constant is left free."""
        return terms.any(axis=1) * (self.noise / self.deviations(terms)) ** 2

    def factors(self, terms: Array, gram: Array) -> Cholesky:
        """Those of a normal matrix under this prior."""
        return Cholesky.of(gram, self.precision(terms))

    def choose(self, count: int, members: int, link: bool = True) -> Array:
        """The `count` likeliest terms on at most `members` lifted members. Without `link`, only those in y alone."""
        traits = self.trait_degrees.shape[1]
        loading_costs = self.trait_degrees**self.power @ self.rates[:traits]
        rates = self.rates[traits:].tolist()
        last = len(rates) if link else self.own
        waiting = [(cost, (loading,) + (0,) * len(rates), 0) for loading, cost in enumerate(loading_costs.tolist())]
        heapq.heapify(waiting)
        chosen: list[tuple[int, ...]] = []
        used = {(0,) * (1 + self.own)}
        while waiting and len(chosen) < count:
            cost, term, first = heapq.heappop(waiting)
            member = term[: 1 + self.own]
            lifted = any(member[1:])
            if member not in used and len(used) >= members:
                continue
            if lifted or not term[0]:
                chosen.append(term)
                used.add(member)
            for axis in range(first, last if lifted or not term[0] else self.own):
                if (degree := term[1 + axis]) == self.highest.get(axis, HIGHEST_DEGREE):
                    continue
                more = rates[axis] * ((degree + 1) ** self.power - degree**self.power)
                more += self.lifted_cost if axis < self.own and not lifted else 0.0
                heapq.heappush(waiting, (cost + more, (*term[: 1 + axis], degree + 1, *term[2 + axis :]), axis))
        return np.array(chosen)

    def tuned(
        self, terms: Array, systems: list[tuple[Array, Array, float]], rows: float, least: Array, updates: int
    ) -> Prior:
        """The prior of greatest evidence for some regressions on the same terms, by MacKay's updates.

        Each has its normal matrix, its right-hand side, and the weighted sum of squares of its data, which hold `rows`
        independent numbers. No rate falls below its entry of `least`.
        """
        prior, free = self, terms.any(axis=1)
        covariates = self.covariates(terms)[free]
        start = np.array([self.level, self.lifted_cost, *self.rates])
        lowest = np.array([-np.inf, 0.0, *least])
        highest = np.array([np.inf, 5.0, *[LARGEST_RATE] * len(self.rates)])
        pull = np.array([1e-3, *[0.3] * (len(start) - 1)])
        point = np.clip(start, lowest, highest)
        for _ in range(updates):
            squares, determined, misfit = (
                np.mean(part, axis=0) for part in zip(*(prior._posterior(terms, *one) for one in systems), strict=True)
            )
            noise = np.sqrt(misfit / max(rows - determined.sum(), 0.1 * rows))
            log_size = np.log(squares[free] + 1e-300)
            for _ in range(MOST_SCORING_STEPS):
                ratio = np.exp(np.minimum(log_size - 2 * covariates @ point, 200))
                slope = covariates.T @ (ratio - determined[free]) - pull * (point - start)
                movable = ~(((point <= lowest) & (slope < 0)) | ((point >= highest) & (slope > 0)))
                part = covariates[:, movable]
                curvature = part.T * (ratio + determined[free]) @ part + np.diag(pull[movable])
                step = np.zeros_like(point)
                step[movable] = np.linalg.lstsq(curvature, slope[movable])[0]
                point = np.clip(point + step, lowest, highest)
                if np.abs(step).max() < SCORING_TOLERANCE:
                    break
            noise = max(noise, SMALLEST_NOISE)
            point[0] = np.clip(point[0], start[0] - LARGEST_COST, start[0] + LARGEST_COST)
            prior = replace(prior, level=point[0], lifted_cost=point[1], rates=point[2:], noise=noise)
        return prior

    def _posterior(self, terms: Array, gram: Array, moments: Array, square: float) -> tuple[Array, Array, float]:
        """The coefficients' squares, how far the data determine each, and the sum of the squared residuals."""
        root = (factors := self.factors(terms, gram)).inverse_root()
        mean = root @ (moments @ root)
        determined = np.clip(1 - factors.ridge * np.einsum("ij,ij->i", root, root), 1e-9, 1)
        return mean**2, determined, max(square - 2 * mean @ moments + mean @ gram @ mean, 0.0)
