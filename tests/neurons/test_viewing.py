"""Outlines and time axes, without a window."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acquisition.calibrations import AlignedPlane, Alignment
from acquisition.files.provenance import Provenance, StaggeredPlanes
from acquisition.files.series import Series, Shape
from app.viewing.aligned import as_volume
from app.viewing.neurons.outlines import Grids, neurons_at, outline_of, pixels_inside
from app.viewing.neurons.time_axis import Columns, TimeAxis
from app.viewing.sheet import read_sheet
from app.viewing.source import Origin, Source
from app.viewing.view import Mode, View
from reconstruction.progress import ignore_progress


def two_trials(frames):
    """At 10 Hz, with a gap between them that is as long as each."""
    clock_s = np.arange(2 * frames) / 10
    clock_s[frames:] += frames / 10
    return TimeAxis(2 * frames, clock_s, [range(frames), range(frames, 2 * frames)])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 20), st.integers(0, 30), st.floats(0.5, 6), st.floats(0.5, 9))
def test_an_outline_holds_the_pixels_of_its_neuron_and_no_others(row, column, down, across):
    y, x = np.mgrid[:21, :31]
    mask = np.hypot((y - row) / down, (x - column) / across) <= 1
    outline = outline_of(0, *np.nonzero(mask))
    assert np.array_equal(pixels_inside(outline.polygon, mask.shape), mask)


def test_a_drawing_beyond_the_picture_holds_no_pixel():
    triangle = np.float32([(0, 0), (9, 0), (0, 9)])
    assert not any(pixels_inside(triangle + shift, (5, 7)).any() for shift in (-20, 20))


def test_a_click_finds_the_small_neuron_before_the_one_that_covers_it():
    square = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)])
    polygons = {4: 10 * square, 7: 2 * square + np.float32([6, 1])}
    assert neurons_at(polygons, 7, 2, reach_px=1) == [7, 4]
    assert neurons_at(polygons, 2, 7, reach_px=1) == [4]
    assert neurons_at(polygons, 10.5, 5, reach_px=1) == [4]
    assert neurons_at(polygons, 12, 5, reach_px=1) == []


@pytest.mark.parametrize("frames", [30, 50_003])
def test_a_line_keeps_every_peak_and_lifts_at_a_gap(frames):
    axis = two_trials(frames)
    trace = np.zeros(2 * frames, np.float32)
    trace[[7, 8, frames + 3]] = 5, np.nan, -2
    x, y = axis.line(trace, axis.whole, columns=200)
    assert len(x) < 500 and (np.nanmax(y), np.nanmin(y)) == (5, -2)
    is_drawn = np.isfinite(y[:-1] + y[1:])
    assert np.diff(x)[is_drawn].max() < frames / 10 / 20


def test_spoilt_frames_are_not_shaded_across_a_gap():
    marked = np.isin(np.arange(20), [2, 8, 9, 10])
    assert np.allclose(two_trials(10).spans_of(marked), [(0.2, 0.3), (0.8, 1), (2, 2.1)])


def test_a_raster_has_each_time_point_at_its_time_and_nothing_in_a_gap():
    axis = two_trials(4)
    row = Columns(axis, axis.whole, 120).spread(np.arange(1, 9, dtype=np.uint8))
    assert row[5::10].tolist() == [1, 2, 3, 4, 0, 0, 0, 0, 5, 6, 7, 8]


def test_outlines_follow_staggered_planes_into_every_layout():
    turned = ((0.999, -0.04, -6.0), (0.04, 0.999, 9.0), (0.0, 0.0, 1.0))
    planes = AlignedPlane(z_um=0, matrix=np.eye(3).tolist()), AlignedPlane(z_um=9, matrix=turned)
    alignment = Alignment(plane_shape=(30, 40), planes=planes)
    images = np.zeros((2, 1, 30, 40), np.float32)
    images[1, 0, 10:14, 20:27] = 1
    series = Series(
        path=Path("fish.h5"),
        format="made",
        shape=Shape(1, *images.shape),
        dtype=images.dtype,
        read=lambda time, z: images[z],
        provenance=Provenance(staggered=StaggeredPlanes(alignment=alignment, measured=True)),
    )
    origin = Origin("fish.h5", Path(), False, 0)
    source = Source(series=series, aligned=as_volume(series), origin=origin)
    outline, grids = outline_of(1, *np.nonzero(images[1, 0])), Grids(series)
    for mode in (Mode.PLANES, Mode.MAX, Mode.SLICES):
        view = View(mode, z=1, point=(0.54, 0.5))
        for picture in read_sheet(source, source.first_layers, view, ignore_progress):
            (image,) = picture.still.images.values()
            polygons = grids.placed([outline], picture, view)
            inside = pixels_inside(polygons[0], image.shape) if polygons else np.zeros(image.shape)
            assert bool(polygons) == (grids.plane_in(picture) != 0)
            assert not (abs(inside - image) > 0.75).any()
            if polygons and grids.plane_in(picture):
                assert np.allclose(grids.in_its_plane(polygons[0], picture), outline.polygon)
