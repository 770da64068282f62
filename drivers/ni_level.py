"""A steady voltage from an NI card."""

import nidaqmx
import numpy as np
from nidaqmx import stream_readers, stream_writers

from drivers.errors import DeviceError
from drivers.ni_errors import RESERVED, ignoring, reporting_ni
from drivers.ni_resources import RANGE_V


class NiLevel:
    """One analog output, set by software and read back through the card's own converter."""

    def __init__(self, device: str, channel: str) -> None:
        self._device = device
        self._channel = channel
        self._known_v: float | None = None

    def volts(self) -> float:
        """While a run's inputs have the converter, it is the voltage last set or measured."""
        with reporting_ni(self._device), ignoring(RESERVED):
            self._known_v = self._measured_v()
        if self._known_v is None:
            raise DeviceError(
                f"{self._device}: {self._channel} cannot be read back while its inputs are sampled"
            )
        return self._known_v

    def _measured_v(self) -> float:
        with nidaqmx.Task() as task:
            name = f"{self._device}/_{self._channel}_vs_aognd"
            task.ai_channels.add_ai_voltage_chan(name, min_val=-RANGE_V, max_val=RANGE_V)
            volts = stream_readers.AnalogSingleChannelReader(task.in_stream).read_one_sample()
        return min(max(volts, -RANGE_V), RANGE_V)

    def set_volts(self, volts: float) -> None:
        with reporting_ni(self._device), nidaqmx.Task() as task:
            task.ao_channels.add_ao_voltage_chan(f"{self._device}/{self._channel}")
            writer = stream_writers.AnalogMultiChannelWriter(task.out_stream, auto_start=True)
            writer.write_many_sample(np.full((1, 1), volts, np.float64))
        self._known_v = volts
