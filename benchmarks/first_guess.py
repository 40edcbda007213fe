"""The growth model's value of keeping its capital for ever: a known function against which to take one Bellman step."""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import Box, draw_states
from asvfi.solver.fitting import NormalEquations, Sample, first_prior
from asvfi.value.function import Basis, Features
from asvfi.value.lifting import Lifting

DEGREE = 24
STEP = 1e-5
"""Of the central differences, relative to the state."""


def first_guess(model, axis):
    """The reward of the model's guess over 1 - beta, as a sum over the sectors of one polynomial along `axis`."""
    box = Box([axis], [])

    def for_ever(states):
        """Each sector's value, (points, sectors)."""
        values = model.named(states, model.guess(states), np.zeros((len(states), len(model.inequality))))
        return model.period(values)[0] / (1 - model.discount(states))[:, None]

    states = draw_states(model, box, 6 * DEGREE, np.random.default_rng(0))
    up, down = (for_ever(replace(states, own=states.own * (1 + step))) for step in (STEP, -STEP))
    sample = Sample.of(box.own, states, for_ever(states).sum(axis=1), (up - down)[:, None] / (2 * STEP * states.own))
    lifting = Lifting(box.own, np.ones((1, model.sectors)), np.zeros((1, 2), int))
    basis = Basis(Features(lifting, np.zeros((0, 1)), []), np.array([(0, degree) for degree in range(DEGREE + 1)]))
    prior = replace(first_prior(np.zeros((1, 0), int), box, 0, sample), noise=1e-12)
    return NormalEquations(basis, sample).fit(prior)
