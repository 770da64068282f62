"""The further outputs of an NI card: static between runs, and timed by counters during one."""

import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import nidaqmx
import numpy as np
from nidaqmx import stream_writers
from nidaqmx.constants import AcquisitionType
from nidaqmx.error_codes import DAQmxErrors
from nidaqmx.errors import DaqError, DaqWarning
from nidaqmx.system import Device, System
from numpy.typing import NDArray

from drivers.counter_ticks import Pulses, clock_pulses, line_pulses
from drivers.errors import DeviceError
from drivers.ni_errors import LOCKED_BY_WATCHDOG, ignoring, reporting_ni
from drivers.ni_resources import RANGE_V, Resources, own_names, pfi_terminal, static_line
from drivers.signals import LEAST_SAMPLES_APART, Changes, OutputWiring

_NO_TERMINAL = ""  # or else a counter would also drive its default PFI terminal
_NO_RTSI_CABLE = DAQmxErrors.TRIG_LINE_NOT_FOUND_ROUTING


class WaveformClock(NamedTuple):
    """The clock of the loaded waveforms."""

    engine: str  # such as "/Dev1/ao"
    rate_hz: float
    total: int | None  # of the samples that it will play


class NiOutputs:
    """All the outputs of a rig. Any thread may call any method."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._outputs: dict[str, _Output] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    def connect(self, wirings: Mapping[str, OutputWiring], resources: Resources) -> None:
        """One that is refused does not keep the others from being made safe."""
        _do_all(partial(self._add, name, wiring, resources) for name, wiring in wirings.items())

    @property
    def lines(self) -> list[str]:
        """Those of the digital outputs, as a watchdog names them."""
        return [each.line for each in self._outputs.values() if isinstance(each, _DigitalOutput)]

    def check_analog_is_free(self) -> None:
        """For waveforms, which take all the analog outputs of their card."""
        for output in self._outputs.values():
            if isinstance(output, _AnalogOutput) and output.card == self._device:
                raise DeviceError(
                    f"the waveforms take all the analog outputs of {self._device}, "
                    f"so {output.title} needs another card"
                )

    def load(self, changes: Mapping[str, Changes], clock: WaveformClock) -> None:
        """Their tasks are started, and wait for the clock's first tick."""
        with self._lock:
            for name, own in changes.items():
                output = self._named(name)
                if len(own.samples):
                    with reporting_ni(output.title):
                        output.load(own, clock)

    def raise_errors(self) -> None:
        """Those of the running tasks, since the last call."""
        with self._lock:
            for output in self._outputs.values():
                with reporting_ni(output.title):
                    for task in output.timed_tasks:
                        task.is_task_done()

    def set(self, name: str, level: float) -> None:
        with self._lock:
            output = self._named(name)
            if self._is_closed:
                raise DeviceError(f"{output.title} cannot be set, since its card is closed")
            if output.timed_tasks:
                raise DeviceError(f"{output.title} is timed, so it cannot be set during this run")
            with reporting_ni(output.title):
                output.write(level)

    def make_safe(self, *, unless_locked: bool = False) -> None:
        """End the timed tasks and write the safe levels, whichever of those steps fail."""
        ignored = LOCKED_BY_WATCHDOG if unless_locked else ()
        with self._lock:
            _do_all(partial(self._make_safe, each, ignored) for each in self._outputs.values())

    def close(self) -> None:
        """Release the lines, which keep their levels. `make_safe` still works afterwards."""
        with self._lock:
            self._is_closed = True
            _do_all(output.release for output in self._outputs.values())

    def _make_safe(self, output: "_Output", ignored: Iterable[int]) -> None:
        with reporting_ni(output.title), ExitStack() as last:
            if self._is_closed:
                last.callback(output.release)
            try:
                output.unload()
            finally:
                with ignoring(*ignored):
                    output.write(output.wiring.safe_level)

    def _add(self, name: str, wiring: OutputWiring, resources: Resources) -> None:
        kind = _AnalogOutput if wiring.is_analog else _DigitalOutput
        title = f"the output '{name}'"
        with reporting_ni(title):
            self._outputs[name] = output = kind(title, wiring, self._device, resources)
            output.claim_counter(resources)

    def _named(self, name: str) -> "_Output":
        if name not in self._outputs:
            raise DeviceError(f"{self._device} has no output '{name}'")
        return self._outputs[name]


