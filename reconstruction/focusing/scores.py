"""How well one frame is focused, as a number with its standard error."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image, band_pass, robust_sigma

_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_HOT_RATIO = 8  # no lens makes a pixel this much brighter than all its neighbours
_PIXELS_PER_SAMPLE = 8  # of band-passed noise, so many pixels vary as one
_MOST_CLIPPED_SHARE = 0.1  # of the bright pixels
_RIM_SHARE = 1 / 8  # of each side
_SPARSE_STEP = 3  # every third row and column is enough for a median


class Score(NamedTuple):
    """A measure that is greatest in focus, and is 0 for a frame that shows nothing."""

    value: float
    error: float
    is_saturated: bool = False
    at_rim: float = 0.0  # the part of the value that comes from the rim of a picture


def central_excess(fingerprint: NDArray[Any], central: int) -> Score:
    """The share of a detector array's counts (element) on its centre, less an even share.

    Defocus spreads the light over the array. Being a share, this does not change as the dye
    fades, and it needs no detail in the picture.
    """
    total = float(fingerprint.sum())
    if total <= 0:
        return Score(0.0, 1.0)
    even_share = 1 / len(fingerprint)
    share = float(fingerprint[central]) / total
    error = math.sqrt(max(share, even_share) / total)
    return Score(share - even_share, error)


def detail_power(image: NDArray[Any], full_scale: int | None = None) -> Score:
    """The variance of the fine detail in an image (y, x), in counts², without that of its noise.

    The black and the white squares of a chessboard make two pictures with the same detail and
    independent noise. So the mean of their product holds the detail alone.
    """
    cleaned = _without_hot_pixels(image)
    rows, columns = (side // 2 * 2 for side in cleaned.shape)
    even = cleaned[:rows, :columns]
    black = band_pass(even[0::2, 0::2] + even[1::2, 1::2], sigma_px=1) / 2
    white = band_pass(even[0::2, 1::2] + even[1::2, 0::2], sigma_px=1) / 2
    product = black * white
    power = float(product.mean(dtype=np.float64))
    noise = float(np.mean((black - white) ** 2, dtype=np.float64)) / 2
    samples = max(black.size / _PIXELS_PER_SAMPLE, 1)
    error = math.sqrt(noise * (noise + 2 * max(power, 0)) / samples)
    top, left = (math.ceil(_RIM_SHARE * side) for side in product.shape)
    inside = float(product[top:-top, left:-left].sum(dtype=np.float64)) / product.size
    return Score(power, error, _is_saturated(cleaned, full_scale), at_rim=power - inside)


def _without_hot_pixels(image: NDArray[Any]) -> Image:
    values = np.asarray(image, np.float32)
    sparse = values[::_SPARSE_STEP, ::_SPARSE_STEP]
    background = np.median(sparse)
    neighbours = cv2.dilate(values, _NEIGHBOURS)
    explained = np.maximum(neighbours - background, robust_sigma(sparse))
    return np.where(values - background > _HOT_RATIO * explained, neighbours, values)


def _is_saturated(image: Image, full_scale: int | None) -> bool:
    """Clipping flattens a spot most when it is in focus. A few clipped pixels do no harm."""
    if full_scale is None:
        return False
    clipped = np.count_nonzero(image >= full_scale)
    bright = np.count_nonzero(image >= full_scale / 2)
    return bool(clipped > _MOST_CLIPPED_SHARE * bright)
