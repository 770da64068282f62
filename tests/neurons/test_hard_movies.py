"""Movies in which it is easy to find neurons that are not there, or to miss those that are."""

import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.files.neurons.reading import NeuronResult
from reconstruction.neurons.motion.spoilt import Spoilt
from simulators.calcium import CalciumMovie, Scene, Trials
from tests.neurons.movies import (
    CENTRES,
    SHAPE,
    bodies,
    counts,
    firing,
    photons,
    rows_of_cells,
    saved,
    transients,
)

SILENT = np.zeros((len(CENTRES), 200))


def traces(movie, axes="TYX", rate_hz=10, **options):
    return photonloom.traces(movie, axes=axes, rate_hz=rate_hz, **options)


def of_cells(result, name="dff"):
    assert result["neurons"] == len(CENTRES)
    return result.datasets[name][rows_of_cells(result.datasets["centre_px"])]


def sizes(dff, truth):
    """Of the found transients, over the true ones."""
    return np.nansum(dff * truth, axis=1) / np.sum(truth**2, axis=1, where=np.isfinite(dff))


@pytest.mark.parametrize("rate_hz", [30, None])
def test_the_noise_of_a_photomultiplier_holds_no_neuron(rate_hz):
    rng = np.random.default_rng(6)
    pulses = rng.gamma(2.0 * rng.poisson(0.5, (400, *SHAPE)) + 1e-9, 150)
    movie = ndimage.gaussian_filter1d(pulses + rng.normal(120, 8, pulses.shape), 0.5, axis=2)
    assert traces(movie.astype("i2"), rate_hz=rate_hz)["neurons"] == 0


def test_a_shuffled_movie_holds_no_neuron():
    movie = np.random.default_rng(1).permutation(counts(photons(firing())))
    assert traces(movie)["neurons"] == 0


def test_silent_cells_in_an_animal_that_twitches_are_no_neurons():
    bends = np.zeros(200)
    for start in range(20, 200, 40):
        bends[start : start + 6] = 0.5, 1, -1, 1, -0.6, 0.3
    still, (y, x) = 3 * photons(SILENT)[0], np.indices(SHAPE)
    light = [
        ndimage.map_coordinates(
            still, (y + 4 * bend * ((x - 32) / 22) ** 2, x), order=1, mode="nearest"
        )
        for bend in bends
    ]
    result = traces(counts(light))
    assert (result["neurons"], result["groups"]) == (0, 0)


def test_frames_in_darkness_or_stray_light_are_named_and_change_nothing_else():
    truth = firing(260)
    light = photons(truth)
    light[:20], light[-20:] = 0.5, 0.5
    light[100:104] += 150
    result = traces(counts(light), times="5:")
    spoilt = {"darkness": [[5, 20], [240, 260]], "stray light": [[100, 104]]}
    assert result["spoilt_frames"] == spoilt and result["groups"] == 0
    assert "darkness: 5:20, 240:260." in result["remarks"]
    assert result["largest_shift_px"] < 0.5
    dff = of_cells(result)
    assert (np.isnan(dff) == (result.datasets["spoilt"][:, 0] != Spoilt.NO)).all()
    np.testing.assert_allclose(sizes(dff, truth[:, 5:]), 60 / 80, rtol=0.12)


def test_bright_neuropil_is_not_taken_for_the_offset():
    truth = firing(400)
    light = 200 + np.tensordot(10 + 60 * truth.T, bodies(), 1)
    result = traces(counts(light, offset=0))
    assert abs(result["offset"]) < 25 and result["offset_source"] == "estimated"
    assert "Offset: " in result["remarks"]
    np.testing.assert_allclose(sizes(of_cells(result), truth), 60 / 210, rtol=0.25)


def test_cells_that_respond_in_every_short_trial_are_all_found(tmp_path):
    onsets, gains = np.array([[5], [5], [15], [30], [50], [68]]), np.array([[3], [1]] * 3)
    truth = np.tile(gains * transients(np.arange(75) == onsets, 30), 10)
    times_s = np.ravel(np.arange(75) / 50 + 20 * np.arange(10)[:, None])
    path = saved(tmp_path / "trials.h5", counts(photons(truth)), times_s)
    result = photonloom.traces(path, tmp_path / "t.h5", offset=100)
    stored = NeuronResult(result.path)
    rows = rows_of_cells(stored.neurons.centre_px)
    assert len(stored.neurons) == len(CENTRES) and len(stored.stretches) == 10
    np.testing.assert_allclose(sizes(stored.array("dff")[rows], truth), 60 / 80, rtol=0.15)
    assert stored.trials.lag.tolist() == list(range(75))
    assert np.isnan(stored.trials.p_value).all() and not stored.trials.responsive.any()


def test_the_active_channel_is_read_though_another_is_brighter_and_both_move():
    truth = firing()
    light = np.stack([5 * photons(SILENT), photons(truth)], axis=1)
    light[::7] = np.roll(light[::7], (2, -1), (2, 3))
    result = traces(counts(light), axes="TCYX")
    assert result["channel"] == 1 and "1 was read, the most active" in result["remarks"]
    np.testing.assert_allclose(sizes(of_cells(result), truth), 60 / 80, rtol=0.15)


def test_dim_cells_pass_the_default_least_snr():
    truth = firing(600) + firing(600, 1) + firing(600, 2)
    result = traces(counts(photons(truth, resting=1.5, neuropil=8)))
    assert of_cells(result, "snr").min() > 2 and "--min-snr" not in result["remarks"]


def test_a_restless_neuropil_is_no_stray_light():
    scene = Scene(shape=(96, 160), frames=1500, cells=70, photons=30, trials=Trials(10))
    movie = CalciumMovie(scene).array()[200:400]
    assert not traces(movie, axes="TZYX", rate_hz=scene.rate_hz)["spoilt_frames"]


@pytest.mark.parametrize("interval_frames", [8, 12, 20])
def test_cells_respond_to_events_that_come_quickly(interval_frames):
    events = np.arange(10, 290, interval_frames)
    truth = firing(300)
    truth[:3] = transients(np.isin(np.arange(300), events), 4)
    result = traces(counts(photons(truth)), events=(events / 10).tolist(), offset=100)
    responsive = of_cells(result, "trials/responsive")
    assert responsive.ravel().tolist() == [True] * 3 + [False] * 3
