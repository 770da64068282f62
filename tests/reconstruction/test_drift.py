"""The arithmetic of holding, against known answers."""

import numpy as np
import pytest
from scipy import ndimage

from reconstruction.holding.evidence import Estimate, Evidence
from reconstruction.holding.matching import has_content, match
from reconstruction.holding.tracking import Tracker


def texture(seed):
    return 50 + 200 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 120)), 2)


def picture(image):
    return np.random.default_rng(0).poisson(image[None, 20:70, 25:95].clip(0)).astype(np.float32)


def test_a_shift_is_found_within_a_tenth_of_a_pixel_and_another_field_is_not():
    moved = 3 * ndimage.shift(texture(1), (7.3, -12.6))
    found = match(picture(texture(1)), picture(moved), np.zeros(2))
    assert found.shift_px == pytest.approx((7.3, -12.6), abs=0.1)
    assert match(picture(texture(1)), picture(texture(2)), np.zeros(2)) is None


@pytest.mark.parametrize("mean", [0, 0.002, 0.05, 3, 1000])
def test_noise_is_no_content(mean):
    noise = np.random.default_rng(3).poisson(mean, (20, 3, 32, 40)).astype(np.float32)
    assert not any(map(has_content, noise)) and has_content(picture(texture(1)))


def test_two_pictures_tell_the_side_of_a_thin_specimen():
    offsets_um = np.linspace(-1, 1, 401)
    frame, look = (
        Evidence(offsets_um, -(((abs(offsets_um) - um) / 0.02) ** 2)) for um in (0.4, 0.15)
    )
    assert frame.given(Estimate(0, 0.3)) == pytest.approx((0, 0.4), abs=0.01)
    both = frame.joined(look, Estimate(0.25, 0.05))
    assert both.given(Estimate(0, 0.3)).um == pytest.approx(-0.4, abs=0.01)


def test_a_steady_drift_is_foreseen_and_a_jump_is_no_rate():
    tracker = Tracker(0.1, 0.0, scatters=False)
    for time_s in range(1, 12):
        drift_um = 0.02 * time_s + 0.5 * (time_s > 9)
        tracker.take(time_s, Estimate(drift_um, 0.01), after_move=False)
    assert tracker.drift_at(12).um == pytest.approx(0.74, abs=0.02)
