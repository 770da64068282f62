"""Signs that two views do not show the same volume in the same way."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from reconstruction.filters import Image
from reconstruction.lightsheet.stacks import Shape

_DETAIL_VOXELS = 6  # light that is even over so many tells little of where things lie
_LEAST_CORRELATION = 0.3  # for a mirrored or shifted view to count as a fit
_CLEARLY_BETTER = 1.15
_MOST_SHIFT_SHARE = 0.15


class Misfit(NamedTuple):
    """At most one of these is set."""

    are_the_same: bool = False
    mirrored: str = ""  # the axes along which the second fits better reversed
    shift_px: tuple[int, ...] = ()  # (z, y, x), by which the second lies further on


def misfit_of(first: Image, second: Image, full: Shape) -> Misfit:
    """From reduced copies (z, y, x) of views of the shape `full`.

    Views of a thick specimen have little in common, so only a better fit is a sign.
    """
    if np.ptp(first) and np.array_equal(first, second):
        return Misfit(are_the_same=True)
    ours, theirs = _detail(first), _detail(second)
    correlations = fft.irfftn(fft.rfftn(theirs) * fft.rfftn(ours).conj(), ours.shape)
    to_beat = max(_CLEARLY_BETTER * correlations.flat[0], _LEAST_CORRELATION)
    shifts_voxels = [_near_shifts(side) for side in ours.shape]
    correlations = correlations[np.ix_(*shifts_voxels)]

    mirrorings = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    fits = {axes: float(np.vdot(ours, np.flip(theirs, axes))) for axes in mirrorings}
    axes = max(fits, key=fits.__getitem__)
    if fits[axes] > max(to_beat, correlations.max()):
        return Misfit(mirrored="".join("zyx"[axis] for axis in axes[::-1]))
    if correlations.max() > to_beat:
        peak = np.unravel_index(correlations.argmax(), correlations.shape)
        shift_voxels = [shifts[place] for shifts, place in zip(shifts_voxels, peak, strict=True)]
        shift_px = np.rint(np.multiply(shift_voxels, full) / ours.shape)
        return Misfit(shift_px=tuple(shift_px.astype(int).tolist()))
    return Misfit()


def _near_shifts(side: int) -> NDArray[np.intp]:
    """Far ones would lay one of a few objects on another by chance."""
    reach = min(max(round(_MOST_SHIFT_SHARE * side), 2), (side - 1) // 2)
    return np.arange(-reach, reach + 1)


def _detail(light: Image) -> Image:
    """With a length of 1, so that a product of two is their correlation."""
    detail = light - ndimage.uniform_filter(light, (1, _DETAIL_VOXELS + 1, _DETAIL_VOXELS + 1))
    return detail / (np.linalg.norm(detail) + np.float32(1e-30))
