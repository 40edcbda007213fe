"""Splitting samples of a discontinuous function into smooth regions, and telling the regions apart.

Two clusterings are proposed. One joins neighbours between which the function is continuous: the defect

    |y_j - y_i - (g_i + g_j) . (x_j - x_i) / 2|

is of third order in their distance within a region and the size of the jump across regions, so the minimum
spanning tree falls apart at its heaviest edges. The other is k-means on values and gradients.

The classifier is logistic regression on polynomials, the simplest that separates the clusters. A border with
corners takes several linear scores for one region instead, each winning along one facet.
"""

import warnings
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np
from scipy.linalg import LinAlgWarning
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from asvfi.surrogates import polynomials
from asvfi.surrogates.checks import Samples

NEIGHBOURS = 10


@dataclass(frozen=True)
class Classifier:
    """Polynomial scores in the coordinates u directions', each owned by a region. The highest score wins."""

    directions: np.ndarray
    recurrence: np.ndarray
    exponents: np.ndarray
    weights: np.ndarray
    owners: np.ndarray

    DIMS: ClassVar = {
        "directions": ("direction", "input"),
        "recurrence": ("a_b", "degree", "direction"),
        "exponents": ("term", "direction"),
        "weights": ("score", "term"),
        "owners": ("score",),
    }

    def scores(self, standard: np.ndarray) -> np.ndarray:
        """(regions, n) at `standard` (n, inputs)."""
        parts = np.array_split(standard @ self.directions.T, 1 + len(standard) // 4096)
        scores = np.hstack([self.weights @ polynomials.basis(z, self.recurrence, self.exponents) for z in parts])
        return np.array([scores[self.owners == region].max(axis=0) for region in range(self.owners.max() + 1)])

    def margins(self, standard: np.ndarray) -> np.ndarray:
        """The lead (n,) of the highest score, which is zero on a border."""
        second, first = np.sort(self.scores(standard), axis=0)[-2:]
        return first - second

    @property
    def freedom(self) -> int:
        """The number of coefficients that place the borders."""
        return (len(self.weights) - 1) * (len(self.exponents) - 1)

    def regions(self, standard: np.ndarray) -> np.ndarray:
        return self.scores(standard).argmax(axis=0)


def continuity_clusters(samples: Samples, count: int, smallest: int) -> np.ndarray:
    """Labels (samples,) of up to `count` connected clusters of at least `smallest` samples each."""
    points, values, gradients = samples
    size = len(points)
    neighbours = KDTree(points).query(points, k=min(NEIGHBOURS + 1, size))[1][:, 1:]
    i, j = np.repeat(np.arange(size), neighbours.shape[1]), neighbours.ravel()
    defect = values[j] - values[i]
    if gradients is not None:
        defect -= np.einsum("ij,ij->i", gradients[i] + gradients[j], points[j] - points[i]) / 2
    tree = minimum_spanning_tree(coo_array((np.abs(defect) + 1e-300, (i, j)), shape=(size, size))).tocoo()
    kept, labels = np.ones(tree.nnz, bool), connected_components(tree, directed=False)[1]
    for edge in np.argsort(-tree.data)[: 20 * count]:
        if labels.max() + 1 >= count:
            break
        kept[edge] = False
        forest = coo_array((tree.data[kept], (tree.row[kept], tree.col[kept])), shape=tree.shape)
        trial = connected_components(forest, directed=False)[1]
        if np.bincount(trial).min() >= smallest:
            labels = trial
        else:
            kept[edge] = True
    return labels


def value_clusters(samples: Samples, count: int) -> list[np.ndarray]:
    """Labels (samples,) by k-means on the values, and on the gradients' directions if they are known."""
    features = [samples.values[:, None]]
    if samples.gradients is not None:
        features.append(samples.gradients / (np.linalg.norm(samples.gradients, axis=1, keepdims=True) + 1e-300))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer clusters than asked: the caller checks sizes
        return [KMeans(count, n_init=2, random_state=0).fit_predict(feature) for feature in features]


def fit_classifier(points: np.ndarray, labels: np.ndarray, hints: list[np.ndarray]) -> Classifier:
    """The classifier of `points` (samples, inputs) with the least sum of its mistakes and its size.

    `hints` are sets of directions (dimension, inputs) along which the border may lie.
    """
    count, inputs = points.shape
    regions = labels.max() + 1
    if regions == 1:
        return Classifier(
            np.eye(1, inputs), np.ones((2, 1, 1)), np.zeros((1, 1), int), np.ones((1, 1)), np.zeros(1, int)
        )
    plain = np.ones(regions, int)
    forms = [(rows, order, plain) for rows in [*hints, np.eye(inputs)] for order in (1, 2, 3, 4, 6, 8)]
    for region, facets in product(range(regions), (2, 3, 4)):
        forms.append((np.eye(inputs), 1, np.where(np.arange(regions) == region, facets, 1)))
    sizes = [polynomials.term_count(len(rows), order) * (facets.sum() - 1) for rows, order, facets in forms]
    best, least = None, np.inf
    for size, form in sorted(zip(sizes, forms, strict=True), key=lambda pair: pair[0]):
        if best is not None and (size > min(count / 3, 300) or size >= least):
            break
        classifier = _trained(points, labels, *form)
        if (cost := size + 4 * np.sum(classifier.regions(points) != labels)) < least:
            best, least = classifier, cost
    assert best is not None
    return best


def _trained(points: np.ndarray, labels: np.ndarray, rows: np.ndarray, order: int, facets: np.ndarray) -> Classifier:
    """Region r gets `facets[r]` scores. Its samples start out split by k-means, then move to their highest score."""
    z, exponents = points @ rows.T, polynomials.total_degree(len(rows), order)
    recurrence = polynomials.recurrence(z, order)
    features = polynomials.basis(z, recurrence, exponents).T
    owners = np.repeat(np.arange(len(facets)), facets)
    chosen = np.searchsorted(owners, labels)
    with warnings.catch_warnings():  # separable classes have no finite optimum; any late iterate will do
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", LinAlgWarning)
        for region in np.flatnonzero(facets > 1):
            chosen[labels == region] += KMeans(facets[region], n_init=1, random_state=0).fit_predict(
                z[labels == region]
            )
        for _ in range(8):
            model = LogisticRegression(alpha=1e-9, solver="newton-cholesky", tol=1e-9, max_iter=40, fit_intercept=False)
            weights = model.fit(features, chosen).coef_
            weights = np.vstack([-weights, weights]) if len(weights) == 1 else weights
            allowed = owners[model.classes_] == labels[:, None]
            before, chosen = chosen, model.classes_[np.where(allowed, features @ weights.T, -np.inf).argmax(axis=1)]
            if (chosen == before).all():
                break
    return Classifier(rows, recurrence, exponents.copy(), weights, owners[model.classes_])
