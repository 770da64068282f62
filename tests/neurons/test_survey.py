"""The first reading of a movie: motion, spoilt frames, bins, and the corrected movie."""

import errno
import io
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal

from acquisition.errors import FileError
from acquisition.files.series import Series, Shape, for_each_plane
from app.jobs.neurons.binned import bin_frames_for, bins_of
from app.jobs.neurons.corrected import CorrectedMovie, Spoilt
from app.jobs.neurons.survey import survey_of
from reconstruction.filters import blur
from reconstruction.neurons.motion.summing import CorrectedSum
from reconstruction.neurons.motion.template import sampled_template
from reconstruction.neurons.motion.tracker import MotionTracker
from reconstruction.neurons.motion.warping import bend_field_px, moved_back
from reconstruction.neurons.stretches import stretches_of
from reconstruction.progress import Progress, ignore_progress

SHAPE = (72, 88)
Y, X = np.indices(SHAPE)
FRAMES = 48
NO_BEND = np.zeros((2, 4, 4), np.float32)


def cells(seed=0, down=0.0, right=0.0):
    """Twenty soft discs (cell, y, x), displaced by numbers or by images."""
    grid = np.stack(np.meshgrid(np.linspace(12, 60, 4), np.linspace(12, 76, 5)), -1).reshape(-1, 2)
    centres = grid + np.random.default_rng(seed).uniform(-5, 5, grid.shape)
    y, x = centres.T[:, :, None, None]
    return 1 / (1 + np.exp(2 * (np.hypot(Y - down - y, X - right - x) - 4)))


def tissue(**place):
    return 20 + 60 * cells(**place).sum(axis=0)


def counts(light):
    return (np.random.default_rng(1).poisson(light) + 100).astype(np.uint16)


def calcium(spikes):
    return signal.lfilter([1.0], [1, -0.85], spikes, axis=0)


def series_of(images, times_s=None):
    """From (time, y, x), or from (time, channel, y, x)."""
    images = images.reshape(len(images), 1, -1, *images.shape[-2:])
    shape = Shape(*images.shape)
    series = Series(
        path=Path("movie.tif"), format="test", shape=shape, dtype=images.dtype,
        read=lambda time, z: images[time, z],
    )  # fmt: skip
    times_s = np.arange(shape.t) / 10 if times_s is None else times_s
    return series.with_facts(times_s=for_each_plane(times_s, shape))


@pytest.fixture
def survey(tmp_path):
    def of(series, on_progress=None, **options):
        options = {"still": False, "folder": tmp_path} | options
        return survey_of(series, 0, progress=Progress(on_progress), **options)

    return of


def test_shifts_of_a_seventh_of_the_field_are_found_and_undone(survey):
    true_px = np.random.default_rng(2).uniform(-9, 9, (24, 2))
    light = [tissue(down=down, right=right) for down, right in true_px]
    found = survey(series_of(counts(light)))
    errors_px = found.movie.shifts_px[:, 0] - true_px
    assert errors_px.std(axis=0).max() < 0.06
    down, right = -errors_px.mean(axis=0)
    assert (found.mean[0] - 100 - tissue(down=down, right=right))[10:-10, 10:-10].std() < 1.6
    assert not found.movie.spoilt.any()


def test_a_sudden_bend_is_undone_and_the_other_frames_stay_still(survey):
    bend_px = 4 * ((X - 44) / 34) ** 2
    light = np.array([tissue()] * 24)
    light[9], light[10] = tissue(down=bend_px), tissue(down=-bend_px)
    movie = survey(series_of(counts(3 * light))).movie
    for time, sign in (9, 1), (10, -1):
        shift_px, knots_px = movie.motion(time, 0)
        errors_px = bend_field_px(knots_px, SHAPE)[0] + shift_px[0] - sign * bend_px
        assert np.sqrt(np.mean(errors_px[10:-10, 10:-10] ** 2)) < 0.2
    assert np.flatnonzero(movie.bends_px.any(axis=(1, 2, 3, 4))).tolist() == [9, 10]
    assert not movie.spoilt.any()


def test_frames_that_share_a_bend_keep_their_own_shifts():
    still = counts([tissue()] * 8)
    template, _ = sampled_template(still.__getitem__, np.arange(8), False, ignore_progress)
    bend_px = 2 * np.sin(X / 20)
    rights_px = [-3.4, 0.6, 2.2]
    frames = counts([tissue(down=2 * np.sin((X - each) / 20), right=each) for each in rights_px])
    motion = MotionTracker(template).track(list(frames))
    down_px, right_px = bend_field_px(motion.knots_px, SHAPE)[:, 10:-10, 10:-10]
    assert motion.shifts_px[:, 1] + right_px.mean() == pytest.approx(rights_px, abs=0.1)
    assert (down_px - bend_px[10:-10, 10:-10]).std() < 0.2


def harmless(kind):
    generator = np.random.default_rng(3)
    burst = calcium(np.arange(FRAMES) == 20)[:, None, None]
    if kind == "noise":
        return np.full((FRAMES, *SHAPE), 0.5)
    if kind == "fixed pattern":
        return np.zeros((FRAMES, 1, 1)) + generator.uniform(2, 9, SHAPE) + 3 * (X % 4 == 0)
    if kind == "dark at rest":
        return 2 + np.tensordot(60 * calcium(generator.random((FRAMES, 20)) < 0.01), cells(), 1)
    if kind == "dark at rest, all at once":
        return 2 + 60 * burst * cells().sum(axis=0)
    if kind == "burst and bleaching":
        return tissue() * (1 + 2 * burst) * np.linspace(1, 0.5, FRAMES)[:, None, None]
    return tissue() + 30 * burst


