"""The size of a movie's cells, from what lights up together with its liveliest spots."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image, blur, robust_sigma
from reconstruction.neurons.sources.fluctuations import Courses, Fluctuations
from reconstruction.neurons.sources.seeds import Sites, evidence_of, transient_heights

USUAL_DIAMETER_PX = 8.0
_LEAST_SHRUNKEN_DIAMETER_PX = 6.5
_SPOT_DIAMETERS_PX = (6.0, 12.0, 24.0)
_SPOTS_OF_A_SIZE = 24
_LEAST_EVIDENCE = 30.0
_SURROUND_SITES = 5
_SMOOTHING_DIAMETERS = 0.1
_EDGE = 0.3  # of a cell's peak
# The neuropil lights up everywhere at once, and unevenly.
_LEAST_CONTRAST = 8.0  # of a cell's peak over the scatter of the rest
_MOST_PEDESTAL = 0.04  # of its peak
_MOST_DIP = 0.5  # of its peak: an edge that moves darkens as much as it brightens
_MOST_SURROUND = 0.12  # of its peak
_MOST_ELONGATION = 1.25  # a larger area than that is of cells that touch and fire together
_LINE_ELONGATION = 1.8  # and a still larger one is of a dendrite, a vessel or a shadow
_FEW_CELLS = 3
_LARGE_PX = 16.0
_LEAST_PLATEAU = 0.72  # a body's median over its top, which is 0.58 for a Gaussian


class Size(NamedTuple):
    """Of one cell."""

    diameter_px: float
    has_edge: bool


def typical_diameter_px(sizes: Sequence[Size]) -> float:
    """With no cell, it is the usual one. A few large, soft spots are crests of the neuropil."""
    if len(sizes) <= _FEW_CELLS:
        sizes = [size for size in sizes if size.has_edge or size.diameter_px < _LARGE_PX]
    return float(np.median([size.diameter_px for size in sizes] or USUAL_DIAMETER_PX))


def zoom_for(diameter_px: float) -> int:
    """By how much a movie of such cells can be shrunk without losing their shapes."""
    return max(1, int(diameter_px / _LEAST_SHRUNKEN_DIAMETER_PX))


def cell_sizes(movie: Image) -> list[Size]:
    """Of the cells that stand out most in `movie` (y, x, bin), which it changes."""
    fluctuations = Fluctuations(movie)
    spots = [spot for size_px in _SPOT_DIAMETERS_PX for spot in _spots(fluctuations, size_px)]
    is_taken = np.zeros(fluctuations.shape, bool)
    sizes = []
    for size_px, place_px, lit in spots:
        if is_taken[*place_px]:
            continue
        smooth = blur(lit, _SMOOTHING_DIAMETERS * size_px)
        body = _body(smooth, place_px, size_px)
        if body is not None and not is_taken[body].any():
            is_taken |= body
            sizes.append(Size(_diameter_px(body), _has_edge(smooth, body)))
    return sizes


def _has_edge(lit: Image, body: NDArray[np.bool_]) -> bool:
    """Whether its rim is steeper than a bell's."""
    inside = lit[body] - np.median(lit)
    return bool(np.median(inside) > _LEAST_PLATEAU * np.quantile(inside, 0.95))


def _spots(movie: Fluctuations, size_px: float) -> Iterator[tuple[float, NDArray[np.intp], Image]]:
    """That size, the place of each lively spot, and the counts that rise with its transients."""
    sites = Sites(movie.shape, size_px)
    seen = sites.seen(movie.values).reshape(*sites.shape, -1)
    seen -= ndimage.uniform_filter(seen, _SURROUND_SITES, axes=(0, 1))
    courses: Courses = seen.reshape(-1, seen.shape[-1])
    noise = sites.noise(courses)
    evidence = evidence_of(transient_heights(courses), noise[:, None], np.zeros_like(courses))
    best = sites.new_peaks(evidence, _LEAST_EVIDENCE)
    best = best[np.argsort(-evidence[best])[:_SPOTS_OF_A_SIZE]]
    events = (courses[best] - noise[best, None]).clip(0)
    for place_px, lit in zip(sites.places_px(best), events @ movie.values.T, strict=True):
        yield size_px, place_px, lit.reshape(movie.shape) * movie.noise


def _body(lit: Image, place_px: NDArray[np.intp], size_px: float) -> NDArray[np.bool_] | None:
    """The pixels of the cell at that place, or None if what lights up there is no cell."""
    pedestal = np.median(lit)
    lit = lit - pedestal
    near_px = round(size_px / 3)
    near = tuple(slice(max(at - near_px, 0), at + near_px + 1) for at in place_px)
    peak = lit[near].max()
    if peak <= max(_LEAST_CONTRAST * robust_sigma(lit), pedestal / _MOST_PEDESTAL):
        return None
    pieces, _ = ndimage.label(lit > _EDGE * peak)
    body = ndimage.binary_fill_holes(pieces == pieces[near].flat[lit[near].argmax()])
    if _round_diameter_px(body) > _LINE_ELONGATION * _inscribed_px(body):
        return None
    radii = _distances_px(~body) / (_diameter_px(body) / 2)
    surround = lit[(radii > 0.7) & (radii < 1.7)]
    if not surround.size or np.median(surround) > _MOST_SURROUND * peak:
        return None
    return body if lit[radii < 1.7].min() > -_MOST_DIP * peak else None


def _diameter_px(body: NDArray[np.bool_]) -> float:
    return min(_round_diameter_px(body), _MOST_ELONGATION * _inscribed_px(body))


def _round_diameter_px(body: NDArray[np.bool_]) -> float:
    """Of a disc with its area."""
    return float(np.sqrt(4 / np.pi * body.sum()))


def _inscribed_px(body: NDArray[np.bool_]) -> float:
    """The diameter of the largest disc that fits into it."""
    return float(2 * _distances_px(np.pad(body, 1)).max())


def _distances_px(region: NDArray[np.bool_]) -> Image:
    """From each pixel to the nearest one outside the region."""
    return np.asarray(cv2.distanceTransform(region.astype(np.uint8), cv2.DIST_L2, 5))
