"""Figures, tables and the page of a run, from its stored datasets alone."""

CAPTIONS = "captions.json"
"""In each folder of figures: their names, titles, captions and widths."""
