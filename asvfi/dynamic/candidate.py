"""What is stored of an iteration: its restart state, and the diagnostics of its last sweep."""

import numpy as np
import xarray as xr

from asvfi.dynamic import datasets
from asvfi.dynamic.bounds import Limits
from asvfi.dynamic.iteration import HISTORY, Iteration, Progress
from asvfi.dynamic.uncertainty import DRAWS

LEFT_OUT = 16


def progress_variables(progress: Progress) -> datasets.Variables:
    found: datasets.Variables = {"coefficients": (("term",), progress.coefficients)}
    found |= {f"sweep_{name}": (("sweep",), column) for name, column in zip(HISTORY, progress.history.T, strict=True)}
    return found | datasets.scalars(horizon=progress.horizon, curved=progress.curved, attempt=progress.attempt)


def read_progress(saved: xr.Dataset) -> Progress:
    """The saved state, less its last sweep, which is made again."""
    history = np.column_stack([saved[f"sweep_{name}"].values for name in HISTORY])
    settings = float(saved["horizon"]), bool(saved["curved"]), int(saved["attempt"])
    return Progress(saved["coefficients"].values, *settings, history[:-1])


def diagnostics(iteration: Iteration, progress: Progress, gradients: xr.Dataset, seed: int) -> datasets.Variables:
    """Sweeps and failures add to those of the earlier rounds, which `gradients` carries."""
    sweeper, last = iteration.sweeper, iteration.last
    model, world = sweeper.bellman.model, sweeper.world
    touching = Limits(model, sweeper.bellman.bounds, sweeper.states).touching(last.choice.controls).values()
    binding = world.sum(sum(int(on.sum()) for on in touching)) / (sweeper.count * model.sectors)
    slack = world.concatenate(last.choice.prices[:, model.inequality] == 0).mean(axis=0)
    draws, left_out = iteration.uncertainty(progress.firmness, DRAWS, LEFT_OUT, np.random.default_rng([seed, 3000]))
    before = {name: int(gradients[name].values.sum()) for name in ("sweeps", "failed_states", "retried_states")}
    arrays: datasets.Variables = {"draws": (("term", "draw"), draws), "leave_one_out": (("left_out",), left_out)}
    return arrays | datasets.scalars(
        change=progress.history[-1, 0],
        sweeps=before["sweeps"] + len(progress.history),
        failed_states=before["failed_states"] + gradients.sizes["point"] - sweeper.count + last.failed,
        retried_states=before["retried_states"]
        + int(gradients["retried"].values.sum() + progress.history[:, -1].sum()),
        binding_share=binding + np.minimum(slack, 1 - slack).sum(),
        dimension=sweeper.basis.dimension,
        term_count=len(sweeper.basis),
        state_count=sweeper.count,
        leave_one_out_rms=np.sqrt(np.mean(left_out**2)),
    )
