"""The function of study_own.yaml. It gets one point, with the inputs in the config's order."""

from collections.abc import Sequence


def cantilever(x: Sequence[float]) -> dict[str, float]:
    load, length, width, height, stiffness = x
    return {
        "deflection": 4 * load * length**3 / (stiffness * width * height**3),
        "stress": 6 * load * length / (width * height**2),
    }
