"""What a DAQ's driver promises of its waveforms and their start."""

import time
from dataclasses import replace
from typing import Protocol

import numpy as np
import pytest

from drivers.accessories import CardTrigger
from drivers.contracts.common import DIGITAL_LINES, PATIENCE_S, Action, expect
from drivers.daq import EdgeStart, WaveformOutput, Waveforms
from drivers.errors import DeviceError
from drivers.waiting import wait_for


class DaqContract:
    """The tests of a `WaveformOutput`, which play -1 to 2 V on ao0 and ao2, and `DIGITAL_LINES`.

    Supply the fixture `daq`.
    """

    tolerance_v = 1e-9

    @pytest.fixture
    def played(self) -> Waveforms:
        gate, trigger, _ = DIGITAL_LINES
        samples = 400
        return Waveforms(
            sample_rate_hz=200e3,
            analog_v={"ao2": np.linspace(0, 2, samples), "ao0": np.full(samples, -1.0)},
            digital={gate: np.ones(samples, bool), trigger: np.arange(samples) < 7},
        )

    def test_it_plays_its_repeats_and_holds_the_last_value(
        self, daq: WaveformOutput, played: Waveforms
    ) -> None:
        _play_three_times(daq, played)
        for channel, volts in played.analog_v.items():
            about = pytest.approx(volts[-1], abs=self.tolerance_v)
            expect(f"the voltage left on {channel}", daq.held_v(channel), about)

    def test_it_plays_digital_lines_alone(self, daq: WaveformOutput, played: Waveforms) -> None:
        for _ in range(2):
            _play_three_times(daq, replace(played, analog_v={}))

    @pytest.mark.parametrize("volts", [1e3, np.nan])
    def test_a_sample_out_of_range_is_refused_by_channel(
        self, daq: WaveformOutput, played: Waveforms, volts: float
    ) -> None:
        played.analog_v["ao2"][-1] = volts
        with pytest.raises(DeviceError, match="ao2"):
            daq.load(played, 1)

    def test_waveforms_that_were_not_stopped_keep_their_outputs(
        self, daq: WaveformOutput, played: Waveforms
    ) -> None:
        daq.load(played, None)
        with pytest.raises(DeviceError):
            daq.load(played, None)


class _StartedCard(WaveformOutput, EdgeStart, Protocol):
    """A DAQ that an edge can start."""


class EdgeStartContract:
    """The tests of an `EdgeStart` and its `CardTrigger`, which play 0 V on ao0 and raise no line.

    Supply the fixtures `daq`, `trigger`, and `send_pulse`, a function that gives one short pulse.
    """

    @pytest.fixture(params=["analog clock", "digital clock"])
    def played(self, request: pytest.FixtureRequest) -> Waveforms:
        analog_v = {"ao0": np.zeros(100)} if request.param == "analog clock" else {}
        return Waveforms(100e3, analog_v, {DIGITAL_LINES[0]: np.zeros(100, bool)})

    def test_each_start_waits_for_an_edge_of_its_own(
        self, daq: _StartedCard, trigger: CardTrigger, send_pulse: Action, played: Waveforms
    ) -> None:
        edges_before = trigger.edges()
        for _ in range(2):
            daq.load(played, 3)
            send_pulse()
            daq.start_on_edge(trigger.terminal)
            time.sleep(0.01)
            expect("the samples before the edge", daq.samples_played(), 0)
            send_pulse()
            has_played = wait_for(lambda: daq.samples_played() == 3 * played.samples, PATIENCE_S)
            assert has_played, "the edge did not start it"
            daq.stop()
        expect("the edges that were counted", trigger.edges() - edges_before, 4)

    def test_a_wait_that_was_stopped_is_forgotten(
        self, daq: _StartedCard, trigger: CardTrigger, played: Waveforms
    ) -> None:
        daq.load(played, None)
        daq.start_on_edge(trigger.terminal)
        daq.stop()
        _play_three_times(daq, played)

    def test_it_knows_its_own_terminals(self, daq: _StartedCard, trigger: CardTrigger) -> None:
        assert daq.has_terminal(trigger.terminal), "it disowns the trigger's terminal"
        assert not daq.has_terminal("/Elsewhere/PFI0"), "it claims another card's terminal"


def _play_three_times(daq: WaveformOutput, waveforms: Waveforms) -> None:
    total = 3 * waveforms.samples
    daq.load(waveforms, repeats=3)
    expect("the samples played before the start", daq.samples_played(), 0)
    daq.start()
    wait_for(lambda: daq.samples_played() >= total, PATIENCE_S)
    expect("the samples played", daq.samples_played(), total)
    daq.stop()
    daq.stop()
