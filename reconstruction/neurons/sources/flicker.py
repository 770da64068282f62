"""A flicker of the light where the ground is dark, so that only the cells show it."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image, band_pass
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations
from reconstruction.neurons.sources.judging import signal_correlations
from reconstruction.neurons.sources.patches import Patches
from reconstruction.neurons.sources.seeds import DIAMETER_PER_SIGMA

_IN_STEP = 0.8
_MOST_EXCESS = 1.5
_FAINTEST_SPOT = 0.15  # of the brightest
_MOST_SPOTS = 60
_LEAST_SPOTS = 3
_MOST_FLICKER = 0.1  # its standard deviation
_MOST_SKEW = 0.8  # calcium goes up further than down


def follow_a_flicker(factors: Factors) -> NDArray[np.bool_]:
    """Whether each source changes when most bright spots do, and by about as much."""
    movie = factors.movie
    resting = ((movie.mean - np.quantile(movie.mean, 0.1)) / movie.noise).ravel()
    flicker = _flicker(movie, resting, factors.diameter_px)
    is_in_step = signal_correlations(factors.free, flicker)[:, 0] > _IN_STEP
    expected = (factors.footprints @ resting) * flicker.std()
    return is_in_step & (factors.free.std(axis=1) < _MOST_EXCESS * expected)


def _flicker(movie: Fluctuations, resting: Image, diameter_px: float) -> Courses:
    """The small change (1, bin) that most bright spots share, both up and down. Else zeros."""
    none = np.zeros((1, movie.values.shape[1]), np.float32)
    spots = band_pass(movie.mean, diameter_px / DIAMETER_PER_SIGMA)
    is_peak = spots == ndimage.maximum_filter(spots, round(diameter_px))
    is_peak &= spots > _FAINTEST_SPOT * max(spots.max(), 1e-12)
    centres_px = np.argwhere(is_peak)[np.argsort(-spots[is_peak])[:_MOST_SPOTS]]
    if len(centres_px) < _LEAST_SPOTS:
        return none
    patches = Patches(centres_px.astype(float), movie.shape, diameter_px)
    views = patches.as_footprints(np.float32(1) * (patches.distances < 0.5))
    changes = (views @ movie.values) / (views @ resting)[:, None].clip(1e-12)
    shared = np.median(changes, axis=0, keepdims=True)
    shared -= shared.mean()
    is_even = np.mean(shared**3) < _MOST_SKEW * shared.std() ** 3
    return shared if is_even and shared.std() < _MOST_FLICKER else none
