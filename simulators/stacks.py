"""Dense z-stacks of varied specimens, for training and judging the networks. Units are voxels."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage, spatial

from simulators.textures import log_uniform

Volume = NDArray[np.float32]
Shape = tuple[int, ...]
Size = NDArray[np.float64]  # (z, y, x)
Outline = Callable[[np.random.Generator, Volume], Volume]
_MARGIN = 4  # the PSF wraps around within it
_OFFSET_COUNTS = 100
_MOST_BODIES = 4000
_FIBRE_POINTS = 300


def dense_stack(seed: int, shape: Shape = (41, 96, 96)) -> tuple[Volume, Volume]:
    """Camera counts (z, y, x), and their mean. Specimen, optics and noise all vary with `seed`."""
    rng = np.random.default_rng([seed, 3])
    across = log_uniform(rng, 2, 14)
    flatness = log_uniform(rng, 0.5, 2.5)
    size = np.array([np.clip(across / flatness, 1.5, 18), across, across])
    light = random_light(rng, shape, size)

    peak_photons = log_uniform(rng, 40, 5000)
    background = log_uniform(rng, 0.003, 0.3)
    photons = peak_photons * (light + background)
    mean = _OFFSET_COUNTS + photons
    return (mean + camera_noise(rng, photons)).astype(np.float32), mean.astype(np.float32)


def random_light(
    rng: np.random.Generator, shape: Shape, size: Size, outline: Outline | None = None
) -> Volume:
    """The image of a specimen whose parts are about `size` in radius, with a peak near 1.

    `outline` gives what is left of the dye on a grid that is a little larger than `shape`.
    """
    grid = tuple(fft.next_fast_len(side + 2 * _MARGIN, real=True) for side in shape)
    dye = _specimen(rng, grid, size)
    if outline:
        dye = outline(rng, dye)
    light = _imaged(rng, dye, size)
    light = light[tuple(slice(_MARGIN, _MARGIN + side) for side in shape)]
    return light.clip(0) / max(float(_near_brightest(light)), 1e-6)


def camera_noise(rng: np.random.Generator, photons: Volume) -> Volume:
    """Shot noise and read noise for a volume (z, y, x)."""
    noise = rng.standard_normal(photons.shape, np.float32)
    read_variance = rng.uniform(1, 9)
    noise *= np.sqrt(photons + read_variance)
    if rng.random() < 0.25:  # stacks are often binned or resampled before they are used
        noise = ndimage.gaussian_filter(noise, sigma=(rng.uniform(0, 1.5), 0.55, 0.55))
    return noise


def resampled(stack: Volume, seed: int) -> Volume:
    """As if taken at a coarser z step and then put on an even grid, as shared stacks often are."""
    rng = np.random.default_rng([seed, 7])
    slices = np.arange(len(stack))
    step = int(rng.integers(2, 5))
    taken = slices[rng.integers(step) :: step]
    # (taken slice, slice): how much of each goes into each, by linear interpolation.
    shares = np.array([np.interp(slices, taken, own) for own in np.eye(len(taken))], np.float32)
    even = np.tensordot(shares.T, stack[taken], axes=1)
    across = rng.uniform(0.4, 0.7)
    return ndimage.gaussian_filter(even, sigma=(0, across, across))


def _specimen(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    """The dye of one or two kinds of structure, whose parts are about `size` in radius."""
    kinds = list(_SHARES)
    main_kind = kinds[rng.choice(len(kinds), p=list(_SHARES.values()))]
    dye = main_kind(rng, grid, size)
    if rng.random() < 0.25:
        strength = rng.uniform(0.1, 0.7)
        second_kind = kinds[rng.integers(len(kinds))]
        dye += strength * second_kind(rng, grid, size / 1.5)
    if rng.random() < 0.4:  # an organ with a surface, in clear medium
        body = smooth_noise(rng, grid, size * rng.uniform(5, 14))
        surface = rng.uniform(-1, 0.3)
        steepness = rng.uniform(2, 8)
        inside = np.clip((body - surface) * steepness, 0, 1)
        dye = (dye + rng.uniform(0, 0.3)) * inside
    patchiness = rng.uniform(0, 0.4)
    dye *= np.exp(patchiness * smooth_noise(rng, grid, size * 8))
    return dye


def _bodies(
    rng: np.random.Generator, grid: Shape, size: Size, profile: Callable[[Volume], Volume]
) -> Volume:
    """Ellipsoids that do not overlap, each with that profile of its squared radius."""
    centres = _spaced_centres(rng, grid, size)
    variety = rng.uniform(0, 0.25)  # of their sizes
    unevenness = rng.uniform(0, 0.4)  # of their brightness
    oblong = rng.uniform(0, 0.2)
    dye = np.zeros(grid, np.float32)
    for centre in centres:
        radii = size * np.exp(variety * rng.normal())
        first, stop = np.clip([centre - 2 * radii, centre + 2 * radii + 1], 0, grid).astype(int)
        box = tuple(map(slice, first, stop))
        z, y, x = (
            ((axis - middle) / radius).astype(np.float32)
            for axis, middle, radius in zip(np.ogrid[box], centre, radii, strict=True)
        )
        shear_zx, shear_yz, shear_xy, stretch_y = (oblong * rng.normal(size=4)).tolist()
        own_z = z + shear_zx * x
        own_y = (1 + stretch_y) * y + shear_yz * z
        own_x = x + shear_xy * y
        brightness = np.exp(unevenness * rng.normal())
        dye[box] += brightness * profile(own_z**2 + own_y**2 + own_x**2)
    return dye


def _spaced_centres(rng: np.random.Generator, grid: Shape, size: Size) -> NDArray[np.float64]:
    """Random places (body, [z, y, x]) about two radii apart or more, some just outside the grid."""
    extent = np.array(grid) / size + 2  # in radii
    density = log_uniform(rng, 0.012, 0.5)
    count = int(min(extent.prod() * density, _MOST_BODIES)) + 3
    centres = rng.uniform(0, extent, (count, 3))
    least_distance = rng.uniform(1.7, 2.3)
    crowded = spatial.cKDTree(centres).query_pairs(least_distance, output_type="ndarray")
    kept = np.ones(count, bool)
    for first, second in sorted(crowded.tolist()):
        if kept[first]:
            kept[second] = False
    return (centres[kept] - 1) * size


def _nuclei(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    edge = log_uniform(rng, 0.1, 0.8)

    def profile(squared_radius: Volume) -> Volume:
        depth = 1 - np.sqrt(squared_radius)
        return np.clip(depth / edge + 0.5, 0, 1)

    dye = _bodies(rng, grid, size, profile)
    grain = smooth_noise(rng, grid, size / rng.uniform(1, 3))
    graininess = max(rng.uniform(-0.15, 0.3), 0)
    return dye * np.exp(graininess * grain)


def _glowing_cells(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    return _bodies(rng, grid, size, lambda squared_radius: np.exp(-1.5 * squared_radius))


def _hollow_cells(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    thickness = rng.uniform(0.15, 0.3)
    filling = rng.uniform(0, 0.5)

    def profile(squared_radius: Volume) -> Volume:
        from_wall = (np.sqrt(squared_radius) - 0.9) / thickness
        inside = np.where(squared_radius < 0.8, filling, 0)
        return np.maximum(np.exp(-(from_wall**2)), inside)

    return _bodies(rng, grid, 1.4 * size, profile)


def _beads(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    dye = np.zeros(grid, np.float32)
    density = log_uniform(rng, 0.01, 0.15)
    count = int(dye.size / size.prod() * density) + 5
    brightness = rng.uniform(0.5, 1, count)
    voxels = rng.integers(0, dye.size, count)
    dye.flat[voxels] = brightness
    return _blurred(dye, size / 4)


def _fibres(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    _, height, width = grid
    _, across, _ = size
    density = log_uniform(rng, 0.02, 0.15)
    count = int(np.clip((height / across) * (width / across) * density, 3, 150))
    bends = rng.uniform(0, 0.04) * rng.normal(size=(count, _FIBRE_POINTS, 3))
    heading = rng.normal(size=(count, 1, 3)) + np.cumsum(bends, axis=1)
    heading *= size / across
    heading /= 1.5 * np.linalg.norm(heading, axis=-1, keepdims=True)
    path = np.cumsum(heading, axis=1)
    middles = path[:, _FIBRE_POINTS // 2, None]
    points = path - middles + rng.uniform(0, grid, (count, 1, 3))
    brightness = rng.uniform(0.4, 1, count).repeat(_FIBRE_POINTS)
    limits = [(0, side) for side in grid]
    traced, _ = np.histogramdd(points.reshape(-1, 3), grid, limits, weights=brightness)
    thickness = np.maximum(size * rng.uniform(0.15, 0.5), 0.8)
    return _blurred(traced.astype(np.float32), thickness)


def _membranes(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    """The surfaces on which a smooth field has one value."""
    field = smooth_noise(rng, grid, size * rng.uniform(3, 6))
    level = rng.uniform(0, 0.8)
    thickness = rng.uniform(0.1, 0.3)
    return np.exp(-(((field - level) / thickness) ** 2))


def _neuropil(rng: np.random.Generator, grid: Shape, size: Size) -> Volume:
    scales = []
    for zoom in (0.7, 2, 5):
        contrast = rng.uniform(0.1, 0.4)
        scales.append(contrast * smooth_noise(rng, grid, size * zoom))
    return np.exp(np.sum(scales, axis=0)) / 3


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
    """The dye through a PSF that widens with defocus, cut off in depth by a sheet or a slit."""
    depth, height, width = dye.shape
    along_z, across, _ = size
    z = fft.fftfreq(depth, 1 / depth)[:, None, None]
    waist_px = rng.uniform(0.4, 1 + across / 8)
    sheet = log_uniform(rng, 0.5, 3.5)
    divergence = rng.uniform(0, 0.8)
    tail_height = log_uniform(rng, 0.005, 0.4)
    tail_length = rng.uniform(2, 5)

    width_px = np.hypot(waist_px, z * across / along_z * divergence)
    squared_frequency = fft.fftfreq(height)[:, None] ** 2 + fft.rfftfreq(width) ** 2
    exponent = -2 * np.pi**2 * width_px**2 * squared_frequency
    blur = np.exp(np.maximum(exponent, -30).astype(np.float32))
    tails = tail_height / (1 + (z / sheet / tail_length) ** 2)
    lit = np.exp(-((z / sheet) ** 2) / 2) + tails
    transfer = fft.fft(blur * lit.astype(np.float32), axis=0)
    return fft.irfftn(fft.rfftn(dye) * transfer, dye.shape)


def _near_brightest(volume: Volume) -> np.floating:
    return np.quantile(volume[::2, ::2, ::2], 0.999)


def _blurred(dye: Volume, sigma: Size) -> Volume:
    """The dye blurred, and scaled so that its brightest parts are near 1."""
    spectrum = ndimage.fourier_gaussian(fft.rfftn(dye), sigma, dye.shape[-1])
    smooth = fft.irfftn(spectrum, dye.shape).clip(0)
    return smooth / max(_near_brightest(smooth), 1e-9)


def smooth_noise(rng: np.random.Generator, grid: Shape, grain: Size) -> Volume:
    """A random field of unit variance, which changes over about `grain` voxels."""
    field = rng.standard_normal([int(side) + 4 for side in grid / grain], np.float32)
    for side, step in zip(grid, grain, strict=True):
        # Each turn enlarges the first axis, and makes it the last.
        places = np.arange(side) / step + 1 + rng.random()
        distance = places[:, None] - np.arange(len(field))
        weights = np.exp(np.maximum(-1.5 * distance**2, -20))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.tensordot(field, weights.astype(np.float32), axes=(0, 1))
    return field
