"""The quick examples, with default settings, against their stored true policies."""

import pytest

from benchmarks import gallery
from tests.marks import slow_but

LIMITS = {
    "habit": (2e-5, 4e-5),
    "buffer_stock": (1e-4, 1e-3),
    "storage": (1e-4, 1e-3),
    "portfolio": (2e-7, 2e-7),
    "stocks": (7e-4, 7e-4),
    "resale": (6e-5, 6e-4),
    "resale_split": (6e-5, 6e-4),
    "disaster_jump": (2e-6, 2e-5),
    "disaster": (2e-6, 2e-5),
    "chain": (1e-10, 1e-9),
    "chain_durable": (5e-8, 2e-7),
    "growth_spread": (2e-5, 2e-4),
}
"""On the mean and the largest relative error: each example's own, or less where it is met tenfold."""


@pytest.mark.parametrize(
    "name", slow_but(LIMITS, *LIMITS.keys() - {"resale", "resale_split", "stocks", "storage", "growth_spread"})
)
def test_the_policy_is_the_true_one_and_its_error_is_not_understated(name):
    found, (mean, largest) = gallery.run(name), LIMITS[name]
    assert found.mean <= mean
    assert found.largest <= largest
    assert found.holds, found
