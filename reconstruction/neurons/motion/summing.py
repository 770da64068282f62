"""The sum of corrected frames, with one interpolation for many of them."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.warping import moved_back

_SAME_BEND_PX = 0.25  # as the rms over the knots


class CorrectedSum:
    """Frames of nearly one bend are added at whole pixels, and their sum is interpolated.

    The fractions of a pixel by which they differ would blur it. Their covariance C is known, so
    that is undone to second order, by subtracting C : ∇∇ / 2.
    """

    def __init__(self, outside: Image) -> None:
        """What has left the field counts as that image."""
        self._outside = outside
        self._total: Image | None = None
        self._waiting = np.zeros_like(outside)
        self._shifts_px: list[NDArray[Any]] = []  # less the whole pixels that were undone
        self._knots_px: list[NDArray[Any]] = []

    def add(self, frame: NDArray[Any], shift_px: NDArray[Any], knots_px: NDArray[Any]) -> None:
        knots_px = knots_px.astype(np.float32)
        if self._knots_px and np.mean((knots_px - self._knots_px[0]) ** 2) > _SAME_BEND_PX**2:
            self._interpolate()
        if self._knots_px:
            whole_px = np.rint(shift_px - self._shifts_px[0]).astype(int)
            self._add_at(frame, *whole_px.tolist())
            shift_px = shift_px - whole_px
        else:
            self._waiting[:] = frame
        self._shifts_px.append(shift_px)
        self._knots_px.append(knots_px)

    def take(self) -> Image:
        """The sum so far. The next starts from nothing."""
        self._interpolate()
        total, self._total = self._total, None
        return np.zeros_like(self._outside) if total is None else total

    def _add_at(self, frame: NDArray[Any], down: int, right: int) -> None:
        height, width = frame.shape
        rows = slice(max(-down, 0), height - max(down, 0))
        columns = slice(max(-right, 0), width - max(right, 0))
        seen = frame[max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)]
        if seen.dtype not in (np.uint8, np.uint16, np.float32):
            seen = seen.astype(np.float32)
        cv2.accumulate(seen, self._waiting[rows, columns])
        # The sum lies where its first frame does, so what fills its edges is moved there.
        first_down, first_right = np.rint(self._shifts_px[0]).astype(int)
        y = (np.arange(height) - first_down).clip(0, height - 1)
        x = (np.arange(width) - first_right).clip(0, width - 1)
        everything = slice(None)
        for edge in (
            (slice(rows.start), everything),
            (slice(rows.stop, None), everything),
            (rows, slice(columns.start)),
            (rows, slice(columns.stop, None)),
        ):
            if self._waiting[edge].size:
                self._waiting[edge] += self._outside[y[edge[0], None], x[edge[1]]]

    def _interpolate(self) -> None:
        count = len(self._shifts_px)
        if not count:
            return
        shift_px = np.mean(self._shifts_px, axis=0)
        waiting = self._waiting
        if count > 1:
            (yy, yx), (_, xx) = np.cov(np.transpose(self._shifts_px), bias=True)
            blurring = [
                [yx / 4, yy / 2, -yx / 4],
                [xx / 2, -xx - yy, xx / 2],
                [-yx / 4, yy / 2, yx / 4],
            ]
            kernel = np.pad([[1.0]], 1) - blurring
            waiting = np.asarray(cv2.filter2D(waiting, -1, kernel, borderType=cv2.BORDER_REPLICATE))
        outside = self._outside * np.float32(count)
        moved = moved_back(waiting, shift_px, np.mean(self._knots_px, axis=0), outside)
        if self._total is None:
            self._total = moved
        else:
            self._total += moved
        self._shifts_px, self._knots_px = [], []
