"""A first guess at the size of a movie's cells, from the size of what flashes in it."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from reconstruction.filters import Image
from reconstruction.neurons.sources.fluctuations import Fluctuations, noise_of
from reconstruction.neurons.sources.seeds import Sites, transient_heights
from reconstruction.progress import OnProgress

USUAL_DIAMETER_PX = 9.0
_DIAMETERS_PX = 4.0 * np.sqrt(2) ** np.arange(8)
_LEAST_SIDE_DIAMETERS = 2.5
_FLASH_LEVEL = 6.0  # times a site's usual swing, which that of the neuropil never reaches
_MOST_FLASHES = 30


def guessed_diameter_px(movies: Sequence[Image], on_progress: OnProgress) -> float:
    """The size at which flashes stand out most. It changes the movies (y, x, bin)."""
    of_movies = []
    for number, movie in enumerate(movies):
        on_progress(number / len(movies))
        of_movies.append(_flashes(Fluctuations(movie)))
    flashes = np.concatenate(of_movies)
    if not len(flashes):
        return USUAL_DIAMETER_PX
    tallest = flashes[np.argsort(-flashes[:, 0])[:_MOST_FLASHES]]
    return float(np.exp(np.log(tallest[:, 1]).mean()))


def _flashes(movie: Fluctuations) -> Image:
    """The height and the diameter of each peak over place and size."""
    diameters_px = _DIAMETERS_PX[
        : max(1, sum(min(movie.shape) > _LEAST_SIDE_DIAMETERS * _DIAMETERS_PX))
    ]
    heights = np.stack([_heights(movie, diameter_px) for diameter_px in diameters_px])
    best = heights.argmax(axis=0)
    tallest = heights.max(axis=0)
    is_peak = (tallest == ndimage.maximum_filter(tallest, 7)) & (tallest > _FLASH_LEVEL)
    return np.column_stack([tallest[is_peak], diameters_px[best[is_peak]]])


def _heights(movie: Fluctuations, diameter_px: float) -> Image:
    """Of the tallest flash of that size at each pixel."""
    sites = Sites(movie.shape, diameter_px)
    seen = sites.less_surroundings(sites.seen(movie.values))
    heights = transient_heights(seen)
    # The usual swing holds the neuropil's as well as the noise, so broad waves do not count.
    quarter, half = np.quantile(heights[:, :: heights.shape[1] // 60 + 1], [0.1, 0.4], axis=1)
    swing = np.maximum(half - quarter, noise_of(seen))
    swing = ndimage.median_filter(swing.reshape(sites.shape), 7).ravel()
    return sites.as_image(((heights.max(axis=1) - half) / swing).astype(np.float32))
