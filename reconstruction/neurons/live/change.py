"""ΔF/F from the past alone."""

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image

_BIN_S = 0.25
_RESTING_BINS = 240  # a minute under light
_RESTING_QUANTILE = 0.25
_NEUROPIL_S = 60.0  # its changes that are slower belong to the resting level
_LEAST_RESTING_COUNTS = 0.5


class RunningChange:
    """F₀ is the lower quartile of the last minute, in which the cell is taken to have rested."""

    def __init__(self, offsets: NDArray[np.floating], period_s: float) -> None:
        """`offsets` is what each cell's pixels read in the dark."""
        self._offsets = offsets.astype(np.float32)
        self._bin_frames = max(round(_BIN_S / period_s), 1)
        self._neuropil_frames = max(round(_NEUROPIL_S / period_s), 1)
        self._frames = 0
        self._foreign = np.zeros_like(self._offsets)
        self._sum = np.zeros_like(self._offsets)
        self._bins = np.empty((len(offsets), _RESTING_BINS), np.float32)
        self._resting = np.zeros_like(self._offsets)

    def __call__(self, total: Image, own: Image) -> Image:
        """From the light of the next frame."""
        if not np.isfinite(own).all():
            return own
        self._frames += 1
        self._foreign += (total - own - self._foreign) / min(self._frames, self._neuropil_frames)
        self._follow_rest(own)
        resting_counts = self._resting + self._foreign - self._offsets
        return (own - self._resting) / np.maximum(resting_counts, _LEAST_RESTING_COUNTS)

    def _follow_rest(self, own: Image) -> None:
        self._sum += own
        bins, within = divmod(self._frames, self._bin_frames)
        if not bins:
            self._resting = self._sum / np.float32(within)
        elif not within:
            self._bins[:, (bins - 1) % _RESTING_BINS] = self._sum / self._bin_frames
            self._sum[:] = 0
            recent = np.sort(self._bins[:, :bins], axis=1)
            self._resting = recent[:, int(_RESTING_QUANTILE * (recent.shape[1] - 1))]
