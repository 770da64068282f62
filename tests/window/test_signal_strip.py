"""The stimuli and inputs of a file in Review."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPointF

import photonloom
from acquisition.files.events import GivenStimuli
from acquisition.files.inputs import BLOCK_SAMPLES, Input
from app.viewing.signals import envelope
from tests.known_signals import add_signals, pulses
from tests.neuron_results import write_known
from tests.recordings import Taken
from tests.window.test_neurons import curator  # noqa: F401 (a fixture)
from tests.window.viewing import LEFT, PLAIN

# Points of 1 s begin at 0 and 1.5 s, with a frame every 20 ms.
TWICE = Taken("transim", times=2, repeats=50)


@pytest.fixture
def user(curator):  # noqa: F811
    yield curator
    settle(curator)


@pytest.fixture
def recording(tmp_path):
    return add_signals(TWICE.write(tmp_path / "fish.h5"), TWICE, {"puff": pulses([0.2, 1.8], 0.3)})


def settle(user):
    user.qtbot.waitUntil(lambda: user.page.signals.plot.is_settled, timeout=60_000)


def is_amber_at(plot, time_s):
    """Near the bottom, where nothing else is drawn."""
    picture = plot.grab().toImage()
    y_px = plot.view.sceneBoundingRect().bottom() - 1
    colour = picture.pixelColor(plot.mapFromScene(QPointF(plot.x_px(time_s), y_px)))
    return colour.red() > colour.blue() + 20


def test_an_envelope_loses_no_spike_and_crosses_no_gap():
    volts = np.zeros(3 * BLOCK_SAMPLES, np.float32)
    volts[[BLOCK_SAMPLES - 1, BLOCK_SAMPLES, -1]] = 3, -2, 1
    lengths = []

    def read(first, stop):
        lengths.append(stop - first)
        return volts[first:stop]

    sampled = Input(
        rate_hz=BLOCK_SAMPLES,
        starts_s=np.array([0.0, 5.0]),
        counts=np.array([2, 1]) * BLOCK_SAMPLES,
        segments=np.arange(2),
        stored_at=np.array([0, 2]) * BLOCK_SAMPLES,
        read_stored=read,
    )
    times_s, extremes = envelope(sampled, (0, 6), 100, lambda share: None)
    spikes = np.nan_to_num(extremes) != 0
    assert extremes[spikes].tolist() == [-2, 3, 1]
    np.testing.assert_allclose(times_s[spikes], [1, 1, 6], atol=0.03)
    assert times_s[np.isnan(extremes)].tolist() == [5]
    assert len(times_s) < 220 and max(lengths) == BLOCK_SAMPLES


def test_the_strip_follows_the_time_and_reads_what_is_in_view(user, recording, qtbot, shoot):
    strip, slider = user.page.signals, user.viewer.timeline.time
    plot = strip.plot
    assert strip.isHidden()
    user.open(recording)
    settle(user)
    shoot(user.page, "signals")
    assert strip.isVisible() and strip.height() < 110
    assert slider.markers[10] == slider.markers[65] == "puff"
    assert [is_amber_at(plot, time_s) for time_s in (0.15, 0.45, 0.55)] == [False, True, False]
    times_s, heights = plot.curves["clock"].getData()
    known = np.isfinite(heights)
    np.testing.assert_allclose(heights[known], 1.1 + 0.8 * times_s[known] / 2.499, atol=1e-5)

    place = plot.mapFromScene(QPointF(plot.x_px(2), plot.height() / 2))
    qtbot.mouseClick(plot.viewport(), LEFT, PLAIN, place)
    assert slider.value() == 75
    plot.view.setXRange(1.99, 2.02, padding=0)
    slider.setValue(25)
    settle(user)
    times_s, _ = plot.curves["tail"].getData()
    assert plot.now.value() == pytest.approx(0.5) and 0.49 < times_s[0] < 0.5 < times_s[-1] < 0.53

    strip.unfolded.click()
    shoot(user.page, "signals-folded")
    assert plot.isHidden() and not plot.curves
    user.open(user.path)
    assert strip.isHidden()


def test_inputs_are_read_on_a_thread_and_a_failure_is_said(user, recording):
    threads = []

    def read(first, stop):
        threads.append(threading.current_thread())
        raise photonloom.FileError("the disk has gone")

    with photonloom.open_file(recording) as fish:
        inputs = {"tail": replace(fish.inputs["tail"], read_stored=read)}
        user.page.signals.show_series(replace(fish.series, inputs=inputs))
    settle(user)
    assert threads and threading.main_thread() not in threads
    assert user.page.signals.plot.notice == "the disk has gone"


def test_the_traces_of_a_result_are_shaded_for_as_long_as_a_stimulus_lasts(user, tmp_path):
    puff = GivenStimuli(
        output="puff", volts=None, onsets_s=[4.3], durations_s=[1.2], triggers=[43], pulses=[1]
    )
    user.open(write_known(tmp_path / "puffed.h5", stimuli=(puff,)))
    traces = user.panel.activity.traces
    assert [is_amber_at(traces, time_s) for time_s in (4.15, 5.3, 5.7)] == [False, True, False]
    assert user.page.signals.isVisible()
    user.open(user.path)
    assert not is_amber_at(traces, 5.3)
