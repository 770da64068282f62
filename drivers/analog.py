"""A steady voltage from the FPGA or a DAQ card, and a piezo focus that follows one."""

import math
import time
from typing import Annotated, Protocol

from pydantic import Field

from drivers.connections import Connections, Options
from drivers.errors import DeviceError

# "fpga/3" is the scanner's analog output 3; "Dev2/ao0" is a channel of an NI card.
OutputName = Annotated[str, Field(pattern=r"(?i)^(fpga/[2-7]|\w+/ao\d+)$")]
FPGA_LINK = "fpga"
_STEP_S = 0.002


class AnalogLevel(Protocol):
    def volts(self) -> float: ...

    def set_volts(self, volts: float) -> None: ...


def open_level(name: str, connections: Connections) -> AnalogLevel:
    device, _, channel = name.partition("/")
    if device.lower() != FPGA_LINK:
        from drivers.ni_daq import NiLevel

        return NiLevel(device, channel)
    if FPGA_LINK not in connections.links:
        raise DeviceError(f"the output {name} needs the real FPGA scanner, which is not open")
    return connections.links[FPGA_LINK].level(int(channel))


class AnalogFocus:
    class Options(Options):
        output: OutputName
        um_per_volt: float = Field(gt=0)
        offset_v: float  # at a focus of 0
        min_v: float = Field(ge=-10)
        max_v: float = Field(le=10)
        max_slew_v_per_ms: float = Field(0.1, ge=0.001)
        settle_ms: float = Field(20.0, ge=0, le=5000)

    def __init__(self, options: Options, connections: Connections) -> None:
        self._options = options
        self._level = open_level(options.output, connections)
        low_um, high_um = (
            (volts - options.offset_v) * options.um_per_volt
            for volts in (options.min_v, options.max_v)
        )
        self.travel_um = (low_um, high_um)
        self.description = f"analog piezo on {options.output}, now at {self._level.volts():.2f} V"

    def move_to(self, z_um: float) -> None:
        options = self._options
        if not self.travel_um[0] <= z_um <= self.travel_um[1]:
            raise DeviceError(f"the piezo on {options.output} cannot reach {z_um:g} µm")
        start_v, end_v = self._level.volts(), options.offset_v + z_um / options.um_per_volt
        steps = math.ceil(abs(end_v - start_v) / (options.max_slew_v_per_ms * _STEP_S * 1e3))
        for step in range(1, steps + 1):
            self._level.set_volts(start_v + (end_v - start_v) * step / steps)
            time.sleep(_STEP_S)
        time.sleep(options.settle_ms / 1e3)

    def close(self) -> None:
        """The output keeps its level, so the sample stays in focus."""
