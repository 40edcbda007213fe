"""Running a study's function across ranks, with finite differences, and without ever repeating a finished run."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.parallel import World
from asvfi.storage import Restart
from asvfi.study import sources
from asvfi.study.functions import BUILT_IN
from asvfi.study.host import Setup
from asvfi.study.simulator import Simulator
from asvfi.surrogates import gradients, noise
from asvfi.surrogates.inputs import Inputs


class Runs(NamedTuple):
    """What came of some points. A failed one has a message, and the input of the run that failed as its point."""

    points: np.ndarray
    """(n, inputs)"""
    values: np.ndarray
    """(n, outputs)"""
    gradients: np.ndarray
    """(n, outputs, inputs); zero where none were asked for"""
    messages: np.ndarray
    """(n,) text, empty where all went well"""

    def take(self, rows: np.ndarray) -> Runs:
        return Runs(*(array[rows] for array in self))


class RunFailedError(Exception):
    def __init__(self, point: np.ndarray, message: str) -> None:
        super().__init__(message)
        self.point = point


class Journal:
    """Finished runs by a hash of their point, in one restart file a rank. Every rank reads them all."""

    def __init__(self, folder: Path, key: str, rank: int) -> None:
        self.folder = folder.resolve()
        # The key is in the name too, so that undoing an edit of the function finds its runs again.
        self._restart = Restart(folder / f"{key}-{rank}.nc", key)
        self._key = key
        self._own: dict[int, np.ndarray] = {}
        self._others: dict[int, np.ndarray] = {}
        for path in sorted(folder.glob(f"{key}-*.nc")):
            if (saved := Restart(path, key).load()) is not None:
                runs = self._own if path == self._restart.path else self._others
                runs.update(zip(saved["point_hash"].to_numpy().tolist(), saved["result"].to_numpy(), strict=True))
        self._saved_at, self._save_took, self._unsaved = time.monotonic(), 0.01, False

    @staticmethod
    def _hash(point: np.ndarray) -> int:
        return int.from_bytes(hashlib.blake2b(point.tobytes(), digest_size=8).digest(), signed=True)

    def files_of(self, point: np.ndarray) -> Path:
        """Where the files that a run wrote are kept."""
        return self.folder.with_suffix(".files") / f"{self._key[:8]}-{self._hash(point) % 2**64:016x}"

    def get(self, point: np.ndarray) -> np.ndarray | None:
        key = self._hash(point)
        return self._own.get(key, self._others.get(key))

    def add(self, point: np.ndarray, result: np.ndarray) -> None:
        """Record a run. It is on disk at once, unless runs are so quick that writing would take longer than they."""
        self._own[self._hash(point)], self._unsaved = result, True
        if time.monotonic() - self._saved_at > min(5 * self._save_took, max(1.0, self._save_took)):
            self.save()

    def save(self) -> None:
        if self._unsaved:
            started = time.monotonic()
            results = np.array(list(self._own.values()))
            dataset = xr.Dataset({"point_hash": ("run", list(self._own)), "result": (("run", "number"), results)})
            self._restart.save(lambda: dataset, force=True)
            self._saved_at, self._unsaved = time.monotonic(), False
            self._save_took = self._saved_at - started


class Runner:
    """A study's function. `calls` counts this rank's runs, whether made now or found in the journal."""

    def __init__(
        self, study: StudyConfig, inputs: Inputs, world: World, journal: Journal, progress: Callable[[str], None]
    ) -> None:
        self.method = sources.gradient_method(study, study.sample_count)
        self.calls, self._progress, self._shown_at = 0, progress, time.monotonic()
        self._study, self._inputs, self._world, self._journal = study, inputs, world, journal
        self._shape = (len(study.output_names), len(inputs))
        self._simulator = None
        if study.file is not None:
            journal.folder.mkdir(parents=True, exist_ok=True)
            name, supplied = str(study.function).rpartition(":")[2], self.method == "supplied"
            setup = Setup(study.file, name, study.output_names, len(inputs), supplied, journal.folder)
            self._simulator = Simulator(setup, study.time_limit)
        self.step = noise.Step(study.step or 0.0, np.zeros(self._shape[0]))

    def close(self) -> None:
        if self._simulator is not None:
            self._simulator.close()

    def choose_step(self) -> None:
        """Measure the function's noise, if finite differences need a step. All ranks call this."""
        if self.method in gradients.STEPS and self._study.step is None:

            def evaluate(points: np.ndarray) -> np.ndarray:
                runs = self.run(points, with_gradients=False)
                return np.where((runs.messages == "")[:, None], runs.values, np.nan)

            self.step = noise.choose_step(evaluate, self._inputs, self.method)

    def run(self, points: np.ndarray, with_gradients: bool) -> Runs:
        """Values, and gradients by `method`, at `points` (n, inputs). All ranks call this with the same points."""
        mine = points[self._world.share(len(points))].copy()
        values, slopes = np.zeros((len(mine), self._shape[0])), np.zeros((len(mine), *self._shape))
        messages = [""] * len(mine)
        differenced = with_gradients and self.method in gradients.STEPS
        if differenced:
            steps = self.step.size * self._inputs.stretch(mine)
        try:
            for row, point in enumerate(mine):
                if time.monotonic() - self._shown_at > 0.5:
                    self._progress(f"point {row * self._world.size} of {len(points)}")
                    self._shown_at = time.monotonic()
                try:
                    result = self._results(point[None])[0]
                    values[row] = result[:, 0]
                    if differenced:
                        slopes[row] = gradients.finite_differences(
                            self._values, point, values[row], steps[row], self._inputs.bounds, self.method
                        )
                    elif with_gradients and self.method == "supplied":
                        slopes[row] = result[:, 1:]
                except RunFailedError as failure:
                    mine[row], messages[row] = failure.point, str(failure)
        finally:
            self._journal.save()
        return Runs(*map(self._world.concatenate, (mine, values, slopes, np.array(messages, dtype=object))))

    def _values(self, points: np.ndarray) -> np.ndarray:
        return self._results(points)[:, :, 0]

    def _results(self, points: np.ndarray) -> np.ndarray:
        """(n, outputs, 1 + inputs) if the function supplies gradients, else (n, outputs, 1)."""
        self.calls += len(points)
        if self._simulator is not None:
            return np.array([self._result(point) for point in points])
        with np.errstate(all="ignore"):
            results = np.column_stack(BUILT_IN[str(self._study.function)].evaluate(points))[:, None]
        if not np.isfinite(results).all():
            raise RunFailedError(points[0], "gave NaN or infinity")
        return results

    def _result(self, point: np.ndarray) -> np.ndarray:
        assert self._simulator is not None
        if (known := self._journal.get(point)) is not None:
            return known.reshape(self._shape[0], -1)
        result = self._simulator.run(point, self._journal.files_of(point) if self._study.keep_files else None)
        if isinstance(result, str) or not np.isfinite(result).all():
            raise RunFailedError(point, result if isinstance(result, str) else "gave NaN or infinity")
        self._journal.add(point, result.ravel())
        return result
