"""Which sources look and behave like a cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, band_pass
from reconstruction.neurons.sources.factors import Factors
from reconstruction.neurons.sources.fluctuations import signal_correlations
from reconstruction.neurons.sources.patches import REACH_DIAMETERS, Patches
from reconstruction.neurons.sources.seeds import DIAMETER_PER_SIGMA
from reconstruction.neurons.sources.unsteady import changes_of_lines, have_transients

_LEAST_AREA = 0.25  # of a typical cell's
_MOST_RIM = 0.15  # of its level, at the farthest that a footprint may reach
_MOST_DIP = 0.4  # of its level
_DIP_ERRORS = 1.3  # by chance
_LEAST_CHANGE = 0.25  # of the sharpest contrast near it: what is left of motion makes less
_FEW = 8  # cells, which could all be crests of the neuropil
_LEAST_REFUSED = 3
_MOST_SURE_DIP = 0.3
_LEAST_SURE_CHANGE = 0.7
_MOST_EVEN_ORIENTATION = 0.5
_MOST_OF_LINE = 0.65  # a cell in a shadow has some of the line's change too
_MOST_EVEN_OF_LINE = 0.3
_ONE_BODY = 0.6  # the correlation of its parts
_MOST_ORIENTATION = 0.6  # which is that of an ellipse twice as long as it is wide
_LEAST_LINES = 3  # that change together with it
_AROUND_DIAMETERS = 0.6
_IN_STEP = 0.5  # of its signal's variance
_FOOT = 1.6  # diameters from its centre
_MOST_SLOPE = 0.2
_EACH = (1, 2)  # the axes of one source's map


def are_like_cells(factors: Factors) -> NDArray[np.bool_]:
    """The others are specks, lines, crests of neuropil, edges that moved and unsteady light."""
    if not factors.footprints.nnz:
        return np.zeros(0, bool)
    patches = factors.patches()
    maps, errors = factors.maps(patches)
    noise = patches.of_image(factors.movie.noise)
    lit = patches.smoothed(maps * noise)  # in counts
    own = patches.of_footprints(factors.footprints) * noise
    level = _mean(lit, own).clip(1e-12)

    area_px2 = own.sum(_EACH) ** 2 / (own**2).sum(_EACH)
    is_large_enough = area_px2 > _LEAST_AREA * np.pi / 4 * factors.diameter_px**2

    rim = _mean(lit, abs(patches.distances - REACH_DIAMETERS) < 0.15)
    is_compact = rim < _MOST_RIM * level

    # What moves takes as much light from one place as it brings to another.
    dip = -lit.min(_EACH) / level
    only_adds = dip - _DIP_ERRORS * errors * noise.mean(_EACH) / level < _MOST_DIP

    contrast = band_pass(factors.movie.mean, factors.diameter_px / DIAMETER_PER_SIGMA / 2)
    tallest = np.sort(factors.rises, axis=1)[:, -2:].mean(axis=1)
    change = tallest * level / abs(patches.of_image(contrast)).max(_EACH).clip(1e-12)

    is_even = ~have_transients(factors.free)
    is_like = is_large_enough & is_compact & only_adds & (change > _LEAST_CHANGE)
    is_like &= _are_round(factors, patches, maps, is_even)
    doubtful = np.flatnonzero(is_like & (is_even | _are_most_refused(is_like)))
    most_of_line = np.where(is_even, _MOST_EVEN_OF_LINE, _MOST_OF_LINE)
    is_like[doubtful] = changes_of_lines(factors, doubtful) < most_of_line[doubtful]
    is_in_step = factors.shares_in_step > _IN_STEP
    is_like &= ~(is_in_step & _have_no_edge(factors, is_like))
    is_suspect = _are_most_refused(is_like) | (is_in_step & (is_like.sum() <= _FEW))
    is_sure = (dip < _MOST_SURE_DIP) & (change > _LEAST_SURE_CHANGE)
    return np.asarray(is_like & (is_sure | ~is_suspect))


def _are_most_refused(is_like: NDArray[np.bool_]) -> bool:
    """Where most of what lights up is no cell, the rest is likely to be none either."""
    return int((~is_like).sum()) >= max(int(is_like.sum()), _LEAST_REFUSED)


def _are_round(
    factors: Factors, patches: Patches, maps: Image, is_even: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """The others are pieces of dendrites, of the edges of vessels, and of stripes."""
    is_together = signal_correlations(factors.free, factors.free) > _ONE_BODY
    np.fill_diagonal(is_together, False)
    most_orientation = np.where(is_even, _MOST_EVEN_ORIENTATION, _MOST_ORIENTATION)
    is_round = _orientations(factors, patches, maps, is_together) < most_orientation
    # Where two vessels cross, a piece of their edges is round.
    lines = is_together @ (~is_round).astype(int)
    is_among_lines = lines >= np.maximum(_LEAST_LINES, is_together.sum(axis=1) / 2)
    return np.asarray(is_round & ~(is_even & is_among_lines))


def _orientations(
    factors: Factors, patches: Patches, maps: Image, is_together: NDArray[np.bool_]
) -> NDArray[np.floating]:
    """How far the edges of what lights up with each run one way: 0 for a disc, 1 for a line."""
    courses = factors.courses
    products = courses @ courses.T
    shares = products / np.diag(products).clip(1e-12)[:, None]
    shares *= is_together
    body = maps + patches.of_model(factors.footprints.T.tocsr(), shares)
    lit = patches.smoothed(body * patches.of_image(factors.movie.noise), times=1.5)
    down, across = np.gradient(lit, axis=_EACH)
    # Squaring doubles the angle, so the two sides of a line agree.
    edges = np.square(across + 1j * down)
    around = np.exp(-((patches.distances / _AROUND_DIAMETERS) ** 2) / 2)
    return abs(_mean(edges, around)) / _mean(abs(edges), around).clip(1e-30)


def _have_no_edge(factors: Factors, is_shaped: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether the light slopes on beyond each, as around a crest of the neuropil."""
    courses = factors.courses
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
    return slope - foot > _MOST_SLOPE * (top - foot)


def _mean(maps: Image, weights: NDArray[Any]) -> NDArray[np.floating]:
    return (maps * weights).sum(_EACH) / weights.sum(_EACH).clip(1e-12)
