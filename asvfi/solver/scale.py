"""The scale exp(h(z, s)) of a value function's terms, from the size of the marginal values."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from asvfi.models.equations import Array, Equations
from asvfi.solver.fitting import Sample
from asvfi.value.chebyshev import Chebyshev
from asvfi.value.function import Features
from asvfi.value.lifting import close_downwards
from asvfi.value.prior import Prior

DEGREE, STATES_A_TERM = 3, 8
"""h has this total degree, or a lower one if the states are too few."""
LEAST_SPREAD = 0.4
"""Polynomials need no help with a marginal value whose log has a smaller standard deviation."""


def with_scale(model: Equations, features: Features, sample: Sample) -> Features | None:
    """The features with a scale, and with one more loading of ones, whose constant member it multiplies.

    None unless the first controlled state's marginal value keeps its sign, and varies widely with the link's inputs.
    """
    slopes, dimension = sample.gradients[:, [*model.controlled, 0][0]], len(features.directions)
    used = [place for place in range(len(features.axes)) if place < len(model.states) or place >= dimension]
    if not used or slopes.min() * slopes.max() <= 0:
        return None
    wanted = [
        np.bincount(axes, minlength=len(features.axes))
        for degree in range(1, DEGREE + 1)
        for axes in combinations_with_replacement(used, degree)
    ]
    degrees = close_downwards(np.array(wanted))[0]
    degrees = degrees[(degrees < [len(axis.levels) or np.inf for axis in features.axes]).all(axis=1)]
    totals = degrees.sum(axis=1)
    degrees = degrees[totals < totals[len(slopes) // STATES_A_TERM :].min(initial=DEGREE + 1)]
    inputs = [*features.directions @ features.lifting.coordinates(sample.states.own).T, *sample.states.shared.T]
    where = [axis.locate(x) for axis, x in zip(features.axes, inputs, strict=True)]
    table = Chebyshev(features.axes, degrees).table(where, (len(slopes),)).T
    logs = np.log(np.abs(slopes)).mean(axis=1)
    coefficients = np.linalg.lstsq(table, logs - np.median(logs))[0]
    if np.std(table @ coefficients) < LEAST_SPREAD:
        return None
    lifting = replace(features.lifting, loadings=np.vstack([features.lifting.loadings, np.ones(model.sectors)]))
    return replace(features, lifting=lifting, scale=np.column_stack([degrees, coefficients]))


def scaled_terms(prior: Prior, terms: Array, dimension: int) -> Array:
    """The terms of y_0 move to the scaled constant. Those in the shared inputs alone stay with y_0 as well."""
    pure = ~terms[:, : 1 + prior.own].any(axis=1)
    staying, moved = terms[~terms[:, : 1 + prior.own + dimension].any(axis=1)], terms.copy()
    moved[pure, 0] = len(prior.trait_degrees) - 1
    return np.vstack([staying, moved])
