"""Smooth bases: of the neuropil across a field, and of slow drift in time."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.interpolate import BSpline

_DEGREE = 2
_LEVEL_BINS = 1000
_MOST_LEVEL_SPANS = 100
_NEUROPIL_DIAMETERS = 2.5  # from knot to knot, so that no spline can pass for a cell


def splines_along(length: int, spacing: float) -> sparse.csr_array:
    """Quadratic B-splines (sample, spline) that sum to 1, with knots at most so far apart."""
    spans = math.ceil(length / spacing)
    knots = np.arange(-_DEGREE, spans + _DEGREE + 1) * (length / spans)
    places = np.arange(length) + 0.5
    return BSpline.design_matrix(places, knots, _DEGREE).astype(np.float32)


def neuropil_splines(
    shape: tuple[int, ...], diameter_px: float, pixels: NDArray[np.intp]
) -> sparse.csr_array:
    """The smooth patterns (pixel, spline) that make up the neuropil, at those flat pixels."""
    spacing_px = _NEUROPIL_DIAMETERS * diameter_px
    y, x = np.unravel_index(pixels, shape)
    down, across = (splines_along(side, spacing_px) for side in shape)
    width = _DEGREE + 1
    values = down.data.reshape(-1, width, 1)[y] * across.data.reshape(-1, 1, width)[x]
    rows = down.indices.reshape(-1, width, 1)[y]
    columns = across.indices.reshape(-1, 1, width)[x]
    splines = rows * across.shape[1] + columns
    starts = np.arange(0, values.size + 1, width**2, dtype=np.int32)
    size = (len(pixels), down.shape[1] * across.shape[1])
    return sparse.csr_array((values.ravel(), splines.ravel(), starts), size)


def neuropil_grid(shape: tuple[int, ...], diameter_px: float) -> list[int]:
    """How many splines lie along each axis."""
    return [math.ceil(side / (_NEUROPIL_DIAMETERS * diameter_px)) + _DEGREE for side in shape]


def neuropil_bending(shape: tuple[int, ...], diameter_px: float) -> sparse.csr_array:
    """A cost (spline, spline) that makes a bend as dear as missing a square diameter by as much."""
    counts = neuropil_grid(shape, diameter_px)
    down, across = (np.diff(np.eye(count), n=2, axis=0) for count in counts)
    rows, columns = map(sparse.eye_array, counts)
    bends = sparse.vstack([sparse.kron(down, columns), sparse.kron(rows, across)], "csr")
    return diameter_px**2 * (bends.T @ bends)


def scaled_rows(matrix: sparse.csr_array, factors: NDArray[np.floating]) -> sparse.csr_array:
    scaled = matrix.copy()
    scaled.data *= np.repeat(factors, np.diff(matrix.indptr))
    return scaled


def drift_basis(bins: int, spacing_bins: float) -> NDArray[np.float32]:
    """Orthonormal slow courses (bin, course). A short movie has only a level and a slope."""
    if bins < spacing_bins:
        courses = np.vander(np.linspace(-1, 1, bins), 2)
    else:
        courses = splines_along(bins, spacing_bins).toarray()
    return np.linalg.qr(courses).Q.astype(np.float32)


class SlowLevel:
    """Gives the level of a trace that changes over more than so many frames, from its good ones."""

    def __init__(self, is_good: NDArray[np.bool_], slow_frames: float) -> None:
        frames = len(is_good)
        self._is_good = is_good
        self._starts = np.unique(np.linspace(0, frames, _LEVEL_BINS, endpoint=False).astype(int))
        self._middles = self._starts + (np.diff(self._starts, append=frames) - 1) / 2
        counts = np.add.reduceat(is_good, self._starts, dtype=float)
        spacing_bins = len(counts) * max(slow_frames / frames, 1 / _MOST_LEVEL_SPANS)
        self._basis = drift_basis(len(counts), spacing_bins).astype(float)
        self._good_frames = max(counts.sum(), 1)
        self._counts = counts
        gram = self._basis.T @ (counts[:, None] * self._basis)
        # Where no frame is good, the level is drawn to the mean.
        self._fitting = np.linalg.inv(gram + 1e-3 * np.eye(len(gram))) @ self._basis.T

    def __call__(self, trace: NDArray[np.floating]) -> NDArray[np.float32]:
        sums = np.add.reduceat(np.where(self._is_good, trace, 0), self._starts, dtype=float)
        mean = sums.sum() / self._good_frames
        level = mean + self._basis @ (self._fitting @ (sums - mean * self._counts))
        return np.interp(np.arange(len(trace)), self._middles, level).astype(np.float32)
