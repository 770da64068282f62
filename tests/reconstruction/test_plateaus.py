import numpy as np
import pytest

from reconstruction.plateaus import find_plateaus

PLACES = np.arange(-10.0, 11.0)


def test_the_centre_is_between_the_flanks_wherever_the_top_is_highest():
    values = 100 + np.interp(PLACES, [-4.7, -0.7, 3.3, 7.3], [0, 50, 50, 0])
    values[PLACES == 3] += 2
    (plateau,) = find_plateaus(PLACES, values)
    assert (plateau.centre, plateau.width) == pytest.approx((1.3, 7.84))


def test_each_stretch_counts_and_those_at_the_ends_are_open():
    values = ((PLACES < -8) | (PLACES == 0) | (PLACES > 6)).astype(float)
    assert find_plateaus(PLACES, values) == [(-np.inf, -8.5), (-0.5, 0.5), (6.5, np.inf)]
    assert find_plateaus(PLACES, np.ones(21)) == []
