"""NI X Series cards such as the PCIe-6363, through nidaqmx."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import nidaqmx
import numpy as np
from nidaqmx import constants, stream_readers, stream_writers
from nidaqmx.errors import DaqNotFoundError, DaqNotSupportedError, DaqWarning, Error
from nidaqmx.system import Device
from nidaqmx.system.watchdog import WatchdogTask
from nidaqmx.types import DOExpirationState
from numpy.typing import NDArray
from pydantic import Field

from drivers.connections import Connections, Options, reporting
from drivers.daq import Waveforms
from drivers.errors import DeviceError

_RANGE_V = 10.0


class NiDaq:
    """Waveforms repeat from the card's buffer, with no Python in the loop.

    While they play, the card's watchdog drops the laser gate unless `samples_played` keeps
    being called, so the light goes off even if this process freezes or is killed.
    """

    class Options(Options):
        device: str = "Dev1"
        watchdog_s: float = Field(2.0, ge=0.1, le=30)

    def __init__(self, options: Options, connections: Connections) -> None:
        self._device, self._watchdog_s = options.device, options.watchdog_s
        self._lines, self._gates = connections.digital_lines, connections.gates
        self._bits = {line: _bit(line) for line in self._lines}
        self._tasks = ExitStack()
        self._loaded: tuple[nidaqmx.Task, nidaqmx.Task, WatchdogTask] | None = None
        with _reporting(self._device):
            self.description = f"{Device(self._device).product_type} as {self._device}"
        self.stop()

    def accepted_rate_hz(self, requested_hz: float) -> float:
        with _reporting(self._device), nidaqmx.Task() as task:
            task.ao_channels.add_ao_voltage_chan(f"{self._device}/ao0")
            task.timing.cfg_samp_clk_timing(requested_hz)
            return task.timing.samp_clk_rate

    def load(self, waveforms: Waveforms, repeats: int | None) -> None:
        # The library checks only the shape of what it is given.
        volts = np.array(list(waveforms.analog_v.values()), np.float64, order="C")
        for channel, samples in zip(waveforms.analog_v, volts, strict=True):
            if not np.all(abs(samples) <= _RANGE_V):
                raise DeviceError(
                    f"{self._device}: a sample of {channel} is outside ±{_RANGE_V:g} V"
                )
        port = np.zeros(waveforms.samples, np.uint32)
        for line, levels in waveforms.digital.items():
            port |= levels.astype(np.uint32) << self._bits[line]
        kinds = constants.AcquisitionType
        timing = {
            "sample_mode": kinds.CONTINUOUS if repeats is None else kinds.FINITE,
            "samps_per_chan": waveforms.samples * (repeats or 1),
        }
        with _reporting(self._device), ExitStack() as tasks:
            analog, digital = (tasks.enter_context(nidaqmx.Task()) for _ in range(2))
            for channel in waveforms.analog_v:
                analog.ao_channels.add_ao_voltage_chan(f"{self._device}/{channel}")
            digital.do_channels.add_do_chan(self._names(self._lines))
            clock = f"/{self._device}/ao/SampleClock"
            analog.timing.cfg_samp_clk_timing(waveforms.sample_rate_hz, **timing)
            digital.timing.cfg_samp_clk_timing(waveforms.sample_rate_hz, clock, **timing)
            # One period is the whole buffer, however many samples a finite task is to play.
            for task in (analog, digital):
                task.out_stream.output_buf_size = waveforms.samples
            _write_port(digital, port)
            stream_writers.AnalogMultiChannelWriter(analog.out_stream).write_many_sample(volts)
            watchdog = tasks.enter_context(WatchdogTask(self._device, timeout=self._watchdog_s))
            gates = self._names(self._lines[: self._gates]).split(",")
            watchdog.cfg_watchdog_do_expir_states(
                [DOExpirationState(gate, constants.Level.LOW) for gate in gates]
            )
            self._loaded, self._tasks = (analog, digital, watchdog), tasks.pop_all()

    def start(self) -> None:
        analog, digital, watchdog = self._require_loaded()
        with _reporting(self._device):
            for task in (watchdog, digital, analog):  # the owner of the clock goes last
                task.start()

    def samples_played(self) -> int:
        analog, digital, watchdog = self._require_loaded()
        with _reporting(self._device):
            if watchdog.expired:
                raise DeviceError(
                    f"{self._device}: its watchdog closed the laser gate, because Photonloom "
                    f"was unresponsive for {self._watchdog_s:g} s"
                )
            watchdog.reset_timer()
            for task in (analog, digital):
                task.is_task_done()  # raises what went wrong since the last call
            return analog.out_stream.total_samp_per_chan_generated

    def stop(self) -> None:
        loaded, self._loaded = self._loaded, None
        with _reporting(self._device), ExitStack() as last:
            last.callback(self._lower_lines)
            last.enter_context(self._tasks)
            if loaded:
                with warnings.catch_warnings(action="ignore", category=DaqWarning):
                    loaded[0].stop()  # it warns that a finite task was stopped early

    def held_v(self, channel: str) -> float:
        # Measured, not remembered: an earlier process may have left the output anywhere.
        return NiLevel(self._device, channel).volts()

    def close(self) -> None:
        self.stop()

    def _lower_lines(self) -> None:
        # An expired watchdog, perhaps a dead process's, makes the card ignore digital writes.
        with WatchdogTask(self._device, timeout=self._watchdog_s) as watchdog:
            watchdog.clear_expiration()
        with nidaqmx.Task() as task:
            task.do_channels.add_do_chan(self._names(self._lines))
            _write_port(task, np.zeros(1, np.uint32), auto_start=True)

    def _names(self, lines: Iterable[str]) -> str:
        return ",".join(f"{self._device}/{line}" for line in lines)

    def _require_loaded(self) -> tuple[nidaqmx.Task, nidaqmx.Task, WatchdogTask]:
        if self._loaded is None:
            raise DeviceError(f"{self._device} has no waveform loaded")
        return self._loaded


class NiLevel:
    """One analog output, set by software and read back through the card's own converter."""

    def __init__(self, device: str, channel: str) -> None:
        self._device, self._channel = device, channel

    def volts(self) -> float:
        with _reporting(self._device), nidaqmx.Task() as task:
            name = f"{self._device}/_{self._channel}_vs_aognd"
            task.ai_channels.add_ai_voltage_chan(name, min_val=-_RANGE_V, max_val=_RANGE_V)
            volts = stream_readers.AnalogSingleChannelReader(task.in_stream).read_one_sample()
        return min(max(volts, -_RANGE_V), _RANGE_V)

    def set_volts(self, volts: float) -> None:
        with _reporting(self._device), nidaqmx.Task() as task:
            task.ao_channels.add_ao_voltage_chan(f"{self._device}/{self._channel}")
            writer = stream_writers.AnalogMultiChannelWriter(task.out_stream, auto_start=True)
            writer.write_many_sample(np.full((1, 1), volts, np.float64))


