"""The shape of TranSIM's data: several planes side by side on each camera."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.calibrations import AlignedPlane, Alignment
from acquisition.files.camera_layout import CameraLayout
from acquisition.files.header import Header
from acquisition.files.series import Series
from acquisition.geometry import FieldOfView, Geometry, Stream
from acquisition.kinds.transim.reader import read_volumes
from acquisition.plan import Plan
from acquisition.validation import Stored


class CameraView(Stored):
    """The planes that one camera sees, and the timing that it accepted."""

    name: str
    planes: tuple[int, ...]  # the depth rank of each plane on the sensor, left to right
    exposure_ms: float
    line_interval_us: float
    counts_triggers: bool


class PlaneGeometry(Geometry):
    """Equal frames from cameras on one trigger, which make a volume. Pairs are (y, x)."""

    microscope: Literal["transim"] = "transim"
    frame_shape: tuple[int, int]
    binning: int
    pixel_size_um: tuple[float, float]
    spacing_um: float
    stagger_um: tuple[float, float]  # of each plane from the one before
    pan_y_um: float = 0.0  # of the sweep's centre
    cameras: tuple[CameraView, ...]
    alignment: Alignment | None = None  # measured on beads, and fitted to these frames

    @property
    def exposure_s(self) -> float | None:
        exposures_ms = {camera.exposure_ms for camera in self.cameras}
        return exposures_ms.pop() / 1e3 if len(exposures_ms) == 1 else None

    @property
    def field(self) -> FieldOfView:
        """The part that all the staggered planes share. The first is centred on the sweep."""
        _, rows, columns = self.volume_shape
        centre_px = np.array([(columns - 1) / 2, (rows - 1) / 2, 1])
        matrices = np.array([plane.matrix for plane in self.best_alignment().planes])
        x_px, y_px, _ = (matrices @ centre_px - centre_px).T  # of each plane's centre
        shared = (max(rows - float(np.ptp(y_px)), 0), max(columns - float(np.ptp(x_px)), 0))
        middle_px = [(each.min() + each.max()) / 2 for each in (y_px, x_px)]
        y_um, x_um = np.multiply(middle_px, self.pixel_size_um).tolist()
        return FieldOfView.of_pixels(shared, self.pixel_size_um, (self.pan_y_um + y_um, x_um))

    @property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(
            Stream(name=c.name, block_shape=self.frame_shape, counts_triggers=c.counts_triggers)
            for c in self.cameras
        )

    @property
    def cell_streams(self) -> tuple[Stream, ...]:
        return self.streams

    @property
    def volume_shape(self) -> tuple[int, int, int]:
        per_camera = len(self.cameras[0].planes)
        rows, columns = self.frame_shape
        return per_camera * len(self.cameras), rows, columns // per_camera

    def best_alignment(self) -> Alignment:
        """As measured, or else as the rig's spacing and stagger have it."""
        if self.alignment:
            return self.alignment
        count, rows, columns = self.volume_shape
        y_px, x_px = np.divide(self.stagger_um, self.pixel_size_um).tolist()
        planes = []
        for rank in range(count):
            shift = ((1, 0, rank * x_px), (0, 1, rank * y_px), (0, 0, 1))
            planes.append(AlignedPlane(z_um=rank * self.spacing_um, matrix=shift))
        return Alignment(
            plane_shape=(rows, columns), pixel_size_um=self.pixel_size_um, planes=tuple(planes)
        )

    def split(self, frames: Mapping[str, NDArray[np.uint16]]) -> list[NDArray[np.uint16]]:
        """Views of the planes in one frame from each camera, in depth order."""
        width = self.volume_shape[2]
        by_rank = {
            rank: frames[camera.name][:, place * width : (place + 1) * width]
            for camera in self.cameras
            for place, rank in enumerate(camera.planes)
        }
        return [by_rank[rank] for rank in sorted(by_rank)]

    def describe(self) -> str:
        camera = self.cameras[0]
        return (
            f"{self.frame_shape[0] * self.binning} rows, exposure {camera.exposure_ms:.4g} ms, "
            f"line interval {camera.line_interval_us:.4g} µs"
        )

    def layout(self, plan: Plan) -> CameraLayout:
        ranks = {camera.name: camera.planes for camera in self.cameras}
        return CameraLayout(plan, dict.fromkeys(ranks, self.pixel_size_um), ranks)

    def read(self, file: h5py.File, path: Path, header: Header) -> Series:
        return read_volumes(file, path, self, header)
