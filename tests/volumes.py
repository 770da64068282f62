"""Bead scans and calcium movies with known answers."""

import numpy as np
from scipy import ndimage


def plane_matrices(rng, shape, planes, turn_deg=2, scale=0.02, stagger_px=40):
    """Each takes its plane's pixel (x, y, 1) to plane 0's."""
    matrices, centre = [np.eye(3)], np.array(shape[::-1]) / 2
    for plane in range(1, planes):
        turn, size = np.radians(turn_deg) * (-1) ** plane, 1 + scale * rng.uniform(-1, 1)
        linear = size * np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        shift = centre - linear @ centre + (rng.uniform(-8, 8), stagger_px * plane)
        matrices.append(np.block([[linear, shift[:, None]], [0, 0, 1]]))
    return np.array(matrices)


def bead_scan(seed, matrices, depths_um, shape, step_um=2.0, area_px=500, sigma_px=1.4, tilt=0.0):
    """(z, plane, y, x), through a sheet whose beads spread as they leave the focus."""
    rng = np.random.default_rng(seed)
    extent = np.array([shape[1] + 200, shape[0] + 450])
    beads = rng.uniform(0, extent, (extent.prod() // area_px, 2)) - 100
    heights, beads_um = rng.uniform(600, 2000, len(beads)), tilt * beads[:, 1]
    z_um = np.arange(-16, max(depths_um) + 16, step_um)
    scan = np.zeros((len(z_um), len(matrices), *shape), np.uint16)
    for plane, (matrix, depth_um) in enumerate(zip(matrices, depths_um, strict=True)):
        x, y, _ = np.linalg.solve(matrix, np.column_stack([beads, np.ones(len(beads))]).T)
        for index, z in enumerate(z_um):
            spread = 1 + ((z - depth_um - beads_um) / 4) ** 2
            image = np.zeros(shape)
            if spread.min() < 30:
                rows, columns = (
                    np.exp(
                        -np.minimum(
                            (np.arange(n)[:, None] - at) ** 2 / spread / sigma_px**2 / 2, 40
                        )
                    )
                    for n, at in zip(shape, (y, x), strict=True)
                )
                image = (rows * heights * 0.9**plane / spread**1.5) @ columns.T
            scan[index, plane] = 100 + image + rng.standard_normal(shape) * np.sqrt(image + 9)
    return scan


def corner_error_px(found, matrices, shape):
    corners = [[0, shape[1] - 1] * 2, [0, 0, shape[0] - 1, shape[0] - 1], [1] * 4]
    errors = (np.array([plane["matrix"] for plane in found["planes"]]) - matrices) @ corners
    return np.linalg.norm(errors, axis=1).max()


def calcium_movie(
    seed, frames=500, shape=(90, 120), cells=45, sigma_px=2.4, motion_px=2.0, light=40
):
    """The movie at 10 Hz, and the active cells' centres and activity. A third never fire."""
    rng = np.random.default_rng(seed)
    centres = []
    while len(centres) < cells:
        centre = rng.uniform(8, np.subtract(shape, 8))
        if all(np.hypot(*(centre - other)) > 2.7 * sigma_px for other in centres):
            centres.append(centre)
    centres, active = np.array(centres), cells * 2 // 3
    spikes = rng.random((cells, frames)) < 0.008
    spikes[:6] |= rng.random(frames) < 0.02
    spikes[range(cells), rng.integers(0, frames - 20, cells)] = True
    spikes[active:] = False
    kernel = np.exp(-np.arange(60) / 7)
    activity = np.array([np.convolve(row, kernel)[:frames] for row in spikes])
    glow = (
        light * rng.uniform(0.5, 1.5, (cells, 1)) * (1 + activity * rng.uniform(0.8, 2, (cells, 1)))
    )
    haze = light * (1 + ndimage.gaussian_filter(rng.normal(0, 12, shape), 15))
    swell = 1 + ndimage.gaussian_filter1d(rng.normal(0, 0.4, frames), 8)
    shifts = ndimage.gaussian_filter1d(rng.normal(0, 2.5 * motion_px, (frames, 2)), 2, axis=0)
    sigmas = sigma_px * rng.uniform(0.85, 1.15, cells)
    movie = np.zeros((frames, *shape), np.uint16)
    for time, shift in enumerate(shifts):
        rows, columns = (
            np.exp(-np.minimum(((np.arange(n)[:, None] - at) / sigmas) ** 2 / 2, 40))
            for n, at in zip(shape, (centres + shift).T, strict=True)
        )
        image = ((rows * glow[:, time]) @ columns.T + haze * swell[time]) * (
            1 - 0.2 * time / frames
        )
        movie[time] = 100 + rng.poisson(image.clip(0))
    return movie, centres[:active] + np.median(shifts, axis=0), activity[:active]


def match_neurons(file, centres, activity, within_px=3.5):
    """The share found, the share that are false, and each match's correlation."""
    distance = np.linalg.norm(file["centre_px"][:][:, None] - centres, axis=-1)
    nearest, found = distance.argmin(axis=0), distance.min(axis=0) < within_px
    pairs = zip(file["dff"][:][nearest[found]], activity[found], strict=True)
    correlations = np.array([np.corrcoef(*pair)[0, 1] for pair in pairs])
    return found.mean(), 1 - len(set(nearest[found])) / len(distance), correlations
