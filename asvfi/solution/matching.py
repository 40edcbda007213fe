"""Calibration by the simulated method of moments: minimise the sum of ((moment - target) / scale)^2.

One solution holds every value of the parameters. The search runs on a short simulation of it whose shocks never change,
so its moments are smooth. They are then shifted to agree at the answer with a long simulation, and after that with a
solve at the answer itself, and the search is repeated from there.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import scipy.optimize
import xarray as xr
from scipy.stats import qmc

from asvfi.models.equations import Array, States
from asvfi.settings import CalibrationSettings
from asvfi.solution import targets as checks
from asvfi.solution.fast import Policies
from asvfi.solution.moments import WIDTH
from asvfi.solution.queries import start_states
from asvfi.solution.solution import Solution
from asvfi.solution.statistics import Estimate
from asvfi.solution.targets import Targets

ACCEPTED = ("matched", "closest")
SEARCH_WIDTH, LEAST_PATHS = 256, 4
"""Paths times sectors of the search's simulation, and its fewest paths."""
SCANNED, SPANNING = 32, 128
"""Sobol points of the parameters from the best of which the search starts, and over which its policy is fitted."""
STEP, LEAST_STEP, MOST_STEPS = 1e-3, 1e-4, 40
"""The finite difference, and the step at which the search ends, as shares of each range."""
LEAST_GAIN = 1e-4
"""The search also ends once a step lowers the sum of squares by less."""
PULL = 1e-3
"""A parameter that no target depends on is drawn to the middle of its range, with this weight."""
MOST_SOLVES = 3
STANDARD_ERRORS = 2.0
"""A gap within so many standard errors is no miss."""
SEARCH_ERRORS = 3.0
"""A moment that moves by fewer of the search's standard errors over a whole range may do so by chance."""


def _inward(point: Array) -> Array:
    return np.where(point < 0.5, STEP, -STEP)


