"""Figures, tables and the page of a run, from its stored datasets alone."""

import json
from pathlib import Path

CAPTIONS = "captions.json"
"""In each folder of figures: their names, titles, captions and widths."""


def figure_files(captions: Path) -> list[Path]:
    """The files of the figures that a folder's captions list. There are none if the file is not such a list."""
    try:
        names = [figure["name"] for figure in json.loads(captions.read_bytes())]
        return [captions.with_name(f"{name}.{form}") for name in names for form in ("png", "pdf")]
    except OSError, ValueError, TypeError, KeyError:
        return []
