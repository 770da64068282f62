"""The TranSIM instrument as its rig file describes it, and the settings of an acquisition."""

from collections import Counter
from collections.abc import Mapping
from typing import ClassVar, Self

from pydantic import Field, field_validator, model_validator

from acquisition.calibrations import Alignment
from acquisition.errors import SettingsError
from acquisition.rig import Colour, Device, LaserDevice, NamedDevice, OpticsDescription, Rig
from acquisition.settings import Settings
from acquisition.validation import Checked, Keyword, suggestion


class SweepTuning(Checked):
    """What an operator adjusts of a galvo's sweep while watching the picture."""

    amplitude: float = Field(
        1.0,
        ge=0,
        le=2,
        title="Amplitude",
        description="At 1 the sweep matches the rows of the sensor.",
    )
    phase_deg: float = Field(
        0.0, ge=-180, le=180, title="Phase", description="A positive phase makes the sweep earlier."
    )
    shift_um: float = Field(
        0.0, ge=-1e4, le=1e4, title="Shift", description="The whole sweep moves this far."
    )


class TransimSettings(Settings):
    """The settings of the cameras and of the sweep."""

    groups: ClassVar = {
        **Settings.groups,
        "Position": (*Settings.groups["Position"], "pan_y_um"),
        "Cameras": ("rate_hz", "exposure_ms", "rows", "binning"),
        "Sweep": ("line_interval_us", "spatial_compression", "temporal_compression"),
    }
    transient: ClassVar = Settings.transient | {"pan_y_um"}

    pan_y_um: float = Field(
        0.0, ge=-1e4, le=1e4, title="Pan y", description="The sweep's centre lies this far down."
    )
    rate_hz: float = Field(
        100.0, ge=0.5, le=2000, title="Rate", description="Take this many volumes a second."
    )
    rows: int = Field(
        920,
        ge=8,
        le=8192,
        title="Rows",
        description="Read this many sensor rows. Fewer allow a higher rate.",
    )
    binning: int = Field(
        1,
        ge=1,
        le=4,
        title="Binning",
        description="This many sensor pixels are summed along each side.",
    )
    exposure_ms: float = Field(
        0.25,
        gt=0,
        le=1000,
        title="Exposure",
        description="Each row collects light for this long, which sets the slit's height.",
    )
    line_interval_us: float = Field(
        9.8,
        gt=0,
        le=1e5,
        title="Line interval",
        description="The shutter takes this long from row to row.",
    )
    spatial_compression: float = Field(
        1.0,
        ge=0.25,
        le=8,
        title="Spatial compression",
        description="Image a field this many times taller on the same rows.",
    )
    temporal_compression: int = Field(
        1,
        ge=1,
        le=8,
        title="Temporal compression",
        description="Image the same field this many times as often, on a share of the rows.",
    )
    sweeps: dict[str, SweepTuning] = Field(
        {},
        title="Sweeps",
        description="This table retunes galvos by their channels. Give it in a settings file.",
    )
    compress: bool = Field(
        False,
        title="Compress",
        description="Compress with lossless gzip, except when the writer would fall behind.",
    )

    @property
    def row_stretch(self) -> float:
        """How many pixel widths of the sample one row of the sensor covers."""
        return self.spatial_compression * self.temporal_compression


class Actuator(Checked):
    """A galvo or piezo on an analog output. Micrometres are in the sample."""

    channel: Keyword
    um_per_volt: float
    offset_v: float = 0.0  # at position 0, where a galvo also parks
    min_v: float = Field(ge=-10)
    max_v: float = Field(le=10)
    max_slew_v_per_ms: float = Field(ge=0.01)
    lag_us: float = Field(0.0, ge=0, le=1e5)  # how far the movement trails the command

    @field_validator("um_per_volt")
    @classmethod
    def _moves(cls, gain: float) -> float:
        if gain == 0:
            raise ValueError("must not be 0")
        return gain

    @model_validator(mode="after")
    def _parks_in_range(self) -> Self:
        if not self.min_v <= self.offset_v <= self.max_v:
            raise ValueError("offset_v must lie between min_v and max_v")
        return self


class Galvo(Actuator, SweepTuning):
    """A mirror, with the fine tuning of its sweep. Its frequency is the setting `rate_hz`."""

    duty_cycle: float | None = Field(None, gt=0, lt=1)  # the straight share; by default the readout
    smoothing: float = Field(0.12, ge=0.01, le=0.45)  # the flyback's share spent on each turn


class DaqDevice(Device):
    """The card that plays the galvos' waveforms, the triggers and the gates."""

    sample_rate_hz: float = Field(200e3, ge=1e3, le=3e6)


