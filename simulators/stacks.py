"""Dense z-stacks of varied specimens, for training and judging the networks. Units are voxels."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, spatial

Volume = NDArray[np.float32]
Shape = tuple[int, ...]
Size = NDArray[np.float64]  # (z, y, x)
_MARGIN = 4  # the PSF wraps around within it


def dense_stack(seed: int, shape: Shape = (41, 96, 96)) -> tuple[Volume, Volume]:
    """Camera counts (z, y, x), and their mean. Specimen, optics and noise all vary with `seed`."""
    rng = np.random.default_rng([seed, 3])
    grid = tuple(fft.next_fast_len(side + 2 * _MARGIN, real=True) for side in shape)
    across = _log_uniform(rng, 2, 14)
    size = np.array([np.clip(across / _log_uniform(rng, 0.5, 2.5), 1.5, 18), across, across])
    kinds = list(_SHARES)
    dye = kinds[rng.choice(len(kinds), p=list(_SHARES.values()))](rng, grid, size)
    if rng.random() < 0.25:
        dye += rng.uniform(0.1, 0.7) * kinds[rng.integers(len(kinds))](rng, grid, size / 1.5)
    if rng.random() < 0.4:  # an organ with a surface, in clear medium
        body = _smooth_noise(rng, grid, size * rng.uniform(5, 14))
        inside = np.clip((body - rng.uniform(-1, 0.3)) * rng.uniform(2, 8), 0, 1)
        dye = (dye + rng.uniform(0, 0.3)) * inside
    dye *= np.exp(rng.uniform(0, 0.4) * _smooth_noise(rng, grid, size * 8))
    light = _imaged(rng, dye, size)[tuple(slice(_MARGIN, _MARGIN + side) for side in shape)]
    light /= max(float(np.quantile(light[::2, ::2, ::2], 0.999)), 1e-6)
    photons = _log_uniform(rng, 40, 5000) * (light.clip(0) + _log_uniform(rng, 0.003, 0.3))
    noise = rng.standard_normal(shape, np.float32) * np.sqrt(photons + rng.uniform(1, 9))
    if rng.random() < 0.25:  # stacks are often binned or resampled before they are used
        noise = ndimage.gaussian_filter(noise, (rng.uniform(0, 1.5), 0.55, 0.55))
    return (100 + photons + noise).astype(np.float32), (100 + photons).astype(np.float32)


def resampled(stack: Volume, seed: int) -> Volume:
    """As if taken at a coarser z step and then put on an even grid, as shared stacks often are."""
    rng = np.random.default_rng([seed, 7])
    slices, step = np.arange(len(stack)), int(rng.integers(2, 5))
    taken = slices[rng.integers(step) :: step]
    shares = np.array([np.interp(slices, taken, own) for own in np.eye(len(taken))], np.float32)
    across = rng.uniform(0.4, 0.7)
    return ndimage.gaussian_filter(np.tensordot(shares.T, stack[taken], 1), (0, across, across))


def _bodies(
    rng: np.random.Generator, grid: Shape, size: Size, profile: Callable[[Volume], Volume]
) -> Volume:
    """Ellipsoids that do not overlap, each with that profile of its squared radius."""
    extent = np.array(grid) / size + 2
    count = int(min(extent.prod() * _log_uniform(rng, 0.012, 0.5), 4000)) + 3
    centres = rng.uniform(0, extent, (count, 3))
    crowded = spatial.cKDTree(centres).query_pairs(rng.uniform(1.7, 2.3), output_type="ndarray")
    kept = np.ones(count, bool)
    for first, second in sorted(crowded.tolist()):
        kept[second] &= not kept[first]
    dye = np.zeros(grid, np.float32)
    variety, unevenness, oblong = rng.uniform(0, 0.25), rng.uniform(0, 0.4), rng.uniform(0, 0.2)
    for centre in (centres[kept] - 1) * size:
        radii = size * np.exp(variety * rng.normal())
        first, stop = np.clip([centre - 2 * radii, centre + 2 * radii + 1], 0, grid).astype(int)
        box = tuple(map(slice, first, stop))
        z, y, x = (
            ((axis - middle) / radius).astype(np.float32)
            for axis, middle, radius in zip(np.ogrid[box], centre, radii, strict=True)
        )
        a, b, c, d = (oblong * rng.normal(size=4)).tolist()
        squared = (z + a * x) ** 2 + ((1 + d) * y + b * z) ** 2 + (x + c * y) ** 2
        dye[box] += np.exp(unevenness * rng.normal()) * profile(squared)
    return dye


def _nuclei(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    edge = _log_uniform(rng, 0.1, 0.8)
    dye = _bodies(rng, grid, size, lambda r2: np.clip((1 - np.sqrt(r2)) / edge + 0.5, 0, 1))
    grain = _smooth_noise(rng, grid, size / rng.uniform(1, 3))
    return dye * np.exp(max(rng.uniform(-0.15, 0.3), 0) * grain)


def _glowing_cells(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    return _bodies(rng, grid, size, lambda r2: np.exp(-1.5 * r2))


def _hollow_cells(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    wall, within = rng.uniform(0.15, 0.3), rng.uniform(0, 0.5)
    return _bodies(
        rng,
        grid,
        1.4 * size,
        lambda r2: np.maximum(np.exp(-(((np.sqrt(r2) - 0.9) / wall) ** 2)), within * (r2 < 0.8)),
    )


def _beads(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    dye = np.zeros(grid, np.float32)
    count = int(dye.size / size.prod() * _log_uniform(rng, 0.01, 0.15)) + 5
    dye.ravel()[rng.integers(0, dye.size, count)] = rng.uniform(0.5, 1, count)
    return _blurred(dye, size / 4)


def _fibres(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    count = int(np.clip(np.prod(grid[1:] / size[1:]) * _log_uniform(rng, 0.02, 0.15), 3, 150))
    bends = rng.uniform(0, 0.04) * rng.normal(size=(count, 300, 3))
    heading = rng.normal(size=(count, 1, 3)) + np.cumsum(bends, axis=1)
    heading *= size / size[1]
    heading /= 1.5 * np.linalg.norm(heading, axis=-1, keepdims=True)
    path = np.cumsum(heading, axis=1)
    points = (path - path[:, 150:151] + rng.uniform(0, grid, (count, 1, 3))).reshape(-1, 3)
    brightness = rng.uniform(0.4, 1, count).repeat(300)
    traced = np.histogramdd(points, grid, [(0, side) for side in grid], weights=brightness)[0]
    return _blurred(traced.astype(np.float32), np.maximum(size * rng.uniform(0.15, 0.5), 0.8))


def _membranes(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    field = _smooth_noise(rng, grid, size * rng.uniform(3, 6))
    return np.exp(-(((field - rng.uniform(0, 0.8)) / rng.uniform(0.1, 0.3)) ** 2))


def _neuropil(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    scales = (rng.uniform(0.1, 0.4) * _smooth_noise(rng, grid, size * s) for s in (0.7, 2, 5))
    return np.exp(np.sum(list(scales), axis=0)) / 3


_SHARES = {
    _nuclei: 0.42,
    _glowing_cells: 0.17,
    _hollow_cells: 0.08,
    _beads: 0.08,
    _fibres: 0.14,
    _membranes: 0.06,
    _neuropil: 0.05,
}


def _imaged(rng: np.random.Generator, dye: Volume, size: Size) -> Volume:
    """Through a PSF that widens with defocus, cut off in depth by a light sheet or a slit."""
    z = fft.fftfreq(len(dye), 1 / len(dye))[:, None, None]
    waist_px, sheet = rng.uniform(0.4, 1 + size[1] / 8), _log_uniform(rng, 0.5, 3.5)
    width_px = np.hypot(waist_px, z * size[1] / size[0] * rng.uniform(0, 0.8))
    tails = _log_uniform(rng, 0.005, 0.4) / (1 + (z / sheet / rng.uniform(2, 5)) ** 2)
    squared = fft.fftfreq(dye.shape[1])[:, None] ** 2 + fft.rfftfreq(dye.shape[2]) ** 2
    blur = np.exp(np.maximum(-2 * np.pi**2 * width_px**2 * squared, -30).astype(np.float32))
    transfer = fft.fft(blur * (np.exp(-((z / sheet) ** 2) / 2) + tails).astype(np.float32), axis=0)
    return fft.irfftn(fft.rfftn(dye) * transfer, dye.shape)


def _blurred(dye: Volume, sigma: Size) -> Volume:
    """Scaled so that its brightest parts are near 1."""
    spectrum = ndimage.fourier_gaussian(fft.rfftn(dye), sigma, dye.shape[-1])
    smooth = fft.irfftn(spectrum, dye.shape).clip(0)
    return smooth / max(np.quantile(smooth[::2, ::2, ::2], 0.999), 1e-9)


def _smooth_noise(rng: np.random.Generator, grid: Shape, grain: Size) -> Volume:
    """Of unit variance, changing over about `grain` voxels."""
    field = rng.standard_normal([int(side) + 4 for side in grid / grain], np.float32)
    for side, step in zip(grid, grain, strict=True):
        distance = (np.arange(side) / step + 1 + rng.random())[:, None] - np.arange(len(field))
        weights = np.exp(np.maximum(-1.5 * distance**2, -20))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.tensordot(field, weights.astype(np.float32), (0, 1))
    return field


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
