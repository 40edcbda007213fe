"""A run in words and numbers: the verdicts with which the page opens, and its tables."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

_CASE_COLUMNS = (
    "status",
    "policy_error",
    "policy_error_max",
    "euler_mean",
    "euler_p999",
    "euler_max",
    "path_euler_mean",
    "bellman_mean",
    "dimension",
    "sweeps",
    "ranks",
    "seconds",
)
_OUTPUT_COLUMNS = ("status", "surrogate_dimension", "rmse", "nrmsd", "coverage", "fit_seconds")
_INPUT_COLUMNS = ("activity_score", "sobol_first", "sobol_total", "shapley", "mean_derivative")
_PARAMETER_COLUMNS = ("estimate", "standard_error", "simulation_error", "low", "high")
_TARGET_COLUMNS = ("target_value", "target_error", "model_value", "model_error")
_LISTED_INPUTS = 20


@dataclass(frozen=True)
class Verdict:
    """`tone` is "good", "bad", or "aside" for an unsolved case that does not fail the run."""

    name: str
    tone: str
    status: str
    words: str


@dataclass(frozen=True)
class Listing:
    title: str
    words: str
    table: pd.DataFrame


@dataclass(frozen=True)
class Calibrated:
    verdict: Verdict
    listings: list[Listing]


@dataclass(frozen=True)
class Account:
    headline: str
    verdicts: list[Verdict]
    summary: Listing
    sensitivities: list[Listing]
    calibrations: tuple[Calibrated, ...] = ()


def _frame(dataset: xr.Dataset, names: tuple[str, ...], dimensions: list[str]) -> pd.DataFrame:
    """A row for each point of `dimensions`. A variable that the dataset lacks is a column of NaN."""
    table = dataset[[name for name in names if name in dataset]].reset_coords(drop=True).to_dataframe(dimensions)
    return table.reindex(columns=names).reset_index()


def case_table(errors: xr.Dataset) -> pd.DataFrame:
    """A row for each case of a run's errors.nc, indexed by the case's folder."""
    dimensions = [str(name) for name in errors["status"].dims]
    totals = errors.assign(seconds=errors["seconds"].sum("stage"), ranks=errors["ranks"].max("stage"))
    table = _frame(totals, _CASE_COLUMNS, dimensions).astype(dict.fromkeys(["dimension", "sweeps", "ranks"], "Int64"))
    folders = ["/".join(map(str, place)) for place in table[dimensions].to_numpy()]
    return table.set_axis(folders).rename(columns={"approximation": "method"})


def pick(fine: Mapping[str, bool], most: int) -> list[str]:
    """At most `most` of the names, spread evenly. Half the places are kept for those that are not fine."""
    good, bad = ([name for name in fine if fine[name] == wanted] for wanted in (True, False))
    bad_count = min(len(bad), max(most // 2, most - len(good)))
    chosen = {
        names[place]
        for names, count in ((bad, bad_count), (good, min(len(good), most - bad_count)))
        for place in np.linspace(len(names) - 1, 0, count).round().astype(int)
    }
    return [name for name in fine if name in chosen]


def _headline(verdicts: list[Verdict], noun: str, good: str) -> str:
    tones, total = Counter(verdict.tone for verdict in verdicts), len(verdicts)
    if total == 1:
        return f"The {noun} is {'not ' * tones['bad']}{good}."
    if tones["good"] in (0, total):
        return f"All {total} {noun}s are {good}." if tones["good"] else f"None of the {total} {noun}s is {good}."
    if tones["bad"]:
        return f"Only {tones['good']} of {total} {noun}s {'is' if tones['good'] == 1 else 'are'} {good}."
    return f"Every {noun} is {good}, except {tones['aside']} run for comparison."


def _sensitivity(name: str, result: xr.Dataset, remark: str = "") -> Listing:
    table = _frame(result, _INPUT_COLUMNS, ["input"]).dropna(axis="columns", how="all")
    words = remark
    if "mean" in result:
        words += f" Mean {result['mean'].item():.6g}, standard deviation {abs(result['variance'].item()) ** 0.5:.4g}."
    if "held_out_error" in result:
        words += f" The chaos misses held-out points by {result['held_out_error'].item():.2g} (root mean square)."
    if len(table) > _LISTED_INPUTS:
        words += f" The {_LISTED_INPUTS} most influential of {len(table)} inputs are listed."
        table = table.nlargest(_LISTED_INPUTS, "shapley" if "shapley" in table else "sobol_total")
    return Listing(name, words.strip(), table)


def _calibrated(name: str, found: xr.Dataset) -> Calibrated:
    """A parameter that is not identified has no estimate."""
    status, shown = found["status"].item(), found.assign(estimate=found["estimate"].where(found["identified"]))
    words = found["advice"].item() or "A solve at these values meets every target."
    listings = [
        Listing(
            "Parameters",
            "Standard errors come from those of the targets.",
            _frame(shown, _PARAMETER_COLUMNS, ["parameter"]),
        ),
        Listing("Targets", "The model's moments at the estimate.", _frame(shown, _TARGET_COLUMNS, ["target"])),
    ]
    return Calibrated(Verdict(name, "good" if found.attrs["accepted"] else "bad", status, words), listings)


def with_calibrations(account: Account, found: Mapping[str, xr.Dataset]) -> Account:
    """`found` holds each case's calibration.nc. One that failed goes into the headline."""
    calibrations = tuple(_calibrated(name, one) for name, one in found.items() if "estimate" in one)
    failed = [one.verdict for one in calibrations if one.verdict.tone == "bad"]
    more = f" The calibration of {failed[0].name} is {failed[0].status}." if failed else ""
    return replace(account, headline=account.headline + more, calibrations=calibrations)


