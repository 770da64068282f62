"""When the frames of a movie were taken, and the short bins in which its traces are judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reconstruction.neurons.stretches import frame_period_s

_BIN_S = 0.2
_LEAST_BINS = 20
_USUAL_PERIOD_S = 0.1  # of a movie whose rate nobody has stated

Traces = NDArray[np.floating]  # (cell, time), with NaN where there is no value


@dataclass(frozen=True, eq=False)
class Timeline:
    """The runs of frames between gaps in time, and each frame's time if that is known."""

    stretches: Sequence[range]
    times_s: NDArray[np.float64] | None = None
    least_bins_in_a_stretch: int = 1

    @property
    def frames(self) -> int:
        return self.stretches[-1].stop

    @cached_property
    def period_s(self) -> float:
        """From one frame to the next within a stretch."""
        return frame_period_s(self.times_s) or _USUAL_PERIOD_S

    @cached_property
    def stretch_of_frame(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(len(self.stretches)), list(map(len, self.stretches)))

    @property
    def bin_frames(self) -> int:
        usual_frames = self.frames // len(self.stretches)
        most_frames = min(self.frames // _LEAST_BINS, usual_frames // self.least_bins_in_a_stretch)
        return max(1, min(round(_BIN_S / self.period_s), most_frames))

    @cached_property
    def bin_starts(self) -> NDArray[np.intp]:
        """The first frame of each bin. None crosses a gap, so some are a little longer."""
        starts = []
        for stretch in self.stretches:
            bins = max(len(stretch) // self.bin_frames, 1)
            starts.append(stretch.start + np.arange(bins) * len(stretch) // bins)
        return np.concatenate(starts)

    def binned(self, traces: Traces) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean of each bin, or 0 if it has no value, and how many values it has."""
        has_value = np.isfinite(traces)
        counts = np.add.reduceat(has_value, self.bin_starts, axis=-1, dtype=float)
        values = np.where(has_value, traces, 0)
        sums = np.add.reduceat(values, self.bin_starts, axis=-1, dtype=float)
        return sums / counts.clip(min=1), counts
