"""Whether a candidate is a solution and, if it is not, what to try."""

import json

import numpy as np
import xarray as xr

from asvfi.settings import Case
from asvfi.solver.checkpoints import of_whole_economy, scalars

MEASURES = ["policy_error", "policy_error_max"] + [
    f"{region}{kind}_{statistic}"
    for region in ("", "path_")
    for kind in ("euler", "bellman")
    for statistic in ("mean", "p999", "max")
]
EDGE_SHARE = 0.2
"""A solution presses on the edge of its box if more of its paths' late states than this lie outside it."""
MOST_FAILED_TESTS = 0.07
"""The share of the fresh states, or of the paths, at which the maximisation may fail: one of 16."""


def _remedy(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> str:
    """What most likely limits the accuracy, and what to do about it."""
    if case.method != "lifted":
        return f"Method {case.method} is often too coarse or unstable: use lifted."
    if case.solver.terms or case.solver.states:
        return "solver.terms or solver.states fixes the size of the solve: raise it, or leave it out."
    if "convex_state" in errors.attrs:
        state = errors.attrs["convex_state"]
        return f"The problem seems not to be concave: the marginal value of {state!r} rises with it."
    if "failure" in errors.attrs:
        return str(errors.attrs["failure"])
    if candidate.attrs["outcome"] == "diverged":
        return (
            "The sweeps do not settle. Check that the problem is concave, and that its value is finite: no policy may "
            "make the reward grow faster than it is discounted."
        )
    if case.solver.dimension and case.solver.dimension < case.sectors:
        return "solver.dimension fixes the size of the active subspace: raise it, or leave it out."
    cause = "Bounds or kinks bind at some states, which slows the convergence. " * bool(candidate["binding_share"] > 0)
    if float(errors["edge_share"]) > EDGE_SHARE:
        cause += "The economy leaves the declared ranges: move them to where it goes. "
    return cause + "Set a longer accuracy.time_limit to refine further, narrow the ranges, or raise accuracy.limit."


def judge(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> tuple[str, str]:
    """The status, which is "solved" only if the measured errors are within the limit, and advice in plain words."""
    outcome = candidate.attrs["outcome"]
    method = "" if case.method == "lifted" else " " + _remedy(case, candidate, errors)
    if outcome == "failed":
        return outcome, candidate.attrs["failure"] + method
    if outcome == "not converged":
        return outcome, (
            f"The change of a sweep was still {float(candidate['change']):.1e} at the cap of {case.solver.max_sweeps} "
            f"sweeps. Raise solver.max_sweeps: the run continues from where it stopped.{method}"
        )
    euler = [float(errors[name]) for name in ["path_euler_mean"] + ["euler_mean"] * (case.solver.design == "box")]
    measured = {
        f"the policy error of {errors.attrs.get('worst_control')!r}": float(errors["policy_error"]),
        "the mean Euler error": float(np.max(euler)),
    }
    for name, error in measured.items():
        if error > case.accuracy.limit:
            found = f"{name[0].upper()}{name[1:]}, {error:.1e}, is above the limit {case.accuracy.limit:.1e}."
            return "diverged" if outcome == "diverged" else "inaccurate", f"{found} {_remedy(case, candidate, errors)}"
    failure = errors.attrs.get("failure", "")
    if errors["failed_test_share"] > MOST_FAILED_TESTS or not np.isfinite(list(measured.values())).all():
        return "failed", (failure or "The maximisation failed a period after every fresh state.") + method
    if (
        float(errors["edge_share"]) > EDGE_SHARE and "period_residual" not in errors
    ):  # with a horizon, whole paths count
        failure += (
            f" The solution presses on the edge of its box: {float(errors['edge_share']):.0%} of the late simulated "
            "states lie outside the declared ranges. It was trained there too, but promises its accuracy on the ranges "
            "and on the first periods of the paths from them."
        )
    return "solved", failure.strip()


def verdict(case: Case, candidate: xr.Dataset, errors: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
    """The case's status and diagnostics, and the solution if it is one."""
    status, advice = judge(case, candidate, errors)
    found = scalars(status=status, advice=advice, limit=case.accuracy.limit, **dict.fromkeys(MEASURES, np.nan))
    for source in (candidate, errors):
        found |= {
            str(name): (item.dims, item.values)
            for name in source.data_vars
            if (item := source.variables[name]).dims in ((), ("feature",))
        }
    judged = xr.Dataset({n: item for n, item in found.items() if not n.startswith(("band_", "horizon", "curved"))})
    if status != "solved":
        return judged, None
    candidate = of_whole_economy(candidate)
    kept = {name: item for name, item in candidate.variables.items() if not {"sweep", "left_out"} & set(item.dims)}
    solution = xr.Dataset({name: (item.dims, item.values) for name, item in kept.items()} | found)
    return judged, solution.assign_attrs(
        declaration=candidate.attrs["declaration"],
        verdict=" ".join(map(str, judged)),
        method=case.method,
        uncertain=json.dumps({name: given.model_dump() for name, given in case.uncertain.items()}),
    )
