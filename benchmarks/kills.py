"""Kill a two-rank run at random moments, rerun the same command, and compare with a run left alone.

.venv/bin/python benchmarks/kills.py [--kills 20] [--sectors 100] [--iterating]
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
from commands import RUN, unlike

import asvfi


def start(folder, sectors):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(json.dumps(unlike(sectors) | {"cluster": {"ranks": 2}}))
    with (folder / "terminal.txt").open("a") as terminal:
        return psutil.Popen(RUN, cwd=folder, stdout=terminal, stderr=subprocess.STDOUT)


def answer(folder, sectors):
    if start(folder, sectors).wait() != 0:
        sys.exit((folder / "terminal.txt").read_text())
    solution = asvfi.load(folder / f"results/demo/lifted/{sectors}/solution.nc")
    return solution.policy(capital=np.random.default_rng(0).uniform(0.2, 3, (50, sectors)))["next_capital"].values


def unsaved_seconds(folder):
    """For an iteration that was running, the time from its last restart file, or first sweep, to its last sweep."""
    for log in folder.glob("results/demo/logs/*/*/round*/iterate.log"):
        place = folder / "results/demo" / log.parent.relative_to(folder / "results/demo/logs")
        if "sweep" in log.read_text() and not (place / "candidate.nc").exists():
            saved = max(path.stat().st_mtime for path in place.glob("*.nc"))
            return max(log.stat().st_mtime - saved, 0.0)
    return 0.0


def is_worker(process):
    with suppress(psutil.Error):
        return process.cmdline()[4:5] == ["asvfi.jobs"]
    return False


@click.command(help=__doc__)
@click.option("--kills", default=20)
@click.option("--sectors", default=100)
@click.option("--iterating", is_flag=True, help="Kill only during the sweeps of round 1.")
def main(kills, sectors, iterating):
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        began = time.monotonic()
        expected = answer(Path(scratch) / "undisturbed", sectors)
        duration = time.monotonic() - began
        print(f"An undisturbed run takes {duration:.1f} s.\nvictim    at (s)  unsaved (s)  relative difference")
        done = 0
        while done < kills:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            victim, moment = ["driver", "one rank", "all"][done % 3], random.uniform(0, duration)
            driver = start(folder, sectors)
            if iterating:
                log, sweep = folder / f"results/demo/logs/lifted/{sectors}/round1/iterate.log", random.integers(1, 4)
                while driver.poll() is None and not (log.exists() and f"sweep {sweep}," in log.read_text()):
                    time.sleep(0.01)
                moment = time.time() - driver.create_time()
            else:
                time.sleep(moment)
            if driver.poll() is not None:
                continue
            children = driver.children(recursive=True)
            workers = sorted(filter(is_worker, children), key=psutil.Process.create_time)
            for process in {"driver": [driver], "one rank": workers[-1:], "all": [driver, *children]}[victim]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            if driver.wait() == 0:  # It hit an idle worker, which the run replaced.
                continue
            unsaved = unsaved_seconds(folder)
            difference = abs(answer(folder, sectors) / expected - 1).max()
            print(f"{victim:9} {moment:6.1f} {unsaved:12.1f} {difference:20.1e}", flush=True)
            done += 1


if __name__ == "__main__":
    main()
