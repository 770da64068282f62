"""The shrunken copies of frames, on which motion is measured. Lengths are in their pixels."""

import math
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, blur, resized
from reconstruction.neurons.motion.warping import spline_basis

_MOST_PIXELS = 260**2
_LEAST_HALVED_SIDE_PX = 160
_LEAST_SHRUNKEN_SIDE = 8
_SMALL_FIELD_PX = 64**2
_NARROW_SIDE_PX = 32
_SPAN_PX = 32  # between knots, in pixels of the frame, unless that makes too many
_MOST_SPANS = 6
_CELL_PX = 12  # in pixels of the frame: about what one cell's activity reaches
_LEAST_CELL = 5
_BLUR_PX = 1.2  # in pixels of the frame, against noise and a camera's fixed pattern
_LEAST_BLUR = 0.6
_STRIPE_LIMIT = 1.0  # times the mean size of the detail
_BEND_LENGTH = 0.5  # over which a bend stays alike, as a share of the longer side


class Shrunken(NamedTuple):
    """What is kept of a frame."""

    light: Image  # a little blurred
    pattern: Image  # its detail of the size of cells, with the contrast made even
    power: float  # the mean square of that detail before it was made even


def knot_counts(shape: tuple[int, ...]) -> tuple[int, int]:
    """Of the bends of such frames, along y and x."""
    rows, columns = (min(max(round(side / _SPAN_PX), 1), _MOST_SPANS) + 3 for side in shape)
    return rows, columns


class Grid:
    """Shrinks the frames of one size, and moves the copies."""

    def __init__(self, frame_shape: tuple[int, ...]) -> None:
        height, width = frame_shape
        self.zoom = 2 if min(frame_shape) >= _LEAST_HALVED_SIDE_PX else 1
        while height * width > _MOST_PIXELS * self.zoom**2:
            if min(frame_shape) < 2 * self.zoom * _LEAST_SHRUNKEN_SIDE:
                break
            self.zoom *= 2
        self.shape = (height // self.zoom, width // self.zoom)
        self.is_narrow = min(frame_shape) <= _NARROW_SIDE_PX
        self.is_small = self.is_narrow or height * width <= _SMALL_FIELD_PX
        # In a narrow field every cell is near an edge, and its mirror image would move against it.
        self._beyond_edge = cv2.BORDER_REPLICATE if self.is_narrow else cv2.BORDER_DEFAULT
        # The mean of a short line is that of a cell, and no stripe.
        self._striped_axes = [axis for axis in (0, 1) if frame_shape[axis] > _NARROW_SIDE_PX]
        self.cell = max(math.ceil(_CELL_PX / self.zoom), _LEAST_CELL)
        self.knots = knot_counts(frame_shape)
        # The weight (pixel, knot) of each knot, along y and along x.
        self.down, self.across = (
            spline_basis((np.arange(count) + 0.5) * self.zoom - 0.5, side, knots)
            for count, side, knots in zip(self.shape, frame_shape, self.knots, strict=True)
        )
        self._places = np.indices(self.shape, np.float32)

    @cached_property
    def bend_covariance(self) -> NDArray[np.float64]:
        """Between the knots of smooth bends. It is Matérn's, of order 5/2."""
        spans = np.divide(self.shape, np.subtract(self.knots, 3)) / max(self.shape)
        places = np.indices(self.knots).reshape(2, -1).T * spans
        apart = np.sqrt(5) * np.linalg.norm(places[:, None] - places, axis=-1) / _BEND_LENGTH
        return np.asarray((1 + apart + apart**2 / 3) * np.exp(-apart) + 1e-8 * np.eye(len(places)))

    def shrink(self, frame: NDArray[Any]) -> Shrunken:
        rows, columns = self.shape
        small = frame[: rows * self.zoom, : columns * self.zoom]
        if self.zoom > 1:
            small = np.asarray(small, np.float32)
        while len(small) > rows:  # halving is several times faster than any other factor
            small = resized(small, (len(small) // 2, small.shape[1] // 2))
        light = blur(small, max(_BLUR_PX / self.zoom, _LEAST_BLUR))
        detail = self.detail(light)
        squares = self.local_mean(detail * detail)
        power = cv2.mean(squares)[0]
        # With even contrast, a cell that lights up weighs little more than one at rest.
        squares += np.float32(0.5 * power + 1e-30)
        return Shrunken(light, np.divide(detail, np.sqrt(squares)), power)

    def detail(self, light: Image) -> Image:
        """Without the neuropil, and without the stripes that a camera or a scanner adds."""
        detail = light - self.local_mean(light)
        # Clipped, a few bright cells do not draw stripes of their own.
        limit = _STRIPE_LIMIT * cv2.norm(detail, cv2.NORM_L1) / detail.size
        clipped = detail.clip(-limit, limit)
        for axis in self._striped_axes:
            detail -= cv2.reduce(clipped, axis, cv2.REDUCE_AVG)
        return detail

    def local_mean(self, image: Image) -> Image:
        side = self.cell | 1
        return np.asarray(cv2.blur(image, (side, side), borderType=self._beyond_edge))

    def block_means(self, image: Image) -> Image:
        """Over squares that are as wide as a cell."""
        rows, columns = (max(side // self.cell, 1) for side in self.shape)
        return averaging(rows, self.shape[0]) @ image @ averaging(columns, self.shape[1]).T

    def moved_back(self, image: Image, shift: NDArray[Any], knots: Image | None = None) -> Image:
        """It is NaN where the image has left the field."""
        if knots is None or not knots.any():
            matrix = np.array([[1, 0, shift[1]], [0, 1, shift[0]]], float)
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            size = self.shape[::-1]
            return np.asarray(cv2.warpAffine(image, matrix, size, flags=flags, borderValue=np.nan))
        with_shift = knots + shift.astype(np.float32)[:, None, None]
        y, x = self.down @ with_shift @ self.across.T + self._places
        return np.asarray(cv2.remap(image, x, y, cv2.INTER_LINEAR, borderValue=np.nan))


@lru_cache(maxsize=16)
def averaging(blocks: int, side: int) -> Image:
    """The matrix (block, pixel) that averages along one axis."""
    edges = np.arange(blocks + 1)[:, None] * side // blocks
    pixels = np.arange(side)
    is_within = (pixels >= edges[:-1]) & (pixels < np.maximum(edges[1:], edges[:-1] + 1))
    return (is_within / is_within.sum(axis=1, keepdims=True)).astype(np.float32)


def without_nan(image: Image) -> Image:
    """The same array, with zeros in the place of NaN."""
    cv2.patchNaNs(image, 0)
    return image


def mean_of_known(images: Image, otherwise: Image | float = 0.0) -> Image:
    """Of those images that are not NaN at each pixel."""
    is_known = ~np.isnan(images)
    counts = is_known.sum(axis=0, dtype=np.float32)
    return np.where(counts, images.sum(axis=0, where=is_known) / counts.clip(min=1), otherwise)


def dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    return float(np.vdot(first, second))
