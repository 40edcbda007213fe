"""`asvfi.solve` on the growth model, once for all groups, in a process of its own so that its memory can be told."""

import sys
from functools import cache

from commands import execute, fresh_folder
from measuring import Row, timed

import asvfi


@cache
def solved(sectors):
    """The solution's file, and the row of the call that made it."""
    run = execute([sys.executable, __file__, str(sectors)], fresh_folder())
    path, seconds = run.folder / "solution.nc", float(run.output.split()[-1])
    error = float(asvfi.load(path).errors["euler_mean"])
    return path, Row("`asvfi.solve`, mean Euler error", f"{sectors} sectors", "python", seconds, run.peak_bytes, error)


if __name__ == "__main__":
    import asvfi.api  # The peers' imports are not timed either.

    solution, seconds = timed(lambda: asvfi.solve(sectors=int(sys.argv[1])))
    solution.save("solution.nc")
    print(seconds)
