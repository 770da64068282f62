"""The ISM's PSFs at every defocus, as transfer functions for tiles of any size."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.interpolate import CubicSpline

from reconstruction.ism.detectors import Detector, DetectorPose
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import element_psfs, psf_reach_nm
from simulators.specimen import Floats

# PSFs are computed at these distances from focus, and a spline gives those in between.
_DEFOCUS_NM = (0, 125, 250, 400, 550, 725, 900, 1100, 1400, 1800)
_FARTHEST_NM = 2200  # the last PSF fades out towards here, where an emitter is too dim to matter
_COUNTS_PER_MW_US = 2.0  # over the array, from an emitter of brightness 1 under the beam's centre
_GRID_NM = 45.0  # finer scans are rendered about this coarse and interpolated, which is exact
_FINE_GRID_NM = 20
_FAINTEST_TRANSFER = 1e-5  # of the strongest; frequencies beyond it are not worth their time
_SMALLEST_TILE_PX = 16


@dataclass(frozen=True)
class PointScanOptics:
    """The objective and the detector array, as one laser line sees them."""

    optics: Optics
    detector: Detector
    pose: DetectorPose


@dataclass(frozen=True, eq=False)
class Psfs:
    """The PSFs of one light path, on the grid on which one size of pixel is rendered."""

    depths_nm: tuple[int, ...]
    zoom: int  # scan pixels per grid pixel
    margin: int  # grid pixels from a PSF's centre to its edge
    counts: NDArray[np.float32]  # (defocus, channel, y, x), per mW and µs

    def weights(self, defocus_nm: Floats) -> NDArray[np.float32]:
        """How much (emitter, defocus) of each PSF makes up the image of each emitter."""
        nearest_nm = np.rint(defocus_nm).clip(-_FARTHEST_NM, _FARTHEST_NM).astype(np.intp)
        return _weights_by_nm(self.depths_nm).take(nearest_nm + _FARTHEST_NM, axis=0)


@dataclass(frozen=True)
class Transfer:
    """The spectra of the PSFs on a grid that holds a tile and its margins."""

    grid_shape: tuple[int, int]
    ky: NDArray[np.intp]  # the signed frequencies that the optics pass; kx counts up from 0
    values: NDArray[np.complex64]  # (defocus, channel, ky, kx)


@lru_cache(maxsize=4)
def psfs_of(path: PointScanOptics, pixel_um: tuple[float, float]) -> Psfs:
    zoom = max(1, int(_GRID_NM / (1e3 * max(pixel_um))))
    y_nm, x_nm = (side_um * zoom * 1e3 for side_um in pixel_um)
    reach_nm = psf_reach_nm(path.optics, max(_DEFOCUS_NM))
    margin = math.ceil(reach_nm / min(y_nm, x_nm))
    model = (path.optics, path.detector, path.pose)
    depths_nm: tuple[int, ...] = _DEFOCUS_NM
    if path.optics.aberrations_rad:  # the two sides of the focus then differ
        depths_nm = _on_both_sides(_DEFOCUS_NM)
    psfs = element_psfs(*model, depths_nm, (y_nm, x_nm), (margin, margin))
    psfs /= psfs[depths_nm.index(0)].sum()
    # PSFs sum to 1 on any grid, so their peak is set by comparing with a fine, fixed one.
    (in_focus,) = element_psfs(*model, [0], (_FINE_GRID_NM, _FINE_GRID_NM))
    peak_per_nm2 = in_focus.sum(axis=-1).max() / _FINE_GRID_NM**2
    psfs *= _COUNTS_PER_MW_US / (peak_per_nm2 * y_nm * x_nm)
    return Psfs(depths_nm, zoom, margin, np.ascontiguousarray(np.moveaxis(psfs, -1, 1)))


def transfer_for(psfs: Psfs, shape: tuple[int, int]) -> Transfer:
    """For a tile of that many scan pixels. Tiles of about one size share it."""
    sides = (math.ceil(tile_side_px(side) / psfs.zoom) + 2 * psfs.margin + 2 for side in shape)
    rows, columns = (fft.next_fast_len(side, real=True) for side in sides)
    return _transfer(psfs, (rows, columns))


def tile_side_px(wanted_px: float) -> int:
    """The next power of two, so that few sizes have to be kept."""
    return 1 << math.ceil(math.log2(max(wanted_px, _SMALLEST_TILE_PX)))


@lru_cache(maxsize=8)  # the whole tiles and those at the edges, of two colours
def _transfer(psfs: Psfs, grid_shape: tuple[int, int]) -> Transfer:
    rows, _ = grid_shape
    ky = np.rint(fft.fftfreq(rows) * rows).astype(np.intp)
    in_focus = psfs.counts[psfs.depths_nm.index(0)]
    strength = abs(fft.rfft2(in_focus, s=grid_shape)).max(axis=0)
    passes = strength > _FAINTEST_TRANSFER * strength.max()
    ky = ky[passes.any(axis=1)]
    columns = np.flatnonzero(passes.any(axis=0)).max() + 1
    values = [spectra(plane, grid_shape, ky, columns) for plane in psfs.counts]
    return Transfer(grid_shape, ky, np.stack(values))


def spectra(
    images: NDArray[np.float32], grid_shape: tuple[int, int], ky: NDArray[np.intp], kx_count: int
) -> NDArray[np.complex64]:
    """Those frequencies of images (image, y, x) that are padded to the grid."""
    rows, columns = grid_shape
    along_x = fft.rfft(images, columns)[..., :kx_count]
    return fft.fft(along_x, rows, axis=1).take(ky, axis=1)


@cache
def _weights_by_nm(depths_nm: tuple[int, ...]) -> NDArray[np.float32]:
    """The spline's weights (defocus, PSF) at every nanometre from -_FARTHEST_NM on."""
    knots_nm = np.array(_on_both_sides(_DEFOCUS_NM))
    imaged_at_nm = knots_nm if min(depths_nm) < 0 else abs(knots_nm)
    is_psf_of_knot = np.equal.outer(imaged_at_nm, depths_nm)
    spline = CubicSpline(knots_nm, is_psf_of_knot.astype(float), bc_type="natural")
    last_nm = max(_DEFOCUS_NM)
    defocus_nm = np.arange(-_FARTHEST_NM, _FARTHEST_NM + 1)
    fading = np.interp(abs(defocus_nm), [last_nm, _FARTHEST_NM], [1, 0])
    return (spline(defocus_nm.clip(-last_nm, last_nm)) * fading[:, None]).astype(np.float32)


def _on_both_sides(depths_nm: tuple[int, ...]) -> tuple[int, ...]:
    return (*(-depth_nm for depth_nm in depths_nm[:0:-1]), *depths_nm)
