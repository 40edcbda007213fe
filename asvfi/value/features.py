"""Three ways to features z = W y: learned in lifted coordinates, linear in the inputs, and the inputs themselves."""

import numpy as np

from asvfi.value.chebyshev import Array, Axis
from asvfi.value.lifting import Lifting
from asvfi.value.regression import gradient_weights, inner_products


def gradient_moments(lifting: Lifting, own: Array, gradients: Array, weights: Array) -> Array:
    """Each point's weighted inner products among the lifted slopes and, last, its gradient: (points, m + 1, m + 1)."""
    columns = np.concatenate([lifting.at(own).slopes()[:, 0], gradients[:, None]], axis=1)
    columns *= gradient_weights(lifting.axes, weights, own.shape[2])
    return inner_products(columns, columns)


def learn_directions(moments: Array, roughness: Array) -> tuple[Array, Array]:
    """Directions (most, members) whose slopes best span the gradients, and the share (points, most) that each explains.

    Each comes from alternating least squares, between the direction and its multiplier at each point, on what the
    earlier ones leave unexplained. `roughness` (most, members) penalises wiggles that the data do not call for.
    """
    moments = moments.copy()
    points, (most, size) = len(moments), roughness.shape
    total = moments[:, -1, -1].sum() or 1.0
    original = moments[:, :-1, :-1].mean(axis=0)
    directions, shares = np.zeros((most, size)), np.zeros((points, most))
    for number in range(most):
        gram, target = np.ascontiguousarray(moments[:, :-1, :-1]).reshape(points, -1), moments[:, :-1, -1]
        left = moments[:, -1, -1] / total
        if left.sum() < 1e-14:
            return directions[:number], shares[:, :number]
        penalty = np.diag(roughness[number] * np.trace(original) / size * 1e-9 * points)
        root = np.linalg.cholesky(gram.sum(axis=0).reshape(size, size) + penalty)
        whitened = np.linalg.solve(root, target.T)
        direction = np.linalg.solve(root.T, np.linalg.eigh(whitened @ whitened.T)[1][:, -1])
        for _ in range(30):
            length = gram @ np.outer(direction, direction).ravel()
            multiplier = target @ direction / (length + 1e-4 * np.median(length) + 1e-300)
            multiplier /= np.sqrt(np.mean(multiplier**2))
            direction = np.linalg.solve((multiplier**2 @ gram).reshape(size, size) + penalty, multiplier @ target)
        earlier = directions[:number]
        direction -= earlier @ original @ direction @ earlier
        direction /= np.sqrt(direction @ original @ direction)
        directions[number] = direction * np.sign(direction[np.argmax(np.abs(direction))])
        column = moments[:, :, :-1] @ direction
        length = column[:, :-1] @ direction
        moments -= column[:, :, None] * (column / (length[:, None] + 1e-12))[:, None, :]
        shares[:, number] = left - moments[:, -1, -1] / total
    return directions, shares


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
