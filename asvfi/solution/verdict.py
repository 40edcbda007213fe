"""Whether a candidate is a solution and, if it is not, what to try."""

import json

import numpy as np
import xarray as xr

from asvfi.settings import Case
from asvfi.solver.checkpoints import scalars

MEASURES = ["policy_error", "policy_error_max"] + [
    f"{region}{kind}_{statistic}"
    for region in ("", "path_")
    for kind in ("euler", "bellman")
    for statistic in ("mean", "p999", "max")
]
EDGE_SHARE = 0.2
"""A solution presses on the edge of its box if more of its paths' late states than this lie outside it."""


def judge(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> tuple[str, str]:
    """The status, which is "solved" only for an accurate and converged candidate, and advice in plain words."""
    outcome = candidate.attrs["outcome"]
    method = "" if case.method == "lifted" else f" Method {case.method} is often too coarse or unstable: use lifted."
    if outcome == "failed":
        return outcome, candidate.attrs["failure"] + (
            method
            or " Check the controls' bounds and guesses, that the constraints can be met a little beyond the states' "
            "ranges, and that the problem is concave."
        )
    if outcome == "not converged":
        return outcome, (
            f"The change of a sweep was still {float(candidate['change']):.1e} at the cap of {case.solver.max_sweeps} "
            f"sweeps. Raise solver.max_sweeps: the run continues from where it stopped.{method}"
        )
    edge = ""
    if float(errors["edge_share"]) > EDGE_SHARE:
        edge = (
            f" The solution presses on the edge of its box: {float(errors['edge_share']):.0%} of the late simulated "
            "states lie outside the declared ranges. Widen the ranges to where the economy goes."
        )
    if outcome == "diverged":
        return (
            outcome,
            f"The sweeps do not settle. Try more solver.states, or a smaller solver.dimension.{edge}{method}",
        )
    regions = ["path_euler_mean"] + (["euler_mean"] if case.solver.design == "box" else [])
    means = np.array([float(errors[name]) for name in regions])
    error = np.nan_to_num(means).max()
    if error <= case.accuracy.limit and (int(errors["failed_test_states"]) or not np.isfinite(means).all()):
        return "failed", (
            "The errors hold a NaN: the maximisation failed at fresh states, or a period after them. Check the "
            f"controls' bounds and guesses, and that shocks cannot leave the model's domain.{edge}{method}"
        )
    if error > case.accuracy.limit:
        return "inaccurate", (
            f"It converged, but the mean Euler error {error:.1e} is above the limit {case.accuracy.limit:.1e}."
            + (edge + method or " Try more solver.terms and solver.rounds, or narrower ranges of the states.")
        )
    return "solved", edge.strip()


def verdict(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
    """The case's status and diagnostics, and the solution if it is one."""
    status, advice = judge(case, candidate, errors)
    found = scalars(status=status, advice=advice, limit=case.accuracy.limit, **dict.fromkeys(MEASURES, np.nan))
    for source in (candidate, errors):
        found |= {
            str(name): (item.dims, item.values) for name, item in source.items() if item.dims in ((), ("feature",))
        }
    judged = xr.Dataset({n: item for n, item in found.items() if not n.startswith(("band_", "horizon", "curved"))})
    if status != "solved":
        return judged, None
    unneeded = [name for name, item in candidate.items() if {"sweep", "left_out", "settled"} & set(item.dims)]
    solution = candidate.drop_vars(unneeded).drop_attrs().assign(found)
    return judged, solution.assign_attrs(
        declaration=candidate.attrs["declaration"],
        verdict=" ".join(map(str, judged)),
        method=case.method,
        uncertain=json.dumps({name: given.model_dump() for name, given in case.uncertain.items()}),
    )
