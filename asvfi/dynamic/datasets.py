"""How the objects of a solve are laid out in datasets."""

import json
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from asvfi.dynamic.bellman import Bellman, Choice
from asvfi.dynamic.design import Box
from asvfi.models.equations import Array, Equations, States
from asvfi.surrogates.spectral.chebyshev import axes_from, axes_table
from asvfi.surrogates.spectral.prior import Prior

Variables = dict[str, tuple[tuple[str, ...], Any]]

_CHOICE = {
    "controls": ("point", "control", "sector"),
    "prices": ("point", "constraint"),
    "value": ("point",),
    "gradient": ("point", "own_state", "sector"),
    "solved": ("point",),
    "retried": ("point",),
}


@lru_cache(maxsize=4)
def _operator(declaration: str) -> Bellman:
    return Bellman(Equations(json.loads(declaration)))


def operator(dataset: xr.Dataset) -> Bellman:
    """The Bellman operator of the model that a dataset carries."""
    return _operator(dataset.attrs["declaration"])


def build(source: xr.Dataset, *groups: Variables, **attributes: Any) -> xr.Dataset:
    """A dataset of these variables, that carries the same model and training box as `source`."""
    model = operator(source).model
    variables: Variables = {name: (source[name].dims, source[name].values) for name in ("own_box", "shared_box")}  # type: ignore[misc]
    for group in groups:
        variables |= group
    names = {"own_state": model.states, "shared_state": model.shared, "control": model.controls}
    coordinates = {dimension: np.array(values, str) for dimension, values in names.items()}
    return xr.Dataset(variables, coordinates, {"declaration": source.attrs["declaration"], **attributes})


def scalars(**values: Any) -> Variables:
    return {name: ((), value) for name, value in values.items()}


def seed_dataset(declaration: str, box: Box) -> xr.Dataset:
    """The least that `build` needs."""
    variables = {
        "own_box": (("own_state", "low_high_warp"), axes_table(box.own)),
        "shared_box": (("shared_state", "low_high_warp"), axes_table(box.shared)),
    }
    return xr.Dataset(variables, attrs={"declaration": declaration})


def read_box(dataset: xr.Dataset) -> Box:
    return Box(axes_from(dataset["own_box"].values), axes_from(dataset["shared_box"].values))


def state_variables(states: States, dimension: str = "point", prefix: str = "") -> Variables:
    return {
        f"{prefix}own": ((dimension, "own_state", "sector"), states.own),
        f"{prefix}shared": ((dimension, "shared_state"), states.shared),
    }


def read_states(dataset: xr.Dataset, prefix: str = "") -> States:
    return States(dataset[f"{prefix}own"].values, dataset[f"{prefix}shared"].values)


def carried(dataset: xr.Dataset, *names: str) -> Variables:
    """Those of the named variables that the dataset has."""
    return {name: (tuple(map(str, dataset[name].dims)), dataset[name].values) for name in names if name in dataset}


def choice_variables(choice: Choice) -> Variables:
    return {name: (dimensions, getattr(choice, name)) for name, dimensions in _CHOICE.items()}


def read_choice(dataset: xr.Dataset) -> Choice:
    return Choice(*(dataset[field.name].values for field in fields(Choice)))


def prior_variables(prior: Prior) -> Variables:
    arrays: Variables = {
        "trait_degrees": (("trait_loading", "trait"), prior.trait_degrees),
        "rates": (("prior_axis",), prior.rates),
    }
    return arrays | scalars(level=prior.level, lifted_cost=prior.lifted_cost, noise=prior.noise)


def read_prior(dataset: xr.Dataset) -> Prior:
    numbers = (float(dataset[name]) for name in ("level", "lifted_cost", "noise"))
    return Prior(dataset["trait_degrees"].values, dataset.sizes["own_state"], dataset["rates"].values, *numbers)


def named_fields(model: Equations, states: States, controls: Array) -> dict[str, Array]:
    """Each state, control and declared quantity by name: (points, sectors), or (points,) for a shared state."""
    found = dict(zip(model.states, states.own.swapaxes(0, 1), strict=True))
    found |= dict(zip(model.shared, states.shared.T, strict=True))
    found |= dict(zip(model.controls, controls.swapaxes(0, 1), strict=True))
    return found | {
        name: model.quantity(tree, states, controls) for name, tree in model.declaration["quantities"].items()
    }
