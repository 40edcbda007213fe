"""The Bellman step: maximise over the controls at many states at once, and differentiate by the envelope theorem.

It is sequential quadratic programming with a line search. A step that neither raises the penalised objective nor
shortens the next step is halved. A state that fails is approached by continuation from the middle of the box.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from asvfi.bellman.bounds import Limits, find_bounds, interior
from asvfi.bellman.box import Box, beyond_axes, draw_states
from asvfi.bellman.choice import ByState, Choice, Tangent, assign
from asvfi.bellman.lagrangian import border_rows, expand, shared_out, times, total
from asvfi.bellman.newton import Newton, Response, constrained_step, least_squares_multipliers
from asvfi.bellman.poles import natural_limit, singular_at_zero
from asvfi.bellman.quadrature import Quadrature, Rungs, on_nodes
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.expressions import is_zero
from asvfi.value.axis import NEAR_POLE, Axis
from asvfi.value.function import ValueFunction
from asvfi.value.regression import row_size

TOLERANCE = 1e-5
"""A Newton step this small, relative to the controls, is the last: it leaves an error of about its square."""
ROUGH_TOLERANCE = 0.03
"""The same, where only a start or a likely next state is wanted."""
MOST_STEPS = 70
MOST_WARM_STEPS = 20
LONGEST_STEP = 4.0
"""The trust region, in multiples of the controls' size."""
TOWARDS_POLE = 0.6
"""The share of its way to a logarithm's pole that a step may move a next state."""
LOCAL_STEP = 1e-2
"""A Newton step this short is always taken."""
ROUNDING = 1e-15
"""So is one that loses no more than this share of the objective, which cannot be told from a gain."""
SHORTEST_SHARE = 1e-5
PENALTY = 1.5
"""The merit function's weight on a broken constraint, as a multiple of its price."""
CONTINUATION = (0.3, 0.6, 0.85, 1.0)
"""The stops on the way from the middle of the box to a state that failed."""
SMALL_MOVE = 0.1
"""A control's scale is the change in it that moves some state by this share of half its range."""
SHOCK_ROOM, LEAST_ROOM = 4.0, 0.3
"""A period's move is so many standard deviations of the shocks, and at least this in the log of a positive state."""
_PROBES = 8
_ROUGH_START_NUMBERS = 3000
_CACHED_NUMBERS = 2_500_000
_HELD_NUMBERS = 4_000_000


@dataclass(frozen=True)
class _Line(ByState):
    """For each state, the last accepted point, the Newton step from it, and the share of that step to try."""

    controls: Array
    prices: Array
    objective: Array
    violation: Array
    penalty: Array
    step: Array
    price_step: Array
    length: Array
    share: Array

    def or_back_to(self, old: _Line) -> _Line:
        gain = self.objective - old.objective - (old.penalty * (self.violation - old.violation)).sum(axis=1)
        refused = ~(
            np.isfinite(self.length)
            & ((gain > -ROUNDING * np.abs(old.objective)) | (self.length < np.maximum(old.length / 2, LOCAL_STEP)))
        )
        if refused.any():
            assign(self, refused, old, refused)
            self.share[refused] /= 2
        return self


def _towards_poles(newton: Newton, axes: list[Axis]) -> tuple[Array, Array]:
    """How far (points,) the step moves a next state towards a logarithm's pole, and how far either way.

    Both are shares of its distance from the pole.
    """
    down, either = np.zeros((2, len(newton.controls)))
    for axis, ahead, moves in zip(axes, newton.at.next_states, newton.at.moves, strict=True):
        if axis.warp and not is_zero(
            change := total(list(map(times, moves, newton.controls.swapaxes(0, 1), strict=False)))
        ):
            side = np.sign(axis.warp)
            change = side * change / np.maximum(side * (ahead - axis.pole), NEAR_POLE * axis.clearance)
            down, either = np.maximum(down, -change.min(axis=1)), np.maximum(either, np.abs(change).max(axis=1))
    return down, either


