"""Fitted surrogates as xarray datasets: plain arrays and JSON, with nothing that is ever evaluated.

A fitted surrogate is its constructor's arguments and a few frozen dataclasses of arrays, its parts. A part's
`DIMS` names the axes of its fields, and its name prefixes its variables and dimensions in the dataset.
"""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

lazy import xarray as xr

from asvfi.errors import InputError
lazy from asvfi import storage

MODULES = {
    "AutoSurrogate": "auto",
    "ASGP": "asgp",
    "GaussianProcess": "asgp",
    "ProjectedChaos": "chaos",
    "MultiElementChaos": "multi_element",
    "AdaptiveChaos": "adaptive",
    "AdaptiveMultiElementChaos": "adaptive",
}


def part_variables(name: str, part: Any) -> dict[str, Any]:
    """The fields of a part as variables. A field that is a part itself gives its class's name, and its own fields."""
    variables: dict[str, Any] = {}
    for field in fields(part):
        key, value = f"{name}_{field.name}", getattr(part, field.name)
        if is_dataclass(value):
            variables |= {key: ((), type(value).__name__)} | part_variables(key, value)
        else:
            variables[key] = ([f"{name}_{dim}" for dim in part.DIMS.get(field.name, ())], value)
    return variables


def read_part[P](kind: type[P], dataset: xr.Dataset, name: str, inner: Sequence[type] = ()) -> P:
    """The dataclass that was stored under `name`. `inner` are the classes that its parts may have."""
    classes, values = {part.__name__: part for part in inner}, {}
    for field in fields(kind):  # type: ignore[arg-type]
        array = dataset[key := f"{name}_{field.name}"].to_numpy()
        value = array if array.ndim else array.item()
        values[field.name] = read_part(classes[value], dataset, key, inner) if isinstance(value, str) else value
    return kind(**values)


def from_dataset(dataset: xr.Dataset) -> Any:
    """The surrogate that `to_dataset` stored."""
    kind = dataset.attrs.get("surrogate")
    if kind not in MODULES:
        raise InputError("this dataset holds no fitted surrogate")
    estimator = getattr(import_module(f"asvfi.surrogates.{MODULES[kind]}"), kind)
    surrogate = estimator._from_arguments(json.loads(dataset.attrs["arguments"]))
    surrogate._restore(dataset)
    surrogate._restore_validation(dataset)
    return surrogate


def bundle(surrogates: dict[tuple[str, str], Any], together: Sequence[str] = ()) -> xr.Dataset:
    """Several surrogates, keyed by output and kind, in one dataset; or one that has the outputs `together`."""
    variables = {}
    members: list[dict[str, Any]] = []
    for index, ((output, kind), surrogate) in enumerate(surrogates.items()):
        dataset, prefix = surrogate.to_dataset(), f"{kind}{index}_"
        for name, variable in dataset.variables.items():
            variables[f"{prefix}{name}"] = ([f"{prefix}{dim}" for dim in variable.dims], variable.to_numpy())
        members.append({"output": output, "kind": kind, "prefix": prefix, "attrs": dataset.attrs})
    if together:
        members[0]["outputs"] = list(together)
    return xr.Dataset(variables, attrs={"members": json.dumps(members)})


def unbundle(dataset: xr.Dataset, output: str | None, kind: str | None) -> Any:
    """One surrogate of a `bundle`. `output` may be None if there is one, and `kind` None for the first."""
    members = json.loads(dataset.attrs["members"])
    if (
        output is not None
        and output != members[0]["output"]
        and output in (together := members[0].get("outputs", ()))
        and kind in (None, "auto")
    ):
        return unbundle(dataset, members[0]["output"], kind).for_output(together.index(output))
    found = [member for member in members if output in (None, member["output"]) and kind in (None, member["kind"])]
    if len({member["output"] for member in found}) != 1:
        choices = "; ".join(f"output={member['output']!r}, kind={member['kind']!r}" for member in members)
        raise InputError(f"choose one of the stored surrogates: {choices}")
    prefix = found[0]["prefix"]
    names = {name: str(name).removeprefix(prefix) for name in dataset.data_vars if str(name).startswith(prefix)}
    return from_dataset(dataset[list(names)].rename_vars(names).assign_attrs(found[0]["attrs"]))


def load_surrogate(path: str | PathLike[str], output: str | None = None, kind: str | None = None) -> Any:
    """The surrogate that `save` wrote to `path`, or one of a study's: that of `output` and `kind`, such as "auto"."""
    dataset = storage.read(Path(path))
    return unbundle(dataset, output, kind) if "members" in dataset.attrs else from_dataset(dataset)