class _Search:
    """The targets' moments as a smooth function of points in the unit cube of the parameters."""

    def __init__(self, policies: Policies, targets: Targets, seed: int) -> None:
        model, self.targets, self.seed = policies.exact.model, targets, seed
        self.names = model.declaration.uncertain
        self.axes = policies.exact.bellman.box.shared[-len(self.names) :]
        self._known: dict[bytes, tuple[Array, Array]] = {}
        self._middle = start_states(model, policies.box, {})
        self.design = qmc.Sobol(len(self.names), rng=np.random.default_rng([seed, 7000])).random(SPANNING)
        corners = np.array([*product((0.0, 1.0), repeat=len(self.names))])
        spanning = np.vstack([self.design, corners[:: 1 + len(corners) // SPANNING], corners[-1:]])
        self.policy, sample = targets.planned(policies, self._starts(spanning))
        paths = max(SEARCH_WIDTH // model.sectors, LEAST_PATHS)
        self.sample = replace(sample, paths=paths, blocks=1)

    def parameters(self, points: Array) -> Array:
        """Along the last axis."""
        pairs = zip(self.axes, np.moveaxis(points, -1, 0), strict=True)
        return np.stack([np.clip(axis.at(2 * unit - 1), axis.low, axis.high) for axis, unit in pairs], axis=-1)

    def named(self, point: Array) -> dict[str, float]:
        return dict(zip(self.names, self.parameters(point).tolist(), strict=True))

    def _starts(self, points: Array) -> States:
        starts = self._middle[np.zeros(len(points), int)]
        starts.shared[:, -len(self.names) :] = self.parameters(points)
        return starts

    def estimate(self, points: Array) -> Estimate:
        return self.targets.simulated(self.policy, self._starts(points), self.sample, self.seed)

    def values(self, points: Array) -> Array:
        """(points, targets). They are NaN where the simulation fails."""
        if len(points) == 1 or len(points) * self.sample.paths * self.policy.model.sectors <= WIDTH:
            try:
                return self.estimate(points).value
            except ArithmeticError:
                if len(points) == 1:
                    return np.full((1, len(self.targets.names)), np.nan)
        return np.vstack(list(map(self.values, np.array_split(points, 2))))

    def near(self, point: Array) -> tuple[Array, Array]:
        """The moments, and their slopes (targets, parameters) by differences towards the middle."""
        if (key := point.tobytes()) not in self._known:
            steps = _inward(point)
            values = self.values(point + np.vstack([0 * steps, np.diag(steps)]))
            self._known[key] = values[0], np.nan_to_num((values[1:] - values[0]).T / steps)
        return self._known[key]

    def best(self, start: Array, shift: Array | float) -> Array:
        """The least squares from `start`, with the moments moved by `shift`. A last term of 1 makes gains absolute."""
        values, scales = self.targets.values, self.targets.scales
        return scipy.optimize.least_squares(
            lambda x: np.concatenate([(self.near(x)[0] + shift - values) / scales, PULL * (x - 0.5), [1.0]]),
            start,
            lambda x: np.vstack([self.near(x)[1] / scales[:, None], PULL * np.eye(len(x) + 1, len(x))]),
            bounds=(0, 1),
            method="dogbox",
            xtol=LEAST_STEP,
            ftol=LEAST_GAIN,
            max_nfev=MOST_STEPS,
        ).x


def match(
    policies: Policies, settings: CalibrationSettings, seed: int, solve: Callable[[dict[str, float]], Solution | str]
) -> tuple[xr.Dataset, Solution | None]:
    """The dataset that docs/calibration.md describes, and the solution at its estimate if that is `ACCEPTED`.

    `solve` gives the solution at fixed parameters, or says why there is none.
    """
    checks.check(policies.exact.bellman, settings)
    targets = Targets(policies.exact.bellman, settings)
    search = _Search(policies, targets, seed)
    scanned = search.values(search.design[:SCANNED])
    distances = (((scanned - targets.values) / targets.scales) ** 2).sum(axis=1)
    if np.isnan(distances).all():
        undefined = np.isnan(search.estimate(search.design[:1]).value[0])  # It raises if the simulation is the cause.
        raise ArithmeticError(f"target {targets.names[undefined.argmax()]!r} is undefined: its series does not vary")
    point = search.best(search.design[np.nanargmin(distances)], 0.0)
    fit, sample = targets.precisely(policies, search.named(point), seed)
    solution: Solution | str = ""
    for _ in range(MOST_SOLVES):
        shift = fit.value[0] - search.near(point)[0]
        point = search.best(point, shift)
        if isinstance(solution := solve(search.named(point)), str):
            doubt, fit = (
                f"The solve at the estimate failed: {solution}",
                targets.precisely(policies, search.named(point), seed)[0],
            )
            break
        fit, doubt = Targets(solution.bellman, settings).precisely(solution.policies, {}, seed, sample)[0], ""
        surprise = np.abs(fit.value[0] - search.near(point)[0] - shift)
        if (surprise <= np.fmax(targets.precisions, STANDARD_ERRORS * fit.error[0])).all():
            break
        doubt = "Solves at the estimate keep giving other moments than the search expects: narrow the ranges."
    table = _table(search, point, fit)
    status, advice = _judged(table, scanned, targets, doubt)
    table = table.assign(status=status, advice=advice).assign_attrs(sample.attributes, accepted=int(status in ACCEPTED))
    return table, solution if status in ACCEPTED and isinstance(solution, Solution) else None


def _table(search: _Search, point: Array, fit: Estimate) -> xr.Dataset:
    """A parameter is identified if no move of it by its whole range can be hidden from the targets by the others."""
    targets, slopes, pull = search.targets, search.near(point)[1], PULL**2 * np.eye(len(point))
    visible = slopes / np.fmax(targets.scales, SEARCH_ERRORS * search.estimate(point[None]).error[0])[:, None]
    identified = np.diag(np.linalg.inv(visible.T @ visible + pull)) < 1
    inside = (point > LEAST_STEP) & (point < 1 - LEAST_STEP)
    weighted, inward = inside * slopes / targets.scales[:, None], _inward(point)
    paces = (search.parameters(point + inward) - search.parameters(point)) / inward
    response = np.linalg.solve(weighted.T @ weighted + pull, weighted.T) / targets.scales
    response *= np.where(identified, paces, np.nan)[:, None]
    of_parameters = {
        "estimate": search.parameters(point),
        "standard_error": np.where(
            inside & targets.errors.any(), np.linalg.norm(response * targets.errors, axis=1), np.nan
        ),
        "simulation_error": np.linalg.norm(fit.deviations[0] @ response.T, axis=0),
        "identified": identified,
        "inside": inside,
        "low": [axis.low for axis in search.axes],
        "high": [axis.high for axis in search.axes],
    }
    gaps = fit.value[0] - targets.values
    allowed = np.where(targets.errors, STANDARD_ERRORS, 1) * targets.scales + STANDARD_ERRORS * np.nan_to_num(
        fit.error[0]
    )
    of_targets = {
        "target_value": targets.values,
        "target_error": np.where(targets.errors, targets.errors, np.nan),
        "model_value": fit.value[0],
        "model_error": fit.error[0],
        "met": np.abs(gaps) <= allowed,
    }
    table = xr.Dataset(
        {name: ("parameter", values) for name, values in of_parameters.items()}
        | {name: ("target", values) for name, values in of_targets.items()},
        {"parameter": search.names, "target": targets.names},
    )
    return table.assign(sensitivity=(("parameter", "target"), response), distance=np.sum((gaps / targets.scales) ** 2))


def _judged(table: xr.Dataset, scanned: Array, targets: Targets, doubt: str) -> tuple[str, str]:
    """The status, and what to do about it. `scanned` holds the moments over the parameters' ranges."""
    parameters, found = table["parameter"].values, {}
    if doubt:
        found["not confirmed"] = doubt
    if len(missed := np.flatnonzero(~table["met"].values)):
        low, high = np.nanmin(scanned, axis=0), np.nanmax(scanned, axis=0)
        beyond = ~((low <= targets.values) & (targets.values <= high))
        words = [
            f"{targets.names[n]!r} is {table['model_value'].values[n]:.4g} for a target of {targets.values[n]:.4g}"
            + f", and runs from about {low[n]:.4g} to {high[n]:.4g} over the ranges" * bool(beyond[n])
            for n in missed
        ]
        misses, ends = f"At best {'; '.join(words)}.", ", ".join(parameters[~table["inside"].values])
        if ends:
            found["out of reach"] = f"{misses} The search ended at an end of the range of {ends}: widen it."
        elif beyond[missed].any() or len(targets.names) == len(parameters):
            found["out of reach"] = f"{misses} Let another parameter move, or drop the target."
        else:
            found["closest"] = f"There are more targets than parameters, and not all can be met. {misses}"
    if loose := ", ".join(parameters[~table["identified"].values]):
        found["not identified"] = (
            f"The targets do not identify {loose}: values a whole range apart fit them about as well. Add a target "
            "that depends on it, give the targets smaller errors, or fix it under `parameters`."
        )
    order = ("not confirmed", "out of reach", "not identified", "closest")
    return next(filter(found.__contains__, order), "matched"), " ".join(found.values())
