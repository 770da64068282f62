"""Opening a rig's devices. This is the one place that chooses between real and simulated."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from acquisition.accessories import Accessories
from acquisition.errors import SettingsError
from acquisition.lasers import Lasers
from acquisition.microscope import Microscope
from acquisition.rig import Device, NamedDevice, StageDevice
from acquisition.validation import suggestion
from app.errors import describe
from app.rigs.drivers import driver_for
from app.rigs.files import RigFile
from app.rigs.simulated import DaqWithSimulatedTwin, Simulator, WithSimulatedTwin
from drivers.analog import open_level
from drivers.connections import Connections
from drivers.errors import DeviceError
from drivers.light_control import AomLaser, AomTable

# The laser first, since connecting makes it dark; the clock before those that use its outputs,
# and before the cameras, which would take a line that was left high for a trigger.
_OPENING_ORDER = ("laser", "shutter", "scanner", "daq")
_CAN_BE_LIT = ("laser", "aom", "shutter")
_SEEN_BY_DETECTORS = ("daq", "focus", "stage")  # and the laser, once it has its AOM


@dataclass(frozen=True)
class OpenDevices:
    """A rig's open devices, for its kind to make a microscope of."""

    lasers: Lasers
    accessories: Accessories
    by_name: Mapping[str, Any]  # a role such as "daq", with its name after it if it has one


class Assembly:
    """A rig's devices as they open. They close, last first, with `closing`."""

    def __init__(self, file: RigFile, faults: Mapping[str, int], closing: ExitStack) -> None:
        self._file = file
        self._rig = rig = file.rig
        self._simulator = file.kind.simulator.load()(file, faults)
        _check_faults(file.origin, self._simulator, faults)
        is_shuttered = any(laser.driver == "shuttered" for laser in rig.lasers.values())
        if is_shuttered and rig.shutter is None:
            raise SettingsError(f"{file.origin}: a shuttered laser needs a [shutter]")
        self._connections = Connections(
            closing,
            rig.digital_lines,
            gates=len(rig.gate_lines),
            outputs={name: output.wired for name, output in rig.outputs.items()},
            inputs={name: each.wired for name, each in rig.inputs.items()},
        )
        self._opened: dict[str, Any] = {}
        self._steps: dict[str, Callable[[], Any]] = {}
        rank = {role: place for place, role in enumerate(_OPENING_ORDER)}
        for role, device in sorted(rig.devices, key=lambda pair: rank.get(pair[0], len(rank))):
            self._steps[self._name_of(role, device)] = self._opener(role, device)
        for colour, laser in rig.lasers.items():
            if laser.aom and not laser.is_simulated:
                self._steps[_named("aom", colour)] = partial(self._open_aom, colour, laser.aom)

    @property
    def names(self) -> list[str]:
        return list(self._steps)

    def open(self, name: str) -> str:
        """Open one device, dark, and return its description."""
        self._opened[name] = device = self._steps[name]()
        self._connections.closing.callback(_close, name, device)
        return device.description

    def microscope(self) -> Microscope:
        """Once every device is open."""
        opened = self._opened
        accessories = Accessories(
            focus=opened.get("focus"),
            stage=opened.get("stage"),
            filter_wheel=opened.get("filter_wheel"),
            trigger=opened.get("trigger"),
            stage_axes=self._rig.stage,
        )
        assemble = self._file.kind.assemble.load()
        return assemble(self._rig, OpenDevices(self._lasers(), accessories, opened))

    def _name_of(self, role: str, device: Device) -> str:
        if isinstance(device, NamedDevice):
            return _named(role, device.name)
        colours = [colour for colour, laser in self._rig.lasers.items() if laser is device]
        return _named(role, *colours)

    def _lasers(self) -> Lasers:
        rig, opened = self._rig, self._opened
        lasers = {}
        for colour, device in rig.lasers.items():
            laser = opened.get(_named("aom", colour)) or opened[_named("laser", colour)]
            if rig.simulated and not device.is_simulated:
                laser = WithSimulatedTwin(laser, self._simulator.make("laser", device))
            lasers[colour] = laser
        # A simulated gate or shutter blocks no real beam.
        return Lasers(lasers, opened.get("shutter"), always_off=rig.simulated)

    def _opener(self, role: str, device: Device) -> Callable[[], Any]:
        # Every table is checked before any device opens.
        driver, options = driver_for(role, device, self._file.origin)
        simulated = partial(self._simulator.make, role, device)
        if device.is_simulated:
            return simulated
        if reserve := getattr(driver, "reserve", None):
            reserve(options, self._connections)
        real = partial(_open_real, driver, options, self._connections, device)
        if self._rig.simulated and role in _SEEN_BY_DETECTORS:
            pair = DaqWithSimulatedTwin if role == "daq" else WithSimulatedTwin
            return lambda: pair(real(), simulated())
        return real

    def _open_aom(self, colour: str, table: AomTable) -> AomLaser:
        source = self._opened.get(_named("laser", colour))
        if source is None:
            raise SettingsError("the AOM cannot be checked without its laser")
        return AomLaser(source, table, open_level(table.output, self._connections))


@contextmanager
def open_microscope(file: RigFile, faults: Mapping[str, int] | None = None) -> Iterator[Microscope]:
    with ExitStack() as closing:
        assembly = Assembly(file, faults or {}, closing)
        for name in assembly.names:
            assembly.open(name)
        yield assembly.microscope()


def darken(file: RigFile) -> str:
    """Connect to all that can block a rig's light, which makes it dark, and disconnect again.

    One device that fails does not keep the others lit. Returns what went wrong, or nothing.
    """
    problems = []
    try:
        with ExitStack() as closing:
            assembly = Assembly(file, {}, closing)
            for name in assembly.names:
                try:
                    if name.split()[0] in (*_OPENING_ORDER, "aom"):
                        assembly.open(name)
                except Exception as error:
                    problems.append(describe(error))
    except Exception as error:
        problems.append(describe(error))
    return "; ".join(problems)


def _open_real(driver: Any, options: Any, connections: Connections, device: Device) -> Any:
    """Only a real stage is turned, since a simulated one has the image's axes as it is."""
    opened = driver(options, connections)
    return device.oriented(opened) if isinstance(device, StageDevice) else opened


def _close(name: str, device: Any) -> None:
    try:
        device.close()
    except DeviceError as error:
        role = name.split()[0]
        danger = ", so its light may still be on" if role in _CAN_BE_LIT else ""
        raise DeviceError(f"the {name} could not be closed{danger}: {error}") from error


def _named(role: str, name: str = "") -> str:
    return f"{role} {name}".strip()


def _check_faults(origin: str, simulator: Simulator, faults: Mapping[str, int]) -> None:
    possible = simulator.possible_faults()
    for name in faults:
        if name in possible:
            continue
        hint = suggestion(name, possible) if possible else "only simulated detectors have faults"
        raise SettingsError(f"{origin} cannot simulate the fault '{name}'; {hint}")
