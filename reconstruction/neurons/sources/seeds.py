"""Where a movie has more transients of a cell's size than its noise can make."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from reconstruction.filters import Image, blur
from reconstruction.neurons.sources.fluctuations import Courses, noise_of

DIAMETER_PER_SIGMA = 3.6  # of the Gaussian that is most like a cell
_TRANSIENT = np.float32(0.7) ** np.arange(6, dtype=np.float32)  # from bin to bin
_EVENT_LEVEL = 3.0  # times the noise
_CHANCE_EVIDENCE_PER_BIN = 0.002
_SEEDS_APART_DIAMETERS = 0.45
_MOST_NOISE = 1.2  # times the usual
_MOST_UNREST_SITES = 1000
_MODEL_ERRORS = (0.1, 0.2, 0.03)  # shares of the light of cells, of waves and of shared courses


def transient_heights(courses: Courses) -> Courses:
    """How much of a transient begins in each bin. White noise keeps its size."""
    kernel = _TRANSIENT / np.linalg.norm(_TRANSIENT)
    if not courses.size:
        return courses
    return np.asarray(
        cv2.filter2D(courses, -1, kernel[None], anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
    )


def doubt_of(cells: Courses, waves: Courses, shared: Courses) -> Courses:
    """How wrong the light may be that the model takes out. It changes its arguments."""
    for light, share in zip((cells, waves, shared), _MODEL_ERRORS, strict=True):
        light *= share
        light *= light
    cells += waves
    cells += shared
    return cells


def evidence_of(heights: Courses, noise: Courses, doubt: Courses) -> NDArray[np.float32]:
    """Of the transients of those heights in each course, less what chance adds up to."""
    excess = doubt + noise * noise
    np.divide(heights, np.sqrt(excess, out=excess), out=excess)
    excess -= _EVENT_LEVEL
    np.maximum(excess, 0, out=excess)
    return np.einsum("ij,ij->i", excess, excess) - _CHANCE_EVIDENCE_PER_BIN * heights.shape[1]


def unrest_of(left: Courses, noise: NDArray[np.float32]) -> Courses:
    """How many times their noise the sites scatter in each bin, once the model is taken out."""
    stride = len(left) // _MOST_UNREST_SITES + 1
    heights = np.sort(abs(left[::stride] / noise[::stride, None]), axis=0)
    return np.maximum(heights[round(0.8 * (len(heights) - 1))] / 1.28, 1)


class Sites:
    """A grid of places, each of which sees a movie through a Gaussian of a cell's size."""

    def __init__(self, shape: tuple[int, int], diameter_px: float) -> None:
        sigma_px = diameter_px / DIAMETER_PER_SIGMA
        self._stride_px = math.ceil(sigma_px - 0.1)
        down, across = (_gaussians(side, sigma_px, self._stride_px) for side in shape)
        self._seeing = _Separable(*(w / np.linalg.norm(w, axis=1)[:, None] for w in (down, across)))
        self.shape = (len(down), len(across))
        self._reach = max(1, round(_SEEDS_APART_DIAMETERS * diameter_px / self._stride_px))
        self._tried = np.zeros(self.shape, bool)

    def seen(self, by_pixel: Courses | sparse.csr_array) -> Courses:
        """From (pixel, anything) to (site, anything)."""
        return self._seeing(by_pixel)

    def noise(self, seen: Courses) -> NDArray[np.float32]:
        """Of each site. Neighbours are pooled, since a short movie tells each one's poorly."""
        own = noise_of(seen).reshape(self.shape)
        pooled = np.maximum(blur(own, 2), 0.8 * own)
        # Every pixel has the same noise by now, so a site with far more has a busy cell.
        return np.minimum(pooled, _MOST_NOISE * np.median(pooled)).ravel()

    def new_peaks(self, by_site: NDArray[np.float32], least: float) -> NDArray[np.intp]:
        """The sites of those that are so high. No site is given twice."""
        values = np.where(self._tried, 0, by_site.reshape(self.shape))
        around = np.ones((2 * self._reach + 1,) * 2, np.uint8)
        is_peak = (values > least) & (values == cv2.dilate(values, around))
        self._tried |= is_peak
        return np.flatnonzero(is_peak)

    def places_px(self, sites: NDArray[np.intp]) -> NDArray[np.intp]:
        """As (site, [y, x])."""
        return np.column_stack(np.unravel_index(sites, self.shape)) * self._stride_px


class _Separable:
    """A filter on flattened images (pixel, anything), from its weights (new, old) on each axis."""

    def __init__(self, down: Image, across: Image) -> None:
        self._down = sparse.kron(down, sparse.eye_array(across.shape[1], dtype="f4"), "csr")
        self._across = sparse.kron(sparse.eye_array(len(down), dtype="f4"), across, "csr")

    def __call__(self, by_pixel: Courses | sparse.csr_array) -> Courses:
        return self._across @ (self._down @ by_pixel)


def _gaussians(length: int, sigma_px: float, stride_px: int) -> Image:
    """A Gaussian (site, pixel) on every so many pixels of a line."""
    distances = (np.arange(0, length, stride_px)[:, None] - np.arange(length)) / sigma_px
    return (np.exp(-(distances**2) / 2) * (abs(distances) < 2.3)).astype(np.float32)
