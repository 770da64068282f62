"""Reading the scans of an ISM recording."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.files.brighteyes import half_reader, sum_time_bins
from acquisition.files.decays import Decays, Place, whole_sequence
from acquisition.files.header import GROUP
from acquisition.files.provenance import Provenance
from acquisition.files.series import Read, Series, Shape, element_names, for_each_plane
from acquisition.kinds.ism.layout import FRAME_LOG
from acquisition.optics import KnownOptics

if TYPE_CHECKING:
    from acquisition.kinds.ism.geometry import ScanGeometry


def read_scans(
    file: h5py.File, path: Path, geometry: "ScanGeometry", optics: KnownOptics
) -> Series:
    log, counts = file[FRAME_LOG], file["data"]
    triggers = log["trigger"][:]
    shape = Shape(len(triggers), 1, geometry.elements, *geometry.shape)
    saturated_bins = int(file[GROUP].attrs["saturated_bins"])
    unfinished_lines = int(file[GROUP].attrs["unfinished_lines"])
    warnings = []
    if saturated_bins:
        warnings.append(
            f"{saturated_bins} time bins were saturated, so the brightest places read too low."
        )
    if unfinished_lines:
        warnings.append(
            f"The last scan has only {unfinished_lines} of its {shape.y} lines, and is left out."
        )
    unknown_line = {}
    if not optics.has_wavelengths:
        line = geometry.lowest_laser_line
        unknown_line["laser_line"] = line
        warnings.append(f"Its rig did not know the wavelengths of laser line {line}.")

    def by_frame(read: Read) -> Read:
        """/data has a place for every trigger, and the log lists those that hold a whole scan."""
        return lambda frame, z: read(int(triggers[frame]), z)

    read_half = half_reader(counts, dfd=geometry.laser_mhz is not None)
    return Series(
        path=path,
        format="Photonloom ISM recording",
        shape=shape,
        dtype=np.dtype(np.uint32),
        read=by_frame(partial(sum_time_bins, counts)),
        read_half=by_frame(read_half) if read_half else None,
        decays=_decays(file, geometry, triggers),
        pixel_size_um=geometry.pixel_size_um,
        channel_names=element_names(geometry.elements),
        provenance=Provenance(
            warnings=tuple(warnings),
            detector=geometry.detector,
            triggers=triggers,
            times_s=for_each_plane(log["time_s"][:], shape),
        ),
        extras={
            "time_bins": geometry.time_bins,
            "dwell_us": geometry.time_bins * geometry.bin_us,
            "dead_time_ns": geometry.dead_time_ns,
            "dfd": geometry.laser_mhz is not None,
            "laser_mhz": geometry.laser_mhz,
            "saturated_bins": saturated_bins,
            "unfinished_lines": unfinished_lines,
            **unknown_line,
        },
    )


def _decays(
    file: h5py.File, geometry: "ScanGeometry", triggers: NDArray[np.int64]
) -> Decays | None:
    if geometry.laser_mhz is None:
        return None

    def stored_at(place: Place) -> tuple[int, int]:
        frame, z, _ = place
        return int(triggers[frame]), z

    return Decays(
        counts=file["data"],
        extra=file["data_channels_extra"],
        bins=geometry.time_bins,
        laser_mhz=geometry.laser_mhz,
        unfolded_bins=geometry.time_bins,
        sequence=whole_sequence(geometry.laser_sequence, geometry.laser_mhz),
        stored_at=stored_at,
        line_optics=geometry.line_optics,
    )
