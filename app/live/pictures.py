"""From the newest frame to the picture that the window shows."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from acquisition.plan import PlaneGeometry, ScanGeometry
from acquisition.preview import CameraFrames, ScanFrame
from app.jobs.pictures import display_levels
from app.wording import describe_calibration
from reconstruction.ism.calibration import Calibration
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.methods import Known, Recipe, set_up
from reconstruction.ism.optics import Optics
from reconstruction.transim.volumes import PlaneAligner, depth_coloured_projection, stagger_matrices

_LARGEST_PLANE_PX = 480


@dataclass(frozen=True)
class ScanPicture:
    number: int
    method: str
    image: NDArray[np.float32]
    pixel_size_um: tuple[float, float]
    calibration: str
    trusted_pose: DetectorPose | None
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


class LiveScans:
    """Tunes anew for each run and each method, and on every frame until the calibration holds."""

    def __init__(self) -> None:
        self._tuned_for: object = None
        self._calibrated: tuple[object, Calibration] | None = None

    def __call__(self, frame: ScanFrame, method: str) -> ScanPicture:
        plan, geometry = frame.plan, frame.plan.geometry
        assert isinstance(geometry, ScanGeometry)
        if self._tuned_for != (plan, method):
            self._tune(frame, geometry, method)
        image = self._reconstruct(frame.counts)
        calibration = self._method.calibration
        return ScanPicture(
            number=frame.number,
            method=method,
            image=image,
            pixel_size_um=geometry.pixel_size_um,
            calibration=describe_calibration(self._method.parameters),
            trusted_pose=calibration.pose if calibration and calibration.trusted else None,
            delay_s=time.time() - frame.gathered_s,
        )

    def _tune(self, frame: ScanFrame, geometry: ScanGeometry, name: str) -> None:
        plan, saved = frame.plan, frame.plan.rig["calibration"]
        same_rig = self._calibrated and self._calibrated[0] == plan.rig
        known = Known(
            detector=detector_named(geometry.detector),
            optics=Optics(**plan.optics),  # type: ignore[arg-type]
            pixel_nm=(geometry.pixel_size_um[0] * 1e3, geometry.pixel_size_um[1] * 1e3),
            saved_pose=DetectorPose(**saved) if saved else None,
            calibration=self._calibrated[1] if self._calibrated and same_rig else None,
            tuning_px=128,
        )
        self._method = method = set_up(Recipe(name), known, frame.counts)
        self._reconstruct: Callable[[NDArray[np.float32]], NDArray[np.float32]] = method
        if method.deconvolution:
            from reconstruction.ism.warm_start import WarmStarted

            self._reconstruct = WarmStarted(method.deconvolution)
        if method.calibration and method.calibration.trusted:
            self._calibrated = plan.rig, method.calibration
        self._tuned_for = (
            (plan, name) if method.parameters.get("calibration", "data") == "data" else None
        )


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
