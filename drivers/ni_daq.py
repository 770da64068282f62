"""NI X Series cards such as the PCIe-6363, through nidaqmx."""

import re
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import nidaqmx
import numpy as np
from nidaqmx import constants, stream_readers, stream_writers
from nidaqmx.error_codes import DAQmxErrors
from nidaqmx.errors import DaqError, DaqWarning
from nidaqmx.system import Device, System
from nidaqmx.system.watchdog import WatchdogTask
from nidaqmx.types import DOExpirationState
from numpy.typing import NDArray
from pydantic import Field

from drivers.connections import Connections, Options, closed_on_failure
from drivers.daq import WatchdogTrial, Waveforms
from drivers.errors import DeviceError
from drivers.ni_errors import LOCKED_BY_WATCHDOG, ignoring, reporting_ni
from drivers.ni_inputs import NiInputs
from drivers.ni_level import NiLevel
from drivers.ni_outputs import NiOutputs, WaveformClock
from drivers.ni_resources import RANGE_V, resources_of
from drivers.signals import Changes
from drivers.waiting import wait_for

_PORT_LINES = 32
_OWN_CLOCK = ""  # X Series cards have a timing engine for digital output, as they do for analog
_LONGEST_WATCHDOG_S = 30.0
_TRIAL_TIMEOUT_S = 0.2
_TRIAL_WAIT_S = 0.7
_NEEDS_WHOLE_PORT = DAQmxErrors.WATCHDOG_EXPIRATION_STATE_NOT_EQUAL_FOR_LINES_IN_PORT


