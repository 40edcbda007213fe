"""Draw a run's scaling figure: `python benchmarks/headline.py results/NAME/errors.nc`."""

import argparse
from pathlib import Path

from asvfi import storage
from asvfi.files import replacing
from asvfi.report.canvas import style
from asvfi.report.scaling import scaling

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("errors", type=Path, help="the errors.nc of a run with several sector counts and methods")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[1] / "docs/headline.png")
    arguments = parser.parse_args()
    with style(), replacing(arguments.output) as path:
        scaling(storage.read(arguments.errors)).figure.savefig(path, format="png", dpi=120)
