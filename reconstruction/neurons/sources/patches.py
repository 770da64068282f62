"""The square around each source, within which its footprint is shaped."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse

from reconstruction.filters import Image
from reconstruction.neurons.sources.fluctuations import Courses

Footprints: TypeAlias = sparse.csr_array  # (source, pixel)
Places = NDArray[np.floating]  # (source, [y, x])

REACH_DIAMETERS = 1.0  # the farthest that a footprint lies from its centre
_SMOOTHING_DIAMETERS = 0.09
_LEAST_SHARE = 0.08  # of a footprint's peak
_LEAST_ERRORS = 2.0
_WITHIN_A_PATCH = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def centres_of(footprints: Footprints, shape: tuple[int, ...]) -> Places:
    """The centre of each one's light."""
    y, x = np.unravel_index(footprints.indices, shape)
    totals = footprints.sum(axis=1).clip(1e-20)
    owners = owners_of(footprints)
    moments = [np.bincount(owners, footprints.data * at, len(totals)) for at in (y, x)]
    return np.column_stack(moments) / totals[:, None]


def owners_of(footprints: Footprints) -> NDArray[np.intp]:
    """The source of each stored weight."""
    return np.repeat(np.arange(footprints.shape[0]), np.diff(footprints.indptr))


class Patches:
    """Maps are (source, y, x), each of the square around that source's centre."""

    def __init__(self, centres_px: Places, shape: tuple[int, int], diameter_px: float) -> None:
        reach_px = math.ceil(REACH_DIAMETERS * diameter_px)
        self._image_shape = shape
        self._smoothing_px = max(0.6, _SMOOTHING_DIAMETERS * diameter_px)
        self._size = np.minimum(2 * reach_px + 1, shape)
        self._corners = (centres_px.round().astype(int) - reach_px).clip(0, shape - self._size)
        y = self._corners[:, 0, None, None] + np.arange(self._size[0])[:, None]
        x = self._corners[:, 1, None, None] + np.arange(self._size[1])
        self.pixels = (y * shape[1] + x).astype(np.int32)
        self._owners = np.repeat(np.arange(len(centres_px)), self._size.prod())
        centre_y, centre_x = centres_px.T[:, :, None, None]
        self.distances = np.hypot(y - centre_y, x - centre_x) / diameter_px  # in diameters

    def of_image(self, image: Image) -> Image:
        return image.ravel()[self.pixels]

    def of_footprints(self, footprints: Footprints) -> Image:
        return footprints[self._owners, self.pixels.ravel()].reshape(self.pixels.shape)

    def of_movie(self, movie: Courses, weights: Courses) -> Image:
        """The movie (pixel, bin), summed over time with each source's weights (source, bin)."""
        frames = movie.reshape(*self._image_shape, -1)
        height, width = self._size
        maps = np.empty(self.pixels.shape, np.float32)
        for source, (top, left) in enumerate(self._corners.tolist()):
            maps[source] = frames[top : top + height, left : left + width] @ weights[source]
        return maps

    def of_model(self, patterns: sparse.csr_array, amounts: NDArray[np.floating]) -> Image:
        """Patterns (pixel, pattern), summed with each source's amounts (source, pattern)."""
        rows = patterns[self.pixels.ravel()]
        firsts = self._owners * patterns.shape[1]
        columns = rows.indices + np.repeat(firsts, np.diff(rows.indptr))
        spread = sparse.csr_array((rows.data, columns, rows.indptr), (len(firsts), amounts.size))
        return (spread @ amounts.ravel()).reshape(self.pixels.shape)

    def smoothed(self, maps: Image, times: float = 1) -> Image:
        return ndimage.gaussian_filter(maps, times * self._smoothing_px, axes=(1, 2), truncate=2.5)

    def trimmed(self, maps: Image, errors: NDArray[np.floating]) -> Image:
        """The one piece of each map that stands out at its centre. `errors` are a pixel's."""
        smooth = self.smoothed(maps)
        central = np.where(self.distances < 0.5, smooth, 0).reshape(len(maps), -1)
        peaks = central.max(axis=1)[:, None, None]
        errors = errors[:, None, None]
        smooth_errors = errors / (2 * self._smoothing_px)
        level = np.maximum(
            _LEAST_SHARE * peaks, np.minimum(_LEAST_ERRORS * smooth_errors, peaks / 3)
        )
        is_lit = (smooth > level) & (self.distances < REACH_DIAMETERS)
        pieces, _ = ndimage.label(is_lit, _WITHIN_A_PATCH)
        own = pieces.reshape(central.shape)[np.arange(len(maps)), central.argmax(axis=1)]
        is_own = is_lit & (pieces == own[:, None, None])
        # A faint footprint is better known from its neighbouring pixels, and a bright one not.
        detail = (0.15 * peaks) ** 2
        trust = detail / (detail + errors**2)
        return np.where(is_own, smooth + trust * (maps - smooth), 0).clip(0).astype(np.float32)

    def as_footprints(self, maps: Image) -> Footprints:
        """Each with a norm of 1."""
        norms = np.sqrt((maps**2).sum(axis=(1, 2), keepdims=True)).clip(1e-20)
        is_lit = maps > 0
        starts = np.append(0, np.cumsum(is_lit.sum(axis=(1, 2)))).astype(np.int32)
        weights = (maps / norms)[is_lit].astype(np.float32)
        size = (len(maps), math.prod(self._image_shape))
        return sparse.csr_array((weights, self.pixels[is_lit], starts), size)
