"""A movie as cells and neuropil: constrained non-negative matrix factorisation.

A cell is a compact footprint times a course that only rises from rest.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations, noise_of
from reconstruction.neurons.sources.neuropil import Neuropil
from reconstruction.neurons.sources.patches import Footprints, Patches, Places, centres_of
from reconstruction.neurons.sources.seeds import DIAMETER_PER_SIGMA, transient_heights

_SOURCE_RIDGE = 0.02  # so that several sources cannot team up to play the neuropil
_MOST_NOISE = 1.3  # times what is expected
_ACTIVE_LEVEL = 2.0  # times the noise


class Factors:
    """The model of one piece of a movie, in units of each pixel's noise."""

    def __init__(self, movie: Fluctuations, diameter_px: float) -> None:
        self.movie = movie
        self.diameter_px = diameter_px
        self.usual_noise = 1.0  # of a footprint's course, which is more if pixels share their noise
        self.neuropil = Neuropil(movie, diameter_px)
        self.footprints: Footprints = sparse.csr_array((0, len(movie.values)), dtype=np.float32)
        self.fit_courses()

    @property
    def centres_px(self) -> Places:
        return centres_of(self.footprints, self.movie.shape)

    @property
    def shares_in_step(self) -> NDArray[np.floating]:
        """Of each source's signal, as a variance, that follows the neuropil's shared courses."""
        in_step = self.free @ self.neuropil.shared_courses.T
        signals = (self.free**2).sum(axis=1) - self.free.shape[1] * self.noise**2
        return np.asarray((in_step**2).sum(axis=1) / signals.clip(1e-12))

    def add(self, seeds_px: NDArray[np.intp]) -> None:
        """A round source at each place."""
        patches = Patches(seeds_px.astype(float), self.movie.shape, self.diameter_px)
        sigmas = patches.distances * DIAMETER_PER_SIGMA
        maps = np.exp(-(sigmas**2) / 2) * (sigmas < 2.2)
        self.replace(sparse.vstack([self.footprints, patches.as_footprints(maps)], "csr"))

    def replace(self, footprints: Footprints) -> None:
        self.footprints = footprints
        self.fit_courses()

    def reduce_to(self, footprints: Footprints) -> bool:
        """Take those, which are some of its own or their sums. Tells whether they are fewer."""
        are_fewer = footprints.shape != self.footprints.shape
        if are_fewer:
            self.replace(footprints)
        return bool(are_fewer)

    def fit_courses(self) -> None:
        """Those of the cells and the neuropil together, and then the neuropil's once more."""
        footprints, neuropil = self.footprints, self.neuropil
        overlaps = (footprints @ neuropil.splines).toarray()  # (source, spline)
        mimicked = neuropil.waves_like(overlaps.T)
        gram = (footprints @ footprints.T).toarray() - overlaps @ mimicked
        gram[np.diag_indices_from(gram)] += _SOURCE_RIDGE
        seen = footprints @ self.movie.values - overlaps @ neuropil.waves
        seen -= (footprints @ neuropil.shared_patterns) @ neuropil.shared_courses
        inverse = np.linalg.inv(gram).astype(np.float32)
        self.free: Courses = inverse @ seen  # by least squares
        # A course that is never at rest seems noisier than its pixels can make it.
        most_noise = _MOST_NOISE * self.usual_noise * np.sqrt(inverse.diagonal())
        self.noise = np.minimum(noise_of(self.free), most_noise)
        self.rises = self.movie.rises(self.free, self.noise)
        is_active = transient_heights(self.rises) > _ACTIVE_LEVEL * self.noise[:, None]
        self.events = np.where(is_active, self.rises, 0).clip(0)
        self.courses = self.events - self.movie.drift_of(self.events)
        self.waves = neuropil.waves - mimicked @ self.courses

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
        left -= patches.of_model(self.neuropil.splines, courses @ self.waves.T)
        shared = self.neuropil.shared_patterns[patches.pixels]
        left -= np.einsum("syxp,sp->syx", shared, courses @ self.neuropil.shared_courses.T)
        # Sources that fire together share a pixel's step, or they would all overshoot.
        energies = np.diag(products).clip(1e-12)
        sizes = np.sqrt(energies)
        rivalry = abs(products) * (sizes[:, None] / sizes)
        np.fill_diagonal(rivalry, 0)
        damping = energies[:, None, None] + patches.of_model(by_pixel.sign(), rivalry)
        return patches.of_footprints(self.footprints) + left / damping, 1 / sizes

    def fit_neuropil(self) -> None:
        self.neuropil.fit_shared(self.footprints, self.courses)
