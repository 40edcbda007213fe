"""The first value function, from the model alone: the linear-quadratic solution in the middle of the ranges.

A steep bowl makes the policy hold the states where they are, which is feasible and stable whatever the model's guess.
Policy iteration on a quadratic, at states close together, goes on from there. It is Kleinman's and Hewer's iteration
for the Riccati equation, and needs no steady state.
"""

from dataclasses import replace
from math import comb

import numpy as np

from asvfi.bellman.operator import SMALL_MOVE, Bellman
from asvfi.models.equations import Array, States
from asvfi.parallel import World
from asvfi.solver.coordinates import with_powers
from asvfi.solver.fitting import NormalEquations, Sample, first_prior, quadratic_terms
from asvfi.solver.iteration import HORIZON_FACTOR, WORSE, Iteration
from asvfi.solver.sweep import Sweeper
from asvfi.value.axis import Axis
from asvfi.value.function import Basis, Features, ValueFunction
from asvfi.value.lifting import Lifting, trait_loadings
from asvfi.value.prior import Prior

NEIGHBOURHOOD = 0.1
"""The states lie within this share of each half range from the middle."""
STEEPNESS = 3.0
"""The bowl's cost of a small move, over what the reward can gain from it."""
TOLERANCE = 1e-2
MOST_SWEEPS = 40
_NO_NOISE = 1e-10


def _quadratic(bellman: Bellman, axes: list[Axis], loadings: Array) -> Basis:
    lifting = Lifting(axes, loadings, np.zeros((1, 1 + len(axes)), int), curved=True)
    return Basis(Features(lifting, np.zeros((0, 1)), bellman.box.shared), quadratic_terms(bellman.box, len(loadings)))


def bowl(bellman: Bellman) -> ValueFunction:
    """A value function that draws the controlled states to the middle of their ranges."""
    model, basis = bellman.model, _quadratic(bellman, bellman.box.own, trait_loadings(bellman.model.sector_traits())[0])
    centre = bellman.box.centre(1, model.sectors)
    with np.errstate(all="ignore"):
        _, slopes, curvatures, _ = model.period(
            model.named(centre, bellman.guess(centre), np.zeros((1, len(model.inequality))))
        )
    gain = sum(
        np.mean(np.abs(slopes[u]) + np.abs(curvatures[u][u]) * size) * size for u, size in enumerate(bellman.scale)
    )
    squares = (basis.terms[:, 1:][:, model.controlled] == 2).any(axis=1)
    return ValueFunction(basis, -STEEPNESS * (gain or 1.0) / SMALL_MOVE**2 / 2 * squares)


def _sampled(bellman: Bellman, fitted: ValueFunction, states: States) -> tuple[Sample, Prior]:
    """A function's own values and gradients, all of one weight, and a prior that leaves a fit to them free."""
    values, gradients = fitted.predict(states.own, states.shared), fitted.gradient(states.own, states.shared)
    sample = Sample.of(bellman.box.own, states, values, gradients)
    sample = replace(sample, weights=np.full(len(states), np.median(sample.weights)))
    return sample, replace(
        first_prior(np.zeros((len(fitted.basis.lifting.loadings), 0), int), bellman.box, 0, sample), noise=_NO_NOISE
    )


def _in_powers(bellman: Bellman, fitted: ValueFunction, states: States) -> ValueFunction:
    """The function with the same slopes and curvatures, as a power of each state that is treated in logs."""
    if not any(axis.warp for axis in bellman.box.own):
        return fitted
    sample, prior = _sampled(bellman, fitted, states)
    return NormalEquations(
        _quadratic(bellman, with_powers(bellman.box.own, sample), fitted.basis.lifting.loadings), sample
    ).fit(prior)


def local_solution(bellman: Bellman, rng: np.random.Generator) -> ValueFunction:
    """All sectors are at the same state, so the curvature is that of the economy as a whole."""
    box, fitted = bellman.box, bowl(bellman)
    t = NEIGHBOURHOOD * rng.uniform(-1, 1, (len(box.axes), 2 * comb(len(box.axes) + 2, 2)))
    points = np.array([axis.at(along) for axis, along in zip(box.axes, [*np.hstack([t, -t])], strict=True)]).T
    own, shared = np.split(points, [len(box.own)], axis=1)
    states = States(own[:, :, None].repeat(bellman.model.sectors, axis=2), shared)
    choice = bellman.choose(fitted, states)
    if not choice.solved.any():
        return fitted
    states, choice = states[choice.solved], choice[choice.solved]
    accepted, horizon = None, np.inf
    for _ in range(MOST_SWEEPS):
        sample, prior = _sampled(bellman, fitted, states)
        iteration = Iteration(Sweeper(bellman, fitted, sample, World()), prior)
        sweep = iteration.sweeper.sweep(fitted.coefficients, choice)
        if accepted and not (sweep.failed == 0 and sweep.residual < WORSE * accepted[1].residual):
            horizon = min(horizon, iteration.longest) / HORIZON_FACTOR
        elif sweep.residual < np.inf:
            accepted, choice, horizon = (
                (iteration, sweep),
                sweep.choice,
                min(HORIZON_FACTOR * horizon, iteration.longest),
            )
        if accepted is None or horizon < 1 / HORIZON_FACTOR:
            break
        iteration, sweep = accepted
        step, change = iteration.step(sweep, max(horizon, 1.0), sweep.cross)
        fitted = _in_powers(bellman, ValueFunction(iteration.sweeper.basis, sweep.coefficients + step), states)
        if horizon == iteration.longest and change < TOLERANCE:
            return fitted
    return ValueFunction(accepted[0].sweeper.basis, accepted[1].coefficients) if accepted else fitted
