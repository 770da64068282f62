"""The ISM instrument as its rig file describes it, and the settings of a scan."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from acquisition.calibrations import DetectorCalibration, SavedPose, SavedResponse
from acquisition.optics import KnownOptics
from acquisition.rig import Colour, Device, LaserDevice, OpticsDescription, Rig
from acquisition.settings import Settings
from acquisition.validation import AnyCase, Several


class IsmSettings(Settings):
    """The settings of a raster scan."""

    groups: ClassVar = {
        **Settings.groups,
        "Position": (*Settings.groups["Position"], "pan_x_um", "pan_y_um"),
        "Scan": ("pixel_nm", "pixels_x", "pixels_y", "dwell_us", "time_bins", "snake", "parked"),
        "Lifetime": ("lifetime", "laser_sequence"),
    }
    transient: ClassVar = Settings.transient | {"pan_x_um", "pan_y_um", "parked"}

    pan_x_um: float = Field(
        0.0,
        ge=-1e4,
        le=1e4,
        title="Pan x",
        description="The field's centre lies this far to the right.",
    )
    pan_y_um: float = Field(
        0.0, ge=-1e4, le=1e4, title="Pan y", description="The field's centre lies this far down."
    )
    pixel_nm: float = Field(
        40.0,
        ge=10,
        le=5000,
        title="Pixel size",
        description="Pixels are this far apart, so a smaller size zooms in.",
    )
    pixels_x: int = Field(
        256, ge=8, le=4096, title="Pixels", description="Each line has this many pixels."
    )
    pixels_y: int = Field(
        256, ge=8, le=4096, title="Lines", description="Each frame has this many lines."
    )
    dwell_us: float = Field(
        12.0, ge=0.25, le=1e4, title="Dwell", description="The beam spends this long on each pixel."
    )
    time_bins: int = Field(
        4,
        ge=1,
        le=256,
        title="Time bins",
        description="The dwell is counted in this many separate parts.",
    )
    snake: bool = Field(
        False, title="Snake", description="Scan odd lines backwards, which spares the mirror."
    )
    lifetime: bool = Field(
        False, title="Lifetime", description="Store a decay (DFD) in place of the time bins."
    )
    laser_sequence: Annotated[tuple[Annotated[int, Field(ge=0, le=4)], ...], Several] = Field(
        (),
        max_length=24,
        title="Laser sequence",
        description="List the line that fires in each slot of a period, such as 1,0,0,2.",
    )
    parked: bool = Field(
        False,
        title="Park the beam",
        description="Count at the centre of the field, in the live view only.",
    )
    compress: bool = Field(
        True,
        title="Compress",
        description="Compress with lossless gzip, except when the writer would fall behind.",
    )


class ScannerDevice(Device):
    """The board that moves the mirrors and counts the detector's photons."""

    detector: Annotated[Literal["spad5x5", "spad7x7"], AnyCase]
    y_um_per_volt: float = Field(gt=0)
    x_um_per_volt: float = Field(gt=0)
    limit_v: float = Field(gt=0, le=10)
    max_count_rate_mhz: float = Field(gt=0)  # of one element over one line
    lag_us: float = Field(0.0, ge=0, le=5000)  # how far the x mirror trails its command
    settle_us: float = Field(0.0, ge=0, le=5000)  # what it needs at the start of a line


class IsmColour(Colour):
    """A colour, with the laser line that excites it."""

    laser_line: int = Field(1, ge=1, le=4)  # of the FPGA


class IsmRig(Rig):
    """A point scanner with an array detector."""

    calibration_files: ClassVar = {"response": SavedResponse}

    optics: OpticsDescription
    laser: LaserDevice
    colours: Mapping[str, IsmColour] = {}
    response: SavedResponse | None = None
    calibration: SavedPose | None = None
    scanner: ScannerDevice
    focus: Device
    settings: IsmSettings = IsmSettings()

    @property
    def idle_settings(self) -> set[str]:
        """Live cells are read from cameras."""
        return super().idle_settings | {"live_cells", "find_cells_s", "live_spots"}

    @property
    def line_optics(self) -> dict[int, KnownOptics]:
        """By laser line. Line 1 has the rig's own, unless a colour is on it."""
        of_colours = {each.laser_line: self.optics_for(each) for each in self.colours.values()}
        return {1: self.optics_for(None)} | of_colours

    def optics_of_line(self, line: int) -> KnownOptics:
        """With no colour chosen. A wavelength is known if all the line's colours agree on it."""
        usual = self.optics_for(None)
        if line == 1:  # which then fires the rig's own laser
            return usual
        colours = [
            self.optics_for(each) for each in self.colours.values() if each.laser_line == line
        ]
        wavelengths = {}
        for name in ("excitation_nm", "emission_nm"):
            values = {getattr(colour, name) for colour in colours}
            wavelengths[name] = values.pop() if len(values) == 1 else None
        return usual.model_copy(update=wavelengths)

    @property
    def detector_calibration(self) -> DetectorCalibration:
        return DetectorCalibration(pose=self.calibration, response=self.response)
