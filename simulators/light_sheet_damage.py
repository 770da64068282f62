"""Stripes and one-sided blur to lay over a clean stack (Leonardo's supplement, Notes 4 and 5).

Light comes from the left, and for the second view from the right.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special
from skimage.filters import threshold_otsu

Floats = NDArray[np.floating]


def wide_shadows(image: Floats, seed: int) -> Floats:
    """Note 4: the share of light that bands 20 to 60 pixels wide leave, behind a wavy line."""
    rng, (height, width) = np.random.default_rng(seed), image.shape
    line = width * (0.2 + 0.1 * np.sin(np.arange(height) / 24 + rng.uniform(0, 7)))
    tissue = ndimage.gaussian_filter(np.log1p(image), 2)
    behind = (tissue > threshold_otsu(tissue)) & (np.arange(width) > line[:, None])
    passed, top = np.ones(height), int(rng.integers(10, 50))
    while top < height:
        band = int(rng.integers(20, 61))
        passed[top : top + band] = rng.uniform(0.3, 0.6)
        top += band + int(rng.integers(20, 50))
    return ndimage.gaussian_filter(np.where(behind.cumsum(axis=1), passed[:, None], 1), 5)


def thin_shadows(
    shape: tuple[int, ...], seed: int, *, inside: bool, angle_deg: float = 0, wave_px: float = 0
) -> Floats:
    """Shadows a few pixels wide, of absorbers `inside` the field or before it."""
    rng, (height, width) = np.random.default_rng(seed), shape
    y, x = np.ogrid[:height, :width]
    across = y - np.tan(np.radians(angle_deg)) * (x - width / 2) - wave_px * np.sin(x / 60)
    light = np.ones(shape)
    for _ in range(height // 10):
        profile = np.exp(-(((across - rng.uniform(0, height)) / rng.uniform(0.6, 2.5)) ** 2) / 2)
        start = rng.uniform(0.1, 0.7) * width if inside else -width
        light *= 1 - rng.uniform(0.2, 0.6) * profile * special.expit((x - start) / 2)
    return light


def two_views(truth: Floats, blur_px: float = 50) -> tuple[Floats, Floats, Floats]:
    """Note 5, with its signs corrected: the left and right views, and the cut (z, y) between."""
    depth, height, width = truth.shape
    z, y = (np.cos(2 * np.pi * np.arange(n) / n - np.pi) for n in (depth, height))
    boundary = width * (0.5 + np.outer(z, y) / 8)
    sharp = special.expit(0.1 * (boundary[..., None] - np.arange(width)))
    blurred = ndimage.gaussian_filter(truth, (0, blur_px, blur_px))
    return blurred + sharp * (truth - blurred), truth + sharp * (blurred - truth), boundary
