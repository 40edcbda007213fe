"""What each stored variable is, in the `long_name` attribute that xarray and NetCDF viewers show."""

import re

import xarray as xr

_NAMES = {
    "status": "status of the result",
    "advice": "what to try, or a warning",
    "limit": "largest error allowed",
    "policy_error": "mean relative error of the least accurate control",
    "policy_error_max": "largest relative error of a control",
    "euler": "relative Euler error",
    "bellman": "Bellman residual per sector",
    "log10_error": "log10 of the Euler error",
    "value_error": "root mean square error of the value per sector",
    "leave_one_out": "leave-one-out error",
    "change": "relative change of the value in a sweep",
    "residual": "relative Bellman residual",
    "sweeps": "Bellman sweeps",
    "resumed_at": "sweeps supplied by a restart file",
    "dimension": "dimension of the active subspace",
    "extended_periods": "periods that the policy looks ahead along an extended path",
    "term_count": "number of basis functions",
    "state_count": "number of training states",
    "failed_states": "maximisations that failed in training",
    "retried_states": "maximisations that were retried in training",
    "failed_test_states": "maximisations that failed at test states",
    "failed_test_share": "share of the test states or paths at which the maximisation failed",
    "binding_share": "share of the training states at which a constraint binds",
    "edge_share": "share of late simulated states outside the declared box",
    "untrained_share": "share of simulated states outside the training box",
    "eigenvalue": "eigenvalue of the gradients' second moments",
    "seconds": "time in seconds",
    "ranks": "MPI ranks",
    "nodes": "cluster nodes",
    "bytes_exchanged": "bytes exchanged between ranks",
    "own_box": "training box of the own states",
    "shared_box": "training box of the shared states",
    "own": "own states",
    "shared": "shared states",
    "filling": "whether the state only fills a gap between paths",
    "value": "value",
    "gradient": "gradient",
    "controls": "maximising controls",
    "prices": "multipliers of the coupling constraints",
    "other_unknowns": "aggregates, kink weights and multipliers of the constraints",
    "solved": "whether the maximisation succeeded",
    "retried": "whether the maximisation was retried",
    "failed": "maximisations that failed",
    "rungs": "rungs of the quadrature",
    "horizon": "horizon in periods",
    "coefficients": "coefficients of the basis functions",
    "terms": "degrees of the basis functions",
    "draws": "draws of the coefficients' error",
    "state_axes": "coordinates of the own states",
    "state_powers": "powers of the own states",
    "link_axes": "coordinates of the features and shared states",
    "curved": "whether the value goes on to second order beyond its axes",
    "loadings": "functions of the sectors' parameters",
    "members": "functions from which the features are made",
    "directions": "directions of the active subspace",
    "rates": "decay rates of the prior",
    "level": "level of the prior",
    "noise": "noise of the data",
    "band_floor": "floor of the value's error band",
    "band_value_scale": "scale of the value's error band",
    "band_policy_scale": "scale of the policy's error band",
    "slice_state": "state along a slice",
    "slice_value": "value per sector along a slice",
    "slice_control": "mean control along a slice",
    "feature_shape": "feature along a slice",
    "feature_weight": "weight of a sector in a feature",
    "summary_feature": "features at the test states",
    "summary_value": "value per sector at the test states",
    "path_mean": "mean over the sectors along simulated paths",
    "estimate": "calibrated value",
    "standard_error": "standard error from those of the targets",
    "simulation_error": "standard error from the finite simulation",
    "identified": "whether the targets identify the parameter",
    "inside": "whether the estimate lies inside its range",
    "low": "lower end of the range",
    "high": "upper end of the range",
    "target_value": "target",
    "model_value": "moment at the estimate",
    "target_error": "standard error of the target",
    "model_error": "simulation error of the moment",
    "met": "whether the target is met",
    "sensitivity": "derivative of the estimate by the target",
    "distance": "sum of the squared scaled gaps",
    "mean": "mean",
    "variance": "variance",
    "density": "probability density",
    "sobol_first": "first-order Sobol index",
    "sobol_second": "second-order Sobol index",
    "sobol_total": "total Sobol index",
    "shapley": "Shapley effect",
    "mean_derivative": "mean derivative",
    "effect": "univariate effect",
    "effect_grid": "value of the parameter",
    "held_out_error": "root mean square error at held-out points",
    "x": "inputs",
    "y": "outputs",
    "weight": "weight of an input in a direction",
    "subspace_distance": "sine of the largest angle to the estimated subspace",
    "rmse": "root mean square error",
    "nrmsd": "root mean square error over the range of the values",
    "relative_rmse": "relative root mean square error",
    "max_error": "largest error",
    "unexplained": "share of the variance left unexplained",
    "prediction": "prediction",
    "coverage": "share of held-out points in the 95% band",
    "half_width": "median half width of the 95% band",
    "fit_seconds": "time to fit in seconds",
}
_DERIVED = {
    "path_(.+)": "{}, along simulated paths",
    "sweep_(.+)": "{}, by sweep",
    "test_(.+)": "{} at the test points",
    "failure_(.+)": "{} of the failed runs",
    "grid_(.+)": "{} on the grid",
    "comparison_(.+)": "{}, by sample size",
    "(.+)_mean": "mean {}",
    "(.+)_max": "largest {}",
    "(.+)_p999": "99.9% quantile of the {}",
    "(.+)_rms": "root mean square {}",
    "(.+)_counts": "histogram of the {}",
    "(.+)_std": "standard deviation of the {}",
    "(.+)_error": "standard error of the {}",
    "(.+)_low": "lower end of the 95% interval of the {}",
    "(.+)_high": "upper end of the 95% interval of the {}",
    "(.+)_interval": "bootstrap quantiles of the {}",
}


def _known(name: str) -> str | None:
    if name in _NAMES:
        return _NAMES[name]
    for pattern, words in _DERIVED.items():
        if (found := re.fullmatch(pattern, name)) and (base := _known(found[1])):
            return words.format(base)
    return None


def with_long_names(dataset: xr.Dataset) -> xr.Dataset:
    """A variable keeps the long name that it has. One whose name says it all gets that, in words.

    The copy has no encoding, such as a file that was read leaves behind.
    """
    named = dataset.copy()
    named.encoding = {}
    for name, variable in named.variables.items():
        variable.attrs = {"long_name": _known(str(name)) or str(name).replace("_", " ")} | variable.attrs
        variable.encoding = {}
    return named
