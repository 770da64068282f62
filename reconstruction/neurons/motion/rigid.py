"""Rigid motion of a plane, against a template of it."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from reconstruction.filters import Image, resized
from reconstruction.progress import OnProgress, ignore_progress, nth_of

_LARGEST_SIDE_PX = 512  # larger frames are shrunk before they are compared
_FARTHEST_SHARE = 0.15  # of the shorter side
_LEAST_PEAK = 6.0  # standard deviations of the correlation: a blank frame stays where it is
_BLUR_PX = 1.2
_TEMPLATE_ROUNDS = 3


class MotionTracker:
    """Finds how far each frame has shifted, from the peak of its correlation with a template."""

    def __init__(self, frames: NDArray[Any], on_progress: OnProgress = ignore_progress) -> None:
        """The template is the mean of these frames (frame, y, x), once they lie on each other."""
        count, height, width = frames.shape
        zoom = math.ceil(max(height, width) / _LARGEST_SIDE_PX)
        rows = max(height // zoom, 1)
        columns = max(width // zoom, 1)
        self._shape = (rows, columns)
        self._zooms = np.array([height / rows, width / columns])
        tapers = [signal.windows.tukey(side, alpha=0.2) for side in self._shape]
        self._taper = np.outer(*tapers).astype(np.float32)
        fy = fft.fftfreq(rows)[:, None]
        fx = fft.rfftfreq(columns)
        frequency = np.hypot(fy, fx)
        band = np.exp(-2 * (np.pi * _BLUR_PX * frequency) ** 2)
        self._band = band.astype(np.float32)
        self._reach = max(1, int(_FARTHEST_SHARE * min(rows, columns)))

        self.template = frames[count // 2].astype(np.float32)
        for number in range(_TEMPLATE_ROUNDS):
            self._filter = self._matched_filter()
            report = nth_of(on_progress, number, _TEMPLATE_ROUNDS)
            self.template = self._aligned_mean(frames, report)

    def shift_px(self, frame: NDArray[Any]) -> NDArray[np.float64]:
        """How far (y, x) the frame has moved."""
        rows, columns = self._shape
        surface = fft.irfft2(self._spectrum(frame) * self._filter, self._shape)
        # One more on each side than is searched, so that every peak has its neighbours.
        offsets = np.arange(-self._reach - 1, self._reach + 2)
        near = surface[np.ix_(offsets % rows, offsets % columns)]
        searched = near[1:-1, 1:-1]
        in_searched = np.unravel_index(searched.argmax(), searched.shape)
        y, x = np.add(in_searched, 1)
        peak = near[y, x]
        if peak <= _LEAST_PEAK * surface.std():
            return np.zeros(2)
        # Within the pixel, it is the vertex of a parabola along each axis.
        along_y = near[y - 1 : y + 2, x]
        along_x = near[y, x - 1 : x + 2]
        before, _, after = np.column_stack([along_y, along_x])
        curvature = np.maximum(4 * peak - 2 * (before + after), 1e-20)
        within = ((after - before) / curvature).clip(-1, 1)
        return (offsets[[y, x]] + within) * self._zooms

    def _matched_filter(self) -> NDArray[np.complex64]:
        """The template's, half whitened: cells that light up then cannot pull the frame along."""
        spectrum = self._spectrum(self.template)
        magnitude = abs(spectrum)
        whitening = magnitude + 3 * np.median(magnitude) + 1e-20
        return spectrum.conj() * self._band / whitening

    def _aligned_mean(self, frames: NDArray[Any], on_progress: OnProgress) -> Image:
        count = len(frames)
        shifts_px = np.zeros((count, 2))
        for number, frame in enumerate(frames):
            on_progress(0.5 * number / count)
            shifts_px[number] = self.shift_px(frame)
        shifts_px -= np.median(shifts_px, axis=0)
        total = np.zeros_like(self.template)
        for number, frame in enumerate(frames):
            on_progress(0.5 + 0.5 * number / count)
            total += moved_back(frame, shifts_px[number])
        return total / count

    def _spectrum(self, frame: NDArray[Any]) -> NDArray[np.complex64]:
        small = resized(frame, self._shape)
        return fft.rfft2((small - small.mean()) * self._taper)


def moved_back(frame: NDArray[Any], shift_px: NDArray[Any]) -> Image:
    """The frame (y, x) with a shift (y, x) undone, by cubic interpolation."""
    height, width = frame.shape
    down_px, right_px = shift_px
    matrix = np.array([[1, 0, -right_px], [0, 1, -down_px]], float)
    moved = cv2.warpAffine(
        np.asarray(frame, np.float32),
        matrix,
        dsize=(width, height),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(moved)
