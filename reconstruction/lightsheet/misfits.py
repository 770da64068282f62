"""Signs that two views do not show the same volume in the same way."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from reconstruction.filters import Image
from reconstruction.lightsheet.stacks import Shape

_DETAIL_VOXELS = 6  # light that is even over so many tells little of where things lie
_LEAST_CORRELATION = 0.3  # for a mirrored or shifted view to count as a fit
_CLEARLY_BETTER = 1.15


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

    mirrorings = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    fits = {axes: float(np.vdot(ours, np.flip(theirs, axes))) for axes in mirrorings}
    axes = max(fits, key=fits.__getitem__)
    if fits[axes] > max(to_beat, correlations.max()):
        return Misfit(mirrored="".join("zyx"[axis] for axis in axes[::-1]))
    if correlations.max() > to_beat:
        sides = np.array(ours.shape)
        peak = np.unravel_index(correlations.argmax(), ours.shape)
        shift_voxels = (peak + sides // 2) % sides - sides // 2
        return Misfit(shift_px=tuple(np.rint(shift_voxels * full / sides).astype(int).tolist()))
    return Misfit()


def _detail(light: Image) -> Image:
    """With a length of 1, so that a product of two is their correlation."""
    detail = light - ndimage.uniform_filter(light, (1, _DETAIL_VOXELS + 1, _DETAIL_VOXELS + 1))
    return detail / (np.linalg.norm(detail) + np.float32(1e-30))
