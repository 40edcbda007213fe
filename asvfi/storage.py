"""Datasets on disk: self-describing NetCDF files that are either whole or absent."""

import json
import os
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import netCDF4
import xarray as xr

from asvfi.errors import InputError
from asvfi.files import replacing

FORMAT_VERSION = 1
_PACKAGES = ("asvfi", "numpy", "scipy", "scikit-learn", "sympy", "xarray", "netCDF4", "mpi4py", "snakemake")


class DamagedFileError(InputError):
    """A file that cannot be read, or lacks part of what was written."""


@cache
def _versions() -> str:
    return json.dumps({package: version(package) for package in _PACKAGES})


def write(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write atomically, stamped with the format version, package versions and a list of the variables."""
    stamped = dataset.drop_encoding().assign_attrs(
        format_version=FORMAT_VERSION, versions=_versions(), contents=json.dumps(sorted(map(str, dataset.variables)))
    )
    with replacing(Path(path)) as temporary:
        try:
            stamped.to_netcdf(temporary, engine="netcdf4")
        except (OSError, RuntimeError) as error:  # HDF5 does not pass on the system's reason.
            raise OSError(f"could not write {path} ({error}). Is the disk full, or over its quota?") from error


def read(path: str | os.PathLike[str]) -> xr.Dataset:
    """Load a dataset that `write` made, whole, and close its file."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    try:
        dataset = xr.load_dataset(Path(path), engine="netcdf4", decode_times=False, decode_timedelta=False)
    except (OSError, RuntimeError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not a NetCDF file ({error})") from error
    found = dataset.attrs.get("format_version")
    if found is None:
        raise DamagedFileError(f"{path} was not written by asvfi: it has no format version")
    if found != FORMAT_VERSION:
        raise InputError(f"{path} has format version {found}, and this asvfi reads version {FORMAT_VERSION}")
    if missing := set(json.loads(dataset.attrs["contents"])) - set(dataset.variables):
        raise DamagedFileError(f"{path} is incomplete: it lacks {', '.join(sorted(missing))}")
    return dataset


def is_whole(path: Path) -> bool:
    """Whether `path` is complete and of this format, judged quickly from its header.

    A dataset may name, in its attribute `companion`, a file beside it without which it is not complete.
    """
    try:
        with netCDF4.Dataset(path) as file:
            return (
                getattr(file, "format_version", None) == FORMAT_VERSION
                and set(json.loads(file.contents)) <= set(file.variables)
                and ("companion" not in file.ncattrs() or is_whole(path.with_name(file.companion)))
            )
    except OSError:
        return False


class Restart:
    """The saved state of a long job, valid only for `key`, a hash of all that determines the result.

    No method uses MPI. Every rank may call both: the runner makes the file `read_only` on all ranks but 0.
    """

    INTERVAL = 2.0
    """Seconds between writes, and so about the most work that a kill can lose."""

    def __init__(self, path: str | os.PathLike[str], key: str, *, read_only: bool = False) -> None:
        self.path = Path(path)
        self.key = key
        self._read_only = read_only
        self._saved_at = time.monotonic()

    def load(self) -> xr.Dataset | None:
        """The last saved state, or None if the file is absent, damaged or belongs to other settings."""
        try:
            dataset = read(self.path)
        except InputError:
            return None
        return dataset if dataset.attrs.pop("restart_key", None) == self.key else None

    def save(self, make_dataset: Callable[[], xr.Dataset], force: bool = False) -> None:
        """Save if a write is due. Force the last one, so that a rerun starts from exactly where this one ended."""
        if self._read_only or not (force or time.monotonic() - self._saved_at >= self.INTERVAL):
            return
        write(make_dataset().assign_attrs(restart_key=self.key), self.path)
        self._saved_at = time.monotonic()
