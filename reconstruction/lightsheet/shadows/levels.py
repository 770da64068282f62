"""The darkest and brightest parts of a slice, by which the shadows' network sees it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, robust_sigma, shrunken

_BLOCK_PX = 4  # means over such squares are compared, so that noise counts for little
_DARK_SHARE = 0.02
_BRIGHT_SHARE = 0.995
_MOST_DARK_SPREADS = 1.5
_LEAST_CONTRAST = 0.02


class Levels(NamedTuple):
    """In counts. The darkest and brightest parts are measured from the floor."""

    floor: float  # the least that the camera's offset is taken to be
    dark: float
    bright: float  # is above both 0 and `dark`


def levels_of(image: Image, known: NDArray[Any], offset: float | None) -> Levels:
    """Among the pixels that are `known`. The floor is the camera's `offset`, if that is given."""
    means = shrunken(image, _BLOCK_PX)
    is_known = shrunken(known.astype(np.float32, copy=False), _BLOCK_PX) > 0.99
    if is_known.any():
        means = means[is_known]
    dark, bright = np.quantile(means, [_DARK_SHARE, _BRIGHT_SHARE]).tolist()
    # A few beads fill less of a slice than the bright share.
    spread = max(bright - dark, 0.1 * (float(means.max()) - dark))
    spread = max(spread, 1e-5 * float(abs(image).max()), 1e-30)
    floor = _floor(dark, spread) if offset is None else offset
    dark = max(dark - floor, 0)
    return Levels(floor, dark, dark + max(spread, _LEAST_CONTRAST * dark))


def _floor(dark: float, spread: float) -> float:
    """It is 0, unless the slice lies far above 0, or has had its background subtracted.

    Far above the offset a shadow takes about as many counts from each pixel, so its place
    matters little there. But it matters much if it is just below the darkest part.
    """
    return dark - min(abs(dark), _MOST_DARK_SPREADS * spread)


def share_below(image: NDArray[Any], offset: float) -> float:
    """Of the slice, which is darker than that by more than its noise. Zeros are only padding."""
    means = shrunken(image.astype(np.float32), _BLOCK_PX)
    noise = robust_sigma(np.diff(image[::_BLOCK_PX].astype(np.float32))) / 2**0.5
    return float(np.mean((means != 0) & (means < offset - noise - 0.02 * abs(offset))))
