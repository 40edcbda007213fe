"""Each state's coordinate, from the gradients: how far it is warped, and whether the value is a power of it."""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import Box
from asvfi.models.equations import Equations, States
from asvfi.solver.fitting import Sample
from asvfi.solver.sizes import Sizes
from asvfi.solver.subspace import LEAST_TRIAL_TERMS, REACH, Trial
from asvfi.value.axis import Array, Axis
from asvfi.value.function import ValueFunction
from asvfi.value.lifting import Loadings
from asvfi.value.prior import SMALLEST_NOISE

LEAST_POWER = 0.02
"""Below this a power is as good as a logarithm."""
PILOT_WARP_STEPS, WARP_STEPS = (-2.0, -1.0, 1.0, 2.0, 3.5), (-1.0, 1.0)
"""The search's steps in log(1 + warp), the log of how much finer an axis is at its bottom than at its top.

A large basis takes small ones, since its states were drawn for the old coordinate.
"""
SEARCH_SHARE, MOST_SEARCH_TERMS = 4, 160
MARGIN_RESIDUALS = (1e-4, 3e-3)
"""The GP extrapolates better than a line only where it fits closely. The margin fades between these residuals."""
WORTHWHILE = 0.8
"""A warp is changed only if that cuts the misfit to this share."""
TAIL_STATES, TAIL_LENGTH = 0.1, 0.15
"""A tail is measured at this share of the states, over this length of the coordinate."""
NEARING = 0.5
"""The economy heads for a pole if it gets within this share of the declared range's distance from it."""
EXACT = 1e-4
"""A small basis that fits this well needs no other coordinate."""


def with_powers(axes: list[Axis], sample: Sample) -> list[Axis]:
    """Each warped or exponential axis with the power that best fits the marginal value, if that keeps one sign.

    The regression has a fixed effect for each sector and, where the sectors' states differ, for each point.
    """
    own = sample.states.own
    where = [replace(axis, power=0.0).locate(x) for axis, x in zip(axes, own.swapaxes(0, 1), strict=True)]
    within = own.shape[2] > 2 and np.ptp(where[0].t - where[0].t.mean(axis=0), axis=1).max() > EXACT

    def centred(field: Array) -> Array:
        field = field - field.mean(axis=0)
        return (field - field.mean(axis=1, keepdims=True) * within).ravel()

    design, found = np.column_stack([centred(at.t) for at in where]), []
    for place, (axis, at) in enumerate(zip(axes, where, strict=True)):
        power = 0.0
        if (axis.warp or axis.power) and (slopes := sample.gradients[:, place] / at.slope).min() * slopes.max() > 0:
            power = float(np.linalg.lstsq(design.T @ design, design.T @ centred(np.log(np.abs(slopes))))[0][place])
        found.append(replace(axis, power=power * (abs(power) > LEAST_POWER)))
    return found


