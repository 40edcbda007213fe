"""The figure over the periods of a horizon."""

import numpy as np
import xarray as xr

from asvfi import storage
from asvfi.report.cases import Drawn
from asvfi.report.model_periods import periods


def test_the_figure_draws_each_measured_periods_worst_control_and_the_mean_path(tmp_path):
    errors = {
        "period_policy_error": (("period", "control"), [[1e-5, 1e-4], [np.nan, np.nan], [1e-6, 1e-7]]),
        "period_residual": ("period", [1e-6, 1e-6, 0.0]),
        "path_mean": (("series", "path", "period"), [[[1.0, 2.0, 3.0], [1.0, 4.0, 7.0]]]),
    }
    storage.write(xr.Dataset(errors, {"series": ["capital"]}), tmp_path / "errors.nc")
    verdict = xr.Dataset({"status": "solved", "sectors": 1, "approximation": "lifted", "limit": 1e-3})
    first, second = periods([Drawn(tmp_path, 0, verdict)]).figure.axes[:2]
    assert np.allclose(first.lines[0].get_xydata(), [[0, -4], [2, -6]])
    assert second.get_ylabel() == "capital" and np.allclose(second.lines[0].get_ydata(), [1, 3, 5])
