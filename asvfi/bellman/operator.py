"""The Bellman step: maximise over the controls at many states at once, and differentiate by the envelope theorem.

It is a projected Newton method. A control is held while it sits on a bound and its gradient points outwards. A bound
at which the model is not finite, such as zero consumption, is approached and never reached. A step that neither
raises the penalised objective nor shortens the next step is halved.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from asvfi.bellman.bounds import Bound, Limits, find_bounds, freedom
from asvfi.bellman.box import LONG_WARP, Box, draw_states
from asvfi.bellman.lagrangian import expand, times, total
from asvfi.bellman.newton import Newton, Response
from asvfi.bellman.quadrature import Quadrature, nodes_needed, on_nodes
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.parallel import World
from asvfi.value.chebyshev import Axis
from asvfi.value.function import ValueFunction
from asvfi.value.regression import row_size

TOLERANCE = 1e-5
"""A Newton step this small, relative to the controls, is the last: it leaves an error of about its square."""
MOST_STEPS = 50
_CACHED_NUMBERS = 1_500_000


@dataclass(frozen=True)
class _ByState:
    """Arrays that all run over the same states."""

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


def _copy(source: Any, chosen: Array, target: Any, places: Array) -> None:
    for field in fields(source):
        getattr(target, field.name)[places] = getattr(source, field.name)[chosen]


@dataclass(frozen=True)
class Choice(_ByState):
    """The maximum at each state. Controls are (points, controls, sectors), the gradient (points, states, sectors).

    A state that is not `solved` holds NaN. It was `retried` if the first attempt failed.
    """

    controls: Array
    prices: Array
    value: Array
    gradient: Array
    solved: Array
    retried: Array

    @staticmethod
    def blank(model: Equations, points: int) -> "Choice":
        shapes = [
            (len(model.controls), model.sectors),
            (len(model.inequality),),
            (),
            (len(model.states), model.sectors),
        ]
        return Choice(*(np.full((points, *shape), np.nan) for shape in shapes), *np.zeros((2, points), bool))

    def gathered(self, world: World) -> "Choice":
        """All ranks' shares, joined in rank order."""
        return Choice(*(world.concatenate(getattr(self, field.name)) for field in fields(self)))

    @staticmethod
    def join(parts: "list[Choice]") -> "Choice":
        return Choice(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Choice)))


@dataclass(frozen=True)
class _Line(_ByState):
    """For each state, the last accepted point, the Newton step from it, and the share of that step to try."""

    controls: Array
    prices: Array
    objective: Array
    violation: Array
    step: Array
    price_step: Array
    length: Array
    share: Array

    def or_back_to(self, old: "_Line") -> "_Line":
        penalty = 1.5 * np.abs(old.prices + old.price_step)
        gain = self.objective - old.objective - (penalty * (self.violation - old.violation)).sum(axis=1)
        refused = ~(np.isfinite(self.length) & ((gain > 0) | (self.length < np.maximum(old.length, 1e-2))))
        if refused.any():
            _copy(old, refused, self, refused)
            self.share[refused] /= 2
        return self


def _trusted_share(newton: Newton, length: Array, axes: list[Axis]) -> Array:
    """How much of a step to try: not several times the controls' size, nor most of the way to a logarithm's pole."""
    share = np.minimum(1.0, 4.0 / length)
    for axis, ahead, moves in zip(axes, newton.at.next_states, newton.at.moves, strict=True):
        if axis.warp > 0 and not (length < 0.01).all():
            change = total(
                [times(move, step) for move, step in zip(moves, newton.controls.swapaxes(0, 1), strict=False)]
            )
            room = np.maximum(ahead - axis.at(-np.inf), axis.at(-1.0) - axis.at(-np.inf))
            share = np.minimum(share, 0.6 / np.maximum(0.6, (-change / room).max(axis=1)))
    return share


