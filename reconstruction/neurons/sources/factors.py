"""A movie as cells and neuropil: constrained non-negative matrix factorisation.

A cell is a compact footprint times a course that only rises from rest. The neuropil is a few
smooth patterns, each with its own course, times a texture that stays the same.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, ndimage, sparse

from reconstruction.filters import Image, blur
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations, noise_of
from reconstruction.neurons.sources.patches import Footprints, Patches, Places, centres_of
from reconstruction.neurons.sources.seeds import DIAMETER_PER_SIGMA, transient_heights
from reconstruction.neurons.sources.splines import (
    neuropil_bending,
    neuropil_grid,
    neuropil_splines,
    scaled_rows,
)

_RIDGE = 1e-4
_STIFFNESS = 0.01
_SOURCE_RIDGE = 0.02  # so that several sources cannot team up to play the neuropil
_ACTIVE_LEVEL = 2.0  # times the noise
_TEXTURE_SPREAD = 0.3  # that is expected before the movie is seen
_WIDE_SPLINES = 2.0
_MOST_TEXTURE = 2.0  # a pixel that follows the neuropil more strongly is a cell in step with it


class Factors:
    """The model of one piece of a movie, in units of each pixel's noise."""

    def __init__(self, movie: Fluctuations, diameter_px: float) -> None:
        self.movie = movie
        self.diameter_px = diameter_px
        pixels = np.arange(len(movie.values))
        splines = neuropil_splines(movie.shape, diameter_px, pixels)
        self._splines = scaled_rows(splines, movie.noise.mean() / movie.noise)
        self._bending = neuropil_bending(movie.shape, diameter_px).toarray()
        self.footprints: Footprints = sparse.csr_array((0, len(pixels)), dtype=np.float32)
        self._set_texture(np.ones(movie.shape, np.float32))
        self.fit_courses()

    @property
    def centres_px(self) -> Places:
        return centres_of(self.footprints, self.movie.shape)

    def add(self, seeds_px: NDArray[np.intp]) -> None:
        """A round source at each place."""
        patches = Patches(seeds_px.astype(float), self.movie.shape, self.diameter_px)
        sigmas = patches.distances * DIAMETER_PER_SIGMA
        maps = np.exp(-(sigmas**2) / 2) * (sigmas < 2.2)
        self.replace(sparse.vstack([self.footprints, patches.as_footprints(maps)], "csr"))

    def replace(self, footprints: Footprints) -> None:
        self.footprints = footprints
        self.fit_courses()

    def fit_courses(self) -> None:
        """Those of the cells and the neuropil together, and then the neuropil's once more."""
        footprints = self.footprints
        shared = (footprints @ self.neuropil).toarray()  # (source, pattern)
        mimicked = linalg.cho_solve(self._neuropil_gram, shared.T).T
        gram = (footprints @ footprints.T).toarray() - mimicked @ shared.T
        gram[np.diag_indices_from(gram)] += _SOURCE_RIDGE
        seen = footprints @ self.movie.values - shared @ self._neuropil_alone
        self.free: Courses = np.linalg.inv(gram).astype(np.float32) @ seen  # by least squares
        self.noise = noise_of(self.free)
        self.rises = self.movie.rises(self.free, self.noise)
        is_active = transient_heights(self.rises) > _ACTIVE_LEVEL * self.noise[:, None]
        self.events = np.where(is_active, self.rises, 0).clip(0)
        self.courses = self.events - self.movie.drift_of(self.events)
        self.neuropil_courses = self._neuropil_alone - mimicked.T @ self.courses

    def fit_footprints(self) -> None:
        if not self.footprints.nnz:
            return
        patches = self.patches()
        maps, errors = self.maps(patches)
        footprints = patches.as_footprints(patches.trimmed(maps, errors))
        self.replace(footprints[np.diff(footprints.indptr) > 0])

    def patches(self) -> Patches:
        return Patches(self.centres_px, self.movie.shape, self.diameter_px)

    def maps(self, patches: Patches) -> tuple[Image, NDArray[np.floating]]:
        """What lights up with each source and with no other, and the error of a pixel of it."""
        courses = self.courses
        by_pixel = self.footprints.T.tocsr()
        products = courses @ courses.T
        left = patches.of_movie(self.movie.values, courses)
        left -= patches.of_model(by_pixel, products)
        left -= patches.of_model(self.neuropil, courses @ self.neuropil_courses.T)
        # Sources that fire together share a pixel's step, or they would all overshoot.
        energies = np.diag(products).clip(1e-12)
        sizes = np.sqrt(energies)
        rivalry = abs(products) * (sizes[:, None] / sizes)
        np.fill_diagonal(rivalry, 0)
        damping = energies[:, None, None] + patches.of_model(by_pixel.sign(), rivalry)
        return patches.of_footprints(self.footprints) + left / damping, 1 / sizes

    def fit_texture(self) -> None:
        """How strongly each pixel follows the neuropil.

        It is judged by the course of a wide area, to which no one cell adds much. Otherwise a
        cell that has not been found yet could become a part of the texture.
        """
        courses = self.neuropil_courses
        grid = courses.reshape(*neuropil_grid(self.movie.shape, self.diameter_px), -1)
        wide = ndimage.gaussian_filter(grid, _WIDE_SPLINES, axes=(0, 1)).reshape(courses.shape)
        splines = self._splines
        wide_by_pixel = splines @ wide
        followed = np.einsum("ij,ij->i", wide_by_pixel, self.movie.values)
        of_cells = self.footprints.tocoo()
        sources, pixels = of_cells.coords
        overlaps = splines[pixels].multiply((self.courses @ wide.T)[sources]).sum(axis=1)
        followed -= np.bincount(pixels, of_cells.data * overlaps, len(followed))
        expected = np.einsum("ij,ij->i", wide_by_pixel, splines @ courses).clip(0)
        energy = np.einsum("ij,ij->i", wide_by_pixel, wide_by_pixel).clip(1e-20)
        trust = expected / (expected**2 + energy / _TEXTURE_SPREAD**2)
        texture = (1 + trust * (followed - expected)).reshape(self.movie.shape)
        texture = texture.clip(0, _MOST_TEXTURE).astype(np.float32)
        # Its broad level could be anything, as the courses make up for it.
        texture /= blur(texture, 2 * self.diameter_px).clip(0.1)
        self._set_texture(texture)
        self.fit_courses()

    def _set_texture(self, texture: Image) -> None:
        self.texture = texture
        self.neuropil = scaled_rows(self._splines, texture)  # (pixel, pattern)
        gram = (self.neuropil.T @ self.neuropil).toarray()
        gram += _STIFFNESS * self._bending
        gram[np.diag_indices_from(gram)] += _RIDGE * gram.diagonal().mean()
        self._neuropil_gram = linalg.cho_factor(gram)
        seen = self.neuropil.T @ self.movie.values
        self._neuropil_alone: Courses = linalg.cho_solve(self._neuropil_gram, seen)
