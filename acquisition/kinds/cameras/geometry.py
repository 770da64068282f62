"""The shape of plain cameras' data: one stream of frames from each."""

from pathlib import Path
from typing import Literal

import h5py

from acquisition.files.camera_layout import CameraLayout
from acquisition.files.header import Header
from acquisition.files.series import Series
from acquisition.geometry import FieldOfView, Geometry, Stream
from acquisition.kinds.cameras.reader import read_frames
from acquisition.plan import Plan
from acquisition.validation import Stored


class Sensor(Stored):
    """What one camera accepted. Pairs are (y, x)."""

    name: str
    frame_shape: tuple[int, int]
    binning: int
    exposure_ms: float
    full_scale: int  # the count of a saturated pixel
    pixel_size_um: tuple[float, float] | None
    counts_triggers: bool

    def describe(self) -> str:
        rows, columns = self.frame_shape
        return f"{rows} rows of {columns} pixels, exposure {self.exposure_ms:.4g} ms"


class CamerasGeometry(Geometry):
    """Frames from cameras that share one trigger, or that each run on their own clock."""

    microscope: Literal["cameras"] = "cameras"
    cameras: tuple[Sensor, ...]
    triggered: bool
    asked_rate_hz: float | None = None

    @property
    def exposure_s(self) -> float | None:
        exposures_ms = {camera.exposure_ms for camera in self.cameras}
        return exposures_ms.pop() / 1e3 if len(exposures_ms) == 1 else None

    @property
    def field(self) -> FieldOfView | None:
        if self.pixel_size_um is None:
            return None
        rows, columns = zip(*(camera.frame_shape for camera in self.cameras), strict=True)
        return FieldOfView.of_pixels((min(rows), min(columns)), self.pixel_size_um)

    @property
    def streams(self) -> tuple[Stream, ...]:
        return tuple(
            Stream(
                name=camera.name,
                block_shape=camera.frame_shape,
                counts_triggers=camera.counts_triggers,
                free_running=not self.triggered,
            )
            for camera in self.cameras
        )

    @property
    def largest_shape(self) -> tuple[int, int]:
        """The rows and columns that hold a frame of any of the cameras."""
        rows, columns = zip(*(camera.frame_shape for camera in self.cameras), strict=True)
        return max(rows), max(columns)

    @property
    def pixel_size_um(self) -> tuple[float, float] | None:
        """None unless all the cameras have the same."""
        sizes = {camera.pixel_size_um for camera in self.cameras}
        return sizes.pop() if len(sizes) == 1 else None

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.triggered or len(self.cameras) == 1:
            return ()
        return ("The cameras ran freely and are not synchronised. Each frame has its own time.",)

    @property
    def cell_streams(self) -> tuple[Stream, ...]:
        return self.streams[:1]

    def describe(self) -> str:
        frames = dict.fromkeys(camera.describe() for camera in self.cameras)
        if self.triggered:
            clock = "on the DAQ's trigger"
        elif len(self.cameras) > 1:
            clock = "each camera running freely, so not synchronised"
        else:
            clock = "running freely"
        return f"{' and '.join(frames)}, {clock}"

    def layout(self, plan: Plan) -> CameraLayout:
        return CameraLayout(plan, {camera.name: camera.pixel_size_um for camera in self.cameras})

    def read(self, file: h5py.File, path: Path, header: Header) -> Series:
        return read_frames(file, path, self, header)
