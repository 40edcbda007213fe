"""The 15 countries of GDSGE's example, whose published mean Euler error is 5.7e-4.

They are examples/countries.py with risk aversion 2, rho 0.9, own shocks only, capital within 10% and productivity
within 0.05.
"""

import runpy
import time
from dataclasses import replace
from pathlib import Path

import asvfi

if __name__ == "__main__":
    given = runpy.run_path(str(Path(__file__).parents[1] / "examples/countries.py"))
    k, z, c, rho, sigma, shock = (given[name] for name in ("k", "z", "c", "rho", "sigma", "shock"))
    model = replace(
        given["model"],
        states={k: asvfi.State(0.9, 1.1), z: asvfi.State(-0.05, 0.05)},
        common_shocks=[],
        reward=-1 / c,
        transition={k: given["saved"], z: rho * z + sigma * shock},
    )
    solve, began = asvfi.solve, time.process_time()
    errors = solve(model, sectors=15, parameters={"rho": 0.9}).errors
    found = ", ".join(f"{name} {float(errors[name]):.1e}" for name in ("euler_mean", "path_euler_mean", "policy_error"))
    print(f"{found}; {time.process_time() - began:.1f} CPU s")
