"""Stacks for training, as people really take them: coarse, dim, clipped or adrift."""

import cv2
import numpy as np
from scipy import ndimage, spatial

from simulators.stacks import Shape, Volume, camera_noise, random_light, resampled, smooth_noise
from simulators.textures import Random, log_uniform


def awkward_stack(seed: int, shape: Shape) -> Volume:
    """Camera counts (z, y, x)."""
    rng = np.random.default_rng([seed, 11])
    stack = _counts(rng, _photons(rng, shape))
    if rng.random() < 0.15:
        stack = resampled(stack, seed)
    if rng.random() < 0.15:  # the black level was set too high
        stack = stack.clip(np.quantile(stack[::3, ::3, ::3], rng.uniform(0.05, 0.6)))
    if rng.random() < 0.1:
        stack = stack.clip(None, np.quantile(stack[::3, ::3, ::3], rng.uniform(0.97, 1)))
    return stack.astype(np.float32)


def awkward_movie(seed: int, shape: Shape, times: int) -> tuple[Volume, Volume]:
    """Counts (time, z, y, x) and their mean, of a specimen that may flash, creep or jump."""
    rng = np.random.default_rng([seed, 13])
    still = _photons(rng, shape)
    activity = rng.uniform(0.1, 0.8) * (rng.random() < 0.5)
    grain = np.full(3, log_uniform(rng, 5, 20))
    step_px = log_uniform(rng, 0.2, 4) * (rng.random() < 0.35)
    volumes = []
    place_px = np.zeros(2)
    for _ in range(times):
        place_px += step_px * rng.normal(size=2) * (rng.random() < 0.7)
        volume = still
        if activity:
            volume = still * (1 + activity * (smooth_noise(rng, shape, grain) - 0.7).clip(0))
        volumes.append(_shifted(volume, np.tile(place_px, (len(volume), 1))))
    mean = np.stack(volumes)
    noise = rng.standard_normal(mean.shape, np.float32) * np.sqrt(mean + rng.uniform(1, 9))
    return mean + noise, mean


def _photons(rng: Random, shape: Shape) -> Volume:
    across = log_uniform(rng, 1.8, 22)
    along_z = np.clip(across / log_uniform(rng, 0.4, 4.5), 0.7, 20)
    outline = (None, _lone_cell, _cell_walls)[rng.choice(3, p=[0.68, 0.25, 0.07])]
    size = np.array([along_z, across, across])
    # At a coarse z step, the planes that are kept have no cell in common.
    step = int(rng.choice([1, 2, 3], p=[0.66, 0.17, 0.17]))
    if step > 1:
        size = np.minimum(size, [rng.uniform(1, 5), 8, 8])
    depth, height, width = shape
    light = random_light(rng, (step * depth, height, width), size, outline)[::step]
    if rng.random() < 0.35:  # a few cells are far brighter than the rest
        grain = np.maximum(rng.uniform(2, 4) * size / [step, 1, 1], 2)
        light = light * np.exp(rng.uniform(0.4, 1.2) * smooth_noise(rng, shape, grain))
    if rng.random() < 0.3:
        light = light + log_uniform(rng, 0.03, 0.5) * _tissue(rng, shape)
    depths = np.arange(len(light))[:, None]
    if step == 1 and rng.random() < 0.35:  # the long PSF of a fine z step
        light = ndimage.gaussian_filter1d(light, log_uniform(rng, 1, 5), axis=0)
    if rng.random() < 0.2:  # a stage that drifts, or a sheet at a slant
        jitter_px = log_uniform(rng, 0.02, 0.4) * rng.normal(size=(len(light), 2))
        slant_px = log_uniform(rng, 0.05, 0.6) * rng.normal(size=2)
        light = _shifted(light, jitter_px + slant_px * (depths - len(light) / 2))
    if rng.random() < 0.4:  # scattering, bleaching and an unsteady laser
        fading = rng.uniform(0, 0.02) * depths + log_uniform(rng, 1e-3, 0.03) * rng.normal(
            size=depths.shape
        )
        light *= np.exp(-fading[..., None])
    background = log_uniform(rng, 0.003, 1)
    return (log_uniform(rng, 10, 5000) * (light + background)).astype(np.float32)


def _tissue(rng: Random, shape: Shape) -> Volume:
    """A dim ground with a grain of its own, which may end at a slanted surface."""
    fine = np.array([log_uniform(rng, 1, 10), *[log_uniform(rng, 1, 5)] * 2])
    coarse = np.array([log_uniform(rng, 8, 60), *[log_uniform(rng, 20, 80)] * 2])
    ground = np.exp(rng.uniform(0.05, 0.35) * smooth_noise(rng, shape, fine))
    inwards = smooth_noise(rng, shape, coarse) + rng.uniform(0, 2)
    return ground * (inwards * log_uniform(rng, 0.5, 10)).clip(0, 1)


def _counts(rng: Random, photons: Volume) -> Volume:
    counts = photons + camera_noise(rng, photons)
    if rng.random() < 0.2:  # each pixel has an offset of its own
        counts += rng.uniform(0.3, 2) * rng.standard_normal(photons.shape[1:], np.float32)
    return counts


def _lone_cell(rng: Random, dye: Volume) -> Volume:
    """The dye within one lumpy ellipsoid, which lies about the middle of the stack."""
    grid = np.array(dye.shape)
    radii = grid * rng.uniform(0.15, 0.45, 3)
    centre = grid * rng.uniform(0.4, 0.6, 3)
    axes = np.ogrid[: grid[0], : grid[1], : grid[2]]
    squares = [
        ((a - c) / r).astype(np.float32) ** 2 for a, c, r in zip(axes, centre, radii, strict=True)
    ]
    radius = np.sqrt(squares[0] + squares[1] + squares[2])
    radius += rng.uniform(0, 0.15) * smooth_noise(rng, dye.shape, radii)
    inside = np.clip((1 - radius) / log_uniform(rng, 0.03, 0.5), 0, 1)
    filling = log_uniform(rng, 0.01, 3) * (rng.random() < 0.7)
    return (dye + filling) * inside


def _cell_walls(rng: Random, dye: Volume) -> Volume:
    """Packed cells with stained walls, and a little of the dye within them."""
    coarse = np.array(dye.shape) // 2 + 1
    cell_voxels = log_uniform(rng, 7, 30) * np.array([log_uniform(rng, 0.3, 1), 1, 1])
    extent = coarse / cell_voxels + 2
    centres = rng.uniform(0, extent, (int(extent.prod()), 3)) - 1
    places = np.indices(coarse).reshape(3, -1).T / cell_voxels
    distances, _ = spatial.cKDTree(centres).query(places, k=2)
    from_wall = (np.diff(distances) * cell_voxels[1]).reshape(coarse).astype(np.float32)
    from_wall = ndimage.zoom(from_wall, 2, order=1)[tuple(map(slice, dye.shape))]
    walls = np.exp(-np.minimum((from_wall / rng.uniform(0.8, 2)) ** 2, 20))
    walls = walls + log_uniform(rng, 0.01, 0.3) * dye
    return _lone_cell(rng, walls) if rng.random() < 0.3 else walls


def _shifted(volume: Volume, shifts_px: np.ndarray) -> Volume:
    """Each slice moved by its own (x, y)."""
    size = volume.shape[:0:-1]
    slices = []
    for image, shift_px in zip(volume, shifts_px, strict=True):
        matrix = np.column_stack([np.eye(2), shift_px])
        slices.append(cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REFLECT))
    return np.stack(slices)
