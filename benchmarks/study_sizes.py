"""Default studies at the largest sizes, through `asvfi run` with the report."""

from commands import fresh_folder, workflow_from
from measuring import Row

FUNCTIONS = """
import numpy as np
w, t = np.cos(np.arange(1, {n} + 1) ** 2.0), np.linspace(0, 10, {n})
def ridge(x): return np.exp(x @ w / np.linalg.norm(w))
def sparse(x): return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 0.02 * x[5:].sum()
def series(x): return x[0] * np.exp(-x[1] * t / 3) * np.cos((1 + x[2]) * t + x[3]) + x[4] * t / 10 + 0.1 * x[5:].sum()
"""
ONERA = (
    "inputs: {x01..x50: {low: -0.05, high: 0.05}}, outputs: [Lift, Drag], "
    "gradient_columns: {Lift: dlift01..dlift50, Drag: ddrag01..ddrag50}"
)


def measure(small, onera):
    n = 6 if small else 1000
    (file := fresh_folder() / "f.py").write_text(FUNCTIONS.format(n=n))
    studies = {
        f"{n:,} inputs, a ridge": f'function: "{file}:ridge", inputs: {{x1..x{n}: {{low: -1, high: 1}}}}',
        f"{n:,} inputs, four of them strong": f'function: "{file}:sparse", inputs: {{x1..x{n}: {{low: 0, high: 1}}}}',
        f"{n:,} outputs": f'function: "{file}:series", inputs: {{x1..x10: {{low: 0.5, high: 1}}}}, outputs: t1..t{n}',
    }
    tables = {"the ONERA M6 table": f'table: "{onera.resolve()}", {ONERA}'} if onera else {}
    for size, keys in [*[*studies.items()][: 1 if small else None], *tables.items()]:
        run = workflow_from(f"study: {{{keys}}}")
        error = float(run.read("study.nc")["nrmsd"].sel(surrogate="auto").max())
        yield Row("default study, nrmsd", size, "workflow", run.seconds, run.peak_bytes, error)
