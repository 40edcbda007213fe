"""dolo's business cycle, solved and simulated by both.

dolo needs an environment of its own, and rbc.yaml is in examples/models of its repository. Its grid is set to 20 by 20,
and the parameters and ranges are read from it. Errors are mean gaps to asvfi's exact policy.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import sympy
from commands import fresh_folder
from measuring import CPU, Figure, Row, cpu_seconds

import asvfi.api

LOOSE = 1e-3
"""A tolerance under which the fast policy is still more accurate than dolo's."""


def business_cycle(dolo):
    z, k, n, i, shock = sympy.symbols("z k n i shock")
    names = ("alpha", "beta", "chi", "delta", "eta", "rho", "sigma", "shock")
    alpha, beta, chi, delta, eta, rho, sigma, size = (float(dolo[name]) for name in names)
    consumption = sympy.exp(z) * k**alpha * n ** (1 - alpha) - i
    return asvfi.Model(
        states=dict(zip((z, k), map(asvfi.State, dolo["low"], dolo["high"], strict=True), strict=True)),
        controls={n: asvfi.Control(lower=0, guess=1 / 3), i: asvfi.Control(guess=delta * k)},
        shocks=[shock],
        reward=consumption ** (1 - sigma) / (1 - sigma) - chi * n ** (1 + eta) / (1 + eta),
        transition={z: rho * z + size * shock, k: (1 - delta) * k + i},
        discount=beta,
    )


def _controls(found):
    return np.column_stack([np.ravel(found[name]) for name in "ni"])


def _gap(controls, exact):
    return float(np.mean(np.abs(controls - _controls(exact)) / np.abs(controls).mean(axis=0)))


def measure(small, given):
    (python, rbc), file, periods = given, fresh_folder() / "dolo.npz", 1000 if small else 100_000
    command = [python, Path(__file__).with_name("dolo_side.py"), rbc, file, str(periods)]
    subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"})
    dolo = dict(np.load(file))
    model, at = business_cycle(dolo), dict(zip("zk", dolo["states"].T, strict=True))
    solution, solve = cpu_seconds(lambda: asvfi.api.solve(model, sectors=1, progress=False))
    exact, policy = cpu_seconds(lambda: solution.policy(**at))
    peer, theirs, states = f"dolo {dolo['version']}", _gap(dolo["controls"], exact), f"{len(dolo['states']):,} states"

    for method, name in ("solve", "time iteration"), ("improved", "improved time iteration"):
        yield Row("solve, warm", "", CPU, solve[1], peer=f"{peer}, {name}", peer_seconds=dolo[method][1])
    yield Row("`policy`, warm", states, CPU, policy[1])
    path, seconds = cpu_seconds(lambda: solution.simulate(periods))
    error = _gap(_controls(path), solution.policy(z=path["z"].values[0], k=path["k"].values[0]))
    yield Row("one path, warm", f"{periods:,} periods", CPU, seconds[1], np.nan, error, peer, dolo["path"][1], theirs)
    yield Figure("One path: CPU seconds of the first call", seconds[0])
    for tolerance in None, LOOSE:
        fast, seconds = cpu_seconds(lambda tolerance=tolerance: solution.fast_policy(tolerance=tolerance, **at), 20)
        job, error = f"`fast_policy(tolerance={tolerance})`, warm", _gap(_controls(fast), exact)
        yield Row(job, states, CPU, seconds[1], np.nan, error, peer, dolo["policy"][1], theirs)
        if tolerance is None:
            yield Figure("`fast_policy`: CPU seconds of the first call", seconds[0])
