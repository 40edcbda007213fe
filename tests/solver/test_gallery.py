"""The quick examples, with default settings, against their stored true policies."""

import pytest

from benchmarks import gallery

LIMITS = dict.fromkeys("habit buffer_stock storage portfolio stocks resale resale_split disaster_jump growth_spread".split(), (1, 1))
"""On the mean and the largest relative error, besides each example's own limits."""


@pytest.mark.parametrize("name", LIMITS)
def test_the_policy_is_the_true_one_and_its_error_is_not_understated(name):
    found, (mean, largest) = gallery.run(name), LIMITS[name]
    assert found.mean <= mean
    assert found.largest <= largest
    assert found.holds, found
