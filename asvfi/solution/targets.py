"""The moments that a calibration is to match, and their simulation at given parameters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from asvfi.bellman.operator import Bellman
from asvfi.errors import InputError
from asvfi.models.equations import Array, States
from asvfi.settings import CalibrationSettings, Target
from asvfi.solution import moments
from asvfi.solution.fast import Policies, Policy
from asvfi.solution.formulas import Formula, formulas
from asvfi.solution.moments import Estimates, Sample
from asvfi.solution.queries import start_states
from asvfi.solution.statistics import Estimate, Moment, Series

NO_ERROR = 0.01
"""A target without a standard error is to be met to this share of its value."""
ERROR_SHARE = 0.1
"""The simulation's error is to be this share of a target's standard error."""


def _moment(target: Target) -> Moment:
    own = Series(target.expression, target.log, target.hp_filter)
    lag = int(target.statistic == "autocorrelation") if target.lag is None else target.lag
    other = replace(own, text=target.reference or target.expression)
    return Moment(target.statistic.removeprefix("auto"), own, other, lag)


class Targets:
    """Arrays run over the targets. `errors` are 0 where none is given, and the gaps are divided by `scales`."""

    def __init__(self, bellman: Bellman, settings: CalibrationSettings) -> None:
        self.settings, self.names, given = settings, list(settings.targets), settings.targets.values()
        self.moments, self.formulas = list(map(_moment, given)), dict[str, Formula]()
        for (name, target), moment in zip(settings.targets.items(), self.moments, strict=True):
            texts = {one.text: one.text for one in (moment.series, moment.other)}
            self.formulas |= formulas(bellman, texts, f"target {name!r}")
            if (target.in_sector or 0) >= (sectors := bellman.model.sectors):
                raise InputError(f"target {name!r}: the sectors are numbered from 0 to {sectors - 1}")
        moments.check_sample(bellman.model, self.moments, settings)
        self.values, self.errors = np.array([(target.value, target.error or 0.0) for target in given]).T
        self.scales = np.where(self.errors, self.errors, NO_ERROR * np.abs(self.values))
        self.precisions = np.where(self.errors, ERROR_SHARE * self.errors, settings.precision * np.abs(self.values))

    def of(self, found: Estimates) -> Estimate:
        """With the targets in place of the sectors."""

        def stacked(part: str) -> Array:
            arrays = (getattr(found[moment], part) for moment in self.moments)
            picked = [
                array.mean(axis=-1) if target.in_sector is None else array[..., target.in_sector % array.shape[-1]]
                for array, target in zip(arrays, self.settings.targets.values(), strict=True)
            ]
            return np.stack(picked, axis=-1)

        return Estimate(stacked("value"), stacked("left_out"))

    def planned(self, policies: Policies, start: States) -> tuple[Policy, Sample]:
        return moments.planned(policies, start, self.formulas, self.moments, self.settings)

    def simulated(self, policy: Policy, starts: States, sample: Sample, seed: int) -> Estimate:
        """For an economy from each start, all under the same shocks."""
        paths = starts[np.repeat(np.arange(len(starts)), sample.paths)]
        return self.of(moments.estimated(policy, paths, self.formulas, self.moments, sample, seed)[0])

    def precisely(
        self, policies: Policies, parameters: Mapping[str, float], seed: int, like: Sample | None = None
    ) -> tuple[Estimate, Sample]:
        """At one value of any uncertain parameters: as precisely as asked, or with the shocks of an earlier sample."""
        start = start_states(policies.exact.model, policies.box, parameters)
        policy, sample = self.planned(policies, start)
        sample = replace(like, blocks=min(like.blocks, sample.blocks)) if like else sample

        def enough(found: Estimates) -> bool:
            return like is None and bool((self.of(found).error <= self.precisions).all())

        paths = start[np.zeros(sample.paths, int)]
        found, sample = moments.estimated(policy, paths, self.formulas, self.moments, sample, seed, enough)
        return self.of(found), sample


def check(bellman: Bellman, settings: CalibrationSettings) -> None:
    """Raise an `InputError` for a calibration that cannot be tried."""
    names, count = bellman.model.declaration.uncertain, len(settings.targets)
    if not names:
        raise InputError("calibration needs the parameters that may move, with their ranges, under `uncertain`")
    if count < len(names):
        raise InputError(
            f"calibration: {count} target{'s' * (count > 1)} cannot identify the {len(names)} parameters "
            f"{', '.join(names)}. Add targets, or fix some under `parameters`"
        )
    Targets(bellman, settings)
