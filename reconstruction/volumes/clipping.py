"""Which beads are clipped: cut flat at the most that a camera or a file can hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import robust_sigma

Floats = NDArray[np.float64]
# Of cameras of 8 to 16 bits, and of those whose 10, 12 or 14 are stored as the top ones of 16.
_FULL_SCALES = (255, 1023, 2047, 4095, 16383, 32767, 65535, 65472, 65520, 65532)
_EXAMINED_BEADS = 5  # the brightest, since they are the first to clip
# Once a dark frame is subtracted, a plateau is as uneven as that frame.
_UNEVEN_SIGMAS = 4  # of the background's noise
_MOST_UNEVEN_SHARE = 0.02  # of a bead's height
_LEAST_PLATEAU_VOXELS = 5
_LEAST_PLATEAU_SHARE = 0.04  # of the voxels above half height; a Gaussian's top has 0.005
_LEAST_EQUAL_TOPS = 3
_UNLIKE_RATIO = 1.01  # of two beads' light; simulated beads can be exactly alike
_CLEAR_SIGMAS = 20  # dimmer beads have equal tops by chance


def clipping_level(stack: NDArray[Any], boxes: list[NDArray[Any]]) -> float:
    """The value from which a stack's voxels are clipped, or infinity if none of its beads is.

    `boxes` are the parts (z, y, x) of the stack around each bead.
    """
    if not boxes:
        return np.inf
    sample = stack[:, ::3, ::3].astype(np.float32)
    background = float(np.median(sample))
    noise = robust_sigma(sample)
    tops = np.array([box.max() for box in boxes], float)
    brightest = np.argsort(-tops)[:_EXAMINED_BEADS]
    levels = [np.inf]
    if tops.max() in _FULL_SCALES and tops.max() == stack.max():
        levels.append(tops.max())
    for bead in brightest:
        top = tops[bead]
        height = top - background
        level = top - min(_UNEVEN_SIGMAS * noise, _MOST_UNEVEN_SHARE * height)
        half_height = background + height / 2
        as_high = [boxes[other] for other in np.flatnonzero(tops == top)]
        is_shared = height > _CLEAR_SIGMAS * noise and _share_a_limit(as_high, half_height)
        if is_shared or _is_flat(boxes[bead], level, half_height):
            levels.append(level)
    return float(min(levels))


def _share_a_limit(as_high: list[NDArray[Any]], half_height: float) -> bool:
    """Whether several beads that differ have one top. Those of a few voxels show no plateau."""
    if len(as_high) < _LEAST_EQUAL_TOPS:
        return False
    light = [(box - half_height).clip(0).sum() for box in as_high]
    return bool(max(light) > _UNLIKE_RATIO * min(light))


def _is_flat(box: NDArray[Any], level: float, half_height: float) -> bool:
    """Whether more of a bead reaches that level than a rounded top would allow."""
    plateau = np.argwhere(box >= level)
    least = max(_LEAST_PLATEAU_VOXELS, _LEAST_PLATEAU_SHARE * np.count_nonzero(box > half_height))
    # A bead centred between voxels has two equal ones along each axis, but never three.
    return len(plateau) >= least and bool(np.ptp(plateau, axis=0).max() >= 2)
