"""The simulator of calcium movies gives frames that agree with the truth that it states."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from simulators.calcium import CalciumMovie, Camera, Photomultiplier, Scene, Trials

SMALL = Scene(shape=(40, 56), frames=120, cells=8)
QUIET = replace(SMALL, motion_px=0, neuropil_dff=0, bleaching=0)


def test_a_seed_gives_the_same_frames_in_any_order():
    movie = CalciumMovie(replace(SMALL, frames=5, planes=2), seed=3)
    frames = movie.array()
    assert frames.shape == (5, 2, 40, 56)
    assert np.array_equal(CalciumMovie(movie.scene, seed=3).frame(4, 1), frames[4, 1])
    assert not np.array_equal(CalciumMovie(movie.scene, seed=4).frame(4, 1), frames[4, 1])


def test_the_light_is_the_footprints_times_the_activity():
    movie = CalciumMovie(replace(QUIET, silent_share=0.25))
    light = np.array([movie.photons(time).ravel() for time in range(120)])
    rest = movie.at_rest().ravel()
    change = light - rest * 10 / rest.mean()
    traces = np.linalg.lstsq(movie.anatomy.footprints[0].toarray().T, change.T)[0]
    active = movie.activity.active
    assert active.sum() == 6
    assert np.array_equal(movie.activity.spikes.any(axis=1), active)
    assert abs(traces[~active]).max() < 1e-3
    for trace, dff in zip(traces[active], movie.activity.dff[active], strict=True):
        assert trace / trace.max() == pytest.approx(dff / dff.max(), abs=1e-3)


@pytest.mark.parametrize("quick", [False, True])
def test_the_stated_motion_undoes_the_frames(quick):
    still = CalciumMovie(QUIET)
    moving = CalciumMovie(
        replace(QUIET, motion_px=2, deformation_px=1, detector=Camera(quick=quick))
    )
    assert np.sqrt(2 * np.mean(np.sum(moving.motion.shifts_px**2, 1))) == pytest.approx(2, 1e-3)
    moved_px = moving.motion.shifts_px[7] + moving.motion.deformation_px(7)
    sources = np.indices((40, 56)) - moved_px.transpose(2, 0, 1)
    expected = ndimage.map_coordinates(still.photons(7), sources, mode="reflect")
    assert np.corrcoef(expected.ravel(), moving.photons(7).ravel())[0, 1] > 0.995
    assert np.corrcoef(expected.ravel(), still.photons(7).ravel())[0, 1] < 0.95


@pytest.mark.parametrize(
    ("detector", "excess"), [(Camera(), 1), (Camera(quick=True), 1), (Photomultiplier(), 1.25)]
)
def test_a_detector_has_its_offset_gain_and_noise(detector, excess):
    counts = detector.read(np.random.default_rng(0), np.full((200, 300), 30, np.float32))
    assert counts.mean() == pytest.approx(detector.offset + 30 * detector.gain, rel=0.005)
    variance = 30 * excess * detector.gain**2 + detector.read_noise**2
    assert counts.var() == pytest.approx(variance, rel=0.03)


def test_trials_have_gaps_and_answers_that_vary():
    trials = Trials(count=4, gap_s=10, responsive_share=0.5)
    movie = CalciumMovie(replace(SMALL, cells=16, trials=trials, bursts_hz=0))
    assert movie.scene.markers.tolist() == [10, 40, 70, 100]
    assert np.flatnonzero(np.diff(movie.times_s) > 10).tolist() == [29, 59, 89]
    answers = movie.activity.spikes.reshape(16, 4, 30)[:, :, 10:20].sum(axis=2)
    responsive = movie.activity.responsive
    assert answers[responsive].mean() > 2 > 0.5 > answers[~responsive].mean()
    assert answers[responsive].std(axis=1).mean() > 1


def test_a_cell_is_seen_in_its_planes_only():
    anatomy = CalciumMovie(replace(SMALL, planes=3, cells=18, two_plane_share=0.5)).anatomy
    assert (anatomy.second_planes >= 0).any()
    for plane, footprints in enumerate(anatomy.footprints):
        seen = (anatomy.planes == plane) | (anatomy.second_planes == plane)
        assert np.array_equal(footprints.sum(axis=1) > 0, seen)


def test_too_many_cells_are_refused():
    with pytest.raises(ValueError, match="500 cells of 9 pixels do not fit"):
        CalciumMovie(replace(SMALL, cells=500))