class _Output(ABC):
    """One output. `device` is the card with the clock and the counters."""

    def __init__(self, title: str, wiring: OutputWiring, device: str) -> None:
        self.title = title
        self.wiring = wiring
        self.timed_tasks: list[nidaqmx.Task] = []
        self._device = device

    @abstractmethod
    def write(self, level: float) -> None: ...

    @abstractmethod
    def release(self) -> None:
        """Close what `write` keeps open."""

    @abstractmethod
    def _arm(self, changes: Changes, clock: WaveformClock) -> None: ...

    def claim_counter(self, resources: Resources) -> None:
        if counter := self.wiring.counter:
            listed = own_names(Device(self._device).co_physical_chans.channel_names)
            counters = [name for name in listed if name.startswith("ctr")]  # not "freqout"
            if counter.lower() not in counters:
                raise self._refusal(
                    f"{self._device} has no counter '{counter}', only {', '.join(counters)}"
                )
            resources.claim(self._device, counter, self.title)

    def load(self, changes: Changes, clock: WaveformClock) -> None:
        if not self.wiring.counter:
            raise self._refusal("it has no counter, so it cannot be timed")
        if self.timed_tasks:
            raise self._refusal("its earlier changes have not been stopped")
        self.write(self.wiring.safe_level)  # it may have been set since the last stop
        self._arm(changes, clock)

    def unload(self) -> None:
        tasks, self.timed_tasks = self.timed_tasks, []
        # A finite task warns that it was stopped early.
        with warnings.catch_warnings(action="ignore", category=DaqWarning), ExitStack() as closing:
            for task in tasks:
                closing.callback(task.close)

    def _timed_task(self) -> nidaqmx.Task:
        self.timed_tasks.append(nidaqmx.Task())
        return self.timed_tasks[-1]

    def _start_counter(self, pulses: Pulses, clock: WaveformClock, terminal: str) -> None:
        task = self._timed_task()
        channel = task.co_channels.add_co_pulse_chan_ticks(
            f"{self._device}/{self.wiring.counter}", f"{clock.engine}/SampleClock"
        )
        channel.co_pulse_term = terminal
        count = len(pulses.low_ticks)
        if count == 1:  # a buffer needs two, and a lone pulse follows its initial delay
            channel.co_pulse_ticks_initial_delay = int(pulses.low_ticks[0])
            channel.co_pulse_low_ticks = int(pulses.low_ticks[0])
            channel.co_pulse_high_ticks = int(pulses.high_ticks[0])
        else:
            task.timing.cfg_implicit_timing(AcquisitionType.FINITE, count)
            writer = stream_writers.CounterWriter(task.out_stream)
            writer.write_many_sample_pulse_ticks(pulses.high_ticks, pulses.low_ticks)
        task.start()

    def _refusal(self, reason: str) -> DeviceError:
        return DeviceError(f"{self.title}: {reason}")

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            raise self._refusal(str(error)) from None


