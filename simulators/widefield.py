"""The widefield light path: every cell is lit, and is blurred by its distance from the focus."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from simulators.specimen import Cells, Floats

_ELECTRONS_PER_MW_MS_UM2 = 20.0  # at the centre of a cell of brightness 1 that is not blurred
_FOCUSED_BLUR_UM = 0.25
_BLUR_PER_DEFOCUS = 0.25  # the growth of sigma with distance, for an aperture of about 0.6
_HAZE_SIGMA_UM = 5.0  # an image of a cell that is wider than this only adds to a steady haze
_FADING_SIGMA_UM = 4.5  # from here on its activity fades, so that it joins the haze with no jump
_REACH_SIGMAS = 4.0
_FAINTEST_ACTIVITY = 0.01  # ΔF/F


@dataclass(frozen=True)
class View:
    """The part of the specimen that falls on a sensor."""

    focus_um: float
    centre_um: tuple[float, float]  # (y, x)
    shape: tuple[int, int]  # rows and columns, which run along y and x
    pixel_um: float  # after binning, in the sample

    def axes_um(self) -> tuple[Floats, Floats]:
        """Where the rows lie along y, and the columns along x."""
        y_um, x_um = (
            centre_um + (np.arange(size) - (size - 1) / 2) * self.pixel_um
            for centre_um, size in zip(self.centre_um, self.shape, strict=True)
        )
        return y_um, x_um


@dataclass(frozen=True)
class _Spot:
    """The image of one cell of brightness 1, in the rows and columns that it reaches."""

    place: tuple[slice, slice]
    pixels: NDArray[np.float32]


class WidefieldImage:
    """One view of the cells, ready to be lit by their activity at any time.

    A cell of radius s at a distance d from the focus gives a Gaussian whose variance is
    σ² = s² + b² + (k d)², with b the blur in focus and k its growth. Its peak falls as s² / σ²,
    so defocus spreads its light and loses none.
    """

    def __init__(self, cells: Cells, view: View) -> None:
        self.view = view
        self._cells = cells
        z_um, y_um, x_um = cells.position_um.T
        rows, columns = view.shape
        centre_y_um, centre_x_um = view.centre_um
        self._rows = (y_um - centre_y_um) / view.pixel_um + (rows - 1) / 2
        self._columns = (x_um - centre_x_um) / view.pixel_um + (columns - 1) / 2
        defocus_um = _BLUR_PER_DEFOCUS * (z_um - view.focus_um)
        pixel_variance_um2 = view.pixel_um**2 / 12  # a pixel averages over its own width
        blur_um2 = _FOCUSED_BLUR_UM**2 + defocus_um**2 + pixel_variance_um2
        sigma_um = np.sqrt(cells.sigma_um**2 + blur_um2)
        self._sigma_px = sigma_um / view.pixel_um
        spread = (cells.sigma_um / sigma_um) ** 2
        self._peak = _ELECTRONS_PER_MW_MS_UM2 * view.pixel_um**2 * spread

        reach_px = _REACH_SIGMAS * self._sigma_px
        in_rows = (self._rows > -reach_px) & (self._rows < rows + reach_px)
        in_columns = (self._columns > -reach_px) & (self._columns < columns + reach_px)
        is_seen = in_rows & in_columns
        is_haze = sigma_um > _HAZE_SIGMA_UM
        self._distinct = np.flatnonzero(is_seen & ~is_haze)
        fading = [_FADING_SIGMA_UM, _HAZE_SIGMA_UM]
        self._activity_shown = np.interp(sigma_um[self._distinct], fading, [1, 0])
        self._spots = [self._spot(cell) for cell in self._distinct]
        self._resting = self._haze(np.flatnonzero(is_seen & is_haze))
        for cell, spot in zip(self._distinct, self._spots, strict=True):
            self._resting[spot.place] += np.float32(cells.resting[cell]) * spot.pixels

    def electrons(
        self, time_s: float, indicator_mw_ms: float, marker_mw_ms: float
    ) -> NDArray[np.float32]:
        """The mean of each pixel, given the doses of light that excite each of the two dyes.

        The indicator shows the cells' activity. The marker is in the same cells, and is steady.
        """
        image = self._resting * np.float32(indicator_mw_ms + marker_mw_ms)
        resting = self._cells.resting[self._distinct]
        activity = self._cells.brightness(time_s, self._distinct) - resting
        activity *= self._activity_shown
        for index in np.flatnonzero(activity > _FAINTEST_ACTIVITY * resting):
            spot = self._spots[index]
            image[spot.place] += np.float32(indicator_mw_ms * activity[index]) * spot.pixels
        return image

    def _spot(self, cell: np.intp) -> _Spot:
        rows, columns = self.view.shape
        sigma_px = self._sigma_px[cell]
        in_rows, along_y = _profile(self._rows[cell], sigma_px, rows)
        in_columns, along_x = _profile(self._columns[cell], sigma_px, columns)
        pixels = np.outer(self._peak[cell] * along_y, along_x).astype(np.float32)
        return _Spot((in_rows, in_columns), pixels)

    def _haze(self, chosen: NDArray[np.intp]) -> NDArray[np.float32]:
        """Sum many wide cells on a grid of two points to the narrowest sigma, and enlarge that."""
        rows, columns = self.view.shape
        if len(chosen) == 0:
            return np.zeros((rows, columns), np.float32)
        step_px = max(1.0, _HAZE_SIGMA_UM / 2 / self.view.pixel_um)
        sigma_px = self._sigma_px[chosen, None]
        along_y = _gaussian(_coarse_grid(rows, step_px) - self._rows[chosen, None], sigma_px)
        along_x = _gaussian(_coarse_grid(columns, step_px) - self._columns[chosen, None], sigma_px)
        peaks = self._peak[chosen] * self._cells.resting[chosen]
        # Not the @ operator, since BLAS would keep every core spinning.
        coarse = np.einsum("cy,cx->yx", along_y * peaks[:, None], along_x).astype(np.float32)
        wide = _enlarged(np.ascontiguousarray(coarse.T), columns, step_px)
        return _enlarged(np.ascontiguousarray(wide.T), rows, step_px).clip(0)


def _profile(centre_px: float, sigma_px: float, size: int) -> tuple[slice, Floats]:
    """The pixels that a Gaussian reaches along one axis, and its values there."""
    reach_px = _REACH_SIGMAS * sigma_px
    first = max(math.ceil(centre_px - reach_px), 0)
    end = min(math.floor(centre_px + reach_px) + 1, size)
    return slice(first, end), _gaussian(
        np.arange(first, end, dtype=np.float64) - centre_px, sigma_px
    )


def _coarse_grid(size: int, step_px: float) -> Floats:
    """Points along an axis, which go on beyond its ends so that the edges are like the middle."""
    return np.arange(-1, int((size - 1) / step_px) + 3, dtype=np.float64) * step_px


def _enlarged(coarse: NDArray[np.float32], size: int, step_px: float) -> NDArray[np.float32]:
    """Rows on the coarse grid, interpolated to pixels by a cubic through the nearest four."""
    place = np.arange(size) / step_px
    first = place.astype(np.intp)
    t = (place - first).astype(np.float32)[:, None]
    weights = (
        -t * (t - 1) * (t - 2) / 6,
        (t + 1) * (t - 1) * (t - 2) / 2,
        -(t + 1) * t * (t - 2) / 2,
        (t + 1) * t * (t - 1) / 6,
    )
    rows = np.zeros((size, coarse.shape[1]), np.float32)
    for offset, weight in enumerate(weights):
        rows += weight * coarse[first + offset]
    return rows


def _gaussian(distance_px: Floats, sigma_px: Floats | float) -> Floats:
    sigmas = distance_px / sigma_px
    # Cut off, since the denormal numbers far out would make the products very slow.
    return np.where(abs(sigmas) <= _REACH_SIGMAS, np.exp(-(sigmas**2) / 2), 0.0)
