"""Two still neighbours that fire in turn look like one cell that moves to and fro."""

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.neurons.motion.grid import Grid

_LEAST_SHIFT = 0.15  # along the line, in shrunken pixels
_MOST_ACROSS_SHARE = 0.35  # of the shifts along the line
_USUAL_QUANTILE = 0.75  # which a few twitches do not reach
_FIXED_IMAGES = [2, 3]  # the neighbours, and perhaps a third cell
_MOST_LEFT_SHARE = 0.7  # of what is unexplained, once true motion is undone
_USUAL_FRACTION = np.array([0.25, 0.25])  # of a pixel


def only_take_turns(grid: Grid, lights: Image, shifts: NDArray[np.float64]) -> bool:
    """Whether the shifts (frame, [y, x]) of those lights come from activity, and not from motion.

    They then lie on one line, and a few fixed images explain the frames as well without them.
    """
    if not _lie_on_a_line(shifts):
        return False
    lights = lights - np.median(lights, axis=(1, 2), keepdims=True)
    moved = np.array(list(map(grid.moved_back, lights, shifts)))
    # Interpolation lowers the noise, so the frames that stay get as much of it.
    unmoved = np.array([grid.moved_back(light, _USUAL_FRACTION) for light in lights])
    is_known = ~np.isnan(moved + unmoved).any(axis=0)
    left, before = _unexplained(moved[:, is_known]), _unexplained(unmoved[:, is_known])
    return bool((left > _MOST_LEFT_SHARE * before).all())


def _lie_on_a_line(shifts: NDArray[np.float64]) -> bool:
    _, axes = np.linalg.eigh(shifts.T @ shifts)
    across, along = np.quantile(abs(shifts @ axes), _USUAL_QUANTILE, axis=0)
    return bool(along > _LEAST_SHIFT and across < _MOST_ACROSS_SHARE * along)


def _unexplained(rows: Image) -> Image:
    """The squares that the best images leave of the frames (frame, pixel), for each count."""
    squares = np.linalg.svd(rows, compute_uv=False) ** 2
    return np.array([squares[count:].sum() for count in _FIXED_IMAGES])
