"""Smooth random functions of place and of time."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from reconstruction.filters import Image


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> Image:
    """Gaussian noise, blurred by `sigma` samples along every axis, with a variance of 1."""
    border = int(np.ceil(2 * sigma))  # so that opposite edges are unrelated
    noise = rng.standard_normal([length + border for length in shape])
    spectrum = ndimage.fourier_gaussian(np.fft.rfftn(noise), sigma, n=noise.shape[-1])
    field = np.fft.irfftn(spectrum, noise.shape, axes=range(len(shape)))
    return scaled(field[tuple(map(slice, shape))], 1)


def scaled(values: NDArray[np.floating], root_mean_square: float) -> Image:
    present = np.sqrt(np.mean(np.square(values))) or 1
    return (values * (root_mean_square / present)).astype(np.float32)


def grid_shape(shape: tuple[int, ...], step_px: float) -> tuple[int, int]:
    """Of a coarse grid that is enlarged to an image of `shape`."""
    rows, columns = (max(2, round(length / step_px)) for length in shape)
    return rows, columns