class Bellman:
    """The Bellman operator of a model. `nodes` is the number of quadrature nodes that each shock calls for."""

    def __init__(self, model: Equations) -> None:
        np.empty(4_000_000)  # Once it has freed a block this large, glibc keeps the pages of smaller ones for reuse.
        self.model, self.box, self.tolerance = model, Box.declared(model), TOLERANCE
        probe = draw_states(model, self.box, 8, np.random.default_rng(0))
        with np.errstate(all="ignore"):
            guess = model.guess(probe)
            self.bounds = find_bounds(model, probe)
            self.nodes = nodes_needed(model, self.box.own + self.box.shared, probe, self.may_bind)
            jets = model.transition_jets(model.named(probe, guess))
        self.rule = Quadrature.of(model, self.nodes)
        self.scale = np.abs(guess).mean(axis=(0, 2))
        for u, size in enumerate(self.scale):
            reach = max(
                np.mean(np.abs(jet.slopes[u])) / (a.high - a.low) for jet, a in zip(jets, self.box.own, strict=True)
            )
            self.scale[u] = 0.05 / reach if 0 < reach < np.inf else 0.05 * size or 1.0

    @property
    def may_bind(self) -> bool:
        """Whether some bound can be reached, and so put a kink in the value function."""
        return any(bound.reachable for bound in self.bounds)

    def batches(self, fitted: ValueFunction, count: int, fitting: bool = False) -> Iterator[slice]:
        """Slices of `count` states, each small enough for its work to stay in the processor's cache."""
        basis, model = fitted.basis, self.model
        rows = len(basis.lifting) + 2 * basis.leading * len(model.states) + 8
        numbers = len(self.rule.outer) * (rows * len(self.rule.inner) * model.sectors + len(basis) * 2)
        numbers += fitting * row_size(basis, len(model.states) * model.sectors) // 2
        parts = max(1, -(-count // max(1, _CACHED_NUMBERS // numbers)))
        return (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts) if count)

    def choose(self, fitted: ValueFunction, states: States, start: Choice | None = None) -> Choice:
        """The step at any number of states, from the controls and prices of `start` or else from the model's guess."""
        parts = self.batches(fitted, len(states))
        found = [self.step(fitted, states[part], start and start[part])[0] for part in parts]
        return Choice.join([Choice.blank(self.model, 0), *found])

    def rough_start(self, fitted: ValueFunction, states: States) -> Choice | None:
        """A cheap start for many states: nearly the maximum without shocks. None where it would not repay."""
        nodes = len(self.rule.outer) * len(self.rule.inner)
        if nodes == 1 or len(states) * self.model.sectors * nodes < 3000:
            return None
        rough = copy(self)
        rough.rule, rough.tolerance = Quadrature.of(self.model, 1), 0.05
        jets = self.model.transition_jets(self.rule.named(self.model, states[:1], self.model.guess(states[:1])))
        # Where risk depends on the choice, as in a portfolio, the problem without it is no guide.
        return None if any(on_nodes(slope) for jet in jets for slope in jet.slopes) else rough.choose(fitted, states)

    def step(
        self, fitted: ValueFunction, states: States, start: Choice | None, respond: bool = False
    ) -> tuple[Choice, Response]:
        """The step at one batch of states and, if asked for, how next states respond to today's."""
        choice = Choice.blank(self.model, len(states))
        count, sectors = len(self.model.states), self.model.sectors
        shape = (len(states) * respond, len(self.model.inequality) + 2 * fitted.basis.leading, count, sectors)
        response = Response(np.zeros((shape[0], count, count, sectors)), np.zeros(shape), np.zeros(shape))
        with np.errstate(all="ignore"):
            self._search(fitted, states, np.arange(len(states)), start, False, choice, response)
            choice.retried[:] = ~choice.solved
            if choice.retried.any():
                self._search(fitted, states, np.flatnonzero(choice.retried), None, True, choice, response)
        return choice, response

    def _start(self, fitted: ValueFunction, states: States, start: Choice | None) -> tuple[Array, Array]:
        """Controls within their bounds, and prices that come closest to making them optimal."""
        model, limits = self.model, Limits(self.model, self.bounds, states)
        controls, prices = model.guess(states), np.zeros((len(states), len(model.inequality)))
        controls = limits.clip(controls, controls)
        if prices.size and (start is None or not start.solved.all()):
            at = expand(model, fitted, self.rule, states, controls, prices)
            count, unit = len(model.controls), np.eye(prices.shape[1])
            slopes = np.concatenate([rows[:, : len(unit)] for rows in at.border[:count]], axis=2)
            gains = stack(at.gradient[:count], len(states), model.sectors).reshape(len(states), -1, 1)
            normal = np.nan_to_num(slopes @ slopes.swapaxes(1, 2)) * (1 + 1e-9 * unit) + 1e-100 * unit
            prices = -np.linalg.solve(normal, slopes @ gains)[:, :, 0]
            prices = np.where(model.inequality, np.maximum(prices, 0), prices)
        if start is not None:
            warm = limits.clip(start.controls.copy(), controls, keep=1e-3)
            controls[start.solved], prices[start.solved] = warm[start.solved], start.prices[start.solved]
        return controls, prices

    def _search(
        self,
        fitted: ValueFunction,
        states: States,
        todo: Array,
        start: Choice | None,
        careful: bool,
        choice: Choice,
        response: Response,
    ) -> None:
        """Fill `choice` and `response` at the states `todo`. A careful search first lets each sector act alone."""
        model, states = self.model, states[todo]
        controls, prices = self._start(fitted, states, start)
        line: _Line | None = None
        for number in range(MOST_STEPS if start is None else MOST_STEPS // 3):
            limits = Limits(model, self.bounds, states)
            at = expand(model, fitted, self.rule, states, controls, prices)
            held = limits.holding(at, controls)
            size = np.abs(controls) + self.scale[:, None]
            free = freedom(held, len(model.controls))
            newton = Newton(at, free, size, prices, model.inequality, joint=not careful or number >= 12)
            length = (np.abs(newton.controls) / size).max(axis=(1, 2))
            length[~np.isfinite(at.objective + newton.prices.sum(axis=1))] = np.nan
            done = length < self.tolerance
            if done.any():
                last = limits.clip(controls + newton.controls, controls)
                found, following = self._finish(states, newton, held, last, prices, size)
                found.solved[:] &= self._within_reach(fitted, states, last)
                done &= found.solved
                found.retried[:] = careful
                _copy(found, done, choice, todo[done])
                if len(response.own):
                    _copy(newton.response(following), done, response, todo[done])
            share = _trusted_share(newton, length, fitted.basis.lifting.axes)
            new = _Line(controls, prices, at.objective, newton.violation, newton.controls, newton.prices, length, share)
            line = new if line is None else new.or_back_to(line)
            going = ~done & np.isfinite(line.length) & (line.share > 1e-6)
            if not going.any():
                return
            prices = line.prices + line.share[:, None] * line.price_step
            controls = limits.clip(line.controls + line.share[:, None, None] * line.step, line.controls)
            if not going.all():
                todo, states, line = todo[going], states[going], line[going]
                controls, prices = controls[going], prices[going]

    def _within_reach(self, fitted: ValueFunction, states: States, controls: Array) -> Array:
        """A maximum whose next state lies far beyond V's box is one of the extrapolation alone."""
        ahead, near = self.model.advance(states, controls).own, np.ones(len(states), bool)
        for place, axis in enumerate(fitted.basis.lifting.axes):
            low, high = axis.at(-2.0 if axis.warp else -3.0), axis.at(2.0 if axis.warp > LONG_WARP else 3.0)
            near &= (ahead[:, place].min(axis=1) > low) & (ahead[:, place].max(axis=1) < high)
        return near

    def _finish(
        self, states: States, newton: Newton, held: dict[Bound, Array], controls: Array, prices: Array, size: Array
    ) -> tuple[Choice, list[list[Any]]]:
        """The choice after a last small step, and how held controls follow their bounds as the states move.

        It counts as solved where every held control still presses on its bound.
        """
        model, at, count = self.model, newton.at, len(self.model.controls)
        gradient = stack(
            [newton.gradient_after(count + s) for s in range(len(model.states))], len(states), model.sectors
        )
        following: list[list[Any]] = [[0.0] * len(model.states) for _ in range(count)]
        solved = np.ones(len(states), bool)
        slopes = model.bound_slopes(model.named(states)) if held else []
        for bound, mask in held.items():
            u = bound.control
            multiplier = newton.gradient_after(u) * mask
            room = self.tolerance * np.abs(at.hessian[u][u]) * size[:, u]
            solved &= ~(multiplier * (1 - 2 * bound.side) > room).any(axis=1)
            for s, slope in enumerate(slopes[bound.side][u]):
                gradient[:, s] += times(slope, multiplier)
                following[u][s] = total([following[u][s], times(slope, mask)])
        gain = total([(newton.controls[:, u] * at.gradient[u]).sum(axis=1) for u in range(count)])
        value = at.objective + ((prices + newton.prices / 2) * at.constraints).sum(axis=1) + gain / 2
        solved &= np.isfinite(gradient).all(axis=(1, 2))
        return Choice(controls, prices + newton.prices, value, gradient, solved, ~solved), following
