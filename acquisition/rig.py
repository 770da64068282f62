"""What every rig has, whichever microscope it is."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

from pydantic import ConfigDict, Field, model_validator

from acquisition.calibrations import CalibrationFile, DetectorCalibration
from acquisition.errors import SettingsError
from acquisition.files.position_lists import OwnCoordinates, file_named_by, read_positions
from acquisition.listed_positions import ListedPosition
from acquisition.optics import KnownOptics
from acquisition.place_settings import PLATE_SETTINGS, STACK_SETTINGS, TILE_SETTINGS
from acquisition.quantities import parse_number, unit_of
from acquisition.settings import Settings
from acquisition.signals.tables import Input, Output, check_tables
from acquisition.stage_axes import StageAxes
from acquisition.validation import Checked, Keyword, suggestion, validated
from drivers.laser import Laser
from drivers.light_control import AomTable

SIMULATED_DRIVER = "simulated"
# The key with which a laser's driver is told that no gate blocks its beam.
UNGATED: dict[str, dict[str, object]] = {
    "obis": {"modulation": "none"},
    "sapphire": {"gated": False},
}


class Device(Checked):
    """A device's table in a rig file. Its other keys belong to its driver, which checks them."""

    model_config = ConfigDict(extra="allow")

    # Where its driver is looked for, if a role has drivers of more than one protocol.
    driver_group: ClassVar[str] = ""

    driver: Keyword
    simulated: bool = False  # stands in for the driver, whose keys can then stay in the file

    @property
    def is_simulated(self) -> bool:
        return self.simulated or self.driver == SIMULATED_DRIVER


class NamedDevice(Device):
    """A device of which a rig may have several."""

    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")  # it names a group in recordings


class StageDevice(Device, StageAxes):
    """An XY stage, with the way in which it is mounted."""

    model_config = ConfigDict(extra="allow")


class LaserDevice(Device):
    """A laser, with the most power that any setting may ask of it."""

    max_power_mw: float = Field(gt=0)
    aom: AomTable | None = None

    @property
    def ungated_by(self) -> str | None:
        """The key of its table, if any, which says that no gate blocks its beam."""
        if self.aom and self.driver != "sapphire":  # whose `gated` speaks for its AOM too
            return None
        if self.driver == "shuttered":
            return "driver"
        for key, ungated in UNGATED.get(self.driver, {}).items():
            if str(getattr(self, key, None)).strip().lower() == str(ungated).lower():
                return key
        return None


class OpticsDescription(Checked):
    """The wavelengths and the objective of a rig."""

    excitation_nm: float = Field(ge=200, le=2000)
    emission_nm: float = Field(ge=200, le=2000)
    na: float = Field(ge=0.1, le=1.7)
    refractive_index: float = Field(ge=1, le=2)


class Colour(Checked):
    """A way to light the sample and look at it."""

    excitation_nm: float = Field(ge=200, le=2000)
    emission_nm: float = Field(ge=200, le=2000)
    filter_slot: int | None = Field(None, ge=0, le=99)
    laser: LaserDevice | None = None  # if it is not the rig's


