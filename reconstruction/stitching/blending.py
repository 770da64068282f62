"""Painting tiles into a window of their mosaic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, as_type, moved_back, reach_px
from reconstruction.stitching.layout import Box, Floats, Size, corner_of, overlap
from reconstruction.stitching.roots import ROOTS_REACH_PX, moved_by_roots
from reconstruction.stitching.shading import Shading

# With "none", each pixel is copied from the tile that it lies deepest in.
Interpolation = Literal["lanczos", "roots", "none"]

_WHOLE_WITHIN_PX = 0.03  # nearer than can be measured, so the tile is not interpolated
_MOST_CLIPPED = 0.002  # of the light


class PlacedTile(NamedTuple):
    """One plane of a tile."""

    place_px: Floats  # of its first pixel, from the window's
    read: Callable[[Box], NDArray[Any]]  # gives (channel, y, x)
    channels: Sequence[int]  # those that are not blank


def rings_below_zero(image: Image) -> bool:
    """Whether Lanczos' kernel would turn much of it negative, as it does with sparse photons."""
    if image.min() < 0:
        return False
    moved = moved_back(image, (0.5, 0.5))
    return bool(-moved.clip(max=0).sum() > _MOST_CLIPPED * image.sum())


@dataclass(frozen=True, kw_only=True)
class Blender:
    """Makes each pixel a mean of the tiles there, whose weights fall to zero at their edges."""

    size: Size  # of a tile
    dtype: np.dtype[Any]
    shadings: Sequence[Shading | None]  # of each channel
    interpolation: Interpolation
    is_signed: bool  # whether the tiles have negative values of their own

    def __call__(self, window: Size, tiles: Sequence[PlacedTile]) -> NDArray[Any]:
        """The images (channel, y, x), which are zero where there is no tile."""
        shape = (len(self.shadings), *window)
        copies = self.interpolation == "none"
        values = np.zeros(shape, self.dtype if copies else np.float32)
        weights = np.zeros(shape, np.float32)
        for tile in tiles:
            if copies:
                self._copy(tile, values, weights)
            else:
                self._add(tile, values, weights)
        if copies:
            return values
        values /= np.maximum(weights, 1e-30, out=weights)
        if not self.is_signed:
            np.maximum(values, 0, out=values)
        return as_type(values, self.dtype)

    def _copy(self, tile: PlacedTile, values: NDArray[Any], best: Image) -> None:
        target, source = overlap(tile.place_px, values.shape[1:], self.size)
        images, weights = tile.read(source), self._weights(source)
        for channel in tile.channels:
            np.copyto(
                values[channel][target], images[channel], where=weights > best[channel][target]
            )
            np.maximum(best[channel][target], weights, out=best[channel][target])

    def _add(self, tile: PlacedTile, sums: Image, totals: Image) -> None:
        window = sums.shape[1:]
        target, source = overlap(tile.place_px, window, self.size)
        _, around = overlap(tile.place_px, window, self.size, margin_px=self._reach_px)
        top, left = corner_of(source) - corner_of(around)
        weights = self._weights(source)
        inner = np.s_[top : top + weights.shape[0], left : left + weights.shape[1]]
        fraction_px = tile.place_px - np.rint(tile.place_px)
        fraction_px[abs(fraction_px) < _WHOLE_WITHIN_PX] = 0
        images = tile.read(around)
        for channel in tile.channels:
            image = np.asarray(images[channel], np.float32)
            if shading := self.shadings[channel]:
                image = shading.removed_from(image, around, self.size)
            moved = self._moved(image, fraction_px)
            if images.dtype.kind == "f" and not np.isfinite(moved.sum()):  # NaN must not spread
                moved = np.where(np.isfinite(moved), moved, image)
            sums[channel][target] += moved[inner] * weights
            totals[channel][target] += weights

    @property
    def _reach_px(self) -> int:
        return ROOTS_REACH_PX if self.interpolation == "roots" else reach_px(1)

    def _moved(self, image: Image, shift_px: Floats) -> Image:
        if not shift_px.any():
            return image
        if self.interpolation == "lanczos":
            return moved_back(image, -shift_px)
        return moved_by_roots(image, shift_px)

    def _weights(self, box: Box) -> Image:
        ramps = []
        for span, side in zip(box, self.size, strict=True):
            centres_px = np.arange(span.start, span.stop, dtype=np.float32) + 0.5
            ramps.append(np.minimum(centres_px, side - centres_px))
        return np.outer(*ramps)