def best_axes(
    model: Equations, box: Box, current: list[Axis], loadings: Loadings, sample: Sample, sizes: Sizes, kinked: bool
) -> Box:
    """The box in its declared coordinates, unless a search from the `current` ones finds that a trial fits better.

    The trial's features are the states' means, which change with the coordinate. So among coupled sectors a state that
    is declared in logs stays in logs.
    """
    terms = max(min(sizes.terms // SEARCH_SHARE, MOST_SEARCH_TERMS), min(sizes.terms, LEAST_TRIAL_TERMS))
    trial = Trial(model, box, loadings, sample, sizes, terms)
    exponential = [
        axis if used.warp else replace(axis, power=used.power) for axis, used in zip(box.own, current, strict=True)
    ]
    plain = with_powers(exponential, trial.sample)

    def misfit(axes: list[Axis]) -> float:
        lifting, means = trial.lifting(axes, 1)
        normal, prior = trial.equations(lifting, means[: sizes.features])
        return normal.misfit(prior)

    def allowed(place: int, axis: Axis) -> Axis:
        """A pole beyond an end that the economy crosses would hold it back, unless a bound makes a wall there.

        One that the economy heads for stays where it is.
        """
        given, spanned = declared[place], plain[place]
        below = axis.warp > max(spanned.warp, 0) and spanned.low < given.low
        crossed = below or (axis.warp < min(spanned.warp, 0) and spanned.high > given.high)
        nearing = spanned.clearance < NEARING * spanned.between(given.low, given.high).clearance
        return spanned if (crossed and not kinked) or nearing else axis

    declared = Box.declared(model).own
    movable = [place for place in model.controlled if not (sizes.features and box.own[place].warp)]
    if not movable:
        return Box(plain, box.shared)
    default = misfit(plain)
    best = with_powers(
        [allowed(n, axis.between(plain[n].low, plain[n].high)) for n, axis in enumerate(current)], trial.sample
    )
    unchanged = np.allclose([axis.warp for axis in plain], [axis.warp for axis in best])
    least = default if unchanged else misfit(best)

    def others(place: int, axis: Axis) -> list[Axis]:
        if place not in movable:
            return [] if axis.warp or axis.power or axis.levels or sizes.features else [replace(axis, power=1.0)]
        warps = np.expm1(np.log1p(axis.warp) + np.array(PILOT_WARP_STEPS if sizes.pilot else WARP_STEPS)).tolist()
        return [allowed(place, Axis(axis.low, axis.high, warp * (abs(warp) > EXACT))) for warp in warps]

    for place in range(len(best)) if default >= EXACT else ():
        incumbent = WORTHWHILE * least
        for other in others(place, best[place]):
            axes = with_powers([*best[:place], other, *best[place + 1 :]], trial.sample)
            if (found := misfit(axes)) < min(least, incumbent):
                best, least = axes, found
    return Box(best if least < max(WORTHWHILE * default, SMALLEST_NOISE) else plain, box.shared)


def with_tails(model: Equations, fitted: ValueFunction, states: States) -> ValueFunction:
    """The fit, going on beyond each end of a controlled state's axis with the power that it has near that end.

    An end keeps the axis's own power if that is the more concave, since a convex tail can feed a bubble.
    """
    lifting = fitted.basis.lifting

    def tail(place: int, axis: Axis, end: float) -> float:
        near = states[np.argsort(-end * states.own[:, place].mean(axis=1))[: int(TAIL_STATES * len(states)) + 1]]
        moved, slopes = near.own.copy(), []
        for t in (end * (1 - TAIL_LENGTH), end):
            moved[:, place] = axis.at(t)
            slopes.append(fitted.slopes_at(moved, near.own, near.shared)[:, place] / axis.locate(moved[:, place]).slope)
        with np.errstate(all="ignore"):
            power = float(np.log(np.median(slopes[1] / slopes[0])) / (end * TAIL_LENGTH))
        return power if power and (axis.power - power) * np.median(slopes[1]) > 0 else axis.power

    axes = list(lifting.axes)
    for place in (place for place in model.controlled if axes[place].power):
        axes[place] = replace(axes[place], tails=(tail(place, axes[place], -1.0), tail(place, axes[place], 1.0)))
    return replace(fitted, basis=fitted.basis.continued(lifting.curved, axes))


def with_margin(box: Box, declared: Box, residual: float) -> Box:
    """The own axes lengthened at each end that the economy crosses, so that the GP itself goes on beyond its data."""
    reach = float(np.interp(np.log(max(residual, MARGIN_RESIDUALS[0])), np.log(MARGIN_RESIDUALS), [REACH, 1]))
    own = [
        axis.between(
            axis.at(-reach) if axis.low < given.low else axis.low,
            axis.at(reach) if axis.high > given.high else axis.high,
        )
        for axis, given in zip(box.own, declared.own, strict=True)
    ]
    return Box(own, box.shared)