class Rig(Checked):
    """An instrument as its rig file describes it. Each kind of microscope adds its own tables."""

    # The keys that name a calibration's own file, relative to the rig's.
    calibration_files: ClassVar[Mapping[str, type[CalibrationFile]]] = {}

    name: str
    objective: str = ""
    optics: OpticsDescription | None = None
    laser: LaserDevice | None = None
    focus: Device | None = None
    stage: StageDevice | None = None
    filter_wheel: Device | None = None
    shutter: Device | None = None
    trigger: Device | None = None
    colours: Mapping[str, Colour] = {}
    outputs: Mapping[str, Output] = {}
    inputs: Mapping[str, Input] = {}
    settings: Settings = Settings()

    def settings_with(self, changes: Mapping[str, object]) -> Settings:
        """The starting settings with these changes, checked, and of this microscope's kind."""
        values = {**self.settings.model_dump(), **changes}
        if path := file_named_by(values["positions"]):
            values["positions"] = self.read_positions(path)
        settings = validated(type(self.settings), values, "settings")
        for name in settings.colours:
            if name not in self.colours:
                hint = suggestion(name, self.colours) if self.colours else "it has no [colours]"
                raise SettingsError(f"the rig has no colour '{name}'; {hint}")
        if "laser_mw" in changes and settings.laser_mw == 0:
            # Whoever gives 0 means darkness. A rig's starting 0 leaves `colour_mw` in force.
            return settings.model_copy(update={"colour_mw": (0.0,) * len(settings.colour_mw)})
        return settings

    def read_positions(self, path: Path) -> tuple[ListedPosition, ...]:
        """Those of a CSV file, or of Micro-Manager's list, whose numbers are the devices' own."""
        own = OwnCoordinates(
            axes=self.stage,
            has_focus=self.has_focus,
            focus_label=str(getattr(self.focus, "label", "")),
            focus_zero_um=parse_number(str(getattr(self.focus, "zero_um", 0)), unit_of("zero_um")),
        )
        return read_positions(path, own)

    def optics_for(self, colour: Colour | None) -> KnownOptics:
        usual = KnownOptics()
        if self.optics:
            usual = KnownOptics(**self.optics.model_dump())
        if colour is None:
            return usual
        own = KnownOptics(excitation_nm=colour.excitation_nm, emission_nm=colour.emission_nm)
        return own.laid_over(usual)

    @property
    def line_optics(self) -> dict[int, KnownOptics]:
        """The optics on each laser line, if the microscope has such lines."""
        return {}

    def optics_of_line(self, line: int) -> KnownOptics:
        """Those of a scan that fires only that laser line, if the microscope has such lines."""
        return self.optics_for(None)

    def colour_for(self, settings: Settings) -> Colour | None:
        """The first of the settings' colours."""
        return self.colours[settings.colours[0]] if settings.colours else None

    @property
    def lasers(self) -> dict[str, LaserDevice]:
        """By the colour that has it to itself, and the rig's own under no name."""
        lasers = {"": self.laser} | {name: colour.laser for name, colour in self.colours.items()}
        return {name: laser for name, laser in lasers.items() if laser}

    def laser_for(self, settings: Settings) -> str:
        """The name in `lasers` of the one that excites the first colour."""
        if settings.colours and settings.colours[0] in self.lasers:
            return settings.colours[0]
        return ""

    @property
    def idle_settings(self) -> set[str]:
        """The settings that can do nothing on this rig, and so are not offered."""
        idle: set[str] = set()
        if not self.lasers:
            idle |= {"laser_mw", "colour_mw"}
        if not self.colours:
            idle |= {"colours", "colour_mw"}
        if len(self.gate_lines) < 2:
            idle.add("alternate_colours")
        if not self.trigger:
            idle.add("wait_for_trigger")
        if not (self.trigger and self.digital_lines):
            idle.add("trigger_each_trial")
        if not any(output.counter for output in self.outputs.values()):
            idle.add("stimuli")
        if not self.stage:
            idle |= {"positions", "hold_position", *TILE_SETTINGS, *PLATE_SETTINGS}
        if not self.has_focus:
            idle |= {"hold_focus", *STACK_SETTINGS}
        if not (self.stage or self.has_focus):
            idle.add("hold_range_um")
        if not (self.stage or (self.has_focus and self.colours)):
            idle.add("order")
        if not self.outputs:
            idle.add("rules")
        return idle

    @property
    def has_focus(self) -> bool:
        return self.focus is not None

    @property
    def gate_lines(self) -> dict[str, str]:
        """The DAQ's lines that let light through, by the names of `lasers`."""
        return {}

    @property
    def digital_lines(self) -> tuple[str, ...]:
        """All the DAQ's lines that are in use, the gates first."""
        return ()

    @property
    def analog_channels(self) -> tuple[str, ...]:
        """Those of the DAQ that play waveforms."""
        return ()

    @property
    def plane_count(self) -> int:
        """How many depths one frame shows."""
        return 1

    @property
    def detector_calibration(self) -> DetectorCalibration:
        return DetectorCalibration()

    @property
    def devices(self) -> list[tuple[str, Device]]:
        """Each with its role, the lasers first, since connecting to one makes it dark."""
        devices: list[tuple[str, Device]] = [("laser", laser) for laser in self.lasers.values()]
        for role, table in self:
            if isinstance(table, Device) and role != "laser":
                devices.append((role, table))
        return devices

    @property
    def simulated(self) -> bool:
        return any(device.is_simulated for _, device in self.devices)

    @property
    def _level_outputs(self) -> list[str]:
        """The analog outputs that hold an AOM's or a piezo's voltage."""
        outputs = [laser.aom.output for laser in self.lasers.values() if laser.aom]
        if self.focus and hasattr(self.focus, "output"):
            outputs.append(self.focus.output)
        return [str(output).lower() for output in outputs]

    @model_validator(mode="after")
    def _outputs_are_not_shared(self) -> Self:
        for output, uses in Counter(self._level_outputs).items():
            if uses > 1:
                raise ValueError(f"the output '{output}' is used twice")
        return self

    @model_validator(mode="after")
    def _signals_fit_the_daq(self) -> Self:
        if (self.outputs or self.inputs) and not getattr(self, "daq", None):
            raise ValueError("[outputs] and [inputs] need a [daq]")
        own_card = f"{getattr(getattr(self, 'daq', None), 'device', 'Dev1')}/".lower()
        levels = [output.removeprefix(own_card) for output in self._level_outputs]
        in_use = [*self.digital_lines, *self.analog_channels, *levels]
        check_tables(self.outputs, self.inputs, in_use)
        for name, output in self.outputs.items():
            is_on_the_daq = output.is_analog and "/" not in output.terminal
            if is_on_the_daq and self.analog_channels:
                raise ValueError(
                    f"outputs.{name}: the DAQ's analog outputs are taken up by the waveforms, "
                    "so give one of another card, such as Dev2/ao0"
                )
        return self


def set_laser_power(laser: Laser, described: LaserDevice, power_mw: float, setting: str) -> float:
    """Give the dark laser its setpoint and return what it accepted. Zero means no light."""
    if power_mw == 0:
        return 0.0
    lowest_mw, highest_mw = laser.power_range_mw
    highest_mw = min(highest_mw, described.max_power_mw)
    if not lowest_mw <= power_mw <= highest_mw:
        allowed = f"{highest_mw:g} mW"
        if lowest_mw != highest_mw:
            allowed = f"{lowest_mw:g} to {allowed}"
        raise SettingsError(
            f"{setting} = {power_mw:g} is outside what this rig allows: {allowed}, "
            "or 0 for no light"
        )
    return laser.set_power_mw(power_mw)
