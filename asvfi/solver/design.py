"""What a round takes from an earlier solution: its start, a box that fits the policy, and where to put states."""

import warnings

import numpy as np

from asvfi.bellman.box import Box, corner_states, draw_states, training_box
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks, walk
from asvfi.models.equations import Array, States
from asvfi.settings import SolverSettings
from asvfi.solver.approximation import first_guess
from asvfi.value.function import Basis, ValueFunction
from asvfi.value.regression import point_weights, value_spread, widths


def cold_start(bellman: Bellman, box: Box, rng: np.random.Generator) -> ValueFunction:
    """The first guess, flattened until its policy stays near the box.

    Where states fade fast, as capital that wears out in a period does, the guess is up to 1 / (1 - beta) too steep.
    A guess that is of no use at all gives way to a bowl that draws the states to the middle.
    """
    model = bellman.model
    guess, states = first_guess(model, box, rng), draw_states(model, bellman.box, 12, rng)

    def astray(fitted: ValueFunction) -> float:
        with np.errstate(all="ignore"):
            return float(box.outside(model.advance(states, bellman.choose(fitted, states).controls)).mean())

    varying = guess.basis.terms.any(axis=1)
    flatter = [ValueFunction(guess.basis, guess.coefficients * np.where(varying, 3.0**-power, 1)) for power in range(6)]
    bowl = Basis(guess.basis.features, 2 * np.eye(len(box.own), guess.basis.terms.shape[1], 1, int))
    bowls = [ValueFunction(bowl, np.full(len(bowl), -(10.0**power))) for power in range(-3, 6)]
    tries = [(0.1, flatter), (0.5, flatter), (0.1, bowls)]
    return next((start for most, starts in tries for start in starts if astray(start) < most), guess)


def reached_box(bellman: Bellman, fitted: ValueFunction, rng: np.random.Generator) -> Box:
    """A training box that the policy hardly leaves, and that holds a large shock to any state of the declared box.

    Beyond the box V is extrapolated, and where the policy leads out of it, that error flows back in.
    """
    model = bellman.model
    corners = corner_states(model, bellman.box, rng)
    controls, names = bellman.choose(fitted, corners).controls, model.shocks + model.common_shocks
    extremes = [dict.fromkeys(names, np.full((1, 1), sign * 3 / np.sqrt(max(len(names), 1)))) for sign in (-1, 1)]
    reached = [corners, *(model.advance(corners, controls, shocks) for shocks in extremes)]
    for _ in range(3):
        corners = corner_states(model, training_box(model, States.join(reached)), rng)
        reached += [states for states, _ in walk(bellman, fitted, corners, 4, lambda _: {})]
    return training_box(model, States.join(reached))


def settled_states(bellman: Bellman, fitted: ValueFunction, rng: np.random.Generator) -> States:
    """States from long simulations, the last period's first. Uncertain parameters differ between the paths."""
    model, paths = bellman.model, 32
    starts = States(bellman.box.centre(paths, model.sectors).own, draw_states(model, bellman.box, paths, rng).shared)
    path = [states for states, _ in walk(bellman, fitted, starts, 200, random_shocks(model, paths, rng))]
    return States.join(path[:99:-5])


def ergodic_states(box: Box, settled: States, count: int, rng: np.random.Generator) -> States:
    """Draws from a Gaussian mixture fitted to simulated states, a little wider than they are.

    The mixture is over each state's mean and log spread across the sectors, so its size does not grow with them. The
    pattern across sectors is that of a simulated state, with noise.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    axes = box.own + box.shared
    t = [axis.locate(values).t for axis, values in zip(axes, settled.columns(), strict=True)]
    mean = np.column_stack([values.mean(axis=1) for values in t])
    spread = np.column_stack([values.std(axis=1) for values in t]) + 0.01
    summary = np.hstack([mean, np.log(spread)])
    centre, scale = summary.mean(axis=0), summary.std(axis=0) + 0.01
    mixture = BayesianGaussianMixture(n_components=4, reg_covar=0.1, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():  # a rough mixture places states as well as a converged one
        warnings.simplefilter("ignore", ConvergenceWarning)
        drawn = centre + 1.25 * scale * mixture.fit((summary - centre) / scale).sample(count)[0]
    like = rng.integers(len(settled), size=count)
    states = settled[like]
    for place, (axis, values) in enumerate(zip(axes, states.columns(), strict=True)):
        pattern = (t[place][like] - mean[like, place, None]) / spread[like, place, None]
        pattern += 0.5 * rng.standard_normal(pattern.shape)
        values[:] = axis.at(drawn[:, [place]] + np.exp(drawn[:, [len(axes) + place]]) * pattern)
    return box.clip(states)


def next_states(
    bellman: Bellman,
    fitted: ValueFunction,
    draws: Array,
    box: Box,
    settled: States | None,
    count: int,
    settings: SolverSettings,
    rng: np.random.Generator,
) -> States:
    """`count` training states. With `settled` states, a third stay on the box, to keep the solution sound there."""

    def draw(size: int) -> States:
        if settled is None:
            return draw_states(bellman.model, box, size, rng)
        parts = [draw_states(bellman.model, box, size // 3, rng), ergodic_states(box, settled, size - size // 3, rng)]
        return States.join(parts)[rng.permutation(size)]

    if settings.active_learning == "off":
        return draw(count)
    pool = draw(2 * count)
    gradient = fitted.gradient(pool.own, pool.shared)
    if settings.active_learning == "variance":
        score = value_spread(fitted.basis, draws, pool.own, pool.shared)
    else:
        residual = (bellman.choose(fitted, pool).gradient - gradient) * widths(box.own)
        score = np.nan_to_num(np.abs(residual).max(axis=(1, 2)))
    weakest = pool[np.argsort(-score * point_weights(box.own, gradient))[: count // 4]]
    return States.join([draw(count - len(weakest)), weakest])[rng.permutation(count)]
