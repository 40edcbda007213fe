"""One function a rule: datasets in, dataset out."""

MARK = "@asvfi@"
"""Starts a worker's answer, among whatever else it and its launcher print."""
