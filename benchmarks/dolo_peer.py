"""dolo's business cycle, solved and simulated by both: `python benchmarks/dolo_peer.py DOLO_PYTHON RBC_YAML`.

dolo needs an environment of its own, and rbc.yaml is in examples/models of its repository. Its grid is set to 20 by 20,
and the parameters and ranges are read from it. Set OPENBLAS_NUM_THREADS=1.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sympy
from measuring import cpu_seconds

import asvfi.api


def business_cycle(dolo):
    z, k, n, i, shock = sympy.symbols("z k n i shock")
    names = ("alpha", "beta", "chi", "delta", "eta", "rho", "sigma", "shock")
    alpha, beta, chi, delta, eta, rho, sigma, size = (float(dolo[name]) for name in names)
    consumption = sympy.exp(z) * k**alpha * n ** (1 - alpha) - i
    return asvfi.Model(
        states=dict(zip((z, k), map(asvfi.State, dolo["low"], dolo["high"]), strict=True)),
        controls={n: asvfi.Control(lower=0, guess=1 / 3), i: asvfi.Control(guess=delta * k)},
        shocks=[shock],
        reward=consumption ** (1 - sigma) / (1 - sigma) - chi * n ** (1 + eta) / (1 + eta),
        transition={z: rho * z + size * shock, k: (1 - delta) * k + i},
        discount=beta,
    )


def gap(found, exact):
    return max(float(np.abs(np.ravel(found[name]) / np.ravel(exact[name]) - 1).max()) for name in "ni")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        file = Path(folder, "dolo.npz")
        subprocess.run([sys.argv[1], Path(__file__).with_name("dolo_side.py"), sys.argv[2], file], check=True)
        dolo = dict(np.load(file))
    model, at = business_cycle(dolo), dict(zip("zk", dolo["states"].T, strict=True))
    solution, solve = cpu_seconds(lambda: asvfi.api.solve(model, sectors=1, progress=False))
    path, simulate = cpu_seconds(lambda: solution.simulate(len(dolo["states"])))
    fast, fast_policy = cpu_seconds(lambda: solution.fast_policy(**at), 6)
    exact, policy = cpu_seconds(lambda: solution.policy(**at))
    rows = {
        "solve, beside time iteration": (solve, dolo["solve"]),
        "solve, beside improved time iteration": (solve, dolo["improved"]),
        "one path of 100,000 periods": (simulate, dolo["path"]),
        "`fast_policy` at 100,000 states": (fast_policy, dolo["policy"]),
        "`policy` at 100,000 states": (policy, dolo["policy"]),
    }
    print("| CPU seconds | asvfi, first call | asvfi, warm | dolo, first call | dolo, warm | dolo over asvfi, warm |")
    for job, (ours, theirs) in rows.items():
        print("|", " | ".join([job, *(f"{value:.3g}" for value in (*ours, *theirs, theirs[1] / ours[1]))]), "|")
    on_path = solution.policy(z=path["z"].values[0], k=path["k"].values[0])
    print(
        f"Largest relative gap to the exact policy: on the path {gap(path, on_path):.1e}, fast {gap(fast, exact):.1e}"
    )
    theirs = np.abs(dolo["controls"] - np.hstack([exact["n"], exact["i"]])) / np.abs(dolo["controls"]).mean(axis=0)
    print(f"dolo's controls differ from asvfi's by {theirs.mean():.1e} on average. {solution}")
