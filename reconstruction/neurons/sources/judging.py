"""Which sources are one and the same, which are nothing, and which are shaped like a cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image, band_pass
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, noise_of
from reconstruction.neurons.sources.patches import REACH_DIAMETERS, Footprints, Patches
from reconstruction.neurons.sources.seeds import (
    DIAMETER_PER_SIGMA,
    doubt_of,
    evidence_of,
    transient_heights,
)

_SAME_SHAPE = 0.8  # the cosine of two footprints
_SAME_COURSE = 0.8
_SAME_PLACE_DIAMETERS = 0.7
_LEAST_AREA = 0.25  # of a typical cell's
_MOST_RIM = 0.15  # of its level, at the farthest that a footprint may reach
_MOST_DIP = 0.4  # of its level
_DIP_ERRORS = 1.3  # by chance
_LEAST_CHANGE = 0.25  # of the sharpest contrast near it: what is left of motion makes less
_IN_STEP = 0.5  # of its signal's variance
_FOOT = 1.6  # diameters from its centre
_MOST_SLOPE = 0.2
_EACH = (1, 2)  # the axes of one source's map


def merged(factors: Factors) -> Footprints:
    """The footprints, with any two that are parts of one cell joined."""
    footprints = factors.footprints
    centres_px = factors.centres_px
    apart_px = np.linalg.norm(centres_px[:, None] - centres_px, axis=-1)
    cosines = (footprints @ footprints.T).toarray()
    alike = signal_correlations(factors.free, factors.free)
    is_near = apart_px < _SAME_PLACE_DIAMETERS * factors.diameter_px
    is_same = (cosines > _SAME_SHAPE) | (is_near & (alike > _SAME_COURSE))
    pairs = np.argwhere(np.triu(is_same, k=1))
    joining = np.diag(np.linalg.norm(factors.events, axis=1) + 1e-6)
    is_kept = np.ones(len(joining), bool)
    is_free = is_kept.copy()
    for first, second in pairs[np.argsort(apart_px[*pairs.T])]:
        if is_free[first] and is_free[second]:
            joining[first] += joining[second]
            is_free[[first, second]] = False
            is_kept[second] = False
    joined = sparse.csr_array(joining[is_kept]) @ footprints
    norms = np.sqrt(joined.multiply(joined).sum(axis=1))
    return (sparse.diags_array(1 / norms) @ joined).astype(np.float32).sorted_indices()


def signal_correlations(some: Courses, others: Courses) -> NDArray[np.floating]:
    """Correlations (some, others) as they would be without noise, which does not last a bin."""

    def lasting(courses: Courses) -> NDArray[np.floating]:
        lagged = np.einsum("ij,ij->i", courses[:, 1:], courses[:, :-1])
        return np.sqrt(np.maximum(lagged, 0.1 * np.einsum("ij,ij->i", courses, courses)) + 1e-20)

    crossed = some[:, 1:] @ others[:, :-1].T + some[:, :-1] @ others[:, 1:].T
    return crossed / (2 * np.outer(lasting(some), lasting(others)))


def own_evidence(factors: Factors, unrest: Courses) -> NDArray[np.float32]:
    """Of each source's transients, beyond what noise, the neuropil and other cells could make.

    It is seen through its blurred footprint, since a sharp one has been fitted to the noise too.
    """
    if not factors.footprints.nnz:
        return np.zeros(0, np.float32)
    patches = factors.patches()
    blurred = patches.smoothed(patches.of_footprints(factors.footprints), times=2)
    views = patches.as_footprints(blurred * (blurred > 0.2 * blurred.max((1, 2), keepdims=True)))
    overlaps = (views @ factors.footprints.T).toarray()
    np.fill_diagonal(overlaps, 0)
    neuropil = factors.neuropil
    removed = [
        overlaps @ factors.courses,
        (views @ neuropil.splines) @ factors.waves,
        (views @ neuropil.shared_patterns) @ neuropil.shared_courses,
    ]
    own = views @ factors.movie.values - sum(removed)
    # As much of it as the neuropil's texture could hold is not its own.
    shared = neuropil.shared_courses
    lowest, highest = (views @ room for room in neuropil.shared_room)
    own -= (own @ shared.T).clip(lowest, highest) @ shared
    noise = noise_of(own).clip(0.8 * factors.usual_noise, 1.2 * factors.usual_noise)
    rises = factors.movie.rises(own, noise)
    doubt = doubt_of(*map(transient_heights, removed))
    return evidence_of(transient_heights(rises), noise[:, None] * unrest, doubt)


def are_cell_shaped(factors: Factors) -> NDArray[np.bool_]:
    """The others are specks, patches of neuropil, and edges that have moved."""
    if not factors.footprints.nnz:
        return np.zeros(0, bool)
    patches = factors.patches()
    maps, errors = factors.maps(patches)
    noise = patches.of_image(factors.movie.noise)
    lit = patches.smoothed(maps * noise)  # in counts
    own = patches.of_footprints(factors.footprints) * noise
    level = _mean(lit, own)
    error = errors * noise.mean(_EACH)

    area_px2 = own.sum(_EACH) ** 2 / (own**2).sum(_EACH)
    is_large_enough = area_px2 > _LEAST_AREA * np.pi / 4 * factors.diameter_px**2

    rim = _mean(lit, abs(patches.distances - REACH_DIAMETERS) < 0.15)
    is_compact = rim < _MOST_RIM * level

    # What moves takes as much light from one place as it brings to another.
    only_adds = -lit.min(_EACH) - _DIP_ERRORS * error < _MOST_DIP * level

    contrast = band_pass(factors.movie.mean, factors.diameter_px / DIAMETER_PER_SIGMA / 2)
    tallest = np.sort(factors.rises, axis=1)[:, -2:].mean(axis=1)
    changes = tallest * level > _LEAST_CHANGE * abs(patches.of_image(contrast)).max(_EACH)
    is_shaped = is_large_enough & is_compact & only_adds & changes
    return is_shaped & ~_are_crests(factors, is_shaped)


def _are_crests(factors: Factors, is_shaped: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Those in step with the neuropil that have no edge, and so are the tops of its patterns."""
    courses, neuropil = factors.courses, factors.neuropil
    in_step = factors.free @ neuropil.shared_courses.T
    signals = (factors.free**2).sum(axis=1) - courses.shape[1] * factors.noise**2
    is_in_step = (in_step**2).sum(axis=1) > _IN_STEP * signals

    patches = Patches(factors.centres_px, factors.movie.shape, _FOOT * factors.diameter_px)
    products = (courses @ courses.T) * is_shaped
    np.fill_diagonal(products, 0)
    lit = patches.of_movie(factors.movie.values, courses)
    lit -= patches.of_model(factors.footprints.T.tocsr(), products)
    lit *= patches.of_image(factors.movie.noise)
    diameters = _FOOT * patches.distances
    top = _mean(lit, patches.of_footprints(factors.footprints))
    slope = _mean(lit, abs(diameters - 0.9) < 0.12)
    foot = _mean(lit, abs(diameters - _FOOT) < 0.15)
    return is_in_step & (slope - foot > _MOST_SLOPE * (top - foot))


def _mean(maps: Image, weights: NDArray[Any]) -> NDArray[np.floating]:
    return (maps * weights).sum(_EACH) / weights.sum(_EACH).clip(1e-12)
