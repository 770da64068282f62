"""Working around the blank planes that stand for missing frames."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series

_COMPARED_TIMES = 3
_DARK_SHARE = 0.4  # of the most contrast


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


def spread(places: NDArray[np.intp], most: int) -> list[int]:
    """So many of them at most, from the first to the last."""
    if not len(places):
        return []
    chosen = np.linspace(0, len(places) - 1, most).astype(int)
    return places[np.unique(chosen)].tolist()


def liveliest_time(series: Series) -> int:
    """As `fullest_time`, unless that is far darker than a later one, as if the light were off."""
    blanks = series.blank.sum(axis=(1, 2))
    times = spread(np.flatnonzero(blanks == blanks.min()), _COMPARED_TIMES)
    if len(times) == 1:
        return times[0]
    contrasts = np.array([_contrast(series, time) for time in times])
    return times[np.argmax(contrasts >= _DARK_SHARE * contrasts.max())]


def _contrast(series: Series, time: int) -> float:
    depths = nearest_measured(series.blank[time].all(axis=1))
    images = series.finite(time, int(depths[len(depths) // 2]))
    return float(images[:, ::2, ::2].std(axis=(1, 2)).sum())
