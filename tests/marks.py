"""Which of a test's cases `make test` runs. `make test-all` runs the others too."""

import pytest


def slow_but(cases, *quick):
    """The cases, of which all but the `quick` ones are slow."""
    assert set(quick) <= set(cases)
    return [
        case if case in quick else pytest.param(*case if isinstance(case, tuple) else [case], marks=pytest.mark.slow)
        for case in cases
    ]
