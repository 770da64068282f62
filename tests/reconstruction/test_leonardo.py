"""Leonardo's steps one by one, and its destriper with few steps of the network."""

import math

import numpy as np
import pytest
import torch

from reconstruction.lightsheet.directions import turned_back
from reconstruction.lightsheet.leonardo import destriper, fit
from reconstruction.lightsheet.leonardo.destriper import LeonardoDestriper
from reconstruction.lightsheet.leonardo.detail import with_detail
from reconstruction.lightsheet.leonardo.network import in_wedge
from reconstruction.lightsheet.leonardo.prior import persisting
from reconstruction.lightsheet.leonardo.smoothing import mean_along_rows
from reconstruction.lightsheet.leonardo.upsampling import steady_part
from reconstruction.lightsheet.leonardo.wavelets import DB2, DB4, Wavelet
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.metrics import psnr_db
from reconstruction.progress import ignore_progress

SHAPE = (37, 120)
DARK = Stripes()
ANY_KIND = Stripes(one_sided=False, bright=True)


@pytest.fixture
def few_steps(monkeypatch):
    monkeypatch.setattr(fit, "STEPS", 2)
    monkeypatch.setattr(fit, "_PRIOR_STEPS", 2)


def grain(shape):
    return np.random.default_rng(0).normal(1000, 10, shape).astype(np.float32)


def everywhere(image):
    return np.ones(image.shape, bool)


def stripes_of(kind):
    """The decades that stripes of every case of this kind have taken from a slice."""
    lost = np.zeros(SHAPE, np.float32)
    lost[5:7, 30:] += 0.3
    if not kind.one_sided:
        lost[5:7, :80] += 0.2  # on the same rays
        lost[14:16, :50] += 0.3
    if kind.bright:
        lost[24:26, 70:] -= 0.2
    if kind.bright and not kind.one_sided:
        lost[31:33, :40] -= 0.2
    return lost


@pytest.mark.parametrize("low_pass", [DB2, DB4])
@pytest.mark.parametrize("shape", [(13, 22), (2, 5)])
def test_a_wavelet_joins_what_it_has_split(low_pass, shape):
    image = torch.from_numpy(grain(shape))
    wavelet = Wavelet(low_pass, image.device)
    np.testing.assert_allclose(wavelet.join(*wavelet.split(image), shape), image, rtol=1e-4)


def test_a_running_mean_counts_only_what_is_inside():
    row = torch.tensor([[1.0, 2, 6, 7]])
    assert mean_along_rows(row, radius_px=1).tolist() == [[1.5, 3, 5, 6.5]]
    assert mean_along_rows(row, radius_px=9).tolist() == [[4, 4, 4, 4]]


@pytest.mark.parametrize(
    ("wedge_deg", "inside"), [(1, [-40]), (29, [-60, -40, -15]), (60, [-60, -40, -15, 10, 85])]
)
def test_the_wedge_lies_around_the_stripes_line(wedge_deg, inside):
    directions_deg = torch.tensor([-60, -40, -15, 10, 50, 85])
    turns = directions_deg.deg2rad()
    found = in_wedge(-turns.cos(), -turns.sin(), math.radians(40), wedge_deg)
    assert directions_deg[found].tolist() == inside


@pytest.mark.parametrize(("kernel_px", "first_kept"), [(3, 10), (8, 20), (9, 20), (999, 60)])
def test_upsampling_keeps_what_lasts_for_half_its_kernel(kernel_px, first_kept):
    change = np.zeros((2, 60), np.float32)
    change[0, 10:14] = change[0, 20:25] = 1
    steady = steady_part(change, kernel_px, ignore_progress)
    change[:, :first_kept] = 0
    np.testing.assert_array_equal(steady, change)


@pytest.mark.parametrize("kind", [DARK, Stripes(one_sided=False), Stripes(bright=True), ANY_KIND])
def test_the_prior_finds_the_depth_of_stripes_that_the_network_halved(kind):
    lost = stripes_of(kind)
    found = persisting(3 - lost, lost / 2, everywhere(lost), kind, 150, ignore_progress)
    middles = np.s_[:, 4::10]  # of the prior's columns
    np.testing.assert_allclose((found - np.median(found))[middles], lost[middles], atol=0.04)


