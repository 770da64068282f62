"""The measured planes of a file as a network is shown them, and their intensity scale."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series
from app.jobs.gaps import nearest_measured, spread
from reconstruction.volumes.densify import GAPS_AT_ONCE
from reconstruction.volumes.normalisation import intensity_scale

_PLANES_BESIDE_GAPS = 3  # the one that ends the last, and one beyond each end
# The intensity scale comes from some of the pixels of a few planes.
_SAMPLED_TIMES = 3
_SAMPLED_PLANES = 12
_SAMPLED_EVERY_PX = 3


class ShownPlanes:
    def __init__(self, series: Series, staggered: bool) -> None:
        """Aligned planes are `staggered`: zero where they saw nothing, which is not darkness."""
        self._blank = series.blank
        self._staggered = staggered
        # Runs of gaps next to each other look at some of the same planes.
        self.finite = lru_cache(GAPS_AT_ONCE + _PLANES_BESIDE_GAPS)(series.finite)
        self.scales = [self._scale(channel) for channel in range(series.shape.channel)]

    def read(self, time: int, channel: int, z: int) -> NDArray[Any]:
        """The network looks one plane past a gap's ends, and must not see a blank there."""
        nearest = int(nearest_measured(self._blank[time, :, channel])[z])
        image = self.as_stored(time, channel, nearest)
        if not self._staggered:
            return image
        background, _ = self.scales[channel]
        return np.where(image == 0, background, image)

    def as_stored(self, time: int, channel: int, z: int) -> NDArray[Any]:
        return self.finite(time, z)[channel]

    def within_sight(self, inferred: NDArray[Any], time: int, gap: int) -> NDArray[Any]:
        """The plane (channel, y, x), with zeros where neither end of its gap saw anything."""
        if not self._staggered:
            return inferred
        is_seen = (self.finite(time, gap) != 0) | (self.finite(time, gap + 1) != 0)
        return inferred * is_seen

    def _scale(self, channel: int) -> tuple[float, float]:
        """One for the whole file, since a scale that followed each volume would flicker."""
        is_measured = ~self._blank[:, :, channel]
        pixels = []
        for time in spread(np.flatnonzero(is_measured.any(axis=1)), _SAMPLED_TIMES):
            for z in spread(np.flatnonzero(is_measured[time]), _SAMPLED_PLANES):
                pixels.append(self.finite(time, z)[channel].ravel()[::_SAMPLED_EVERY_PX].copy())
        if not pixels:
            return 0.0, 1.0
        sample = np.concatenate(pixels)
        if self._staggered and sample.any():
            sample = sample[sample != 0]
        return intensity_scale(sample)
