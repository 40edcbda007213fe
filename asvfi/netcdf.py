"""Writing a dataset of many small variables quickly. The file is the one that `Dataset.to_netcdf` writes."""

from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr


class _Deferred(list[tuple[Any, Any]]):
    """In place of xarray's writer, which fills each variable as it is defined, and has netCDF flush every time."""

    def add(self, values: Any, variable: Any) -> None:
        if values.size:
            self.append((values, variable))


def save(dataset: xr.Dataset, path: Path) -> None:
    with netCDF4.Dataset(path, "w") as file:
        dataset.dump_to_store(xr.backends.NetCDF4DataStore(file), writer=(deferred := _Deferred()))
        for values, variable in deferred:
            variable[...] = values
