"""Value function iteration and surrogate studies with active subspaces and Gaussian processes.

Names are imported on first use, so that the command line and each job pay only for what they need.
"""

import os

lazy from asvfi.api import NotSolvedError, load, solve
lazy from asvfi.errors import InputError
lazy from asvfi.estimation import NotCalibratedError, calibrate
lazy from asvfi.models.declaration import (
    ByPeriod,
    Chain,
    Control,
    Discrete,
    EpsteinZin,
    Model,
    State,
    box_cox,
    linked,
    mean,
    multiplier,
    period,
    total,
)
lazy from asvfi.surrogates.active_subspace import ActiveSubspace
lazy from asvfi.surrogates.adaptive import AdaptiveChaos, AdaptiveMultiElementChaos, ToleranceError
lazy from asvfi.surrogates.asgp import ASGP, GaussianProcess
lazy from asvfi.surrogates.auto import AutoSurrogate
lazy from asvfi.surrogates.chaos import ProjectedChaos
lazy from asvfi.surrogates.multi_element import MultiElementChaos
lazy from asvfi.surrogates.stored import load_surrogate

# Some shared file systems refuse HDF5's locks, and a file that is written under a name of its own needs none.
# HDF5 reads this when it is loaded.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

__all__ = [
    "ASGP",
    "ActiveSubspace",
    "AdaptiveChaos",
    "AdaptiveMultiElementChaos",
    "AutoSurrogate",
    "ByPeriod",
    "Chain",
    "Control",
    "Discrete",
    "EpsteinZin",
    "GaussianProcess",
    "InputError",
    "Model",
    "MultiElementChaos",
    "NotCalibratedError",
    "NotSolvedError",
    "ProjectedChaos",
    "State",
    "ToleranceError",
    "box_cox",
    "calibrate",
    "linked",
    "load",
    "load_surrogate",
    "mean",
    "multiplier",
    "period",
    "solve",
    "total",
]
