"""The light of known cells in one volume, with its shift undone."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid
from reconstruction.neurons.motion.peak import PeakFinder
from reconstruction.neurons.sources.patches import Footprints, Patches
from reconstruction.neurons.sources.plane import Sources

_MOST_READ_PX = 1_200_000  # of a volume, above which it is read from larger pixels
_LEAST_DIAMETER_PX = 3.5  # in those
_SURROUND_DIAMETERS = 1.3  # how far around a cell the neuropil is read
_RIDGE = 1e-3
_LEAST_SHIFT_PX = 0.05


class Light(NamedTuple):
    """Of one volume, in counts."""

    total: Image  # (cell), the weighted mean of its pixels
    own: Image  # the part of that which is neither a neighbour's nor the neuropil's
    shift_px: NDArray[np.float64]  # (y, x), or NaN if the volume does not show the reference


class VolumeReader:
    """All planes share one shift. A cell's light is then a fixed sum over the pixels near it."""

    def __init__(
        self, volume_shape: tuple[int, ...], planes: NDArray[np.integer], footprints: Footprints
    ) -> None:
        """The footprints are (cell, y * x). It must `learn` what they lie on before it can read."""
        shape = volume_shape[1:]
        diameter_px = max(float(np.median(Sources.given(footprints, shape).diameters_px)), 3)
        self._zoom = zoom = _zoom(math.prod(volume_shape), diameter_px)
        self._count = len(planes)
        self._rows = {z: np.flatnonzero(planes == z) for z in np.unique(planes).tolist()}
        self._weights = {
            plane: _weights(
                Sources.given(footprints[rows], shape).shrunken(zoom), diameter_px / zoom
            )
            for plane, rows in self._rows.items()
        }
        self._grid = Grid((shape[0] // zoom, shape[1] // zoom))
        self._reference = np.zeros((shape[0] // zoom, shape[1] // zoom), np.float32)

    def learn(self, planes: Sequence[Image]) -> None:
        """Add what `shrink` gave to the image against which shifts are measured."""
        self._reference += _overlay(planes)
        self._peak_of = PeakFinder(self._grid, self._grid.shrink(self._reference).pattern, True)

    def shrink(self, planes: Sequence[NDArray[Any]]) -> list[Image]:
        """A copy of all that `read` needs."""
        return [_pooled(plane, self._zoom).astype(np.float32) for plane in planes]

    def read(self, planes: Sequence[Image]) -> Light:
        """From what `shrink` gave."""
        peak = self._peak_of(self._grid.shrink(_overlay(planes)).pattern)
        if not peak.is_clear:
            unknown = np.full(self._count, np.nan, np.float32)
            return Light(unknown, unknown, np.full(2, np.nan))
        shift_px = self._grid.zoom * peak.shift
        total, own = np.empty((2, self._count), np.float32)
        for plane, rows in self._rows.items():
            sums = self._weights[plane] @ _moved_back(planes[plane], shift_px).ravel()
            total[rows], own[rows] = sums.reshape(2, -1)
        return Light(total, own, self._zoom * shift_px)


def disc(shape: tuple[int, ...], centre_px: tuple[float, float], diameter_px: float) -> Footprints:
    """The footprint of one round cell."""
    patch = Patches(np.array([centre_px]), (shape[0], shape[1]), diameter_px)
    return patch.as_footprints(np.float32(1) * (patch.distances <= 0.5))


def _overlay(planes: Sequence[Image]) -> Image:
    total = planes[0].copy()
    for plane in planes[1:]:
        total += plane
    return total


def _zoom(volume_px: int, diameter_px: float) -> int:
    zoom = 1
    while volume_px / zoom**2 > _MOST_READ_PX and diameter_px / zoom >= 2 * _LEAST_DIAMETER_PX:
        zoom *= 2
    return zoom


def _pooled(image: NDArray[Any], zoom: int) -> NDArray[Any]:
    """Halved in the camera's own whole numbers, which is several times faster than in floats."""
    height, width = (side // zoom * zoom for side in image.shape)
    image = image[:height, :width]
    for _ in range(round(math.log2(zoom))):
        size = (image.shape[1] // 2, image.shape[0] // 2)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return image


def _moved_back(image: Image, shift_px: NDArray[np.float64]) -> Image:
    if abs(shift_px).max() < _LEAST_SHIFT_PX:
        return image
    height, width = image.shape
    centre = ((width - 1) / 2 + shift_px[1], (height - 1) / 2 + shift_px[0])
    return np.asarray(cv2.getRectSubPix(image, (width, height), centre))


def _weights(cells: Sources, diameter_px: float) -> sparse.csr_array:
    """Of the pixels, with a row for each cell's total light, and then one for each one's own.

    Its own is fitted by least squares, beside its neighbours and a sloping neuropil.
    """
    footprints = cells.footprints
    height, width = cells.shape
    reach_px = _SURROUND_DIAMETERS * np.maximum(cells.diameters_px, diameter_px)
    by_pixel = footprints.T.tocsr()
    rows = []
    for cell, (centre_px, own_reach_px) in enumerate(zip(cells.centres_px, reach_px, strict=True)):
        patch = Patches(centre_px[None], (height, width), own_reach_px)
        pixels = patch.pixels[patch.distances < 1]
        near = by_pixel[pixels]
        seen = np.union1d(near.indices, cell)
        shapes = near.toarray()[:, seen]
        place = int(np.searchsorted(seen, cell))
        slopes = (np.column_stack(np.divmod(pixels, width)) - centre_px) / own_reach_px
        model = np.column_stack([shapes, slopes, np.ones(len(pixels))])
        gram = model.T @ model
        # A neighbour of which only a sliver is in reach must not make the fit unsteady.
        gram += _RIDGE * np.diag(np.arange(len(gram)) < len(seen)) + 1e-9 * np.eye(len(gram))
        own = shapes[:, place]
        weights = model @ np.linalg.inv(gram)[place] * (own @ own) / max(own.sum(), 1e-12)
        rows.append((pixels, weights))
    starts = np.cumsum([0, *(len(pixels) for pixels, _ in rows)])
    pixels, weights = map(np.concatenate, zip(*rows, strict=True))
    of_own = sparse.csr_array((weights, pixels, starts.astype(np.int32)), footprints.shape)
    of_total = sparse.diags_array(1 / footprints.sum(axis=1)) @ footprints
    return sparse.vstack([of_total, of_own], "csr", np.float32)