def of_model(errors: xr.Dataset, comparisons: set[str], effects: Mapping[str, xr.Dataset]) -> Account:
    """`comparisons` are the cases that cannot fail the run, and `effects` the effects.nc of the cases drawn."""
    table = case_table(errors)
    verdicts = []
    for case, advice, limit in zip(
        table.itertuples(), errors["advice"].values.flat, errors["limit"].values.flat, strict=True
    ):
        if case.status == "solved":
            policy = (
                f"Its least accurate control is off by an estimated {case.policy_error:.1e} on average, and "
                f"{case.policy_error_max:.1e} at most. "
            ) * bool(np.isfinite(case.policy_error))
            tone, words = (
                "good",
                (
                    f"It converged in {case.sweeps} sweeps. {policy}"
                    "At states it was not trained on, the mean Euler error is "
                    f"{case.euler_mean:.1e} over the box and {case.path_euler_mean:.1e} along simulated paths; "
                    f"the limit is {limit:.1e}."
                ),
            )
        elif case.Index in comparisons:
            tone, words = "aside", "This is not a solution. It is a comparison, and does not fail the run."
        else:
            tone, words = "bad", "This is not a solution."
        verdicts.append(Verdict(case.Index, tone, case.status, f"{words} {advice}".strip()))
    words = (
        "The policy error is the estimated relative error of the least accurate control. "
        "An Euler error is the relative gap between a choice's marginal cost and its discounted marginal benefit. "
        "The Bellman residual is per sector. All are measured at fresh states over the box, unless on paths."
    )
    sensitivities = [
        _sensitivity(f"{found.attrs['quantity']}: {name}", found)
        for name, found in effects.items()
        if "effect" in found
    ]
    return Account(_headline(verdicts, "case", "solved"), verdicts, Listing("Summary", words, table), sensitivities)


def of_study(study: xr.Dataset, outputs: list[str]) -> Account:
    """`outputs` are those that are drawn."""
    verdicts = [
        Verdict(name, "good" if status == "ok" else "bad", status.replace("_", " "), words)
        for name, status, words in zip(
            *(study[name].values.tolist() for name in ("output", "status", "verdict")), strict=True
        )
    ]
    words = (
        f"From {study.attrs['training_runs']} runs; held-out errors by {study.attrs['held_out']}. The nrmsd is the "
        "root mean squared error over the values' range. The status is the output's, and judges the surrogate "
        f"{study.attrs['judged_surrogate']}."
    )
    summary = Listing("Summary", words, _frame(study, _OUTPUT_COLUMNS, ["output", "surrogate"]))
    sensitivities = [
        _sensitivity(name, own, "" if own["status"] == "ok" else "Do not rely on these figures: see the verdict.")
        for name, own in ((name, study.sel(output=name)) for name in outputs)
    ]
    return Account(_headline(verdicts, "output", "within the limits"), verdicts, summary, sensitivities)