class NiTrigger:
    """A counter of the card, counting rising edges on one of its terminals."""

    class Options(Options):
        device: str = "Dev1"
        counter: str = "ctr0"
        terminal: str = "PFI8"

    def __init__(self, options: Options, connections: Connections) -> None:
        self._device = device = options.device
        self.description = f"{options.terminal} of {device}"
        with _reporting(device), ExitStack() as task:
            self._task = task.enter_context(nidaqmx.Task())
            channel = self._task.ci_channels.add_ci_count_edges_chan(f"{device}/{options.counter}")
            channel.ci_count_edges_term = f"/{device}/{options.terminal}"
            self._task.start()
            self._closing = task.pop_all()
        self._edges_before = 0

    def arm(self) -> None:
        self._edges_before = self._edges()

    def has_fired(self) -> bool:
        return self._edges() != self._edges_before

    def close(self) -> None:
        with _reporting(self._device):
            self._closing.close()

    def _edges(self) -> int:
        with _reporting(self._device):
            return stream_readers.CounterReader(self._task.in_stream).read_one_sample_uint32()


def _write_port(task: nidaqmx.Task, port: NDArray[np.uint32], *, auto_start: bool = False) -> None:
    writer = stream_writers.DigitalSingleChannelWriter(task.out_stream, auto_start)
    writer.write_many_sample_port_uint32(port)


def _bit(line: str) -> int:
    """In port data, bit n is physical line n, whichever lines the task holds."""
    match = re.fullmatch(r"port0/line(\d+)", line)
    if not match or int(match[1]) > 31:
        raise DeviceError(f"only port0/line0 to port0/line31 can play waveforms, not '{line}'")
    return int(match[1])


@contextmanager
def _reporting(device: str) -> Iterator[None]:
    with reporting(device, Error):
        try:
            yield
        except (DaqNotFoundError, DaqNotSupportedError):
            raise DeviceError(
                f"{device} needs the NI-DAQmx driver, which is not installed"
            ) from None
