"""The noise of a cell's trace, and how far its transients stand above it."""

import numpy as np
from numpy.typing import NDArray

from reconstruction.neurons.timeline import Timeline, Traces

# The standard deviation of Gaussian noise, over the median size of its differences.
_NOISE_PER_MEDIAN_STEP = 1.048
_NOISE_PER_MEDIAN_BEND = 0.605
_MOST_BIN_NOISE = 1.5  # times what the noise of single frames would make it
_MOST_SAMPLES = 5000
_LEAST_SHARE = 1e-6  # of the largest value, which is about what 32 bits can tell apart
_TALLEST_BINS = 3


def frame_noise(trace: NDArray[np.floating]) -> float:
    """The standard deviation of one frame, which is never 0.

    It comes from second differences, to which the slow decay of a transient adds next to nothing.
    """
    values = trace[np.isfinite(trace)]
    bends = abs(np.diff(values, n=2))
    sample = bends[:: len(bends) // _MOST_SAMPLES + 1]
    return max(_NOISE_PER_MEDIAN_BEND * _middle(sample), _least_noise(values))


def peak_and_noise(
    rises: Traces, timeline: Timeline
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each cell, the height of its tallest transients and the noise, both in bins of 0.2 s.

    `rises` are traces (cell, time) less their baselines. The SNR is the one over the other.
    """
    peaks, noises = np.zeros((2, len(rises)))
    for cell, (means, counts) in enumerate(zip(*timeline.binned(rises), strict=True)):
        means = means[2 * counts >= max(counts.max(), 1)]
        if len(means):
            peaks[cell] = max(np.sort(means)[-_TALLEST_BINS:].mean(), 0)
        step = _middle(abs(np.diff(means)))
        # The steps of a cell that is seldom still are its transients, and not its noise.
        most = _MOST_BIN_NOISE * frame_noise(rises[cell]) / timeline.bin_frames**0.5
        noises[cell] = max(min(_NOISE_PER_MEDIAN_STEP * step, most), _least_noise(means))
    return peaks, noises


def _middle(values: NDArray[np.floating]) -> float:
    """The median, at a fraction of `numpy.median`'s cost on short rows. It is 0 for no values."""
    half = len(values) // 2
    return float(np.partition(values, half)[half]) if len(values) else 0.0


def _least_noise(values: NDArray[np.floating]) -> float:
    return max(_LEAST_SHARE * float(abs(values).max(initial=0)), 1e-12)
