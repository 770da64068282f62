"""What `densify` says of how far its planes can be trusted."""

import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.errors import SettingsError


def specimen(sigma_z, shape=(7, 60, 90)):
    """Its planes are the more alike, the larger `sigma_z` is."""
    grain = np.random.default_rng(0).normal(size=(shape[0] + 40, *shape[1:]))
    fine, coarse = (ndimage.gaussian_filter(grain, (sigma_z, px, px))[20:-20] for px in (2, 8))
    return (500 + 60 * fine / fine.std() + 60 * coarse / coarse.std()).astype(np.float32)


def test_planes_that_follow_from_their_neighbours_are_trusted():
    found = photonloom.densify(specimen(sigma_z=3), axes="ZYX")
    [trust] = found["trust"]
    assert trust["planes_left_out"] == 4
    assert min(trust["outlines_explained"], trust["detail_explained"]) > 0.9
    assert "close to the truth" in found["remarks"]


@pytest.mark.parametrize("kind", ["unrelated", "noise", "blank"])
def test_nothing_is_claimed_where_there_is_nothing_to_go_by(kind):
    stack = {
        "unrelated": specimen(sigma_z=0),
        "noise": np.random.default_rng(1).poisson(100, (7, 60, 90)).astype(np.uint16),
        "blank": np.full((7, 60, 90), 100, np.uint16),
    }[kind]
    found = photonloom.densify(stack, axes="ZYX")
    assert found["trust"][0]["detail_explained"] < 0.1
    assert "Do not rely" in found["remarks"]


def test_the_plane_that_is_predicted_is_never_shown():
    stack = specimen(sigma_z=3, shape=(3, 60, 90))
    stack[1] += 200
    [trust] = photonloom.densify(stack, axes="ZYX")["trust"]
    assert trust["error_counts"] == pytest.approx(200, abs=20)
    assert trust["linear_error_counts"] == pytest.approx(200, abs=5)


def test_each_channel_is_judged_where_it_has_light():
    stack = np.full((5, 2, 70, 700), 100, np.float32)
    stack[:, 0, :, 600:] = specimen(sigma_z=3, shape=(5, 70, 100))
    stack[:, 1, :, :100] = specimen(sigma_z=0, shape=(5, 70, 100))
    found = photonloom.densify(stack, axes="ZCYX", factor=2)
    steady, changing = found["trust"]
    assert changing["error_counts"] > 3 * steady["error_counts"] > 0
    assert "Channel 1: " in found["remarks"]


def test_two_planes_cannot_be_checked():
    found = photonloom.densify(specimen(sigma_z=3)[:2], axes="ZYX")
    assert found["trust"] == [None]
    assert "could not be checked" in found["remarks"]


def test_a_model_and_a_built_in_network_are_not_given_together(tmp_path):
    with pytest.raises(SettingsError, match="--network"):
        photonloom.densify(specimen(sigma_z=3), model=tmp_path / "mine", network="tinn")


def unrelated_planes():
    return specimen(sigma_z=0) / 20 + 75


@pytest.mark.parametrize("flaw", ["hot pixel", "hot pixels", "zero border", "staggered borders"])
def test_what_the_camera_or_a_registration_adds_earns_no_trust(flaw):
    stack = unrelated_planes()
    if flaw == "hot pixel":
        stack[:, 20, 31] += 4000
    elif flaw == "hot pixels":
        stack[:, 5::11, 7::23] += 1000
    for z, plane in enumerate(stack):
        plane[:, : {"zero border": 13, "staggered borders": 10 + z}.get(flaw, 0)] = 0
    found = photonloom.densify(stack, axes="ZYX", factor=2)
    [trust] = found["trust"]
    assert max(trust["outlines_explained"], trust["detail_explained"]) < 0.2
    assert "Do not rely" in found["remarks"]


def test_inferred_planes_are_no_test_of_a_network(tmp_path):
    photonloom.densify(unrelated_planes(), tmp_path / "once.ome.tif", axes="ZYX", factor=4)
    assert photonloom.densify(tmp_path / "once.ome.tif", factor=2)["trust"] == [None]


def test_a_dark_first_volume_does_not_speak_for_a_movie():
    lit = specimen(sigma_z=3)
    dark = np.random.default_rng(0).normal(100, 3, lit.shape)
    found = photonloom.densify(np.stack([dark, lit, lit]), axes="TZYX", factor=2)
    assert "close to the truth" in found["remarks"]


def test_aligned_planes_are_filled_in_alike_by_either_route_and_only_where_they_saw(tmp_path):
    recording, aligned = tmp_path / "fish.h5", tmp_path / "aligned.ome.tif"
    photonloom.record("sim-transim", recording, frames=1, settings={"rows": 256, "binning": 4})
    photonloom.reconstruct(recording, aligned)
    dense = photonloom.densify(recording, factor=2).image
    np.testing.assert_array_equal(photonloom.densify(aligned, factor=2).image, dense)
    is_unseen = (dense[:-2:2] == 0) & (dense[2::2] == 0)
    assert is_unseen.any()
    assert not dense[1::2][is_unseen].any()
    assert dense[1::2][~is_unseen].all()
