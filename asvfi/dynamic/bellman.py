"""The Bellman step: maximise over the controls at many states at once, and differentiate by the envelope theorem.

It is a projected Newton method. A control is held while it sits on a bound and its gradient points outwards. A bound
at which the model is not finite, such as zero consumption, is approached and never reached. A step that neither
raises the penalised objective nor shortens the next step is halved.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from asvfi.dynamic.lagrangian import Expansion, expand, times, total
from asvfi.dynamic.newton import Newton, Response
from asvfi.dynamic.shocks import Quadrature
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.expressions import Field, is_zero
from asvfi.surrogates.spectral.surrogate import Surrogate

TOLERANCE = 1e-5
"""A Newton step this small, relative to the controls, is the last: it leaves an error of about its square."""
MOST_STEPS = 60
_CACHED_NUMBERS = 1_000_000


@dataclass(frozen=True)
class Choice:
    """The maximum at each state. Controls are (points, controls, sectors), the gradient (points, states, sectors).

    A state that is not `solved` holds its last trial. It was `retried` if the first attempt failed.
    """

    controls: Array
    prices: Array
    value: Array
    gradient: Array
    solved: Array
    retried: Array

    def __getitem__(self, which: Any) -> "Choice":
        return Choice(*(getattr(self, field.name)[which] for field in fields(self)))

    @staticmethod
    def join(parts: "list[Choice]") -> "Choice":
        return Choice(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Choice)))


class Bellman:
    """The Bellman operator of a model. `probe` is a few typical states, from which it learns the model's scales."""

    def __init__(self, model: Equations, rule: Quadrature, probe: States) -> None:
        self.model, self.rule = model, rule
        count = len(model.controls)
        with np.errstate(all="ignore"):
            guess = stack(model.guess(model.named(probe)), len(probe), model.sectors)
            self.bounded = [[bool(np.isfinite(bound).any()) for bound in side] for side in self._bounds(probe)]
            self.reachable = [[self._finite_at(probe, guess, side, u) for u in range(count)] for side in (0, 1)]
            jets = model.transition_jets(model.named(probe, guess))
        ranges = [state["high"] - state["low"] for state in model.declaration["states"].values()]
        self.scale = np.abs(guess).mean(axis=(0, 2))
        for u in range(count):
            reach = max(np.mean(np.abs(jet[1][u])) / width for jet, width in zip(jets, ranges, strict=True))
            self.scale[u] = 0.05 / reach if reach else 0.05 * self.scale[u] or 1.0

    def _bounds(self, states: States) -> list[list[Field]]:
        return self.model.bounds(self.model.named(states))

    def _finite_at(self, probe: States, guess: Array, side: int, control: int) -> bool:
        """Whether the model is finite with one control on its bound, and its next states stay in their domain."""
        model, controls = self.model, guess.copy()
        bound = self._bounds(probe)[side][control]
        controls[:, control] = np.where(np.isfinite(bound), bound, guess[:, control])
        values = model.named(probe, controls, np.ones((len(probe), len(model.inequality))))
        reward, gradient, _, _ = model.period(values)
        return self.bounded[side][control] and bool(np.isfinite(reward + gradient[control]).all())

    def batches(self, surrogate: Surrogate, count: int) -> Iterator[slice]:
        """Slices of `count` states, each small enough for its work to stay in the processor's cache."""
        basis, model = surrogate.basis, self.model
        rows = len(basis.lifting) + 2 * basis.dimension * len(model.states) + 8
        numbers = len(self.rule.outer) * (rows * len(self.rule.inner) * model.sectors + len(basis) * 2)
        parts = max(1, -(-count // max(1, _CACHED_NUMBERS // numbers)))
        return (slice(count * part // parts, count * (part + 1) // parts) for part in range(parts) if count)

    def choose(self, surrogate: Surrogate, states: States, start: Choice | None = None) -> Choice:
        """The step at any number of states, from the controls and prices of `start` or else from the model's guess."""
        if not len(states):
            return self._blank(states)
        parts = self.batches(surrogate, len(states))
        return Choice.join([self.step(surrogate, states[part], start and start[part])[0] for part in parts])

    def step(
        self, surrogate: Surrogate, states: States, start: Choice | None, respond: bool = False
    ) -> tuple[Choice, Response]:
        """The step at one batch of states and, if asked for, how next states respond to today's."""
        choice = self._blank(states)
        count, sectors = len(self.model.states), self.model.sectors
        shape = (len(states) * respond, len(self.model.inequality) + 2 * surrogate.basis.dimension, count, sectors)
        response = Response(np.zeros((shape[0], count, count, sectors)), np.zeros(shape), np.zeros(shape))
        with np.errstate(all="ignore"):
            self._search(surrogate, states, np.arange(len(states)), start, False, choice, response)
            choice.retried[:] = ~choice.solved
            if choice.retried.any():
                self._search(surrogate, states, np.flatnonzero(choice.retried), None, True, choice, response)
        return choice, response

    def _blank(self, states: States) -> Choice:
        model, points = self.model, len(states)
        controls, prices = np.zeros((points, len(model.controls), model.sectors)), (points, len(model.inequality))
        flags = np.zeros((2, points), bool)
        return Choice(controls, np.zeros(prices), np.full(points, np.nan), np.full(states.own.shape, np.nan), *flags)

    def _start(self, surrogate: Surrogate, states: States, start: Choice | None) -> tuple[Array, Array]:
        """Controls within their bounds, and prices that come closest to making them optimal."""
        model, bounds = self.model, self._bounds(states)
        guess = stack(model.guess(model.named(states)), len(states), model.sectors)
        if start is not None and start.solved.all():
            return self._project(guess, start.controls.copy(), bounds, 0.0), start.prices.copy()
        prices = np.zeros((len(states), len(model.inequality)))
        if prices.size:
            at = expand(model, surrogate, self.rule, states, guess, prices)
            count = len(model.controls)
            slopes = np.concatenate([rows[:, : prices.shape[1]] for rows in at.border[:count]], axis=2)
            gains = stack(at.gradient[:count], len(states), model.sectors).reshape(len(states), -1, 1)
            normal = np.nan_to_num(slopes @ slopes.swapaxes(1, 2)) * (1 + 1e-9 * np.eye(prices.shape[1]))
            prices = -np.linalg.solve(normal + 1e-100 * np.eye(prices.shape[1]), slopes @ gains)[:, :, 0]
        if start is not None:
            guess[start.solved] = self._project(guess, start.controls.copy(), bounds, 0.0)[start.solved]
            prices[start.solved] = start.prices[start.solved]
        return guess, prices

    def _project(self, before: Array, controls: Array, bounds: list[list[Field]], keep: float = 0.25) -> Array:
        """Clip controls in place. They `keep` a share of their distance `before` from a bound they cannot reach."""
        for side, clip in enumerate((np.maximum, np.minimum)):
            for u, bound in enumerate(bounds[side]):
                if self.reachable[side][u]:
                    clip(controls[:, u], bound, out=controls[:, u])
                elif self.bounded[side][u]:
                    share = keep or 1e-3
                    clip(controls[:, u], share * before[:, u] + (1 - share) * bound, out=controls[:, u])
        return controls

    def _held(self, at: Expansion, controls: Array, bounds: list[list[Field]]) -> list[list[Field]]:
        """By side and control, where the control stays on its bound; 0.0 if nowhere."""
        held: list[list[Field]] = [[0.0] * controls.shape[1] for _ in bounds]
        for side, sign in enumerate((-1, 1)):
            for u, bound in enumerate(bounds[side]):
                if self.reachable[side][u] and (on := (controls[:, u] == bound) & (sign * at.gradient[u] > 0)).any():
                    held[side][u] = on * 1.0
        priced = len(self.model.inequality)
        if priced and not all(is_zero(mask) for side in held for mask in side):
            free = [1 - lower - upper for lower, upper in zip(*held, strict=True)]
            grip = total([np.abs(at.border[u][:, :priced]) * np.atleast_2d(f)[:, None] for u, f in enumerate(free)])
            able = (grip.any(axis=2) | self.model.inequality).all(axis=1)[:, None]
            held = [[times(mask, able) for mask in side] for side in held]  # a constraint needs some control to move
        return held

    def _search(
        self,
        surrogate: Surrogate,
        states: States,
        todo: Array,
        start: Choice | None,
        careful: bool,
        choice: Choice,
        response: Response,
    ) -> None:
        """Fill `choice` and `response` at the states `todo`. A careful search first lets each sector act alone."""
        model, states = self.model, states[todo]
        controls, prices = self._start(surrogate, states, start)
        count, priced = controls.shape[1], prices.shape[1]
        line: _Line | None = None
        for number in range(MOST_STEPS):
            bounds = self._bounds(states)
            at = expand(model, surrogate, self.rule, states, controls, prices)
            held = self._held(at, controls, bounds)
            free = [1 - total([lower, upper]) for lower, upper in zip(*held, strict=True)]
            size = np.abs(controls) + self.scale[:, None]
            smallest = [(np.abs(at.gradient[u]) * 1e-2 + 1e-8 * np.abs(at.future[u]) + 1e-150) / size[:, u] for u in range(count)]
            newton = Newton(at, free, smallest, prices, model.inequality, joint=not careful or number >= 12)
            length = (np.abs(newton.controls) / size).max(axis=(1, 2))
            length[~np.isfinite(at.objective + newton.prices.sum(axis=1))] = np.nan
            done = length < TOLERANCE
            if done.any():
                holding = {(side, u): newton.gradient_after(u) * held[side][u] for side in (0, 1) for u in range(count)
                           if not is_zero(held[side][u])}  # fmt: skip
                for (side, u), multiplier in holding.items():
                    wrong = multiplier * (1 - 2 * side) > TOLERANCE * np.abs(at.hessian[u][u]) * size[:, u]
                    done &= ~wrong.any(axis=1)
                slopes = model.bound_slopes(model.named(states)) if holding else []
                gradient = [
                    total([newton.gradient_after(count + s), *(times(slopes[side][u][s], m) for (side, u), m in holding.items())])
                    for s in range(len(model.states))
                ]
                gain = total([(newton.controls[:, u] * at.gradient[u]).sum(axis=1) for u in range(count)])
                value = at.objective + ((prices + newton.prices / 2) * at.constraints).sum(axis=1) + gain / 2
                places = todo[done]
                choice.value[places], choice.gradient[places] = value[done], np.stack(gradient, axis=1)[done]
                choice.controls[places] = self._project(controls, controls + newton.controls, bounds)[done]
                choice.prices[places] = (prices + newton.prices)[done]
                choice.solved[places] = np.isfinite(choice.gradient[places]).all(axis=(1, 2))
                if len(response.own):
                    dragged = [
                        [total([times(slopes[side][u][s], held[side][u]) for side in (0, 1) if (side, u) in holding])
                         for s in range(len(model.states))]
                        for u in range(count)
                    ]  # fmt: skip
                    found = newton.response(dragged)
                    for field in fields(Response):
                        getattr(response, field.name)[places] = getattr(found, field.name)[done]
                if done.all():
                    return
            line = _Line.after(line, controls, prices, at, newton, length)
            prices = line.prices + line.share[:, None] * line.price_step
            controls = self._project(line.controls, line.controls + line.share[:, None, None] * line.step, bounds)
            going = ~done & np.isfinite(line.length) & (line.share > 1e-6)
            if not going.all():
                todo, states, controls, prices = todo[going], states[going], controls[going], prices[going]
                line = _Line(*(getattr(line, field.name)[going] for field in fields(line)))
                if not len(todo):
                    return
        del priced
        choice.controls[todo] = controls


@dataclass(frozen=True)
class _Line:
    """For each state, the last accepted point, the Newton step from it, and the share of that step to try."""

    controls: Array
    prices: Array
    objective: Array
    violation: Array
    step: Array
    price_step: Array
    length: Array
    share: Array

    @staticmethod
    def after(
        old: "_Line | None", controls: Array, prices: Array, at: Expansion, newton: Newton, length: Array
    ) -> "_Line":
        share = np.minimum(1.0, 4.0 / length)
        new = _Line(controls, prices, at.objective, newton.violation, newton.controls, newton.prices, length, share)
        if old is None:
            return new
        penalty = 1.5 * np.abs(old.prices + old.price_step)
        gain = new.objective - old.objective - (penalty * (new.violation - old.violation)).sum(axis=1)
        refused = ~(np.isfinite(length) & ((gain > 0) | (length < old.length) | (length < 1e-2)))
        for field in fields(new) if refused.any() else ():
            getattr(new, field.name)[refused] = getattr(old, field.name)[refused]
        new.share[refused] /= 2
        return new
