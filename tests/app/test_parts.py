"""A job on part of a file gives what it would on a file that held only that part."""

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import photonloom
from acquisition.calibrations import Alignment, read_calibration
from app.jobs.part import Part
from app.jobs.time_left import TimeLeft
from tests import decays, volumes
from tests.recordings import Taken
from tests.support import run_command

MOVIE = np.random.default_rng(0).integers(40_000, 65_536, (7, 2, 3, 9, 12), np.uint16)


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    path = tmp_path_factory.mktemp("parts") / "movie.ome.tif"
    metadata = {"axes": "TZCYX", "TimeIncrement": 0.5, "Channel": {"Name": ["a", "b", "c"]}}
    tifffile.imwrite(path, MOVIE, photometric="minisblack", metadata=metadata)
    return path


def spans(length):
    return st.lists(st.integers(0, length), min_size=2, max_size=2, unique=True).map(sorted)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(spans(7), st.integers(0, 2), spans(9), spans(12), st.integers(1, 3))
def test_any_part_has_its_own_values_times_and_names(movie, times, channel, rows, columns, summed):
    summed = min(summed, times[1] - times[0])
    result = photonloom.export(
        movie, times=times, channel=channel, crop=(rows, columns), sum_frames=summed
    )
    firsts = np.arange(times[0], times[1] - summed + 1, summed)
    part = MOVIE[:, :, [channel], slice(*rows), slice(*columns)]
    expected = [part[first : first + summed].sum(axis=0) for first in firsts]
    np.testing.assert_array_equal(result.images[...], expected)
    assert result.images.times_s.tolist() == (firsts * 0.5).tolist()
    assert result.images.channel_names == ("abc"[channel],)
    assert bool(result["warnings"]) == bool((times[1] - times[0]) % summed)


@pytest.mark.parametrize("typed", ["2:5,0:12", " 2 : 5 ; :12", "[2:5, 0:12]", np.s_[2:5, :12]])
def test_a_crop_is_read_however_it_is_typed(typed):
    assert Part(crop=typed).crop == "2:5,0:12"


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("times", "5:9", "--times 5:9 reaches past the end of .*movie.ome.tif.* 0:7"),
        ("times", "7:", "reaches past"),
        ("times", "3:3", "is empty"),
        ("times", "-2:", "give A:B"),
        ("times", "1-4", "give A:B"),
        ("times", range(0, 6, 2), "give A:B"),
        ("crop", "0:12,0:9", "--crop 0:12,0:9 reaches past .* 0:9,0:12"),
        ("crop", "4,5", "Y0:Y1,X0:X1"),
        ("crop", "0:4", "Y0:Y1,X0:X1"),
        ("channel", 3, "has 3 channel"),
        ("position", 1, "no position 1"),
        ("sum_frames", 8, "more than the 7"),
        ("sum_frame", 2, "did you mean 'sum_frames'"),
    ],
)
def test_a_part_that_is_not_there_is_refused(movie, tmp_path, option, value, cause):
    with pytest.raises(photonloom.AcquisitionError, match=cause):
        photonloom.export(movie, tmp_path / "part.h5", **{option: value})
    assert not list(tmp_path.iterdir())


def test_the_command_takes_a_part_and_says_how_large_it_is(movie, tmp_path):
    part = ["--times", "1:5", "--channel", "2", "--crop", "1:4,2:9", "--sum-frames", "2"]
    done = run_command("export", movie, "-o", tmp_path / "part.ome.tif", *part)
    assert "The result will take about 1 kB." in done.stdout
    expected = MOVIE[1:5, :, 2, 1:4, 2:9].reshape(2, 2, 2, 3, 7).sum(axis=1)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "part.ome.tif"), expected)
    (step,) = photonloom.info(tmp_path / "part.ome.tif")["provenance"]["steps"]
    assert step["part"] == {"times": "1:5", "channel": 2, "crop": "1:4,2:9", "sum_frames": 2}


def test_a_batch_splits_the_part(movie, tmp_path):
    done = photonloom.batch("export", movie, tmp_path, times="1:7", sum_frames=2, split=2)["done"]
    parts = np.concatenate([photonloom.open_file(path)[...] for path in done])
    np.testing.assert_array_equal(parts, MOVIE[1:].reshape(3, 2, *MOVIE.shape[1:]).sum(axis=1))


def test_a_channel_of_a_scan_is_a_colour(tmp_path):
    path = Taken("ism", times=2, colours=2).write(tmp_path / "scan.h5")
    whole = photonloom.reconstruct(path, method="sum")
    red = photonloom.reconstruct(path, method="sum", channel=1)
    np.testing.assert_array_equal(red.image, whole.image[:, 1])
    assert red["optics"]["excitation_nm"] == red.images.metadata["optics"]["excitation_nm"] == 640
    assert photonloom.export(path, channel=1).images.shape[2] == 25
    with pytest.raises(photonloom.SettingsError, match="has 2 colour"):
        photonloom.export(path, channel=2)


def test_a_sum_with_a_missing_frame_is_blank(tmp_path):
    path = Taken("transim", times=4, colours=2, lost=frozenset({3})).write(tmp_path / "fish.h5")
    summed = photonloom.export(path, sum_frames=2).images
    assert summed.blank[:, 0].tolist() == [[False, True], [False, False]]
    assert summed[:, 0, :, 0, 0].tolist() == [[1 + 3, 0], [5 + 7, 6 + 8]]


