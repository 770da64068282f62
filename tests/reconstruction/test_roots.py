"""Moving sharp and sparse light by fractions of a pixel."""

import numpy as np
import pytest

from reconstruction.stitching.roots import ROOTS_REACH_PX, moved_by_roots

SHIFTS_PX = np.array([(0.5, 0.5), (-0.5, 0.2), (0.1, -0.3), (0, 0.4)])


def spot(centre_px, sigma_px):
    y, x = np.indices((41, 45)) - np.reshape(centre_px, (2, 1, 1))
    return np.exp(-(y**2 + x**2) / (2 * sigma_px**2)).astype(np.float32)


@pytest.mark.parametrize("sigma_px", [0.65, 1, 2])
def test_a_spot_is_as_sharp_as_if_it_had_been_taken_there(sigma_px):
    centre_px = np.array([20.2, 21.9])
    for shift_px in SHIFTS_PX:
        moved = moved_by_roots(spot(centre_px, sigma_px), shift_px)
        np.testing.assert_allclose(moved, spot(centre_px + shift_px, sigma_px), atol=0.04)


@pytest.mark.parametrize("sign", [1, -1])
def test_single_photons_keep_their_light_and_their_sign(sign):
    photons = np.pad(np.random.default_rng(0).poisson(0.05, (30, 40)), 4).astype(np.float32)
    for shift_px in SHIFTS_PX:
        moved = sign * moved_by_roots(sign * photons, shift_px)
        assert moved.min() >= 0 and moved.sum() == pytest.approx(photons.sum(), rel=1e-4)


def test_a_window_with_its_margin_is_moved_as_the_whole_is():
    photons = np.random.default_rng(0).poisson(0.3, (40, 70)).astype(np.float32)
    whole = moved_by_roots(photons, SHIFTS_PX[0])
    part = moved_by_roots(photons[:, : 30 + ROOTS_REACH_PX], SHIFTS_PX[0])
    np.testing.assert_allclose(part[:, :30], whole[:, :30], atol=1e-6)
