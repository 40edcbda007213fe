"""Three ways to features z = W y: learned in lifted coordinates, linear in the inputs, and the inputs themselves."""

from collections.abc import Iterator

import numpy as np

from asvfi.value.axis import Array, Axis
from asvfi.value.lifting import Lifting, batches
from asvfi.value.regression import inner_products, widths

ALTERNATIONS = 10
ROUGHNESS_WEIGHT = 1e-9
_SHORT_SLOPE = 1e-4
_NOTHING_LEFT = 1e-13
_TINY = 1e-300


class Pursuit:
    """Directions in a lifting whose slopes span given gradients, with a free multiplier at each point."""

    def __init__(self, lifting: Lifting, own: Array) -> None:
        self.lifting, self.own, self.size = lifting, own, len(lifting)
        self._gram = np.concatenate([inner_products(slopes, slopes) for _, slopes in self._slopes()])
        self.mean_gram = self._gram.mean(axis=0)

    def _slopes(self) -> Iterator[tuple[slice, Array]]:
        for part in batches(len(self.own), self.size * self.own[0].size):
            yield part, self.lifting.at(self.own[part]).slopes()[:, 0] * widths(self.lifting.axes)

    def extended(self, given: Array, gradients: Array, count: int, roughness: Array) -> tuple[Array, Array]:
        """The `given` directions and `count` more, and each one's share (points, directions) of the gradients.

        Each new one comes from alternating least squares, between the direction and its multipliers, on what the
        earlier ones leave unexplained. `roughness` (members,) penalises wiggles that the data do not call for.
        """
        penalty = np.diag(roughness * np.trace(self.mean_gram) / self.size * ROUGHNESS_WEIGHT * len(self.own))
        scaled = (gradients * widths(self.lifting.axes))[:, None]
        scaled = scaled / (np.linalg.norm(scaled) or 1.0)
        target = np.concatenate([inner_products(slopes, scaled[part])[:, :, 0] for part, slopes in self._slopes()])
        gram, directions = self._gram.copy(), list(given)
        shares: list[Array] = []
        for number in range(len(given) + count):
            if number >= len(given):
                if 1 - np.sum(shares) < _NOTHING_LEFT or not target.any():
                    break
                directions.append(self._best(gram, target, np.reshape(directions, (-1, self.size)), penalty))
            column, along = gram @ directions[number], target @ directions[number]
            usual = directions[number] @ self.mean_gram @ directions[number]
            length = column @ directions[number] + _NOTHING_LEFT * usual + _TINY
            gram -= column[:, :, None] * (column / length[:, None])[:, None, :]
            target = target - column * (along / length)[:, None]
            shares.append(along**2 / length)
        return np.reshape(directions, (-1, self.size)), np.reshape(shares, (-1, len(self.own))).T

    def _best(self, gram: Array, target: Array, earlier: Array, penalty: Array) -> Array:
        size, flat = self.size, gram.reshape(len(gram), -1)
        root = np.linalg.cholesky(gram.sum(axis=0) + penalty)
        whitened = np.linalg.solve(root, target.T)
        direction = np.linalg.solve(root.T, np.linalg.eigh(whitened @ whitened.T)[1][:, -1])
        for _ in range(ALTERNATIONS):
            length = flat @ np.outer(direction, direction).ravel()
            multiplier = target @ direction / (length + _SHORT_SLOPE * np.median(length) + _TINY)
            multiplier /= np.sqrt(np.mean(multiplier**2))
            direction = np.linalg.solve((multiplier**2 @ flat).reshape(size, size) + penalty, multiplier @ target)
        if len(earlier := earlier[(earlier @ self.mean_gram).any(axis=1)]):  # a chain's mean has no slope
            overlaps = earlier @ self.mean_gram
            direction -= np.linalg.solve(overlaps @ earlier.T, overlaps @ direction) @ earlier
        direction /= np.sqrt(direction @ self.mean_gram @ direction)
        return direction * np.sign(direction[np.argmax(np.abs(direction))])


def linear_lifting(axes: list[Axis], weights: Array) -> tuple[Lifting, Array]:
    """A lifting and directions for features that are sums of weights (features, axes, blocks) times the inputs' t."""
    count, blocks = len(axes), weights.shape[2]
    feature, axis = np.nonzero(weights.any(axis=2))
    loadings = np.vstack([np.ones(blocks), weights[feature, axis] * blocks])
    wanted = np.column_stack([1 + np.arange(len(axis)), np.eye(count, dtype=int)[axis]])
    lifting, places = Lifting.spanning(axes, loadings, wanted)
    directions = np.zeros((len(weights), len(lifting)))
    directions[feature, places] = 1.0
    return lifting, directions


def decorrelated(directions: Array, lifted: Array) -> Array:
    """Directions with the same nested spans, whose features are uncorrelated and of unit spread over the points."""
    centred = (lifted - lifted.mean(axis=0)) @ directions.T
    upper = np.linalg.qr(centred / np.sqrt(len(lifted)), mode="r")
    return np.linalg.solve((upper * np.sign(np.diag(upper))[:, None]).T, directions)


def feature_axes(features: Array, warp_first: bool) -> list[Axis]:
    """Axes that hold the features (points, features). The first may be warped to put its median in the middle."""
    axes = []
    for number, values in enumerate(features.T):
        low, high = float(values.min()), float(values.max())
        middle = (np.median(values) - low) / (high - low)
        warp = float(np.clip((1 - 2 * middle) / middle**2, -0.95, 20)) if warp_first and not number else 0.0
        axes.append(Axis(low, high, warp if abs(warp) > 0.5 else 0.0))
    return axes
