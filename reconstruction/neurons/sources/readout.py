"""The light of each source in a frame, with that of the others and of the neuropil taken out."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from reconstruction.filters import Image
from reconstruction.neurons.sources.patches import Patches
from reconstruction.neurons.sources.plane import Sources
from reconstruction.neurons.sources.splines import neuropil_bending, neuropil_splines, scaled_rows

_NEUROPIL_DIAMETERS = 1.6  # the neuropil is read this far from a source's centre
_STIFFNESS = 0.5
_RIDGE = 1e-4


class Readout:
    """Weighted least squares on the pixels `y`, `x`. Frames come as (pixel, frame), in counts."""

    def __init__(self, sources: Sources, mean: Image, diameter_px: float) -> None:
        pixels = _pixels_near(sources, diameter_px)
        self.y, self.x = np.unravel_index(pixels, sources.shape)
        footprints = sources.footprints[:, pixels]
        self._count = footprints.shape[0]
        noise = sources.noise.ravel()[pixels]
        precision = (np.median(noise) / noise) ** 2
        # By the footprint alone, so that a cell has the same pixels in every colour and recording.
        self._averaging = scaled_rows(footprints, 1 / footprints.sum(axis=1))
        self._mean_weights = (self._averaging * footprints).sum(axis=1)[:, None]

        splines = neuropil_splines(sources.shape, diameter_px, pixels)
        free = sparse.vstack([footprints, sources.neuropil[:, pixels]], "csr")
        patterns = sparse.hstack([free.T, splines], "csr")
        weighted = scaled_rows(patterns, precision)
        self._weighted = weighted.T
        self._of_mean = self._weighted @ mean.ravel()[pixels, None]

        gram = (self._weighted @ patterns).astype(float)
        stiffness = _STIFFNESS * neuropil_bending(sources.shape, diameter_px)
        gram += sparse.block_diag([sparse.csr_array((free.shape[0],) * 2), stiffness])
        gram += sparse.diags_array(_RIDGE * (gram.diagonal() + 1))
        self._solver = splu(gram.tocsc())

    def fluorescence(self, frames: Image) -> Image:
        """The mean (source, frame) of each one's pixels, weighted by its footprint."""
        return self._averaging @ frames

    def changes(self, frames: Image) -> Image:
        """The part of that which is the source's own, less what it is in the mean image."""
        amounts = self._solver.solve(self._weighted @ frames - self._of_mean)
        return (amounts[: self._count] * self._mean_weights).astype(np.float32)


def _pixels_near(sources: Sources, diameter_px: float) -> NDArray[np.intp]:
    height, width = sources.shape
    around = Patches(sources.centres_px, (height, width), _NEUROPIL_DIAMETERS * diameter_px)
    is_read = np.zeros(height * width, bool)
    is_read[around.pixels[around.distances < 1]] = True
    is_read[sources.footprints.indices] = True
    return np.flatnonzero(is_read & np.isfinite(sources.noise).ravel())
