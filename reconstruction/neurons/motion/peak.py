"""A frame's rough shift, from the peak of its correlation with a template."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid, dot, without_nan

_FARTHEST_SHARE = 0.2  # of each side
_LEAST_PEAK = 5.5  # standard deviations of the correlation, which noise does not reach
_NOISE_GRAIN = 14  # pixels of a pattern, over which its noise is alike
_HIGH_LIKENESS = 0.45
_NEAR_PX = 4
_LEAST_NEAR_PEAK = 3.0  # noise has few tries so near
_OVER_NEXT_PEAK = 1.4
_LEAST_PLACES = 7  # a few cells that light up can be matched with others
_PLACE_SHARE = 0.4  # of what the best place adds to the correlation
_PATCHES = 4  # along each side
_PATCH_REACH_CELLS = 1.2


class Peak(NamedTuple):
    shift: NDArray[np.float64]  # (y, x), in shrunken pixels
    likeness: float  # the correlation coefficient there
    is_clear: bool  # of the noise, and of every other peak


class PeakFinder:
    """Compares patterns with that of one template.

    A cell or two cannot make a peak that stands out in the whole search. With `trusts_near`,
    a lower one is clear too if it lies within a few pixels.
    """

    def __init__(self, grid: Grid, template: Image, trusts_near: bool = False) -> None:
        self._trusts_near = trusts_near
        self._grid = grid
        self._template = template
        self._padded = np.zeros([cv2.getOptimalDFTSize(side) for side in grid.shape], np.float32)
        self._spectrum = self._spectrum_of(template)
        # One more on each side than is searched, so that every peak has its neighbours.
        self._reach = np.array([int(_FARTHEST_SHARE * side) + 2 for side in grid.shape])
        rows, columns = (np.arange(-reach, reach + 1) for reach in self._reach)
        self._near = np.ravel_multi_index(np.ix_(rows, columns), self._padded.shape, mode="wrap")

    def __call__(self, pattern: Image) -> Peak:
        spectrum = cv2.mulSpectrums(self._spectrum_of(pattern), self._spectrum, 0, conjB=True)
        surface = np.asarray(cv2.idft(spectrum, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE))
        near = surface.take(self._near)
        _, height, _, (x, y) = cv2.minMaxLoc(near[1:-1, 1:-1])
        within = [
            vertex(*near[y : y + 3, x + 1].tolist()),
            vertex(*near[y + 1, x : x + 3].tolist()),
        ]
        shift = np.array([y + 1, x + 1]) - self._reach + within
        spread = (dot(surface, surface) / surface.size) ** 0.5
        most = (dot(pattern, pattern) * dot(self._template, self._template)) ** 0.5
        cv2.circle(near, (x + 1, y + 1), self._grid.cell, 0, cv2.FILLED)
        likeness = height / most if most else 0.0
        # In a small field the cells themselves make up the spread, so a high likeness counts too.
        by_chance = _LEAST_PEAK * (_NOISE_GRAIN / pattern.size) ** 0.5
        is_high = height > _LEAST_PEAK * spread or likeness > max(by_chance, _HIGH_LIKENESS)
        is_near = abs(shift).max() * self._grid.zoom <= _NEAR_PX
        if self._trusts_near and is_near:
            over_noise = likeness / max(1 - likeness**2, 1e-6) ** 0.5
            is_high |= over_noise > _LEAST_NEAR_PEAK * (_NOISE_GRAIN / pattern.size) ** 0.5
        # In a strip, a row of cells also matches itself one cell further on.
        over_next = 1.0 if self._grid.is_narrow and is_near else _OVER_NEXT_PEAK
        return Peak(shift, likeness, is_high and height > over_next * float(near.max()))

    def is_widespread(
        self, pattern: Image, shift: NDArray[np.float64], knots: Image | None = None
    ) -> bool:
        """Whether several places of the field agree on that displacement."""
        return self.places(pattern, shift, knots) >= _LEAST_PLACES

    def places(self, pattern: Image, shift: NDArray[np.float64], knots: Image | None = None) -> int:
        """How many places of the field agree on that displacement."""
        moved = without_nan(self._grid.moved_back(pattern, shift, knots))
        shares = self._grid.local_mean(moved * self._template)
        highest = cv2.dilate(shares, np.ones((2 * self._grid.cell + 1,) * 2, np.uint8))
        is_place = (shares == highest) & (shares > _PLACE_SHARE * shares.max())
        return int(np.count_nonzero(is_place))

    def rough_bend(self, pattern: Image, shift: NDArray[np.float64]) -> Image:
        """The knots that fit the peaks of patches, for a bend too large for small steps to find."""
        grid = self._grid
        reach = round(_PATCH_REACH_CELLS * grid.cell)
        padded = np.pad(without_nan(grid.moved_back(pattern, shift)), reach)
        rows, columns = (np.array_split(np.arange(side), _PATCHES) for side in grid.shape)
        on_knots, places, heights = [], [], []
        for y, x in product(rows, columns):
            patch = self._template[y[0] : y[-1] + 1, x[0] : x[-1] + 1]
            around = padded[y[0] : y[-1] + 1 + 2 * reach, x[0] : x[-1] + 1 + 2 * reach]
            _, height, _, (right, down) = cv2.minMaxLoc(
                cv2.matchTemplate(around, patch, cv2.TM_CCORR)
            )
            on_knots.append(
                np.outer(grid.down[y].mean(axis=0), grid.across[x].mean(axis=0)).ravel()
            )
            places.append((down - reach, right - reach))
            heights.append(max(height, 1e-20))
        to_knots = grid.bend_covariance @ np.transpose(on_knots)
        errors = 0.01 * (max(heights) / np.array(heights)) ** 2
        knots = to_knots @ np.linalg.solve(on_knots @ to_knots + np.diag(errors), places)
        return np.asarray(knots.T.reshape(2, *grid.knots), np.float32)

    def _spectrum_of(self, pattern: Image) -> Image:
        rows, columns = pattern.shape
        self._padded[:rows, :columns] = pattern
        return np.asarray(cv2.dft(self._padded))


def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three neighbours is highest."""
    curvature = 2 * peak - before - after
    return min(max(0.5 * (after - before) / curvature, -1), 1) if curvature > 0 else 0.0
