"""Reading a study's design and runs, which every later step does."""

import json
from typing import Any

import numpy as np
import xarray as xr

from asvfi.surrogates.checks import Samples
from asvfi.surrogates.inputs import Inputs


def inputs_of(dataset: xr.Dataset) -> Inputs:
    """The distributions that a study's dataset carries."""
    return Inputs(Inputs.described(json.loads(dataset.attrs["distributions"])), dataset.get("correlation"))


def samples_of(runs: xr.Dataset, output: int | slice) -> Samples:
    """The training samples of one output or several, in physical units."""
    slopes = runs["gradient"].to_numpy()[:, output] if "gradient" in runs else None
    return Samples(runs["x"].to_numpy(), runs["y"].to_numpy()[:, output], slopes)


def held_out_of(runs: xr.Dataset, output: int, otherwise: Samples) -> Samples:
    """The test points of one output, or `otherwise` if the study has none."""
    if "test_x" not in runs:
        return otherwise
    return Samples(runs["test_x"].to_numpy(), runs["test_y"].to_numpy()[:, output], None)


def grid_points(dataset: xr.Dataset) -> np.ndarray:
    """The points (side^2, 2) of the grid, with the first input varying slowest."""
    return np.stack(np.meshgrid(*dataset["grid_axis"].to_numpy().T, indexing="ij"), axis=-1).reshape(-1, 2)


def stacked(parts: list[dict[str, Any]], dimension: str) -> dict[str, Any]:
    """Variables, each a number or a pair of dimensions and array, joined along a new first `dimension`."""
    pairs = [{name: one if isinstance(one, tuple) else ((), one) for name, one in part.items()} for part in parts]
    return {
        name: ((dimension, *([dims] if isinstance(dims, str) else dims)), np.array([part[name][1] for part in pairs]))
        for name, (dims, _) in pairs[0].items()
    }
