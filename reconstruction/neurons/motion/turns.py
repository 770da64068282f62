"""Still neighbours that fire in turn look like one cell that moves to and fro."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid, Shrunken

_LEAST_SHIFT = 0.2  # in shrunken pixels
_USUAL_QUANTILE = 0.75  # which a few twitches do not reach
_FIXED_IMAGES = [2, 3]  # the neighbours, and perhaps a third cell
_FAR_SHIFT = 4.0  # true motion so far takes many images to explain, so more cells can be allowed
_FIXED_IMAGES_IF_FAR = [4]
_MOST_LEFT_SHARE = 0.7  # of what is unexplained, once true motion is undone
_USUAL_FRACTION = np.array([0.25, 0.25])  # of a pixel


def only_take_turns(
    grid: Grid, frames: Sequence[Shrunken], used: NDArray[np.bool_], shifts: NDArray[np.float64]
) -> bool:
    """Whether the shifts (frame, [y, x]) of the `used` frames come from activity, and not motion.

    A few fixed images then explain the frames as well without them.
    """
    shifts = shifts[used]
    usual_shift = np.quantile(np.linalg.norm(shifts, axis=1), _USUAL_QUANTILE)
    if usual_shift < _LEAST_SHIFT:
        return False
    lights = np.array([frame.light - np.median(frame.light) for frame in frames])[used]
    moved = np.array(list(map(grid.moved_back, lights, shifts)))
    # Interpolation lowers the noise, so the frames that stay get as much of it.
    unmoved = np.array([grid.moved_back(light, _USUAL_FRACTION) for light in lights])
    is_known = ~np.isnan(moved + unmoved).any(axis=0)
    counts = _FIXED_IMAGES_IF_FAR if usual_shift > _FAR_SHIFT else _FIXED_IMAGES
    left, before = (_unexplained(each[:, is_known], counts) for each in (moved, unmoved))
    return bool((left > _MOST_LEFT_SHARE * before).all())


def _unexplained(rows: Image, counts: list[int]) -> Image:
    """The squares that the best images leave of the frames (frame, pixel), for each count."""
    squares = np.linalg.svd(rows, compute_uv=False) ** 2
    return np.array([squares[count:].sum() for count in counts])
