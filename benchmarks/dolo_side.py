"""dolo's half of dolo_peer.py, run by dolo's own Python: `python dolo_side.py RBC_YAML OUTPUT.npz PERIODS`."""

import re
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from dolo import improved_time_iteration, simulate, time_iteration, yaml_import
from measuring import cpu_seconds

STATES = 100_000

if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:3])
    coarse = output.with_suffix(".yaml")
    coarse.write_text(re.sub(r"\bn: \[\d+, *\d+\]", "n: [20, 20]", source.read_text("utf-8")), "utf-8")
    model = yaml_import(str(coarse))
    solved, solve = cpu_seconds(lambda: time_iteration(model, verbose=False))
    improved = cpu_seconds(lambda: improved_time_iteration(model, verbose=False))[1]
    low, high = np.array(model.domain.min), np.array(model.domain.max)
    states = np.random.default_rng(0).uniform(low, high, (STATES, 2))
    controls, policy = cpu_seconds(lambda: solved.dr.eval_s(states), 20)
    np.savez(
        output,
        **dict(zip(model.symbols["parameters"], model.calibration["parameters"], strict=True)),
        **{"low": low, "high": high, "shock": model.exogenous.σ, "states": states, "controls": controls},
        **{"solve": solve, "improved": improved, "policy": policy, "version": version("dolo")},
        path=cpu_seconds(lambda: simulate(model, solved.dr, N=1, T=int(sys.argv[3])))[1],
    )
