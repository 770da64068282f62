"""From the newest frame to the picture that the window shows."""

import math
import time
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acquisition.plan import PlaneGeometry, ScanGeometry
from acquisition.preview import CameraFrames, ScanFrame
from app.jobs.pictures import display_levels
from app.wording import describe_calibration
from reconstruction.ism.calibration import Calibration, calibrate
from reconstruction.ism.detectors import detector_named
from reconstruction.ism.methods import S2ism
from reconstruction.ism.optics import Optics
from reconstruction.transim.volumes import PlaneAligner, depth_coloured_projection, stagger_matrices

LIVE_ITERATIONS = 10
_LARGEST_PLANE_PX = 480


@dataclass(frozen=True)
class ScanPicture:
    number: int
    image: NDArray[np.float32]
    pixel_size_um: tuple[float, float]
    calibration: str
    delay_s: float


@dataclass(frozen=True)
class VolumePicture:
    number: int
    planes: NDArray[np.uint16]  # in depth order, as the cameras saw them
    depths_um: list[float]
    levels: tuple[float, float]
    projection: NDArray[np.uint8]
    pixel_size_um: tuple[float, float]
    delay_s: float


class LiveS2ism:
    """Calibrates on each frame until one can be trusted, and again when the optics change."""

    def __init__(self) -> None:
        self._method: S2ism | None = None
        self._made_for: object = None
        self._instrument: object = None
        self._calibration: Calibration | None = None

    def __call__(self, frame: ScanFrame) -> ScanPicture:
        geometry = frame.plan.geometry
        assert isinstance(geometry, ScanGeometry)
        optics, detector = Optics(**frame.plan.optics), detector_named(geometry.detector)
        pixel_nm = (geometry.pixel_size_um[0] * 1e3, geometry.pixel_size_um[1] * 1e3)
        shape = (frame.counts.shape[0], frame.counts.shape[1])
        instrument = (frame.plan.rig_name, optics, detector)
        made_for = (instrument, pixel_nm, shape)
        if not (self._calibration and self._calibration.trusted and self._instrument == instrument):
            self._calibration = calibrate(frame.counts, optics, detector, pixel_nm)
            self._instrument = instrument
            self._method = None
        if self._method is None or self._made_for != made_for:
            self._method = S2ism(
                optics, detector, self._calibration, pixel_nm, shape, LIVE_ITERATIONS
            )
            self._made_for = made_for
        image = self._method(frame.counts)
        delay_s = time.time() - frame.gathered_s
        found = describe_calibration(self._method.parameters)
        return ScanPicture(frame.number, image, geometry.pixel_size_um, found, delay_s)


def volume_picture(frames: CameraFrames) -> VolumePicture:
    geometry = frames.plan.geometry
    assert isinstance(geometry, PlaneGeometry)
    depth, height, width = geometry.volume_shape
    step = min(math.ceil(max(height, width) / _LARGEST_PLANE_PX), height, width)
    shape = (height // step, width // step)
    planes = np.stack(
        [
            cv2.resize(
                p[: shape[0] * step, : shape[1] * step], shape[::-1], interpolation=cv2.INTER_AREA
            )
            for p in geometry.split(frames.frames)
        ]
    ).astype(np.uint16, copy=False)
    # Whole pixels are enough for the eye.
    y_px, x_px = geometry.stagger_px
    matrices = stagger_matrices(depth, (y_px / step, x_px / step)).round()
    levels = display_levels(planes, 0.3)
    return VolumePicture(
        number=frames.number,
        planes=planes,
        depths_um=[frames.plan.segments[0].z_um + k * geometry.spacing_um for k in range(depth)],
        levels=levels,
        projection=depth_coloured_projection(PlaneAligner(matrices, shape)(list(planes)), levels),
        pixel_size_um=(geometry.pixel_size_um[0] * step, geometry.pixel_size_um[1] * step),
        delay_s=time.time() - frames.gathered_s,
    )
