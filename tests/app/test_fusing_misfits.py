"""`fuse` on views that are empty, or do not belong together."""

import numpy as np
import pytest
from scipy import ndimage

import photonloom

SHAPE = (8, 110, 150)


def specimen(seed=0):
    spots = np.random.default_rng(seed).random(SHAPE) < 0.004
    cells = ndimage.gaussian_filter(1.0 * spots, (0.7, 1.5, 1.5))
    return 200 + 2500 * cells / cells.max()


def views():
    """Lit from the left and from the right, and blurred on the far side."""
    sharp = specimen()
    blurred = ndimage.gaussian_filter(sharp, (0, 4, 4))
    lost = np.linspace(-0.6, 1.4, SHAPE[-1]).clip(0, 1)
    lights = [sharp + share * (blurred - sharp) for share in (lost, lost[::-1])]
    return list((100 + np.random.default_rng(1).poisson(lights)).astype(np.uint16))


@pytest.mark.parametrize("side", [None, "left"])
def test_views_that_fit_raise_no_doubt(side):
    assert not photonloom.fuse(views(), light_from=side)["warnings"]


def test_noise_raises_no_doubt():
    noise = np.random.default_rng(0).poisson(100, (2, *SHAPE)).astype(np.uint16)
    assert not photonloom.fuse(list(noise), light_from="top")["warnings"]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda right: right[..., ::-1], "flipped in x."),
        (lambda right: right[::-1, ::-1], "flipped in yz."),
        (lambda right: np.roll(right, 8, axis=1), "about 0, 8, 0 pixels apart"),
        (lambda right: np.roll(right, -2, axis=0), "about -2, 0, 0 pixels apart"),
    ],
)
def test_a_second_view_that_does_not_fit_is_warned_of(spoil, said):
    left, right = views()
    [warning] = photonloom.fuse([left, spoil(right)])["warnings"]
    assert said in warning


def test_a_view_that_is_given_twice_is_pointed_out():
    left, _ = views()
    assert "the same images" in photonloom.fuse([left, left.copy()])["remarks"]


@pytest.mark.parametrize("side", ["right", "top"])
def test_a_side_that_the_views_contradict_is_warned_of_and_not_repeated_as_a_finding(side):
    found = photonloom.fuse(views(), light_from=side)
    assert f"is taken to be the sharper at the {side}" in found["remarks"]
    assert "sharper at the left, so check --light-from" in found["warnings"][0]


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("dropped", [np.s_[5], np.s_[:]])
def test_a_dropped_slice_is_taken_from_the_other_view(which, dropped):
    pair = views()
    pair[which][dropped] = 0
    np.testing.assert_array_equal(photonloom.fuse(pair).image[dropped], pair[1 - which][dropped])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_dark_first_time_point_does_not_settle_the_side(side):
    dark = np.random.default_rng(2).poisson(100, (2, *SHAPE)).astype(np.uint16)
    lit = views() if side == "left" else views()[::-1]
    movies = [np.stack([first, later, later]) for first, later in zip(dark, lit, strict=True)]
    assert photonloom.fuse(movies, axes="TZYX")["light_from"] == side
