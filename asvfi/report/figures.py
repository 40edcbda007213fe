"""Which figures a run gets. They come in two groups, which are drawn side by side as two jobs."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from asvfi import storage
from asvfi.report import CAPTIONS, model_diagnostics, model_periods, model_results, network, study_figures, study_maps
from asvfi.report.canvas import Plate, style
from asvfi.report.cases import drawn_cases
from asvfi.report.scaling import scaling


def of_model(group: str, folder: Path, errors: xr.Dataset, names: list[str], effects: bool) -> Iterator[Plate]:
    """`names` are the cases to draw, and `effects` says whether each has an effects.nc."""
    cases = drawn_cases(folder, errors, names)
    if group == "diagnostics":
        yield model_diagnostics.convergence(cases, json.loads(errors.attrs["config"])["solver"]["rounds"])
        if featured := [case for case in cases if case.errors.sizes.get("direction")]:
            yield model_diagnostics.subspace(featured)
        return
    yield scaling(errors)
    if dated := [case for case in cases if "period_residual" in case.errors]:
        yield model_periods.periods(dated)
    if solved := [case for case in cases if case.solved]:
        yield from model_results.slices(solved)
        yield model_results.paths(solved)
    yield from network.plates(cases, bool(json.loads(errors.attrs["config"])["simulation"]))
    for case in solved:
        if effects and "effect" in (found := storage.read(case.folder / "effects.nc")):
            yield from model_results.effects(case, found)


def of_study(group: str, study: xr.Dataset, outputs: list[str]) -> Iterator[Plate]:
    """Files are named by the output's position, since its name may be any text."""
    numbered = study.assign_coords(number=("output", np.arange(1, study.sizes["output"] + 1)))
    for output in outputs:
        result = numbered.sel(output=output)
        mapped = "grid_y" in result and bool(result["grid_y"].notnull().any())
        if group == "diagnostics":
            yield study_figures.subspace(result)
            yield study_figures.fit(result)
            if result["comparison_nrmsd"].notnull().any():
                yield study_figures.comparison(result)
            if mapped:
                yield study_maps.error_maps(result)
            continue
        yield study_figures.sensitivity(result)
        if mapped:
            yield study_maps.contours(result)
            yield study_maps.surfaces(result)


def render(plates: Iterable[Plate], dpi: int, truetype: bool) -> dict[str, bytes]:
    """By file name: the list of the figures, from which the page is made, and each as PNG and PDF."""
    captions = []
    files: dict[str, bytes] = {}
    with style(truetype):
        for plate in plates:
            files |= plate.files(dpi)
            inches = float(plate.figure.get_figwidth())
            captions.append({"name": plate.name, "title": plate.title, "caption": plate.caption, "inches": inches})
    return {CAPTIONS: json.dumps(captions, indent=1).encode()} | files
