"""The shocks of a simulation: random ones, a user's own, and those behind impulse responses."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from asvfi.bellman.paths import Shocks, random_shocks
from asvfi.errors import InputError, nearest
from asvfi.models.equations import Array, Equations, States, stack
from asvfi.models.outcomes import Process

_DRAWN_AT_ONCE = 16_384
_ROUNDING = 1e-9


def seeded_shocks(model: Equations, paths: int, seed: list[int], copies: int = 1) -> Shocks:
    """Random shocks, to be asked for period by period. Each of so many `copies` of the paths meets the same ones."""
    periods = max(1, _DRAWN_AT_ONCE // (paths * model.sectors))
    draw, block, place = random_shocks(model, periods * paths, np.random.default_rng(seed)), {}, 0

    def shocks(_: int) -> dict[str, Array]:
        nonlocal block, place
        if not place:
            block = {name: values.reshape(periods, paths, -1) for name, values in draw(0).items()}
        found, place = {name: values[place] for name, values in block.items()}, (place + 1) % periods
        return found if copies == 1 else {name: np.tile(values, (copies, 1)) for name, values in found.items()}

    return shocks


def _shock_names(model: Equations) -> dict[str, str]:
    """The model's name for each shock, by the user's: a chain's draw goes by the chain's name."""
    chains = {name: process.state for name, process in model.processes.items() if process.state}
    return {chains.get(name, name): name for name in model.shocks + model.common_shocks}


def given_shocks(model: Equations, given: Mapping[str, ArrayLike]) -> dict[str, Array]:
    """A user's shocks, checked, each as (periods, paths, sectors or 1)."""
    found, known = {}, _shock_names(model)
    for name, entries in given.items():
        if name not in known:
            raise InputError(f"shocks: no shock {name!r} moves this model; {nearest(str(name), known)}")
        try:
            values = np.asarray(entries, float)
        except (TypeError, ValueError) as error:
            raise InputError(f"shocks: {name} must be numbers: {error}") from None
        own = known[name] in model.shocks
        shaped = values if own and (values.ndim > 1 or model.sectors > 1) else values[..., None]
        if shaped.ndim not in (2, 3) or shaped.shape[-1] != (model.sectors if own else 1) or not shaped.size:
            last = f", {model.sectors}" * own
            expected = f"(periods{last or ','}) or (paths, periods{last})"
            raise InputError(f"shocks: {name} must have shape {expected}, and has {values.shape}")
        if not np.isfinite(values).all():
            raise InputError(f"shocks: {name} holds a NaN or an infinity")
        found[known[name]] = shaped[:, None] if shaped.ndim == 2 else shaped.swapaxes(0, 1)
    if len({len(one) for one in found.values()}) > 1 or len({one.shape[1] for one in found.values()} - {1}) > 1:
        raise InputError("shocks: all must have the same numbers of periods and of paths")
    return found


def _draws(name: str, process: Process, outcomes: Array, start: Mapping[str, Array]) -> Array:
    """The normal draws that pick these outcomes, (periods, paths, width)."""
    before = {process.state: np.concatenate([start[process.state][None], outcomes[:-1]])} if process.state else {}
    place = np.searchsorted((process.values[1:] + process.values[:-1]) / 2, outcomes)
    chances = process.rows[process.row(before), place]
    if (off := (np.abs(process.values[place] - outcomes) > _ROUNDING * (1 + np.abs(outcomes))) | (chances == 0)).any():
        listed = ", ".join(f"{value:.10g}" for value in process.values)
        raise InputError(
            f"shocks: {process.state or name} cannot be {outcomes[off][0]:g} at entry {np.nonzero(off)[0][0]}: "
            f"it takes the values {listed}, where their probability is not 0"
        )
    return ndtri(np.cumsum(process.rows, axis=1)[process.row(before), place] - chances / 2)


def replayed(model: Equations, given: Mapping[str, Array], start: States) -> Shocks:
    """The `given_shocks` for a path from each start. The last entry is repeated beyond their end."""
    named, draws = model.named(start), {}
    for name, values in given.items():
        if values.shape[1] not in (1, len(start)):
            raise InputError(f"shocks: they are for {values.shape[1]} paths, and there are {len(start)}")
        values = np.broadcast_to(values, (len(values), len(start), values.shape[2]))
        draws[name] = _draws(name, model.processes[name], values, named) if name in model.processes else values
    return lambda period: {name: values[min(period, len(values) - 1)] for name, values in draws.items()}


def advanced(model: Equations, states: States, controls: Array, values: Mapping[str, Array]) -> States:
    """As `Equations.advance`, from the shocks' own values and not from the draws behind them."""
    moved, count = model.transition(model.named(states, controls) | dict(values)), len(model.states)
    return States(stack(moved[:count], len(states), model.sectors), stack(moved[count:], len(states), 1)[:, :, 0])


def impulses(model: Equations, rest: States, size: float, sectors: Array) -> tuple[list[str], dict[str, Array]]:
    """Labels, and each shock's values (1 + labels, sectors or 1), of which the first row is calm.

    A normal shock has one impulse of this `size`. A discrete shock or a chain has one for each outcome that is news.
    """
    calm, events = model.named(rest), []
    for label, name in _shock_names(model).items():
        hit = sectors if name in model.shocks else [0]
        if name in model.processes:
            now = np.broadcast_to(calm[name], (1, model.sectors))[0, hit]
            events += [(f"{label}={v:g}", name, hit, v) for v in model.processes[name].values if (v != now).any()]
        else:
            events.append((label, name, hit, size))
    widths = dict.fromkeys(model.shocks, model.sectors) | dict.fromkeys(model.common_shocks, 1)
    values = {name: calm[name] + np.zeros((len(events) + 1, width)) for name, width in widths.items()}
    for row, (_, name, hit, value) in enumerate(events, 1):
        values[name][row, hit] = value
    return [event[0] for event in events], values
