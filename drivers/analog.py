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
_RESET_V = 0.01  # 0 V, within the error of reading it back


class AnalogLevel(Protocol):
    """An output that holds a steady voltage."""

    def volts(self) -> float: ...

    def set_volts(self, volts: float) -> None: ...


def open_level(name: str, connections: Connections) -> AnalogLevel:
    """The output of that name, such as "fpga/3" or "Dev2/ao0"."""
    device, _, channel = name.partition("/")
    if device.lower() != FPGA_LINK:
        from drivers.ni_level import NiLevel
        from drivers.ni_resources import resources_of

        owner = f"the AOM or piezo on {name}"
        resources_of(connections).claim_analog(device, channel, owner, is_timed=False)
        return NiLevel(device, channel)
    if FPGA_LINK not in connections.links:
        raise DeviceError(f"the output {name} needs the real FPGA scanner, which is not open")
    return connections.links[FPGA_LINK].level(int(channel))


def driven_position_um(
    volts: float, offset_v: float, um_per_volt: float, travel_um: tuple[float, float]
) -> float | None:
    """Where an earlier program left a piezo. None if its output is as a reset leaves it."""
    z_um = round((volts - offset_v) * um_per_volt, 2)
    low_um, high_um = travel_um
    if abs(volts) < _RESET_V or not low_um <= z_um <= high_um:
        return None
    return z_um


class AnalogFocus:
    """A piezo whose position follows a voltage."""

    class Options(Options):
        """The output that drives the piezo, its scale, and its limits in volts."""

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
        volts = self._level.volts()
        self._z_um = driven_position_um(
            volts, options.offset_v, options.um_per_volt, self.travel_um
        )
        self.description = f"analog piezo on {options.output}, now at {volts:.2f} V"

    def position_um(self) -> float | None:
        """Nothing but its voltage moves it, so this is where it was last sent."""
        return self._z_um

    def move_to(self, z_um: float) -> None:
        options = self._options
        low_um, high_um = self.travel_um
        if not low_um <= z_um <= high_um:
            raise DeviceError(f"the piezo on {options.output} cannot reach {z_um:g} µm")
        start_v = self._level.volts()
        end_v = options.offset_v + z_um / options.um_per_volt
        largest_step_v = options.max_slew_v_per_ms * _STEP_S * 1e3
        steps = math.ceil(abs(end_v - start_v) / largest_step_v)
        for step in range(1, steps + 1):
            self._level.set_volts(start_v + (end_v - start_v) * step / steps)
            time.sleep(_STEP_S)
        self._z_um = z_um
        time.sleep(options.settle_ms / 1e3)

    def close(self) -> None:
        """The output keeps its level, so the sample stays in focus."""
