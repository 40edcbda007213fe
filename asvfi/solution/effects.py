"""How a quantity of interest depends on the uncertain parameters.

One solution holds every value of those parameters. The quantity is read from it at Sobol points of their
distributions, and a projected polynomial chaos through these gives the moments, indices and univariate effects.
"""

from collections.abc import Mapping
from functools import reduce
from itertools import islice, starmap

import numpy as np
import xarray as xr

from asvfi.bellman.box import Box
from asvfi.bellman.choice import Choice
from asvfi.bellman.paths import random_shocks
from asvfi.errors import InputError
from asvfi.models.equations import Array, Equations, States
from asvfi.models.expressions import Tree
from asvfi.models.text import parse
from asvfi.settings import Distribution, QuantitySettings
from asvfi.solution.fast import Policies
from asvfi.solution.queries import named_states, start_states
from asvfi.solution.trajectories import check_size, periods_left
lazy from asvfi.surrogates.chaos import ProjectedChaos
lazy from asvfi.surrogates.inputs import Inputs

STEPS = 33
WORKING_COPIES = 4
"""Paths are not stored, but a period of them is held about this many times."""


def prepare(model: Equations, settings: QuantitySettings) -> tuple[Tree, States]:
    """The quantity's tree, and the state at which it is read or its paths start. Bad settings raise."""
    uncertain, box, at = model.declaration.uncertain, Box.declared(model), settings.at
    if not uncertain:
        raise InputError("a quantity of interest needs a parameter under `uncertain`")
    symbols = [*model.states, *model.shared, *model.controls, *model.parameters, *model.by_period]
    try:
        tree = parse(settings.expression, dict(zip(symbols, symbols, strict=True)) | model.declaration.quantities)
    except InputError as error:
        raise InputError(f"quantity.expression: {error}") from None
    if at is None:
        check_size(model, settings.samples * settings.paths * WORKING_COPIES)
        return tree, start_states(model, box, {})
    if set(at) != set(names := [name for name in model.states + model.shared if name not in uncertain]):
        raise InputError(f"quantity.at must give the states {', '.join(names)}, and gives {', '.join(at) or 'none'}")
    for name, axis in zip(model.states + model.shared, box.own + box.shared, strict=True):
        if name in at and not all(axis.low <= value <= axis.high for value in np.ravel(at[name])):
            raise InputError(f"quantity.at: {name} lies outside its range [{axis.low:.4g}, {axis.high:.4g}]")
        if name in at and np.shape(at[name]) not in ((), (model.sectors,) * (not model.is_shared(name))):
            raise InputError(f"quantity.at: {name} takes one number{', or one a sector' * (not model.is_shared(name))}")
    lowest = {name: model.declaration.shared_states[name].low for name in uncertain}
    return tree, named_states(model, box, at | lowest)


def _measured(policies: Policies, settings: QuantitySettings, points: Array, seed: int) -> Array:
    """The quantity (points, paths) at each row of parameters. Every row meets the same shocks."""
    model = policies.exact.model
    tree, start = prepare(model, settings)
    paths = settings.paths if settings.at is None else 1
    states = start[np.zeros(len(points) * paths, int)]
    states.shared[:, -points.shape[1] :] = np.repeat(points, paths, axis=0)

    def read(states: States, choice: Choice) -> Array:
        with np.errstate(all="ignore"):
            values = model.quantity(tree, states, choice.controls).sum(axis=1)
        for row in np.flatnonzero(~(choice.solved & np.isfinite(values)))[:1]:
            cause = f"{settings.expression!r} is not finite" if choice.solved[row] else "the maximisation failed"
            where = zip(model.declaration.uncertain, points[row // paths], strict=True)
            raise ArithmeticError(f"{cause} at {', '.join(f'{name} = {value:.4g}' for name, value in where)}")
        return values.reshape(len(points), paths) / (model.sectors if settings.over_sectors == "mean" else 1)

    if settings.at is not None:
        return read(states, policies.exact.exact(states))
    draw = random_shocks(model, paths, np.random.default_rng([seed, 4000]))
    burn_in, periods = settings.burn_in, settings.periods
    if left := periods_left(model, start):
        burn_in, periods = 0, left
    path = policies.along_paths(states[::paths], len(states), burn_in + periods).walk(
        states,
        burn_in + periods,
        lambda period: {name: np.tile(shock, (len(points), 1)) for name, shock in draw(period).items()},
    )
    return reduce(np.add, starmap(read, islice(path, burn_in, None))) / periods


def effects(
    policies: Policies,
    uncertain: Mapping[str, Distribution],
    settings: QuantitySettings,
    seed: int,
) -> xr.Dataset:
    """The dataset that docs/uncertainty.md describes. A fifth of the samples is held out to measure the chaos."""
    prepare(policies.exact.model, settings)
    names = policies.exact.model.declaration.uncertain
    inputs = Inputs([uncertain[name].frozen() for name in names])
    points = inputs.sample("sobol", settings.samples, [seed, 4001])
    by_path = _measured(policies, settings, points, seed)
    values, trained = by_path.mean(axis=1), settings.samples * 4 // 5
    chaos = ProjectedChaos(inputs.distributions).fit(points[:trained], values[:trained])

    grid = np.array([np.linspace(given.ppf(1e-3), given.ppf(1 - 1e-3), STEPS) for given in inputs.distributions])
    others = inputs.sample("sobol", 512, [seed, 4002])
    effect = [
        [chaos.predict(np.where(np.arange(len(names)) == place, value, others)).mean() for value in row]
        for place, row in enumerate(grid)
    ]
    paths = by_path.shape[1]
    found = chaos.sensitivity(seed=seed).assign_coords(input=names, other_input=names)
    return found.assign(
        effect_grid=(("input", "step"), grid),
        effect=(("input", "step"), effect),
        held_out_error=np.sqrt(np.mean((chaos.predict(points[trained:]) - values[trained:]) ** 2)),
        simulation_error=by_path.mean(axis=0).std() / np.sqrt(max(paths - 1, 1)),
        sample_input=(("sample", "input"), points),
        sample_quantity=("sample", values),
    ).assign_attrs(quantity=settings.expression)
