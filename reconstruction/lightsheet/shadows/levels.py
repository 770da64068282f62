"""The darkest and brightest parts of a slice, by which the shadows' network sees it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, shrunken

_BLOCK_PX = 4  # means over such squares are compared, so that noise counts for little
_DARK_SHARE = 0.02
_BRIGHT_SHARE = 0.995


def dark_and_bright(image: Image, known: NDArray[Any]) -> tuple[float, float]:
    """Among the pixels that are `known`. The bright level is above both 0 and the dark one."""
    means = shrunken(image, _BLOCK_PX)
    is_known = shrunken(known.astype(np.float32, copy=False), _BLOCK_PX) > 0.99
    if is_known.any():
        means = means[is_known]
    dark, bright = np.quantile(means, [_DARK_SHARE, _BRIGHT_SHARE]).clip(0).tolist()
    # A few beads fill less of a slice than the bright share.
    least_range = max(0.1 * (float(means.max()) - dark), 0.02 * dark)
    least_range = max(least_range, 1e-4 * float(abs(image).max()), 1e-30)
    return dark, max(bright, dark + least_range)
