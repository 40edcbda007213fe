"""Errors that are the user's to fix."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """Bad input. The message names the cause, and the command line shows it without a traceback."""


class DamagedFileError(InputError):
    """A file whose bytes can be read, but are not a whole dataset."""


class ForeignFileError(InputError):
    """A file that asvfi did not write."""


def nearest(name: str, known: Collection[str]) -> str:
    """The end of a message about an unknown name."""
    close = difflib.get_close_matches(name.lower(), list(known), n=1)
    return f"did you mean {close[0]!r}?" if close else f"there are {', '.join(known) or 'none'}"
