"""The analog inputs of an NI card, sampled from the first sample of its waveforms."""

import math
from collections.abc import Mapping
from contextlib import ExitStack

import nidaqmx
import numpy as np
from nidaqmx import stream_readers
from nidaqmx.constants import AcquisitionType, TerminalConfiguration
from nidaqmx.error_codes import DAQmxErrors
from nidaqmx.errors import DaqError
from nidaqmx.system import Device
from numpy.typing import NDArray

from drivers.errors import DeviceError
from drivers.ni_resources import Resources, own_names
from drivers.signals import InputWiring

_BUFFER_S = 40.0  # longer than any watchdog, so that a pause which that forgives loses nothing
_BUFFER_BLOCK = 4096  # a buffer must be a whole number of the card's transfers
_NEGATIVE_PIN = 8  # how far above a differential channel its other pin is
_WIRINGS = {
    "differential": TerminalConfiguration.DIFF,
    "rse": TerminalConfiguration.RSE,
    "nrse": TerminalConfiguration.NRSE,
}


class NiInputs:
    """One continuous task, which has the card's converter only from `start` until `stop`."""

    def __init__(self, device: str, wirings: Mapping[str, InputWiring]) -> None:
        self._device = device
        self._wirings = wirings
        self._task: nidaqmx.Task | None = None
        self._is_sampling = False
        self._last_volts = self._no_volts()  # that `stop` found

    def connect(self, resources: Resources) -> None:
        """Refuse the inputs that the card cannot read."""
        card = Device(self._device)
        for name, wired in self._wirings.items():
            title = f"the input '{name}'"
            channel = wired.channel.lower()
            if channel not in own_names(card.ai_physical_chans.channel_names):
                raise DeviceError(f"{title}: {self._device} has no analog input '{channel}'")
            if _WIRINGS[wired.wiring] not in card.ai_physical_chans[channel].ai_term_cfgs:
                raise DeviceError(
                    f"{title}: {channel} of {self._device} cannot be wired as {wired.wiring}"
                )
            resources.claim(self._device, channel, title)
            if wired.wiring == "differential" and not card.ai_simultaneous_sampling_supported:
                negative = f"ai{int(channel.removeprefix('ai')) + _NEGATIVE_PIN}"
                resources.claim(self._device, negative, f"the negative side of {title}")

    def accepted_rate_hz(self, requested_hz: float) -> float:
        if not self._wirings:
            return requested_hz
        with nidaqmx.Task() as task:
            return self._configure(task, requested_hz)

    def load(self, rate_hz: float, start_trigger: str) -> None:
        if self._task is not None:
            raise DeviceError(f"{self._device}: its inputs have not been stopped")
        self._last_volts = self._no_volts()
        if not self._wirings:
            return
        with ExitStack() as on_failure:
            task = on_failure.enter_context(nidaqmx.Task())
            self._configure(task, rate_hz)
            task.triggers.start_trigger.cfg_dig_edge_start_trig(start_trigger)
            blocks = math.ceil(_BUFFER_S * rate_hz / _BUFFER_BLOCK)
            task.in_stream.input_buf_size = blocks * _BUFFER_BLOCK
            on_failure.pop_all()
        self._task = task

    def start(self) -> None:
        """Before the waveforms, whose trigger it then waits for."""
        if self._task is not None:
            self._task.start()
            self._is_sampling = True

    def read(self) -> NDArray[np.float32]:
        if self._task is not None and self._is_sampling:
            return self._new_volts(self._task)
        volts, self._last_volts = self._last_volts, self._no_volts()
        return volts

    def stop(self) -> None:
        """A task that has ended cannot be read, so its last samples are kept for `read`."""
        task, self._task = self._task, None
        was_sampling, self._is_sampling = self._is_sampling, False
        if task is not None:
            with task:
                if was_sampling:
                    self._last_volts = self._new_volts(task)

    def _configure(self, task: nidaqmx.Task, rate_hz: float) -> float:
        """Returns the rate that the card accepted."""
        fastest_hz = self._fastest_hz()
        if rate_hz > fastest_hz:
            raise DeviceError(
                f"{self._device} can sample these {len(self._wirings)} inputs at up to "
                f"{math.floor(fastest_hz)} Hz each, so lower their rate_hz from {rate_hz:g}"
            )
        for wired in self._wirings.values():
            task.ai_channels.add_ai_voltage_chan(
                f"{self._device}/{wired.channel}",
                terminal_config=_WIRINGS[wired.wiring],
                min_val=-wired.range_v,
                max_val=wired.range_v,
            )
        task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=AcquisitionType.CONTINUOUS)
        return task.timing.samp_clk_rate

    def _fastest_hz(self) -> float:
        card = Device(self._device)
        if len(self._wirings) == 1:
            return card.ai_max_single_chan_rate
        if card.ai_simultaneous_sampling_supported:
            return card.ai_max_multi_chan_rate
        return card.ai_max_multi_chan_rate / len(self._wirings)  # they share one converter

    def _new_volts(self, task: nidaqmx.Task) -> NDArray[np.float32]:
        try:
            count = task.in_stream.avail_samp_per_chan
            volts = np.zeros((len(self._wirings), count))
            if count:
                reader = stream_readers.AnalogMultiChannelReader(task.in_stream)
                reader.read_many_sample(volts, count)
        except DaqError as error:
            if error.error_code != DAQmxErrors.SAMPLES_NO_LONGER_AVAILABLE:
                raise
            raise DeviceError(
                f"{self._device}: samples of the inputs were lost, because Photonloom was "
                f"unresponsive for over {_BUFFER_S:g} s"
            ) from None
        return volts.astype(np.float32)

    def _no_volts(self) -> NDArray[np.float32]:
        return np.zeros((len(self._wirings), 0), np.float32)
