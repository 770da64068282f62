"""NI-DAQmx below the `nidaqmx` package: its interpreter's calls, for one PCIe-6363."""

import math
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from nidaqmx.constants import AcquisitionType, Edge, Level, WDTTaskAction
from nidaqmx.errors import DaqError, DaqWarning
from nidaqmx.utils import unflatten_channel_string
from numpy.typing import NDArray

from drivers.daq import Waveforms
from simulators.bench import Bench, Playback, now_s

_CHANNEL = re.compile(r"ctr[0-3]|ao[0-3]|_ao[0-3]_vs_aognd|port0/line([12]?\d|3[01])")
_PORT_LINES = 32
_TIMEBASE_HZ = 100e6
_FASTEST_ANALOG_HZ = {1: 2.86e6, 2: 2e6, 3: 1.54e6, 4: 1.25e6}  # by the number of channels
_FASTEST_DIGITAL_HZ = 10e6
_ANALOG = "ao"
_DIGITAL = "port"
_COUNTER = "ctr"


@dataclass(eq=False)
class Task:
    channels: list[str] = field(default_factory=list)
    rate_hz: float | None = None
    clock: str = ""
    trigger: str = ""  # the terminal whose edge it waits for, in lower case
    total: int | None = None
    buffer: int | None = None
    data: NDArray[Any] | None = None
    running: bool = False
    timeout_s: float = math.inf  # of a watchdog
    safe_levels: dict[str, bool] = field(default_factory=dict)  # likewise

    @property
    def kind(self) -> str:
        for kind in (_ANALOG, _DIGITAL, _COUNTER):
            if self.channels and self.channels[0].startswith(kind):
                return kind
        return ""

    @property
    def owns_clock(self) -> bool:
        return self.rate_hz is not None and not self.clock


