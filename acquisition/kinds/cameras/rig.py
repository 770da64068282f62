"""A rig of plain cameras as its file describes it, and the settings of its frames."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from acquisition.rig import UNGATED, Colour, Device, LaserDevice, NamedDevice, Rig
from acquisition.settings import Settings
from acquisition.validation import Keyword


class CameraSettings(Settings):
    """The settings that all the cameras of a rig share."""

    groups: ClassVar = {
        **Settings.groups,
        "Light": (*Settings.groups["Light"], "open_shutter"),
        "Cameras": ("exposure_ms", "rate_hz", "binning", "rows", "columns"),
    }

    open_shutter: bool = Field(
        False, title="Open shutter", description="Let the lamp's light through during a run."
    )
    exposure_ms: float = Field(
        20.0,
        ge=0.001,
        le=60_000,
        title="Exposure",
        description="Each frame collects light for this long.",
    )
    rate_hz: float | None = Field(
        None,
        ge=0.01,
        le=10_000,
        title="Rate",
        description="Take this many frames a second. Leave it out for the highest rate.",
    )
    binning: int = Field(
        1,
        ge=1,
        le=16,
        title="Binning",
        description="This many sensor pixels are summed along each side.",
    )
    rows: int | None = Field(
        None,
        ge=8,
        le=32_768,
        title="Rows",
        description="Read this many rows around the sensor's centre. Leave it out for all.",
    )
    columns: int | None = Field(
        None,
        ge=8,
        le=32_768,
        title="Columns",
        description="Read this many columns around the sensor's centre. Leave it out for all.",
    )
    compress: bool = Field(
        False,
        title="Compress",
        description="Compress with lossless gzip, except when the writer would fall behind.",
    )


class PlainCameraDevice(NamedDevice):
    """A camera, with the DAQ's line that triggers it if the rig has a DAQ."""

    driver_group: ClassVar = "plain_camera"

    pixel_um: float | None = Field(None, ge=1e-3, le=1e4)  # unbinned, in the sample
    trigger_line: Keyword | None = None


class TriggerCard(Device):
    """The DAQ whose digital lines trigger the cameras and gate the lasers."""

    sample_rate_hz: float = Field(50e3, ge=1e3, le=1e6)


class CameraLaser(LaserDevice):
    """A laser, which a line of the DAQ may let through during exposures only."""

    gate_line: Keyword | None = None

    @model_validator(mode="before")
    @classmethod
    def _knows_that_it_has_no_gate(cls, table: Any) -> Any:
        """Or it would be left emitting between points, as if a gate blocked it."""
        if not isinstance(table, dict) or table.get("gate_line"):
            return table
        driver = str(table.get("driver")).strip().lower()
        ungated = UNGATED.get(driver, {})
        if driver == "gated" or any(
            table.get(key, value) != value for key, value in ungated.items()
        ):
            raise ValueError("a laser that relies on a gate needs its `gate_line`")
        return table | ungated


class CameraColour(Colour):
    """A colour, whose own laser may have its own gate."""

    laser: CameraLaser | None = None


class CamerasRig(Rig):
    """Any number of cameras. With a DAQ they share one trigger, and without one they run freely."""

    cameras: tuple[PlainCameraDevice, ...] = Field(min_length=1)
    daq: TriggerCard | None = None
    laser: CameraLaser | None = None
    colours: Mapping[str, CameraColour] = {}
    settings: CameraSettings = CameraSettings()

    @property
    def devices(self) -> list[tuple[str, Device]]:
        return [*super().devices, *(("camera", camera) for camera in self.cameras)]

    @property
    def has_lamp(self) -> bool:
        """Whether a shutter is all that Photonloom controls of its own light."""
        return self.shutter is not None and self.laser is None

    @property
    def idle_settings(self) -> set[str]:
        idle = super().idle_settings
        return idle if self.has_lamp else idle | {"open_shutter"}

    @property
    def gate_lines(self) -> dict[str, str]:
        lines = {name: getattr(laser, "gate_line", None) for name, laser in self.lasers.items()}
        return {name: line for name, line in lines.items() if line}

    @property
    def trigger_lines(self) -> tuple[str, ...]:
        """Cameras may share one."""
        return tuple(dict.fromkeys(filter(None, (each.trigger_line for each in self.cameras))))

    @property
    def digital_lines(self) -> tuple[str, ...]:
        return *self.gate_lines.values(), *self.trigger_lines

    @model_validator(mode="after")
    def _wired_consistently(self) -> Self:
        if self.daq is None and self.digital_lines:
            raise ValueError(f"'{self.digital_lines[0]}' is a line of a DAQ, but there is no [daq]")
        for camera in self.cameras:
            if self.daq and not camera.trigger_line:
                raise ValueError(f"with a [daq], the camera '{camera.name}' needs its trigger_line")
        for what, names in (
            ("camera name", [camera.name.lower() for camera in self.cameras]),
            ("digital line", self.digital_lines),
        ):
            if twice := [name for name, uses in Counter(names).items() if uses > 1]:
                raise ValueError(f"the {what} '{twice[0]}' is used twice")
        return self
