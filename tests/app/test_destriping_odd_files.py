"""Offsets, saturation, and stripes that only a few slices show."""

import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from reconstruction.metrics import psnr_db
from simulators.light_sheet_damage import thin_shadows
from tests.light_sheets import tissue

SHAPE = (120, 170)


def on_a_dark_ground(seed=0):
    light = tissue(SHAPE, seed)
    light[:, 130:] = 0
    return light


def recorded(light, offset=100, seed=0):
    return (offset + np.random.default_rng(seed).poisson(light)).astype(np.float32)


def shadows(angle_deg=0):
    return thin_shadows(SHAPE, 0, inside=False, angle_deg=angle_deg)


@pytest.mark.parametrize("offset", [-300, 0, 100, 1000, 10_000, 32_768])
def test_the_result_hardly_depends_on_the_cameras_offset(offset):
    light = on_a_dark_ground()
    striped = recorded(light * shadows(), offset)
    found = photonloom.destripe(striped, light_from="left")
    assert psnr_db(found.image - offset, light) > psnr_db(striped - offset, light) + 6
    assert abs(found.image[:, 140:].mean(axis=1) - offset).max() < 15
    assert found["offsets_used"] == [pytest.approx(offset, abs=100)]  # a quarter of the light
    assert f"offset was taken as {found['offsets_used'][0]:g}" in found["remarks"]


@pytest.mark.parametrize("job", ["destripe", "fuse"])
def test_a_stated_offset_is_used_and_one_that_is_too_high_is_warned_of(job):
    striped = recorded(on_a_dark_ground() * shadows())

    def run(offset):
        if job == "destripe":
            return photonloom.destripe(striped, light_from="left", offset=offset)
        views = [striped, recorded(on_a_dark_ground() * shadows(), seed=1)]
        return photonloom.fuse(views, light_from="left", destripe=True, offset=offset)

    found = run(100)
    assert "taken as 100." in found["remarks"]
    assert not found["warnings"]
    assert "darker than --offset" in run(200)["warnings"][0]


@pytest.mark.parametrize("top", [255, 4095, 65535])
def test_saturated_pixels_stay_however_they_are_scattered(top):
    striped = recorded(tissue(SHAPE) * shadows()) * top / 560
    striped = striped.clip(0, top).astype(np.uint16)
    clean = photonloom.destripe(striped, light_from="left").image
    assert (clean != striped).any()
    assert (clean[striped == top] == top).all()


def test_pixels_that_outgrow_their_type_are_counted():
    light = tissue(SHAPE) / 2
    light[:, 60:64] = 300
    found = photonloom.destripe((light * shadows()).clip(0, 255).astype(np.uint8))
    assert "pixels outgrew the file's type" in found["remarks"]


@pytest.mark.parametrize("side", [None, "left"])
@pytest.mark.parametrize("striped", [(9, 10), (0, 1, 22, 23), tuple(range(4, 24))])
def test_slanted_stripes_are_found_wherever_in_a_series_they_are(striped, side):
    light = np.zeros((24, *SHAPE))
    light[list(striped)] = tissue(SHAPE) * shadows(angle_deg=12)
    found = photonloom.destripe(recorded(light).reshape(6, 4, *SHAPE), axes="TZYX", light_from=side)
    assert found["light_from"].startswith("left")
    assert found["angles_deg"][0] == pytest.approx(12, abs=0.6)
    assert found["destriped_images"] == len(striped)


def test_no_direction_is_claimed_where_nothing_was_found():
    found = photonloom.destripe(recorded(tissue(SHAPE)))
    assert found["remarks"] == "No stripes were evident, so nothing was changed."


def test_a_slice_that_is_masked_all_over_is_not_called_clean():
    found = photonloom.destripe(recorded(tissue(SHAPE) * shadows()), mask=np.ones(SHAPE, bool))
    assert found["remarks"] == "1 of 1 images are blank, saturated or masked all over."


@pytest.mark.parametrize("typed", ["11,9", "-12,5", " +7,5"])
def test_an_angle_that_may_have_a_decimal_comma_is_refused(typed):
    with pytest.raises(SettingsError, match="one angle or two"):
        photonloom.destripe(recorded(tissue(SHAPE)), angles_deg=typed)


@pytest.mark.parametrize("typed", ["-5,5", "0,5", "11;9", "11, 9", "5,-5", "-10,10"])
def test_a_pair_of_angles_is_taken_as_typed(typed):
    found = photonloom.destripe(recorded(tissue(SHAPE)), light_from="left", angles_deg=typed)
    assert len(found["angles_deg"]) == 2
