"""A study's design, and its runs: the two datasets that all later steps read."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig
from asvfi.errors import InputError
from asvfi.parallel import World
from asvfi.study import sources
from asvfi.study.datasets import grid_points, inputs_of
from asvfi.study.runner import Journal, Runner, Runs
from asvfi.surrogates import gradients
from asvfi.surrogates.checks import FEWEST_SAMPLES, Samples
from asvfi.surrogates.inputs import Inputs
lazy from asvfi.study.fitting import chaos_estimator
lazy from asvfi.surrogates.adaptive import ToleranceError


def design(study: StudyConfig, seed: int) -> xr.Dataset:
    """The points to run: `x`, `test_x` and the axes `grid_axis`. Of a table, `x` and its other columns."""
    table = None if study.table is None else sources.load_table(study)
    declared = sources.distributions(study, table)
    inputs = sources.random_inputs(study, declared)
    variables: dict[str, Any]
    if table is None:
        side = study.grid if study.grid is not None else 41 if study.is_built_in else 12
        side = 0 if inputs.discrete.any() else side
        tail = np.where(np.isfinite(inputs.bounds), 1e-9, 1e-3)
        ends = inputs.standard(inputs.quantiles(np.array([tail[0], 1 - tail[1]])))
        variables = {
            "x": (("sample", "input"), inputs.sample(study.design, study.sample_count, seed)),
            "test_x": (("test", "input"), inputs.sample("random", study.test_count, [seed, 2])),
            "grid_axis": (
                ("grid", "input"),
                inputs.physical(np.linspace(ends[0], ends[1], side if len(inputs) == 2 else 0)),
            ),
        }
    else:
        variables = {
            "x": (("sample", "input"), table.values[:, : len(inputs)]),
            "results": (("sample", "column"), table.values[:, len(inputs) :]),
            "place": ("sample", table.places),
        }
    coords = {"input": list(declared), "output": study.output_names}
    if inputs.correlation is not None:
        variables["correlation"] = (("input", "other_input"), inputs.correlation)
    return xr.Dataset(variables, coords, attrs={"distributions": json.dumps(inputs.describe())})


def run(
    study: StudyConfig, seed: int, planned: xr.Dataset, world: World, journal: Journal, progress: Callable[[str], None]
) -> xr.Dataset:
    """Values and gradients at the `planned` points. Failed runs are set apart, with their inputs and messages."""
    dataset = xr.Dataset(coords=planned.coords, attrs={"distributions": planned.attrs["distributions"]})
    dataset.update({name: planned[name] for name in ["correlation"] if name in planned})
    if study.table is not None:
        batches, calls = [_table_runs(planned)], planned.sizes["sample"]
    else:
        with closing(Runner(study, inputs_of(planned), world, journal, progress)) as runner:
            batches, calls = _function_runs(study, seed, planned, runner, world, dataset)

    train = batches[0]
    finished = train.take(train.messages == "")
    method = sources.gradient_method(study, len(finished.points))
    dataset["x"], dataset["y"] = (("sample", "input"), finished.points), (("sample", "output"), finished.values)
    if method in sources.MEASURED:
        dataset["gradient"] = (("sample", "output", "input"), finished.gradients)
    attempted = _joined(batches)
    failed = attempted.take(attempted.messages != "")
    dataset["failure_x"] = (("failure", "input"), failed.points)
    dataset["failure_message"] = ("failure", failed.messages.astype(str))
    return dataset.assign_attrs(gradients=method, training_runs=calls, attempted_points=len(attempted.points))


def _function_runs(
    study: StudyConfig, seed: int, planned: xr.Dataset, runner: Runner, world: World, dataset: xr.Dataset
) -> tuple[list[Runs], int]:
    """The training and the test runs, and the calls that training took. All but its samples go into `dataset`."""
    runner.choose_step()
    if runner.step.size:
        dataset["step"], dataset["noise"] = runner.step.size, ("output", runner.step.noise)
    if study.chaos.adaptive:
        train, history = _adapt(study, seed, inputs_of(planned), runner, world)
        dataset.update(history)
    else:
        train = runner.run(planned["x"].to_numpy(), with_gradients=True)
    calls = int(world.sum(runner.calls))
    _require_enough(train)
    test = runner.run(planned["test_x"].to_numpy(), with_gradients=False)
    if study.test_count:
        _require_enough(test)
        dataset["test_x"] = (("test", "input"), test.points[test.messages == ""])
        dataset["test_y"] = (("test", "output"), test.values[test.messages == ""])
    if side := planned.sizes["grid"]:
        # A grid serves only to be drawn, so a run that fails there is a gap in the picture and no more.
        grid = runner.run(grid_points(planned), with_gradients=False)
        heights = np.where((grid.messages == "")[:, None], grid.values, np.nan)
        dataset["grid_axis"] = planned["grid_axis"]
        dataset["grid_y"] = (("output", "grid_first", "grid_second"), heights.T.reshape(-1, side, side))
    return [train, test], calls


def _require_enough(runs: Runs) -> None:
    failed = runs.take(runs.messages != "")
    if len(runs.points) - len(failed.points) < FEWEST_SAMPLES:
        raise InputError(
            f"the function failed at {len(failed.points)} of {len(runs.points)} points. "
            f"At {failed.points[0].tolist()}: {failed.messages[0]}"
        )


def _joined(batches: list[Runs]) -> Runs:
    return Runs(*map(np.concatenate, zip(*batches, strict=True)))


def _table_runs(planned: xr.Dataset) -> Runs:
    points, results, outputs = planned["x"].to_numpy(), planned["results"].to_numpy(), planned.sizes["output"]
    complete = np.isfinite(results).all(axis=1)
    places = planned["place"].to_numpy()
    messages = ["" if whole else f"{place} lacks a result" for whole, place in zip(complete, places, strict=True)]
    slopes = results[:, outputs:].reshape(len(points), outputs, -1)
    return Runs(points, results[:, :outputs], slopes, np.array(messages, dtype=object))


def _adapt(study: StudyConfig, seed: int, inputs: Inputs, runner: Runner, world: World) -> tuple[Runs, xr.Dataset]:
    """The runs that an adaptive chaos asks for, for all outputs, and each output's progress.

    Rank 0 decides and the others serve it, so that rounding cannot send ranks down different paths.
    """
    batches: list[Runs] = []
    with_gradients = runner.method in sources.MEASURED
    progress, spent = [], int(world.sum(runner.calls))
    if world.rank:
        while (points := world.broadcast(None)) is not None:
            batches.append(runner.run(points, with_gradients))
    else:
        for output in range(len(study.output_names)):

            def run_points(points: np.ndarray, output: int = output) -> Samples:
                batches.append(runner.run(world.broadcast(points), with_gradients))
                _require_enough(_joined(batches))
                done = batches[-1].take(batches[-1].messages == "")
                return Samples(
                    done.points, done.values[:, output], done.gradients[:, output] if with_gradients else None
                )

            chaos = chaos_estimator(study, inputs, study.dimension).set_params(random_state=seed)
            with suppress(ToleranceError):  # the verdict compares the last error with the tolerance
                chaos.fit_runs(run_points, gradients.runs_per_sample(runner.method, len(inputs)), with_gradients, spent)
            history = {
                "adaptive_runs": ("round", chaos.history_[:, 0]),
                "adaptive_error": ("round", chaos.history_[:, 1]),
            }
            rounds = {"round": np.arange(len(chaos.history_))}
            progress.append(xr.Dataset(history, rounds).assign(adaptive_tolerance=chaos.tolerance))
        world.broadcast(None)
    joined = _joined(batches)
    first = np.sort(np.unique(joined.points, axis=0, return_index=True)[1])
    return joined.take(first), world.broadcast(
        xr.concat(progress, "output", join="outer") if progress else xr.Dataset()
    )
