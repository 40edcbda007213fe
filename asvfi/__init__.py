"""Value function iteration and surrogate studies with active subspaces and Gaussian processes.

Names are imported on first use, so that the command line and each job pay only for what they need.
"""

import os
from importlib import import_module
from typing import Any

# Some shared file systems refuse HDF5's locks, and a file that is written under a name of its own needs none.
# HDF5 reads this when it is loaded.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")

_EXPORTS = {
    "load": "asvfi.api",
    "solve": "asvfi.api",
    "NotSolvedError": "asvfi.api",
    **dict.fromkeys(
        ["Model", "State", "Control", "Chain", "Discrete", "ByPeriod", "EpsteinZin"], "asvfi.models.declaration"
    ),
    **dict.fromkeys(["box_cox", "total", "mean", "linked", "period", "multiplier"], "asvfi.models.declaration"),
    "calibrate": "asvfi.estimation",
    "NotCalibratedError": "asvfi.estimation",
    "ActiveSubspace": "asvfi.surrogates.active_subspace",
    "AutoSurrogate": "asvfi.surrogates.auto",
    "ASGP": "asvfi.surrogates.asgp",
    "GaussianProcess": "asvfi.surrogates.asgp",
    "ProjectedChaos": "asvfi.surrogates.chaos",
    "MultiElementChaos": "asvfi.surrogates.multi_element",
    "AdaptiveChaos": "asvfi.surrogates.adaptive",
    "AdaptiveMultiElementChaos": "asvfi.surrogates.adaptive",
    "ToleranceError": "asvfi.surrogates.adaptive",
    "load_surrogate": "asvfi.surrogates.stored",
    "InputError": "asvfi.errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'asvfi' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
