"""Collecting a study into one dataset, with a status and a verdict in plain words for each output."""

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig

SURROGATES = {"asgp": "ASGP", "gp": "GP", "chaos": "polynomial chaos"}
SHOWN_FAILURES = 3


def collect(
    study: StudyConfig, runs: xr.Dataset, directions: xr.Dataset, measures: xr.Dataset, comparison: xr.Dataset
) -> xr.Dataset:
    """Everything that a report draws. `status` is "ok", "failed_runs", "not_converged" or "inaccurate"."""
    # The measures hold the held-out points and the validated dimension, which replace the earlier ones.
    parts = [part.drop_vars(list(measures.data_vars), errors="ignore") for part in (runs, directions)]
    dataset = xr.merge([*parts, measures, comparison], join="exact", compat="equals", combine_attrs="drop")
    judged = "chaos" if "chaos" in study.surrogates else study.surrogates[0]
    dataset.attrs = {
        "source": str(study.function or study.table),
        "judged_surrogate": judged,
        "held_out": measures.attrs["held_out"],
        "coordinates_of_weights": directions.attrs["coordinates_of_weights"],
    } | {key: runs.attrs[key] for key in ("distributions", "gradients", "training_runs", "attempted_points")}
    verdicts = [_judge(study, dataset.isel(output=k).sel(surrogate=judged)) for k in range(dataset.sizes["output"])]
    statuses, words = zip(*verdicts, strict=True)
    return dataset.assign(status=("output", list(statuses)), verdict=("output", list(words)))


def _judge(study: StudyConfig, result: xr.Dataset) -> tuple[str, str]:
    name, unexplained = SURROGATES[result.attrs["judged_surrogate"]], float(result["unexplained"])
    share = "under 0.001" if unexplained < 1e-5 else f"{100 * unexplained:.3g}"
    accuracy = f"The {name} misses {share}% of the held-out variance (nrmsd {float(result['nrmsd']):.2g})."
    failures, attempted = result.sizes["failure"], result.attrs["attempted_points"]
    failed = f"{failures} of {attempted} points failed; the others are kept and used. {_failures(result)}"
    if failures > study.max_failures * attempted:
        return "failed_runs", (
            f"{failed} Results are extrapolated where runs fail. Narrow the inputs, repair the source, "
            "or raise study.max_failures to accept this."
        )
    if "adaptive_error" in result:
        reached, tolerance = float(result["adaptive_error"].dropna("round")[-1]), float(result["adaptive_tolerance"])
        if reached > tolerance:
            return "not_converged", (
                f"The chaos used its {study.chaos.max_runs} runs at an estimated nrmsd of {reached:.2g}, above "
                f"{tolerance:g}. Raise study.chaos.max_runs, or set study.chaos.multi_element if the function jumps."
            )
    if not unexplained <= study.max_unexplained:
        advice = "Add samples, or set study.chaos.multi_element if the function jumps."
        if result.attrs["gradients"] in ("forward", "central"):
            advice += " If it is noisy, use a larger study.step or `gradients: local_linear`."
        elif result.attrs["gradients"] == "supplied" and not study.is_built_in:
            advice += " Check that the gradients are for each unit of the inputs, and in their order."
        return (
            "inaccurate",
            f"{accuracy} That is above the limit of {study.max_unexplained:.0%}: do not rely on it. {advice}",
        )
    if not np.any(result["weight"]):
        summary = "The output is constant, so it has no active direction."
    else:
        summary = (
            f"The output varies along {int(result['dimension'])} of {result.sizes['input']} directions. {accuracy}"
        )
    return "ok", f"{summary} {failed}" if failures else summary


def _failures(result: xr.Dataset) -> str:
    names = result["input"].to_numpy()
    shown = result.isel(failure=slice(SHOWN_FAILURES))
    lines = []
    for point, message in zip(shown["failure_x"].to_numpy(), shown["failure_message"].to_numpy(), strict=True):
        where = ", ".join(f"{name}={value:.6g}" for name, value in zip(names[:8], point, strict=False))
        lines.append(f"At {where}{', ...' if len(names) > 8 else ''}: {message}.")
    return " ".join(lines)
