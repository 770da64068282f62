"""The ISM light path: the photon rate of each element at each point of a raster."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft, sparse

from simulators.bleaching import DoseMap
from simulators.scan_kernels import (
    PointScanOptics,
    Psfs,
    Transfer,
    psfs_of,
    spectra,
    transfer_for,
)
from simulators.specimen import Emitters, Floats

__all__ = ["TILE_PX", "PointScanOptics", "photon_rates", "steady_photon_rates"]

TILE_PX = 256


def photon_rates(
    emitters: Emitters,
    path: PointScanOptics,
    corner_um: tuple[float, float, float],
    pixel_um: tuple[float, float],
    shape: tuple[int, int],
    doses: DoseMap | None = None,
) -> NDArray[np.float32]:
    """Counts per mW and µs (y, x, channel) of a tile of up to TILE_PX a side.

    `corner_um` is the focus and the position of the first pixel, as (z, y, x).
    """
    psfs = psfs_of(path, pixel_um)
    transfer = transfer_for(psfs, shape)
    focus_um, *first_pixel_um = corner_um
    grid_um = np.array(pixel_um) * psfs.zoom
    lowest_um = np.array(first_pixel_um) - psfs.margin * grid_um
    offset_px = np.zeros(2)
    if psfs.zoom > 1:  # the grid stays with the specimen, so that all tiles interpolate alike
        offset_px = (lowest_um / grid_um) % 1
        lowest_um -= offset_px * grid_um
    highest_um = lowest_um + (np.array(transfer.grid_shape) - 1) * grid_um
    near = emitters.within(lowest_um, highest_um)
    weights = psfs.weights(1e3 * (near.position_um[:, 0] - focus_um))
    weights *= near.brightness.astype(np.float32)[:, None]
    if doses:
        weights *= doses.left_at(near.position_um).astype(np.float32)[:, None]
    places = (near.position_um[:, 1:] - lowest_um) / grid_um
    density = _density(places, weights, transfer.grid_shape)

    *_, kx_count = transfer.values.shape
    by_defocus = spectra(density, transfer.grid_shape, transfer.ky, kx_count)
    spectrum = np.zeros_like(transfer.values[0])
    for of_psfs, of_emitters in zip(transfer.values, by_defocus, strict=True):
        spectrum += of_psfs * of_emitters
    if offset_px.any():
        spectrum *= _shifting_phases(transfer, offset_px)
    rates = _tile_of(spectrum, psfs, transfer, shape)
    return np.maximum(np.moveaxis(rates, 0, -1), 0, order="C")


# A time series, or a scan that is started again, shows the same tiles. Callers share these arrays.
steady_photon_rates = lru_cache(maxsize=16)(photon_rates)


def _density(
    places: Floats, weights: NDArray[np.float32], grid_shape: tuple[int, int]
) -> NDArray[np.float32]:
    """The emitters' weights (emitter, defocus) on the grid, as (defocus, y, x).

    Each emitter is shared among the four grid points around it. That is the same as interpolating
    the PSFs linearly, so the image follows a shift of any size.
    """
    rows, columns = grid_shape
    y, x = places.T
    top = y.astype(np.int32).clip(0, rows - 2)
    left = x.astype(np.int32).clip(0, columns - 2)
    down = (y - top).astype(np.float32)
    right = (x - left).astype(np.float32)
    shares = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
    first = top * columns + left
    points = [first, first + 1, first + columns, first + columns + 1]
    starts = np.arange(len(places) + 1, dtype=np.int32) * len(points)
    sharing = sparse.csc_array(
        (np.column_stack(shares).ravel(), np.column_stack(points).ravel(), starts),
        shape=(rows * columns, len(places)),
    )
    return np.ascontiguousarray((sharing @ weights).T).reshape(-1, rows, columns)


def _shifting_phases(transfer: Transfer, offset_px: Floats) -> NDArray[np.complex64]:
    """The factors (ky, kx) that make an image start that far (y, x) along the grid."""
    *_, kx_count = transfer.values.shape
    y_turns, x_turns = offset_px / transfer.grid_shape
    turns = transfer.ky[:, None] * y_turns + np.arange(kx_count) * x_turns
    return np.exp(2j * np.pi * turns).astype(np.complex64)


def _tile_of(
    spectrum: NDArray[np.complex64], psfs: Psfs, transfer: Transfer, shape: tuple[int, int]
) -> NDArray[np.float32]:
    """The images (channel, y, x) of these spectra, in scan pixels and without the margins."""
    height, width = shape
    rows, columns = (side * psfs.zoom for side in transfer.grid_shape)
    first = 2 * psfs.margin * psfs.zoom  # the margin, and as much for the PSF's centre
    channels, _, kx_count = spectrum.shape
    padded = np.zeros((channels, rows, kx_count), np.complex64)
    padded[:, transfer.ky] = spectrum
    lines = fft.ifft(padded, axis=1, overwrite_x=True)[:, first : first + height]
    return fft.irfft(lines, columns)[..., first : first + width] * np.float32(psfs.zoom**2)
