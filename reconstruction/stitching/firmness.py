"""Which tiles are known to be in step with their neighbours.

A seam's covariance is D N⁻¹ Dᵀ, where N is the precision of all places and D takes the difference
of two. So it counts every path of matches between two tiles, and is large where there is none.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from reconstruction.stitching.layout import Floats, Pair
from reconstruction.stitching.links import Link

FIRM_PX = 0.2  # a seam's standard error in its worst direction, so it seldom exceeds half a pixel
_SEAMS_AT_ONCE = 128


def firm_tiles(
    normal: sparse.csc_array, links: Sequence[Link], misfits_sigmas: Floats, pairs: Sequence[Pair]
) -> NDArray[np.bool_]:
    """Tiles of which each has a firm seam, and between which there is no loose one."""
    count = normal.shape[0] // 2
    seams = np.array(sorted({*pairs, *(link.pair for link in links)}))
    is_firm = np.zeros(count, bool)
    is_firm[np.array([link.pair for link in links])] = True
    seams = seams[is_firm[seams].all(axis=1)]
    excess = _excess(links, misfits_sigmas, count)[seams].max(axis=1)
    errors_px = excess * _seam_errors_px(normal, seams)
    tight, loose = seams[errors_px <= FIRM_PX], seams[errors_px > FIRM_PX]

    def counted(some: NDArray[np.int_]) -> NDArray[np.intp]:
        """How many of those seams each tile has with others that are still firm."""
        return np.bincount(some[is_firm[some].all(axis=1)].ravel(), minlength=count)

    is_firm &= counted(tight) > 0
    while (loose_counts := counted(loose)).any():
        # The tile with the most loose seams goes, and of several the one that is held least.
        is_firm[np.lexsort((counted(tight), -loose_counts))[0]] = False
    return counted(tight) > 0


def differences_of(pairs: Sequence[Pair] | NDArray[np.int_], count: int) -> sparse.csr_array:
    """From y and x of each of so many tiles, to y and x of each pair's offset."""
    tiles = sparse.eye_array(count, format="csr")
    firsts, seconds = np.transpose(pairs)
    return sparse.csr_array(sparse.kron(tiles[seconds] - tiles[firsts], np.eye(2), format="csr"))


def _seam_errors_px(normal: sparse.csc_array, seams: NDArray[np.int_]) -> Floats:
    solve = splu(normal).solve
    errors_px = []
    for first in range(0, len(seams), _SEAMS_AT_ONCE):
        some = seams[first : first + _SEAMS_AT_ONCE]
        differences = differences_of(some, normal.shape[0] // 2)
        covariances = differences @ solve(differences.T.toarray())
        own = np.einsum("sisj->sij", covariances.reshape(len(some), 2, len(some), 2))
        errors_px.append(np.sqrt(np.linalg.eigvalsh(own).max(axis=1)))
    return np.concatenate(errors_px)


def _excess(links: Sequence[Link], misfits_sigmas: Floats, count: int) -> Floats:
    """How many times further than their noise explains each tile's links disagree, at least 1.

    That is so where the specimen has changed between two tiles.
    """
    tiles = np.ravel([link.pair for link in links])
    squares = np.bincount(tiles, misfits_sigmas.repeat(2) ** 2, minlength=count)
    # In a grid the fit takes up half of a link's two degrees of freedom.
    expected = np.bincount(tiles, minlength=count).clip(1)
    return np.asarray(np.sqrt(squares / expected).clip(1))
