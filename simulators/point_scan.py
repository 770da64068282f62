"""The ISM light path: the photon rate of each element at each point of a raster."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from reconstruction.ism.detectors import Detector, DetectorPose
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import element_psfs, psf_reach_nm
from simulators.specimen import Emitters

# Each emitter is imaged at the nearest of these distances from focus; farther ones are too dim.
_DEFOCUS_NM = (0, 150, 300, 450, 600, 750, 900, 1100, 1400, 1800)
_FARTHEST_NM = 2000
_COUNTS_PER_MW_US = 2.0  # over the array, from an emitter of brightness 1 under the beam's centre
_GRID_NM = 45.0  # finer scans are rendered about this coarse and interpolated, which is exact
TILE_PX = 256


@dataclass(frozen=True)
class PointScanOptics:
    optics: Optics
    detector: Detector
    pose: DetectorPose


@dataclass(frozen=True)
class _Kernels:
    zoom: int  # scan pixels per grid pixel
    margin: int  # grid pixels around a tile
    size: int
    transfer: NDArray[np.complex64]  # (defocus, channel, ky, kx)


def photon_rates(
    emitters: Emitters,
    path: PointScanOptics,
    corner_um: tuple[float, float, float],
    pixel_um: tuple[float, float],
    shape: tuple[int, int],
) -> NDArray[np.float32]:
    """Counts per mW and µs (y, x, channel) of a tile of up to TILE_PX a side.

    `corner_um` is the focus and the position of the first pixel, as (z, y, x).
    """
    kernels = _kernels(path, pixel_um)
    size, zoom = kernels.size, kernels.zoom
    offset_um = emitters.position_um - corner_um
    place = offset_um[:, 1:] / (np.array(pixel_um) * zoom) + kernels.margin
    defocus_nm = abs(offset_um[:, 0]) * 1e3
    near = ((place >= 0) & (place < size - 1)).all(axis=1) & (defocus_nm < _FARTHEST_NM)
    slab = np.searchsorted(np.convolve(_DEFOCUS_NM, [0.5, 0.5], "valid"), defocus_nm[near])
    cell, within = np.divmod(place[near], 1)
    density = np.zeros((len(_DEFOCUS_NM), size, size), np.float32)
    for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):
        share = np.where(corner, within, 1 - within).prod(axis=1)
        y, x = (cell + corner).astype(np.intp).T
        np.add.at(density, (slab, y, x), (share * emitters.brightness[near]).astype(np.float32))

    spectrum = np.zeros_like(kernels.transfer[0])
    for occupied in np.unique(slab):
        spectrum += kernels.transfer[occupied] * fft.rfft2(density[occupied])
    finer = np.zeros((len(spectrum), size * zoom, size * zoom // 2 + 1), np.complex64)
    half = size // 2
    finer[:, :half, : half + 1] = spectrum[:, :half]
    finer[:, half - size :, : half + 1] = spectrum[:, half:]
    first = 2 * kernels.margin * zoom  # the margin, and as much again for the kernel's centre
    rates = fft.irfft2(finer, s=(size * zoom,) * 2)[:, first:, first:][:, : shape[0], : shape[1]]
    return np.maximum(np.moveaxis(rates, 0, -1) * np.float32(zoom**2), 0, order="C")


@lru_cache(maxsize=2)
def _kernels(path: PointScanOptics, pixel_um: tuple[float, float]) -> _Kernels:
    zoom = max(1, int(_GRID_NM / (1e3 * max(pixel_um))))
    grid_nm = (pixel_um[0] * zoom * 1e3, pixel_um[1] * zoom * 1e3)
    margin = math.ceil(psf_reach_nm(path.optics, _DEFOCUS_NM[-1]) / min(grid_nm))
    size = fft.next_fast_len(math.ceil(TILE_PX / zoom) + 2 * margin + 2, real=True)
    model = (path.optics, path.detector, path.pose)
    psfs = element_psfs(*model, _DEFOCUS_NM, grid_nm, (margin, margin))
    # PSFs sum to 1 on any grid, so their peak is set by comparing with a fine, fixed one.
    peak_per_nm2 = element_psfs(*model, [0], (20, 20))[0].sum(axis=-1).max() / 20**2
    psfs *= _COUNTS_PER_MW_US / (peak_per_nm2 * grid_nm[0] * grid_nm[1])
    return _Kernels(zoom, margin, size, fft.rfft2(np.moveaxis(psfs, -1, 1), s=(size, size)))
