"""What the stand-in cards have, and which counter, line and input tasks they accept."""

import re
from dataclasses import dataclass, field
from typing import Any

from nidaqmx.constants import TerminalConfiguration
from nidaqmx.errors import DaqError

from simulators.bench import Bench, Playback
from simulators.standins.daqmx import DaqmxStandIn, Task

_SECOND_CARD = "dev2"  # it has only analog outputs
_TIMEBASE_HZ = 100e6
LEAST_TICKS = 2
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
INITIAL_DELAY, HIGH_TICKS = 0x0298, 0x1169
_SINGLE_ENDED, _DIFFERENTIAL = 0b011, 0b100  # bits of a channel's terminal configurations
LINE, PULSES, LEVELS, INPUTS = "line", "pulses", "levels", "inputs"


@dataclass(eq=False)
class SignalTask(Task):
    role: str = ""  # none for the tasks of the plain stand-in
    terminal: str = ""  # of a counter
    ticks: dict[int, int] = field(default_factory=dict)  # of a counter's lone pulse, by attribute
    ranges_v: list[float] = field(default_factory=list)
    counted: Playback | None = None  # the clock that it has met
    samples_read: int = 0


class DaqmxSignalTasks(DaqmxStandIn):
    """Sets such tasks up, or refuses them as the driver would. It plays none."""

    def __init__(self, bench: Bench, device: str) -> None:
        super().__init__(bench, device)
        self._own = device.lower()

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
        self.tasks.append(SignalTask())
        return self.tasks[-1], True

    def create_do_chan(self, task: Any, names: str, *_: object) -> None:
        if not re.fullmatch(rf"{self._own}/port[12]/line[0-7]", names.lower()):
            super().create_do_chan(task, names)
            return
        task.role = LINE
        task.channels.append(pfi_of(names))

    def create_ao_voltage_chan(self, task: Any, names: str, *_: object) -> None:
        if not re.fullmatch(rf"{_SECOND_CARD}/ao[0-3]", names.lower()):
            super().create_ao_voltage_chan(task, names)
            return
        task.role = LEVELS
        task.channels.append(names.lower())

    def create_ai_voltage_chan(self, task: Any, names: str, *settings: Any) -> None:
        if not re.fullmatch(rf"{self._own}/ai([12]?\d|3[01])", names.lower()):
            super().create_ai_voltage_chan(task, names)
            return
        _, wiring, _, max_v, *_ = settings
        if wiring == TerminalConfiguration.DIFF.value and not _can_be_differential(names):
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        task.role = INPUTS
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
        task.role = PULSES
        task.channels.append(match[1])
        task.clock = source.lower()
        task.terminal = f"pfi{12 + int(match[2])}"  # by default
        task.ticks = {INITIAL_DELAY: delay, HIGH_TICKS: high}

    def set_chan_attribute_string(self, task: Any, name: str, attribute: int, to: str) -> None:
        if attribute != _PULSE_TERMINAL:
            super().set_chan_attribute_string(task, name, attribute, to)
            return
        if to and not re.fullmatch(rf"/{self._own}/pfi(1[0-5]|\d)", to.lower()):
            raise DaqError("Destination terminal to be routed could not be found.", -89121)
        task.terminal = to.lower().rpartition("/")[2]

    def set_chan_attribute_uint32(self, task: Any, name: str, attribute: int, ticks: int) -> None:
        if ticks < LEAST_TICKS:
            raise DaqError("Requested value is not a supported value for this property.", -200077)
        task.ticks[attribute] = ticks

    def cfg_implicit_timing(self, task: Any, mode: int, pulses: int) -> None:
        task.total = pulses

    def cfg_samp_clk_timing(
        self, task: Any, rate_hz: float, clock: str, edge: int, mode: int, samples: int
    ) -> None:
        if task.role == INPUTS:
            alone_hz, together_hz = _FASTEST_INPUT_HZ.values()
            count = len(task.channels)
            if rate_hz > (alone_hz if count == 1 else together_hz / count):
                raise DaqError("Sample rate exceeds the maximum for these channels.", -200081)
            task.rate_hz = _TIMEBASE_HZ / round(_TIMEBASE_HZ / rate_hz)
        elif task.role == LEVELS or clock.lower().endswith("internaloutput"):
            self._check_source(clock, "ctr[0-3]internaloutput")
            task.role = LEVELS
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

    def _check_source(self, terminal: str, pattern: str) -> None:
        if not re.fullmatch(f"/{self._own}/{pattern}", terminal.lower()):
            raise DaqError("Source terminal to be routed could not be found.", -89120)


def pfi_of(line: str) -> str:
    port, number = re.findall(r"port(\d)/line(\d)", line.lower())[0]
    return f"pfi{8 * (int(port) - 1) + int(number)}"


def _can_be_differential(channel: str) -> bool:
    return int(channel.lower().rpartition("ai")[2]) % 16 < 8
