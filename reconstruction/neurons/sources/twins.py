"""Cells that are seen in more than one plane."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from reconstruction.neurons.sources.fluctuations import Courses, noise_of, signal_correlations
from reconstruction.neurons.sources.patches import Places

_SAME_PLACE_DIAMETERS = 0.5
_SAME_COURSE = 0.75


def are_twins(
    centres_px: Places,
    ranks: NDArray[np.integer],
    diameter_px: float,
    courses_of: Callable[[int, int], Courses],
) -> NDArray[np.bool_]:
    """Whether each is the noisier view of a cell that the next plane, by its rank, shows too.

    `courses_of` gives two cells' courses (2, bin) in the same bins.
    """
    is_twin = np.zeros(len(ranks), bool)
    near = KDTree(centres_px).query_pairs(_SAME_PLACE_DIAMETERS * diameter_px)
    for pair in near:
        if np.ptp(ranks[list(pair)]) != 1:
            continue
        courses = courses_of(*pair)
        courses -= courses.mean(axis=1, keepdims=True)
        if signal_correlations(courses, courses)[0, 1] > _SAME_COURSE:
            is_twin[pair[np.argmin(courses.std(axis=1) / noise_of(courses))]] = True
    return is_twin
