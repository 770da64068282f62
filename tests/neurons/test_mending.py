"""Borders that a registration left, and odd rows that a bidirectional scan shifted."""

import io
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.errors import FileError
from acquisition.files.arrays import series_of
from acquisition.files.axes import NamedAxes
from app.jobs.neurons.corrected import CorrectedMovie
from app.jobs.neurons.mending import Mending
from app.jobs.neurons.survey import survey_of
from reconstruction.neurons.motion.borders import RIM_PX
from reconstruction.progress import Progress
from tests.neurons.movies import CENTRES, SHAPE, counts, firing, photons, rows_of_cells

TRUTH = firing(160)
LIGHT = photons(TRUTH)
Y, X = np.indices(SHAPE)
WHOLE_SHIFTS_PX = np.random.default_rng(3).integers(-4, 5, (len(LIGHT), 2))


def as_series(movie):
    return series_of(movie, NamedAxes("TYX"), Path("movie"), "array")


def mended(movie):
    """What the movie is found to need, and each frame with it."""
    series = as_series(movie)
    mending = Mending.needed_by(series, 0, lambda: None)
    return mending, [mending.of(series, time, 0, 0, 0) for time in range(len(movie))]


def outside(shifts_px):
    """What a registration by those shifts (time, [y, x]) has no data for."""
    down, right = shifts_px.T[..., None, None]
    y, x = Y + down, X + right
    return (y < 0) | (y >= SHAPE[0]) | (x < 0) | (x >= SHAPE[1])


def bordered(movie, value=0):
    return np.where(outside(WHOLE_SHIFTS_PX[: len(movie)]), value, movie)


def with_shifted_rows(movie, shift_px):
    shifted = movie.copy()
    shifted[:, 1::2] = np.roll(movie[:, 1::2], shift_px, axis=2)
    return shifted


def assert_true_traces(result):
    assert result["neurons"] == len(CENTRES) and not result["spoilt_frames"]
    dff = result.datasets["dff"][rows_of_cells(result.datasets["centre_px"])]
    sizes = np.sum(dff * TRUTH, axis=1) / np.sum(TRUTH**2, axis=1)
    np.testing.assert_allclose(sizes, 60 / 80, rtol=0.15)


UNHARMED = {
    "cells": lambda light: counts(light),
    "floats": lambda light: counts(light).astype(np.float32),
    "moving": lambda light: counts([np.roll(each, n % 5, (0, 1)) for n, each in enumerate(light)]),
    "noise": lambda light: counts(np.full_like(light, 20)),
    "few photons": lambda light: counts(light / 100, offset=0),
    "one photon": lambda light: counts(light / 20, offset=0),
    "round field": lambda light: counts(light) * (np.hypot(Y - 24, X - 32) < 30),
    "fixed black edge": lambda light: counts(light) * (X > 3),
    "slanted stripes": lambda light: counts(light + 50 * (1 + np.sin((X - 2 * Y) / 3))),
    "constant": lambda light: np.full(light.shape, 7, np.uint16),
}


@pytest.mark.parametrize("kind", UNHARMED)
def test_a_movie_that_needs_nothing_is_left_exactly_alone(kind):
    movie = UNHARMED[kind](LIGHT[:60])
    mending, frames = mended(movie)
    assert not mending.remarks()
    assert all(frame.is_unseen is None for frame in frames)
    np.testing.assert_array_equal([frame.image for frame in frames], movie, strict=True)


@pytest.mark.parametrize("shift_px", [-7, -1, 1, 2, 5])
def test_shifted_rows_are_put_back_exactly(shift_px):
    movie = counts(LIGHT[:60])
    mending, frames = mended(with_shifted_rows(movie, shift_px))
    assert mending.row_shift_px == shift_px
    scanned = slice(None, -shift_px) if shift_px > 0 else slice(-shift_px, None)
    images = np.array([frame.image for frame in frames])
    np.testing.assert_array_equal(images[..., scanned], movie[..., scanned])


def test_shifted_rows_are_found_in_an_odd_number_of_rows():
    assert mended(with_shifted_rows(counts(LIGHT[:60, :45]), 3))[0].row_shift_px == 3


def test_cells_with_shifted_rows_stay_whole_and_the_report_says_so():
    result = photonloom.traces(with_shifted_rows(counts(LIGHT), -5), axes="TYX", rate_hz=10)
    assert_true_traces(result)
    assert "Every other row was shifted by 5 px" in result["remarks"]


def test_a_black_border_is_unseen_with_its_rim():
    _, frames = mended(bordered(counts(LIGHT[:60])))
    square = np.ones((1, 2 * RIM_PX + 1, 2 * RIM_PX + 1), bool)
    expected = ndimage.binary_dilation(outside(WHOLE_SHIFTS_PX[:60]), square, border_value=1)
    np.testing.assert_array_equal([frame.is_unseen for frame in frames], expected)


def test_a_single_border_is_found_though_the_sample_may_miss_it():
    movie = counts(LIGHT)
    movie[77, :, :5] = 0
    _, frames = mended(movie)
    assert [n for n, frame in enumerate(frames) if frame.is_unseen is not None] == [77]
    assert frames[77].is_unseen[:, :5].all()


@pytest.mark.parametrize("value", [0, np.nan])
def test_changing_borders_make_no_neurons_and_no_motion(value):
    result = photonloom.traces(bordered(counts(LIGHT), value), axes="TYX", rate_hz=10, offset=100)
    assert_true_traces(result)
    assert result["largest_shift_px"] < 0.3
    assert np.isfinite(result.datasets["mean_image"]).all()


def test_edges_that_shifts_of_under_a_pixel_dimmed_make_no_neurons():
    shifts_px = np.random.default_rng(4).uniform(-0.9, 0.9, (len(LIGHT), 2))
    kept = [ndimage.shift(np.ones(SHAPE), by, order=1, mode="grid-constant") for by in shifts_px]
    assert_true_traces(photonloom.traces(counts(LIGHT) * kept, axes="TYX", rate_hz=10, offset=100))


@pytest.mark.parametrize(("place", "value"), [((20, 30), np.nan), ((0, 0), np.inf)])
def test_values_that_are_no_border_are_refused(place, value):
    movie = counts(LIGHT[:20]).astype(np.float32)
    movie[7][place] = value
    with pytest.raises(FileError, match="frame 7, plane 0"):
        mended(movie)


@pytest.mark.parametrize(("is_harmed", "version"), [(False, 1), (True, 2)])
def test_a_stored_movie_is_mended_as_it_was(tmp_path, is_harmed, version):
    movie = counts(LIGHT[:40])
    series = as_series(bordered(with_shifted_rows(movie, 3)) if is_harmed else movie)
    surveying = survey_of(series, 0, still=True, folder=tmp_path, progress=Progress(None))
    with surveying as survey, h5py.File(io.BytesIO(), "w") as file:
        survey.movie.store(file)
        assert file["bend_px"].attrs["version"] == version
        stored = CorrectedMovie.stored_in(file, series)
    frame = stored.frame(5, 0)
    np.testing.assert_array_equal(frame, survey.movie.frame(5, 0))
    np.testing.assert_array_equal(frame[10:-10, 10:-10], movie[5, 10:-10, 10:-10])
    assert frame.min() > 100
