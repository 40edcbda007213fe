"""The figures of named sectors, from datasets whose answer is known."""

from types import SimpleNamespace

import numpy as np
import xarray as xr

from asvfi.report import network
from asvfi.report.canvas import style

LABELS = np.array(["Oil", "$\\frac{$", "_Steel", "Rest"])


def bars(panel):
    return {tick.get_text(): bar.get_width() for tick, bar in zip(panel.get_yticklabels(), panel.patches, strict=True)}


def test_sectors_are_ranked_by_their_weight_under_their_own_names():
    weight = (("direction", "own_state", "sector"), [[[1.0, -4.0, 2.0, 0.0]]])
    case = SimpleNamespace(errors=xr.Dataset({"feature_weight": weight}, {"own_state": ["k"]}), index=0, label="case")
    with style():
        plate = network.weights(case, LABELS, ["k"])
        assert plate.files(50)
    assert list(bars(plate.figure.axes[0]).items()) == [(LABELS[1], 1), ("_Steel", -0.5), ("Oil", -0.25), ("Rest", 0)]


def test_the_spread_shows_the_peaks_of_the_other_sectors_in_a_variable_that_differs_between_them():
    over, response = ("shock", "horizon", "sector"), np.array([[[9.0, 1, -1, 0], [5, 2, -3, 0.5]]])
    variables = {"gdp_response": np.ones((1, 2, 4)), "y_response": response, "k_response": 0 * response}
    simulation = xr.Dataset({name: (over, values) for name, values in variables.items()}, {"shock": ["e"]})
    model = {"shocks": ["e"], "quantities": ["gdp", "y"], "controls": [], "states": ["k"]}
    with style():
        (plate,) = network.spread(SimpleNamespace(index=0, label="case"), LABELS, model, simulation)
        assert plate.files(50)
    assert "Oil spreads to y" in plate.title
    assert list(bars(plate.figure.axes[2]).items()) == [("_Steel", -3), (LABELS[1], 2), ("Rest", 0.5)]
    assert [text.get_text() for text in plate.figure.legends[0].texts] == ["Oil", "_Steel", LABELS[1], "Rest"]
