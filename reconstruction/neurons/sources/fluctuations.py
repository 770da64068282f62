"""A piece of a binned movie, as each pixel's changes in units of its own noise."""

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, blur
from reconstruction.neurons.sources.splines import drift_basis

Courses = NDArray[np.float32]  # (anything, bin)

_DRIFT_BINS = 120  # half a minute: what is slower is bleaching or drift
_NOISE_PER_CLIPPED_STEP = 0.98  # of Gaussian noise, with steps clipped at twice their mean
_MOST_NOISE_PER_GRAIN = 1.3
_NOISE_PER_MEDIAN_BEND = 0.605
_MOST_NOISE_BINS = 200
_MOST_COURSE_BINS = 2000
_LEAST_NOISE = 0.3  # of the usual, so that a dead or saturated pixel does not count for all
_RESTING_ROUNDS = 6


class Fluctuations:
    """Takes over `movie` (y, x, bin), and changes it."""

    def __init__(self, movie: Image) -> None:
        height, width, bins = movie.shape
        self.shape = (height, width)
        self.mean: Image = movie.mean(axis=-1)
        self._drift = drift_basis(bins, _DRIFT_BINS)
        self.values: Courses = movie.reshape(-1, bins)  # (pixel, bin)
        for row, means in zip(self.values.reshape(movie.shape), self.mean, strict=True):
            row -= means[:, None]  # a row at a time stays in the cache
            row -= self.drift_of(row)
        self.noise = self._noise()
        self.values /= self.noise.reshape(-1, 1)

    def drift_of(self, courses: Courses) -> Courses:
        """The slow part of each, which the movie has lost."""
        return (courses @ self._drift) @ self._drift.T

    def rises(self, courses: Courses, noise: NDArray[np.floating]) -> Courses:
        """Each course above its slow resting level, which its transients do not lift."""
        resting = np.sort(courses, axis=1)[:, round(0.3 * (courses.shape[1] - 1)), None]
        allowance = np.maximum(1.5 * noise, 0.1 * courses.std(axis=1))[:, None].astype(np.float32)
        for _ in range(_RESTING_ROUNDS):
            resting = self.drift_of(np.minimum(courses, resting + allowance))
        return courses - resting

    def _noise(self) -> Image:
        stride = self.values.shape[1] // _MOST_NOISE_BINS + 1
        steps = self.values[:, 1::stride] - self.values[:, :-1:stride]
        steps = steps.reshape(*self.shape, -1)
        # A strong cell adds to the steps too, but alike in neighbouring pixels.
        grain = np.pad(_size_of(np.diff(steps, n=2, axis=0)), ((1, 1), (0, 0)), "edge")
        noise = _size_of(steps) * _NOISE_PER_CLIPPED_STEP
        grain *= np.median(noise) / np.median(grain).clip(1e-12)
        noise = np.minimum(noise, _MOST_NOISE_PER_GRAIN * blur(grain, 1))
        # A pixel that is far noisier than its neighbours keeps its own measure.
        noise = np.maximum(blur(noise, 1), 0.7 * noise)
        rounding = 1e-5 * float(abs(self.mean).max())
        return np.maximum(noise, max(_LEAST_NOISE * float(noise.mean()), rounding, 1e-12))


def _size_of(steps: Image) -> Image:
    """The mean over the last axis, to which a few large ones add little. It changes `steps`."""
    np.abs(steps, out=steps)
    np.minimum(steps, 2 * steps.mean(axis=-1, keepdims=True), out=steps)
    return steps.mean(axis=-1)


def noise_of(courses: NDArray[np.floating]) -> NDArray[np.float32]:
    """The standard deviation of each course's noise, which is never 0.

    It comes from second differences, to which the decay of a transient adds little.
    """
    stride = courses.shape[-1] // _MOST_COURSE_BINS + 1
    bends = abs(np.diff(courses, n=2)[..., ::stride])
    bends.sort(axis=-1)
    middle = bends[..., bends.shape[-1] // 2]
    return np.maximum(_NOISE_PER_MEDIAN_BEND * middle, 1e-12).astype(np.float32)


def signal_correlations(some: Courses, others: Courses) -> NDArray[np.floating]:
    """Correlations (some, others) as they would be without noise, which does not last a bin."""

    def lasting(courses: Courses) -> NDArray[np.floating]:
        lagged = np.einsum("ij,ij->i", courses[:, 1:], courses[:, :-1])
        return np.sqrt(np.maximum(lagged, 0.1 * np.einsum("ij,ij->i", courses, courses)) + 1e-20)

    crossed = some[:, 1:] @ others[:, :-1].T + some[:, :-1] @ others[:, 1:].T
    return crossed / (2 * np.outer(lasting(some), lasting(others)))
