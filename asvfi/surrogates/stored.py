"""Fitted surrogates as xarray datasets: plain arrays and JSON, with nothing that is ever evaluated.

A fitted surrogate is its constructor's arguments and a few frozen dataclasses of arrays, its parts. A part's
`DIMS` names the axes of its fields, and its name prefixes its variables and dimensions in the dataset.
"""

import json
from dataclasses import fields
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from asvfi.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

P = TypeVar("P")

_MODULES = {
    "ASGP": "asgp",
    "GaussianProcess": "asgp",
    "ProjectedChaos": "chaos",
    "MultiElementChaos": "multi_element",
    "AdaptiveChaos": "adaptive",
    "AdaptiveMultiElementChaos": "adaptive",
}


class Surrogate(RegressorMixin, BaseEstimator):
    """A regressor that can be stored."""

    def _parts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, dataset: "xr.Dataset") -> None:
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        """The constructor's arguments, in a form that JSON can hold."""
        return self.get_params(deep=False)

    @classmethod
    def _from_arguments(cls, arguments: dict[str, Any]) -> Self:
        return cls(**arguments)

    def to_dataset(self) -> "xr.Dataset":
        """The fitted surrogate as a dataset that `from_dataset` reads."""
        import xarray as xr

        check_is_fitted(self)
        variables = {
            f"{name}_{field.name}": ([f"{name}_{d}" for d in part.DIMS.get(field.name, ())], getattr(part, field.name))
            for name, part in self._parts().items()
            for field in fields(part)
        }
        kind = next(base.__name__ for base in type(self).__mro__ if base.__name__ in _MODULES)
        arguments = json.dumps(self._arguments(), default=lambda array: array.tolist())
        return xr.Dataset(variables, attrs={"surrogate": kind, "arguments": arguments})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted surrogate to a NetCDF file, which `asvfi.load_surrogate` reads."""
        from asvfi import storage

        storage.write(self.to_dataset(), Path(path))


def read_part(kind: type[P], dataset: "xr.Dataset", name: str) -> P:
    """The dataclass that was stored under `name`."""
    arrays = {field.name: dataset[f"{name}_{field.name}"].to_numpy() for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{key: array if np.ndim(array) else array.item() for key, array in arrays.items()})


def from_dataset(dataset: "xr.Dataset") -> Any:
    """The surrogate that `to_dataset` stored."""
    kind = dataset.attrs.get("surrogate")
    if kind not in _MODULES:
        raise InputError("this dataset holds no fitted surrogate")
    estimator = getattr(import_module(f"asvfi.surrogates.{_MODULES[kind]}"), kind)
    surrogate = estimator._from_arguments(json.loads(dataset.attrs["arguments"]))
    surrogate._restore(dataset)
    return surrogate


def bundle(surrogates: dict[tuple[str, str], Surrogate]) -> "xr.Dataset":
    """Several surrogates, keyed by output and kind, in one dataset."""
    import xarray as xr

    variables, members = {}, []
    for index, ((output, kind), surrogate) in enumerate(surrogates.items()):
        dataset, prefix = surrogate.to_dataset(), f"{kind}{index}_"
        for name, variable in dataset.variables.items():
            variables[f"{prefix}{name}"] = ([f"{prefix}{dim}" for dim in variable.dims], variable.to_numpy())
        members.append({"output": output, "kind": kind, "prefix": prefix, "attrs": dataset.attrs})
    return xr.Dataset(variables, attrs={"members": json.dumps(members)})


def unbundle(dataset: "xr.Dataset", output: str | None, kind: str | None) -> Any:
    """One surrogate of a `bundle`. `output` may be None if there is one, and `kind` None for the first."""
    members = json.loads(dataset.attrs["members"])
    found = [member for member in members if output in (None, member["output"]) and kind in (None, member["kind"])]
    if len({member["output"] for member in found}) != 1:
        choices = "; ".join(f"output={member['output']!r}, kind={member['kind']!r}" for member in members)
        raise InputError(f"choose one of the stored surrogates: {choices}")
    prefix = found[0]["prefix"]
    names = {name: str(name).removeprefix(prefix) for name in dataset.data_vars if str(name).startswith(prefix)}
    return from_dataset(dataset[list(names)].rename_vars(names).assign_attrs(found[0]["attrs"]))


def load_surrogate(path: str | PathLike[str], output: str | None = None, kind: str | None = None) -> Any:
    """The surrogate that `save` wrote to `path`, or one of a study's: of that `output`, "asgp", "gp" or "chaos"."""
    from asvfi import storage

    dataset = storage.read(Path(path))
    return unbundle(dataset, output, kind) if "members" in dataset.attrs else from_dataset(dataset)
