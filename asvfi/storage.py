"""Datasets on disk: self-describing NetCDF files that are either whole or absent."""

import json
import mmap
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from asvfi import netcdf
from asvfi.errors import DamagedFileError, ForeignFileError, InputError
from asvfi.files import replacing
from asvfi.long_names import with_long_names

FORMAT_VERSION = 2
_PACKAGES = ("asvfi", "numpy", "scipy", "scikit-learn", "sympy", "xarray", "netCDF4", "mpi4py", "snakemake")


@cache
def _versions() -> str:
    return json.dumps({package: version(package) for package in _PACKAGES})


def write(dataset: xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write atomically, stamped with the format version, package versions and a list of the variables."""
    stamped = with_long_names(dataset)
    stamped.attrs |= {
        "format_version": FORMAT_VERSION,
        "versions": _versions(),
        "contents": json.dumps(sorted(map(str, dataset.variables))),
    }
    with replacing(Path(path)) as temporary:
        try:
            netcdf.save(stamped, temporary)
        except (OSError, RuntimeError) as error:  # HDF5 does not pass on the system's reason.
            raise OSError(f"could not write {path} ({error}). Is the disk full, or over its quota?") from error


@contextmanager
def _opened(path: Path) -> Iterator[netCDF4.Dataset]:
    """A whole file that this asvfi can read.

    Python maps the file and HDF5 only parses it. So a permission or a stale handle is never taken for damage, and
    another program's HDF5 lock is no obstacle.
    """
    try:
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with netCDF4.Dataset(path.name, memory=content) as opened:
            if (found := getattr(opened, "format_version", None)) is None:
                raise ForeignFileError(f"{path} was not written by asvfi: it has no format version")
            if found not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"{path} has format version {found}, and this asvfi reads up to {FORMAT_VERSION}: upgrade asvfi"
                )
            if missing := set(json.loads(opened.contents)) - set(opened.variables):
                raise DamagedFileError(f"{path} is incomplete: it lacks {', '.join(sorted(missing))}")
            yield opened
    except (OSError, RuntimeError) as error:
        raise DamagedFileError(f"{path} is damaged, or is not a NetCDF file ({error})") from error


def read(path: str | os.PathLike[str]) -> xr.Dataset:
    """Load a dataset that `write` made, as it was stored: its `format_version` may be any up to the current one."""
    if not Path(path).is_file():
        raise InputError(f"there is no file {path}")
    with _opened(Path(path)) as opened:
        store = xr.backends.NetCDF4DataStore(opened)
        dataset = xr.open_dataset(store, decode_times=False, decode_timedelta=False).load()
    dataset.set_close(None)
    return dataset


def attributes(path: Path, scalars: Iterable[str] = ()) -> dict[str, Any]:
    """The attributes and those of the `scalars` that the file has. It is quicker than `read`, with the same checks."""
    with _opened(path) as opened:
        opened.set_auto_mask(False)
        found = {name: opened[name][...] for name in scalars if name in opened.variables}
        return {name: opened.getncattr(name) for name in opened.ncattrs()} | found


class Restart:
    """The saved state of a long job, valid only for `key`, a hash of all that determines the result.

    No method uses MPI. Every rank may call both: a job makes the file `read_only` on all ranks but 0.
    """

    INTERVAL = 2.0
    """Seconds between writes, and so about the most work that a kill can lose."""

    def __init__(self, path: str | os.PathLike[str], key: str, *, read_only: bool = False) -> None:
        self.path = Path(path)
        self.key = key
        self._read_only = read_only
        self._saved_at = time.monotonic()

    def load(self) -> xr.Dataset | None:
        """The last saved state, or None if the file is absent, damaged or belongs to other settings.

        A file that merely cannot be read raises, since the work in it would be repeated and then overwritten.
        """
        if not self.path.exists():
            return None
        try:
            dataset = read(self.path)
        except DamagedFileError:
            return None
        return dataset if dataset.attrs.pop("restart_key", None) == self.key else None

    def save(self, make_dataset: Callable[[], xr.Dataset], force: bool = False) -> None:
        """Save if a write is due. Force the last one, so that a rerun starts from exactly where this one ended."""
        if self._read_only or not (force or time.monotonic() - self._saved_at >= self.INTERVAL):
            return
        write(self.stamped(make_dataset()), self.path)
        self._saved_at = time.monotonic()

    def stamped(self, dataset: xr.Dataset) -> xr.Dataset:
        return dataset.assign_attrs(restart_key=self.key)

    def adopt(self, written: Path) -> None:
        """Save a copy of a file whose dataset was `stamped`, which is far quicker than writing it again."""
        if not self._read_only:
            with replacing(self.path) as temporary:
                shutil.copyfile(written, temporary)