class _DigitalOutput(_Output):
    """A PFI terminal, which is either a static line or its counter's output."""

    def __init__(self, title: str, wiring: OutputWiring, device: str, resources: Resources) -> None:
        super().__init__(title, wiring, device)
        self._static: nidaqmx.Task | None = None  # kept open, since making one takes milliseconds
        terminal = wiring.terminal
        if terminal.lower().startswith("port0"):
            raise self._refusal("port0 plays the waveforms, so give a PFI terminal, such as PFI12")
        line = static_line(terminal)
        if line is None or line not in own_names(Device(device).do_lines.channel_names):
            raise self._refusal(f"{device} has no PFI terminal '{terminal}'")
        resources.claim(device, terminal, title)
        self.line = line

    def write(self, level: float) -> None:
        if level not in (0, 1):
            raise self._refusal(f"it is digital, so give 0 or 1, not {level:g}")
        with ExitStack() as on_failure:
            on_failure.callback(self.release)  # so that the next write begins afresh
            if self._static is None:
                self._static = nidaqmx.Task()
                self._static.do_channels.add_do_chan(f"{self._device}/{self.line}")
                self._static.start()
            writer = stream_writers.DigitalSingleChannelWriter(self._static.out_stream)
            writer.write_one_sample_one_line(bool(level))
            on_failure.pop_all()

    def release(self) -> None:
        task, self._static = self._static, None
        if task is not None:
            with reporting_ni(self.title):
                task.close()

    def _arm(self, changes: Changes, clock: WaveformClock) -> None:
        rises_and_falls = np.tile([1, 0], len(changes.samples) // 2)
        if not np.array_equal(changes.levels, rises_and_falls):
            raise self._refusal("it is digital, so its changes must be to 1 and 0 in turn")
        with self._named_in_errors():
            pulses = line_pulses(changes.samples, clock.total)
        self.release()
        self._start_counter(pulses, clock, f"/{self._device}/{pfi_terminal(self.line)}")


class _AnalogOutput(_Output):
    """A channel of any card, which steps to its next level at each pulse of its counter."""

    def __init__(self, title: str, wiring: OutputWiring, device: str, resources: Resources) -> None:
        super().__init__(title, wiring, device)
        card, _, channel = wiring.terminal.lower().rpartition("/")
        if card == device.lower():  # under this name, the rig could not tell it from a galvo's
            raise self._refusal(f"{device} is the [daq], so give its terminal as '{channel}'")
        if card and card not in map(str.lower, System.local().devices.device_names):
            raise self._refusal(f"NI-DAQmx knows no card '{card}'")
        self.card = card or device
        if channel not in own_names(Device(self.card).ao_physical_chans.channel_names):
            raise self._refusal(f"{self.card} has no analog output '{channel}'")
        resources.claim_analog(self.card, channel, title, is_timed=bool(wiring.counter))
        self._channel = f"{self.card}/{channel}"

    def write(self, level: float) -> None:
        with nidaqmx.Task() as task:
            task.ao_channels.add_ao_voltage_chan(self._channel)
            self._write_volts(task, np.array([level]), auto_start=True)

    def release(self) -> None:
        """It keeps nothing open."""

    def _arm(self, changes: Changes, clock: WaveformClock) -> None:
        with self._named_in_errors():
            pulses = clock_pulses(changes.samples, clock.total)
        self._start_counter(pulses, clock, _NO_TERMINAL)
        task = self._timed_task()
        task.ao_channels.add_ao_voltage_chan(self._channel)
        try:
            task.timing.cfg_samp_clk_timing(
                clock.rate_hz / LEAST_SAMPLES_APART,  # the fastest that it may be clocked
                f"/{self._device}/{self.wiring.counter}InternalOutput",
                sample_mode=AcquisitionType.FINITE,
                samps_per_chan=len(changes.levels),
            )
            self._write_volts(task, changes.levels, auto_start=False)
            task.start()
        except DaqError as error:
            if error.error_code != _NO_RTSI_CABLE:
                raise
            raise self._refusal(
                f"to time it, join {self._device} and {self.card} with an RTSI cable, "
                "and add that cable in NI MAX"
            ) from None

    def _write_volts(
        self, task: nidaqmx.Task, volts: NDArray[np.float64], *, auto_start: bool
    ) -> None:
        if not np.all(abs(volts) <= RANGE_V):  # the library would let NaN through
            raise self._refusal(f"a level is outside ±{RANGE_V:g} V")
        writer = stream_writers.AnalogMultiChannelWriter(task.out_stream, auto_start)
        writer.write_many_sample(np.array([volts], np.float64))


def _do_all(steps: Iterable[Callable[[], None]]) -> None:
    """Take every step, and then raise the first error."""
    errors = []
    for step in steps:
        try:
            step()
        except DeviceError as error:
            errors.append(error)
    if errors:
        raise errors[0]
