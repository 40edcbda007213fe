"""Default studies at the largest sizes, through `asvfi run` with the report, in wall-clock seconds.

.venv/bin/python benchmarks/study_sizes.py [ONERA-M6.txt]
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

FUNCTIONS = """
import numpy as np
w, t = np.cos(np.arange(1, 1001) ** 2.0), np.linspace(0, 10, 1000)
def ridge(x): return np.exp(x @ w / np.linalg.norm(w))
def sparse(x): return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 0.02 * x[5:].sum()
def series(x): return x[0] * np.exp(-x[1] * t / 3) * np.cos((1 + x[2]) * t + x[3]) + x[4] * t / 10 + 0.1 * x[5:].sum()
"""
STUDIES = {
    "1,000 inputs, a ridge": 'function: "f.py:ridge", inputs: {x1..x1000: {low: -1, high: 1}}',
    "1,000 inputs, four of them strong": 'function: "f.py:sparse", inputs: {x1..x1000: {low: 0, high: 1}}',
    "1,000 outputs": 'function: "f.py:series", inputs: {x1..x10: {low: 0.5, high: 1}}, outputs: t1..t1000',
}
ONERA = (
    "inputs: {x01..x50: {low: -0.05, high: 0.05}}, outputs: [Lift, Drag], "
    "gradient_columns: {Lift: dlift01..dlift50, Drag: ddrag01..ddrag50}"
)

if __name__ == "__main__":
    tables = {Path(table).stem: f'table: "{Path(table).resolve()}", {ONERA}' for table in sys.argv[1:]}
    for name, keys in (STUDIES | tables).items():
        with TemporaryDirectory() as folder:
            Path(folder, "f.py").write_text(FUNCTIONS)
            Path(folder, "study.yaml").write_text(f"study: {{{keys}}}")
            command, started = [Path(sys.executable).with_name("asvfi"), "run", "study.yaml"], time.perf_counter()
            subprocess.run([*command, "--cores", "2"], cwd=folder, check=True, capture_output=True)
            print(f"{name}: {time.perf_counter() - started:.0f} s", flush=True)
