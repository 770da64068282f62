"""Working around the blank planes that stand for missing frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series


def fullest_time(series: Series) -> int:
    """The first of the time points that have the fewest blank planes."""
    return int(series.blank.sum(axis=(1, 2)).argmin())


def nearest_measured(blank: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each place along one axis, the nearest that is not blank, or itself if all are."""
    places = np.arange(len(blank))
    measured = places[~blank]
    if not len(measured):
        return places
    midpoints = (measured[:-1] + measured[1:]) / 2
    return measured[np.searchsorted(midpoints, places)]


def bridged(series: Series) -> Series:
    """For methods that need an unbroken stack, to which zeros would be a dark slice.

    Its blank planes read as interpolated between the slices around them, and are still marked.
    """
    if not series.blank.any():
        return series

    def read(time: int, z: int) -> NDArray[Any]:
        images = series.read(time, z).copy()
        for channel in np.flatnonzero(series.blank[time, z]).tolist():
            measured = np.flatnonzero(~series.blank[time, :, channel])
            around = [*measured[measured < z][-1:], *measured[measured > z][:1]]
            if around:
                neighbours = [series.read(time, int(other))[channel] for other in around]
                nearness = [1 / abs(other - z) for other in around]
                images[channel] = np.average(neighbours, axis=0, weights=nearness)
        return images

    return series.with_images(read, same_counts=True)
