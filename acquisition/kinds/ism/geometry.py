"""The shape of a raster scan's data."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import h5py
from pydantic import Field

from acquisition.errors import SettingsError
from acquisition.files.header import Header
from acquisition.files.series import Series
from acquisition.geometry import FieldOfView, Geometry, Stream
from acquisition.kinds.ism.layout import ScanLayout
from acquisition.kinds.ism.reader import read_scans
from acquisition.optics import KnownOptics
from acquisition.plan import Plan
from drivers.scanner import EXTRA_CHANNELS

SCAN_STREAM = "detector"


class ScanGeometry(Geometry):
    """A scan with an array detector, sent in blocks of lines. Pairs are (y, x)."""

    microscope: Literal["ism"] = "ism"
    shape: tuple[int, int]
    pixel_size_um: tuple[float, float]
    centre_um: tuple[float, float]
    um_per_volt: tuple[float, float]
    time_bins: int
    bin_us: float
    laser_mhz: float | None = None  # set when the bins are those of a lifetime histogram
    laser_sequence: tuple[int, ...] = (1,)
    line_optics: Mapping[int, KnownOptics] = {}  # of the laser lines, where several take turns
    # What the live view takes for wavelengths that the rig does not know. No file states them.
    assumed_optics: KnownOptics = Field(KnownOptics(), exclude=True)
    dead_time_ns: float | None = None  # of an element after each count, where it is known
    detector: str
    elements: int
    block_lines: int
    firmware: str | None = None  # the FPGA's, whose name BrightEyes readers look at
    parked: bool = False  # its pixels are moments at one place

    @property
    def lowest_laser_line(self) -> int:
        """The lowest laser line that fires, whose optics and power a plan states."""
        return min(set(self.laser_sequence) - {0}, default=1)

    @property
    def blocks_per_frame(self) -> int:
        return math.ceil(self.shape[0] / self.block_lines)

    @property
    def field(self) -> FieldOfView | None:
        if self.parked:
            return None
        return FieldOfView.of_pixels(self.shape, self.pixel_size_um, self.centre_um)

    @property
    def streams(self) -> tuple[Stream, ...]:
        shape = (self.block_lines, self.shape[1], self.time_bins, self.elements + EXTRA_CHANNELS)
        return (Stream(name=SCAN_STREAM, block_shape=shape),)

    @property
    def whole_frame_bytes(self) -> int:
        return 4 * math.prod(self.shape) * self.elements  # as float32, with the time bins summed

    def lines_of(self, block: int) -> slice:
        """The lines of its frame that a block holds. A frame's last block may be short."""
        first = block % self.blocks_per_frame * self.block_lines
        return slice(first, min(first + self.block_lines, self.shape[0]))

    def describe(self) -> str:
        pixel_nm = self.pixel_size_um[1] * 1e3
        return f"pixels of {pixel_nm:.4g} nm, {self.time_bins} bins of {self.bin_us:.4g} µs"

    def check_recordable(self) -> None:
        if self.parked:
            raise SettingsError("a parked beam makes no image, so it is for the live view only")

    def layout(self, plan: Plan) -> ScanLayout:
        return ScanLayout(plan, self)

    def read(self, file: h5py.File, path: Path, header: Header) -> Series:
        return read_scans(file, path, self, header.plan.optics)
