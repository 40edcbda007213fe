"""An axis's coordinate, inside its range and beyond, against finite differences and the power that it stands for."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from asvfi.value.axis import Axis

warps = st.sampled_from([0.0, -0.8, 0.5, 3.0, 200.0])
powers = st.sampled_from([0.0, -2.0, -0.3, 0.7, 1.5])


def coordinate(axis, x):
    at = axis.locate(x)
    return at.t + (0 if at.beyond is None else at.beyond), at.slope + 0 * x, at.curvature + 0 * x


@settings(max_examples=60)
@given(warps, powers, st.sampled_from([(), (-1.0, 0.4)]), st.integers(0, 1000))
def test_the_derivatives_match_finite_differences_also_beyond_the_pole(warp, power, tails, seed):
    axis, rng = Axis(1.0, 3.0, warp, power, tails=tails), np.random.default_rng(seed)
    x = axis.at(rng.uniform(-3, 3, 30))
    if warp and not power:
        x = np.r_[x, axis.pole + rng.uniform(-0.1, 0.1, 10) / warp]
    _, slope, curvature = coordinate(axis, x)
    step = 1e-4 / (np.abs(curvature / slope) + 1 / (np.abs(x) + 1))
    up, down = coordinate(axis, x + step), coordinate(axis, x - step)
    assert_allclose((up[0] - down[0]) / (2 * step), slope, rtol=1e-6)
    assert_allclose((up[1] - down[1]) / (2 * step), curvature, rtol=1e-5, atol=1e-9)


@given(st.floats(-3, 0.9).filter(lambda exponent: abs(exponent) > 0.01))
def test_beyond_its_ends_an_axis_is_a_power_of_the_state_with_the_slope_at_the_end(exponent):
    axis = Axis(1.0, 4.0, warp=3.0, power=exponent * np.log(4) / 2)
    for end, t, x in (1, -1, np.linspace(0.15, 0.99, 9)), (4, 1, np.linspace(4.1, 100, 9)):
        assert_allclose(coordinate(axis, x)[0], t + 2 / np.log(4) * ((x / end) ** exponent - 1) / exponent, atol=1e-12)


@given(warps, powers, st.floats(-1.5, -0.2), st.floats(0.2, 1.5))
def test_another_range_keeps_the_coordinate_and_the_power(warp, power, low, high):
    axis = Axis(1.0, 3.0, warp, power * bool(warp))
    other, t = axis.between(axis.at(low), axis.at(high)), np.linspace(-1, 1, 9)
    assert_allclose(other.at(t), axis.at(low + (high - low) * (t + 1) / 2), rtol=1e-12)
    assert_allclose(other.locate(other.at(t)).t, t, atol=1e-12)
    assert_allclose(other.power, axis.power * (high - low) / 2, rtol=1e-12)
