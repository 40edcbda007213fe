"""The cases of a model run as the figures see them: which are drawn, under what label, and from which files."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from asvfi import storage
from asvfi.report.canvas import Key, pen, short
from asvfi.report.summary import case_table


@dataclass(frozen=True)
class Drawn:
    """One case. `verdict` is its part of the run's errors.nc, and `index` picks its colour and marker."""

    folder: Path
    index: int
    verdict: xr.Dataset

    @property
    def solved(self) -> bool:
        return bool(self.verdict["status"].item() == "solved")

    @property
    def label(self) -> str:
        sectors = self.verdict["sectors"].item()
        label = f"{self.verdict['approximation'].item()}, {sectors} sector{'s' * (sectors > 1)}"
        if "scenario" in self.verdict.coords:
            label += f", {short(self.verdict['scenario'].item(), 16)}, seed {self.verdict['seed'].item()}"
        return label if self.solved else f"{label}: {self.verdict['status'].item().upper()}"

    @property
    def pen(self) -> dict[str, Any]:
        """Hollow markers mark a case that is not solved."""
        return pen(self.index) | ({} if self.solved else {"markerfacecolor": "white"})

    def curve(self, points: ArrayLike) -> dict[str, Any]:
        """For a line of many points. Markers are staggered, so that cases that coincide all show."""
        stride = math.ceil(np.size(points) / 18)
        return self.pen | {"markevery": (stride * (0, 2, 4, 1, 3, 5)[self.index], stride * 6)}

    @cached_property
    def errors(self) -> xr.Dataset:
        return storage.read(self.folder / "errors.nc")

    def changes(self, rounds: int) -> list[np.ndarray]:
        """The change at each sweep of each planned round, and of the round of refinement that was kept."""
        found = {}
        for path in [*(f"round{round}/candidate.nc" for round in range(rounds)), "candidate.nc"]:
            # A user may delete the rounds, and a stage that had nothing to do repeats the round before it.
            if (self.folder / path).exists() and "sweep_change" in (candidate := storage.read(self.folder / path)):
                found[candidate.attrs["round"]] = candidate["sweep_change"].values
        return list(found.values())


def drawn_cases(folder: Path, errors: xr.Dataset, names: list[str]) -> list[Drawn]:
    table = case_table(errors).rename(columns={"method": "approximation"})
    places = table.loc[names, list(errors["status"].dims)].to_dict("index")
    return [Drawn(folder / name, index, errors.sel(places[name])) for index, name in enumerate(names)]


def key(cases: list[Drawn]) -> Key:
    return [(case.label, case.pen) for case in cases]