def test_no_shadow_ends_in_light_from_one_side():
    lost = stripes_of(DARK)[:, ::-1].copy()
    found = persisting(3 - lost, lost, everywhere(lost), DARK, 20, ignore_progress)
    assert np.diff(found[5] - found[20]).min() > -1e-3


def test_detail_comes_back_but_no_stripe_does():
    lost = np.zeros(SHAPE, np.float32)
    lost[5:7] = 0.1
    spot = np.zeros_like(lost)
    spot[22, 70:76] = 0.1
    # The prior has taken out both, and guided upsampling neither.
    found = with_detail(3 - lost + spot, lost - spot, 0 * lost, 49, ignore_progress)
    np.testing.assert_allclose(found, lost, atol=0.01)


def test_stripes_from_the_top_and_bottom_are_removed(monkeypatch):
    monkeypatch.setattr(fit, "STEPS", 60)
    monkeypatch.setattr(fit, "_PRIOR_STEPS", 60)
    truth = turned_back(grain(SHAPE), "top")
    striped = truth * turned_back(10 ** -stripes_of(ANY_KIND), "top")
    clean = LeonardoDestriper("top-bottom", (0,), ANY_KIND)(striped, everywhere(striped))
    assert psnr_db(clean, truth) > psnr_db(striped, truth) + 5


def test_the_gain_is_turned_limited_and_applied_above_the_offset(monkeypatch):
    def shadows(logs, *_, **options):
        assert options == {"wedge_deg": 12, "kernel_px": 7}
        gain = np.ones_like(logs)
        gain[:, 0] = 100  # where the light enters
        gain[:, 1] = 2
        return np.log(gain)

    monkeypatch.setattr(destriper, "fit_shadows", shadows)
    image = grain((17, 23)).astype(np.uint16)
    image[-2, 3] = 90
    clean = LeonardoDestriper("bottom", (0,), DARK, 12, 7)(image, everywhere(image), offset=100)
    expected = image - 100.0
    expected[-1] *= 20
    expected[-2] *= 2
    np.testing.assert_allclose(clean, expected + 100, rtol=1e-5)


@pytest.mark.usefixtures("few_steps")
def test_unknown_pixels_stay_and_do_not_affect_the_others():
    image = grain((21, 34))
    known = everywhere(image)
    known[4:6] = known[10:15, 20:] = False
    spoilt = np.where(known, image, np.nan)
    destripe = LeonardoDestriper("right", (0,), DARK)
    clean = destripe(image, known, offset=100.3)
    np.testing.assert_array_equal(clean[~known], image[~known])
    np.testing.assert_array_equal(image, grain((21, 34)))
    found = destripe(spoilt, everywhere(image), offset=100.3)
    np.testing.assert_allclose(found, np.where(known, clean, np.nan), rtol=1e-3)


@pytest.mark.parametrize("counts", [0, 40, 255])
def test_a_constant_slice_stays_as_it_is(counts):
    image = np.full((16, 19), counts, np.uint8)
    clean = LeonardoDestriper("left", (0,), DARK)(image, everywhere(image), offset=100)
    np.testing.assert_array_equal(clean, image)


@pytest.mark.usefixtures("few_steps")
@pytest.mark.parametrize(("wedge_deg", "kernel_px"), [(1, 3), (89, 998)])
@pytest.mark.parametrize("kind", [DARK, ANY_KIND])
@pytest.mark.parametrize("background", [0, 60_000])
def test_the_smallest_slice_with_one_spot(wedge_deg, kernel_px, kind, background):
    image = np.full((16, 16), background, np.uint16)
    image[3, 11] += 1
    destripe = LeonardoDestriper("left", (-20, 7), kind, wedge_deg, kernel_px)
    shares = []
    clean = destripe(image, everywhere(image), on_progress=shares.append)
    assert clean.dtype == np.float32
    assert np.isfinite(clean).all()
    assert np.diff(shares).min() > -1e-9
    assert shares[-1] == 1