class NiDaq:
    """A card that repeats waveforms from its buffer, with no Python in the loop.

    While they play, the card's watchdog drops the laser gate and the digital outputs unless
    `samples_played` keeps being called, so the light goes off even if this process freezes or
    is killed. A card with no watchdog works too, without that protection.
    """

    class Options(Options):
        """The card's name in NI MAX, and how long a frozen program may keep the gates open."""

        device: str = "Dev1"
        watchdog_s: float = Field(2.0, ge=0.1, le=_LONGEST_WATCHDOG_S)

    def __init__(self, options: Options, connections: Connections) -> None:
        self._device = options.device
        self._watchdog_s = options.watchdog_s
        self._lines = connections.digital_lines
        self._has_gates = connections.gates > 0
        # With no gates the watchdog still needs lines, at connection and in a trial.
        self._guarded = self._lines[: connections.gates] or self._lines
        self._bits = {line: _bit(line) for line in self._lines}
        self._tasks = ExitStack()
        self._loaded: list[nidaqmx.Task] = []  # the last one owns the clock
        self._watchdog: WatchdogTask | None = None  # only while it runs
        self._has_watchdog = True
        self._guarded_outputs: list[str] = []
        self._clock: WaveformClock | None = None  # of the loaded waveforms
        self._outputs = NiOutputs(self._device)
        self._inputs = NiInputs(self._device, connections.inputs)
        resources = resources_of(connections)
        with closed_on_failure(self._outputs.close), reporting_ni(self._device):
            card = Device(self._device)
            model = card.product_type
            with ExitStack() as last:
                last.callback(self._darken)
                last.callback(self._outputs.connect, connections.outputs, resources)
                self._lower_unless_locked()
                protection = self._find_watchdog()
            self._inputs.connect(resources)
            if not self._has_gates:
                protection = "no laser gate to guard"
            if self._outputs.lines:
                protection += f", {self._guard_outputs()}"
            version = ".".join(map(str, System.local().driver_version))
            self.description = (
                f"{model} as {self._device}, serial number {card.serial_num:08X}, "
                f"NI-DAQmx {version}, {protection}"
            )

    def accepted_rate_hz(self, requested_hz: float) -> float:
        with reporting_ni(self._device), nidaqmx.Task() as task:
            task.ao_channels.add_ao_voltage_chan(f"{self._device}/ao0")
            task.timing.cfg_samp_clk_timing(requested_hz)
            return task.timing.samp_clk_rate

    def load(self, waveforms: Waveforms, repeats: int | None) -> None:
        # The library checks only the shape of what it is given.
        for channel, volts in waveforms.analog_v.items():
            if not np.all(abs(volts) <= RANGE_V):
                raise DeviceError(
                    f"{self._device}: a sample of {channel} is outside ±{RANGE_V:g} V"
                )
        if waveforms.analog_v:
            self._outputs.check_analog_is_free()
        with reporting_ni(self._device), ExitStack() as closing:
            digital = closing.enter_context(self._line_task())
            tasks = [digital]
            if waveforms.analog_v:
                analog = closing.enter_context(nidaqmx.Task())
                tasks.append(analog)
                self._load_analog(analog, waveforms, repeats)
                engine = f"/{self._device}/ao"
                clock = f"{engine}/SampleClock"
            else:
                engine = f"/{self._device}/do"
                clock = _OWN_CLOCK
            _set_timing(digital, waveforms, repeats, clock)
            _write_port(digital, self._port_samples(waveforms))
            self._loaded = tasks
            self._tasks = closing.pop_all()
        total = None if repeats is None else repeats * waveforms.samples
        self._clock = WaveformClock(engine, waveforms.sample_rate_hz, total)

    def accepted_input_rate_hz(self, requested_hz: float) -> float:
        with reporting_ni(self._device):
            return self._inputs.accepted_rate_hz(requested_hz)

    def load_signals(self, changes: Mapping[str, Changes], input_rate_hz: float) -> None:
        self._require_loaded()
        assert self._clock
        with reporting_ni(self._device):
            self._inputs.load(input_rate_hz, f"{self._clock.engine}/StartTrigger")
        self._outputs.load(changes, self._clock)

    def read_inputs(self) -> NDArray[np.float32]:
        with reporting_ni(self._device):
            return self._inputs.read()

    def set_output(self, name: str, level: float) -> None:
        self._outputs.set(name, level)

    def start(self) -> None:
        tasks = self._require_loaded()
        with reporting_ni(self._device):
            self._inputs.start()
            gates = self._guarded if self._has_gates else ()
            guarded = [*gates, *self._guarded_outputs]
            if self._has_watchdog and guarded:
                self._start_watchdog(guarded, self._watchdog_s)
            for task in tasks:
                task.start()

    def has_terminal(self, terminal: str) -> bool:
        return terminal.lower().startswith(f"/{self._device.lower()}/")

    def start_on_edge(self, terminal: str) -> None:
        """The lines, counters and inputs all follow the task that owns the clock."""
        clock_owner = self._require_loaded()[-1]
        with reporting_ni(self._device):
            start_trigger = clock_owner.triggers.start_trigger
            start_trigger.cfg_dig_edge_start_trig(terminal, constants.Edge.RISING)
        self.start()

    def samples_played(self) -> int:
        tasks = self._require_loaded()
        with reporting_ni(self._device):
            if watchdog := self._watchdog:
                with ignoring(DAQmxErrors.CANT_RESET_EXPIRED_WATCHDOG):
                    watchdog.reset_timer()
                if watchdog.expired:
                    deed = "closed the laser gate" if self._has_gates else "lowered the outputs"
                    raise DeviceError(
                        f"{self._device}: its watchdog {deed}, because Photonloom "
                        f"was unresponsive for {self._watchdog_s:g} s"
                    )
            for task in tasks:
                task.is_task_done()  # raises what went wrong since the last call
            self._outputs.raise_errors()
            return tasks[-1].out_stream.total_samp_per_chan_generated

    def stop(self) -> None:
        loaded = self._loaded
        self._loaded = []
        with reporting_ni(self._device), ExitStack() as last:
            last.callback(self._inputs.stop)  # so they also see the outputs go to their safe levels
            last.callback(self._darken)
            with self._tasks, warnings.catch_warnings(action="ignore", category=DaqWarning):
                if loaded:
                    loaded[-1].stop()  # it warns that a finite task was stopped early

    def try_watchdog(self, lines: Sequence[str]) -> WatchdogTrial | None:
        if not self._has_watchdog:
            return None
        if self._loaded:
            raise DeviceError(f"{self._device}: its watchdog cannot be tried during a run")
        with reporting_ni(self._device), ExitStack() as last:
            last.callback(self._darken)
            task = last.enter_context(self._line_task())
            high_before = self._raise_lines(task, lines)
            watchdog = self._start_watchdog([*self._guarded, *lines], _TRIAL_TIMEOUT_S)
            began_s = time.monotonic()
            wait_for(lambda: watchdog.expired, _TRIAL_WAIT_S)
            expired = watchdog.expired
            waited_s = time.monotonic() - began_s
            high_after = self._high_lines(task)
            self._end_watchdog()
            return WatchdogTrial(
                timeout_s=_TRIAL_TIMEOUT_S,
                expired=expired,
                waited_s=waited_s,
                high_before=high_before,
                high_after=high_after,
                high_when_raised_again=self._raise_lines(task, lines),
            )

    def held_v(self, channel: str) -> float:
        # Measured, not remembered: an earlier process may have left the output anywhere.
        return NiLevel(self._device, channel).volts()

    def close(self) -> None:
        try:
            self.stop()
        finally:
            self._outputs.close()

    def _load_analog(self, task: nidaqmx.Task, waveforms: Waveforms, repeats: int | None) -> None:
        for channel in waveforms.analog_v:
            task.ao_channels.add_ao_voltage_chan(f"{self._device}/{channel}")
        _set_timing(task, waveforms, repeats, _OWN_CLOCK)
        volts = np.array(list(waveforms.analog_v.values()), np.float64, order="C")
        stream_writers.AnalogMultiChannelWriter(task.out_stream).write_many_sample(volts)

    def _port_samples(self, waveforms: Waveforms) -> NDArray[np.uint32]:
        port = np.zeros(waveforms.samples, np.uint32)
        for line, levels in waveforms.digital.items():
            port |= levels.astype(np.uint32) << self._bits[line]
        return port

    def _find_watchdog(self) -> str:
        """Start it once, which also reveals an expiration that a dead process left behind."""
        try:
            self._start_watchdog(self._guarded, _LONGEST_WATCHDOG_S)
        except DaqError as error:
            if error.error_code == DAQmxErrors.WATCHDOG_TIMER_NOT_SUPPORTED:
                self._has_watchdog = False
                return "no watchdog: if Photonloom freezes or is killed, the gate can stay open"
            if error.error_code != _NEEDS_WHOLE_PORT:
                raise
            self._guarded = ("port0",)
            self._start_watchdog(self._guarded, _LONGEST_WATCHDOG_S)
            return f"watchdog of {self._watchdog_s:g} s on the whole of port0"
        return f"watchdog of {self._watchdog_s:g} s"

    def _guard_outputs(self) -> str:
        """Find out whether the watchdog takes the outputs' lines, by starting it once on them."""
        if self._has_watchdog:
            # A whole port is never guarded for them, since its other terminals may be inputs.
            with ignoring(_NEEDS_WHOLE_PORT):
                self._start_watchdog(self._outputs.lines, _LONGEST_WATCHDOG_S)
                self._end_watchdog()
                self._guarded_outputs = self._outputs.lines
                return f"digital outputs dropped after {self._watchdog_s:g} s of silence"
        return "digital outputs can stay high if Photonloom freezes or is killed"

    def _start_watchdog(self, lines: Sequence[str], timeout_s: float) -> WatchdogTask:
        # No line may be named twice, and the port names them all.
        if "port0" in lines:
            lines = [line for line in lines if not line.startswith("port0/")]
        names = dict.fromkeys(lines)
        states = [DOExpirationState(self._names([name]), constants.Level.LOW) for name in names]
        with ExitStack() as on_failure:
            watchdog = on_failure.enter_context(WatchdogTask(self._device, timeout=timeout_s))
            watchdog.cfg_watchdog_do_expir_states(states)
            watchdog.start()
            on_failure.pop_all()
        self._watchdog = watchdog
        return watchdog

    def _end_watchdog(self) -> None:
        watchdog = self._watchdog
        self._watchdog = None
        if watchdog:
            with watchdog:
                if watchdog.expired:
                    watchdog.clear_expiration()

    def _darken(self) -> None:
        """The gate never waits for the watchdog, and is written again once that has let go.

        The outputs follow it both times, so no counter has a terminal when the watchdog lets go.
        """
        steps = (
            self._lower_unless_locked,
            partial(self._outputs.make_safe, unless_locked=True),
            self._end_watchdog,
            self._lower_lines,
            self._outputs.make_safe,
        )
        with ExitStack() as whatever_fails:
            for step in reversed(steps):
                whatever_fails.callback(step)

    def _lower_unless_locked(self) -> None:
        with ignoring(*LOCKED_BY_WATCHDOG):  # the watchdog then holds the gates low itself
            self._lower_lines()

    def _lower_lines(self) -> None:
        with self._line_task() as task:
            _write_port(task, np.zeros(1, np.uint32), auto_start=True)

    def _raise_lines(self, task: nidaqmx.Task, lines: Sequence[str]) -> frozenset[str]:
        """Returns the lines that then read high."""
        port = sum(1 << self._bits[line] for line in set(lines))
        _write_port(task, np.array([port], np.uint32), auto_start=True)
        time.sleep(0.001)  # for the pins to follow
        return self._high_lines(task)

    def _high_lines(self, task: nidaqmx.Task) -> frozenset[str]:
        reader = stream_readers.DigitalSingleChannelReader(task.in_stream)
        port = reader.read_one_sample_port_uint32()
        return frozenset(line for line, bit in self._bits.items() if port >> bit & 1)

    @contextmanager
    def _line_task(self) -> Iterator[nidaqmx.Task]:
        """A task with no clock, on all the rig's digital lines."""
        with nidaqmx.Task() as task:
            task.do_channels.add_do_chan(self._names(self._lines))
            yield task

    def _names(self, lines: Iterable[str]) -> str:
        return ",".join(f"{self._device}/{line}" for line in lines)

    def _require_loaded(self) -> list[nidaqmx.Task]:
        if not self._loaded:
            raise DeviceError(f"{self._device} has no waveform loaded")
        return self._loaded


def _set_timing(task: nidaqmx.Task, waveforms: Waveforms, repeats: int | None, clock: str) -> None:
    if repeats is None:
        mode = constants.AcquisitionType.CONTINUOUS
        samples = waveforms.samples
    else:
        mode = constants.AcquisitionType.FINITE
        samples = waveforms.samples * repeats
    task.timing.cfg_samp_clk_timing(
        waveforms.sample_rate_hz, clock, sample_mode=mode, samps_per_chan=samples
    )
    # One period is all of the buffer, however many samples a finite task is to play.
    task.out_stream.output_buf_size = waveforms.samples


def _write_port(task: nidaqmx.Task, port: NDArray[np.uint32], *, auto_start: bool = False) -> None:
    writer = stream_writers.DigitalSingleChannelWriter(task.out_stream, auto_start)
    writer.write_many_sample_port_uint32(port)


def _bit(line: str) -> int:
    """In port data, bit n is physical line n, whichever lines the task holds."""
    match = re.fullmatch(r"port0/line(\d+)", line)
    if not match or int(match[1]) >= _PORT_LINES:
        raise DeviceError(f"only port0/line0 to port0/line31 can play waveforms, not '{line}'")
    return int(match[1])
