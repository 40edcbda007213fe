"""Polynomial chaos that chooses its own runs, until a tolerance is met.

Each round refits order and projection by validation, then runs the function at new points: half continue a
Sobol sequence, and half go where the surrogate knows least, which is far from all samples in the active
variables or, with several regions, on a border. The estimated error is the largest of

    the leave-one-out error, the last fit's error at the new Sobol points, and the change between the last two fits,

each as a root mean square over the range of the values (nrmsd).
"""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
lazy import xarray as xr

from asvfi.errors import InputError
from asvfi.surrogates import checks, gradients, noise
from asvfi.surrogates.chaos import Chaos, ProjectedChaos
from asvfi.surrogates.checks import Samples, TooFewSamplesError
from asvfi.surrogates.inputs import Inputs
from asvfi.surrogates.multi_element import MultiElementChaos
from asvfi.surrogates.random_inputs import Distributions

type Function = Callable[[np.ndarray], ArrayLike]


class ToleranceError(RuntimeError):
    """The runs were used up first. `surrogate` is the last fit."""

    def __init__(self, message: str, surrogate: Chaos) -> None:
        super().__init__(message)
        self.surrogate = surrogate


class _Adaptive(Chaos):
    tolerance: float
    max_runs: int
    random_state: int
    _FIRST: int
    _POOL: int
    _CONFIRMATIONS: int
    """Rounds in a row that must meet the tolerance."""

    def _least_known(self, pool: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
        """`count` rows of `pool` (n, inputs), given the samples `known`; all in standard coordinates."""
        raise NotImplementedError

    def _declared(self) -> Inputs:
        inputs = Inputs(self.inputs or [])
        self._check_options(len(inputs))
        return inputs

    def fit_function(self, function: Function, gradient: Function | str | None = "forward") -> Self:
        """Sample `function`, which maps X (samples, inputs) to (samples,), until the tolerance is met.

        `gradient` is a function of X that gives (samples, inputs), "forward", "central", or None for values alone.
        """
        inputs = self._declared()
        if not (gradient is None or callable(gradient) or gradient in tuple(gradients.STEPS)):
            raise InputError(f'gradient must be a function, "forward", "central" or None; got {gradient!r}')
        cost = gradients.runs_per_sample(gradient if isinstance(gradient, str) else "", len(inputs))
        probes: list[np.ndarray] = []

        def probe(points: np.ndarray) -> np.ndarray:
            probes.extend(points)
            return _run(function, None, inputs, points, 0).values[:, None]

        step = noise.choose_step(probe, inputs, gradient).size if isinstance(gradient, str) else 0
        run = partial(_run, function, gradient, inputs, step=step)
        return self.fit_runs(run, cost, gradient is not None, len(probes))

    def fit_runs(self, run: Callable[[np.ndarray], Samples], cost: int, with_gradients: bool, spent: int = 0) -> Self:
        """As `fit_function`: `run` gives the samples that finished, a point costs `cost` runs, and `spent` are gone."""
        inputs = self.inputs_ = self._declared()
        self.n_features_in_ = len(inputs)
        first = self._FIRST if with_gradients else self._FIRST + 2 * len(inputs)
        fewest = spent + (first + 4) * cost
        if not self.tolerance > 0 or not checks.is_count(self.max_runs, fewest):
            raise InputError(
                f"tolerance must be positive, and max_runs at least {fewest} for the first two rounds; "
                f"got {self.tolerance!r} and {self.max_runs!r}"
            )
        most = (self.max_runs - spent) // cost
        pool = inputs.standard(inputs.sample("sobol", self._POOL, [self.random_state, 1]))
        samples = run(inputs.sample("sobol", first, self.random_state))
        used = drawn = first
        history: list[tuple[int, float]] = []
        before, fresh_error, passes = None, np.inf, 0
        while True:
            standard = inputs.standardise(checks.samples(*samples))
            try:
                self._fit_standard(standard, pool)
            except TooFewSamplesError:
                if used == most:
                    raise
                now = None
            else:
                now = self._values(pool)
                change = np.inf if before is None else checks.rms(now - before)
                error = max(self.validation_error_, fresh_error, change) / (np.ptp(samples.values) or 1.0)
                history.append((spent + used * cost, error))
                passes = passes + 1 if error <= self.tolerance else 0
            if passes == self._CONFIRMATIONS or used == most:
                break
            batch = min(max(4, used // 4), most - used)
            even = batch if now is None else (batch + 1) // 2
            points = inputs.sample("sobol", drawn + even, self.random_state)[drawn:]
            new = run(points)
            if now is not None and len(new.values):
                fresh_error = checks.rms(self._values(inputs.standard(new.points)) - new.values)
            if batch > even:
                chosen = inputs.physical(self._least_known(pool, standard.points, batch - even))
                new = _joined(new, run(np.clip(chosen, *inputs.bounds)))
            samples, before, used, drawn = _joined(samples, new), now, used + batch, drawn + even
        self.samples_, self.history_ = samples, np.array(history)
        (self.n_runs_, self.error_), self.n_samples_ = history[-1], len(samples.values)
        if not passes:
            raise ToleranceError(
                f"the estimated nrmsd is {self.error_:.2g} after {self.n_runs_} runs, above the tolerance "
                f"{self.tolerance:g}. Raise max_runs or the tolerance; a function that jumps needs several regions.",
                self,
            )
        return self

    def to_dataset(self) -> xr.Dataset:
        dataset = super().to_dataset()
        return (
            dataset.assign(history=(("round", "runs_error"), self.history_)) if hasattr(self, "history_") else dataset
        )

    def _restore(self, dataset: xr.Dataset) -> None:
        super()._restore(dataset)
        if "history" in dataset:
            self.history_ = dataset["history"].to_numpy()
            self.n_runs_, self.error_ = int(self.history_[-1, 0]), float(self.history_[-1, 1])


class AdaptiveChaos(_Adaptive, ProjectedChaos):
    """A `ProjectedChaos` whose samples, order and projection grow until the nrmsd is within `tolerance`.

    Call `fit_function`. It raises `ToleranceError` if `max_runs`, finite differences counted, do not suffice.
    Afterwards also: `n_runs_`, `error_`, `history_` (rounds, 2) of both, and `samples_`.
    """

    _FIRST, _POOL, _CONFIRMATIONS = 8, 2**12, 1

    def __init__(
        self,
        inputs: Distributions = None,
        tolerance: float = 1e-3,
        max_runs: int = 5000,
        n_components: int | float | str = "validation",
        solver: str = "auto",
        random_state: int = 0,
    ) -> None:
        super().__init__(inputs, None, n_components, solver)
        self.tolerance, self.max_runs, self.random_state = tolerance, max_runs, random_state

    def _least_known(self, pool: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
        projected = pool @ self.components_.T
        return pool[_farthest(projected, known @ self.components_.T, count)]


class AdaptiveMultiElementChaos(_Adaptive, MultiElementChaos):
    """A `MultiElementChaos` that is sampled as `AdaptiveChaos` is, with half of its new runs on the borders."""

    _FIRST, _POOL, _CONFIRMATIONS = 24, 2**16, 2

    def __init__(
        self,
        inputs: Distributions = None,
        tolerance: float = 1e-2,
        max_runs: int = 5000,
        n_components: int | float | str = "validation",
        solver: str = "auto",
        n_regions: int | None = None,
        random_state: int = 0,
    ) -> None:
        super().__init__(inputs, None, n_components, solver, n_regions)
        self.tolerance, self.max_runs, self.random_state = tolerance, max_runs, random_state

    def _least_known(self, pool: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
        if self.n_regions_ > 1:
            pool = pool[np.argsort(self.classifier_.margins(pool))[: 4 * count]]
        return pool[_farthest(pool, known, count)]


def _farthest(candidates: np.ndarray, known: np.ndarray, count: int) -> list[int]:
    """The rows of `candidates` that, one after another, lie farthest from `known` and from each other."""
    distance, chosen = KDTree(known).query(candidates)[0], []
    for _ in range(count):
        chosen.append(int(np.argmax(distance)))
        distance = np.minimum(distance, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
    return chosen


def _run(
    function: Function, gradient: Function | str | None, inputs: Inputs, points: np.ndarray, step: float
) -> Samples:
    def evaluate(at: np.ndarray) -> np.ndarray:
        values = np.asarray(function(at), dtype=float).reshape(-1, 1)
        if len(values) != len(at):
            raise InputError(f"the function must give one value for each of {len(at)} rows, but gave {len(values)}")
        if not np.isfinite(values).all():
            raise InputError(f"the function is not finite at {at[~np.isfinite(values[:, 0])][0].tolist()}")
        return values

    values = evaluate(points)
    if not isinstance(gradient, str):
        slopes = None if gradient is None else checks.matrix("the gradient", gradient(points), len(inputs))
        return Samples(points, values[:, 0], slopes)
    steps = step * inputs.stretch(points)
    quotients = [
        gradients.finite_differences(evaluate, point, value, step, inputs.bounds, gradient)
        for point, value, step in zip(points, values, steps, strict=True)
    ]
    return Samples(points, values[:, 0], np.concatenate(quotients))


def _joined(first: Samples, second: Samples) -> Samples:
    slopes = None
    if first.gradients is not None and second.gradients is not None:
        slopes = np.concatenate([first.gradients, second.gradients])
    return Samples(np.concatenate([first.points, second.points]), np.append(first.values, second.values), slopes)
