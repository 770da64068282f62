"""What a DAQ's driver promises of its outputs and inputs."""

import time
from typing import Any, Protocol

import numpy as np
import pytest
from numpy.typing import NDArray

from drivers.contracts.common import DIGITAL_LINES, PATIENCE_S, expect
from drivers.daq import WaveformOutput, Waveforms
from drivers.signals import Changes, InputWiring, OutputWiring, SignalCard
from drivers.waiting import wait_for

OUTPUTS = {
    "pulses": OutputWiring("pfi12", counter="ctr1"),
    "switch": OutputWiring("pfi1"),
    "level": OutputWiring("dev2/ao0", is_analog=True, safe_level=-1.0, counter="ctr2"),
}
INPUTS = {name: InputWiring(f"ai{n}") for n, name in enumerate(OUTPUTS)}  # each from its output
_LOGIC_THRESHOLD_V = 1.4


class _Card(WaveformOutput, SignalCard, Protocol):
    """A DAQ with outputs and inputs."""


class SignalContract:
    """The tests of a `SignalCard`, which play 0 V on ao0 and nothing on `DIGITAL_LINES`.

    Supply the fixture `card`, connected with outputs and inputs like `OUTPUTS` and `INPUTS`, and
    with a cable from each output to the input of its name.
    """

    rate_hz = 100e3  # of both the waveforms and the inputs, so their samples are the same
    tolerance_v = 0.05

    @pytest.fixture(params=["analog clock", "digital clock"])
    def played(self, request: pytest.FixtureRequest) -> Waveforms:
        analog_v = {"ao0": np.zeros(100)} if request.param == "analog clock" else {}
        return Waveforms(self.rate_hz, analog_v, {DIGITAL_LINES[0]: np.zeros(100, bool)})

    @pytest.mark.parametrize(
        "samples", [[0, 4], [1, 250], [0, 4, 8, 12, 130, 777], [55, 199, 640, 1000]]
    )
    def test_each_edge_comes_within_a_sample(
        self, card: _Card, played: Waveforms, samples: list[int]
    ) -> None:
        """The clock ends at sample 1000."""
        pulses = len(samples) // 2
        changes = {
            "pulses": Changes(np.array(samples), np.tile([1.0, 0.0], pulses)),
            "level": Changes(np.array(samples), np.tile([3.0, -1.0], pulses)),
        }
        for _ in range(2):
            levels = self._record(card, played, changes)
            for name in changes:
                is_on = levels[name] > 0.5
                edges = np.flatnonzero(np.diff(is_on, prepend=False)).tolist()
                expect(f"the edges of '{name}'", edges, pytest.approx(samples, abs=1))

    def test_an_analog_output_steps_through_its_levels(
        self, card: _Card, played: Waveforms
    ) -> None:
        changes = Changes(np.array([100, 200, 300]), np.array([2.0, -4.5, -1.0]))
        found_v = self._record(card, played, {"level": changes})["level"][50:450:100].tolist()
        expect("its levels", found_v, pytest.approx([-1, 2, -4.5, -1], abs=self.tolerance_v))

    def test_outputs_are_set_on_demand_and_safe_after_a_stop(
        self, card: _Card, played: Waveforms
    ) -> None:
        self._start(card, played, {}, repeats=None)
        asked = {"pulses": 1.0, "switch": 1.0, "level": 2.5}
        for name, level in asked.items():
            card.set_output(name, level)
        time.sleep(0.005)
        self._expect_last(self._levels(card.read_inputs()), asked)
        card.stop()
        self._expect_safe(card, played)

    def test_a_stop_cuts_a_pulse_short(self, card: _Card, played: Waveforms) -> None:
        samples = np.array([10, 10**9])
        changes = {
            "pulses": Changes(samples, np.array([1.0, 0.0])),
            "level": Changes(samples, np.array([3.0, -1.0])),
        }
        self._start(card, played, changes, repeats=None)
        time.sleep(0.005)
        self._expect_last(self._levels(card.read_inputs()), {"pulses": 1.0, "level": 3.0})
        card.stop()
        self._expect_safe(card, played)

    def test_inputs_begin_with_the_clock_and_their_last_samples_outlast_a_stop(
        self, card: _Card, played: Waveforms
    ) -> None:
        card.load(played, None)
        card.load_signals({}, card.accepted_input_rate_hz(self.rate_hz))
        expect("the samples before the start", card.read_inputs().shape, (len(INPUTS), 0))
        card.start()
        wait_for(lambda: card.samples_played() >= 500, PATIENCE_S)
        card.stop()
        card.stop()
        volts = card.read_inputs()
        assert volts.shape[1] >= 500, "samples from before the stop are missing"
        expect("their type", volts.dtype, np.float32)
        expect("the samples that came twice", card.read_inputs().shape, (len(INPUTS), 0))

    def _start(
        self, card: _Card, played: Waveforms, changes: dict[str, Changes], repeats: int | None
    ) -> None:
        card.load(played, repeats)
        card.load_signals(changes, card.accepted_input_rate_hz(self.rate_hz))
        card.start()

    def _record(
        self, card: _Card, played: Waveforms, changes: dict[str, Changes]
    ) -> dict[str, NDArray[Any]]:
        repeats = 10
        self._start(card, played, changes, repeats)
        early_v = card.read_inputs()
        wait_for(lambda: card.samples_played() >= repeats * played.samples, PATIENCE_S)
        time.sleep(0.001)  # the inputs go on
        card.stop()
        return self._levels(np.hstack([early_v, card.read_inputs()]))

    def _levels(self, volts: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """By output: volts, or whether a digital one is high."""
        levels = dict(zip(INPUTS, volts, strict=True))
        for name, output in OUTPUTS.items():
            if not output.is_analog:
                levels[name] = levels[name] > _LOGIC_THRESHOLD_V
        return levels

    def _expect_last(self, levels: dict[str, NDArray[Any]], expected: dict[str, float]) -> None:
        for name, level in expected.items():
            about = pytest.approx(level, abs=self.tolerance_v)
            expect(f"the level of '{name}'", float(levels[name][-1]), about)

    def _expect_safe(self, card: _Card, played: Waveforms) -> None:
        safe = {name: output.safe_level for name, output in OUTPUTS.items()}
        self._expect_last(self._record(card, played, {}), safe)
