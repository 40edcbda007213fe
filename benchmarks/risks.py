"""The examples with recursive preferences, discrete shocks and kinks, against their true policies."""

import gallery
from measuring import CPU, Row

EXAMPLES = ("recursive", "disaster", "storage", "resale", "portfolio")


def example_row(name):
    found = gallery.run(name, progress=False)
    return Row(f"examples/{name}.yaml, true mean error", "", CPU, found.seconds, error=found.mean)


def measure(small):
    yield from map(example_row, EXAMPLES[:1] if small else EXAMPLES)
