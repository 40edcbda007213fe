"""A stored dataset is whole or absent, whatever happens to the writer, the disk or the file."""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from asvfi import storage
from asvfi.errors import DamagedFileError, InputError
from asvfi.jobs.collect import stack


def dataset(size=1000, seed=0):
    return xr.Dataset({"value": ("point", np.random.default_rng(seed).random(size)), "status": "solved"})


def test_a_dataset_comes_back_with_its_stamps(tmp_path):
    storage.write(dataset(), tmp_path / "new folder/é.nc")
    found = storage.read(tmp_path / "new folder/é.nc")
    xr.testing.assert_equal(found, dataset())
    assert json.loads(found.versions)["numpy"] == np.__version__
    assert found.format_version == storage.FORMAT_VERSION


@given(st.floats(0, 1, exclude_max=True))
def test_a_file_cut_anywhere_is_refused(fraction):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "a.nc"
        storage.write(dataset(), path)
        path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
        with pytest.raises(DamagedFileError, match=r"a\.nc"):
            storage.read(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: found.drop_vars("value"), "lacks value"),
        (lambda found: found.assign_attrs(format_version=99), "format version 99"),
        (lambda found: found.drop_attrs(), "not written by asvfi"),
    ],
)
def test_an_incomplete_or_foreign_file_is_refused(tmp_path, change, message):
    storage.write(dataset(), tmp_path / "a.nc")
    change(storage.read(tmp_path / "a.nc")).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=message):
        storage.read(tmp_path / "b.nc")


def test_an_earlier_format_is_read_as_stored_and_a_newer_restart_file_is_not_passed_over(tmp_path, monkeypatch):
    restart, version = storage.Restart(tmp_path / "a.nc", "key"), storage.FORMAT_VERSION
    restart.save(dataset, force=True)
    monkeypatch.setattr(storage, "FORMAT_VERSION", version + 1)
    assert storage.read(restart.path).format_version == version
    restart.save(dataset, force=True)
    monkeypatch.undo()
    with pytest.raises(InputError, match="upgrade asvfi"):
        restart.load()


def test_a_reader_keeps_the_old_file_while_a_new_one_is_published(tmp_path):
    storage.write(dataset(seed=1), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as reader:
        storage.write(dataset(seed=2), tmp_path / "a.nc")
        np.testing.assert_array_equal(reader["value"][:], dataset(seed=1)["value"])
        xr.testing.assert_equal(storage.read(tmp_path / "a.nc"), dataset(seed=2))


def test_a_write_that_runs_out_of_room_keeps_the_old_file(tmp_path):
    storage.write(dataset(), tmp_path / "a.nc")
    script = "import xarray, asvfi.storage as s; s.write(xarray.Dataset({'a': ('n', [1.0] * 10**5)}), 'a.nc')"
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert "Is the disk full" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]
    xr.testing.assert_equal(storage.read(tmp_path / "a.nc"), dataset())


def test_a_restart_file_serves_only_its_own_key(tmp_path):
    path = tmp_path / "restart.nc"
    assert storage.Restart(path, "one").load() is None
    storage.Restart(path, "one").save(dataset, force=True)
    xr.testing.assert_equal(storage.Restart(path, "one").load(), dataset())
    assert storage.Restart(path, "other").load() is None
    path.write_bytes(path.read_bytes()[:500])
    assert storage.Restart(path, "one").load() is None


@pytest.mark.parametrize(
    ("interval", "read_only", "written"), [(0, False, True), (1e9, False, False), (0, True, False)]
)
def test_a_restart_file_is_written_when_due_and_by_one_rank(tmp_path, monkeypatch, interval, read_only, written):
    monkeypatch.setattr(storage.Restart, "INTERVAL", interval)
    storage.Restart(tmp_path / "restart.nc", "key", read_only=read_only).save(dataset)
    assert (tmp_path / "restart.nc").exists() == written


@given(st.permutations([2, 10, 500]), st.permutations(["lifted", "full"]))
def test_stacked_cases_keep_their_labels_and_pad_what_they_lack(sectors, methods):
    def verdict(method, size):
        spectrum = {"eigenvalue": ("feature", np.ones(min(size, 3))), "advice": "wait"} if method == "lifted" else {}
        return xr.Dataset({"status": f"{method} {size}", **spectrum})

    verdicts = [verdict(method, size) for method in methods for size in sectors]
    stacked = stack(verdicts, {"approximation": methods, "sectors": sectors})
    assert stacked["status"].values.tolist() == [[f"{method} {size}" for size in sectors] for method in methods]
    assert stacked["sectors"].values.tolist() == sectors
    np.testing.assert_array_equal(stacked["eigenvalue"].loc["lifted", 2], [1, 1, np.nan])
    assert stacked["advice"].loc["full", 2] == ""
