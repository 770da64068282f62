"""Playing the stand-in card's counters, PFI lines and analog inputs, and a second card's levels."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from nidaqmx.constants import WDTTaskAction
from nidaqmx.errors import DaqError
from numpy.typing import NDArray

from simulators.bench import Bench, Playback, now_s
from simulators.standins.daqmx import Task
from simulators.standins.daqmx_pins import Pin, Times, toggling_ticks
from simulators.standins.daqmx_tasks import (
    HIGH_TICKS,
    INITIAL_DELAY,
    INPUTS,
    LEAST_TICKS,
    LEVELS,
    LINE,
    PULSES,
    DaqmxSignalTasks,
    SignalTask,
    pfi_of,
)

HIGH_V = 5.0
_INPUT_DELAY_S = 40e-9  # from the start trigger to the first sample
_LEAST_BUFFER = 2
_AVAILABLE_SAMPLES = 0x1223


class DaqmxSignalsStandIn(DaqmxSignalTasks):
    """`cables` gives the pin that each input is wired to, as in {"ai0": "pfi12"}.

    Pins are named like "pfi12", "ao0" and "dev2/ao0". They keep their level when a task ends.
    """

    def __init__(self, bench: Bench, device: str = "Dev1") -> None:
        super().__init__(bench, device)
        self.cables: dict[str, str] = {}
        self.has_rtsi_cable = True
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
        if high_ticks.min() < LEAST_TICKS:
            raise DaqError("The pulse's high ticks are not supported.", -200688)
        if low_ticks.min() < LEAST_TICKS:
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
        elif role == LINE:
            self._reserve(task, *task.channels)
        elif role == INPUTS:
            self._reserve(task, "ai")
        elif role == PULSES:
            self._start_pulses(task)
        else:
            self._start_levels(task)
        task.running = True

    def control_watchdog_task(self, task: Task, action: int) -> None:
        if action == WDTTaskAction.CLEAR_EXPIRATION.value and self._expired():
            for pin in self._guarded_pins():
                self._pins[pin].hold(min(self._expiry_s(), self._time_s()), 0.0)
                counter = self._reserved.get(pin)
                if isinstance(counter, SignalTask) and counter.role == PULSES:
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
            if isinstance(other, SignalTask) and other.role and other.running:
                source = other.trigger or other.clock
                if source.startswith(engine):
                    other.counted = self._playback

    def _start_pulses(self, task: SignalTask) -> None:
        if task.total is None:
            lone = [[task.ticks[INITIAL_DELAY]], [task.ticks[HIGH_TICKS]]]
            task.data = np.maximum(lone, LEAST_TICKS)
        else:
            _check_buffer(task)
        self._reserve(task, *task.channels)
        if task.terminal:
            self._reserve(task, task.terminal)
            self._route(task)

    def _route(self, counter: SignalTask) -> None:
        self._pins[counter.terminal].drive(
            self._time_s(), lambda times_s: np.where(_toggles(counter, times_s) % 2, HIGH_V, 0.0)
        )

    def _start_levels(self, task: SignalTask) -> None:
        (pin,) = task.channels
        _check_buffer(task)
        if _card_of(pin) and not self.has_rtsi_cable:
            raise DaqError(
                "No registered trigger lines could be found between the devices.", -89125
            )
        assert task.data is not None
        levels = np.append(self.pin_v(pin), task.data)
        counter = self._reserved.get(task.clock.rpartition("/")[2].removesuffix("internaloutput"))
        if isinstance(counter, SignalTask):
            self._pins[pin].drive(
                self._time_s(),
                lambda times_s: levels.take((_toggles(counter, times_s) + 1) // 2, mode="clip"),
            )

    def _halt(self, task: Task) -> None:
        if isinstance(task, SignalTask) and task.role:
            if task.running and task.role in (PULSES, LEVELS):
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

    def _cable_v(self, channel: str, times_s: Times) -> NDArray[np.float64]:
        pin = self.cables.get(channel, "")
        volts = self._pins[pin].volts(times_s)
        if pin in self._guarded_pins():
            volts[times_s >= self._expiry_s()] = 0
        return volts

    def _guarded_pins(self) -> list[str]:
        return [pfi_of(line) for line in self._safe_levels if not line.startswith("port0")]

    def _time_s(self) -> float:
        return now_s() - self._started.started_s if self._started else 0.0

    def _expiry_s(self) -> float:
        return self._expires_s - self._started.started_s if self._started else 0.0


def _toggles(counter: SignalTask, times_s: Times) -> NDArray[np.int64]:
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


def _card_of(pin: str) -> str:
    """Nothing for the first card."""
    return pin.rpartition("/")[0]
