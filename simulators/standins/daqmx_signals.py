"""The stand-in card's counters, PFI lines and analog inputs, and a second card beside it."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nidaqmx.constants import TerminalConfiguration, WDTTaskAction
from nidaqmx.errors import DaqError
from numpy.typing import NDArray

from simulators.bench import Bench, Playback, now_s
from simulators.standins.daqmx import DaqmxStandIn, Task
from simulators.standins.daqmx_pins import Pin, Times, toggling_ticks

HIGH_V = 5.0
_SECOND_CARD = "dev2"  # it has only analog outputs
_TIMEBASE_HZ = 100e6
_INPUT_DELAY_S = 40e-9  # from the start trigger to the first sample
_LEAST_TICKS = 2
_LEAST_BUFFER = 2
_FASTEST_INPUT_HZ = {0x298C: 2e6, 0x298D: 1e6}  # of one channel, and of several together
_CHANNELS = {  # by the attribute that lists them
    0x231E: [f"ai{n}" for n in range(32)],
    0x231F: [f"ao{n}" for n in range(4)],
    0x2322: [f"port0/line{n}" for n in range(32)]
    + [f"port{port}/line{n}" for port in (1, 2) for n in range(8)],
    0x2325: [*(f"ctr{n}" for n in range(4)), "freqout"],
}
_DEVICE_NAMES = 0x193B
_PULSE_TERMINAL = 0x18E1
_INITIAL_DELAY, _HIGH_TICKS = 0x0298, 0x1169
_AVAILABLE_SAMPLES = 0x1223
_SINGLE_ENDED, _DIFFERENTIAL = 0b011, 0b100  # bits of a channel's terminal configurations
_LINE, _PULSES, _LEVELS, _INPUTS = "line", "pulses", "levels", "inputs"


@dataclass(eq=False)
class _SignalTask(Task):
    role: str = ""  # none for the tasks of the plain stand-in
    terminal: str = ""  # of a counter
    ticks: dict[int, int] = field(default_factory=dict)  # of a counter's lone pulse, by attribute
    ranges_v: list[float] = field(default_factory=list)
    counted: Playback | None = None  # the clock that it has met
    samples_read: int = 0


class DaqmxSignalsStandIn(DaqmxStandIn):
    """`cables` gives the pin that each input is wired to, as in {"ai0": "pfi12"}.

    Pins are named like "pfi12", "ao0" and "dev2/ao0". They keep their level when a task ends.
    """

    def __init__(self, bench: Bench, device: str = "Dev1") -> None:
        super().__init__(bench, device)
        self.cables: dict[str, str] = {}
        self.has_rtsi_cable = True
        self._own = device.lower()
        self._pins: dict[str, Pin] = defaultdict(Pin)
        self._reserved: dict[str, Task] = {}
        self._started: Playback | None = None  # it outlasts its stop, as the inputs do

    def pin_v(self, pin: str) -> float:
        if self._expired() and pin in self._guarded_pins():
            return 0.0
        return self._pins[pin].volts_at(self._time_s())

    def leave_pin(self, pin: str, volts: float) -> None:
        """As a process that died would."""
        self._pins[pin].hold(self._time_s(), volts)

    def skip(self, seconds: float) -> None:
        """Move the running clock on, but not the watchdog."""
        assert self._started
        self._started.started_s -= seconds

    # What the cards have

    def get_system_info_attribute_string(self, attribute: int) -> str:
        return {_DEVICE_NAMES: f"{self._device}, {_SECOND_CARD.title()}"}[attribute]

    def get_device_attribute_string(self, device: str, attribute: int) -> str:
        if attribute not in _CHANNELS:
            return super().get_device_attribute_string(device, attribute)
        if device.lower() != _SECOND_CARD:
            self._check_device(device)
        return ", ".join(f"{device}/{channel}" for channel in _CHANNELS[attribute])

    def get_device_attribute_double(self, device: str, attribute: int) -> float:
        return _FASTEST_INPUT_HZ[attribute]

    def get_device_attribute_bool(self, device: str, attribute: int) -> bool:
        return {0x298F: False}[attribute]  # it does not sample its inputs simultaneously

    def get_physical_chan_attribute_int32(self, name: str, attribute: int) -> int:
        if _can_be_differential(name):
            return _SINGLE_ENDED | _DIFFERENTIAL
        return _SINGLE_ENDED

    # Setting tasks up

    def create_task(self, name: str) -> tuple[Task, bool]:
        self.tasks.append(_SignalTask())
        return self.tasks[-1], True

    def create_do_chan(self, task: Any, names: str, *_: object) -> None:
        if not re.fullmatch(rf"{self._own}/port[12]/line[0-7]", names.lower()):
            super().create_do_chan(task, names)
            return
        task.role = _LINE
        task.channels.append(_pfi(names))

    def create_ao_voltage_chan(self, task: Any, names: str, *_: object) -> None:
        if not re.fullmatch(rf"{_SECOND_CARD}/ao[0-3]", names.lower()):
            super().create_ao_voltage_chan(task, names)
            return
        task.role = _LEVELS
        task.channels.append(names.lower())

    def create_ai_voltage_chan(self, task: Any, names: str, *settings: Any) -> None:
        if not re.fullmatch(rf"{self._own}/ai([12]?\d|3[01])", names.lower()):
            super().create_ai_voltage_chan(task, names)
            return
        _, wiring, _, max_v, *_ = settings
        if wiring == TerminalConfiguration.DIFF.value and not _can_be_differential(names):
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        task.role = _INPUTS
        task.channels.append(names.lower().partition("/")[2])
        task.ranges_v.append(max_v)

    def create_co_pulse_chan_ticks(
        self, task: Any, counter: str, source: str, name: str, idle: int, *ticks: int
    ) -> None:
        match = re.fullmatch(rf"{self._own}/(ctr([0-3]))", counter.lower())
        if not match:
            raise DaqError(f"Physical channel {counter} does not exist on this device.", -200170)
        self._check_source(source, "(ao|do)/sampleclock")
        delay, _, high = ticks
        task.role = _PULSES
        task.channels.append(match[1])
        task.clock = source.lower()
        task.terminal = f"pfi{12 + int(match[2])}"  # by default
        task.ticks = {_INITIAL_DELAY: delay, _HIGH_TICKS: high}

    def set_chan_attribute_string(self, task: Any, name: str, attribute: int, to: str) -> None:
        if attribute != _PULSE_TERMINAL:
            super().set_chan_attribute_string(task, name, attribute, to)
            return
        if to and not re.fullmatch(rf"/{self._own}/pfi(1[0-5]|\d)", to.lower()):
            raise DaqError("Destination terminal to be routed could not be found.", -89121)
        task.terminal = to.lower().rpartition("/")[2]

    def set_chan_attribute_uint32(self, task: Any, name: str, attribute: int, ticks: int) -> None:
        if ticks < _LEAST_TICKS:
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        task.ticks[attribute] = ticks

    def cfg_implicit_timing(self, task: Any, mode: int, pulses: int) -> None:
        task.total = pulses

    def cfg_samp_clk_timing(
        self, task: Any, rate_hz: float, clock: str, edge: int, mode: int, samples: int
    ) -> None:
        if task.role == _INPUTS:
            alone_hz, together_hz = _FASTEST_INPUT_HZ.values()
            count = len(task.channels)
            if rate_hz > (alone_hz if count == 1 else together_hz / count):
                raise DaqError("Sample rate exceeds the maximum for these channels.", -200081)
            task.rate_hz = _TIMEBASE_HZ / round(_TIMEBASE_HZ / rate_hz)
        elif task.role == _LEVELS or clock.lower().endswith("internaloutput"):
            self._check_source(clock, "ctr[0-3]internaloutput")
            task.role = _LEVELS
            task.clock = clock.lower()
            task.total = samples
        else:
            super().cfg_samp_clk_timing(task, rate_hz, clock, edge, mode, samples)

    def cfg_dig_edge_start_trig(self, task: Any, source: str, edge: int) -> None:
        if not task.role:
            super().cfg_dig_edge_start_trig(task, source, edge)
            return
        self._check_source(source, "(ao|do)/starttrigger")
        task.trigger = source.lower()

    # Writing and reading

    def get_write_attribute_uint32(self, task: Any, attribute: int) -> int:
        return 1 if task.role else super().get_write_attribute_uint32(task, attribute)

    def write_digital_lines(self, task: Any, samples: int, *call: Any) -> int:
        (pin,) = task.channels
        self._reserve(task, pin)
        if not self._expired():
            self._pins[pin].hold(self._time_s(), HIGH_V * call[-1][-1])
        elif self.refuses_writes_when_expired:
            raise DaqError("Write failed because the watchdog timer has expired.", -200678)
        return samples

    def write_ctr_ticks(self, task: Any, pulses: int, *call: Any) -> int:
        *_, high_ticks, low_ticks = call
        if not all(t.dtype == np.uint32 and t.flags.c_contiguous for t in (high_ticks, low_ticks)):
            raise TypeError("the C library needs contiguous uint32")
        if task.total is None:
            raise DaqError("A counter with no buffer is written only while it runs.", -200876)
        if high_ticks.min() < _LEAST_TICKS:
            raise DaqError("The pulse's high ticks are not supported.", -200688)
        if low_ticks.min() < _LEAST_TICKS:
            raise DaqError("The pulse's low ticks are not supported.", -200689)
        task.data = np.array([low_ticks, high_ticks])
        return pulses

    def write_analog_f64(self, task: Any, samples: int, *call: Any) -> int:
        volts = call[-1]
        card = _card_of(task.channels[0])
        if self._reserved.get(f"{card}/ao") not in (None, task):
            raise DaqError("The specified resource is reserved.", -50103)
        if not task.role:
            super().write_analog_f64(task, samples, *call)
        elif not np.all(abs(volts) <= 10):
            raise DaqError("Attempted to write a sample beyond the maximum.", -200561)
        if task.role and task.clock:
            if not card and self._timed("ao"):
                raise DaqError("The specified resource is reserved.", -50103)
            self._reserve(task, f"{card}/ao")
            task.data = volts
        elif task.rate_hz is None:
            for pin, own in zip(task.channels, volts, strict=True):
                self._pins[pin].hold(self._time_s(), own[-1])
        return samples

    def read_analog_scalar_f64(self, task: Task, timeout_s: float) -> float:
        self._reserve(task, "ai")
        return super().read_analog_scalar_f64(task, timeout_s)

    def get_read_attribute_uint32(self, task: Any, attribute: int) -> int:
        if attribute != _AVAILABLE_SAMPLES:
            return super().get_read_attribute_uint32(task, attribute)
        if not task.running:
            raise DaqError("The property can be read only while the task runs.", -200983)
        if task.counted is None:
            return 0
        taken = math.ceil((self._time_s() - _INPUT_DELAY_S) * task.rate_hz)
        return taken - task.samples_read

    def read_analog_f64(self, task: Any, count: int, *call: Any) -> tuple[NDArray[Any], int]:
        volts = call[-1]
        available = self.get_read_attribute_uint32(task, _AVAILABLE_SAMPLES)
        if available > (task.buffer or task.rate_hz):
            raise DaqError("The application is not able to keep up with the hardware.", -200279)
        if count > available:
            raise DaqError("Some of the samples have not yet been acquired.", -200284)
        times_s = (task.samples_read + np.arange(count)) / task.rate_hz + _INPUT_DELAY_S
        task.samples_read += count
        for own, channel, range_v in zip(volts, task.channels, task.ranges_v, strict=True):
            own[:] = self._cable_v(channel, times_s).clip(-range_v, range_v)
        return volts, count

    # Running

    def start_task(self, task: Any) -> None:
        role = getattr(task, "role", "")  # a watchdog has none
        if not role:
            self._start_plain(task)
        elif role == _LINE:
            self._reserve(task, *task.channels)
        elif role == _INPUTS:
            self._reserve(task, "ai")
        elif role == _PULSES:
            self._start_pulses(task)
        else:
            self._start_levels(task)
        task.running = True

    def control_watchdog_task(self, task: Task, action: int) -> None:
        if action == WDTTaskAction.CLEAR_EXPIRATION.value and self._expired():
            for pin in self._guarded_pins():
                self._pins[pin].hold(min(self._expiry_s(), self._time_s()), 0.0)
                counter = self._reserved.get(pin)
                if isinstance(counter, _SignalTask) and counter.role == _PULSES:
                    self._route(counter)  # it has its terminal again
        super().control_watchdog_task(task, action)

    def _start_plain(self, task: Task) -> None:
        if task.kind == "ctr":
            self._reserve(task, *task.channels)
        super().start_task(task)

    def _start_clock(self, owner: Task, at_s: float) -> None:
        super()._start_clock(owner, at_s)
        self._started = self._playback
        for pin in self._pins.values():
            pin.forget()
        engine = f"/{self._own}/{'ao' if owner.kind == 'ao' else 'do'}/"
        for other in self.tasks.copy():
            if isinstance(other, _SignalTask) and other.role and other.running:
                source = other.trigger or other.clock
                if source.startswith(engine):
                    other.counted = self._playback

    def _start_pulses(self, task: _SignalTask) -> None:
        if task.total is None:
            lone = [[task.ticks[_INITIAL_DELAY]], [task.ticks[_HIGH_TICKS]]]
            task.data = np.maximum(lone, _LEAST_TICKS)
        else:
            _check_buffer(task)
        self._reserve(task, *task.channels)
        if task.terminal:
            self._reserve(task, task.terminal)
            self._route(task)

    def _route(self, counter: _SignalTask) -> None:
        self._pins[counter.terminal].drive(
            self._time_s(), lambda times_s: np.where(_toggles(counter, times_s) % 2, HIGH_V, 0.0)
        )

    def _start_levels(self, task: _SignalTask) -> None:
        (pin,) = task.channels
        _check_buffer(task)
        if _card_of(pin) and not self.has_rtsi_cable:
            raise DaqError(
                "No registered trigger lines could be found between the devices.", -89125
            )
        assert task.data is not None
        levels = np.append(self.pin_v(pin), task.data)
        counter = self._reserved.get(task.clock.rpartition("/")[2].removesuffix("internaloutput"))
        if isinstance(counter, _SignalTask):
            self._pins[pin].drive(
                self._time_s(),
                lambda times_s: levels.take((_toggles(counter, times_s) + 1) // 2, mode="clip"),
            )

    def _halt(self, task: Task) -> None:
        if isinstance(task, _SignalTask) and task.role:
            if task.running and task.role in (_PULSES, _LEVELS):
                pin = self._pins[task.terminal or task.channels[0]]
                pin.hold(self._time_s(), pin.volts_at(self._time_s()))
            task.running = False
        else:
            super()._halt(task)
        for resource, owner in self._reserved.copy().items():
            if owner is task:
                del self._reserved[resource]

    def _reserve(self, task: Task, resource: str) -> None:
        if self._reserved.setdefault(resource, task) is not task:
            raise DaqError("The specified resource is reserved.", -50103)

    def _check_source(self, terminal: str, pattern: str) -> None:
        if not re.fullmatch(f"/{self._own}/{pattern}", terminal.lower()):
            raise DaqError("Source terminal to be routed could not be found.", -89120)

    def _cable_v(self, channel: str, times_s: Times) -> NDArray[np.float64]:
        pin = self.cables.get(channel, "")
        volts = self._pins[pin].volts(times_s)
        if pin in self._guarded_pins():
            volts[times_s >= self._expiry_s()] = 0
        return volts

    def _guarded_pins(self) -> list[str]:
        return [_pfi(line) for line in self._safe_levels if not line.startswith("port0")]

    def _time_s(self) -> float:
        return now_s() - self._started.started_s if self._started else 0.0

    def _expiry_s(self) -> float:
        return self._expires_s - self._started.started_s if self._started else 0.0


def _toggles(counter: _SignalTask, times_s: Times) -> NDArray[np.int64]:
    """How often its output has changed by those times. The clock's first sample is a tick."""
    clock = counter.counted
    if clock is None or counter.data is None:
        return np.zeros(len(times_s), np.int64)
    clocked_s = np.minimum(times_s, clock.stopped_s - clock.started_s)
    ticks = np.floor(clocked_s * clock.waveforms.sample_rate_hz) + 1
    if clock.repeats is not None:
        ticks = np.minimum(ticks, clock.repeats * clock.waveforms.samples)
    return np.searchsorted(toggling_ticks(*counter.data), ticks, side="right")


def _check_buffer(task: Task) -> None:
    if task.data is None:
        raise DaqError("Generation cannot be started: the output buffer is empty.", -200462)
    if task.data.shape[1] < _LEAST_BUFFER:
        raise DaqError("Generation cannot be started: the buffer is too small.", -200609)


def _pfi(line: str) -> str:
    port, number = re.findall(r"port(\d)/line(\d)", line.lower())[0]
    return f"pfi{8 * (int(port) - 1) + int(number)}"


def _card_of(pin: str) -> str:
    """Nothing for the first card."""
    return pin.rpartition("/")[0]


def _can_be_differential(channel: str) -> bool:
    return int(channel.lower().rpartition("ai")[2]) % 16 < 8
