"""Start-up costs, as multiples of a Snakemake run with nothing to do. Medians of interleaved runs."""

import numpy as np
from commands import BIN, RUN, execute, fresh_folder
from measuring import Figure, Row

BARE = "bare Snakemake no-op"
COMMANDS = {
    BARE: ([BIN / "snakemake", "--cores", "2"], np.nan),
    "`asvfi --help`": ([BIN / "asvfi", "--help"], 0.25),
    "`asvfi doctor`": ([BIN / "asvfi", "doctor"], np.nan),
    "2-sector run": (RUN, 10),
    "its unchanged rerun": (RUN, np.nan),
}
"""Each command, and the most bare no-ops that it should take."""


def measure(small):
    costs = {name: [] for name in COMMANDS}
    for _ in range(1 if small else 3):
        folder = fresh_folder()
        (folder / "Snakefile").write_text('rule all:\n    input: "config.yaml"\n')
        (folder / "config.yaml").write_text("sectors: 2\n")
        for name, (command, _) in COMMANDS.items():
            run = execute(command, folder)
            costs[name].append((run.seconds, run.peak_bytes))
    rows = {name: Row(name, "", "command line", *np.median(found, axis=0)) for name, found in costs.items()}
    yield from rows.values()
    for name, (_, most) in COMMANDS.items():
        if name != BARE:
            yield Figure(f"{name}, in bare no-ops", rows[name].seconds / rows[BARE].seconds, at_most=most)
