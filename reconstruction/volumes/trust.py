"""How far inferred planes can be trusted, from measured planes that the network is not shown."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, blur, shrunken
from reconstruction.flat_areas import Mask, padding
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.networks import Network

_SIDE_PX = 256  # of the part of a plane that is predicted
_BLOCK_PX = 32  # in which that part is chosen
_DETAIL_PX = (1.0, 4.0)  # the blurs between which detail lies; finer than that is mostly noise
_OUTLINES_PX = (4.0, 16.0)
_EDGE = np.ones((5, 5), np.uint8)  # of a field, where resampling has dimmed it


class Trust(NamedTuple):
    """Shares are of the variance in the planes that were left out: 1 is all, and 0 none."""

    planes_left_out: int
    outlines_explained: float
    detail_explained: float
    error_counts: float  # as a root mean square, which includes the planes' own noise
    linear_error_counts: float  # the same for linear interpolation


class LeftOut(NamedTuple):
    """Parts (y, x) of one plane."""

    measured: Image
    inferred: Image
    interpolated: Image
    in_field: Mask  # of this plane and both of its neighbours


def left_out(
    network: Network,
    scale: tuple[float, float],
    read: Callable[[int], NDArray[Any]],
    read_as_stored: Callable[[int], NDArray[Any]],
    planes: int,
    z: int,
) -> LeftOut:
    """Plane `z` of so many, and what the network makes of it from every other plane.

    `read` gives a plane as the network is shown it, which may have no padding left.
    """
    measured = read(z)
    part = _liveliest(measured)
    shown = range(z - 1 if z < 3 else z - 3, min(z + 4, planes), 2)
    sparse = np.stack([read(each)[part] for each in shown]).astype(np.float32)
    first = shown.index(z - 1)
    dense = Densifier(network, 2, scale).gaps(sparse.__getitem__, len(sparse), first)
    interpolated = sparse[first : first + 2].mean(axis=0)
    outside = np.any([padding(read_as_stored(each)[part]) for each in (z - 1, z, z + 1)], axis=0)
    in_field = cv2.dilate(outside.view(np.uint8), _EDGE) == 0
    return LeftOut(measured[part].astype(np.float32), dense[1], interpolated, in_field)


def trust_from(planes: Sequence[LeftOut]) -> Trust:
    def error_counts(guesses: list[Image]) -> float:
        squares = [
            np.mean((guess - each.measured) ** 2)
            for guess, each in zip(guesses, planes, strict=True)
        ]
        return float(np.sqrt(np.mean(squares)))

    measured = [_despeckled(each.measured) for each in planes]
    inferred = [_despeckled(each.inferred) for each in planes]

    def explained(band_px: tuple[float, float]) -> float:
        missed = total = 0.0
        for truth, guess, each in zip(measured, inferred, planes, strict=True):
            if each.in_field.any() and np.ptp(truth[each.in_field]):
                missed += _power(guess - truth, each.in_field, band_px)
                total += _power(truth, each.in_field, band_px)
        return max(1 - missed / total, 0.0) if total else 0.0

    return Trust(
        planes_left_out=len(planes),
        outlines_explained=explained(_OUTLINES_PX),
        detail_explained=explained(_DETAIL_PX),
        error_counts=error_counts([each.inferred for each in planes]),
        linear_error_counts=error_counts([each.interpolated for each in planes]),
    )


def _despeckled(image: Image) -> Image:
    """A hot pixel is the same in every plane, so predicting it must earn nothing."""
    return np.asarray(cv2.medianBlur(image, 3))


def _power(image: Image, in_field: Mask, band_px: tuple[float, float]) -> float:
    """Of a band, within the field. The field's own edge has none."""
    if in_field.all():
        fine, coarse = (blur(image, px) for px in band_px)
    else:
        fine, coarse = (blur(image * in_field, px) / (blur(in_field, px) + 1e-9) for px in band_px)
    band = (fine - coarse)[in_field]
    return float(band.var()) * len(band)


def _liveliest(image: NDArray[Any]) -> tuple[slice, slice]:
    """The square around the brightest block, since an empty corner is easy to predict."""
    if max(image.shape) <= _SIDE_PX or min(image.shape) < _BLOCK_PX:
        return np.s_[:_SIDE_PX, :_SIDE_PX]
    blocks = shrunken(image, _BLOCK_PX)
    centre = (np.array(np.unravel_index(blocks.argmax(), blocks.shape)) + 0.5) * _BLOCK_PX
    room = np.subtract(image.shape, _SIDE_PX).clip(0)
    top, left = (centre - _SIDE_PX / 2).clip(0, room).astype(int)
    return np.s_[top : top + _SIDE_PX, left : left + _SIDE_PX]
