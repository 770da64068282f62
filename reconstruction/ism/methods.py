"""The ISM methods, each set up from one scan and then applied to any number of them."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from reconstruction.ism.calibration import Calibration, reliable_shifts, remove_dark_offsets
from reconstruction.ism.detectors import Detector
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import background_defocus_nm, element_psfs
from reconstruction.ism.shifts import reassign_pixels

Image = NDArray[np.float32]
OnStep = Callable[[int], None]


class Method(Protocol):
    @property
    def steps(self) -> int:
        """How many times one call reports progress."""

    @property
    def parameters(self) -> dict[str, Any]:
        """What the method used and found, for the result's metadata."""

    def __call__(self, counts: Image, on_step: OnStep | None = None) -> Image:
        """The in-focus image (y, x) of counts (y, x, channel)."""


def as_counts(values: Image, detector: Detector | None) -> Image:
    """What every method expects: values that are zero where no light fell."""
    return remove_dark_offsets(values) if detector and detector.analog else np.maximum(values, 0)


class DetectorSum:
    steps = 0

    @property
    def parameters(self) -> dict[str, Any]:
        return {}

    def __call__(self, counts: Image, on_step: OnStep | None = None) -> Image:
        return counts.sum(axis=-1)


class Apr:
    steps = 0

    def __init__(self, example: Image, detector: Detector) -> None:
        self._shifts_px, self._fit = reliable_shifts(example, detector)

    @property
    def parameters(self) -> dict[str, Any]:
        return {
            "shifts_px": self._shifts_px.round(3).tolist(),
            "calibration_trusted": self._fit.trusted,
        }

    def __call__(self, counts: Image, on_step: OnStep | None = None) -> Image:
        return reassign_pixels(counts, self._shifts_px)


class S2ism:
    def __init__(
        self,
        optics: Optics,
        detector: Detector,
        calibration: Calibration,
        pixel_nm: tuple[float, float],
        scan_shape: tuple[int, int],
        iterations: int,
    ) -> None:
        from reconstruction.ism.solver import S2ismSolver  # PyTorch takes seconds to import

        self.steps = iterations
        self._detector = detector
        self._calibration = calibration
        self._defocus_nm = background_defocus_nm(optics, detector, calibration.pose)
        psfs = element_psfs(optics, detector, calibration.pose, [0, self._defocus_nm], pixel_nm)
        self._solver = S2ismSolver(psfs, scan_shape)

    @property
    def parameters(self) -> dict[str, Any]:
        pose, misfit = self._calibration.pose, self._calibration.misfit
        return {
            "iterations": self.steps,
            "background_defocus_nm": self._defocus_nm,
            "rotation_rad": pose.rotation_rad,
            "mirrored": pose.mirrored,
            "projected_pitch_nm": pose.pitch_nm,
            "magnification": pose.magnification(self._detector),
            "shift_misfit": misfit if math.isfinite(misfit) else None,
            "calibration_trusted": self._calibration.trusted,
        }

    def __call__(self, counts: Image, on_step: OnStep | None = None) -> Image:
        return self._solver.solve(counts, self.steps, on_step)[0]
