"""Which pixels of a movie are clipped at the detector's top, and which neurons lie on them.

No file says what that top is. Clipping shows as a heap of pixels at the movie's highest value,
where the tail of any noise would have fewer than at the value below.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.table import Neurons
from app.jobs.neurons.corrected import CorrectedMovie

_JUDGED_FRAMES = 50  # of those that reach the highest value
_HEAP = 2.0  # times as many pixels as have the value below
_LEAST_HEAP_PX = 10
_MOST_KEPT_PX = 4_000_000
_MOST_CLIPPED_SHARE = 0.5  # of a frame. With more, light has flooded it
_CORE_WEIGHT = 0.5  # of a footprint's peak. Its rim may hold a neighbour's pixels
_LEAST_CORE_SHARE = 0.05
_LEAST_CORE_PX = 2  # one may be a hot pixel


class _Onset(NamedTuple):
    """The pixels that reach the top in one frame, and were below it in the one before."""

    time: int
    plane: int
    pixels: NDArray[np.intp]


class Saturation:
    """Watches raw frames in order of time. Most cost it only a search for their maximum."""

    def __init__(self) -> None:
        self.top = -math.inf  # the highest value so far
        self._forget()

    def on_frame(self, time: int, plane: int, raw_image: NDArray[Any]) -> None:
        highest = raw_image.max()
        if not np.isfinite(highest):  # registration leaves NaN in the borders
            raw_image = np.where(np.isfinite(raw_image), raw_image, -np.inf)
            highest = raw_image.max()
        if highest > self.top:
            self.top = highest.item()
            self._forget()
        before = self._latest.pop(plane, None)
        if highest < self.top:
            return
        is_top = raw_image == highest
        count = int(np.count_nonzero(is_top))
        if count > _MOST_CLIPPED_SHARE * is_top.size:
            return
        self._latest[plane] = is_top
        if self._judged_frames < _JUDGED_FRAMES:
            self._judged_frames += 1
            self._px_at_top += count
            below = raw_image[~is_top]
            self._px_below += int(np.count_nonzero(below == below.max()))
        pixels = np.flatnonzero(is_top if before is None else is_top > before)
        if len(pixels):
            self._keep(_Onset(time, plane, pixels))

    def clipped_neurons(self, neurons: Neurons, movie: CorrectedMovie) -> NDArray[np.bool_]:
        """Whether each accepted one has clipped pixels in frames that are not spoilt."""
        is_clipped = np.zeros(len(neurons), bool)
        if self._px_at_top < max(_HEAP * self._px_below, _LEAST_HEAP_PX):
            return is_clipped
        clipped = self._corrected_map(movie)
        for row in neurons.accepted_rows:
            y, x, weights = neurons.pixels(row)
            core = clipped[neurons.plane[row], y, x][weights >= _CORE_WEIGHT]
            is_clipped[row] = core.sum() >= max(_LEAST_CORE_SHARE * len(core), _LEAST_CORE_PX)
        return is_clipped

    def _forget(self) -> None:
        self._onsets: list[_Onset] = []
        self._latest: dict[int, NDArray[np.bool_]] = {}  # by plane, the pixels that are at the top
        self._judged_frames = self._px_at_top = self._px_below = self._kept_px = 0

    def _keep(self, onset: _Onset) -> None:
        self._onsets.append(onset)
        self._kept_px += len(onset.pixels)
        if self._kept_px > _MOST_KEPT_PX:  # so much clipping also shows in half of its frames
            del self._onsets[::2]
            self._kept_px = sum(len(each.pixels) for each in self._onsets)

    def _corrected_map(self, movie: CorrectedMovie) -> NDArray[np.bool_]:
        """Where clipping began, as (plane, y, x) with the rigid motion undone."""
        clipped = np.zeros(movie.mean.shape, bool)
        shape, is_good = clipped.shape[1:], movie.good
        for time, plane, pixels in self._onsets:
            if is_good[time, plane]:
                shift_px = movie.shifts_px[time, plane].round().astype(int)
                places = np.column_stack(np.unravel_index(pixels, shape)) - shift_px
                y, x = places[((places >= 0) & (places < shape)).all(axis=1)].T
                clipped[plane, y, x] = True
        return clipped