class Bellman:
    """The Bellman operator of a model, under a quadrature `rule`. `scale` (unknowns,) is a small change in each.

    Whatever the reward divides by keeps the sign that it has under the guess in the middle of the box, its `sides`.
    """

    def __init__(self, model: Equations) -> None:
        np.empty(4_000_000)  # Once it has freed a block this large, glibc keeps the pages of smaller ones for reuse.
        self.model, self.box, self.tolerance, self.is_rough = model, Box.declared(model), TOLERANCE, False
        self.rule = Quadrature.of(model, Rungs.first(model))
        centre = self.box.centre(1, model.sectors)
        probe = States.join([centre, draw_states(model, self.box, _PROBES, np.random.default_rng(0))])
        with np.errstate(all="ignore"):
            self.scale = self._scales(centre)
            self.bounds = find_bounds(model, probe, interior(model, probe, model.guess(probe), self.scale))
            self.box = self.box.mapped(lambda place, axis: self._from_pole(place, axis, centre))
            self.spread = self._spreads(centre)
            self.sides = list(map(np.sign, model.divisors(model.named(centre, self.guess(centre)))))

    def _scales(self, centre: States) -> Array:
        model = self.model
        scale = SMALL_MOVE * np.abs(model.guess(centre)).mean(axis=(0, 2))
        scale[~(scale > 0)] = 1.0
        jets = model.transition_jets(model.named(centre, interior(model, centre, model.guess(centre), scale)))
        lower, upper = (stack(side, 1, model.sectors) for side in model.bounds(model.named(centre)))
        for u in range(len(model.controls)):
            paces = [axis.locate(centre.own[0, s]).slope for s, axis in enumerate(self.box.own)]
            reach = max(np.mean(np.abs(jet.slopes[u] * pace)) for jet, pace in zip(jets, paces, strict=True))
            width = np.mean(upper[0, u] - lower[0, u]) or np.inf
            scale[u] = min(SMALL_MOVE / reach if 0 < reach < np.inf else scale[u], SMALL_MOVE * width)
        scale[model.kinks] = 1.0
        guess = interior(model, centre, model.guess(centre), scale)
        _, slopes, hessian, _ = model.period(model.named(centre, guess, np.zeros((1, len(model.inequality)))))
        for place in model.multipliers:  # the reward's slope over the constraint's
            gain, cost = (
                np.abs(stack(row[: model.primal], 1, model.sectors)[0]).mean(axis=1) for row in (slopes, hessian[place])
            )
            ratio = SMALL_MOVE * (gain @ scale[: model.primal]) / (cost @ scale[: model.primal])
            scale[place] = ratio if 0 < ratio < np.inf else 1.0
        return scale

    def _from_pole(self, place: int, axis: Axis, centre: States) -> Axis:
        """A controlled state is treated in logs only if it has a pole. Else it may get to zero, and beyond."""
        model = self.model
        if place not in model.controlled or (axis.warp and singular_at_zero(model, place, centre, self.guess)):
            return axis
        pole = natural_limit(model, self.bounds, place, axis, centre, self.guess(centre))
        return Axis(axis.low, axis.high) if pole is None else Axis.from_pole(axis.low, axis.high, pole)

    def _spreads(self, centre: States) -> list[float]:
        """How far one standard deviation of the shocks moves each state: in its log, if it is treated in logs."""
        model, guess = self.model, self.guess(centre)
        still, squares = model.advance(centre, guess).columns(), np.zeros(len(self.box.axes))
        for name in model.shocks + model.common_shocks:
            moved = model.advance(centre, guess, {name: np.ones((1, 1))}).columns()
            squares += [np.mean((after - before) ** 2) for before, after in zip(still, moved, strict=True)]
        units = [abs(axis.at(0.0) - axis.pole) if axis.warp else 1.0 for axis in self.box.axes]
        return np.nan_to_num(np.sqrt(squares) / units).tolist()

    def roomy(self, place: int, axis: Axis) -> Axis:
        """A state's axis with room at each end for one period's move, however narrow its range is."""
        first, ends = self.box.axes[place], np.array([axis.low, axis.high])
        if first.warp and (first.warp * (ends - first.pole) > 0).all():
            factor = np.exp(np.sign(first.warp) * max(SHOCK_ROOM * self.spread[place], LEAST_ROOM))
            return axis.between(*(first.pole + (ends - first.pole) * [1 / factor, factor]).tolist())
        room = SHOCK_ROOM * self.spread[place] * (np.abs(ends - first.pole).max() if first.warp else 1)
        return axis.between(axis.low - room, axis.high + room)

    def under(self, rungs: Rungs) -> Self:
        """The same operator with another quadrature."""
        other = copy(self)
        other.rule = replace(Quadrature.of(self.model, rungs), averse=self.rule.averse)
        return other

    def neutral(self) -> Self:
        """The same operator with plain expectations, whatever the preferences."""
        other = copy(self)
        other.rule = replace(self.rule, averse=False)
        return other

    def within(self, box: Box) -> Self:
        """The same operator for another box."""
        other = copy(self)
        other.box = box
        return other

    def rough(self) -> Self:
        """The same operator, for where a good guess at the maximum is enough."""
        other = copy(self)
        other.tolerance, other.rule, other.is_rough = ROUGH_TOLERANCE, replace(self.rule, spread=False), True
        return other

    def guess(self, states: States) -> Array:
        """The model's guess, moved within its bounds."""
        regular = (bound for bound in self.bounds if not bound.singular)
        return interior(self.model, states, self.model.guess(states), self.scale, regular)

    def limits(self, states: States) -> Limits:
        return Limits(self.model, self.bounds, self.scale, states)

    def batches(self, fitted: ValueFunction, count: int, fitting: bool = False) -> Iterator[slice]:
        """Slices of `count` states, each small enough for its work to stay in the processor's cache."""
        basis, model = fitted.basis, self.model
        rows = len(basis.lifting) + 2 * min(basis.leading, basis.dimension) * len(model.states) + 8
        numbers = len(self.rule.outer) * (rows * len(self.rule.inner) * model.sectors + len(basis) * 2)
        numbers += border_rows(model, fitted, self.rule) ** 2
        numbers += fitting * row_size(basis, len(model.states) * model.sectors) // 2
        parts = min(count, max(1, -(-count // max(1, _CACHED_NUMBERS // numbers))))
        return (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts))

    def states_held(self, fitted: ValueFunction) -> int:
        """At how many states the choice's response may be held at once."""
        model, own = self.model, len(self.model.states)
        rows = 1 + border_rows(model, fitted, self.rule) + own
        return _HELD_NUMBERS // (model.sectors * (len(model.unknowns) + own) * rows)

    def choose(
        self, fitted: ValueFunction, states: States, start: Choice | None = None, push: Array | None = None
    ) -> Choice:
        """The step at any number of states, from the controls and prices of `start` or else from the model's guess.

        `push` (points, unknowns, sectors) adds a linear term to the objective.
        """
        found = [
            self.step(fitted, states[part], start and start[part], push=None if push is None else push[part])[0]
            for part in self.batches(fitted, len(states))
        ]
        return found[0] if len(found) == 1 else Choice.join([Choice.blank(self.model, 0), *found])

    def responding(
        self, fitted: ValueFunction, states: States, start: Choice | None, push: Array | None, persist: bool = True
    ) -> tuple[Choice, Response]:
        """As `choose`, and how the choice responds to the states, of which there must be some."""
        steps = [
            self.step(fitted, states[part], start and start[part], True, None if push is None else push[part], persist)
            for part in self.batches(fitted, len(states))
        ]
        return Choice.join([choice for choice, _ in steps]), Response.join([response for _, response in steps])

    def tangent(
        self, fitted: ValueFunction, states: States, start: Choice | None = None, push: Array | None = None
    ) -> Tangent:
        """As `choose`, for states that others nearby will follow."""
        if 0 < len(states) <= self.states_held(fitted):
            return Tangent(states, *self.responding(fitted, states, start, push))
        return Tangent(states, self.choose(fitted, states, start, push))

    def rough_start(self, fitted: ValueFunction, states: States) -> Choice | None:
        """A cheap start for many states: nearly the maximum without shocks. None where it would not repay."""
        if len(self.rule) == 1 or len(states) * self.model.sectors * len(self.rule) < _ROUGH_START_NUMBERS:
            return None
        jets = self.model.transition_jets(self.rule.named(self.model, states[:1], self.guess(states[:1])))
        # Where risk depends on the choice, as in a portfolio, the problem without it is no guide.
        risky = any(on_nodes(slope) for jet in jets for slope in jet.slopes)
        return self.under(Rungs(risky, risky, False)).rough().choose(fitted, states)

    def step(
        self,
        fitted: ValueFunction,
        states: States,
        start: Choice | None,
        respond: bool = False,
        push: Array | None = None,
        persist: bool = True,
    ) -> tuple[Choice, Response]:
        """The step at one batch of states and, if asked for, how the choice responds to them.

        Unless it is to `persist`, it tries no continuation. Nor does a rough step beyond the fit's axes.
        """
        model, choice = self.model, Choice.blank(self.model, len(states))
        points, rows = len(states) * respond, border_rows(model, fitted, self.rule)
        unknowns, own = len(model.unknowns), len(model.states)
        response = Response(
            *(np.zeros((points, *shape, model.sectors)) for shape in ((unknowns, own), (rows, unknowns), (rows, own)))
        )

        def search(todo: Array, start: Choice | None) -> None:
            self._search(fitted, states[todo], todo, start, None if push is None else push[todo], choice, response)

        with np.errstate(all="ignore"):
            search(np.arange(len(states)), start)
            retried = ~choice.solved
            if retried.any() and start is not None:
                search(np.flatnonzero(retried), None)
            todo = np.flatnonzero(~choice.solved & persist)
            if len(todo) and self.is_rough:
                todo = todo[~beyond_axes(fitted.basis.lifting.axes, states[todo])]
            if len(todo):
                near = self._continued(fitted, states[todo])
                if near.solved.any():
                    search(todo[near.solved], near[near.solved])
        choice.retried[:] = retried
        return choice, response

    def _continued(self, fitted: ValueFunction, states: States) -> Choice:
        """The maxima at the end of the straight way from the middle of the box, each stop solved from the last."""
        centre, rough = self.box.centre(len(states), self.model.sectors), self.rough()
        unused, going, last = Response(*np.zeros((3, 0))), np.arange(len(states)), None
        for share in (0.0, *CONTINUATION):
            stop = States(
                centre.own + share * (states.own - centre.own), centre.shared + share * (states.shared - centre.shared)
            )
            choice = Choice.blank(self.model, len(states))
            rough._search(fitted, stop[going], going, last, None, choice, unused)
            if not len(going := np.flatnonzero(choice.solved)):
                break
            last = choice[going]
        return choice

    def start(self, fitted: ValueFunction, states: States, start: Choice | None) -> tuple[Array, Array]:
        """Controls within their bounds, and multipliers and prices that come closest to making them optimal."""
        if start is not None and start.solved.all() and (limits := self.limits(states)).admits(start.controls):
            return limits.clip(start.controls.copy(), start.controls), start.prices.copy()
        model, controls = self.model, self.guess(states)
        prices = np.zeros((len(states), len(model.inequality)))
        if (prices.size or model.multipliers) and (start is None or not start.solved.all()):
            at = expand(model, fitted, self.rule, states, controls, prices)
            prices, steps = least_squares_multipliers(at, self.limits(states).sizes(controls))
            controls[:, model.primal :] += steps
        if start is not None:
            warm = self.limits(states).clip(start.controls.copy(), controls)
            controls[start.solved], prices[start.solved] = warm[start.solved], start.prices[start.solved]
        return controls, prices

    def _search(
        self,
        fitted: ValueFunction,
        states: States,
        todo: Array,
        start: Choice | None,
        push: Array | None,
        choice: Choice,
        response: Response,
    ) -> None:
        """Fill the places `todo` of `choice` and `response` from the maxima at `states`."""
        model, limits = self.model, self.limits(states)
        controls, prices = self.start(fitted, states, start)
        line: _Line | None = None
        chosen, multipliers = [*range(len(model.controls)), *model.kinks], list(model.multipliers)
        for _ in range(MOST_STEPS if start is None else MOST_WARM_STEPS):
            at = expand(model, fitted, self.rule, states, controls, prices, push)
            size = limits.sizes(controls)
            newton, settled = constrained_step(at, limits.room(controls, at), size, self.tolerance)
            longest = (np.abs(newton.controls) / size).max(axis=2)
            reach, (down, either) = (
                longest[:, chosen].max(axis=1),
                _towards_poles(newton, fitted.basis.lifting.axes),
            )
            length = np.maximum(reach, either)
            length[~np.isfinite(at.objective + newton.prices.sum(axis=1))] = np.nan
            for side, divisor in zip(self.sides, model.divisors(model.named(states, controls)), strict=True):
                length[(side * divisor < 0).any(axis=1)] = np.nan
            # A multiplier that still leaps is the small difference of huge numbers, and so is the gradient.
            dual = longest[:, multipliers].max(axis=1, initial=0)
            stationary = (length < self.tolerance) & (dual < 1) & settled & at.feasible(size, self.tolerance)
            if stationary.any():
                stationary &= at.levels_off(newton.controls, size, self.tolerance)
                found, following = self._finish(states, newton, limits.clip(controls + newton.controls, controls))
                done = stationary & found.solved
                assign(choice, todo[done], found, done)
                if len(response.own):
                    assign(response, todo[done], newton.response(following), done)
            if stationary.all():
                return
            share = np.minimum(
                LONGEST_STEP / np.maximum(reach, LONGEST_STEP), TOWARDS_POLE / np.maximum(down, TOWARDS_POLE)
            )
            own = (controls[:, multipliers] + newton.controls[:, multipliers]).reshape(len(states), -1)
            merit = at.objective, at.violation, PENALTY * np.abs(np.hstack([prices + newton.prices, own]))
            new = _Line(controls, prices, *merit, newton.controls, newton.prices, length, share)
            line = new if line is None else new.or_back_to(line)
            going = ~stationary & np.isfinite(line.length) & (line.share * np.maximum(line.length, 1) > SHORTEST_SHARE)
            if not going.any():
                return
            prices = line.prices + line.share[:, None] * line.price_step
            controls = limits.clip(line.controls + line.share[:, None, None] * line.step, line.controls)
            if not going.all():
                todo, states, line = todo[going], states[going], line[going]
                controls, prices, limits = controls[going], prices[going], self.limits(states)
                push = None if push is None else push[going]

    def _finish(self, states: States, newton: Newton, controls: Array) -> tuple[Choice, list[list[Any]]]:
        """The choice after a last small step, and how held controls follow their bounds as the states move."""
        model, at, count = self.model, newton.at, len(self.model.unknowns)
        own = range(len(model.states))
        gradient = stack([newton.gradient_after(count + s) for s in own], len(states), model.sectors)
        following: list[list[Any]] = [[0.0] * len(own) for _ in range(count)]
        gains = [newton.controls[:, u] * at.gradient[u] / 2 for u in range(count)]
        gains += [at.unknowns[:, place] * at.gradient[place] for place in model.multipliers]
        if model.kinks:  # the objective is that of one branch, and the step is for their weighted sum
            switches = zip(model.kinks, model.switches(model.named(states, at.unknowns)), strict=True)
            gains += [(at.unknowns[:, place] - (switch > 0)) * at.gradient[place] for place, switch in switches]
        slopes = model.bound_slopes(model.named(states)) if newton.held else []
        for bound, mask in newton.held.items():
            multiplier = newton.gradient_after(bound.unknown) * mask
            gains.append(newton.controls[:, bound.unknown] * multiplier / 2)
            for s, slope in enumerate(slopes[bound.side][bound.unknown]):
                gradient[:, s] += times(slope, multiplier)
                following[bound.unknown][s] = total([following[bound.unknown][s], times(slope, mask)])
        for s in model.tied_states:
            gradient[:, s] = shared_out(gradient[:, s])
        value = at.objective + ((at.prices + newton.prices / 2) * at.constraints).sum(axis=1) + total(gains).sum(axis=1)
        solved = newton.concave & np.isfinite(gradient).all(axis=(1, 2)) & np.isfinite(controls).all(axis=(1, 2))
        return Choice(controls, at.prices + newton.prices, value, gradient, solved, ~solved), following
