"""The neuropil of one piece of a movie: a few courses that are shared widely, and smooth waves.

Each shared course has a free pattern, which takes up the neuropil's texture, and a flicker of the
light too. The waves are splines, each with a course of its own.
"""

import cv2
import numpy as np
from scipy import linalg, sparse

from reconstruction.filters import Image, blur, resized
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations
from reconstruction.neurons.sources.patches import Footprints
from reconstruction.neurons.sources.splines import neuropil_bending, neuropil_splines, scaled_rows

_RIDGE = 1e-4
_STIFFNESS = 0.01
_MOST_SHARED = 12
_BINS_PER_SHARED = 8
_SHARED_LEVEL = 2.5  # times the strength of a course that is only noise
_BROAD_DIAMETERS = 0.9
_BLOCK_DIAMETERS = 0.6
_LEAST_PATTERN = 0.5  # times the noise
_TEXTURE = 0.5  # of a pattern's broad level: what stands out more is a cell in step with it
_PER_BRIGHTNESS = 1.2


class Neuropil:
    """Its patterns are (pixel, pattern), in units of each pixel's noise, as the movie is."""

    def __init__(self, movie: Fluctuations, diameter_px: float) -> None:
        self._movie = movie
        self._broad_px = _BROAD_DIAMETERS * diameter_px
        self._block_px = _BLOCK_DIAMETERS * diameter_px
        splines = neuropil_splines(movie.shape, diameter_px, np.arange(len(movie.values)))
        self.splines = scaled_rows(splines, (movie.noise.mean() / movie.noise).ravel())
        gram = (self.splines.T @ self.splines).toarray()
        gram += _STIFFNESS * neuropil_bending(movie.shape, diameter_px).toarray()
        gram[np.diag_indices_from(gram)] += _RIDGE * gram.diagonal().mean()
        self._whitening = linalg.cholesky(gram)
        self._inverse = np.linalg.inv(gram.astype(float)).astype(np.float32)
        self._all_waves = self._inverse @ (self.splines.T @ movie.values)

        # Shot noise tells how bright a pixel is, whatever the offset.
        variance = movie.noise**2
        excess = (variance / self._broad(variance) - 1).clip(0)
        self._leeway = _TEXTURE + _PER_BRIGHTNESS * excess
        # In a flicker of the light, all fine structure brightens at once.
        self._structure = ((movie.mean - blur(movie.mean, self._broad_px)) / movie.noise).ravel()
        self._all_flicker = self._structure @ movie.values
        none = sparse.csr_array((0, len(movie.values)), dtype=np.float32)
        self.fit_shared(none, np.zeros((0, movie.values.shape[1]), np.float32))

    def clear_patterns(self, smooth_in: Footprints) -> Courses:
        """As (pattern, pixel), those that are more than noise and the leavings of cells."""
        patterns = self.shared_patterns.copy()
        is_clear = abs(patterns).mean(axis=0) > _LEAST_PATTERN
        pixels = np.unique(smooth_in.indices)
        down, up = self.shared_room
        patterns[pixels] += (down[pixels] + up[pixels]) / 2
        return patterns.T[is_clear]

    def waves_like(self, overlaps: Courses) -> Courses:
        """The amounts (spline, anything) that best mimic what has those overlaps with them."""
        return self._inverse @ overlaps

    def fit_shared(self, footprints: Footprints, courses: Courses) -> None:
        """From the movie without those cells. `waves` are then of what it leaves, cells and all."""
        movie = self._movie
        waves = self._all_waves - self.waves_like((footprints @ self.splines).T @ courses)
        flicker = self._all_flicker - (footprints @ self._structure) @ courses
        flicker /= max(np.linalg.norm(flicker), 1e-20)
        waves -= np.outer(waves @ flicker, flicker)
        self.shared_courses = np.vstack([flicker, self._strongest(waves)])
        shared = self.shared_courses
        followed = shared @ movie.values.T - (shared @ courses.T) @ footprints

        patterns = np.empty((len(self.shared_courses), *movie.shape), np.float32)
        room = np.empty((2, *patterns.shape), np.float32)
        for number, pattern in enumerate(followed):
            counts = pattern.reshape(movie.shape) * movie.noise
            broad = self._broad(counts)
            limit = self._leeway * np.sqrt(blur(broad**2, self._broad_px))
            patterns[number] = counts.clip(broad - limit, broad + limit)
            room[:, number] = (broad - limit, broad + limit) - patterns[number]
        self.shared_patterns = self._by_pixel(patterns)
        self.shared_room = [self._by_pixel(side) for side in room]  # down and up, for each pixel
        mimicked = self.waves_like(self.splines.T @ self.shared_patterns)
        self.waves: Courses = self._all_waves - mimicked @ self.shared_courses

    def _broad(self, image: Image) -> Image:
        """The level around each pixel. It is a median, so that a cell does not lift its own."""
        height, width = (max(round(side / self._block_px), 1) for side in image.shape)
        blocks = cv2.medianBlur(resized(image, (height, width)), 5)
        return resized(blur(blocks, 1), image.shape)

    def _by_pixel(self, patterns: Image) -> Courses:
        whitened = patterns / self._movie.noise
        return np.ascontiguousarray(whitened.reshape(len(patterns), self._movie.noise.size).T)

    def _strongest(self, waves: Courses) -> Courses:
        """The orthonormal courses (course, bin) that stand out of the waves' noise."""
        count, bins = waves.shape
        most = min(_MOST_SHARED, bins // _BINS_PER_SHARED, count)
        if not most:
            return np.zeros((0, bins), np.float32)
        whitened = self._whitening @ waves
        strongest = (count - most, count - 1)
        energies, mixtures = linalg.eigh(whitened @ whitened.T, subset_by_index=strongest)
        is_strong = energies > _SHARED_LEVEL * (np.sqrt(count) + np.sqrt(bins)) ** 2
        return (mixtures[:, is_strong] / np.sqrt(energies[is_strong])).T @ whitened
