"""Start-up costs, as multiples of a Snakemake run with nothing to do. Medians of interleaved runs.

.venv/bin/python benchmarks/startup.py [--repeats 5]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

BIN = Path(sys.executable).parent
RUN = [BIN / "asvfi", "run", "config.yaml", "--cores", "2"]
COMMANDS = {
    "Snakemake no-op": [BIN / "snakemake", "--cores", "2"],
    "asvfi --help": [BIN / "asvfi", "--help"],
    "asvfi doctor": [BIN / "asvfi", "doctor"],
    "2-sector run": RUN,
    "its unchanged rerun": RUN,
}


@click.command(help=__doc__)
@click.option("--repeats", default=5)
def main(repeats):
    seconds = {name: [] for name in COMMANDS}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "Snakefile").write_text('rule all:\n    input: "config.yaml"\n')
        (folder / "config.yaml").write_text("sectors: 2\n")
        for _ in range(repeats):
            for name, command in COMMANDS.items():
                began = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                seconds[name].append(time.perf_counter() - began)
            shutil.rmtree(folder / "results")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{name:20} {median:6.2f} s {median / medians['Snakemake no-op']:6.2f}x")


if __name__ == "__main__":
    main()
