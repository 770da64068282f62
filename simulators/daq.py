"""A card like the PCIe-6363, playing its samples onto the bench in real time."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from drivers.daq import WatchdogTrial, Waveforms
from drivers.errors import DeviceError
from drivers.signals import Changes
from simulators.bench import Bench, Playback, now_s
from simulators.signals import NOISE_V, History, Wiring
from simulators.trigger_cable import TERMINAL

_TIMEBASE_HZ = 100e6
_RANGE_V = 10.0


class SimulatedDaq:
    """A card whose waveforms the simulated cameras find on the bench."""

    description = "simulated"

    def __init__(self, bench: Bench, wiring: Wiring | None = None) -> None:
        self._wiring = wiring or Wiring()
        self._sampled: Playback | None = None  # it outlasts a stop, for the last samples
        self._input_rate_hz = 0.0
        self._samples_read = 0
        self._noise = np.random.default_rng(bench.seed)
        self._bench = bench
        self._playback: Playback | None = None
        self._held_v: dict[str, float] = {}

    def accepted_rate_hz(self, requested_hz: float) -> float:
        return _TIMEBASE_HZ / round(_TIMEBASE_HZ / requested_hz)

    def load(self, waveforms: Waveforms, repeats: int | None) -> None:
        if self._playback:
            raise DeviceError("the DAQ's outputs are reserved by a task that has not been stopped")
        for channel, volts in waveforms.analog_v.items():
            if not np.all(abs(volts) <= _RANGE_V):
                raise DeviceError(f"the DAQ refused a sample of {channel} outside ±{_RANGE_V:g} V")
        self._playback = Playback(waveforms, repeats)
        self._bench.playbacks.append(self._playback)

    def accepted_input_rate_hz(self, requested_hz: float) -> float:
        return self.accepted_rate_hz(requested_hz)

    def load_signals(self, changes: Mapping[str, Changes], input_rate_hz: float) -> None:
        earlier = self._sampled
        self._sampled = playback = self._loaded()
        self._input_rate_hz = input_rate_hz
        self._samples_read = 0
        rate_hz = playback.waveforms.sample_rate_hz
        for name, output in self._wiring.outputs.items():
            playback.outputs[name] = History(output.safe_level)
            if name in changes:
                playback.outputs[name] = History.timed(output.safe_level, changes[name], rate_hz)
            if earlier and (last := earlier.outputs.get(name)):
                given = np.count_nonzero(last.onsets_s < earlier.elapsed_s())
                playback.outputs[name].earlier_onsets = last.earlier_onsets + int(given)

    def read_inputs(self) -> NDArray[np.float32]:
        playback, inputs = self._sampled, self._wiring.inputs
        if playback is None or not inputs:
            return np.zeros((len(inputs), 0), np.float32)
        taken = int(playback.elapsed_s() * self._input_rate_hz)
        times_s = np.arange(self._samples_read, taken) / self._input_rate_hz
        self._samples_read = taken
        volts = self._noise.normal(0, NOISE_V, (len(inputs), len(times_s)))
        for own, (name, wired) in zip(volts, inputs.items(), strict=True):
            if sensor := self._wiring.sensors.get(name):
                own += sensor(playback.outputs, times_s)
            own.clip(-wired.range_v, wired.range_v, out=own)
        return volts.astype(np.float32)

    def set_output(self, name: str, level: float) -> None:
        if playback := self._playback:
            history = playback.outputs.setdefault(
                name, History(self._wiring.outputs[name].safe_level)
            )
            history.add(playback.elapsed_s(), level)

    def start(self) -> None:
        self._loaded().started_s = now_s()

    def has_terminal(self, terminal: str) -> bool:
        return terminal == TERMINAL

    def start_on_edge(self, terminal: str) -> None:
        if not self.has_terminal(terminal):
            raise DeviceError(f"the DAQ has no terminal '{terminal}'")
        self._bench.trigger_cable.start_at_next_edge(self._loaded())

    def catch_up(self, played: int) -> None:
        """As the twin of a real card, which has played that many samples since an edge."""
        playback = self._playback
        if played and playback and playback.started_s == np.inf:
            playback.started_s = now_s() - played / playback.waveforms.sample_rate_hz

    def samples_played(self) -> int:
        return self._loaded().samples_played()

    def stop(self) -> None:
        playback = self._playback
        self._playback = None
        self._bench.trigger_cable.release()
        if playback:
            playback.stopped_s = now_s()
            if played := playback.samples_played():
                for channel, volts in playback.waveforms.analog_v.items():
                    self._held_v[channel] = float(volts[(played - 1) % len(volts)])

    def held_v(self, channel: str) -> float:
        return self._held_v.get(channel, 0.0)

    def try_watchdog(self, lines: Sequence[str]) -> WatchdogTrial | None:
        """It has none, since its outputs end with the process."""
        return None

    def close(self) -> None:
        self.stop()

    def _loaded(self) -> Playback:
        if self._playback is None:
            raise DeviceError("the DAQ has no waveform loaded")
        return self._playback
