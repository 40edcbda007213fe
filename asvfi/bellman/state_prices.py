"""Shocks drawn by their state prices, and not by their chances.

Errors pass back to today in proportion to tomorrow's marginal value and, under Epstein-Zin preferences, to the weight
that those give each outcome. With high risk aversion most of them come from states that plain paths hardly ever visit.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import ndtr

from asvfi.bellman.choice import Choice
from asvfi.bellman.operator import Bellman
from asvfi.bellman.paths import random_shocks
from asvfi.bellman.risk import Preferences
from asvfi.models.equations import Array, States
from asvfi.value.function import ValueFunction

CANDIDATES = 16
"""The plain draws among which a priced one is picked."""
HIGH_STATE_PRICE = 1.8
"""Plain paths miss what matters if some draw raises tomorrow's marginal value to this multiple of its mean."""
PROBES, ONE_SIGN = 16, 0.9
"""That is measured at so many states, where a marginal value keeps its sign if the mean of that is so far from zero."""

type Draw = Callable[[], dict[str, Array]]


def _candidates(bellman: Bellman, states: States, controls: Array, draw: Draw) -> tuple[dict[str, Array], States]:
    """Plain draws and the states that they lead to, over the candidates and then over the points."""
    draws, rows = [draw() for _ in range(CANDIDATES)], np.tile(np.arange(len(states)), CANDIDATES)
    joined = {name: np.concatenate([one[name] for one in draws]) for name in draws[0]}
    return joined, bellman.model.advance(states[rows], controls[rows], joined)


def _marginal_values(bellman: Bellman, fitted: ValueFunction, states: States) -> Array:
    """By the coordinates of the controlled states, (points, controlled, sectors)."""
    gradient, axes = fitted.gradient(states.own, states.shared), bellman.box.own
    return np.stack([gradient[:, s] / axes[s].locate(states.own[:, s]).slope for s in bellman.model.controlled], axis=1)


def _sizes(marginal_values: Array) -> Array:
    """(points, candidates)"""
    return np.linalg.norm(marginal_values, axis=(1, 2)).reshape(CANDIDATES, -1).T


def risk_is_priced(bellman: Bellman, fitted: ValueFunction, states: States, choice: Choice) -> bool:
    """Whether state prices are far from the chances at some states of the box, or may be so after rare jumps.

    A marginal value that changes sign is no guide to them.
    """
    model, probes = bellman.model, np.flatnonzero(choice.solved)[:PROBES]
    if not (model.is_random and model.controlled and len(probes)):
        return False
    draw = partial(random_shocks(model, len(probes), np.random.default_rng(0)), 0)
    with np.errstate(all="ignore"):
        found = _marginal_values(
            bellman, fitted, _candidates(bellman, states[probes], choice.controls[probes], draw)[1]
        )
        one_sign = np.abs(np.sign(found).mean(axis=(0, 2))).max() > ONE_SIGN
        sizes, jumps = _sizes(found), any(model.breaks.values()) or bool(model.block.distributions)
        return bool(one_sign and (jumps or np.max(sizes.max(axis=1) / sizes.mean(axis=1)) > HIGH_STATE_PRICE))


def priced_shocks(
    bellman: Bellman, fitted: ValueFunction, states: States, controls: Array, draw: Draw
) -> tuple[dict[str, Array], Array]:
    """Shocks resampled from plain draws, and the importance weights (points,) that undo the marginal value's part."""
    with np.errstate(all="ignore"):
        joined, ahead = _candidates(bellman, states, controls, draw)
        sizes, chances = np.ones((2, len(states), CANDIDATES))
        if bellman.rule.distorts:
            values = fitted.predict(ahead.own, ahead.shared).reshape(CANDIDATES, -1).T
            chances = Preferences.at(bellman.model, states).equivalent(values, chances[0] / CANDIDATES).ratios
        else:
            sizes = _sizes(_marginal_values(bellman, fitted, ahead))
            sizes[~(np.isfinite(sizes) & (sizes > 0)).all(axis=1)] = 1.0
        shares = np.cumsum(chances * sizes, axis=1) / (chances * sizes).sum(axis=1, keepdims=True)
    points, uniform = np.arange(len(states)), ndtr(next(iter(draw().values()))[:, :1])
    picked = (shares[:, :-1] < uniform).sum(axis=1)
    shocks = {name: values[picked * len(states) + points] for name, values in joined.items()}
    return shocks, sizes.mean(axis=1) / sizes[points, picked]