class DaqmxStandIn:
    """A card whose outputs keep their last value. Set `error_code` to fail a running task.

    Its watchdog follows NI's own tests and the X Series manual. Other cards are acted out by
    `has_watchdog`, `guards_only_whole_ports` and `refuses_writes_when_expired`.
    """

    def __init__(self, bench: Bench, device: str = "Dev1") -> None:
        self._bench = bench
        self._device = device
        self.tasks: list[Task] = []
        self.error_code: int | None = None
        self.edges: Counter[str] = Counter()  # by terminal
        self.has_watchdog = True
        self.guards_only_whole_ports = False
        self.refuses_writes_when_expired = False
        self.ever_high: set[str] = set()  # the lines that any write has asked to be high
        self._volts: dict[str, float] = {}
        self._lines: dict[str, bool] = {}
        self._playback: Playback | None = None
        self._safe_levels: dict[str, bool] = {}
        self._expires_s = math.inf

    def volts(self, channel: str) -> float:
        return float(self._now(channel, "analog_v", self._volts))

    def line(self, name: str) -> bool:
        if self._expired() and name in self._safe_levels:
            return self._safe_levels[name]
        return bool(self._now(name, "digital", self._lines))

    def leave(
        self, volts: dict[str, float], lines: dict[str, bool], *, expired: bool = False
    ) -> None:
        """As a process that died would, whose watchdog may since have lowered those lines."""
        self._volts = volts
        self._lines = lines
        if expired:
            self._safe_levels = dict.fromkeys(lines, False)
            self._expires_s = now_s()

    def send_edge(self, terminal: str) -> float:
        """Give a terminal such as "/Dev1/PFI8" a rising edge, and return its time."""
        edge_s = now_s()
        self.edges[terminal] += 1
        for task in self.tasks.copy():
            is_armed = task.running and task.owns_clock and task.trigger == terminal.lower()
            if is_armed and self._playback and self._playback.started_s == math.inf:
                self._start_clock(task, edge_s)
        return edge_s

    def get_device_attribute_string(self, device: str, attribute: int) -> str:
        self._check_device(device)
        return "PCIe-6363"

    def get_device_attribute_uint32(self, device: str, attribute: int) -> int:
        self._check_device(device)
        return {0x0632: 0x01A2B3C4}[attribute]  # the serial number

    def get_system_info_attribute_uint32(self, attribute: int) -> int:
        return {0x1272: 24, 0x1923: 5, 0x2F22: 1}[attribute]  # major, minor and update version

    def create_task(self, name: str) -> tuple[Task, bool]:
        self.tasks.append(Task())
        return self.tasks[-1], True

    def get_task_attribute_string(self, task: Task, attribute: int) -> str:
        return "_unnamedTask"

    def create_ao_voltage_chan(self, task: Task, names: str, *_: object) -> None:
        for name in names.split(","):
            device, _slash, channel = name.partition("/")
            self._check_device(device)
            if not _CHANNEL.fullmatch(channel):
                raise DaqError(f"Physical channel {name} does not exist on this device.", -200170)
            task.channels.append(channel)

    create_do_chan = create_ai_voltage_chan = create_ci_count_edges_chan = create_ao_voltage_chan

    def set_chan_attribute_string(self, task: Task, name: str, attribute: int, to: str) -> None:
        if not re.fullmatch(rf"/{self._device}/PFI(1[0-5]|\d)", to):
            raise DaqError("Source terminal to be routed could not be found.", -89120)
        task.clock = to

    def read_counter_scalar_u32(self, task: Task, timeout_s: float) -> int:
        return self.edges[task.clock]

    def internal_get_last_created_chan(self) -> None:
        """The package then names the channel itself."""

    def cfg_samp_clk_timing(
        self, task: Task, rate_hz: float, clock: str, edge: int, mode: int, samples: int
    ) -> None:
        fastest_hz = _FASTEST_DIGITAL_HZ
        if task.kind == _ANALOG:
            fastest_hz = _FASTEST_ANALOG_HZ[len(task.channels)]
        if rate_hz > fastest_hz:
            raise DaqError("Specified sample rate is higher than the device's fastest.", -200332)
        if clock not in ("", f"/{self._device}/ao/SampleClock"):
            raise DaqError("Source terminal to be routed could not be found.", -89120)
        task.rate_hz = _TIMEBASE_HZ / round(_TIMEBASE_HZ / rate_hz)
        task.clock = clock
        task.total = samples if mode == AcquisitionType.FINITE.value else None

    def cfg_dig_edge_start_trig(self, task: Task, source: str, edge: int) -> None:
        if task.running:
            raise DaqError("The operation cannot be performed while the task runs.", -200479)
        if not re.fullmatch(rf"/{self._device}/PFI(1[0-5]|\d)", source, re.IGNORECASE):
            raise DaqError("Source terminal to be routed could not be found.", -89120)
        task.trigger = source.lower() if edge == Edge.RISING.value else "a falling edge"

    def get_timing_attribute_double(self, task: Task, attribute: int) -> float | None:
        return task.rate_hz

    def set_buffer_attribute_uint32(self, task: Task, attribute: int, samples: int) -> None:
        task.buffer = samples

    def get_write_attribute_uint32(self, task: Task, attribute: int) -> int:
        return len(task.channels) if task.kind == _ANALOG else 1

    def get_read_attribute_uint32(self, task: Task, attribute: int) -> int:
        return len(task.channels)

    def read_analog_scalar_f64(self, task: Task, timeout_s: float) -> float:
        return self.volts(task.channels[0].split("_")[1])

    def read_digital_scalar_u32(self, task: Task, timeout_s: float) -> int:
        return sum(1 << _bit(line) for line in task.channels if self.line(line))

    def write_analog_f64(
        self,
        task: Task,
        samples: int,
        start: bool,
        timeout_s: float,
        order: int,
        data: NDArray[Any],
    ) -> int:
        if data.dtype != np.float64 or not data.flags.c_contiguous:
            raise TypeError("the C library needs contiguous float64")
        if not np.all(abs(data) <= 10):
            raise DaqError("Attempted to write a sample beyond the maximum.", -200561)
        self._write(task, data)
        if task.rate_hz is None:
            self._volts.update(zip(task.channels, data[:, -1], strict=True))
        return samples

    def write_digital_u32(
        self,
        task: Task,
        samples: int,
        start: bool,
        timeout_s: float,
        order: int,
        data: NDArray[Any],
    ) -> int:
        if data.dtype != np.uint32:
            raise TypeError("the C library needs uint32")
        levels = np.array([data >> _bit(line) & 1 for line in task.channels], bool)
        if self._expired() and self.refuses_writes_when_expired:
            raise DaqError("Write failed because the watchdog timer has expired.", -200678)
        self._write(task, levels)
        for line, samples_high in zip(task.channels, levels, strict=True):
            if samples_high.any():
                self.ever_high.add(line)
        if task.rate_hz is None and not self._expired():
            self._lines.update(zip(task.channels, levels[:, -1], strict=True))
        return samples

    def start_task(self, task: Task) -> None:
        if task.timeout_s < math.inf:
            self._start_watchdog(task)
        elif task.data is None and task.kind != _COUNTER:
            raise DaqError("Generation cannot be started: the output buffer is empty.", -200462)
        elif task.owns_clock and self._playback:
            digital = self._timed(_DIGITAL)
            is_followed = digital is not None and digital.running and not digital.owns_clock
            if task.kind == _ANALOG and not is_followed:
                raise DaqError("The digital task is not waiting on this clock.", -200621)
            if not task.trigger:
                self._start_clock(task, now_s())
        task.running = True

    def is_task_done(self, task: Task) -> bool:
        if self.error_code:
            raise DaqError("The generation has stopped.", self.error_code)
        return self.get_write_attribute_uint64(task, 0) == task.total

    def get_write_attribute_uint64(self, task: Task, attribute: int) -> int:
        return self._playback.samples_played() if self._playback else 0

    def stop_task(self, task: Task) -> None:
        if task.running and task.total and self.get_write_attribute_uint64(task, 0) < task.total:
            warnings.warn(DaqWarning("Finite generation was stopped early.", 200010), stacklevel=1)
        self._halt(task)

    def clear_task(self, task: Task) -> None:
        if task not in self.tasks:
            raise DaqError("Task specified is invalid or does not exist.", -200088)
        self._halt(task)
        self.tasks.remove(task)

    def create_watchdog_timer_task_ex(
        self, device: str, name: str, timeout_s: float
    ) -> tuple[Task, bool]:
        self._check_device(device)
        if not self.has_watchdog:
            raise DaqError("Watchdog timer is not supported by this device.", -200662)
        if any(task.timeout_s < math.inf for task in self.tasks):
            raise DaqError("The specified resource is reserved.", -50103)
        self.tasks.append(Task(timeout_s=timeout_s))
        return self.tasks[-1], True

    def cfg_watchdog_do_expir_states(self, task: Task, names: str, states: NDArray[Any]) -> None:
        for name, state in zip(unflatten_channel_string(names), states, strict=True):
            channel = name.partition("/")[2]
            lines = (
                [f"port0/line{n}" for n in range(_PORT_LINES)] if channel == "port0" else [channel]
            )
            task.safe_levels.update(dict.fromkeys(lines, bool(state == Level.HIGH.value)))

    def control_watchdog_task(self, task: Task, action: int) -> None:
        self._check_watchdog_runs(task)
        if action == WDTTaskAction.CLEAR_EXPIRATION.value:
            if self._expired():
                self._lines.update(self._safe_levels)  # they stay so until written anew
                self._expires_s = math.inf
        elif self._expired():
            raise DaqError("An expired watchdog timer cannot be reset.", -200644)
        else:
            self._expires_s = now_s() + task.timeout_s

    def get_watchdog_attribute_bool(self, task: Task, lines: str, attribute: int) -> bool:
        if not task.running:
            raise DaqError("The property can be read only while the task runs.", -200983)
        return self._expired()

    def _start_clock(self, owner: Task, at_s: float) -> None:
        assert self._playback
        self._playback.started_s = at_s

    def _start_watchdog(self, task: Task) -> None:
        self._check_watchdog_states(task)
        if not self._expired():  # an expiration lasts until it is cleared, whoever caused it
            self._safe_levels = task.safe_levels
            self._expires_s = now_s() + task.timeout_s

    def _check_watchdog_states(self, task: Task) -> None:
        if not task.safe_levels:
            raise DaqError("No expiration state was specified for the watchdog.", -209813)
        if self.guards_only_whole_ports and len(task.safe_levels) < _PORT_LINES:
            raise DaqError("All lines of a port need the same expiration state.", -200665)

    def _check_watchdog_runs(self, task: Task) -> None:
        self._check_watchdog_states(task)
        if not task.running:
            raise DaqError("The operation needs a task that is reserved.", -200664)

    def _expired(self) -> bool:
        return now_s() >= self._expires_s

    def _now(self, name: str, kind: str, resting: dict[str, Any]) -> Any:
        playback = self._playback
        samples = getattr(playback.waveforms, kind).get(name) if playback else None
        if playback and samples is not None and (played := playback.samples_played()):
            return samples[(played - 1) % len(samples)]
        return resting.get(name, 0)

    def _timed(self, kind: str) -> Task | None:
        return next(
            (t for t in self.tasks if t.kind == kind and t.rate_hz and t.data is not None), None
        )

    def _write(self, task: Task, data: NDArray[Any]) -> None:
        if self._timed(task.kind) not in (None, task):
            raise DaqError("The specified resource is reserved.", -50103)
        if task.buffer not in (None, data.shape[1]):
            raise DaqError("The write does not fit the buffer.", -200547)
        task.data = data
        if task.rate_hz:
            self._prepare_playback()

    def _prepare_playback(self) -> None:
        """Once the digital task and the task whose clock it follows both have their samples."""
        digital = self._timed(_DIGITAL)
        if digital is None:
            return
        leader = digital if digital.owns_clock else self._timed(_ANALOG)
        if leader is None:
            return
        assert leader.rate_hz and leader.data is not None and digital.data is not None
        volts = {}
        if leader.kind == _ANALOG:
            volts = dict(zip(leader.channels, leader.data, strict=True))
        levels = dict(zip(digital.channels, digital.data, strict=True))
        waveforms = Waveforms(leader.rate_hz, volts, levels)
        repeats = None if leader.total is None else leader.total // waveforms.samples
        self._playback = Playback(waveforms, repeats)
        self._bench.playbacks.append(self._playback)

    def _halt(self, task: Task) -> None:
        if task.timeout_s < math.inf and not self._expired():
            self._expires_s = math.inf
        if task.owns_clock and task.data is not None and self._playback:
            self._playback.stopped_s = now_s()
            self._volts.update(
                {name: self.volts(name) for name in self._playback.waveforms.analog_v}
            )
            self._lines.update({name: self.line(name) for name in self._playback.waveforms.digital})
            self._playback = None
        task.running = False

    def _check_device(self, device: str) -> None:
        if device != self._device:
            raise DaqError(f"Device identifier {device} is invalid.", -200220)


def _bit(line: str) -> int:
    return int(line.removeprefix("port0/line"))
