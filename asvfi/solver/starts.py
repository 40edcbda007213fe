"""States that are declared by their start."""

from copy import copy

from asvfi.bellman.box import Box
from asvfi.models.equations import Equations


def with_ranges(model: Equations, box: Box) -> Equations:
    """The model with the ranges of `box` for the states that have a start."""
    axes, other = dict(zip(model.states + model.shared, box.axes, strict=True)), copy(model)

    def changed(declared):
        parts = {
            part: {
                name: state if state.start is None else state.model_copy(update={"low": float(axes[name].low), "high": float(axes[name].high), "log": bool(axes[name].warp)})
                for name, state in getattr(declared, part).items()
            }
            for part in ("states", "shared_states")
        }
        return declared.model_copy(update=parts)

    other.declaration, other.block = changed(model.declaration), changed(model.block)
    return other
