"""Collecting a study into one dataset, with a status and a verdict in plain words for each output."""

import json

import numpy as np
import xarray as xr

from asvfi.config.study import StudyConfig

SURROGATES = {"asgp": "ASGP", "gp": "GP", "chaos": "polynomial chaos", "auto": "best surrogate"}
SHOWN_FAILURES = 3
MEAN_ERRORS = 6.0
VARIANCE_RATIO = 25.0
"""Moments disagree with the samples' own beyond these standard errors of the mean, or this ratio of variances."""


def collect(
    study: StudyConfig, runs: xr.Dataset, directions: xr.Dataset, measures: xr.Dataset, comparison: xr.Dataset
) -> xr.Dataset:
    """Everything that a report draws. `status` is "ok", "failed_runs", "not_converged" or "inaccurate"."""
    # The measures hold the held-out points and the validated dimension, which replace the earlier ones.
    prefixes = tuple(member["prefix"] for member in json.loads(directions.attrs["members"]))
    directions = directions.drop_vars([name for name in directions if str(name).startswith((*prefixes, "auto_"))])
    parts = [part.drop_vars(list(measures.data_vars), errors="ignore") for part in (runs, directions)]
    dataset = xr.merge([*parts, measures, comparison], join="exact", compat="equals", combine_attrs="drop")
    judged = measures.attrs["judged_surrogate"]
    dataset.attrs = {
        "source": str(study.function or study.table),
        "judged_surrogate": judged,
        "held_out": measures.attrs["held_out"],
        "coordinates_of_weights": directions.attrs["coordinates_of_weights"],
    } | {key: runs.attrs[key] for key in ("distributions", "gradients", "training_runs", "attempted_points")}
    own = dataset.sel(surrogate=judged)
    verdicts = [_judge(study, own.isel(output=k)) for k in range(dataset.sizes["output"])]
    statuses, words = zip(*verdicts, strict=True)
    return dataset.assign(status=("output", list(statuses)), verdict=("output", list(words)))


def _judge(study: StudyConfig, result: xr.Dataset) -> tuple[str, str]:
    name, unexplained = SURROGATES[result.attrs["judged_surrogate"]], float(result["unexplained"])
    name = f"{name} ({result['choice'].item()})" if name == SURROGATES["auto"] and not study.by_components else name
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
    if len(coarse := result["input"].to_numpy()[result["unresolved"].to_numpy()]) and np.any(result["weight"]):
        return "inaccurate", (
            f"The table has at most three levels of {', '.join(coarse[:8])}, so nothing shows what the output does "
            "between them. Add levels or, if there are no others, declare `{distribution: discrete, values: [...]}`."
        )
    if not unexplained <= study.max_unexplained:
        advice = "Add samples, or set study.chaos.multi_element if the function jumps."
        if result.attrs["gradients"] in ("forward", "central"):
            advice += " If it is noisy, use `gradients: surrogate`, on more samples."
        elif result.attrs["gradients"] == "supplied" and not study.is_built_in:
            advice += " Check that the gradients are for each unit of the inputs, and in their order."
        return (
            "inaccurate",
            f"{accuracy} That is above the limit of {study.max_unexplained:.0%}: do not rely on it. {advice}",
        )
    if disagreement := _disagreement(result, is_random=study.table is None and not failures):
        return "inaccurate", f"{disagreement} It rests on tails where there are no samples: do not rely on it."
    if not np.any(result["weight"]):
        summary = "The output is constant, so it has no active direction."
    elif result.attrs["gradients"] == "global_linear":
        summary = f"One plane gives one direction, and cannot show others. {accuracy}"
    else:
        summary = (
            f"The output varies along {int(result['dimension'])} of {result.sizes['input']} directions. {accuracy}"
        )
    if "shapley" in result:
        summary += " The inputs are dependent, so Shapley effects take the place of Sobol indices."
    return "ok", f"{summary} {failed}" if failures else summary


def _disagreement(result: xr.Dataset, is_random: bool) -> str:
    """How the moments differ from those of the held-out values, which are a sample of the output if `is_random`."""
    values, mean, variance = result["test_y"].to_numpy(), float(result["mean"]), float(result["variance"])
    rounding = 1e-9 * np.abs(values).max()
    if not variance <= VARIANCE_RATIO * values.var() + rounding**2:
        return f"The surrogate's variance is {variance:.3g}, but the samples' is {values.var():.3g}."
    error = np.sqrt(max(variance, values.var()) / len(values) + float(result["mean_error"]) ** 2)
    if is_random and not abs(mean - values.mean()) <= MEAN_ERRORS * error + rounding:
        return f"The surrogate's mean is {mean:.6g}, but the samples' is {values.mean():.6g}."
    return ""


def _failures(result: xr.Dataset) -> str:
    names = result["input"].to_numpy()
    shown = result.isel(failure=slice(SHOWN_FAILURES))
    lines = []
    for point, message in zip(shown["failure_x"].to_numpy(), shown["failure_message"].to_numpy(), strict=True):
        where = ", ".join(f"{name}={value:.6g}" for name, value in zip(names[:8], point, strict=False))
        lines.append(f"At {where}{', ...' if len(names) > 8 else ''}: {message}.")
    return " ".join(lines)
