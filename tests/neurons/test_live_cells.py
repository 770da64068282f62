"""Reading out known cells a volume at a time, against known answers."""

import numpy as np
import pytest
from scipy import ndimage, sparse

from reconstruction.neurons.live import reading
from reconstruction.neurons.live.averages import RunningAverage
from reconstruction.neurons.live.change import RunningChange
from reconstruction.neurons.live.reading import VolumeReader
from tests.neurons.movies import CENTRES, SHAPE, bodies, counts, firing, photons, transients

PERIOD_S = 0.1
SILENT = np.zeros((len(CENTRES), 1))


def live_dff(movie, footprints=None, reference=None):
    """Of a movie (time, y, x) with an offset of 100, as (cell, time), and its shifts."""
    footprints = bodies() if footprints is None else footprints
    reference = 100 + photons(SILENT) if reference is None else reference
    rows = sparse.csr_array(footprints.reshape(len(footprints), -1).astype(np.float32))
    reader = VolumeReader(reference.shape, np.zeros(len(footprints), int), rows)
    reader.learn(reader.shrink(reference))
    change = RunningChange(np.full(len(footprints), 100.0), PERIOD_S)
    lights = [reader.read(reader.shrink([frame])) for frame in movie]
    dff = np.transpose([change(light.total, light.own) for light in lights])
    return dff, np.array([light.shift_px for light in lights])


@pytest.mark.parametrize("most_px", [10**6, 1000])
def test_cells_that_move_keep_their_traces_and_their_size(monkeypatch, most_px):
    monkeypatch.setattr(reading, "_MOST_READ_PX", most_px)
    truth = np.pad(firing(), ((0, 0), (20, 0)))
    shifts_px = np.random.default_rng(0).uniform(-1, 1, (220, 2)) * (3, 1.5) + (0, 2)
    moved = map(lambda *each: ndimage.shift(*each, mode="nearest"), photons(truth), shifts_px)
    dff, found_px = live_dff(counts(np.array(list(moved))))
    assert np.median(abs(found_px - shifts_px)) < 0.3
    assert min(np.corrcoef(own, true)[0, 1] for own, true in zip(dff, truth, strict=True)) > 0.96
    sizes = np.sum(dff * truth, axis=1) / np.sum(truth**2, axis=1)
    np.testing.assert_allclose(sizes, 0.72, rtol=0.15)  # the neuropil is a quarter of F0


def test_neither_a_neighbour_nor_the_neuropil_shows_in_a_silent_cell():
    footprints = np.vstack([bodies(), bodies((3, 4))[:1]])
    flashes = transients(np.arange(200) % 40 == 20)[:, None, None]
    slope = np.linspace(10, 30, SHAPE[1])
    resting = photons(SILENT) + 60 * footprints[-1]
    light = 10 * (resting + 60 * flashes * footprints[-1] + np.roll(flashes, 10) * slope)
    dff, _ = live_dff(counts(light), footprints, 100 + 10 * resting)
    assert dff[-1].max() > 0.5
    assert abs(np.percentile(dff[:-1], [1, 99], axis=1)).max() < 0.08


@pytest.mark.parametrize("light", [0, 50])
def test_a_frame_that_does_not_show_the_field_has_no_value(light):
    movie = counts(photons(np.zeros((len(CENTRES), 60))))
    movie[20:50] = np.random.default_rng(0).normal(100 + light, 5, (30, *SHAPE))
    dff, _ = live_dff(movie)
    assert np.isnan(dff[:, 20:50]).all()
    assert abs(dff[:, 50:]).max() < 0.1


def averaged(dff, onsets_s, pulses=1):
    average = RunningAverage(len(dff), PERIOD_S, joined_within_s=0.2)
    for time_s in np.add.outer(onsets_s, 0.1 * np.arange(pulses)).ravel():
        average.begin_pulse(time_s)
        average.end_pulse(time_s + 0.02)
    for frame, values in enumerate(dff.T.astype(np.float32)):
        average.add(frame * PERIOD_S, values)
    average.finish()
    return average.responses()


@pytest.mark.parametrize("pulses", [1, 5])
def test_ten_trials_pick_out_the_cells_that_respond(pulses):
    rng = np.random.default_rng(1)
    responds = np.arange(400) < 80
    evoked = responds[:, None] * (np.arange(410) % 40 == 20)
    dff = transients(evoked + (rng.random((400, 410)) < 0.01)) + rng.normal(0, 0.1, (400, 410))
    found = averaged(dff, 2 + 4 * np.arange(10), pulses)
    assert found.trials == 10
    assert found.responsive[responds].mean() > 0.9
    assert found.responsive[~responds].mean() < 0.05
    assert found.lag_s[found.average[responds].mean(axis=0).argmax()] == pytest.approx(0.05)


def test_cells_that_fire_by_themselves_respond_to_nothing():
    dff = transients(np.random.default_rng(2).random((400, 410)) < 0.02)
    assert not averaged(dff, 2 + 4 * np.arange(10)).responsive.any()
