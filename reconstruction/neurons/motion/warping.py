"""Undoing a displacement, which is a shift and a smooth bend.

A corrected image at the pixel p is the frame at p + shift + bend(p). The bend is a cubic
B-spline, given by its knots (2, rows, columns) in pixels along y and x.
"""

from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image

_MAP_WIDTH = 4096  # OpenCV takes no map with a side beyond 32,766
_STEADY_SHARE = 0.99  # of the frames
_LEAST_WINDOW_PX = 12  # in less, a cell cannot be told from its background
_EDGE_PX = 0.5  # a pixel reaches this far beyond its centre


def spline_basis(places_px: NDArray[Any], side_px: int, knots: int) -> Image:
    """The weight (place, knot) of each knot along one axis. Those of a place add up to 1.

    The second and the last but one of at least four knots lie on the edges of the image.
    """
    in_spans = (places_px + _EDGE_PX) * (knots - 3) / side_px
    distance = abs(in_spans[:, None] + 1 - np.arange(knots))
    weights = ((2 - distance).clip(min=0) ** 3 - 4 * (1 - distance).clip(min=0) ** 3) / 6
    return weights.astype(np.float32)


@lru_cache(maxsize=8)
def _pixel_basis(side_px: int, knots: int) -> Image:
    return spline_basis(np.arange(side_px), side_px, knots)


def bend_field_px(knots_px: NDArray[Any], shape: tuple[int, ...]) -> Image:
    """The bend (2, y, x) at every pixel of an image of that shape."""
    down, across = map(_pixel_basis, shape, knots_px.shape[1:])
    return down @ knots_px.astype(np.float32) @ across.T


def moved_back(
    frame: NDArray[Any],
    shift_px: NDArray[Any],
    knots_px: NDArray[Any],
    outside: Image | None = None,
) -> Image:
    """The frame (y, x) with a displacement undone, by cubic interpolation.

    What has left the field is taken from the image `outside`, or else from the frame's edge.
    """
    if not (shift_px.any() or knots_px.any()):
        return frame.astype(np.float32)
    height, width = frame.shape
    y, x = bend_field_px(knots_px, frame.shape)
    y += np.arange(height, dtype=np.float32)[:, None] + np.float32(shift_px[0])
    x += np.arange(width, dtype=np.float32) + np.float32(shift_px[1])
    return _values_at(frame, y, x, outside)


def steady_window(
    shifts_px: Image,
    knots_px: Image,
    shape: tuple[int, int],
    seen: tuple[slice, slice] | None = None,
) -> tuple[slice, slice]:
    """The pixels (y, x) that stay in the field, or its `seen` part, in nearly all those frames."""
    spans = []
    for axis, side_px in enumerate(shape):
        along = np.moveaxis(knots_px[:, axis], 1 + axis, 1)  # (frame, knot, knot along the edge)
        first_px = shifts_px[:, axis] + along[:, 1, 1:-1].min(axis=1)
        last_px = shifts_px[:, axis] + along[:, -2, 1:-1].max(axis=1)
        lost_px = np.quantile([-first_px, last_px], _STEADY_SHARE, axis=1) - _EDGE_PX
        before, after = np.ceil(lost_px).clip(min=0).astype(int).tolist()
        start, stop = (seen[axis].start, seen[axis].stop) if seen else (0, side_px)
        most_px = min((stop - start) // 4, max(stop - start - _LEAST_WINDOW_PX, 0) // 2)
        spans.append(slice(start + min(before, most_px), stop - min(after, most_px)))
    return spans[0], spans[1]


class PixelSampler:
    """Gives what `moved_back` would, at some pixels only."""

    def __init__(self, y: NDArray[Any], x: NDArray[Any], outside: Image) -> None:
        self._count = len(y)
        self._shape = outside.shape
        # The pixels are repeated until they fill a rectangle.
        rectangle = (-(-self._count // _MAP_WIDTH), min(self._count, _MAP_WIDTH))
        self._pixels = np.resize(np.ravel_multi_index((y, x), self._shape), rectangle)
        self._unbent_px = np.array(np.unravel_index(self._pixels, self._shape), np.float32)
        self._outside = outside.take(self._pixels)
        self._knots_px = np.zeros(0)
        self._bent_px = self._unbent_px

    def __call__(
        self, frame: NDArray[Any], shift_px: NDArray[Any], knots_px: NDArray[Any]
    ) -> Image:
        if self._count and (shift_px.any() or knots_px.any()):
            y, x = self._bent(knots_px) + shift_px.astype(np.float32)[:, None, None]
            values = _values_at(frame, y, x, self._outside)
        else:
            values = frame.take(self._pixels).astype(np.float32)
        return values.ravel()[: self._count]

    def _bent(self, knots_px: NDArray[Any]) -> Image:
        """Where the pixels lie. Fast movies keep one bend for several frames."""
        if not knots_px.any():
            return self._unbent_px
        if not np.array_equal(knots_px, self._knots_px):
            field_px = bend_field_px(knots_px, self._shape).reshape(2, -1)
            self._bent_px = self._unbent_px + field_px.take(self._pixels, axis=1)
            self._knots_px = knots_px.copy()
        return self._bent_px


def _values_at(frame: NDArray[Any], y: Image, x: Image, outside: Image | None) -> Image:
    light = np.asarray(frame, np.float32)
    cubic, linear = (
        cv2.remap(light, x, y, kind, borderMode=cv2.BORDER_REPLICATE)
        for kind in (cv2.INTER_CUBIC, cv2.INTER_LINEAR)
    )
    # Between pixels, OpenCV's cubic sharpens half as much as the linear blurs.
    values = np.asarray(cv2.addWeighted(cubic, 2 / 3, linear, 1 / 3, 0), np.float32)
    if outside is not None:
        height, width = frame.shape
        has_left = (y < -_EDGE_PX) | (y > height - _EDGE_PX)
        has_left |= (x < -_EDGE_PX) | (x > width - _EDGE_PX)
        np.copyto(values, outside, where=has_left)
    return values
