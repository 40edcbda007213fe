"""Whether the policy is to be an extended path, how far that looks ahead, and the error that it leaves."""

from dataclasses import replace

import numpy as np

from asvfi.bellman.box import draw_states
from asvfi.bellman.choice import Choice
from asvfi.bellman.extended_path import PATH_STEPS, ExtendedPath
from asvfi.models.equations import States
from asvfi.parallel import World
from asvfi.settings import AccuracySettings
from asvfi.solver.design import own_coordinates
from asvfi.solver.error_paths import path_counts
from asvfi.solver.lookahead import Lookahead, relative_errors
from asvfi.solver.records import Candidate

LEAST_TAIL = 0.01
"""An extended path need not see more than all but this share of an error, since one Newton step leaves as much."""
LEAST_AHEAD, MOST_AHEAD = 12, 300
CHECK_FACTOR = 1.5
"""The paths that check it look this many times as far ahead."""


def periods_ahead(candidate: Candidate, errors: Lookahead, target: float) -> int:
    """Those in which an error fades to the target. 0 under shocks, or if it is not known to fade along the paths."""
    if candidate.bellman.model.is_random or not errors.fading < 1:
        return 0
    tail = max(target / errors.error, LEAST_TAIL)
    return int(np.clip(np.log(tail) / np.log(max(errors.fading, tail)), LEAST_AHEAD, MOST_AHEAD))


def extended_errors(
    candidate: Candidate, plain: Lookahead, settings: AccuracySettings, seed: int, world: World
) -> Lookahead:
    """The errors of the candidate's extended path in place of the `plain` ones, in the same two regions.

    They are its distance from optimal paths, which are longer and take more Newton steps.
    """
    bellman, fitted, ahead, later = candidate.bellman, candidate.fitted, candidate.extended_periods, plain.later
    check = ExtendedPath(bellman, fitted, int(CHECK_FACTOR * ahead))
    count = path_counts(bellman, fitted, settings.paths, PATH_STEPS * (later + check.ahead))[0]
    rng, model = np.random.default_rng([seed, 1003]), bellman.model
    starts = draw_states(model, own_coordinates(bellman.box, fitted), count, rng)[world.share(count)]
    used = true = Choice.blank(model, 0)
    if len(starts):
        states, choices = zip(*check.stretch(starts, later + 1), strict=True)
        order = np.arange(2 * len(starts)).reshape(2, -1).T.ravel()
        true = Choice.join([choices[0], choices[later]])[order]
        used = ExtendedPath(bellman, fitted, ahead).choose(States.join([states[0], states[later]])[order])
    found, optimal = (world.concatenate(one.controls[:, : len(model.controls)]) for one in (used, true))
    means, largest = relative_errors(bellman, found, optimal, optimal, 1)
    means = means[-len(plain.means) :]
    return replace(plain, means=means, largest=largest, share_left=float(means.max()) / plain.error)
