"""Whether a candidate is a solution and, if it is not, what to try."""

import numpy as np
import xarray as xr

from asvfi.dynamic.settings import Case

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
