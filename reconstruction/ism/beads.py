"""PSFs from a z-stack of one bead (thesis A.3)."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from reconstruction.errors import ReconstructionError

_LARGEST_RADIUS_PX = 64
_LEAST_RADIUS_PX = 6
_LEAST_LIGHT_OF_FOCUS = 0.1  # dimmer planes differ from the focus mostly by their noise


def measured_psfs(stack: NDArray[np.float32], planes: int) -> tuple[NDArray[np.float32], list[int]]:
    """From (z, y, x, channel): PSFs (plane, y, x, channel), and the slices they are."""
    open_pinhole = ndimage.gaussian_filter(stack.sum(axis=-1), (0, 1.5, 1.5))
    z, y, x = map(int, np.unravel_index(np.argmax(open_pinhole), open_pinhole.shape))
    height, width = open_pinhole.shape[1:]
    radius = min(_LARGEST_RADIUS_PX, y, x, height - 1 - y, width - 1 - x)
    if radius < _LEAST_RADIUS_PX or open_pinhole[z, y, x] <= 5 * np.median(open_pinhole):
        raise ReconstructionError("the bead stack shows no bright, lone bead clear of its edges")
    cut = stack[:, y - radius : y + radius + 1, x - radius : x + radius + 1]
    dark = np.median(cut[:, [0, -1]][:, :, [0, -1]], axis=(0, 1, 2))
    cut = np.maximum(cut - dark, 0)
    light = cut.sum(axis=(1, 2, 3))
    usable = np.flatnonzero(light > _LEAST_LIGHT_OF_FOCUS * light.max())
    # Smoothed, or shot noise would count as sharpness and as difference.
    unit = ndimage.gaussian_filter(cut[usable], (0, 1, 1, 0)) / light[usable, None, None, None]
    focus = int(np.argmax(abs(fft.fft2(unit.sum(axis=-1))).sum(axis=(1, 2))))  # Eq. A.2
    # Eq. A.3, by correlation: the divergence is ruled by pixels that happened to count nothing.
    difference = 1 - np.corrcoef(unit.reshape(len(unit), -1)).reshape(len(unit), -1)[focus]
    sides = sorted(
        (range(focus), range(focus + 1, len(usable))),
        key=lambda side: -difference[side].max(initial=0),
    )
    chosen = [focus, *(side[int(np.argmax(difference[side]))] for side in sides if side)]
    if len(chosen) < planes:
        raise ReconstructionError(
            f"the bead stack gives {len(chosen)} planes, and {planes} were asked for"
        )
    slices = usable[chosen[:planes]]
    return cut[slices], slices.tolist()