@pytest.mark.parametrize(
    "kind",
    [
        "noise",
        "fixed pattern",
        "dark at rest",
        "dark at rest, all at once",
        "burst and bleaching",
        "neuropil",
    ],
)
def test_neither_noise_nor_activity_is_motion_or_spoils_a_frame(survey, kind):
    movie = survey(series_of(counts(harmless(kind)))).movie
    assert not movie.shifts_px.any()
    assert not movie.bends_px.any()
    assert not movie.spoilt.any()


@pytest.mark.parametrize(
    ("cause", "times", "image"),
    [
        (Spoilt.DARK, np.r_[:5, 41:48], np.full(SHAPE, 0.5)),
        (Spoilt.DARK, np.r_[:22, 34:48], np.full(SHAPE, 0.5)),
        (Spoilt.STRAY_LIGHT, np.r_[7, 20:27], tissue() + 40),
        (Spoilt.STRAY_LIGHT, np.r_[20:27], tissue() + 40 * np.exp(-((X / 40) ** 2))),
        (Spoilt.MOTION, np.r_[20:25], (tissue() + tissue(seed=7, down=8, right=8)) / 2),
    ],
)
def test_spoilt_frames_are_named_and_left_out(survey, cause, times, image):
    light = np.array([tissue()] * FRAMES)
    light[times] = image
    images = counts(light)
    found = survey(series_of(images))
    good = np.setdiff1d(np.arange(FRAMES), times)
    assert found.movie.spoilt[:, 0].tolist() == [cause * (time in times) for time in range(FRAMES)]
    assert not found.movie.shifts_px[good if cause == Spoilt.MOTION else ...].any()
    np.testing.assert_allclose(found.mean[0], images[good].mean(axis=0), rtol=1e-5)
    assert [each.start for each in found.binned.times(0)] == good.tolist()


def test_bins_hold_the_good_frames_and_cross_no_gap(survey):
    time = np.arange(124)
    light = np.array([tissue()[:40, :50]] * len(time))
    light[[10, 21, 22]] += 200
    images = counts(light)
    seen = []
    series = series_of(images, time / 20 + 5 * (time >= 60))
    found = survey(series, still=True, on_frame=lambda time, *_: seen.append(time))
    assert seen == time.tolist()
    assert found.stretches == [range(60), range(60, 124)]
    bins = found.binned.times(0)
    assert bins == [each for each in bins_of(found.stretches, 3) if each != range(21, 24)]
    wanted = [images[[t for t in each if t != 10], 3:30, 7:].mean(axis=0) for each in bins]
    tile = found.binned.tile(0, slice(3, 30), slice(7, None))
    assert tile.flags.c_contiguous
    np.testing.assert_allclose(tile, np.dstack(wanted), rtol=1e-6)


def test_the_corrected_movie_is_sampled_stored_and_rebuilt(survey):
    green = counts([tissue(down=time % 5, right=2 * np.sin(Y / 25 + time)) for time in range(12)])
    series = series_of(np.stack([green, 2 * green], axis=1))
    movie = survey(series).movie
    assert movie.frame(4, 0)[-1] == pytest.approx(movie.mean[0, -1])  # it has left the field
    y, x = np.nonzero((Y + X) % 7)
    for channel in 0, 1:
        values = movie.sampler(0, y, x, channel)(4)
        np.testing.assert_allclose(values, movie.frame(4, 0, channel)[y, x], rtol=1e-3)
    with h5py.File(io.BytesIO(), "w") as file:
        movie.store(file)
        rebuilt = CorrectedMovie.stored_in(file, series)
        with pytest.raises(FileError, match=r"movie\.tif is one of \(5,"):
            CorrectedMovie.stored_in(file, series.choose_times(range(5)))
    images = rebuilt.as_series().read(4, 0)
    np.testing.assert_array_equal(images[0], movie.frame(4, 0))
    np.testing.assert_allclose(images[1, 8:-8, 8:-8], 2 * images[0, 8:-8, 8:-8], rtol=1e-5)


def test_neither_interpolating_nor_summing_blurs_by_much():
    image = blur(tissue(), 1)
    shifts_px = np.array([[0, 0], [0.5, 0.5], [2.4, -3.4], [-1.4, 1.45]], np.float32)
    total = CorrectedSum(image)
    for shift_px in shifts_px:
        frame = ndimage.shift(image, shift_px, order=5, mode="nearest")
        assert abs(moved_back(frame, shift_px, NO_BEND) - image)[6:-6, 6:-6].max() < 0.6
        total.add(frame, shift_px, NO_BEND)
    assert (total.take() / 4 - image)[6:-6, 6:-6].std() < 0.3  # a plain sum is off by 0.44


def test_a_full_disk_gives_one_message(survey, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(FileError, match=r"scratch file in .*No space left on device"):
        survey(series_of(counts([tissue()] * 6)))


def test_progress_only_rises(survey):
    shares = []
    survey(series_of(counts([tissue()] * 8)), shares.append)
    assert np.diff([0, *shares, 1]).min() > -1e-9
    assert max(shares) > 0.8


def test_stretches_end_at_gaps_but_not_at_lost_frames():
    times_s = [0, 0.1, 0.2, 0.4, np.nan, 0.6, 5, 5.1, 5.2, 0, 0.1]
    assert stretches_of(times_s) == [range(6), range(6, 9), range(9, 11)]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.sampled_from([None, 0.01, 0.1, 2]))
def test_bins_hold_each_time_once(lengths, period_s):
    ends = np.cumsum(lengths).tolist()
    stretches = [range(end - length, end) for end, length in zip(ends, lengths, strict=True)]
    bins = bins_of(stretches, bin_frames_for(ends[-1], period_s))
    assert [time for each in bins for time in each] == list(range(ends[-1]))
    assert set(ends) <= {each.stop for each in bins}
