"""ASGP against a plain GP, with and without gradients: held-out errors over sample sizes and seeds.

Each seed orders the study's samples at random and trains on the first ones, so the function is not run again.
"""

from itertools import product

import numpy as np
import xarray as xr

from asvfi.config.study import BUDGETS, StudyConfig
from asvfi.parallel import World
from asvfi.study.datasets import held_out_of, inputs_of, samples_of
from asvfi.study.fitting import GP_SLOPES, fit_one
from asvfi.study.measures import errors
from asvfi.study.sources import largest_subset
from asvfi.surrogates import checks

METHODS = {
    "asgp": ("asgp", True),
    "gp": ("gp", True),
    "asgp_values_only": ("asgp", False),
    "gp_values_only": ("gp", False),
}
MEASURES = ("rmse", "nrmsd", "relative_rmse")
TEST_POINTS = 2000


def compare(study: StudyConfig, seed: int, runs: xr.Dataset, directions: xr.Dataset, world: World) -> xr.Dataset:
    """`comparison_<measure>` over (output, estimator, size, seed); NaN where an estimator cannot work at a size."""
    inputs, budget = inputs_of(runs), BUDGETS[study.budget]
    if study.by_components:
        empty = (("output", "estimator", "size", "seed"), np.empty((runs.sizes["output"], 0, 0, 0)))
        return xr.Dataset({f"comparison_{name}": empty for name in MEASURES}, coords={"output": runs["output"]})
    data = [checks.samples(*samples_of(runs, output)) for output in range(runs.sizes["output"])]
    count = len(data[0].values)
    wanted = study.comparison.sizes
    wanted = [2**k for k in range(2, budget.largest_comparison.bit_length())] if wanted is None else wanted
    sizes = sorted({size for size in wanted if size <= largest_subset(study, count)})
    methods = [name for name, (_, with_gradients) in METHODS.items() if "gradient" in runs or not with_gradients]
    seeds = study.comparison.seeds or budget.seeds

    # With seeds slowest, each rank's share holds every size, and so about the same work.
    shape = (seeds, len(data), len(methods), len(sizes))
    tasks = list(product(*map(range, shape)))
    results = np.full((len(tasks), len(MEASURES)), np.nan)[world.share(len(tasks))]
    for row, (draw, output, method, size) in enumerate(tasks[world.share(len(tasks))]):
        kind, with_gradients = METHODS[methods[method]]
        order = np.random.default_rng([seed, draw]).permutation(count)
        train, rest = data[output].take(order[: sizes[size]]), data[output].take(order[sizes[size] :])
        dimension = int(directions["dimension"][output])
        needed = len(inputs) + 2 if not with_gradients else 0 if study.dimension == "validation" else dimension
        if (kind == "asgp" and sizes[size] < needed) or (methods[method] == "gp" and train.points.size > GP_SLOPES):
            continue
        surrogate = fit_one(study, kind, inputs, dimension, train if with_gradients else train._replace(gradients=None))
        points, truth = held_out_of(runs, output, rest)[:2]
        measured = errors(truth[:TEST_POINTS], surrogate.predict(points[:TEST_POINTS]))
        results[row] = [measured[name] for name in MEASURES]
    table = np.moveaxis(world.concatenate(results).reshape(*shape, len(MEASURES)), 0, -2)
    return xr.Dataset(
        {
            f"comparison_{name}": (("output", "estimator", "size", "seed"), table[..., k])
            for k, name in enumerate(MEASURES)
        },
        coords={"output": runs["output"], "estimator": methods, "size": np.array(sizes, int), "seed": np.arange(seeds)},
    )