class GatedLaser(LaserDevice):
    """A laser whose beam a digital line of the DAQ lets through."""

    gate_line: Keyword


class TransimColour(Colour):
    """A colour, whose own laser also has its own gate."""

    laser: GatedLaser | None = None


class CameraDevice(NamedDevice):
    """A camera, with the planes that it sees and the galvo that rescans them."""

    trigger_line: Keyword
    planes: tuple[int, ...] = Field(min_length=1)  # depth ranks from 0, left to right
    rescan_galvo: Galvo


class PlaneLayout(Checked):
    """How the planes lie in the sample and on the sensors."""

    sensor_pixel_um: float = Field(gt=0)
    magnification: float = Field(gt=0)
    columns: int = Field(ge=8, le=8192)  # of each sensor, shared evenly by its planes
    spacing_um: float = Field(gt=0)
    stagger_y_um: float = Field(0.0, ge=-500, le=500)
    stagger_x_um: float = Field(0.0, ge=-500, le=500)

    @property
    def pixel_um(self) -> float:
        """The size of one unbinned pixel, in the sample."""
        return self.sensor_pixel_um / self.magnification


class TransimRig(Rig):
    """A line scanner that images several planes at once, on cameras with rolling shutters."""

    calibration_files: ClassVar = {"alignment": Alignment}

    optics: OpticsDescription
    planes: PlaneLayout
    daq: DaqDevice
    laser: GatedLaser
    scan_galvo: Galvo
    piezo: Actuator | None = None
    cameras: tuple[CameraDevice, ...] = Field(min_length=1)
    colours: Mapping[str, TransimColour] = {}
    alignment: Alignment | None = None
    settings: TransimSettings = TransimSettings()

    @property
    def devices(self) -> list[tuple[str, Device]]:
        return [*super().devices, *(("camera", camera) for camera in self.cameras)]

    @property
    def has_focus(self) -> bool:
        return bool(self.focus or self.piezo)

    @property
    def plane_count(self) -> int:
        return sum(len(camera.planes) for camera in self.cameras)

    @property
    def gate_lines(self) -> dict[str, str]:
        own = {
            name: colour.laser.gate_line for name, colour in self.colours.items() if colour.laser
        }
        return {"": self.laser.gate_line} | own

    @property
    def digital_lines(self) -> tuple[str, ...]:
        triggers = dict.fromkeys(camera.trigger_line for camera in self.cameras)  # may be shared
        return *self.gate_lines.values(), *triggers

    @property
    def analog_channels(self) -> tuple[str, ...]:
        return tuple(actuator.channel for actuator in self.actuators.values())

    def tuned_galvos(self, settings: TransimSettings) -> dict[str, Galvo]:
        """The galvos by channel, the scan galvo first, with the settings' tuning."""
        galvos = {g.channel: g for g in self.actuators.values() if isinstance(g, Galvo)}
        for channel, tuning in settings.sweeps.items():
            if channel not in galvos:
                raise SettingsError(
                    f"sweeps: no galvo on '{channel}'; {suggestion(channel, galvos)}"
                )
            galvos[channel] = galvos[channel].model_copy(update=dict(tuning))
        return galvos

    @property
    def actuators(self) -> dict[str, Actuator]:
        """The galvos and the piezo, by the names that messages call them."""
        rescans = {f"rescan galvo of {c.name}": c.rescan_galvo for c in self.cameras}
        piezo = {"piezo": self.piezo} if self.piezo else {}
        return {"scan galvo": self.scan_galvo, **rescans, **piezo}

    @model_validator(mode="after")
    def _wired_consistently(self) -> Self:
        ranks = sorted(rank for camera in self.cameras for rank in camera.planes)
        if ranks != list(range(len(ranks))):
            raise ValueError(f"the cameras' planes must be 0 to {len(ranks) - 1}, each once")
        if len({len(camera.planes) for camera in self.cameras}) > 1:
            raise ValueError("every camera must hold the same number of planes")
        if self.alignment and len(self.alignment.planes) != len(ranks):
            raise ValueError(f"its alignment must be of {len(ranks)} planes")
        if (self.piezo is None) == (self.focus is None):
            raise ValueError("give either [piezo], on the DAQ, or [focus], with its own driver")
        for what, names in (
            ("camera name", [camera.name for camera in self.cameras]),
            ("analog channel", self.analog_channels),
            ("digital line", self.digital_lines),
        ):
            name, uses = Counter(names).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"the {what} '{name}' is used twice")
        return self
