"""The figures themselves: nothing clipped or overlapping, and unsolved cases marked."""

from itertools import combinations, product

import numpy as np
import pytest
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from asvfi import storage
from asvfi.report import canvas, figures, model_results, summary, tables
from asvfi.report.cases import drawn_cases
from asvfi.report.scaling import scaling

GROUPS = "results", "diagnostics"

# Approximate simulations of dichromatic vision, on linear RGB.
VISION = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.fixture(autouse=True)
def styled():
    with canvas.style():
        yield


def legible_texts(plate):
    """Draw the figure, check each text that is drawn against the edges and the others, and return them all."""
    boxes, draw = [], Text.draw

    def record(self, renderer):
        draw(self, renderer)
        if self.get_visible() and self.get_text():
            boxes.append((self.get_text(), self.get_window_extent(renderer)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(plate.figure).draw()
    for text, box in boxes:
        assert all(plate.figure.bbox.contains(*corner) for corner in box.corners()), f"{plate.name}: {text} is clipped"
    for (one, first), (other, second) in combinations(boxes, 2):
        assert not first.padded(-0.5).overlaps(second.padded(-0.5)), f"{plate.name}: {one} overlaps {other}"
    return [text for text, _ in boxes]


def model_texts(folder, errors):
    names = list(summary.case_table(errors).index)
    plates = (plate for group in GROUPS for plate in figures.of_model(group, folder, errors, names, False))
    return {plate.name: legible_texts(plate) for plate in plates}


def test_only_solved_cases_have_a_policy_and_the_others_are_marked(model):
    errors = storage.read(model.results / "errors.nc")
    texts = model_texts(model.results, errors)
    assert f"linear, 3 sectors: {errors['status'].loc['linear', 3].item().upper()}" in texts["convergence"]
    assert "not solved" in texts["scaling"]
    for name in "slices_1", "paths":
        assert [text for text in texts[name] if "sectors" in text] == ["lifted, 2 sectors", "lifted, 3 sectors"]


@pytest.mark.slow
def test_a_case_that_failed_before_any_sweep_is_reported(failed, tmp_path):
    errors = storage.read(failed.results / "errors.nc")
    bare = errors[["status", "advice", "limit", "seconds", "ranks"]].assign(euler_mean=errors["euler_mean"] * np.nan)
    for name in "errors.nc", "round0/candidate.nc":
        storage.write(xr.Dataset(attrs={"outcome": "failed"}), tmp_path / "lifted/2" / name)
    assert set(model_texts(tmp_path, bare)) == {"scaling", "convergence"}
    assert tables.cells(summary.of_model(bare, set(), {}).summary.table)[0][3:8] == [""] * 5


@pytest.mark.slow
def test_a_study_is_legible_and_each_figure_bears_its_status(study):
    result = storage.read(study.results / "study.nc")
    for group in GROUPS:
        for plate in figures.of_study(group, result, study.outputs):
            texts = legible_texts(plate)
            assert "FAILED RUNS" in texts
            assert plate.name != "2_fit" or study.outputs[1] in texts


def test_two_thousand_cases_give_a_bounded_legible_report(model):
    sectors = np.unique(np.geomspace(1, 5000, 60).astype(int))[-50:]
    errors = storage.read(model.results / "errors.nc").isel(sectors=[0] * 50).assign_coords(sectors=sectors)
    errors = errors.expand_dims(scenario=["a", "b"], seed=range(10)).transpose("approximation", "sectors", ...)
    table = summary.case_table(errors)
    picked = summary.pick(dict(table["status"] == "solved"), 6)
    assert len(table) == 2000
    assert list(table.loc[picked, "status"] == "solved") == [True] * 3 + [False] * 3
    assert "5000" in legible_texts(scaling(errors))


@pytest.mark.parametrize(("good", "bad", "wanted"), [(1, 0, (1, 0)), (20, 1, (5, 1)), (1, 20, (1, 5)), (0, 7, (0, 6))])
def test_the_cases_drawn_include_the_few_that_differ(good, bad, wanted):
    fine = {str(place): place < good for place in range(good + bad)}
    picked = [fine[name] for name in summary.pick(fine, 6)]
    assert (picked.count(True), picked.count(False)) == wanted


def test_effects_of_uncertain_parameters(model):
    errors = storage.read(model.results / "errors.nc")
    grid = np.linspace([0.9, 1], [0.96, 3], 9).T
    by_input = {"sobol_first": [0.1, 0.8], "sobol_total": [0.2, 0.9], "mean_derivative": [-3.25, 0.5]}
    found = xr.Dataset(
        {name: ("input", values) for name, values in by_input.items()}
        | {
            "mean": 1.0,
            "variance": 4.0,
            "effect_grid": (("input", "step"), grid),
            "effect": (("input", "step"), -grid),
        },
        {"input": ["beta", "gamma"]},
        {"quantity": "sum(output)"},
    )
    curves, bars = model_results.effects(drawn_cases(model.results, errors, ["lifted/2"])[0], found)
    assert {"beta", "gamma", "sum(output)"} <= set(legible_texts(curves))
    np.testing.assert_array_equal(curves.figure.axes[1].lines[0].get_ydata(), -grid[1])
    assert [text for text in legible_texts(bars) if text in ("beta", "gamma")] == ["gamma", "beta"]
    assert [bar.get_width() for bar in bars.figure.axes[0].patches] == [0.8, 0.1, 0.9, 0.2]
    (listing,) = summary.of_model(errors, set(), {"lifted/2": found}).sensitivities
    assert tables.cells(listing.table)[0] == ["beta", "0.1000", "0.2000", "-3.25"]
    assert listing.words == "Mean 1, standard deviation 2."


def test_colours_stay_apart_under_colour_blindness():
    linear = np.array([to_rgb(colour) for colour in canvas.COLOURS]) ** 2.2
    for (name, matrix), (one, other) in product(VISION.items(), combinations(range(len(linear)), 2)):
        seen = np.clip(linear @ np.transpose(matrix), 0, 1) ** (1 / 2.2)
        assert np.linalg.norm(seen[one] - seen[other]) > 0.1, (name, one, other)
    assert len(set(canvas.MARKERS)) == len(canvas.COLOURS)
