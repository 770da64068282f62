import time

import numpy as np
import pytest

from drivers.daq import Waveforms
from drivers.errors import DeviceError
from simulators.daq import SimulatedDaq
from tests.support import wait_for

GATE = "port0/line2"


def waveforms(peak_v=2.0):
    lines = {GATE: np.ones(400, bool), "port0/line0": np.arange(400) < 7}
    return Waveforms(200e3, {"ao2": np.linspace(0, peak_v, 400), "ao0": np.full(400, -1.0)}, lines)


@pytest.fixture
def parts(instrument):
    return instrument("transim")


@pytest.fixture(params=["simulated", "ni-daqmx"])
def daq(request, parts, connect):
    return (
        SimulatedDaq(parts.bench)
        if request.param == "simulated"
        else connect("daq", driver="ni-daqmx")
    )


def test_the_rate_is_what_the_clock_can_divide(daq):
    assert daq.accepted_rate_hz(200e3) == 200e3
    assert daq.accepted_rate_hz(300e3) == 100e6 / 333


def test_it_plays_what_it_was_given_and_holds_the_last_value(daq, parts):
    daq.load(waveforms(), repeats=3)
    assert daq.samples_played() == 0
    daq.start()
    wait_for(lambda: daq.samples_played() == 1200)
    daq.stop()
    daq.stop()
    assert (daq.held_v("ao2"), daq.held_v("ao0")) == (2, -1)
    played = parts.bench.playbacks[-1].waveforms
    for name, samples in {**waveforms().analog_v, **waveforms().digital}.items():
        np.testing.assert_array_equal({**played.analog_v, **played.digital}[name], samples)


@pytest.mark.parametrize("repeats", [None, 10**9])
def test_it_can_be_stopped_midway_and_used_again(daq, parts, repeats):
    for _ in range(2):
        daq.load(waveforms(), repeats)
        daq.start()
        wait_for(lambda: daq.samples_played() > 1000)
        daq.stop()
        playback = parts.bench.playbacks[-1]
        assert (
            daq.held_v("ao2") == waveforms().analog_v["ao2"][(playback.samples_played() - 1) % 400]
        )


@pytest.mark.parametrize("peak_v", [10.1, np.nan])
def test_a_sample_out_of_range_is_refused_by_channel(daq, peak_v):
    with pytest.raises(DeviceError, match="ao2"):
        daq.load(waveforms(peak_v), 1)


def test_a_task_that_was_not_stopped_keeps_its_outputs(daq):
    daq.load(waveforms(), None)
    with pytest.raises(DeviceError, match="reserved"):
        daq.load(waveforms(), None)


def test_the_card_is_made_dark_and_read_back_after_a_crash(parts, connect):
    parts.card.leave({"ao1": 3.25}, {GATE: True})
    daq = connect("daq", driver="ni-daqmx")
    assert (parts.card.line(GATE), daq.held_v("ao1")) == (False, 3.25)


def test_an_error_in_a_running_task_surfaces_and_the_gate_still_closes(parts, connect):
    daq = connect("daq", driver="ni-daqmx")
    daq.load(waveforms(), None)
    daq.start()
    wait_for(lambda: parts.card.line(GATE))
    parts.card.error_code = -200290
    with pytest.raises(DeviceError, match=r"^Dev1: .*-200290$"):
        daq.samples_played()
    daq.stop()
    assert (parts.card.line(GATE), parts.card.tasks) == (False, [])


def test_the_watchdog_closes_the_gate_when_the_program_freezes(parts, connect):
    daq = connect("daq", driver="ni-daqmx", watchdog_s=0.1)
    daq.load(waveforms(), None)
    daq.start()
    time.sleep(0.15)
    assert not parts.card.line(GATE)
    with pytest.raises(DeviceError, match="watchdog"):
        daq.samples_played()
    daq.stop()
    assert not parts.card.line(GATE)


def test_a_wrong_card_is_named(parts, connect):
    with pytest.raises(DeviceError, match=r"Dev7.*-200220"):
        connect("daq", driver="ni-daqmx", device="Dev7")