def test_decays_are_summed_with_their_pulses_together(tmp_path):
    counts = np.random.default_rng(1).poisson(3, (6, 8, 91, 25)).astype(np.uint16)
    trigger = np.roll(np.r_[40.0, np.zeros(90)], 12)
    path = decays.write_dfd(tmp_path / "flim.h5", counts, trigger=trigger)
    with h5py.File(path, "r+") as file:
        for name in ("data", "data_channels_extra"):
            first = file.pop(name)[0]
            file[name] = [first, np.roll(first, 30, axis=3), np.roll(first, -7, axis=3)]
    seen = []

    def look(request):
        with request.open() as series:
            place = (0, 0, 0)
            seen.extend([series.decays.read(place, slice(1, 3)), series.decays.trigger(place)])
            return request.write(series)

    photonloom.Job("look", "Look.", look)(path, sum_frames=3, crop="2:6,1:5")
    np.testing.assert_array_equal(seen[0], 3 * counts[3:5, 1:5])
    assert np.flatnonzero(seen[1]).tolist() == [12]


@pytest.mark.usefixtures("reports_not_rendered")
def test_lifetimes_of_a_crop_are_those_of_the_whole():
    _, image = decays.structure(0, 0, 400, shape=(20, 28))
    counts = decays.counts_of([(image, decays.timing(2.5))])
    options = {"axes": "YXHC", "laser_mhz": 40, "method": "sum", "smooth_px": 0}
    options["irf"] = decays.scatterer(decays.timing(0))
    part = photonloom.lifetime(counts, crop="4:16,6:26", **options)
    alone = photonloom.lifetime(counts[4:16, 6:26], **options)
    np.testing.assert_array_equal(part.datasets["lifetime_ns"], alone.datasets["lifetime_ns"])
    assert part["median_ns"] == pytest.approx(2.5, rel=0.05)


@pytest.mark.usefixtures("reports_not_rendered")
def test_an_alignment_holds_across_crops(tmp_path):
    shape = (120, 140)
    matrices = volumes.plane_matrices(np.random.default_rng(0), shape, 2, stagger_px=6)
    scan = volumes.bead_scan(0, matrices, [0, 8], shape, area_px=250)
    file = tmp_path / "alignment.json"
    found = photonloom.align(scan, file, axes="ZCYX", z_step_um=2, crop="20:120,0:110")
    assert read_calibration(Alignment, file).plane_shape == shape
    assert volumes.corner_error_px(found, matrices, shape) < 0.5
    in_focus = np.stack([scan[8, 0], scan[12, 1]])
    for crop, summed in ((None, 1), ("50:120,40:140", 3)):
        repeated = np.stack([in_focus] * summed)
        options = {"axes": "TZYX", "alignment": file, "crop": crop, "sum_frames": summed}
        first, second = photonloom.reconstruct(repeated, **options).images[0, :, 0]
        both = (first > 0) & (second > 0)
        assert np.corrcoef(first[both], second[both])[0, 1] > 0.9
        assert np.median(second[both]) == pytest.approx(np.median(first[both]), rel=0.03)


@pytest.mark.usefixtures("reports_not_rendered")
def test_traces_of_a_part_keep_their_clock_and_their_offset():
    movie, *_ = volumes.calcium_movie(1, frames=160, shape=(48, 56), cells=9, motion_px=0)
    both = np.stack([np.full_like(movie, 100), movie], axis=1)
    common = {"diameter_px": 8, "still": True}
    part = photonloom.traces(
        both, axes="TCYX", channel=1, times="20:", sum_frames=2, rate_hz=10, offset=100, **common
    )
    summed = movie[20::2].astype(np.uint32) + movie[21::2]
    alone = photonloom.traces(summed, rate_hz=5, offset=200, **common)
    assert part["neurons"] > 2
    np.testing.assert_allclose(part.datasets["dff"], alone.datasets["dff"])
    np.testing.assert_allclose(part.datasets["time_s"], 2 + alone.datasets["time_s"])


def test_a_mask_and_opposed_views_are_cropped_to_match():
    stack = np.random.default_rng(2).poisson(200, (4, 64, 80)).astype(np.uint16)
    stack[:, np.r_[18:20, 30:33, 41:45, 52:54]] //= 2
    mask = np.zeros((64, 80), bool)
    mask[:, 50:] = True
    clean = photonloom.destripe(stack, mask=mask, crop="10:60,20:80", light_from="left").image
    np.testing.assert_array_equal(clean[:, :, 30:], stack[:, 10:60, 50:])
    assert clean[:, 21, :25].mean() > 150
    options = {"along": "detection", "flip": "x", "registered": True, "crop": "0:40,0:30"}
    fused = photonloom.fuse([stack, stack[..., ::-1]], **options)
    np.testing.assert_allclose(fused.image, stack[:, :40, :30], atol=1)


def test_the_time_left_follows_the_recent_pace():
    now_s = 0.0
    left = TimeLeft(lambda: now_s)
    left.note(0)
    now_s = 5
    left.note(1e-4)
    assert str(left) == ""
    for now_s in range(6, 200):  # a quick start, and then a thousandth each second
        left.note(0.3 + now_s / 1000)
    assert left.seconds == pytest.approx(501) and str(left) == "about 8 min left"
