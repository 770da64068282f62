"""Which sources are one and the same, and which are nothing."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import Courses, noise_of, signal_correlations
from reconstruction.neurons.sources.patches import Footprints
from reconstruction.neurons.sources.seeds import (
    doubt_of,
    evidence_of,
    transient_heights,
)

_SAME_SHAPE = 0.8  # the cosine of two footprints
_SAME_COURSE = 0.8
_SAME_PLACE_DIAMETERS = 0.7
_SAME_CENTRE_DIAMETERS = 0.2  # such as the rim and the middle of a slow, bright cell
_UNSTEADY_ERROR = 0.25  # of the light that follows the focus or a flicker


def merged(factors: Factors) -> Footprints:
    """The footprints, with any two that are parts of one cell joined."""
    footprints = factors.footprints
    centres_px = factors.centres_px
    apart_px = np.linalg.norm(centres_px[:, None] - centres_px, axis=-1)
    cosines = (footprints @ footprints.T).toarray()
    alike = signal_correlations(factors.free, factors.free)
    is_near = apart_px < _SAME_PLACE_DIAMETERS * factors.diameter_px
    is_same = (cosines > _SAME_SHAPE) | (is_near & (alike > _SAME_COURSE))
    is_same |= apart_px < _SAME_CENTRE_DIAMETERS * factors.diameter_px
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


def own_evidence(
    factors: Factors, unrest: Courses, unsteady: Courses | None = None
) -> NDArray[np.float32]:
    """Of each source's transients, beyond what noise, the neuropil and other cells could make.

    It is seen through its blurred footprint, since a sharp one has been fitted to the noise too.
    What follows the courses of `unsteady` imaging is not its own either.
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
    doubt = doubt_of(*map(transient_heights, removed))
    if unsteady is not None and len(unsteady):
        followed = (own @ unsteady.T) @ unsteady
        own -= followed
        error = (_UNSTEADY_ERROR * transient_heights(followed)) ** 2
        doubt += error + error.mean(axis=1, keepdims=True)
    noise = noise_of(own).clip(0.8 * factors.usual_noise, 1.2 * factors.usual_noise)
    rises = factors.movie.rises(own, noise)
    return evidence_of(transient_heights(rises), noise[:, None] * unrest, doubt)
