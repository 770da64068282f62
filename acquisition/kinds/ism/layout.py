"""How ISM scans lie in a recording: the hybrid layout that every BrightEyes reader opens."""

import math
from typing import TYPE_CHECKING

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files import header
from acquisition.files.hdf5 import (
    FrameLog,
    LogEntry,
    Packing,
    create_blocks,
    gzip_options,
    storable,
    write_chunk,
)
from acquisition.plan import Plan
from drivers.scanner import EXTRA_CHANNELS, HOLD_OFF_CLOCK_MHZ

if TYPE_CHECKING:
    from acquisition.kinds.ism.geometry import ScanGeometry

FRAME_LOG = f"{header.GROUP}/frames"
UNFINISHED_FRAME = f"{header.GROUP}/unfinished_frame"
_OLD_METADATA = "configurationGUI"  # of BrightEyes' layout 0.0.1
_NEW_METADATA = "raw/metadata"  # of its layout 0.0.6
_AXIS_ORDER = "repetition,z,y,x,time_bin,detector_channel"


class ScanLayout:
    """Writes blocks of lines into `/data`, beside the metadata that BrightEyes readers want."""

    def __init__(self, plan: Plan, geometry: "ScanGeometry") -> None:
        self._plan = plan
        self._geometry = geometry

    def create(self, file: h5py.File) -> None:
        geometry = self._geometry
        options = gzip_options(self._plan.compress)
        lines, pixels = geometry.shape
        for name, link, channels, dtype in (
            ("data", "raw/spad", geometry.elements, "u2"),
            ("data_channels_extra", "raw/aux", EXTRA_CHANNELS, "u1"),
        ):
            line = (pixels, geometry.time_bins, channels)
            chunk = (1, 1, geometry.block_lines, *line)
            file[link] = create_blocks(file, name, chunk, (1, lines, *line), dtype=dtype, **options)
            file[link].attrs.update(axis_order=_AXIS_ORDER, units="counts")
        line = (pixels, geometry.time_bins, geometry.elements)
        create_blocks(file, UNFINISHED_FRAME, (1, *line), line, dtype="u2", **options)
        FrameLog.create(file.create_group(FRAME_LOG))
        file[header.GROUP].attrs["unfinished_lines"] = 0
        self._describe(file)
        self._describe_axes(file)

    def attach(self, file: h5py.File) -> None:
        self._file = file
        self._counts = file["data"]
        self._extra = file["data_channels_extra"]
        self._log = FrameLog(file[FRAME_LOG])
        self._unfinished_lines = int(file[header.GROUP].attrs["unfinished_lines"])

    def append(
        self, stream: str, number: int, entry: LogEntry, block: NDArray[np.uint16], packing: Packing
    ) -> None:
        geometry = self._geometry
        frame = entry.trigger
        lines = geometry.lines_of(number)
        counts = np.ascontiguousarray(block[..., : geometry.elements])
        extra = np.minimum(block[..., geometry.elements :], 255).astype(np.uint8, order="C")
        for dataset, values in ((self._counts, counts), (self._extra, extra)):
            if lines.start == 0:
                dataset.resize(frame + 1, axis=0)
            write_chunk(dataset, (frame, 0, lines.start, 0, 0, 0), values, packing)
        self._unfinished_lines = lines.stop % geometry.shape[0]
        if not self._unfinished_lines:
            self._log.add(entry)

    def flush(self) -> None:
        self._log.flush()
        self._file[header.GROUP].attrs.modify("unfinished_lines", self._unfinished_lines)
        for group in (_OLD_METADATA, _NEW_METADATA):
            self._file[group].attrs.modify("nrep", len(self._file[FRAME_LOG]["trigger"]))

    def repair(self) -> None:
        self.settle()

    def settle(self) -> bool:
        """Move a half-scanned frame's lines out of `/data`. Returns whether there was one."""
        finished = int(self._file[FRAME_LOG]["trigger"][:].max(initial=-1)) + 1
        if finished == len(self._counts):
            return False
        unfinished = self._file[UNFINISHED_FRAME]
        unfinished.resize(self._unfinished_lines, axis=0)
        for first in range(0, self._unfinished_lines, self._geometry.block_lines):
            lines = slice(first, min(first + self._geometry.block_lines, self._unfinished_lines))
            unfinished[lines] = self._counts[finished, 0, lines]
        self._counts.resize(finished, axis=0)
        self._extra.resize(finished, axis=0)
        return True

    def _describe(self, file: h5py.File) -> None:
        plan = self._plan
        geometry = self._geometry
        comment = f"Recorded by {header.software()}. {plan.comment}".strip()
        if plan.simulated:
            comment = f"SIMULATED data. {comment}"
        file.attrs.update(
            data_format_version="0.0.6",
            schema_name="brighteyes_mcs_file",
            default="data",
            comment=storable(comment),
        )
        dfd = geometry.laser_mhz is not None
        bin_ns = geometry.bin_us * 1e3
        firmware = ""
        if geometry.laser_mhz:
            bin_ns = 1e3 / geometry.laser_mhz / geometry.time_bins
            # Old readers find the DFD rate only in the name of the firmware.
            firmware = f"{geometry.laser_mhz:.0f}M{geometry.time_bins}"
        lines, pixels = geometry.shape
        counts = {"nx": pixels, "ny": lines, "nrep": 0}
        file.create_group(_OLD_METADATA).attrs.update(
            counts,
            nframe=1,
            bitFile=geometry.firmware or firmware,
            time_resolution=geometry.bin_us,
            timebin_per_pixel=geometry.time_bins,
            spad_number_of_channels=str(geometry.elements),
        )
        file.create_group(_NEW_METADATA).attrs.update(
            counts,
            nz=1,
            time_bins=geometry.time_bins,
            time_resolution_us=geometry.bin_us,
            time_bin_ns=bin_ns,
            pixel_dwell_time_us=geometry.bin_us * geometry.time_bins,
            laser_frequency_mhz=geometry.laser_mhz or math.nan,
            dfd_active=dfd,
            acquisition_mode="dfd" if dfd else "normal",
        )
        file["raw/axes/digital_time_ns"] = np.arange(geometry.time_bins) * bin_ns
        file["raw/spad"].attrs["time_axis_path"] = "/raw/axes/digital_time_ns"
        registers = file.create_group("configurationFPGA").attrs
        registers.update(DFD_Activate=dfd, DFD_LaserSyncDebug=dfd)
        if geometry.dead_time_ns is not None:
            registers["holdOff"] = round(geometry.dead_time_ns * HOLD_OFF_CLOCK_MHZ / 1e3)

    def _describe_axes(self, file: h5py.File) -> None:
        geometry = self._geometry
        old = file[_OLD_METADATA].attrs
        new = file[_NEW_METADATA].attrs
        counts = (1, *geometry.shape)
        steps_um = (0.0, *geometry.pixel_size_um)
        centres_um = (self._plan.point.z_um, *geometry.centre_um)
        gains = (1.0, *geometry.um_per_volt)
        for axis, count, step_um, centre_um, um_per_volt in zip(
            "zyx", counts, steps_um, centres_um, gains, strict=True
        ):
            old[f"range_{axis}"] = new[f"range_{axis}_um"] = count * step_um
            old[f"offset_{axis}_um"] = new[f"offset_{axis}_um"] = centre_um
            old[f"calib_{axis}"] = um_per_volt
            new[f"pixel_size_{axis}_um"] = step_um
            steps_from_centre = np.arange(count) - (count - 1) / 2
            file[f"raw/axes/{axis}_um"] = centre_um + step_um * steps_from_centre
