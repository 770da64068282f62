"""The true size of a scan's pixels, from an image of a square grid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from reconstruction.errors import ReconstructionError

_PADDING = 4
_LEAST_PERIODS = 3


def pixel_size_um(image: NDArray[Any], pitch_um: float) -> tuple[float, float]:
    """As (y, x). The grid may be turned by up to 30°."""
    size = [_PADDING * side for side in image.shape]
    tapered = (image - image.mean()) * np.outer(*map(np.hanning, image.shape))
    height = fft.fftshift(abs(fft.fft2(tapered, size)))
    places = np.indices(size) - np.array(size)[:, None, None] // 2
    cycles = places / np.array(size)[:, None, None]  # a pixel
    is_peak = height == ndimage.maximum_filter(height, 3 * _PADDING)
    far = np.hypot(*places) >= _LEAST_PERIODS * _PADDING
    waves = []
    for axis in (0, 1):
        sector = far & (abs(cycles[1 - axis]) < 0.6 * cycles[axis])
        tallest = height[sector].max(initial=0)
        # Thin lines have harmonics as tall as the fundamental, which is the nearest of them.
        peaks = np.argwhere(sector & is_peak & (height > 0.6 * tallest))
        if not len(peaks):
            raise ReconstructionError("the scan shows no grid")
        peak = peaks[np.argmin(peaks[:, axis])]
        near = tuple(slice(max(at - _PADDING, 0), at + _PADDING + 1) for at in peak)
        weights = (height[near] - 0.6 * height[*peak]).clip(0)
        waves.append((cycles[:, *near] * weights).sum(axis=(1, 2)) / weights.sum())
        radius = np.hypot(*cycles) / np.hypot(*waves[-1])
        if height[*peak] < 10 * np.median(height[abs(radius - 1) < 0.3]):
            raise ReconstructionError(
                f"the scan shows no grid of {_LEAST_PERIODS} or more lines each way"
            )
    y_um, x_um = pitch_um * np.linalg.norm(waves, axis=0)
    return float(y_um), float(x_um)
