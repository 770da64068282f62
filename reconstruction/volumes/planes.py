"""Staggered planes onto one grid."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, as_type
from reconstruction.progress import OnProgress

_ROUNDING_PX = 1e-6


class _Levelling(NamedTuple):
    """Brings a plane's counts to plane 0's, as gain × (counts − dark) + pedestal."""

    gain: float
    dark: Image
    pedestal: float


class PlaneAligner:
    """Resamples planes onto the smallest part of plane 0's grid that holds them all."""

    def __init__(
        self,
        matrices: NDArray[np.float64],
        plane_shape: tuple[int, int],
        darks: Sequence[NDArray[np.float64]] = (),
        brightness: Sequence[float] = (),
    ) -> None:
        """Each 3 x 3 matrix takes a plane's pixel (x, y, 1) to plane 0's.

        Given what each plane's columns read in the dark, and its brightness, all are brought to
        plane 0's. Its mean dark level stays in, so that noise is not cut off at zero.
        """
        affines = matrices[:, :2]
        corners_xy = affines @ _corners(*plane_shape)  # (plane, [x, y], corner)
        firsts_xy = np.floor(corners_xy.min(axis=-1) + _ROUNDING_PX).astype(int)
        stops_xy = np.ceil(corners_xy.max(axis=-1) - _ROUNDING_PX).astype(int) + 1
        origin_xy = firsts_xy.min(axis=0)
        width, height = (stops_xy.max(axis=0) - origin_xy).tolist()
        self.shape = (len(matrices), height, width)
        self.origin_xy = origin_xy  # of the common grid, on plane 0's

        # Each plane is resampled into its own box, which is quicker than into all of the grid.
        self._affines = affines.copy()
        self._affines[:, :, -1] -= firsts_xy
        self._boxes = []
        for first_xy, stop_xy in zip(firsts_xy, stops_xy, strict=True):
            left, top = first_xy - origin_xy
            right, bottom = stop_xy - origin_xy
            self._boxes.append(np.s_[top:bottom, left:right])

        self._levellings = {}
        for plane, (dark, own) in enumerate(zip(darks, brightness, strict=True)):
            pedestal = darks[0].mean()
            if own != 1 or (dark != pedestal).any():
                dark_image = np.broadcast_to(dark, plane_shape).astype(np.float32)
                self._levellings[plane] = _Levelling(1 / own, dark_image, pedestal)

    def __call__(self, planes: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """The volume (plane, y, x), zero where a plane saw nothing."""
        volume = np.zeros(self.shape, planes[0].dtype)
        for index, plane in enumerate(planes):
            self.one(index, plane, volume[index])
        return volume

    def one(
        self, index: int, plane: NDArray[Any], canvas: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """One plane (y, x) on the common grid. It is drawn into `canvas`, if that is given."""
        if canvas is None:
            _, height, width = self.shape
            canvas = np.zeros((height, width), plane.dtype)
        if plane.dtype not in (np.uint16, np.float32):  # the two that OpenCV is fast with
            aligned = self.one(index, plane.astype(np.float32))
            canvas[:] = as_type(aligned, plane.dtype)
            return canvas
        if index in self._levellings:
            gain, dark, pedestal = self._levellings[index]
            depth = cv2.CV_16U if plane.dtype == np.uint16 else cv2.CV_32F
            plane = cv2.addWeighted(plane, gain, dark, -gain, pedestal, dtype=depth)
        box = canvas[self._boxes[index]]
        height, width = box.shape
        cv2.warpAffine(
            plane,
            self._affines[index],
            dsize=(width, height),
            dst=box,
            flags=cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_TRANSPARENT,
        )
        return canvas


def read_planes(
    read: Callable[[int], NDArray[Any]], planes: range, on_progress: OnProgress
) -> NDArray[Any]:
    """The images that `read` gives for these planes, as (plane, y, x)."""
    images = []
    for number, plane in enumerate(planes):
        on_progress(number / len(planes))
        images.append(read(plane))
    return np.stack(images)


def _corners(height: int, width: int) -> NDArray[np.int_]:
    """The four corner pixels, as columns of (x, y, 1)."""
    right = width - 1
    bottom = height - 1
    x = [0, right, 0, right]
    y = [0, 0, bottom, bottom]
    return np.array([x, y, [1, 1, 1, 1]])
