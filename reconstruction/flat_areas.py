"""Areas of an image that have one value, and so tell nothing of the specimen."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
_PLATEAU = np.ones((5, 5), np.uint8)
_SOLID_SHARE = 0.99
_FULL_SCALES = {2**bits - 1 for bits in range(8, 17)}


def saturated(image: NDArray[Any]) -> Mask:
    """The brightest pixels, if they fill an area or are at the top of a camera's range."""
    top = image.max()
    brightest = image == top
    if top in _FULL_SCALES or _plateaus(brightest).any():
        return brightest
    return np.zeros(image.shape, bool)


def padding(image: NDArray[Any]) -> Mask:
    """What lies outside the field, as after a registration."""
    darkest = image == image.min()
    areas = _plateaus(darkest)
    # A dark ground that was clipped at zero has lone zeros too, and still tells of the light.
    if np.count_nonzero(areas) > _SOLID_SHARE * np.count_nonzero(darkest):
        return areas
    return np.zeros(image.shape, bool)


def _plateaus(pixels: Mask) -> Mask:
    opened = cv2.morphologyEx(pixels.view(np.uint8), cv2.MORPH_OPEN, _PLATEAU)
    return np.asarray(opened).view(bool)
